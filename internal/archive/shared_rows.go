package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
)

// maxLookups is how many rows are looked up in a file by their keys. More would
// touch every row group anyway, and so both files are then read side by side.
const maxLookups = 20_000

// MayShareRows reports whether the times of two files of one day allow them to hold
// the same deletion. Its copies have the same time.
func MayShareRows(day format.Day, a, b ledger.File) bool {
	if day == format.Undated || a.Earliest == nil || b.Earliest == nil {
		return true
	}
	return *a.Earliest <= *b.Latest && *b.Earliest <= *a.Latest
}

// FindShared finds, for each of the older files, whether it has a row that the newer
// file has too. A Finding's Rows is above 0 if so.
func (a *Archive) FindShared(ctx context.Context, newer File, older []File) (Result, error) {
	record := a.Ledger().Cached(newer.Day)
	lookups := make(map[string]*lookup, len(older))
	for _, file := range older {
		entry, _ := record.File(file.Name())
		lookups[file.Key()] = &lookup{entry: entry}
	}
	result, err := EachFile(ctx, []File{newer}, func(ctx context.Context, file File) error {
		return a.Visit(ctx, file, ReadOptions{needsItems: never}, func(c *query.Candidate) error {
			for _, l := range lookups {
				l.consider(c.Row)
			}
			return nil
		})
	})
	if err != nil || len(result.Problems) > 0 {
		return result, err
	}
	return Examine(ctx, older, func(ctx context.Context, file File) (Finding, error) {
		var err error
		if l := lookups[file.Key()]; l.tooMany {
			err = a.compareFiles(ctx, newer, file)
		} else {
			err = a.lookUp(ctx, l.rows, file)
		}
		if errors.Is(err, errShared) {
			return Finding{Rows: 1}, nil
		}
		return Finding{}, err
	})
}

// errShared ends a search at the first row that is found.
var errShared = errors.New("both files have this row")

// lookup collects the identities of the rows whose time lies within a file's range.
type lookup struct {
	entry   ledger.File
	rows    []*format.Row // in order
	tooMany bool
}

func (l *lookup) consider(row *format.Row) {
	t := row.Time()
	dated := row.Day() != format.Undated && l.entry.Earliest != nil
	if l.tooMany || dated && (t < *l.entry.Earliest || t > *l.entry.Latest) {
		return
	}
	if len(l.rows) == maxLookups || row.PK == nil { // a bloom filter does not hold null
		l.rows = nil
		l.tooMany = true
		return
	}
	identity := format.Row{
		PK: row.PK, SK: row.SK, DeletedAt: row.DeletedAt, SequenceNumber: row.SequenceNumber, EventID: row.EventID,
	}
	l.rows = append(l.rows, identity.Clone())
}

// lookUp returns errShared if a file holds one of the rows.
func (a *Archive) lookUp(ctx context.Context, rows []*format.Row, file File) error {
	if len(rows) == 0 {
		return nil
	}
	keys := make([][]byte, len(rows))
	for i, row := range rows {
		keys[i] = row.PK
	}
	options := ReadOptions{Bounds: query.Bounds{Keys: slices.CompactFunc(keys, bytes.Equal)}, needsItems: never}
	return a.Visit(ctx, file, options, func(c *query.Candidate) error {
		if _, found := slices.BinarySearchFunc(rows, c.Row, format.Compare); found {
			return errShared
		}
		return nil
	})
}

// compareFiles returns errShared if two files have a row in common.
func (a *Archive) compareFiles(ctx context.Context, newer, older File) error {
	files := []File{newer, older}
	limits, release, err := a.reserveMerge(ctx, files)
	if err != nil {
		return err
	}
	defer release()
	shared := false
	m := newMerge(ctx, mergeLimits{memory: limits.memory})
	err = m.open(a, files, &ReadOptions{needsItems: never})
	if err == nil {
		err = m.each(func(*format.Row) error {
			if shared {
				return errShared
			}
			return nil
		}, func(_, _ *format.Row) { shared = true })
	}
	m.close()
	switch {
	case shared:
		return errShared
	case m.problems[older.Key()] != nil:
		return m.problems[older.Key()]
	case m.problems[newer.Key()] != nil: // it was sound a moment ago
		return fmt.Errorf("read %s again: %w", a.store.URL(newer.Key()), m.problems[newer.Key()].Cause)
	}
	return err
}
