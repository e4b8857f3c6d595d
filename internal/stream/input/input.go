// Package input finds the files that a command's arguments stand for: stdin, a
// file, a directory, or an object or prefix in S3.
package input

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"ttlarchive/internal/store"
)

// requestBytes is how much of an object in S3 is asked for at a time.
const requestBytes = 8 << 20

// ErrNoFiles means that a directory or a prefix is empty.
var ErrNoFiles = errors.New("there are no files there: check the name")

// File is one file to read.
type File struct {
	Name string // a path or an s3:// URL
	Size int64  // or -1 if it is unknown
	Open func() (io.ReadCloser, error)
}

// Finder turns names into files.
type Finder struct {
	Stdin     io.Reader
	OpenStore func(ctx context.Context, url string) (store.Store, error)
}

// Files returns the files that a name stands for. Its error does not repeat the name.
func (f Finder) Files(ctx context.Context, name string) ([]File, error) {
	if name == "-" {
		open := func() (io.ReadCloser, error) { return io.NopCloser(f.Stdin), nil }
		return []File{{Name: "stdin", Size: -1, Open: open}}, nil
	}
	if location, isS3 := strings.CutPrefix(name, "s3://"); isS3 {
		bucket, prefix, _ := strings.Cut(location, "/")
		return f.filesUnder(ctx, "s3://"+bucket, prefix)
	}
	info, err := os.Stat(name)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if info.IsDir() {
		return f.filesUnder(ctx, name, "")
	}
	open := func() (io.ReadCloser, error) { return os.Open(name) }
	return []File{{Name: name, Size: cmp.Or(info.Size(), -1), Open: open}}, nil
}

// filesUnder returns the files that a prefix stands for, in a directory or a bucket.
func (f Finder) filesUnder(ctx context.Context, root, prefix string) ([]File, error) {
	folder, err := f.OpenStore(ctx, root)
	if err != nil {
		return nil, err
	}
	objects, err := store.Collect(folder.List(ctx, prefix))
	if err != nil {
		return nil, err
	}
	objects = namedBy(prefix, objects)
	if len(objects) == 0 {
		return nil, ErrNoFiles
	}
	var found []File
	for _, object := range objects {
		open := func() (io.ReadCloser, error) {
			content := io.NewSectionReader(store.NewReader(ctx, folder, object), 0, object.Size)
			return io.NopCloser(bufio.NewReaderSize(content, int(min(object.Size, requestBytes)))), nil
		}
		found = append(found, File{Name: folder.URL(object.Key), Size: cmp.Or(object.Size, -1), Open: open})
	}
	return found, nil
}

// namedBy picks what a name stands for from the objects whose keys start with it:
// the object of that very name, or else a folder, or else all of them.
func namedBy(name string, objects []store.Object) []store.Object {
	if name == "" || strings.HasSuffix(name, "/") {
		return objects
	}
	inFolder := slices.DeleteFunc(slices.Clone(objects), func(object store.Object) bool {
		return !strings.HasPrefix(object.Key, name+"/")
	})
	// Some programs mark a folder with an empty object of its name.
	if len(objects) > 0 && objects[0].Key == name && (objects[0].Size > 0 || len(inFolder) == 0) {
		return objects[:1]
	}
	if len(inFolder) > 0 {
		return inFolder
	}
	return objects
}

// Join returns the name of what lies at a relative, slash-separated path from a name.
func Join(name, relative string) string {
	if location, isS3 := strings.CutPrefix(name, "s3://"); isS3 {
		return "s3://" + path.Join(location, relative)
	}
	return filepath.Join(name, filepath.FromSlash(relative))
}

// Base returns the last element of a name.
func Base(name string) string { return path.Base(filepath.ToSlash(name)) }
