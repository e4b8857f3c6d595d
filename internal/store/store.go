// Package store keeps objects in S3 or in a directory, behind one interface.
//
// A write that returns nil is durable, and no reader ever sees part of an
// object. Keys are slash-separated and relative to the store's root. Every
// method may be called concurrently, from one process or from many.
package store

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"
)

var (
	// ErrNotFound means that no object has the key.
	ErrNotFound = errors.New("no such object")
	// ErrUnreadable means that Get or ReadAt was refused this object, as when it
	// is in Glacier or access to it is denied. Other objects may be readable.
	ErrUnreadable = errors.New("the object cannot be read")
	// ErrChanged means that Swap lost a race: read the object again and retry.
	ErrChanged = errors.New("changed by another writer")
)

// Store is a flat set of named objects.
type Store interface {
	// Create stores body under a key that its content determines. An object that
	// is there already is left alone if it holds the same bytes. If it differs or
	// cannot be read, Create replaces it; but see PutOnly.
	Create(ctx context.Context, key string, body Body) error

	// Swap replaces the object if it is still at version old, or creates it if
	// old is empty and there is none. Otherwise it returns ErrChanged.
	Swap(ctx context.Context, key string, data []byte, old Version) error

	// Get returns a whole object, and the version to give to Swap.
	Get(ctx context.Context, key string) ([]byte, Version, error)

	// ReadAt fills p from the object, starting at offset, or fails.
	ReadAt(ctx context.Context, key string, p []byte, offset int64) error

	// List yields the objects whose keys start with prefix, in byte order of
	// key. If an object is replaced meanwhile by one with a greater key in the
	// same folder, created first, List yields at least one of the two.
	List(ctx context.Context, prefix string) iter.Seq2[Object, error]

	// Delete removes objects. A key that is already gone is no error, and one
	// that is refused does not keep the others from being deleted.
	Delete(ctx context.Context, keys ...string) error

	// Noncurrent returns the versions that a versioned bucket keeps of deleted
	// and replaced objects, as a store that cannot be written. Its keys are
	// those of VersionKey, and it never holds an object that List would yield.
	Noncurrent() Store

	// URL says where a key is, for messages. URL("") is the store's root.
	URL(key string) string
}

// Body is content that can be sent again on a retry, such as a *bytes.Reader
// or an *io.SectionReader.
type Body interface {
	io.ReaderAt
	Size() int64
}

// Version identifies one state of an object.
type Version string

// Object is an entry of a listing.
type Object struct {
	Key  string `json:"key"`
	Size int64  `json:"bytes"`
	// Tag changes whenever the object is written with other content.
	Tag string `json:"tag,omitempty"`
	// Stored is when it was written. S3 gives whole seconds.
	Stored time.Time `json:"stored,omitzero"`
	// Replaced is when a noncurrent version was deleted or overwritten.
	Replaced time.Time `json:"replaced,omitzero"`
	// Overtaken counts the later noncurrent versions of its key that have the same Stored.
	Overtaken int `json:"-"`
}

// Collect returns the whole of a listing.
func Collect(listing iter.Seq2[Object, error]) (objects []Object, _ error) {
	for object, err := range listing {
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}
