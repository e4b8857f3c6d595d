package erase

import (
	"context"
	"errors"
	"slices"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

// kindFiles is also the reason that reports give for a replacement.
const kindFiles = "erasure"

var errStray = errors.New("it lies among the data files but is not named like one, so it was not looked into: " +
	"move it away")

// list returns the days on which the data files, or their versions, may need a look.
func (s *sweep) list(
	ctx context.Context, in *archive.Archive, kind string, days format.Days, report *Report,
) (archive.Listing, error) {
	erasures, err := s.markers(ctx)
	if err != nil || erasures.Empty() && s.asked == nil {
		return archive.Listing{}, err
	}
	s.firstPass = report.Pass == 0
	days = s.asked.days(days, erasures)
	listing, err := in.List(ctx, days)
	if err != nil {
		return listing, err
	}
	listing.Strays = slices.DeleteFunc(listing.Strays, func(key string) bool {
		day, dated := format.DayOfKey(key)
		return !dated || !days.Contain(day)
	})
	if s.asked != nil {
		return listing, erasures.Load(ctx, archive.Dates(listing.Days)...)
	}
	signature := signatureOf(erasures)
	quiet, changed, err := job.ChangedDays(ctx, s.archive, kind, listing.Days, func(format.Day) string {
		return signature
	})
	if err != nil {
		return listing, err
	}
	checks := checksOf(erasures, kind)
	checks.Retain(days, listing)
	listing.Days = quiet.Due(changed, func(day archive.Day) bool {
		return archive.Pick(day.Files, s.isDue(erasures, checks)) != nil
	})
	return listing, nil
}

func checksOf(erasures *archive.Erasures, kind string) archive.Checks {
	if kind == kindFiles {
		return erasures.Files
	}
	return erasures.Versions
}

func (s *sweep) isDue(erasures *archive.Erasures, checks archive.Checks) func(archive.File) bool {
	return func(file archive.File) bool { return s.search(erasures, checks, file.Day, file.Name()).isDue() }
}

// plan returns the tasks for the files that are due, and that this phase has neither read nor written.
func (s *sweep) plan(ctx context.Context, day *job.Day, kind string) ([]job.Task, error) {
	erasures, err := s.markersFor(ctx, day.Day)
	if err != nil {
		return nil, err
	}
	isDue := s.isDue(erasures, checksOf(erasures, kind))
	return job.Split(s.archive, kind, day.Usable(func(file archive.File) bool {
		return !day.Has(kind, file) && !day.Made(file) && isDue(file)
	})), nil
}

func (s *sweep) markersFor(ctx context.Context, day format.Day) (*archive.Erasures, error) {
	erasures, err := s.markers(ctx)
	if err != nil {
		return nil, err
	}
	return erasures, erasures.Load(ctx, day)
}

func (s *sweep) listFiles(ctx context.Context, days format.Days, report *Report) ([]archive.Day, error) {
	listing, err := s.list(ctx, s.archive, kindFiles, days, report)
	for _, key := range listing.Strays {
		report.Strays = append(report.Strays, &store.Problem{URL: s.archive.Store().URL(key), Cause: errStray})
	}
	report.Strays = store.Distinct(report.Strays)
	return listing.Days, err
}

func (s *sweep) planFiles(ctx context.Context, day *job.Day) ([]job.Task, error) {
	return s.plan(ctx, day, kindFiles)
}

func endFiles(day *job.Day, report *Report) {
	endVersions(day, report)
	if !day.Finished || len(day.Problems) > 0 {
		report.Unsound = append(report.Unsound, day.Day)
	}
}

// sweepFiles reads some data files, and replaces those that hold an erased row.
func (s *sweep) sweepFiles(ctx context.Context, task job.Task) (result job.Result[Report], _ error) {
	erasures, err := s.markersFor(ctx, task.Day)
	if err != nil {
		return result, err
	}
	f := &fileSweep{sweep: s, erasures: erasures, result: &result, matches: map[string]*search{}}
	if err := f.scanAll(ctx, task.Files); err != nil {
		return result, err
	}
	for err == nil {
		inputs := archive.Pick(task.Files, func(file archive.File) bool {
			return f.matches[file.Key()] != nil && result.Problems[file.Key()] == nil
		})
		if inputs == nil {
			break
		}
		err = f.replace(ctx, inputs)
	}
	return result, err
}

// fileSweep is one task of sweepFiles.
type fileSweep struct {
	*sweep
	erasures *archive.Erasures

	mu      sync.Mutex
	result  *job.Result[Report]
	matches map[string]*search // of the files that wait to be replaced, by key
}

func (f *fileSweep) scanAll(ctx context.Context, files []archive.File) error {
	problems, err := archive.EachFile(ctx, files, func(ctx context.Context, file archive.File) error {
		found := f.search(f.erasures, f.erasures.Files, file.Day, file.Name())
		if _, err := found.scan(ctx, f.archive, file); err != nil {
			return err
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		if found.all.Erased > 0 {
			f.matches[file.Key()] = found
			return nil
		}
		found.remember()
		f.result.Report.leave(file.Key(), found.own)
		return nil
	})
	f.result.Add(archive.Change{Problems: problems})
	return err
}

// scan tests the rows of a data file, or of a version of one, and returns how many it has in all.
func (s *search) scan(ctx context.Context, in *archive.Archive, file archive.File) (rows int64, _ error) {
	test := s.test()
	options := s.readOptions()
	options.OnOpen = func(_ archive.File, content *format.File) error {
		rows = content.Rows()
		return nil
	}
	err := in.Visit(ctx, file, options, func(c *query.Candidate) error {
		all, own, err := test(ctx, c)
		s.all.Count(all.Outcome)
		s.own.Count(own.Outcome)
		if own.Mention {
			s.own.Mentions++
		}
		if marker.StandsForLife(c.Row) {
			s.all.Lives++
		}
		return err
	})
	return rows, err
}

// replace replaces as many of the inputs as fit one merge.
func (f *fileSweep) replace(ctx context.Context, inputs []archive.File) error {
	request := archive.Replacement{Day: inputs[0].Day, Inputs: inputs, Reason: kindFiles, Erasures: f.erasures}
	replaced, err := f.remover.replaceFiles(ctx, request)
	f.result.Add(replaced.Change)
	if err != nil || len(replaced.Removed) == 0 {
		return err
	}
	report := &f.result.Report
	report.Steps = append(report.Steps, replaced.Step)
	report.Removed = true
	var left marker.Tally
	for _, file := range replaced.Removed {
		found := f.matches[file.Key()]
		delete(f.matches, file.Key())
		// Another task's tombstone may have come in time for a row that the scan could not test.
		late := min(replaced.Copies[file.Key()], max(replaced.Erased[file.Key()]-found.all.Erased, 0))
		report.Rows += found.own.Erased + late
		if found.own.Erased > 0 {
			report.Files++
		}
		left.Add(staying(found.own))
		report.leave(file.Key(), marker.Tally{})
	}
	if len(replaced.Added) == 0 || left == (marker.Tally{}) {
		report.leave(replaced.Removed[0].Key(), left)
		return nil
	}
	return f.scanAll(ctx, replaced.Added) // to tell which output has the rows that stay
}
