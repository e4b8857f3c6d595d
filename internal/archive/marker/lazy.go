package marker

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// lazy is a value that is loaded on first use. Unlike sync.OnceValues, it tries
// again after an error, which may have been only one caller's deadline.
type lazy[T any] struct {
	load    func(context.Context) (*T, error)
	loading *semaphore.Weighted // a lock that a caller can stop waiting for
	value   atomic.Pointer[T]
}

func newLazy[T any](load func(context.Context) (*T, error)) *lazy[T] {
	return &lazy[T]{load: load, loading: semaphore.NewWeighted(1)}
}

func loaded[T any](value *T) *lazy[T] {
	l := new(lazy[T])
	l.value.Store(value)
	return l
}

func (l *lazy[T]) get(ctx context.Context) (*T, error) {
	if value := l.value.Load(); value != nil {
		return value, nil
	}
	if err := l.loading.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.loading.Release(1)
	if value := l.value.Load(); value != nil {
		return value, nil
	}
	value, err := l.load(ctx)
	if err != nil {
		return nil, err
	}
	l.value.Store(value)
	return value, nil
}
