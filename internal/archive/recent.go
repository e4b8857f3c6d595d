package archive

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/singleflight"
)

// This file has the two ways in which a Reader keeps what it has read: for a time, or while there is room.

const (
	// What is older than refreshAfter is read again beside the lookups. From usableFor on, they wait for that.
	refreshAfter = 3 * time.Second
	usableFor    = 4 * time.Second
	// sharedTimeout ends a read that several lookups wait for, and that none of them may cancel.
	sharedTimeout = time.Minute
)

func detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), sharedTimeout)
}

// age goes by both clocks, since the monotonic one may stand still while a process is frozen.
func age(t time.Time) time.Duration { return max(time.Since(t), time.Since(t.Round(0))) }

// recent is a value that changes in the store. One goroutine at a time reads it again, once it is asked for.
type recent[T any] struct {
	read func(ctx context.Context, previous *T) (*T, error)

	mu      sync.Mutex
	last    *reading[T] // that has succeeded
	running *reading[T]
}

type reading[T any] struct {
	began time.Time
	done  chan struct{}
	value *T
	err   error
}

// get returns a value that is young and not the outdated one, or else one whose reading began after the call.
func (r *recent[T]) get(ctx context.Context, outdated *T) (*T, error) {
	for waits := 0; ; waits++ {
		usable, running, isNew := r.look(ctx, outdated)
		if usable != nil {
			return usable.value, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-running.done:
		}
		if isNew || waits > 0 {
			return running.value, running.err
		}
	}
}

// look returns the last reading if it is usable, and starts the next if that is due.
func (r *recent[T]) look(ctx context.Context, outdated *T) (usable, running *reading[T], isNew bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var previous *T
	if r.last != nil {
		previous = r.last.value
		if age(r.last.began) < usableFor && previous != outdated {
			usable = r.last
		}
	}
	isNew = r.running == nil && (usable == nil || age(usable.began) >= refreshAfter)
	if isNew {
		r.running = &reading[T]{began: time.Now(), done: make(chan struct{})}
		go r.run(ctx, r.running, previous)
	}
	return usable, r.running, isNew
}

func (r *recent[T]) run(ctx context.Context, next *reading[T], previous *T) {
	ctx, cancel := detach(ctx)
	defer cancel()
	next.value, next.err = r.read(ctx, previous)
	r.mu.Lock()
	defer r.mu.Unlock()
	if next.err == nil {
		r.last = next
	}
	r.running = nil
	close(next.done)
}

// sized is a value that knows its memory.
type sized interface{ memoryBytes() int }

// cache holds values that never change, and drops the least recently used to stay within its room.
type cache[V sized] struct {
	loads singleflight.Group

	mu     sync.Mutex
	values *simplelru.LRU[string, V]
	room   int // in bytes
}

// entryBytes is what an entry of a cache takes beside its key and its value.
const entryBytes = 256

func newCache[V sized](room int) *cache[V] {
	c := &cache[V]{room: room}
	free := func(key string, value V) { c.room += entryBytes + len(key) + value.memoryBytes() }
	c.values, _ = simplelru.NewLRU(math.MaxInt, free) // only a size under 1 fails
	return c
}

func (c *cache[V]) find(key string) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.values.Get(key)
}

// get returns a value, and loads it if need be. Callers that want the same one share the load.
func (c *cache[V]) get(ctx context.Context, key string, load func(context.Context) (V, error)) (value V, _ error) {
	if value, found := c.find(key); found {
		return value, nil
	}
	if err := ctx.Err(); err != nil {
		return value, err
	}
	loaded := c.loads.DoChan(key, func() (any, error) {
		ctx, cancel := detach(ctx)
		defer cancel()
		value, err := load(ctx)
		if err == nil {
			c.add(key, value)
		}
		return value, err
	})
	select {
	case <-ctx.Done():
		return value, ctx.Err()
	case result := <-loaded:
		value, _ = result.Val.(V)
		return value, result.Err
	}
}

func (c *cache[V]) add(key string, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values.Remove(key)
	c.values.Add(key, value)
	c.room -= entryBytes + len(key) + value.memoryBytes()
	for c.room < 0 {
		c.values.RemoveOldest()
	}
}
