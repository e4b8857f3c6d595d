package storetest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"ttlarchive/internal/store"
)

// Versioned is a store in memory that keeps what is deleted or swapped, as a
// versioned bucket does. The zero value is ready to use.
type Versioned struct {
	Memory

	changing sync.Mutex
	versions Memory
	lastID   int
}

// Clone returns a store with the same objects and versions.
func (v *Versioned) Clone() *Versioned {
	clone := &Versioned{lastID: v.lastID}
	v.copyTo(&clone.Memory)
	v.versions.copyTo(&clone.versions)
	return clone
}

// Noncurrent implements store.Store.
func (v *Versioned) Noncurrent() store.Store { return &v.versions }

// Create implements store.Store.
func (v *Versioned) Create(ctx context.Context, key string, body store.Body) error {
	return v.keepVersion(ctx, key, func() error { return v.Memory.Create(ctx, key, body) })
}

// Swap implements store.Store.
func (v *Versioned) Swap(ctx context.Context, key string, data []byte, old store.Version) error {
	return v.keepVersion(ctx, key, func() error { return v.Memory.Swap(ctx, key, data, old) })
}

// Delete implements store.Store.
func (v *Versioned) Delete(ctx context.Context, keys ...string) error {
	for _, key := range keys {
		if err := v.keepVersion(ctx, key, func() error { return v.Memory.Delete(ctx, key) }); err != nil {
			return err
		}
	}
	return nil
}

func (v *Versioned) keepVersion(ctx context.Context, key string, change func() error) error {
	v.changing.Lock()
	defer v.changing.Unlock()
	before, existed := v.lookUp(key)
	if err := change(); err != nil {
		return err
	}
	if after, _ := v.lookUp(key); !existed || after.version == before.version {
		return nil
	}
	v.lastID++
	before.key = store.VersionKey(key, fmt.Sprintf("%06d", v.lastID))
	before.replaced = time.Now()
	return v.versions.at(context.WithoutCancel(ctx), before.key, func(i int, _ bool) error {
		v.versions.objects = slices.Insert(v.versions.objects, i, before)
		return nil
	})
}

func (m *Memory) lookUp(key string) (object, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	i, found := m.search(key)
	if !found {
		return object{}, false
	}
	return m.objects[i], true
}
