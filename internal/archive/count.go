package archive

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/ui"
)

// A Counter is lent the selected rows of one day, each once and in no order.
type Counter interface {
	Add(*format.Row)
	// End follows the last row. A counter whose day must be read again is dropped without it.
	End(Day)
}

// Tally is Find for counters, which see the reason and the times of each row. Several days are counted at a time.
func (a *Archive) Tally(ctx context.Context, q *Query, newCounter func() Counter) error {
	t := &tally{archive: a, query: q, columns: format.ReasonAndTimes, newCounter: newCounter}
	return t.run(ctx)
}

// Count returns how many rows Find would show. Where the ledger has the answer, it reads no file, and so
// notices one that is missing but not one that is damaged.
func (a *Archive) Count(ctx context.Context, q *Query) (int64, error) {
	var total atomic.Int64
	t := &tally{
		archive: a, query: q, columns: format.Only(), unread: &total,
		newCounter: func() Counter { return &rowCounter{total: &total} },
	}
	err := t.run(ctx)
	return total.Load(), err
}

type rowCounter struct {
	rows  int64
	total *atomic.Int64
}

func (c *rowCounter) Add(*format.Row) { c.rows++ }
func (c *rowCounter) End(Day)         { c.total.Add(c.rows) }

// tally is one call of Tally or Count.
type tally struct {
	archive    *Archive
	query      *Query
	columns    format.Projection // that the counters look at
	newCounter func() Counter
	unread     *atomic.Int64 // if set, takes the number of a day's rows from the ledger, in place of a counter

	erasures *Erasures
	untested atomic.Int64
}

// run counts the days that have no duplicates from a few columns, and the others as Find reads them.
func (t *tally) run(ctx context.Context) error {
	q := t.query
	q.WithoutItems = true
	erasures, listing, err := t.archive.begin(ctx, q)
	if err != nil {
		return err
	}
	t.erasures = erasures
	step := func() { ui.From(ctx).Step(len(listing.Days)) }
	left := t.countSettled(ctx, listing.Days, step)
	q.Untested += int(t.untested.Load())

	counter := t.newCounter()
	f := &finder{archive: t.archive, query: q, options: q.readOptions(erasures), use: func(row *format.Row) error {
		counter.Add(row)
		return nil
	}}
	return f.showDays(ctx, left, func(day Day) {
		counter.End(day)
		counter = t.newCounter()
		step()
	})
}

// countSettled counts the days whose rows need no comparing, and returns the others. Among those is any day
// with a fault, since Find knows what to do about it.
func (t *tally) countSettled(ctx context.Context, days []Day, step func()) (left []Day) {
	t.loadDistinct(ctx, days)
	counted := make([]bool, len(days))
	var group errgroup.Group
	group.SetLimit(t.archive.Limits.DaysAtOnce)
	for i, day := range days {
		if !t.isSettled(day) {
			continue
		}
		group.Go(func() error {
			counted[i] = t.countDay(ctx, day) == nil
			if counted[i] {
				step()
			}
			return nil
		})
	}
	_ = group.Wait() // nothing returns an error
	for i, day := range days {
		if !counted[i] {
			left = append(left, day)
		}
	}
	return left
}

// loadDistinct reads what compaction knows of the days with several files.
func (t *tally) loadDistinct(ctx context.Context, days []Day) {
	several := slices.DeleteFunc(slices.Clone(days), func(day Day) bool {
		return len(day.Files) < 2 || !t.isClean(day)
	})
	_ = t.archive.State.Load(ctx, Dates(several)...) // without it, their rows are compared
}

// isClean reports whether the ledger lists all of a day's files, and no erasure can hide a row of one.
func (t *tally) isClean(day Day) bool {
	return !slices.ContainsFunc(day.Files, func(file File) bool {
		_, listed := t.query.entryOf(file)
		return !listed || !t.erasures.PendingFor(file).Empty()
	})
}

// isSettled reports whether each stored row of a day is one that a reader shows.
func (t *tally) isSettled(day Day) bool {
	if !t.isClean(day) {
		return false
	}
	if len(day.Files) < 2 {
		return true
	}
	distinct := t.archive.Distinct(day.Day)
	return !slices.ContainsFunc(day.Files, func(file File) bool { return !slices.Contains(distinct, file.Name()) })
}

// errUnsearchedRow leaves a day to Find, which names such rows.
var errUnsearchedRow = errors.New("a row has a binary that cannot be opened")

func (t *tally) countDay(ctx context.Context, day Day) error {
	q := t.query
	if t.unread != nil && q.SelectsAll() {
		for _, file := range day.Files {
			entry, _ := q.entryOf(file)
			t.unread.Add(entry.Rows)
		}
		return nil
	}
	counter := t.newCounter()
	var adding sync.Mutex
	var untested int64
	test := func(_ context.Context, c *query.Candidate) (bool, error) {
		verdict := q.Test(c)
		if verdict == query.No {
			return false, nil
		}
		if verdict == query.Unknown && c.Unsearched() {
			return false, errUnsearchedRow
		}
		adding.Lock()
		defer adding.Unlock()
		if verdict == query.Unknown && c.Stored(c.Row).IsPartial() {
			untested++
		} else {
			counter.Add(c.Row)
		}
		return false, nil
	}
	options := q.readOptions(t.erasures)
	options.keepIn = func(File) rowTest { return test }
	options.sieve = q.Sieve()
	options.entryOf = q.entryOf
	options.firstColumns = q.SelectsAll()
	options.only = new(t.columns.With(q.Columns()))
	for _, file := range day.Files {
		if err := t.archive.eachStoredRow(ctx, file, options, nil); err != nil {
			return err
		}
	}
	t.untested.Add(untested)
	counter.End(day)
	return nil
}
