package archive

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/archive/ledger"

	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/rowsort"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
)

const (
	// Later days are read while an earlier one is shown, if they cost little
	// memory: lightDaysAhead of up to lightDayBytes, or many more in a lookup by key.
	lightDaysAhead = 8
	lightDayBytes  = 1 << 20
	// soleFilesAhead is how many larger days are read at a time, if each has one file.
	soleFilesAhead = 2
	// maxUnsearched bounds Query.Unsearched.
	maxUnsearched = 100
)

// Query says which rows to find.
type Query struct {
	query.Selector
	// WithoutItems means that the caller does not look at a row's Item, ItemTypes or SourceRegion. They are
	// then read only where the selector or an erasure needs them, and damage to them may go unnoticed.
	WithoutItems bool
	// First, if set, is how many rows the caller takes before it ends the search. Later ones may be left out.
	First int64
	// SkipDamaged goes on past a file whose rows may be missing from the result, and tells the reporter of it.
	// Otherwise the search ends with ErrIncomplete and the file's name, before any row that it could have come before.
	SkipDamaged bool

	// The search sets these. Problems has each file that could not be found or read, once.
	// Untested counts the rows that are left out because they lack what the selector asks about.
	Problems []*store.Problem
	Untested int
	// Unsearched has the partition keys of the first of those that Find has left out for an unopened binary.
	Unsearched []string

	useErased func(*format.Row, *marker.Marker) // see FindWithErased
	ledger    *ledger.Snapshot                  // as it was when the search began

	reported map[string]bool // by URL
	applied  *marker.Set     // the erasures whose rows the search leaves out
}

// ErrIncomplete ends a query that stops at a problem.
var ErrIncomplete = errors.New("a file could not be read")

// report notes problems. It hands them to the reporter, or else adds them to the search's error.
func (q *Query) report(ctx context.Context, problems []*store.Problem, err error) error {
	if err == nil && len(problems) > 0 && !q.SkipDamaged {
		err = ErrIncomplete
	}
	for _, problem := range problems {
		if q.reported[problem.URL] {
			continue
		}
		q.reported[problem.URL] = true
		q.Problems = append(q.Problems, problem)
		if q.SkipDamaged {
			ui.From(ctx).Problem(problem)
		} else {
			err = errors.Join(err, problem)
		}
	}
	return err
}

// readOptions leaves out early what it safely can. A row that lacks an attribute
// stays for now, as it may be the copy that wins over one that has it.
func (q *Query) readOptions(erasures *Erasures) *ReadOptions {
	keepPartial := q.SearchesWholeItem()
	lacksHold := erasures.Holds().Lost() != nil
	keepIn := func(file File) rowTest {
		pending := erasures.PendingFor(file)
		if q.SelectsAll() && pending.Empty() {
			return nil
		}
		return func(ctx context.Context, c *query.Candidate) (bool, error) {
			if q.Test(c) == query.No {
				return keepPartial && c.IsPartial(), nil
			}
			finding, err := pending.Test(ctx, c)
			if finding.Outcome == marker.Erased && q.useErased != nil {
				q.useErased(c.Row.Clone(), finding.By) // the row may be lent
			}
			if err == nil && finding.Outcome == marker.Redacted { // it is partial now, so selects tests it again
				err = rule.Redact(c.Row, finding.Without)
			}
			mayBeErased := lacksHold && finding.Waiting != nil // begin reports that
			return finding.Outcome != marker.Erased && !mayBeErased, err
		}
	}
	options := &ReadOptions{Bounds: q.Bounds(), OnOpen: new(layoutCache).share, keepIn: keepIn}
	if !q.SelectsAll() {
		options.sieve = q.Sieve()
		options.entryOf = q.entryOf
	}
	if q.WithoutItems && !q.NeedsItem() {
		options.needsItems = func(file File) bool { return erasures.PendingFor(file).NeedsItem() }
	}
	if options.Keys == nil {
		options.groupsAhead = groupsAhead
	}
	return options
}

// entryOf returns what the ledger says of a file. A file of another size is not the one that it describes.
func (q *Query) entryOf(file File) (ledger.File, bool) {
	entry, listed := q.ledger.Day(file.Day).File(file.Name())
	return entry, listed && entry.Size == file.Size
}

