package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// Dir returns the store whose objects are the files below root. The first
// write creates root. Names that start with a dot are not objects: the store
// uses them for unfinished writes and for its lock.
func Dir(root string) Store {
	return dir{root: filepath.Clean(root)}
}

type dir struct{ root string }

func (d dir) URL(key string) string {
	return filepath.Join(d.root, filepath.FromSlash(key))
}

func (d dir) Create(ctx context.Context, key string, body Body) error {
	return d.do(ctx, "write", key, func(path string) error {
		if err := makeFolder(filepath.Dir(path)); err != nil {
			return err
		}
		place := func(temp, path string) error { return linkOrRepair(temp, path, body) }
		err := publish(path, body, place)
		// RemoveUnfinished may have deleted the hidden file while it was being written.
		for retries := 3; errors.Is(err, fs.ErrNotExist) && retries > 0; retries-- {
			err = publish(path, body, place)
		}
		return err
	})
}

func (d dir) Swap(ctx context.Context, key string, data []byte, old Version) error {
	return d.do(ctx, "write", key, func(path string) error {
		if err := makeFolder(filepath.Dir(path)); err != nil {
			return err
		}
		place := func(temp, path string) error { return renameIfUnchanged(temp, path, old) }
		return publish(path, bytes.NewReader(data), place)
	})
}

// renameIfUnchanged holds the folder's lock only while it compares and renames,
// so that the swaps in one folder wait for the disk side by side.
func renameIfUnchanged(temp, path string, old Version) error {
	// The system releases this lock when its holder dies.
	unlock, err := lockedfile.MutexAt(filepath.Join(filepath.Dir(path), ".lock")).Lock()
	if err != nil {
		return err
	}
	defer unlock()

	_, current, err := readVersioned(path)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	if current != old {
		return ErrChanged
	}
	return os.Rename(temp, path)
}

func (d dir) Get(ctx context.Context, key string) (data []byte, version Version, err error) {
	err = d.do(ctx, "read", key, func(path string) error {
		data, version, err = readVersioned(path)
		return err
	})
	return data, version, err
}

func (d dir) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	return d.do(ctx, "read", key, func(path string) error {
		file, err := os.Open(path)
		if err != nil {
			return readError(err)
		}
		defer file.Close()
		if _, err = file.ReadAt(p, offset); errors.Is(err, io.EOF) {
			return errPastEnd
		}
		return readError(err)
	})
}

func (d dir) Delete(ctx context.Context, keys ...string) error {
	var failures []error
	changed := map[string]bool{}
	for _, key := range keys {
		err := d.do(ctx, "delete", key, func(path string) error {
			err := os.Remove(path)
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			changed[filepath.Dir(path)] = true
			return err
		})
		if err != nil && ctx.Err() != nil {
			return err
		}
		if err != nil {
			failures = append(failures, err)
		}
	}
	for folder := range changed {
		if err := syncFolder(folder); err != nil {
			return fmt.Errorf("delete from %s: %w", folder, err)
		}
	}
	return notDeleted(failures)
}

// do runs one operation on the file of key, and names that file in any error.
func (d dir) do(ctx context.Context, verb, key string, operation func(path string) error) error {
	if !validFileKey(key) {
		return fmt.Errorf("%s %q in %s: %w", verb, key, d.root, errBadKey)
	}
	path := d.URL(key)
	err := ctx.Err()
	if err == nil {
		err = operation(path)
	}
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == path {
		err = pathErr.Err
	}
	return &operationError{verb: verb, url: path, cause: err}
}

// validFileKey refuses keys that this system cannot hold or List would hide.
func validFileKey(key string) bool {
	_, err := filepath.Localize(key)
	return err == nil && !strings.Contains("/"+key, "/.")
}

// readError turns the system's error for reading a file into the store's.
func readError(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return ErrNotFound
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: %w", ErrUnreadable, fs.ErrPermission)
	case errors.Is(err, syscall.EIO):
		return fmt.Errorf("%w: %w", ErrUnreadable, syscall.EIO)
	}
	return err
}

func readVersioned(path string) ([]byte, Version, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, "", readError(err)
	}
	sum := sha256.Sum256(data)
	return data, Version(hex.EncodeToString(sum[:])), nil
}

// publish writes and syncs body under a hidden name, and then calls place to give
// it its real name. So a crash or a full disk leaves nothing that a reader sees.
func publish(path string, body Body, place func(temp, path string) error) error {
	folder := filepath.Dir(path)
	temp := filepath.Join(folder, "."+rand.Text()+".tmp")
	err := writeSynced(temp, body)
	if err == nil {
		err = place(temp, path)
	}
	_ = os.Remove(temp) // Already gone after a rename, and harmless if it stays.
	if err != nil {
		return err
	}
	return syncFolder(folder)
}

