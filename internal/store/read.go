package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"ttlarchive/internal/aws/backoff"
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

// Reader is an object as an io.ReaderAt. It remembers a failure of the store,
// so that a caller can tell that from bad content whatever a decoder made of it.
type Reader struct {
	ctx    context.Context
	store  Store
	object Object
	tail   []byte
	buffer *[]byte // that tail is in
	failed atomic.Pointer[error]
}

// NewReader returns a Reader whose requests last no longer than ctx.
func NewReader(ctx context.Context, s Store, object Object) *Reader {
	return &Reader{ctx: ctx, store: s, object: object}
}

// tailBuffers holds the memory of the tails that have been dropped.
var tailBuffers = sync.Pool{New: func() any { return new([]byte) }}

// KeepTail reads the object's last n bytes, or all of it, in one request, and returns
// them. It serves later reads of them from memory, until DropTail.
func (r *Reader) KeepTail(n int64) ([]byte, error) {
	n = min(n, r.object.Size)
	buffer, _ := tailBuffers.Get().(*[]byte)
	*buffer = slices.Grow((*buffer)[:0], int(n))[:n]
	if _, err := r.ReadAt(*buffer, r.object.Size-n); err != nil {
		return nil, err
	}
	r.buffer = buffer
	r.tail = *buffer
	return r.tail, nil
}

// DropTail lets the memory of the tail be used again. No read may be under way.
func (r *Reader) DropTail() {
	if r.buffer != nil {
		tailBuffers.Put(r.buffer)
	}
	r.buffer = nil
	r.tail = nil
}

// ReadAt implements io.ReaderAt. It reads all of p or nothing.
func (r *Reader) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 || int64(len(p)) > r.object.Size-offset {
		return 0, io.ErrUnexpectedEOF
	}
	if start := r.object.Size - int64(len(r.tail)); offset >= start || len(p) == 0 {
		return copy(p, r.tail[max(offset-start, 0):]), nil
	}
	if err := r.store.ReadAt(r.ctx, r.object.Key, p, offset); err != nil {
		r.failed.CompareAndSwap(nil, &err)
		return 0, err
	}
	return len(p), nil
}

// Err returns the first failure of the store, if there was one.
func (r *Reader) Err() error {
	if err := r.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// confirmAttempts bounds the reads of an object that is listed and yet not found. They take up to three seconds.
const confirmAttempts = 6

var errNotYetReadable = errors.New("it is listed, yet S3 says that there is no such object, " +
	"as it may for 15 minutes after a bucket's versioning is turned on: try again after that")

// Confirming returns s with a Get that returns ErrNotFound only if a listing lacks the object too. That
// costs a request, so it is for objects that are rarely missing, and whose absence would be acted on.
func Confirming(s Store) Store { return confirming{s} }

type confirming struct{ Store }

func (c confirming) Get(ctx context.Context, key string) ([]byte, Version, error) {
	for attempt := range backoff.Attempts(ctx, backoff.Doubling(firstBackoff, firstBackoff<<confirmAttempts)) {
		content, version, err := c.Store.Get(ctx, key)
		if !errors.Is(err, ErrNotFound) {
			return content, version, err
		}
		objects, listErr := Collect(c.List(ctx, key))
		if listErr != nil || len(objects) == 0 || objects[0].Key != key {
			return nil, "", cmp.Or(listErr, err)
		}
		if attempt == confirmAttempts {
			return nil, "", fmt.Errorf("read %s: %w", c.URL(key), errNotYetReadable)
		}
	}
	return nil, "", ctx.Err()
}
