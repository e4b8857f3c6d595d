package erase

import (
	"context"
	"errors"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

// The kinds of unit.
const (
	kindScan     archive.Kind = "scan"
	kindReplace  archive.Kind = "erasure"
	kindVersions archive.Kind = "versions"
	// kindGuardedVersions is for a day whose current files could not all be read.
	kindGuardedVersions archive.Kind = "versions of an incomplete day"
)

var errStray = errors.New("it lies among the data files but is not named like one, so it was not looked into: " +
	"move it away")

// sweepFiles replaces the data files that hold an erased row, and no others.
func (s *sweeper) sweepFiles(ctx context.Context, days format.Days) error {
	listing, err := s.archive.List(ctx, days)
	if err != nil {
		return err
	}
	s.listedFiles = true
	for _, key := range listing.Strays {
		day, dated := format.DayOfKey(key)
		if !s.routine && dated && days.Contain(day) {
			s.report(&store.Problem{URL: s.archive.Store().URL(key), Cause: errStray})
		}
	}
	s.forgetGone(s.erasures.Files, listing, days)
	job := s.newFileJob("erase")
	results, err := s.archive.RunJob(ctx, job, listing.Days, func(archive.DayResult) {
		if s.onDay != nil {
			s.onDay(len(listing.Days))
		}
	})
	s.report(archive.ProblemsOf(results)...)
	for _, day := range results {
		s.incomplete[day.Day.Day] = !day.Finished || len(day.Problems) > 0
	}
	if err != nil {
		return err
	}
	if s.archive.Delegate != nil {
		job.countUnreported(results)
	}
	return s.sweepForNewerMarkers(ctx, job, results)
}

// forgetGone drops the progress of files that no longer exist.
func (s *sweeper) forgetGone(checked *archive.Progress[marker.Checked], listing archive.Listing, days format.Days) {
	if s.dryRun {
		return
	}
	listed := map[string]bool{}
	for _, file := range listing.Files() {
		listed[file.Name()] = true
	}
	checked.DeleteFunc(func(name string) bool {
		day, _ := format.DayOfKey(name)
		return days.Contain(day) && !listed[name]
	})
}

// sweepForNewerMarkers covers an erasure that began while this one was writing
// outputs. It came too late for them to leave its rows out, and may have listed
// their days too early to see them.
func (s *sweeper) sweepForNewerMarkers(ctx context.Context, job *fileJob, results []archive.DayResult) error {
	for len(job.outputs) > 0 {
		next, err := newSweeper(s.archive, false)
		if err != nil {
			return err
		}
		if err := next.loadErasures(ctx); err != nil {
			return err
		}
		outputs := job.outputsBehind(next.erasures, results)
		if outputs == nil {
			return nil
		}
		next.search = next.newMarkerSearch()
		job = next.newFileJob("newer-markers")
		results, err = s.archive.RunJob(ctx, job, outputs, nil)
		if err != nil {
			return err
		}
	}
	return nil
}

// fileJob scans data files, and replaces those in which it finds a match.
type fileJob struct {
	*sweeper
	name string

	jobMu   sync.Mutex
	matches map[string]marker.Tally   // of the files that wait to be replaced, by key
	outputs map[string]marker.Numbers // the markers applied to each file that it has written
	missed  map[string]archive.File   // the inputs of replacements that found one of them gone
}

func (s *sweeper) newFileJob(name string) *fileJob {
	return &fileJob{
		sweeper: s,
		name:    name,
		matches: map[string]marker.Tally{},
		outputs: map[string]marker.Numbers{},
		missed:  map[string]archive.File{},
	}
}

// Name implements archive.PortableJob.
func (j *fileJob) Name() string { return j.name }

func (s *sweeper) fileTarget(file archive.File) target {
	return target{id: file.Key(), days: format.OneDay(file.Day), checked: s.erasures.Files, name: file.Name()}
}

// Plan implements archive.Job. A dry run counts its replacements here, and so no
// worker is ever given one to run.
func (j *fileJob) Plan(day archive.Day) []archive.Unit {
	var unscanned, matching []archive.File
	for _, file := range day.Files {
		switch {
		case j.isDone(j.fileTarget(file)):
		case j.matchesIn(file).Erased > 0:
			matching = append(matching, file)
		default:
			unscanned = append(unscanned, file)
		}
	}
	replacements := j.units(kindReplace, matching)
	if !j.dryRun {
		return append(replacements, j.units(kindScan, unscanned)...)
	}
	for _, unit := range replacements {
		j.countReplacement(unit.Inputs, unit.Step())
		for _, file := range unit.Inputs {
			j.markDone(j.fileTarget(file), j.matchesIn(file))
		}
	}
	return j.units(kindScan, unscanned)
}

// Run implements archive.Job.
func (j *fileJob) Run(ctx context.Context, unit archive.Unit) (archive.Result, error) {
	if unit.Kind == kindReplace {
		// Replace leaves out what any stored marker covers, and this run's is stored.
		return j.archive.Replace(ctx, archive.Replacement{Unit: unit, Erasures: j.erasures})
	}
	return archive.Examine(ctx, unit.Inputs, func(ctx context.Context, file archive.File) (archive.Finding, error) {
		t := j.fileTarget(file)
		found, err := j.scan(ctx, j.archive, file, t)
		return j.finding(t, found.tally), err
	})
}

// Record implements archive.PortableJob.
func (j *fileJob) Record(receipt archive.Receipt) {
	if receipt.Unit.Kind == kindReplace {
		j.recordReplacement(receipt)
		return
	}
	for _, file := range receipt.Unit.Inputs {
		found, read := receipt.Result.Found[file.Key()]
		if !read {
			continue
		}
		t := j.fileTarget(file)
		j.remember(t, found)
		if found.Tally.Erased > 0 {
			j.noteMatches(file, found.Tally)
		} else {
			j.markDone(t, found.Tally)
		}
	}
}

// scanned is what a file holds.
type scanned struct {
	tally marker.Tally
	rows  int64 // in the whole file
}

// scan tests the rows of a data file, or of a version of one.
func (s *sweeper) scan(ctx context.Context, in *archive.Archive, file archive.File, t target) (*scanned, error) {
	found := new(scanned)
	test, options := s.search.test(t)
	options.OnOpen = func(_ archive.File, content *format.File) error {
		found.rows = content.Rows()
		return nil
	}
	return found, in.Visit(ctx, file, options, func(c *query.Candidate) error {
		finding, err := test(ctx, c)
		found.tally.Count(finding.Outcome)
		if finding.Mention && in == s.archive { // a version would count the same row again
			found.tally.Mentions++
		}
		return err
	})
}

func (j *fileJob) recordReplacement(receipt archive.Receipt) {
	result := receipt.Result
	j.noteOutputs(receipt)
	if len(result.Removed) == 0 {
		return
	}
	left := j.countReplacement(result.Removed, result.Step)
	j.countLateCopies(result)
	j.erasures.NoteReplacement(result)
	for _, output := range result.Added {
		if len(result.Added) > 1 && left != (marker.Tally{}) {
			break // only a scan can tell which output has those rows
		}
		t := j.fileTarget(output)
		if receipt.Unit.Marker != "" {
			j.remember(t, archive.Finding{Tally: left})
		}
		j.markDone(t, left)
	}
}

// countLateCopies counts the rows that the scan could not test, and that a tombstone
// of another unit has identified in time for the replacement to leave them out.
func (j *fileJob) countLateCopies(result archive.Result) {
	for _, file := range result.Removed {
		found := result.Found[file.Key()]
		late := min(found.Copies, max(found.Tally.Erased-j.matchesIn(file).Erased, 0))
		j.count(func(r *Receipt) { r.Rows += late })
	}
}

func (j *fileJob) noteOutputs(receipt archive.Receipt) {
	j.jobMu.Lock()
	defer j.jobMu.Unlock()
	for _, output := range receipt.Result.Added {
		j.outputs[output.Key()] = receipt.Result.Applied
	}
	for _, input := range receipt.Result.Removed {
		delete(j.missed, input.Key())
	}
	if receipt.Ending == archive.InputGone {
		for _, input := range receipt.Unit.Inputs {
			j.missed[input.Key()] = input
		}
	}
}

// countUnreported counts the rows of the files that were gone when their turn to be
// replaced came. A worker that is killed before it stores its receipt leaves those.
func (j *fileJob) countUnreported(results []archive.DayResult) {
	for _, day := range results {
		for _, file := range day.Files {
			delete(j.missed, file.Key())
		}
	}
	for _, file := range j.missed {
		j.receipt.Rows += j.matchesIn(file).Erased
		j.receipt.Files++
		j.anyErased = true
	}
}

// countReplacement adds to the receipt, and returns the tally of the rows that stay.
func (j *fileJob) countReplacement(inputs []archive.File, step archive.Step) marker.Tally {
	var total marker.Tally
	for _, file := range inputs {
		total.Add(j.matchesIn(file))
	}
	j.count(func(r *Receipt) {
		r.Rows += total.Erased
		r.Files += len(inputs)
		r.Steps = append(r.Steps, step)
		j.anyErased = true
	})
	total.Erased = 0
	return total
}

func (j *fileJob) noteMatches(file archive.File, tally marker.Tally) {
	j.jobMu.Lock()
	defer j.jobMu.Unlock()
	j.matches[file.Key()] = tally
}

// matchesIn returns what this run's scan of a file has shown, or else an earlier run's.
func (j *fileJob) matchesIn(file archive.File) marker.Tally {
	j.jobMu.Lock()
	tally, scanned := j.matches[file.Key()]
	j.jobMu.Unlock()
	if !scanned {
		tally, _ = j.search.recall(j.fileTarget(file))
	}
	return tally
}

// outputsBehind returns the job's outputs that still exist, and were written without one of the markers.
func (j *fileJob) outputsBehind(markers *archive.Erasures, results []archive.DayResult) []archive.Day {
	var days []archive.Day
	for _, day := range results {
		outputs := archive.Pick(day.Files, func(file archive.File) bool {
			applied, ours := j.outputs[file.Key()]
			return ours && !markers.HasOnly(applied)
		})
		if outputs != nil {
			days = append(days, archive.Day{Day: day.Day.Day, Files: outputs})
		}
	}
	return days
}
