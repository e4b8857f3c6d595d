// Package compact merges each day's small files into large, sorted ones that share
// no row, and rewrites old files by today's settings.
//
// compact.go has the phases and runs their tasks. plan.go says what is due on a day.
package compact

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/filter"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/job"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
)

// Options says what to compact, and how.
type Options struct {
	Days format.Days `json:"days"`
	// Rewrite replaces every file, by today's settings. If those would drop rows
	// or attributes, it becomes a preview, unless AllowLoss is set.
	Rewrite   bool `json:"rewrite"`
	AllowLoss bool `json:"allow_loss"`
	// DryRun reports each day's first merges, and makes none. Later merges depend
	// on what those would write.
	DryRun bool `json:"dry_run"`
}

// Report is what a compaction did.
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
}

// Loss is what today's exclusions and filters take from stored rows.
type Loss = archive.Loss

// Add implements job.Report.
func (r *Report) Add(other Report) {
	r.Steps = append(r.Steps, other.Steps...)
	r.Problems = append(r.Problems, other.Problems...)
	r.Loss.Add(other.Loss)
}

// Sorted returns the report with its lists in order, and with each object named once.
func (r Report) Sorted() Report {
	r.Steps = append([]archive.Step{}, r.Steps...)
	archive.SortSteps(r.Steps)
	r.Problems = store.Distinct(r.Problems)
	return r
}

// Run compacts each day whose files have changed since it was last compacted.
// Its report counts even with an error.
func Run(ctx context.Context, a *archive.Archive, options Options) (Report, error) {
	report, err := job.Run(ctx, job.Job[Report]{
		Archive: a, Days: options.Days, Phases: Phases(a, options), Preview: options.DryRun,
	})
	return report.Sorted(), err
}

// Phases returns the phases of a compaction.
func Phases(a *archive.Archive, options Options) []job.Phase[Report] {
	c := &compaction{Options: options, archive: a}
	isPreview := func(r *Report) bool { return r.Preview }
	isReal := func(r *Report) bool { return !r.Preview }
	return slices.Concat(
		[]job.Phase[Report]{
			{Name: "loss", List: c.listForLoss, Plan: c.planLoss, Run: c.measureLoss},
			{Name: "decide", Step: c.decide, NeedsAll: true},
		},
		job.If(isPreview,
			job.Phase[Report]{
				Name: "preview", List: c.listChanged, Plan: c.planPreview, Run: c.run, End: endPreview, Counted: true,
			}),
		job.If(isReal,
			job.Phase[Report]{
				Name: "merge", List: c.listAndPublish, Plan: c.plan, Run: c.run, End: c.endMerges, Counted: true,
			},
			job.Phase[Report]{Name: "merged", Step: c.finish}),
	)
}

// compaction is what the phases share.
type compaction struct {
	Options
	archive *archive.Archive
	// The rest is what this process has read so far.
	quiet    *job.Quiet
	erasures atomic.Pointer[archive.Erasures]
	hadTable bool
}

func (c *compaction) listForLoss(ctx context.Context, days format.Days, _ *Report) ([]archive.Day, error) {
	s, err := c.archive.Manifest.Parse()
	if err := cmp.Or(err, c.archive.MustHaveSettings()); err != nil {
		return nil, err
	}
	mayLose := s.Exclude != nil || s.Only != nil || s.Skip != nil
	if !c.Rewrite || !mayLose || c.AllowLoss && !c.DryRun {
		return nil, nil
	}
	listing, err := c.archive.List(ctx, days)
	return listing.Days, err
}

func (c *compaction) planLoss(_ context.Context, day *job.Day) ([]job.Task, error) {
	unread := day.Usable(func(file archive.File) bool { return !day.Has(kindLoss, file) })
	return job.Split(c.archive, kindLoss, unread), nil
}

// measureLoss finds what a rewrite would take from some files. The rewrite itself reports those that are damaged.
func (c *compaction) measureLoss(ctx context.Context, task job.Task) (result job.Result[Report], _ error) {
	request, err := c.replacement(ctx, task)
	if err != nil {
		return result, err
	}
	request.Confirmed = true
	loss, err := c.archive.MeasureLoss(ctx, request)
	if err == nil {
		result.Report.Loss = loss
	}
	return result, err
}

// decide turns a rewrite that would lose what the user has not agreed to into a preview.
func (c *compaction) decide(ctx context.Context, report *Report) error {
	report.Preview = c.DryRun || report.Dropped+report.Redacted > 0
	if report.Preview {
		return nil
	}
	c.erasures.Store(nil)
	return c.archive.BeginWriting(ctx)
}

// listChanged returns the days whose files have changed since they were compacted, or are no
// longer those of the ledger. It reads the ledger and the progress only of the months that have changed.
func (c *compaction) listChanged(ctx context.Context, days format.Days, _ *Report) ([]archive.Day, error) {
	a := c.archive
	listing, err := a.List(ctx, days)
	if err != nil || len(listing.Days) == 0 {
		return nil, err
	}
	if c.Rewrite {
		return listing.Days, c.readRecords(ctx, listing.Days)
	}
	inputs, err := c.inputs(ctx)
	if err != nil {
		return nil, err
	}
	quiet, changed, err := job.ChangedDays(ctx, a, "compact", listing.Days, inputs)
	if err := cmp.Or(err, c.readRecords(ctx, changed)); err != nil {
		return nil, err
	}
	c.quiet = quiet
	return quiet.Due(changed, c.needsWork), nil
}

// inputs describes what the work on a day depends on, besides its files.
func (c *compaction) inputs(ctx context.Context) (func(format.Day) string, error) {
	tags, err := c.archive.Ledger().MonthTags(ctx)
	return func(day format.Day) string { return fmt.Sprint(tags[ledger.PartKey(day)], c.archive.WantsTable()) }, err
}

