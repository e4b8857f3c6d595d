package storetest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"ttlarchive/internal/store"
)

// Memory is a store in memory. The zero value is empty and ready to use.
type Memory struct {
	mu      sync.Mutex
	objects []object // In order of key.
	writes  int
}

type object struct {
	key              string
	data             []byte
	version          store.Version
	stored, replaced time.Time
}

// Clone returns a store with the same objects.
func (m *Memory) Clone() *Memory {
	clone := new(Memory)
	m.copyTo(clone)
	return clone
}

func (m *Memory) copyTo(clone *Memory) {
	m.mu.Lock()
	defer m.mu.Unlock()
	clone.objects = slices.Clone(m.objects)
	clone.writes = m.writes
}

// URL implements store.Store.
func (m *Memory) URL(key string) string { return "memory://" + key }

// Noncurrent implements store.Store. Memory keeps no versions, and Versioned does.
func (m *Memory) Noncurrent() store.Store { return store.NoVersions{} }

// Create implements store.Store.
func (m *Memory) Create(ctx context.Context, key string, body store.Body) error {
	data, err := io.ReadAll(io.NewSectionReader(body, 0, body.Size()))
	if err != nil {
		return err
	}
	return m.at(ctx, key, func(i int, found bool) error {
		if !found {
			m.objects = slices.Insert(m.objects, i, m.newObject(key, data))
		} else if !bytes.Equal(m.objects[i].data, data) {
			m.objects[i] = m.newObject(key, data)
		}
		return nil
	})
}

// Swap implements store.Store.
func (m *Memory) Swap(ctx context.Context, key string, data []byte, old store.Version) error {
	return m.at(ctx, key, func(i int, found bool) error {
		switch {
		case found && m.objects[i].version == old:
			m.objects[i] = m.newObject(key, bytes.Clone(data))
		case !found && old == "":
			m.objects = slices.Insert(m.objects, i, m.newObject(key, bytes.Clone(data)))
		default:
			return store.ErrChanged
		}
		return nil
	})
}

// Get implements store.Store.
func (m *Memory) Get(ctx context.Context, key string) (data []byte, version store.Version, err error) {
	err = m.at(ctx, key, func(i int, found bool) error {
		if !found {
			return store.ErrNotFound
		}
		data = bytes.Clone(m.objects[i].data)
		version = m.objects[i].version
		return nil
	})
	return data, version, err
}

// ReadAt implements store.Store.
func (m *Memory) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	return m.at(ctx, key, func(i int, found bool) error {
		if !found {
			return store.ErrNotFound
		}
		data := m.objects[i].data
		if offset < 0 || offset+int64(len(p)) > int64(len(data)) {
			return io.ErrUnexpectedEOF
		}
		copy(p, data[offset:])
		return nil
	})
}

// List implements store.Store. It takes no snapshot: like S3 with pages of one
// object, it sees every change that is made beyond the key it has reached.
func (m *Memory) List(ctx context.Context, prefix string) iter.Seq2[store.Object, error] {
	return func(yield func(store.Object, error) bool) {
		for from := prefix; ctx.Err() == nil; {
			next, ok := m.first(from)
			if !ok || !strings.HasPrefix(next.Key, prefix) || !yield(next, nil) {
				return
			}
			from = next.Key + "\x00"
		}
		yield(store.Object{}, ctx.Err())
	}
}

// Delete implements store.Store. Others may see it remove the keys one by one.
func (m *Memory) Delete(ctx context.Context, keys ...string) error {
	var first error
	for _, key := range keys {
		err := m.at(ctx, key, func(i int, found bool) error {
			if found {
				m.objects = slices.Delete(m.objects, i, i+1)
			}
			return nil
		})
		first = cmp.Or(first, err)
	}
	return first
}

// at runs operation under the lock, on the index where key is or would be.
func (m *Memory) at(ctx context.Context, key string, operation func(i int, found bool) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := ctx.Err()
	if key == "." || !fs.ValidPath(key) {
		err = fs.ErrInvalid
	}
	if err == nil {
		err = operation(m.search(key))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", m.URL(key), err)
	}
	return nil
}

// first returns the first object whose key is not less than from.
func (m *Memory) first(from string) (store.Object, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	i, _ := m.search(from)
	if i == len(m.objects) {
		return store.Object{}, false
	}
	o := m.objects[i]
	return store.Object{
		Key: o.key, Size: int64(len(o.data)), Tag: string(o.version), Stored: o.stored, Replaced: o.replaced,
	}, true
}

func (m *Memory) search(key string) (int, bool) {
	return slices.BinarySearchFunc(m.objects, key, func(o object, key string) int {
		return strings.Compare(o.key, key)
	})
}

func (m *Memory) newObject(key string, data []byte) object {
	m.writes++
	return object{key: key, data: data, version: store.Version(strconv.Itoa(m.writes)), stored: time.Now()}
}
