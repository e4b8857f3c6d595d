package archive

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/rowsort"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

// markerRefresh is how long Latest goes without looking for new markers.
const markerRefresh = 5 * time.Second

// Latest calls use for the last of each key's selected rows by their Time, in the
// order of the keys. A row without a key stands for itself.
//
// It copies the selected rows to a sorter before it shows any. So a compaction
// that replaces some files costs it only the reading of their replacements.
func (a *Archive) Latest(ctx context.Context, q *Query, use func(*format.Row) error) error {
	return a.LatestWithDoubt(ctx, q, func(row *format.Row, _ bool) error { return use(row) })
}

// LatestWithDoubt is Latest, and says of each row whether it is in doubt. That is an imported row
// beside a selected row of its key that is better evidence, and may hold a newer item.
func (a *Archive) LatestWithDoubt(ctx context.Context, q *Query, use func(row *format.Row, inDoubt bool) error) error {
	erasures, listing, err := a.begin(ctx, q)
	if err != nil {
		return err
	}
	var rows keyRows
	show := a.skipNewlyErased(ctx, erasures.Set, func(row *format.Row) error { return use(row, rows.inDoubt()) })
	m := newMerge(ctx, mergeLimits{memory: a.Limits.SortBytes})
	defer m.close()
	options := q.readOptions(erasures)
	options.needsItems = nil // an erasure that comes later may test an attribute
	if err := a.collect(ctx, q, listing.Days, options, m.sorter); err != nil {
		return err
	}

	// Identity begins with the key, so the rows of a key come together.
	var candidate query.Candidate
	err = m.each(func(row *format.Row) error {
		if !q.selects(candidate.Stored(row)) {
			return nil
		}
		q.MarkFound(row)
		if last := rows.last; last != nil && (last.PK == nil || format.CompareKeys(last, row) != 0) {
			if err := show(last); err != nil {
				return err
			}
			rows = keyRows{}
		}
		rows.add(row)
		return nil
	}, nil)
	if err != nil || rows.last == nil {
		return err
	}
	return show(rows.last)
}

// keyRows is what counts among the rows of one key.
type keyRows struct {
	last *format.Row
	// witnessed is the last row from the stream, or else one that has a time of deletion.
	witnessed *format.Row
}

// add takes rows in the order of identity. Those without deleted_at come first, however late they expired.
func (k *keyRows) add(row *format.Row) {
	if k.last == nil || row.Time() >= k.last.Time() {
		k.last = row
	}
	if !IsImported(row) || k.witnessed == nil && row.DeletedAt != item.NoTime {
		k.witnessed = row
	}
}

func (k *keyRows) inDoubt() bool {
	return IsImported(k.last) && k.witnessed != nil && Outranks(k.witnessed, k.last)
}

// collect reads each file's rows into a sorter. If a file is gone, it reads what has replaced it.
func (a *Archive) collect(ctx context.Context, q *Query, days []Day, options *ReadOptions, into *rowsort.Sorter) error {
	problems := make([][]*store.Problem, len(days))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(a.Limits.DaysAtOnce)
	for i, day := range days {
		group.Go(func() (err error) {
			problems[i], err = a.eachFileOfDay(groupCtx, day, func(ctx context.Context, file File) error {
				return a.withFile(ctx, file, options, func(f *openFile) error { return f.read(ctx, into.Add) })
			})
			return err
		})
	}
	err := group.Wait()
	return q.report(ctx, slices.Concat(problems...), err)
}

// eachFileOfDay reads each of a day's files once, and those that replace one meanwhile.
// It returns the signs that rows were missed.
func (a *Archive) eachFileOfDay(
	ctx context.Context, day Day, read func(context.Context, File) error,
) (missed []*store.Problem, _ error) {
	var done sync.Map
	unchanged := 0
	for {
		problems, err := EachFile(ctx, day.Files, func(ctx context.Context, file File) error {
			if _, isDone := done.Load(file.Key()); isDone {
				return nil
			}
			err := read(ctx, file)
			if err == nil {
				done.Store(file.Key(), true)
			}
			return err
		})
		if !errors.Is(err, store.ErrNotFound) {
			return append(missed, problems.Sorted()...), err
		}
		if err := a.Relist(ctx, &day, &unchanged, err); err != nil {
			return nil, err
		}
		if missed, err = a.gapsOfDay(ctx, day.Day); err != nil {
			return nil, err
		}
	}
}

// skipNewlyErased keeps from use the rows that are erased while it runs. A
// restore can take hours, and would put them back into a live table.
func (a *Archive) skipNewlyErased(
	ctx context.Context, applied *marker.Set, use func(*format.Row) error,
) func(*format.Row) error {
	var candidate query.Candidate
	newMarkers := applied.Since(applied)
	refreshed := time.Now()
	return func(row *format.Row) error {
		if time.Since(refreshed) >= markerRefresh {
			set, err := a.loadMarkers(ctx)
			if err != nil {
				return err
			}
			newMarkers = set.Since(applied)
			refreshed = time.Now()
		}
		erased, err := newMarkers.Covers(ctx, candidate.Stored(row))
		if err != nil || erased {
			return err
		}
		return use(row)
	}
}
