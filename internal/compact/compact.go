// Package compact merges each day's small files into large, sorted ones, and
// rewrites old files by today's settings.
package compact

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// Options says what to compact, and how.
type Options struct {
	Days format.Days `json:"days"`
	// Rewrite replaces every file, by today's settings. If those would drop rows
	// or attributes, it becomes a dry run, unless AllowLoss is set.
	Rewrite   bool `json:"rewrite"`
	AllowLoss bool `json:"allow_loss"`
	// DryRun reports each day's first merges, and makes none. Later merges depend
	// on what those would write.
	DryRun bool `json:"dry_run"`
	// OnDay, if set, is called after each day, with how many there are to do.
	OnDay func(days int) `json:"-"`
}

// Report is what Run did.
type Report struct {
	Preview  bool             `json:"preview"`
	Steps    []archive.Step   `json:"merges"`
	Problems []*store.Problem `json:"problems"`
	// Backlog counts the new files that it did not get to, and at least one for
	// each day that it did not finish.
	Backlog int `json:"backlog"`
	// Days counts those that it finished.
	Days int `json:"days"`
	Loss
	// Raised means that this run has made the archive format 2.
	Raised bool `json:"-"`
}

// Run compacts each day whose files have changed since it was last compacted.
// Its report counts even with an error.
func Run(ctx context.Context, a *archive.Archive, options Options) (Report, error) {
	j := &job{
		worker: worker{archive: a, options: options, reconciler: a.NewReconciler()},
		days:   map[format.Day]*dayState{},
		report: Report{Preview: options.DryRun, Steps: []archive.Step{}, Problems: []*store.Problem{}},
	}
	err := a.KeepProgress(ctx, func() error { return j.run(ctx) })
	archive.SortSteps(j.report.Steps)
	return j.report, err
}

// job is the archive.PortableJob of one Run.
type job struct {
	worker

	// compacted holds a digest of each day's file names, as compaction left them.
	// A point in time would not do: it would miss an upload in flight.
	// It also holds the tags of the ledger's months, which monthTags has as they are now.
	compacted *archive.Progress[string]
	monthTags map[string]string
	// rewritten holds the names of the files that this rewrite has made.
	rewritten *archive.Progress[bool]
	// distinct is nil if the archive has no ledger.
	distinct *distinct

	mu     sync.Mutex
	days   map[format.Day]*dayState
	report Report
}

func (j *job) run(ctx context.Context) error {
	todo, err := j.prepare(ctx)
	if err != nil {
		return err
	}
	// This comes first, since a day that is marked as compacted is not looked at again.
	hasTable, err := j.syncTable(ctx, todo)
	if err != nil {
		return err
	}
	results, err := j.archive.RunJob(ctx, j, todo, func(day archive.DayResult) {
		j.noteDay(day)
		if j.options.OnDay != nil {
			j.options.OnDay(len(todo))
		}
	})
	if err == nil {
		err = j.catchUpWithRivals(ctx, results)
	}
	j.report.Problems = archive.ProblemsOf(results)
	for _, day := range results {
		if !day.Finished {
			j.report.Backlog += max(len(archive.Pick(day.Files, isFresh)), 1)
		}
	}
	if err != nil {
		return err
	}
	if err := j.noteMonths(ctx, len(todo) > 0); err != nil {
		return err
	}
	if j.archive.Delegate == nil {
		j.rewritten.Finish()
	}
	if !hasTable && j.wantsTable() && len(todo) > 0 { // it has waited for files of format 2
		_, err = j.syncTable(ctx, nil)
	}
	return err
}

