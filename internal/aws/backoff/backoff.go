// Package backoff paces the attempts at a request that the AWS SDK does not repeat, or not for long enough.
package backoff

import (
	"context"
	"iter"
	"math/rand/v2"
	"time"
)

// Pause says how long to wait after so many failed attempts.
type Pause func(failures int) time.Duration

// Doubling is random, up to a bound that doubles from first to longest.
func Doubling(first, longest time.Duration) Pause {
	return func(failures int) time.Duration {
		bound := first
		for ; failures > 1 && bound < longest; failures-- {
			bound *= 2
		}
		return rand.N(min(bound, longest))
	}
}

// Steady is always the same.
func Steady(pause time.Duration) Pause {
	return func(int) time.Duration { return pause }
}

// Attempts counts from 1, and pauses before each attempt but the first. The caller
// leaves the loop when it succeeds or gives up. The loop ends by itself only if ctx does.
func Attempts(ctx context.Context, pause Pause) iter.Seq[int] {
	return func(yield func(int) bool) {
		for attempt := 1; yield(attempt); attempt++ {
			select {
			case <-time.After(pause(attempt)):
			case <-ctx.Done():
				return
			}
		}
	}
}
