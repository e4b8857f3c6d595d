package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

const (
	// MaxReadBytes is the largest object that ReadEach reads. It is several
	// times the largest failure object.
	MaxReadBytes = 64 << 20
	// readBudget is the bytes of objects that ReadEach holds at a time.
	readBudget = 24 << 20
	// maxInFlight bounds the requests of Each, however small the objects are.
	maxInFlight = 64
)

// ErrTooLarge is the ErrUnreadable of an object over MaxReadBytes.
var ErrTooLarge = fmt.Errorf("%w: it is larger than anything that Lambda or ttlarchive puts here. "+
	"Archive it with ttlarchive ingest if it holds records, and move it away", ErrUnreadable)

// Content is a whole object, or else the reason why it could not be read.
type Content struct {
	Object
	Bytes []byte
	Err   error
}

// ReadEach reads objects whole, many at a time, and calls use for each from a
// goroutine of its own. It skips an object that is gone, and stops at the first
// error from use.
func ReadEach(ctx context.Context, s Store, objects []Object, use func(context.Context, Content) error) error {
	return Each(ctx, objects, readBudget, func(ctx context.Context, i int) error {
		content := Content{Object: objects[i], Err: ErrTooLarge}
		if content.Size <= MaxReadBytes {
			content.Bytes, _, content.Err = s.Get(ctx, content.Key)
		}
		if errors.Is(content.Err, ErrNotFound) {
			return nil
		}
		if content.Err != nil && ctx.Err() != nil {
			return ctx.Err() // running out of time is no fault of the object
		}
		return use(ctx, content)
	})
}

// Each calls read with the index of each object, for as many at a time as fit
// in budget bytes. A larger object is read alone. It stops at the first error.
func Each(ctx context.Context, objects []Object, budget int64, read func(ctx context.Context, i int) error) error {
	free := semaphore.NewWeighted(budget)
	group, ctx := errgroup.WithContext(ctx)
	for i, object := range objects {
		weight := min(max(object.Size, budget/maxInFlight), budget)
		if err := free.Acquire(ctx, weight); err != nil {
			return cmp.Or(group.Wait(), err)
		}
		group.Go(func() error {
			defer free.Release(weight)
			return read(ctx, i)
		})
	}
	return group.Wait()
}
