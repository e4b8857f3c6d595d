package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// longestSleep is longer than any that a check asks for, except in the build for the tests.
var longestSleep = time.Hour

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(min(d, longestSleep)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

var errGaveUp = errors.New("gave up")

// waitFor calls done until it reports true or fails. Once the limit has passed, it returns errGaveUp.
// The pauses grow from a second to a minute.
func waitFor(ctx context.Context, what string, limit time.Duration, done func() (bool, error)) error {
	say("  waiting up to %s for %s", limit, what)
	deadline := time.Now().Add(limit)
	for pause := time.Second; ; pause = min(2*pause, time.Minute) {
		ok, err := done()
		if ok || err != nil {
			return err
		}
		if !time.Now().Before(deadline) {
			return fmt.Errorf("%w after waiting %s for %s", errGaveUp, limit, what)
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// pause waits for something that AWS gives no sign of.
func pause(ctx context.Context, what string, d time.Duration) error {
	say("  allowing %s for %s", d, what)
	return sleep(ctx, d)
}