// selects finishes the test of a winning copy, which readOptions has let through.
func (q *Query) selects(c *query.Candidate) bool {
	if !c.IsPartial() && (!q.SearchesWholeItem() || !query.MayHoldBinary(c.Row)) {
		return true
	}
	verdict := q.Test(c)
	if verdict == query.Unknown {
		q.Untested++
	}
	if verdict == query.Unknown && c.Unsearched() && len(q.Unsearched) < maxUnsearched {
		q.Unsearched = append(q.Unsearched, string(c.Row.PK))
	}
	return verdict == query.Yes
}

// begin reads the markers and lists the days of a query. It reports the files that are missing.
func (a *Archive) begin(ctx context.Context, q *Query) (*Erasures, Listing, error) {
	return a.beginWith(ctx, q, func(ctx context.Context, days format.Days) (*Survey, error) {
		return a.surveyFor(ctx, days, q.Bounds().Keys)
	})
}

func (a *Archive) beginWith(
	ctx context.Context, q *Query, surveyDays func(context.Context, format.Days) (*Survey, error),
) (*Erasures, Listing, error) {
	q.reported = map[string]bool{}
	q.Problems = nil
	q.Untested = 0
	q.Unsearched = nil
	var erasures *Erasures
	var survey *Survey
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		erasures, err = a.Erasures(groupCtx)
		return err
	})
	group.Go(func() (err error) {
		survey, err = surveyDays(groupCtx, q.Days)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, Listing{}, err
	}
	q.applied = erasures.Set
	q.ledger = survey.Ledger
	if period := q.Bounds().Period; period != nil {
		survey.dropOutside(*period)
	}
	if err := erasures.Load(ctx, Dates(survey.Days)...); err != nil {
		return nil, Listing{}, err
	}
	problems := a.gapsForReader(survey)
	if erasures.NamedHolds() != nil { // without the hold, nothing tells which rows those markers have erased
		problems = append(problems, a.lostHolds(erasures.Holds())...)
	}
	return erasures, survey.Listing, q.report(ctx, problems, nil)
}

// reportGaps reports a file that has gone during the read, unless it was replaced.
func (a *Archive) reportGaps(ctx context.Context, q *Query, day format.Day) error {
	gaps, err := a.gapsOfDay(ctx, day)
	return q.report(ctx, gaps, err)
}

// Find calls use for each selected row, once, by day and then by identity. The
// rows are use's to keep. It sees every row that was stored before it began,
// and none that was erased before. Each day is a step for the reporter.
func (a *Archive) Find(ctx context.Context, q *Query, use func(*format.Row) error) error {
	erasures, listing, err := a.begin(ctx, q)
	if err != nil {
		return err
	}
	f := &finder{archive: a, query: q, options: q.readOptions(erasures), use: use}
	return f.showDays(ctx, listing.Days, func(Day) { ui.From(ctx).Step(len(listing.Days)) })
}

// FindWithErased is Find, and also calls useErased, from several goroutines, for each stored copy
// of a selected row that an erasure hides.
func (a *Archive) FindWithErased(
	ctx context.Context, q *Query, use func(*format.Row) error, useErased func(*format.Row, *marker.Marker),
) error {
	q.useErased = useErased
	return a.Find(ctx, q, use)
}

// finder is one call of Find.
type finder struct {
	archive *Archive
	query   *Query
	options *ReadOptions
	use     func(*format.Row) error

	ahead     []dayRows // of the next days
	candidate query.Candidate
	shown     *format.Row // the last row of the day so far
}

// dayRows is a day that is being read in the background.
type dayRows struct {
	*merge
	opened <-chan error // yields once
	// sole has the rows of a day with one file. They are in order and unique as they are.
	sole rowsort.Cursor
}

