package archive

import (
	"context"
	"time"

	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/rowsort"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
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
	job := &collector{archive: a, options: options, sorter: m.sorter, done: NewProgress[bool]()}
	days, err := a.RunJob(ctx, job, listing.Days, nil)
	if err := q.report(ctx, ProblemsOf(days), err); err != nil {
		return err
	}
	for _, day := range days {
		if !day.Relisted {
			continue
		}
		if err := a.reportGaps(ctx, q, day.Day.Day); err != nil {
			return err
		}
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

// collector is the job that reads each file's rows into a sorter.
type collector struct {
	archive *Archive
	options *ReadOptions
	sorter  *rowsort.Sorter
	done    *Progress[bool]
}

func (c *collector) Plan(day Day) []Unit {
	return c.archive.Limits.Units("collect", Pick(day.Files, func(file File) bool {
		done, _ := c.done.Get(file.Key())
		return !done
	}))
}

func (c *collector) Run(ctx context.Context, unit Unit) (Result, error) {
	return EachFile(ctx, unit.Inputs, func(ctx context.Context, file File) error {
		err := c.archive.withFile(ctx, file, c.options, func(f *openFile) error { return f.read(ctx, c.sorter.Add) })
		c.done.Set(file.Key(), err == nil)
		return err
	})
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

// FindLatest is Latest in the order of Find.
func (a *Archive) FindLatest(ctx context.Context, q *Query, use func(*format.Row) error) error {
	return a.Sorted(ByDay, true)(ctx, q, use)
}
