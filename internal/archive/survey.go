package archive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
)

// Survey is a listing beside the ledger.
type Survey struct {
	Listing
	// Ledger has no days if the archive has format 1.
	Ledger *ledger.Snapshot
	// Missing holds the files that must exist and do not, in order.
	Missing []ledger.File
}

// Survey lists a range of days, and compares them with the ledger. It reads no data file.
func (a *Archive) Survey(ctx context.Context, days format.Days) (*Survey, error) {
	s := new(Survey)
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		s.Listing, err = a.List(groupCtx, days)
		return err
	})
	group.Go(func() (err error) {
		s.Ledger, err = a.Ledger().Read(groupCtx, days)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var err error
	s.Missing, err = a.confirmMissing(ctx, days, s.unlisted())
	return s, err
}

// unlisted returns the files that the ledger has, and the listing lacks.
func (s *Survey) unlisted() []ledger.File {
	files := map[format.Day][]File{}
	for _, day := range s.Days {
		files[day.Day] = day.Files
	}
	var unlisted []ledger.File
	for _, day := range s.Ledger.SortedDays() {
		listed := map[string]bool{}
		for _, file := range files[day] {
			listed[file.Key()] = true
		}
		for _, entry := range s.Ledger.Day(day).Files {
			if !listed[entry.Name] {
				unlisted = append(unlisted, entry)
			}
		}
	}
	return unlisted
}

// confirmMissing tells a loss from a race with a merge. A file is missing if it
// is absent at a time between two readings of the ledger that both list it.
func (a *Archive) confirmMissing(ctx context.Context, days format.Days, unlisted []ledger.File) ([]ledger.File, error) {
	if len(unlisted) == 0 {
		return nil, nil
	}
	var present sync.Map
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(requestsInFlight)
	for _, entry := range unlisted {
		group.Go(func() error {
			for object, err := range a.store.List(groupCtx, entry.Name) {
				if err != nil {
					return err
				}
				present.Store(object.Key, true)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	again, err := a.Ledger().Read(ctx, days)
	if err != nil {
		return nil, err
	}
	var missing []ledger.File
	for _, entry := range unlisted {
		_, isPresent := present.Load(entry.Name)
		now, listed := again.Day(FileOf(entry).Day).File(entry.Name)
		if !isPresent && listed && now.Added == entry.Added {
			missing = append(missing, entry)
		}
	}
	return missing, nil
}

// newestFiles bounds the files that NewestRow opens.
const newestFiles = 256

// NewestRow returns the time of the newest row up to today, or item.NoTime. The ledger knows it for merged files.
// Of the last day's other files, it reads the footers of those that were stored last.
func (a *Archive) NewestRow(ctx context.Context, s *Survey, today format.Day) (item.Time, []*store.Problem, error) {
	var last Day
	for _, day := range s.Days {
		if day.Day <= today {
			last = day
		}
	}
	newest := item.NoTime
	var unmerged []File
	skipped := map[string]bool{}
	for _, file := range last.Files {
		skipped[file.Key()] = true
		if entry, listed := s.Ledger.Day(last.Day).File(file.Name()); !listed {
			unmerged = append(unmerged, file)
		} else if entry.Latest != nil {
			newest = max(newest, *entry.Latest)
		}
	}
	slices.SortFunc(unmerged, func(a, b File) int { return b.Stored.Compare(a.Stored) })
	for _, file := range unmerged[:min(len(unmerged), newestFiles)] {
		delete(skipped, file.Key())
	}
	var mu sync.Mutex
	problems, err := a.eachFileOfDay(ctx, last, func(ctx context.Context, file File) error {
		if skipped[file.Key()] {
			return nil
		}
		return a.withFile(ctx, file, &ReadOptions{firstColumns: true}, func(f *openFile) error {
			latest, err := f.content.Latest()
			if err != nil {
				return f.problem(err)
			}
			mu.Lock()
			defer mu.Unlock()
			newest = max(newest, latest)
			return nil
		})
	})
	return newest, problems, err
}

// dropOutside leaves out the files that the ledger shows to hold no row of a period.
func (s *Survey) dropOutside(period query.Period) {
	outside := func(entry ledger.File) bool {
		return entry.Earliest == nil || entry.Latest == nil || *entry.Latest < period.From ||
			period.To != item.NoTime && *entry.Earliest > period.To
	}
	for i, day := range s.Days {
		s.Days[i].Files = Pick(day.Files, func(file File) bool {
			entry, listed := s.Ledger.Day(day.Day).File(file.Name())
			return !listed || !outside(entry)
		})
	}
	s.Missing = slices.DeleteFunc(s.Missing, outside)
}

// ErrMissing is the cause of a Problem whose object is gone.
var ErrMissing = errors.New("it is missing")

const repairAdvice = "ttlarchive verify --repair brings it back from the bucket's versions or from a copy, " +
	"and --accept-loss records that it is gone for good"

// MissingProblem describes a missing file.
func (a *Archive) MissingProblem(entry ledger.File) *store.Problem {
	return &store.Problem{
		URL: a.store.URL(entry.Name),
		Cause: fmt.Errorf("%w, with %s of %v: %s",
			ErrMissing, ui.Count(entry.Rows, "row"), FileOf(entry).Day, repairAdvice),
	}
}

// LostRecordProblem describes a day whose record in the ledger is gone.
func (a *Archive) LostRecordProblem(day format.Day) *store.Problem {
	return &store.Problem{
		URL: a.store.URL(day.Folder(format.DataPrefix)),
		Cause: fmt.Errorf("the ledger's record of %v was in %s, and %w, so files of that day may be gone too: %s",
			day, ledger.PartKey(day), ErrMissing, repairAdvice),
	}
}

// LostRootProblem describes a ledger whose root is gone.
func (a *Archive) LostRootProblem() *store.Problem {
	return &store.Problem{
		URL:   a.store.URL(format.LedgerRootKey),
		Cause: fmt.Errorf("%w or damaged, so whole days may be gone without a trace: %s", ErrMissing, repairAdvice),
	}
}

// gapsForReader returns the signs that a read of the surveyed days may lack rows.
func (a *Archive) gapsForReader(s *Survey) []*store.Problem {
	var problems []*store.Problem
	if s.Ledger.RootLost {
		problems = append(problems, a.LostRootProblem())
	}
	for _, entry := range s.Missing {
		problems = append(problems, a.MissingProblem(entry))
	}
	for _, day := range s.Ledger.SortedDays() {
		if s.Ledger.Day(day).Lost {
			problems = append(problems, a.LostRecordProblem(day))
		}
	}
	return problems
}

// gapsOfDay is gapsForReader for a day from which a file has gone during the read.
func (a *Archive) gapsOfDay(ctx context.Context, day format.Day) ([]*store.Problem, error) {
	s, err := a.Survey(ctx, format.OneDay(day))
	if err != nil {
		return nil, err
	}
	return a.gapsForReader(s), nil
}