func writeSynced(path string, body Body) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if _, err = io.CopyN(file, io.NewSectionReader(body, 0, body.Size()), body.Size()); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// linkOrRepair gives the file temp the name path, unless a file with the same content is there.
func linkOrRepair(temp, path string, body Body) error {
	if os.Link(temp, path) == nil || fileHolds(path, body) {
		return nil
	}
	// The file is damaged, or there are no hard links, as on FAT. Renaming is
	// safe, since any other writer of this key can only be writing the same content.
	return os.Rename(temp, path)
}

// fileHolds reports whether the file can be read, and holds exactly body.
func fileHolds(path string, body Body) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	same, err := sameContent(file, info.Size(), body)
	return err == nil && same
}

// makeFolder is os.MkdirAll that also makes each new folder durable.
func makeFolder(folder string) error {
	parent := filepath.Dir(folder)
	if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) || parent == folder {
		return err
	}
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(folder, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(parent)
}

// syncFolder makes a folder's names durable, where the system offers a way.
func syncFolder(folder string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	file, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer file.Close()
	if err = file.Sync(); errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

func (d dir) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		folder, _ := path.Split(prefix)
		if folder != "" && !validFileKey(strings.TrimSuffix(folder, "/")) {
			yield(Object{}, fmt.Errorf("list %q in %s: %w", prefix, d.root, errBadKey))
			return
		}
		d.walk(ctx, d.readFolder(ctx, folder, prefix), prefix, yield)
	}
}

// foldersAtOnce is how many subfolders a listing reads before it yields their objects. An archive has one a day.
const foldersAtOnce = 128

// folderContent is what lies right in a folder, or else why that is not known.
type folderContent struct {
	entries []Object
	err     error
}

func isFolder(entry Object) bool { return strings.HasSuffix(entry.Key, "/") }

// walk yields the objects in and below a folder, and reports whether to go on.
func (d dir) walk(ctx context.Context, content folderContent, prefix string, yield func(Object, error) bool) bool {
	if content.err != nil {
		yield(Object{}, content.err)
		return false
	}
	for entries := range slices.Chunk(content.entries, foldersAtOnce) {
		below := d.readSubfolders(ctx, entries, prefix)
		for i, entry := range entries {
			if isFolder(entry) {
				if !d.walk(ctx, below[i], prefix, yield) {
					return false
				}
			} else if !yield(entry, nil) {
				return false
			}
		}
	}
	return true
}

// readSubfolders reads those entries that are folders, on all cores.
func (d dir) readSubfolders(ctx context.Context, entries []Object, prefix string) []folderContent {
	if !slices.ContainsFunc(entries, isFolder) {
		return nil
	}
	contents := make([]folderContent, len(entries))
	workers := min(runtime.GOMAXPROCS(0), len(entries))
	var reading sync.WaitGroup
	for first := range workers {
		reading.Go(func() {
			for i := first; i < len(entries); i += workers {
				if isFolder(entries[i]) {
					contents[i] = d.readFolder(ctx, entries[i].Key, prefix)
				}
			}
		})
	}
	reading.Wait()
	return contents
}

func (d dir) readFolder(ctx context.Context, folder, prefix string) folderContent {
	entries, err := d.stableEntries(ctx, folder, prefix)
	if err != nil {
		return folderContent{err: fmt.Errorf("list %s: %w", d.URL(folder), err)}
	}
	return folderContent{entries: entries}
}

// stableEntries reads folder again and again, until no file has vanished between two
// passes. The system returns names in no order, so a single pass can miss both a file
// and its replacement: the replacement before it is created, and the file after it is deleted.
func (d dir) stableEntries(ctx context.Context, folder, prefix string) ([]Object, error) {
	var previous []fs.DirEntry
	for pass := 0; ctx.Err() == nil; pass++ {
		files, err := os.ReadDir(d.URL(folder))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		files = slices.DeleteFunc(files, func(file fs.DirEntry) bool {
			return strings.HasPrefix(file.Name(), ".") || !strings.HasPrefix(folder+file.Name(), prefix)
		})
		vanished := func(file fs.DirEntry) bool {
			_, found := slices.BinarySearchFunc(files, file, byName)
			return !found
		}
		if pass > 0 && !slices.ContainsFunc(previous, vanished) {
			if entries, whole, err := d.describe(folder, files); whole || err != nil {
				return entries, err
			}
		}
		previous = files
	}
	return nil, ctx.Err()
}

func byName(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) }

// describe returns the entries for some files of a folder, sorted, and whole unless one has
// vanished. A subfolder's key ends in a slash, so it sorts as its objects do.
func (d dir) describe(folder string, files []fs.DirEntry) (entries []Object, whole bool, err error) {
	for _, file := range files {
		key := folder + file.Name()
		if file.IsDir() {
			entries = append(entries, Object{Key: key + "/"})
			continue
		}
		info, err := os.Stat(d.URL(key))
		switch {
		case errors.Is(err, fs.ErrNotExist) && file.Type() != fs.ModeSymlink:
			return nil, false, nil
		case err != nil:
			return nil, false, err
		case info.IsDir(): // through a link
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
