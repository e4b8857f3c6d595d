package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"ttlarchive/internal/aws/backoff"
)

const maxSwaps = 100

// swapPause is random, up to 10 ms for each race that was lost before the last.
func swapPause(lost int) time.Duration { return rand.N(time.Duration(lost-1)*10*time.Millisecond + 1) }

// Update changes an object by compare-and-swap. It calls change with the
// object's content, which is nil if there is no object, and stores the result.
// If the result is nil, nothing is stored. Whenever another writer comes first,
// change is called again with the newer content.
func Update(ctx context.Context, s Store, key string, change func(content []byte) ([]byte, error)) error {
	for attempt := range backoff.Attempts(ctx, swapPause) {
		content, version, err := s.Get(ctx, key)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		if err == nil && content == nil {
			content = []byte{}
		}
		changed, err := change(content)
		if err != nil || changed == nil {
			return err
		}
		err = s.Swap(ctx, key, changed, version)
		if !errors.Is(err, ErrChanged) {
			return err
		}
		if attempt == maxSwaps {
			return fmt.Errorf("update %s: it was %w %d times in a row: run this again when fewer jobs are at work",
				s.URL(key), ErrChanged, maxSwaps)
		}
	}
	return ctx.Err()
}