// readRecords reads the ledger and the progress of some days, all at once.
func (c *compaction) readRecords(ctx context.Context, days []archive.Day) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.archive.State.Load(ctx, archive.Dates(days)...) })
	group.Go(func() error { return c.archive.Ledger().ReadMonths(ctx, archive.Dates(days)) })
	return group.Wait()
}

// listAndPublish shows the days in the Iceberg table before it works on them,
// since a day that counts as compacted is not looked at again.
func (c *compaction) listAndPublish(ctx context.Context, days format.Days, report *Report) ([]archive.Day, error) {
	due, err := c.listChanged(ctx, days, report)
	if err != nil {
		return nil, err
	}
	c.hadTable, err = c.archive.SyncTable(ctx, archive.SyncOptions{Days: archive.Dates(due)})
	if err != nil || len(due) == 0 {
		return nil, err
	}
	erasures, err := c.archive.TrackErasures(ctx)
	c.erasures.Store(erasures)
	return due, err
}

func (c *compaction) run(ctx context.Context, task job.Task) (result job.Result[Report], err error) {
	a := c.archive
	switch task.Kind {
	case kindAdopt:
		result.Problems, err = a.Adopt(ctx, task.Files)
	case kindSizes:
		var footers []archive.Footer
		footers, result.Problems, err = a.Footers(ctx, task.Files)
		result.Proposed = similar(footers, a.Limits.FullBytes)
	case kindCompare:
		var pairs [][2]archive.File
		pairs, result.Problems, err = a.FindShared(ctx, comparisonOf(task))
		for _, pair := range pairs {
			result.Proposed = append(result.Proposed, job.Task{Kind: kindDuplicates, Day: task.Day, Files: pair[:]})
		}
	default:
		return c.merge(ctx, task)
	}
	return result, err
}

func (c *compaction) merge(ctx context.Context, task job.Task) (result job.Result[Report], _ error) {
	request, err := c.replacement(ctx, task)
	if err != nil {
		return result, err
	}
	replaced, err := c.archive.Replace(ctx, request)
	result.Change = replaced.Change
	if len(replaced.Removed) > 0 {
		result.Report = Report{Steps: []archive.Step{replaced.Step}, Loss: replaced.Loss}
	}
	if c.Rewrite { // a rewrite merges only its own outputs, so all outputs are up to date
		for _, output := range replaced.Added {
			c.rewritten().Set(task.Day, output.Name(), true)
		}
	}
	return result, err
}

func (c *compaction) replacement(ctx context.Context, task job.Task) (archive.Replacement, error) {
	s, err := c.archive.Manifest.Parse()
	erasures := c.erasures.Load()
	if err == nil && erasures == nil {
		erasures, err = c.archive.Erasures(ctx)
		c.erasures.Store(erasures)
	}
	if err != nil {
		return archive.Replacement{}, err
	}
	request := archive.Replacement{
		Day: task.Day, Inputs: task.Files, Reason: task.Kind, Erasures: erasures, Columns: s.Columns,
	}
	if task.Kind == kindRewrite || task.Kind == kindLoss {
		request.OnlyColumns = true
		request.Confirmed = c.AllowLoss // without it, not even the rows that came after the preview lose anything
		request.Complete = func(row *format.Row, scratch *item.Item) error { return fillExpiry(s, row, scratch) }
	}
	return request, nil
}

// fillExpiry fills a null expires_at from today's TTL attribute. A stored value
// stays: the item may have lost the attribute to an exclusion, or the table may
// have had another one then.
func fillExpiry(s *settings.Settings, row *format.Row, scratch *item.Item) error {
	// Without deleted_at, expires_at decides the day, and a row cannot leave its file's day.
	if row.ExpiresAt != item.NoTime || row.DeletedAt == item.NoTime {
		return nil
	}
	known, err := query.KnownOfRow(row, scratch)
	if err != nil {
		return err
	}
	row.ExpiresAt = filter.ExpiresAt(s, known)
	return nil
}

// rewritten holds the files that an unfinished rewrite with the same settings has made.
func (c *compaction) rewritten() state.Table[bool] {
	scope := fmt.Sprintf("%s %q %t", ui.Version(), c.archive.Manifest.Settings, c.AllowLoss)
	return state.NewTable[bool](c.archive.State, "rewritten", scope)
}

func endDay(day *job.Day, report *Report) {
	report.Problems = append(report.Problems, day.Problems.Sorted()...)
	switch {
	case !day.Finished:
		report.Backlog += max(len(archive.Pick(day.Files, isFresh)), 1)
	case len(day.Problems) == 0:
		report.Days++
	}
}

func (c *compaction) endMerges(day *job.Day, report *Report) {
	if c.quiet != nil && day.Finished && len(day.Problems) == 0 {
		c.quiet.Update(day)
	}
	endDay(day, report)
}

func (c *compaction) finish(ctx context.Context, report *Report) error {
	if c.quiet != nil && report.Days > 0 {
		inputs, err := c.inputs(ctx)
		if err != nil {
			return err
		}
		c.quiet.Settle(inputs, c.needsWork)
	}
	if report.Backlog > 0 {
		return nil
	}
	if c.Rewrite {
		if err := c.rewritten().Clear(ctx); err != nil {
			return err
		}
	}
	if c.hadTable || !c.archive.WantsTable() || report.Days == 0 {
		return nil
	}
	_, err := c.archive.SyncTable(ctx, archive.SyncOptions{}) // it has waited for files of format 2
	return err
}
