package archive

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/rowsort"
	"ttlarchive/internal/archive/rule"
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
//
// It says of each row whether it is in doubt. That is an imported row beside a
// selected row of its key that is better evidence, and may hold a newer item.
func (a *Archive) Latest(ctx context.Context, q *Query, use func(row *format.Row, inDoubt bool) error) error {
	erasures, listing, err := a.begin(ctx, q)
	if err != nil {
		return err
	}
	var rows keyRows
	show := a.skipNewlyErased(ctx, q, time.Now(), func(row *format.Row) error { return use(row, rows.inDoubt()) })
	m := newMerge(ctx, mergeLimits{memory: a.Limits.SortBytes})
	defer m.close()
	options := q.readOptions(erasures)
	options.needsItems = nil // an erasure that comes later may test an attribute
	if err := a.collect(ctx, q, listing.Days, options, m.sorter); err != nil {
		return err
	}

	var candidate query.Candidate
	err = m.each(func(row *format.Row) error {
		if !q.selects(candidate.Stored(row)) {
			return nil
		}
		q.MarkFound(row)
		return rows.add(row, show)
	}, nil)
	if err != nil {
		return err
	}
	return rows.end(show)
}

// latestByDay is Latest in the order of Find. The rows wait in that order, and only their keys are sorted.
func (a *Archive) latestByDay(ctx context.Context, q *Query, use func(*format.Row) error) error {
	waiting := rowsort.NewQueue(a.Limits.SortBytes / 2)
	defer waiting.Close()
	started := time.Now()
	isLatest, err := a.findLatest(ctx, q, waiting)
	if err != nil {
		return err
	}
	show := a.skipNewlyErased(ctx, q, started, use)
	const denseRun = 32
	var number, run uint64
	return waiting.Each(func(row *format.Row) error {
		number++
		if !isLatest.has(number) {
			run = 0
			return ctx.Err()
		}
		run++
		if run < denseRun { // a few rows must not keep their neighbours in memory
			row = row.Clone()
		}
		return cmp.Or(show(row), ctx.Err())
	})
}

// findLatest adds the selected rows to a queue, and returns the numbers of those that Latest shows, counted from 1.
func (a *Archive) findLatest(ctx context.Context, q *Query, waiting rowsort.Queue) (numberSet, error) {
	var isLatest numberSet
	wait := func(row *format.Row) error { return waiting.Add([]*format.Row{row}) }
	err := a.sortKeys(ctx, q, wait, func(key *format.Row) error {
		isLatest.add(binary.BigEndian.Uint64(key.SequenceNumber))
		return nil
	})
	return isLatest, err
}

// LatestKeys is for counting what Latest shows. Its rows have only their keys and times.
func (a *Archive) LatestKeys(ctx context.Context, q *Query, use func(*format.Row) error) error {
	return a.sortKeys(ctx, q, func(*format.Row) error { return nil }, use)
}

// sortKeys shows see the rows of Find. Then it calls use with the keys and times of the last row of each key,
// and with that row's number in place of its sequence number.
func (a *Archive) sortKeys(ctx context.Context, q *Query, see, use func(*format.Row) error) error {
	keys := rowsort.New(rowsort.ByIdentity, a.Limits.SortBytes)
	defer keys.Close()
	// A row's number stands in for the rest of its identity, since Find gives the rows of a day in that order.
	key := &format.Row{SequenceNumber: make([]byte, 8)}
	var count uint64
	err := a.Find(ctx, q, func(row *format.Row) error {
		count++
		key.PK, key.SK = row.PK, row.SK
		key.DeletedAt, key.ExpiresAt = row.DeletedAt, row.ExpiresAt
		binary.BigEndian.PutUint64(key.SequenceNumber, count)
		return cmp.Or(see(row), keys.Add([]*format.Row{key}))
	})
	if err != nil {
		return err
	}
	show := func(key *format.Row) error { return cmp.Or(use(key), ctx.Err()) }
	var rows keyRows
	err = rowsort.Merge(keys.Cursors(), format.Compare, func(key *format.Row) error { return rows.add(key, show) })
	if err != nil {
		return err
	}
	return rows.end(show)
}

// numberSet has a bit for each number.
type numberSet []uint64

func (s *numberSet) add(n uint64) {
	for uint64(len(*s)) <= n/64 {
		*s = append(*s, 0)
	}
	(*s)[n/64] |= 1 << (n % 64)
}

func (s numberSet) has(n uint64) bool { return n/64 < uint64(len(s)) && s[n/64]&(1<<(n%64)) != 0 }

// keyRows is what counts among the rows of one key.
type keyRows struct {
	last *format.Row
	// witnessed is the last row from the stream, or else one that has a time of deletion.
	witnessed *format.Row
}

// add takes rows in the order of identity, in which the rows of a key come together. Those without deleted_at come
// first, however late they expired. A row of another key ends the key before.
func (k *keyRows) add(row *format.Row, show func(last *format.Row) error) error {
	if k.last != nil && (k.last.PK == nil || format.CompareKeys(k.last, row) != 0) {
		if err := k.end(show); err != nil {
			return err
		}
	}
	k.note(row)
	return nil
}

// note is add for a row of the same key.
func (k *keyRows) note(row *format.Row) {
	if k.last == nil || row.Time() >= k.last.Time() {
		k.last = row
	}
	if !IsImported(row) || k.witnessed == nil && row.DeletedAt != item.NoTime {
		k.witnessed = row
	}
}

// end shows the last row, if there is one, and forgets the key.
func (k *keyRows) end(show func(last *format.Row) error) (err error) {
	if k.last != nil {
		err = show(k.last)
	}
	*k = keyRows{}
	return err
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
				return a.withFile(ctx, file, options, func(f *openFile) error { return f.lend(ctx, into.Add) })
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

// skipNewlyErased keeps from use the rows that are erased while a search runs, which last read the markers
// at the time refreshed. A restore can take hours, and would put them back into a live table.
func (a *Archive) skipNewlyErased(
	ctx context.Context, q *Query, refreshed time.Time, use func(*format.Row) error,
) func(*format.Row) error {
	var candidate query.Candidate
	newMarkers := q.applied.Since(q.applied)
	return func(row *format.Row) error {
		if time.Since(refreshed) >= markerRefresh {
			set, err := a.loadMarkers(ctx)
			if err != nil {
				return err
			}
			newMarkers = set.Since(q.applied)
			refreshed = time.Now()
		}
		finding, err := newMarkers.Test(ctx, candidate.Stored(row))
		if err != nil || finding.Outcome == marker.Erased {
			return err
		}
		if err := rule.Redact(row, finding.Without); err != nil {
			return err
		}
		return use(row)
	}
}
