package importer

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/rowsort"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// settledDays is Settle's progress: a digest of each day's files, as they were when it last read them.
func settledDays(a *archive.Archive, imported []format.Day, holds string) state.Table[string] {
	return state.NewTable[string](a.State, "settled", fmt.Sprint(imported)+holds)
}

// Unsettle makes Settle start over once the progress is saved. It is for whoever
// adds imported rows, since Settle may have passed the rows that outrank them.
func Unsettle(ctx context.Context, a *archive.Archive) error {
	return settledDays(a, nil, "").Clear(ctx)
}

// Settle drops the imported rows that the rows of some days outrank, as when the stream has brought the deletion of
// an item that was imported. It reads only the days that have changed, and without imports it makes one request.
// Its report counts even with an error.
func Settle(ctx context.Context, a *archive.Archive, days format.Days) (Report, error) {
	imported, err := a.Ledger().ImportedDays(ctx)
	if err != nil || len(imported) == 0 {
		return Report{}, err
	}
	listing, err := a.List(ctx, format.Days{})
	if err != nil {
		return Report{}, err
	}
	s := &settler{archive: a}
	for _, day := range listing.Days {
		if _, found := slices.BinarySearch(imported, day.Day); found && day.Day != format.Undated {
			s.imported = append(s.imported, day)
		}
	}
	if s.imported == nil {
		return Report{}, nil
	}
	holds, err := a.Holds(ctx) // after a release, more rows may go
	if err != nil {
		return Report{}, err
	}
	settled := settledDays(a, imported, holds.Digest())
	if err := a.State.Load(ctx, archive.Dates(listing.Days)...); err != nil {
		return Report{}, err
	}
	err = a.KeepProgress(ctx, func() error { return s.run(ctx, settled, listing.Days, days) })
	return s.report, err
}

// settler is one call of Settle.
type settler struct {
	archive  *archive.Archive
	imported []archive.Day // the days that have had imports
	report   Report
}

func (s *settler) run(
	ctx context.Context, settled state.Table[string], listed []archive.Day, wanted format.Days,
) error {
	changed := slices.DeleteFunc(slices.Clone(listed), func(day archive.Day) bool {
		digest, _ := settled.Get(day.Day, "")
		return digest == digestOf(day) || !wanted.Contain(day.Day)
	})
	for _, days := range batches(changed, s.archive.Limits.UnitBytes) {
		report, err := s.settle(ctx, days)
		s.report.Steps = append(s.report.Steps, report.Steps...)
		s.report.Problems = append(s.report.Problems, report.Problems...)
		if err != nil {
			return err
		}
		if len(report.Problems) > 0 {
			continue
		}
		for _, day := range days {
			settled.Set(day.Day, "", digestOf(day))
		}
	}
	return nil
}

// batches splits days by their size. Each batch is finished before the next, so a run that is cut short has got on.
func batches(days []archive.Day, limit int64) (split [][]archive.Day) {
	var bytes int64
	for _, day := range days {
		size := archive.SizeOf(day.Files)
		if split == nil || bytes+size > limit {
			split = append(split, nil)
			bytes = 0
		}
		split[len(split)-1] = append(split[len(split)-1], day)
		bytes += size
	}
	return split
}

// shrink puts a row's CopyID in the place of its item, so that a large day fits the temporary space.
func shrink(row *format.Row) {
	if row.Item != nil {
		id := ledger.CopyOf(row)
		row.Item = id[:]
		row.ItemTypes = nil
	}
}

func idOfShrunk(row *format.Row) ledger.CopyID {
	if row.Item == nil {
		return ledger.CopyOf(row)
	}
	return ledger.CopyID(row.Item)
}

func digestOf(day archive.Day) string {
	var names []byte
	for _, file := range day.Files {
		names = append(names, file.Name()...)
	}
	return format.HashOf(names)
}

func (s *settler) hasImports(day format.Day) bool {
	_, found := slices.BinarySearchFunc(s.imported, day, func(d archive.Day, day format.Day) int {
		return int(d.Day - day)
	})
	return found
}

// settle judges the lives that have a row in one of the days.
func (s *settler) settle(ctx context.Context, days []archive.Day) (Report, error) {
	sorter := rowsort.New(byLife, s.archive.Limits.SortBytes)
	defer sorter.Close()
	var report Report
	if err := s.read(ctx, days, sorter, &report); err != nil {
		return report, err
	}
	d := newDocket(s.archive, idOfShrunk)
	err := eachLife(sorter, func(l life) error {
		if err := d.lookUp(ctx, l); err != nil {
			return err
		}
		l.judge(false)
		d.note(l)
		return ctx.Err()
	})
	if err != nil {
		return report, err
	}
	closed, err := d.close(ctx)
	closed.Problems = append(closed.Problems, report.Problems...)
	return closed, err
}

// read adds to the sorter the rows of the days that may outrank an imported row, and the rows that they may outrank.
// One without a time of deletion lies in the day of its expiry. Any other lies in the day of the row that outranks it.
func (s *settler) read(ctx context.Context, days []archive.Day, sorter *rowsort.Sorter, report *Report) error {
	var mu sync.Mutex
	expiryDays := map[format.Day]bool{}
	add := func(file archive.File, rows []*format.Row) error {
		rows = slices.DeleteFunc(rows, func(row *format.Row) bool {
			return !s.hasImports(file.Day) && !s.hasImports(format.DayOf(row.ExpiresAt))
		})
		for _, row := range rows {
			shrink(row)
		}
		mu.Lock()
		for _, row := range rows {
			expiryDays[format.DayOf(row.ExpiresAt)] = true
		}
		mu.Unlock()
		return addStored(sorter, rows)
	}
	scan := func(days []archive.Day, from, to item.Time) error {
		problems, err := s.archive.ExpiriesIn(ctx, days, archive.ExpiryScan{From: from, To: to, Use: add})
		report.Problems = append(report.Problems, problems...)
		return err
	}

	var withImports, others []archive.Day
	for _, day := range days {
		if s.hasImports(day.Day) {
			withImports = append(withImports, day)
		} else {
			others = append(others, day)
		}
	}
	first := item.TimeOf(s.imported[0].Day.Start())
	end := item.TimeOf((s.imported[len(s.imported)-1].Day + 1).Start())
	if err := scan(others, first, end-1); err != nil {
		return err
	}
	if err := scan(withImports, 0, math.MaxInt64); err != nil {
		return err
	}
	for _, day := range withImports {
		delete(expiryDays, day.Day)
	}
	unread := slices.DeleteFunc(slices.Clone(s.imported), func(day archive.Day) bool { return !expiryDays[day.Day] })
	return scan(unread, first, end-1)
}
