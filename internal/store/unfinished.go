package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// unfinishedName matches the names under which a directory store writes a file
// before it publishes it, and no name that a person would choose.
var unfinishedName = regexp.MustCompile(`^\.[A-Z2-7]{26}\.tmp$`)

// IsScaffolding reports whether an object is a directory store's lock or unfinished
// file, as a sync brings them into a bucket, or a folder that S3's console has made.
func IsScaffolding(object Object) bool {
	name := object.Key[strings.LastIndex(object.Key, "/")+1:]
	return (name == "" || name == ".lock") && object.Size == 0 || unfinishedName.MatchString(name)
}

// RemoveUnfinished removes the partial files that killed writers left below a
// folder. They were never acknowledged, so none is the last copy of anything.
// A writer that is still alive starts again. S3 has no such files.
func RemoveUnfinished(ctx context.Context, s Store, folder string) error {
	d, isDir := s.(dir)
	if !isDir {
		return nil
	}
	return filepath.WalkDir(d.URL(folder), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && unfinishedName.MatchString(entry.Name()) {
			err = os.Remove(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		return errors.Join(err, ctx.Err())
	})
}
