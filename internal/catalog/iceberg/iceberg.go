// Package iceberg keeps an Apache Iceberg table over the archive's merged files.
//
// The table is derived from the ledger, and holds nothing of any item. It has one
// snapshot, with a manifest for each part of the ledger:
//
//	head.go      iceberg/current.json, which says what is current, and changes by compare-and-swap
//	publish.go   how a change of the ledger becomes the next snapshot
//	sync.go      how the table is created, tidied and removed
//	files.go     the manifests and the manifest list
//	metadata.go  the metadata file and the schema
//	check.go     what verify reports
package iceberg

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// Catalog is the table's entry in a catalog, which points at a metadata file.
type Catalog interface {
	// Point changes the entry by compare-and-swap. After each read of the entry it calls
	// want with the entry's metadata location, which is empty if there is no entry.
	// If want returns nil, the entry stays as it is.
	Point(ctx context.Context, want func(location string) (*catalog.IcebergEntry, error)) error
	// Location returns the entry's metadata location. It returns a *store.Problem if
	// there should be an entry, and there is none. It is empty if there should be none.
	Location(ctx context.Context) (string, error)
	// Drop deletes the entry, if it is this archive's.
	Drop(ctx context.Context) error
}

// Table is an archive's Iceberg table. It implements archive.Table, and may be used concurrently.
type Table struct {
	archive *archive.Archive
	store   store.Store
	catalog Catalog // or nil

	publisher *store.GroupCommit[string] // of the keys of parts of the ledger
}

// With opens an archive so that it keeps its table in step. catalogOf gives nil if no stack registers the table.
func With(catalogOf func(context.Context, *archive.Archive) (Catalog, error)) archive.Option {
	return archive.WithTable(func(ctx context.Context, a *archive.Archive) (archive.Table, error) {
		c, err := catalogOf(ctx, a)
		return New(a, c), err
	})
}

// InGlue is With for the functions of a stack.
func InGlue(client catalog.Glue) archive.Option {
	return With(func(_ context.Context, a *archive.Archive) (Catalog, error) {
		return catalog.IcebergOf(a, client), nil
	})
}

// New returns an archive's table. The catalog may be nil.
func New(a *archive.Archive, c Catalog) *Table {
	t := &Table{archive: a, store: a.Store(), catalog: c}
	t.publisher = store.NewGroupCommit(t.publishParts)
	return t
}

// root returns the archive's place as other engines must name it, with a slash at its end.
func (t *Table) root() (string, error) {
	url := t.store.URL("")
	if strings.Contains(url, "://") {
		return strings.TrimSuffix(url, "/") + "/", nil
	}
	path, err := filepath.Abs(url)
	return "file:///" + strings.Trim(filepath.ToSlash(path), "/") + "/", err
}

// MetadataLocation returns where the current metadata file lies, for a reader without a catalog.
func (t *Table) MetadataLocation(ctx context.Context) (string, error) {
	h, err := t.readHead(ctx)
	if err != nil {
		return "", err
	}
	root, err := t.root()
	switch {
	case err != nil:
		return "", err
	case !t.archive.WantsTable():
		return "", fmt.Errorf("%s has no Iceberg table: run ttlarchive compact --iceberg on, "+
			"or deploy its stack with Iceberg=on", t.store.URL(""))
	case h == nil || h.Metadata == "" || h.Removing:
		return "", fmt.Errorf("%s has no Iceberg table yet: run ttlarchive compact for all days, "+
			"or wait for the stack's maintainer. The table appears once every merged file has format %d",
			t.store.URL(""), format.Version)
	case h.Root != root:
		return "", fmt.Errorf("the Iceberg table names the files in %s, from where this archive was moved or copied: "+
			"run ttlarchive compact", h.Root)
	}
	return root + h.Metadata, nil
}
