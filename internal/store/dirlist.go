package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

func (d dir) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		folder, _ := path.Split(prefix)
		if folder != "" && !validFileKey(strings.TrimSuffix(folder, "/")) {
			yield(Object{}, fmt.Errorf("list %q in %s: %w", prefix, d.root, errBadKey))
			return
		}
		d.walk(ctx, folder, prefix, yield)
	}
}

// walk yields the objects below folder, and reports whether to go on.
func (d dir) walk(ctx context.Context, folder, prefix string, yield func(Object, error) bool) bool {
	entries, err := d.stableEntries(ctx, folder, prefix)
	if err != nil {
		yield(Object{}, fmt.Errorf("list %s: %w", d.URL(folder), err))
		return false
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Key, "/") {
			if !d.walk(ctx, entry.Key, prefix, yield) {
				return false
			}
		} else if !yield(entry, nil) {
			return false
		}
	}
	return true
}

// stableEntries reads folder again and again, until no file has vanished between two
// passes. The system returns names in no order, so a single pass can miss both a file
// and its replacement: the replacement before it is created, and the file after it is deleted.
func (d dir) stableEntries(ctx context.Context, folder, prefix string) ([]Object, error) {
	var previous []Object
	previousWhole := false
	for ctx.Err() == nil {
		entries, whole, err := d.entries(folder, prefix)
		if err != nil {
			return nil, err
		}
		vanished := func(o Object) bool {
			_, found := slices.BinarySearchFunc(entries, o, byKey)
			return !found
		}
		if whole && previousWhole && !slices.ContainsFunc(previous, vanished) {
			return entries, nil
		}
		previous = entries
		previousWhole = whole
	}
	return nil, ctx.Err()
}

// entries is one pass over folder, sorted, and whole unless a file vanished
// during it. A subfolder's key ends in a slash, so it sorts as its objects do.
func (d dir) entries(folder, prefix string) (entries []Object, whole bool, err error) {
	files, err := os.ReadDir(d.URL(folder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, false, err
	}
	for _, file := range files {
		key := folder + file.Name()
		if strings.HasPrefix(file.Name(), ".") || !strings.HasPrefix(key, prefix) {
			continue
		}
		info, err := os.Stat(d.URL(key))
		switch {
		case errors.Is(err, fs.ErrNotExist) && file.Type() != fs.ModeSymlink:
			return nil, false, nil
		case err != nil:
			return nil, false, err
		case info.IsDir():
			entries = append(entries, Object{Key: key + "/"})
		default:
			entries = append(entries, Object{
				Key: key, Size: info.Size(), Tag: strconv.FormatInt(info.ModTime().UnixNano(), 36),
				Stored: info.ModTime(),
			})
		}
	}
	slices.SortFunc(entries, byKey)
	return entries, true, nil
}

func byKey(a, b Object) int { return strings.Compare(a.Key, b.Key) }
