package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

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

// GroupCommit lets one goroutine at a time write an object. It writes the changes
// of all who wait, so that many changes need few requests.
type GroupCommit[T any] struct {
	write   func(context.Context, []T) error
	writing *semaphore.Weighted

	mu      sync.Mutex
	waiting []*commit[T]
}

type commit[T any] struct {
	change T
	done   bool // guarded by writing, like err
	err    error
}

// NewGroupCommit calls write with the context of one of the callers whose changes it is given.
func NewGroupCommit[T any](write func(context.Context, []T) error) *GroupCommit[T] {
	return &GroupCommit[T]{write: write, writing: semaphore.NewWeighted(1)}
}

// Commit returns the result of the write that took in the change. No write uses the change after that.
func (g *GroupCommit[T]) Commit(ctx context.Context, change T) error {
	own := &commit[T]{change: change}
	g.mu.Lock()
	g.waiting = append(g.waiting, own)
	g.mu.Unlock()

	if err := g.writing.Acquire(ctx, 1); err != nil {
		if g.withdraw(own) {
			return err
		}
		_ = g.writing.Acquire(context.WithoutCancel(ctx), 1) // another caller is writing the change
	}
	defer g.writing.Release(1)
	if !own.done {
		g.writeWaiting(ctx, own)
	}
	return own.err
}

// withdraw takes a commit back, unless a write has taken it.
func (g *GroupCommit[T]) withdraw(own *commit[T]) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.waiting, own)
	if i >= 0 {
		g.waiting = slices.Delete(g.waiting, i, i+1)
	}
	return i >= 0
}

func (g *GroupCommit[T]) writeWaiting(ctx context.Context, own *commit[T]) {
	g.mu.Lock()
	commits := g.waiting
	g.waiting = nil
	g.mu.Unlock()

	changes := make([]T, len(commits))
	for i, c := range commits {
		changes[i] = c.change
	}
	err := g.write(ctx, changes)
	if err != nil && ctx.Err() != nil {
		// Only this caller has given up. One of the others writes theirs.
		others := slices.DeleteFunc(commits, func(c *commit[T]) bool { return c == own })
		g.mu.Lock()
		g.waiting = append(others, g.waiting...)
		g.mu.Unlock()
		commits = []*commit[T]{own}
	}
	for _, c := range commits {
		c.done = true
		c.err = err
	}
}
