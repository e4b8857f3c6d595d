package icebergtest

import (
	"context"
	"errors"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/catalog/iceberg"
	"ttlarchive/internal/store"
)

// Entry is the state of a fake catalog. The zero value has no table.
type Entry struct {
	mu       sync.Mutex
	location string
	version  int
}

// Get returns the metadata location, which is empty if there is no table.
func (e *Entry) Get() string {
	location, _ := e.read()
	return location
}

// Set changes the metadata location, as another engine would.
func (e *Entry) Set(location string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.location = location
	e.version++
}

func (e *Entry) read() (location string, version int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.location, e.version
}

// swap is Glue's UpdateTable, or for an entry that was absent its CreateTable, which takes no version.
func (e *Entry) swap(old string, version int, location string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.location != old || old != "" && e.version != version {
		return false
	}
	e.location = location
	e.version++
	return true
}

// CatalogKey is the key that a Catalog reads before each of its requests.
const CatalogKey = "catalog"

// Catalog is one process's iceberg.Catalog. Each request is also one to Via, so that
// a hooked store counts it, delays it or fails it.
type Catalog struct {
	Entry *Entry
	Via   store.Store
}

func (c Catalog) request(ctx context.Context) error {
	_, _, err := c.Via.Get(ctx, CatalogKey)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// Point implements iceberg.Catalog.
func (c Catalog) Point(ctx context.Context, want func(string) (*catalog.IcebergEntry, error)) error {
	for {
		if err := c.request(ctx); err != nil {
			return err
		}
		location, version := c.Entry.read()
		wanted, err := want(location)
		if wanted == nil || err != nil {
			return err
		}
		if err := c.request(ctx); err != nil {
			return err
		}
		if c.Entry.swap(location, version, wanted.MetadataLocation) {
			return nil
		}
	}
}

// Location implements iceberg.Catalog.
func (c Catalog) Location(ctx context.Context) (string, error) {
	if err := c.request(ctx); err != nil {
		return "", err
	}
	location := c.Entry.Get()
	if location == "" {
		return "", &store.Problem{URL: CatalogKey, Cause: errors.New("it has no such table")}
	}
	return location, nil
}

// Drop implements iceberg.Catalog.
func (c Catalog) Drop(ctx context.Context) error {
	if err := c.request(ctx); err != nil {
		return err
	}
	c.Entry.Set("")
	return nil
}

// Option opens an archive with its table in this catalog.
func (c Catalog) Option() archive.Option {
	return iceberg.With(func(context.Context, *archive.Archive) (iceberg.Catalog, error) { return c, nil })
}
