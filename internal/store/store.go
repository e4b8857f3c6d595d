// Package store keeps objects in S3 or in a directory, behind one interface.
//
// A write that returns nil is durable, and no reader ever sees part of an
// object. Keys are slash-separated and relative to the store's root. Every
// method may be called concurrently, from one process or from many.
package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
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

// ErrBadURL means that a location is neither an S3 URL nor a directory's path.
var ErrBadURL = errors.New("bad location")

var (
	// A scheme has two letters or more, which leaves C://archive a path. The
	// other forms are slips that would otherwise create an oddly named folder.
	looksLikeURL = regexp.MustCompile(`(?i)^([a-z][a-z0-9+.-]+://|s3:|arn:)`)
	s3URL        = regexp.MustCompile(`^(?i:s3)://([a-zA-Z0-9][\w.-]{2,})(?:/(.*?))?/*$`)
)

// Open returns the store at url, which is s3://bucket[/prefix] or the path of
// a directory. It calls client only for S3, and touches no storage.
func Open(url string, client func() (*s3.Client, error)) (Store, error) {
	if url != "" && !looksLikeURL.MatchString(url) {
		if info, err := os.Stat(url); err == nil && !info.IsDir() {
			return nil, fmt.Errorf("%w %q: that is a file: give a directory, as in ./archive", ErrBadURL, url)
		}
		return Dir(url), nil
	}
	match := s3URL.FindStringSubmatch(url)
	if match == nil || len(match[1]) > 255 || match[2] != "" && !validKey(match[2]) {
		return nil, fmt.Errorf("%w %q: give a bucket, as in s3://my-bucket/sessions, or a directory, as in ./archive",
			ErrBadURL, url)
	}
	// The second suffix is that of a directory bucket's access point.
	if strings.HasSuffix(match[1], "--x-s3") || strings.HasSuffix(match[1], "--xa-s3") {
		return nil, fmt.Errorf("%w %q: that is a directory bucket, which does not list its keys in order: "+
			"give a general purpose bucket", ErrBadURL, url)
	}
	c, err := client()
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", url, err)
	}
	return S3(c, match[1], match[2]), nil
}

var (
	errBadKey  = errors.New("not a valid name for an object of this store")
	errPastEnd = errors.New("the object ends before the bytes asked for")
)

// validKey reports whether key names something below the root.
func validKey(key string) bool {
	return key != "." && fs.ValidPath(key)
}

// addressable is validKey for an object that is in S3 already. Other programs
// write keys with empty segments, as in logs//a, and those stay below the root.
func addressable(key string) bool {
	segments := strings.Split(key, "/")
	return key != "" && !slices.Contains(segments, ".") && !slices.Contains(segments, "..")
}

// InS3 tells a bucket from a directory.
func InS3(s Store) bool { return strings.HasPrefix(s.URL(""), "s3://") }

// BucketAndKey names an object as S3 does, for another service that reads it. Both
// are empty if the store is not in S3.
func BucketAndKey(s Store, key string) (bucket, wholeKey string) {
	place, inS3 := strings.CutPrefix(s.URL(key), "s3://")
	if !inS3 {
		return "", ""
	}
	bucket, wholeKey, _ = strings.Cut(place, "/")
	return bucket, wholeKey
}

// compareBytes of each side are in memory at a time. A body can be hundreds of megabytes.
const compareBytes = 256 << 10

// sameContent reports whether stored, which has size bytes, holds exactly what body does.
func sameContent(stored io.Reader, size int64, body Body) (bool, error) {
	if size != body.Size() {
		return false, nil
	}
	wanted := io.NewSectionReader(body, 0, size)
	got := make([]byte, min(size, compareBytes))
	want := make([]byte, len(got))
	for left := size; left > 0; left -= compareBytes {
		n := min(left, compareBytes)
		if _, err := io.ReadFull(stored, got[:n]); err != nil {
			return false, err
		}
		if _, err := io.ReadFull(wanted, want[:n]); err != nil {
			return false, err
		}
		if !bytes.Equal(got[:n], want[:n]) {
			return false, nil
		}
	}
	return true, nil
}

// collected is the inverse of Collect, for a listing that must be read to its end before it yields.
// It sorts the objects, and yields the first of each key.
func collected(list func() ([]Object, error)) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		objects, err := list()
		if err != nil {
			yield(Object{}, err)
			return
		}
		slices.SortStableFunc(objects, byKey)
		for _, object := range slices.CompactFunc(objects, func(a, b Object) bool { return a.Key == b.Key }) {
			if !yield(object, nil) {
				return
			}
		}
	}
}
