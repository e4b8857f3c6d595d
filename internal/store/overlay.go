package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"strings"
	"sync"
)

// Overlay returns a view of s whose writes stay in memory, so that a preview can take
// the very steps of the real thing. It is for small objects, and deletes nothing.
func Overlay(s Store) Store { return &overlay{Store: s, written: map[string][]byte{}} }

type overlay struct {
	Store
	mu      sync.Mutex
	written map[string][]byte
}

func (o *overlay) lookUp(key string) (content []byte, found bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	content, found = o.written[key]
	return content, found
}

func (o *overlay) Create(ctx context.Context, key string, body Body) error {
	content, err := io.ReadAll(io.NewSectionReader(body, 0, body.Size()))
	if err != nil {
		return err
	}
	return o.Swap(ctx, key, content, "")
}

// Swap never loses a race: nobody else sees the overlay.
func (o *overlay) Swap(_ context.Context, key string, data []byte, _ Version) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.written[key] = bytes.Clone(data)
	return nil
}

func (o *overlay) Delete(context.Context, ...string) error { return nil }

func (o *overlay) Get(ctx context.Context, key string) ([]byte, Version, error) {
	if content, found := o.lookUp(key); found {
		return bytes.Clone(content), "overlay", nil
	}
	return o.Store.Get(ctx, key)
}

func (o *overlay) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	content, found := o.lookUp(key)
	if !found {
		return o.Store.ReadAt(ctx, key, p, offset)
	}
	_, err := bytes.NewReader(content).ReadAt(p, offset)
	if errors.Is(err, io.EOF) {
		return errPastEnd
	}
	return err
}

func (o *overlay) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return collected(func() ([]Object, error) {
		below, err := Collect(o.Store.List(ctx, prefix))
		return append(o.listWritten(prefix), below...), err
	})
}

func (o *overlay) listWritten(prefix string) (objects []Object) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for key, content := range o.written {
		if strings.HasPrefix(key, prefix) {
			objects = append(objects, Object{Key: key, Size: int64(len(content))})
		}
	}
	return objects
}
