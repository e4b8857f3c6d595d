package marker

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

const (
	// chunkBytes are fetched at a time. A marker of a million keys has over 100 MB.
	chunkBytes = 4 << 20
	// readBudget is the bytes of markers that ReadEach reads at a time.
	readBudget = 16 << 20
)

var (
	errWrongName = errors.New("its name is not that of its content, so it is damaged, edited or misplaced: " +
		"restore it, or delete it and run that erase again")
	errTombstoneName = errors.New("its name is not that of its content, so it is damaged, edited or misplaced: " +
		"restore it. Without it, an erased row can come back by an import, or where the attribute that it was " +
		"erased by is excluded. If you must delete it, erase those rows again by key")
	errUnknownTerm = errors.New("it selects rows in a way that this build does not know: " +
		"upgrade ttlarchive and the stack")
)

// read reads a marker or a tombstone, and checks it against its name. It returns
// a *store.Problem if the object is at fault, and any other error if the store is.
func read(ctx context.Context, archive store.Store, object store.Object) (*Marker, error) {
	source := store.NewReader(ctx, archive, object)
	m, err := decode(object, io.NewSectionReader(source, 0, object.Size))
	if failed := source.Err(); failed != nil {
		if problem := store.Unreadable(archive.URL(object.Key), failed); problem != nil {
			return nil, problem
		}
		return nil, failed
	}
	if err != nil {
		return nil, &store.Problem{URL: archive.URL(object.Key), Cause: err}
	}
	return m, nil
}

func decode(object store.Object, source io.Reader) (*Marker, error) {
	digest := sha256.New()
	content := bufio.NewReaderSize(io.TeeReader(source, digest), int(min(object.Size, chunkBytes)))
	m := &Marker{object: object}
	syntaxErr := json.UnmarshalRead(content, m)
	if _, err := io.Copy(io.Discard, content); err != nil {
		return nil, err
	}
	if path.Base(object.Key) != format.ShortHash(digest.Sum(nil))+nameSuffix {
		if strings.HasPrefix(object.Key, format.TombstonePrefix) {
			return nil, errTombstoneName
		}
		return nil, errWrongName
	}
	if syntaxErr != nil && m.Format <= format.LatestVersion { // a newer marker need not parse
		return nil, syntaxErr
	}
	if err := m.check(); err != nil {
		return nil, err
	}
	for i := range m.Terms {
		m.Terms[i].Hashes = slices.Clone(m.Terms[i].Hashes) // drops the spare capacity
		slices.SortFunc(m.Terms[i].Hashes, compareHashes)
	}
	return m, nil
}

// check confirms that this build understands the marker.
func (m *Marker) check() error {
	if err := format.CheckVersionUpTo(m.Format, format.LatestVersion); err != nil {
		return err
	}
	if len(m.Terms) == 0 {
		return errUnknownTerm
	}
	for _, term := range m.Terms {
		first := slices.Contains([]query.Part{query.OfKey, query.OfSortKey, query.OfAttribute, query.OfRow}, term.Of)
		second := needsFormat2(term.Field) && len(term.Lengths) > 0 && slices.Min(term.Lengths) > 0
		if !first && !second {
			return errUnknownTerm
		}
	}
	return nil
}

// ReadEach reads markers or tombstones, many at a time, and calls use with the
// index of each. That error is a *store.Problem if the object is at fault.
func ReadEach(
	ctx context.Context, archive store.Store, objects []store.Object, use func(i int, m *Marker, err error) error,
) error {
	return store.Each(ctx, objects, readBudget, func(ctx context.Context, i int) error {
		m, err := read(ctx, archive, objects[i])
		return use(i, m, err)
	})
}

// Read reads one marker.
func Read(ctx context.Context, archive store.Store, object store.Object) (*Marker, error) {
	markers, err := readAll(ctx, archive, object)
	return markers[0], err
}

func readAll(ctx context.Context, archive store.Store, objects ...store.Object) ([]*Marker, error) {
	markers := make([]*Marker, len(objects))
	return markers, readEachOrStop(ctx, archive, objects, func(i int, m *Marker) error {
		markers[i] = m
		return nil
	})
}

// readEachOrStop is for a caller that must stop without a marker, because going on
// could show rows that were erased. So its error is never a *store.Problem.
func readEachOrStop(
	ctx context.Context, archive store.Store, objects []store.Object, use func(i int, m *Marker) error,
) error {
	return ReadEach(ctx, archive, objects, func(i int, m *Marker, err error) error {
		if problem, damaged := errors.AsType[*store.Problem](err); damaged {
			return fmt.Errorf("read the erasure %s: %w", problem.URL, problem.Cause)
		}
		if err != nil {
			return err
		}
		return use(i, m)
	})
}

// list returns the markers or tombstones under a prefix, by their key and size alone. It reads none.
func list(ctx context.Context, archive store.Store, prefix string) (objects []store.Object, _ error) {
	for object, err := range archive.List(ctx, prefix) {
		if err != nil {
			return nil, err
		}
		if strings.HasSuffix(object.Key, nameSuffix) {
			objects = append(objects, store.Object{Key: object.Key, Size: object.Size})
		}
	}
	return objects, nil
}