// catchUpWithRivals works again on each day to which another process has added a
// merged file meanwhile. The one that commits last sees both outputs, and compares them.
func (j *job) catchUpWithRivals(ctx context.Context, results []archive.DayResult) error {
	if j.distinct == nil || j.report.Preview || j.archive.Delegate != nil {
		return nil
	}
	for i := range results {
		day := &results[i]
		for day.Finished && j.distinct.lacksFiles(day.Day) {
			listing, err := j.archive.List(ctx, format.OneDay(day.Day.Day))
			if err != nil {
				return err
			}
			isFromRival := func(file archive.File) bool {
				sameName := func(known archive.File) bool { return known.Name() == file.Name() }
				return !isFresh(file) && !slices.ContainsFunc(day.Files, sameName)
			}
			if !slices.ContainsFunc(listing.Files(), isFromRival) {
				break // the file is missing, which is for verify to report
			}
			again, err := j.archive.RunJob(ctx, j, listing.Days, nil)
			*day = again[0]
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *job) syncTable(ctx context.Context, days []archive.Day) (exists bool, _ error) {
	if j.report.Preview {
		return false, nil
	}
	var options archive.SyncOptions
	for _, day := range days {
		options.Days = append(options.Days, day.Day)
	}
	return j.archive.SyncTable(ctx, options)
}

// prepare loads what the job needs, and returns the days to work on.
func (j *job) prepare(ctx context.Context) (todo []archive.Day, err error) {
	if err := j.archive.MustHaveSettings(); err != nil {
		return nil, err
	}
	j.settings, err = j.archive.Manifest.Parse()
	if err != nil {
		return nil, err
	}
	if err := j.prepareRewrite(ctx); err != nil {
		return nil, err
	}
	if !j.report.Preview && j.archive.CanRaise() {
		if err := j.archive.Raise(ctx); err != nil {
			return nil, err
		}
		j.report.Raised = true
		if _, err := j.archive.AdoptAll(ctx, format.Days{}); err != nil {
			return nil, err
		}
	}
	if j.archive.Ledger() != nil {
		j.distinct, err = openDistinct(ctx, j.archive, j.report.Preview)
		if err != nil {
			return nil, err
		}
	}
	// Once there is a table, each day is looked at again.
	j.compacted, err = archive.OpenProgress[string](ctx, j.archive, "maintainer", fmt.Sprint(j.wantsTable()))
	if err != nil {
		return nil, err
	}
	listing, err := j.archive.List(ctx, j.options.Days)
	if err != nil {
		return nil, err
	}
	todo, err = j.changedDays(ctx, listing)
	if err != nil {
		return nil, err
	}
	if !j.report.Preview {
		j.forgetDeletedDays(listing)
	}
	if len(todo) == 0 && j.archive.Delegate == nil { // a delegate's journal may have other days
		return nil, nil
	}
	if !j.report.Preview {
		j.erasures, err = j.archive.TrackErasures(ctx)
	}
	return todo, err
}

// changedDays returns the days whose files have changed since they were compacted, or are no longer
// those of the ledger. It reads the ledger only where a day or its month has changed.
func (j *job) changedDays(ctx context.Context, listing archive.Listing) (_ []archive.Day, err error) {
	hasChanged := func(day archive.Day) bool {
		last, _ := j.compacted.Get(day.Day.String())
		return j.options.Rewrite || last != digestOf(day.Files)
	}
	l := j.archive.Ledger()
	if l != nil {
		j.monthTags, err = l.MonthTags(ctx)
	}
	days := slices.DeleteFunc(slices.Clone(listing.Days), func(day archive.Day) bool {
		seen, found := j.compacted.Get(ledger.PartKey(day.Day))
		return !hasChanged(day) && (l == nil || found && seen == j.monthTags[ledger.PartKey(day.Day)])
	})
	switch {
	case err != nil || l == nil:
	case j.archive.Delegate != nil: // its journal may have other days
		_, err = l.Read(ctx, j.options.Days)
	case len(days) > 0:
		_, err = l.Read(ctx, format.Days{From: &days[0].Day, To: &days[len(days)-1].Day})
	}
	days = slices.DeleteFunc(days, func(day archive.Day) bool {
		return !hasChanged(day) && !slices.ContainsFunc(day.Files, j.isUnlisted)
	})
	for _, day := range days {
		if !j.report.Preview {
			j.compacted.Delete(day.Day.String())
		}
	}
	return days, err
}

// noteMonths records the state of the ledger with which every finished day agrees.
func (j *job) noteMonths(ctx context.Context, worked bool) (err error) {
	if j.archive.Ledger() == nil || j.report.Preview || j.options.Days != (format.Days{}) {
		return nil
	}
	if worked {
		j.monthTags, err = j.archive.Ledger().MonthTags(ctx)
	}
	for key, tag := range j.monthTags {
		if seen, _ := j.compacted.Get(key); seen != tag {
			j.compacted.Set(key, tag)
		}
	}
	return err
}

func (j *job) forgetDeletedDays(listing archive.Listing) {
	listed := map[format.Day]bool{}
	for _, day := range listing.Days {
		listed[day.Day] = true
	}
	gone := func(key string) bool {
		day, err := format.ParseDay(key)
		return err == nil && j.options.Days.Contain(day) && !listed[day]
	}
	j.compacted.DeleteFunc(gone)
	if j.distinct != nil {
		j.distinct.forget(gone)
	}
}

// noteDay records a finished day. One with a damaged file is met again in every run.
func (j *job) noteDay(day archive.DayResult) {
	if !day.Finished || len(day.Problems) > 0 {
		return
	}
	if !j.report.Preview {
		j.compacted.Set(day.Day.Day.String(), digestOf(day.Files))
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.report.Days++
}

// Name implements archive.PortableJob.
func (j *job) Name() string { return "compact" }

// Record implements archive.PortableJob.
func (j *job) Record(receipt archive.Receipt) {
	result := receipt.Result
	switch receipt.Unit.Kind {
	case archive.KindReconcile:
		j.reconciler.Record(receipt)
	case kindCompare:
		if j.distinct != nil { // the setting can change while workers compare
			j.distinct.record(receipt)
		}
	case kindSample:
		if receipt.Ending == archive.Done {
			j.day(receipt.Unit.Day).noteSample(receipt)
		}
	default:
		j.erasures.NoteReplacement(result)
		if j.options.Rewrite { // a rewrite merges only its own outputs, so all outputs are up to date
			for _, output := range result.Added {
				j.rewritten.Set(output.Name(), true)
			}
		}
		if len(result.Removed) > 0 {
			j.noteStep(result.Step, result.Loss)
		}
	}
}

func (j *job) noteStep(step archive.Step, loss Loss) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.report.Steps = append(j.report.Steps, step)
	j.report.Add(loss)
}

func digestOf(files []archive.File) string {
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = file.Name()
	}
	return format.HashOf([]byte(strings.Join(names, "\n")))
}
