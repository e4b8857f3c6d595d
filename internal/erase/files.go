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
	if len(listing.Days) > 0 && s.asked != nil && s.asked.selector != nil {
		keys := s.asked.selector.Bounds().Keys
		if keys != nil {
			keys = append(slices.Clip(keys), nil) // a row without keys may be one that is meant
		}
		s.indexed = s.archive.LookUp(ctx, keys)
	}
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

// sweepFiles replaces those of some data files that hold an erased row. It reads
// a file only as far as the first such row, since the replacement reads and counts all.
func (s *sweep) sweepFiles(ctx context.Context, task job.Task) (result job.Result[Report], _ error) {
	erasures, err := s.markersFor(ctx, task.Day)
	if err != nil {
		return result, err
	}
	f := &fileSweep{sweep: s, erasures: erasures, result: &result, matches: map[string]*search{}}
	files := f.skipRuledOut(task.Files)
	if len(files) == 1 && f.isLikelyMatch(files[0]) {
		f.matches[files[0].Key()] = f.searchOf(files[0])
	} else if err := f.scanAll(ctx, files); err != nil {
		return result, err
	}
	for err == nil {
		inputs := archive.Pick(files, func(file archive.File) bool {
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

func (f *fileSweep) searchOf(file archive.File) *search {
	return f.search(f.erasures, f.erasures.Files, file.Day, file.Name())
}

// skipRuledOut returns the files that the key index does not show to be clean.
func (f *fileSweep) skipRuledOut(files []archive.File) (rest []archive.File) {
	for _, file := range files {
		if found := f.searchOf(file); found.readOptions().Keys != nil && f.indexed.RulesOut(file.Object) {
			found.remember()
			f.result.Report.leave(file.Key(), found.own)
		} else {
			rest = append(rest, file)
		}
	}
	return rest
}

// smallFileBytes is the size up to which a look for the first erased row reads much of a file.
const smallFileBytes = 8 << 20

// isLikelyMatch reports whether to try a replacement without a look, which costs little if it is in vain.
func (f *fileSweep) isLikelyMatch(file archive.File) bool {
	small := file.Size <= min(smallFileBytes, f.archive.Limits.TargetBytes/2)
	return f.remover.isReal() && small && f.indexed.Names(file.Object)
}

func (f *fileSweep) noteClean(ctx context.Context, file archive.File, found *search) error {
	buried, err := found.pass(ctx)
	f.result.Report.Add(Report{Removed: buried})
	f.result.Report.leave(file.Key(), found.own)
	f.result.Report.wait(found.waiting...)
	return err
}

func (f *fileSweep) scanAll(ctx context.Context, files []archive.File) error {
	scan := (*search).scan
	if f.remover.isReal() {
		scan = (*search).scanToFirstMatch
	}
	problems, err := archive.EachFile(ctx, files, func(ctx context.Context, file archive.File) error {
		found := f.searchOf(file)
		if err := scan(found, ctx, f.archive, file); err != nil {
			return err
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		if found.all.Changed() == 0 {
			return f.noteClean(ctx, file, found)
		}
		f.matches[file.Key()] = found
		return nil
	})
	f.result.Add(archive.Change{Problems: problems})
	return err
}

// counter returns a function that tests a row, and counts it.
func (s *search) counter() func(context.Context, *query.Candidate) error {
	test := s.test()
	return func(ctx context.Context, c *query.Candidate) error {
		all, own, err := test(ctx, c)
		s.all.Count(all.Outcome)
		s.own.CountFinding(own)
		s.note(all, c)
		if marker.StandsForLife(c.Row) {
			s.all.Lives++
		}
		return err
	}
}

// scan tests the rows of a data file, or of a version of one.
func (s *search) scan(ctx context.Context, in *archive.Archive, file archive.File) error {
	count := s.counter()
	options := s.readOptions()
	options.OnOpen = func(_ archive.File, content *format.File) error {
		s.rows = content.Rows()
		return nil
	}
	return in.Visit(ctx, file, options, func(c *query.Candidate) error { return count(ctx, c) })
}

var errMatch = errors.New("the file holds an erased row")

// scanToFirstMatch is scan, but ends at an erased row.
func (s *search) scanToFirstMatch(ctx context.Context, in *archive.Archive, file archive.File) error {
	count := s.counter()
	err := in.Visit(ctx, file, s.readOptions(), func(c *query.Candidate) error {
		if err := count(ctx, c); err != nil || s.all.Changed() == 0 {
			return err
		}
		return errMatch
	})
	if errors.Is(err, errMatch) {
		return nil
	}
	return err
}

// recount starts the search of a file anew, for the replacement that reads it.
func (f *fileSweep) recount(file archive.File) func(context.Context, *query.Candidate) error {
	found := f.searchOf(file)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.matches[file.Key()] = found
	count := found.counter()
	return func(ctx context.Context, c *query.Candidate) error {
		found.rows++
		return count(ctx, c)
	}
}

// replace replaces as many of the inputs as fit one merge.
func (f *fileSweep) replace(ctx context.Context, inputs []archive.File) error {
	request := archive.Replacement{
		Day: inputs[0].Day, Inputs: inputs, Reason: kindFiles, Erasures: f.erasures, Watch: f.recount,
		OnlyIfErased: f.matches[inputs[0].Key()].all.Changed() == 0, // it is only a likely match
	}
	replaced, err := f.remover.replaceFiles(ctx, request)
	f.result.Add(replaced.Change)
	if err != nil || len(replaced.Problems) > 0 {
		return err
	}
	if len(replaced.Removed) == 0 {
		found := f.matches[inputs[0].Key()]
		if request.OnlyIfErased && found.all.Changed() == 0 {
			delete(f.matches, inputs[0].Key())
			return f.noteClean(ctx, inputs[0], found)
		}
		return nil
	}
	report := &f.result.Report
	report.Steps = append(report.Steps, replaced.Step)
	report.Removed = true
	var left marker.Tally
	for _, file := range replaced.Removed {
		found := f.matches[file.Key()]
		delete(f.matches, file.Key())
		if f.remover.isReal() && found.all.Changed() > 0 {
			f.replaced.Store(file.Name(), found)
		}
		// Another task's tombstone may have come in time for a row that the scan could not test.
		late := min(replaced.Copies[file.Key()], max(replaced.Erased[file.Key()]-found.all.Erased, 0))
		report.Rows += found.own.Changed() + late
		if found.own.Changed() > 0 {
			report.Files++
		}
		if f.asked != nil && !f.remover.isReal() {
			report.Matched = append(report.Matched, file)
		}
		left.Add(staying(found.own))
		report.wait(found.waiting...)
		report.leave(file.Key(), marker.Tally{})
	}
	if len(replaced.Added) == 0 || left == (marker.Tally{}) {
		report.leave(replaced.Removed[0].Key(), left)
		return nil
	}
	return f.scanAll(ctx, replaced.Added) // to tell which output has the rows that stay
}