func (f *finder) open(ctx context.Context, files []File, memory int) dayRows {
	m := newMerge(ctx, mergeLimits{memory: memory})
	opened := make(chan error, 1)
	if len(files) != 1 {
		go func() { opened <- m.open(f.archive, files, f.options) }()
		return dayRows{merge: m, opened: opened}
	}
	opened <- nil
	return dayRows{merge: m, opened: opened, sole: m.readAhead(func(send func([]*format.Row) error) error {
		// The file is read outside withFile, or a day that waits for its turn could hold up an earlier one.
		var file *openFile
		err := f.archive.withFile(m.ctx, files[0], f.options, func(open *openFile) error {
			file = open
			return nil
		})
		if err == nil {
			err = file.read(m.ctx, send)
		}
		return m.skipDamaged(files[0], err)
	})}
}

// each calls use for each of the day's rows, once.
func (d dayRows) each(use func(*format.Row) error) error {
	if err := <-d.opened; err != nil {
		return err
	}
	if d.sole == nil {
		return d.merge.each(use, nil)
	}
	for {
		row, err := d.sole()
		if row == nil {
			return err
		}
		if err := use(row); err != nil {
			return err
		}
	}
}

// showDays shows the rows of some days, and tells after of each day that it has finished.
func (f *finder) showDays(ctx context.Context, days []Day, after func(Day)) error {
	defer f.close()
	for i, day := range days {
		f.openAhead(ctx, days[i:])
		if err := f.showDay(ctx, day); err != nil {
			return err
		}
		after(day)
	}
	return nil
}

// openAhead starts to read the first of the days, and as many after it as are cheap.
func (f *finder) openAhead(ctx context.Context, days []Day) {
	limit := lightDaysAhead
	if f.options.Keys != nil {
		limit = requestsInFlight
	}
	for len(f.ahead) < min(limit, len(days)) {
		files := days[len(f.ahead)].Files
		memory := f.archive.Limits.SortBytes
		switch {
		case f.options.Keys != nil || f.options.KeyPrefixes != nil || SizeOf(files) <= lightDayBytes:
			memory /= limit
		case len(files) == 1 && len(f.ahead) < soleFilesAhead: // it needs no sorter
		case len(f.ahead) > 0:
			return
		}
		f.ahead = append(f.ahead, f.open(ctx, files, memory))
	}
}

// showDay shows the rows of the next day. If one of its files is gone, that file
// has been replaced: showDay lists the day again, and carries on after the last row shown.
func (f *finder) showDay(ctx context.Context, day Day) error {
	rows := f.ahead[0]
	f.ahead = slices.Delete(f.ahead, 0, 1)
	f.shown = nil
	unchanged := 0
	for {
		err := f.showRows(rows)
		rows.close()
		if !errors.Is(err, store.ErrNotFound) {
			return f.query.report(ctx, rows.problems.Sorted(), err)
		}
		if err := f.archive.Relist(ctx, &day, &unchanged, err); err != nil {
			return err
		}
		if err := f.archive.reportGaps(ctx, f.query, day.Day); err != nil {
			return err
		}
		rows = f.open(ctx, day.Files, f.archive.Limits.SortBytes)
	}
}

func (f *finder) showRows(rows dayRows) error {
	resumeAfter := f.shown
	return rows.each(func(row *format.Row) error {
		if !f.query.SkipDamaged && rows.sole == nil && rows.any() {
			return ErrIncomplete
		}
		if resumeAfter != nil && format.Compare(row, resumeAfter) <= 0 {
			return nil
		}
		resumeAfter = nil
		f.shown = row
		if !f.query.selects(f.candidate.Stored(row)) {
			return nil
		}
		return f.use(row)
	})
}

func (f *finder) close() {
	for _, m := range f.ahead {
		m.cancel(nil)
	}
	for _, m := range f.ahead {
		<-m.opened // its rows are not wanted
		m.close()
	}
}

// EachRow calls use for the rows of some files that a reader shows: each
// once, and none that is erased. It passes over damaged files, and returns their problems.
func (a *Archive) EachRow(
	ctx context.Context, files []File, erasures *Erasures, use func(*format.Row) error,
) (Problems, error) {
	limits, release, err := a.reserveMerge(ctx, files)
	if err != nil {
		return nil, err
	}
	defer release()
	m := newMerge(ctx, mergeLimits{memory: limits.memory})
	err = m.open(a, files, new(Query).readOptions(erasures))
	if err == nil {
		err = m.each(use, nil)
	}
	m.close()
	return m.problems, err
}
