package maintain

import (
	"context"
	"slices"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
	"ttlarchive/internal/load/importer"
	"ttlarchive/internal/verify"
)

// Compacted is the report of a CompactJob.
type Compacted struct {
	Merged compact.Report `json:"merged"`
	Swept  erase.Report   `json:"swept"`
}

// Add implements job.Report.
func (c *Compacted) Add(other Compacted) {
	c.Merged.Add(other.Merged)
	c.Swept.Add(other.Swept)
}

// Final returns the report for a user.
func (c *Compacted) Final() compact.Report {
	report := c.Merged
	report.Add(compact.Report{Steps: c.Swept.Steps, Problems: c.Swept.Problems})
	return report.Sorted()
}

// CompactJob is Compact for the workers. It leaves the keys of its outputs for the maintainer to index.
func CompactJob(a *archive.Archive, options compact.Options) job.Job[Compacted] {
	j := mergeAndSweep(a, options)
	prune := func(ctx context.Context, _ *Compacted) error { return a.PruneIndex(ctx) }
	j.Phases = append(j.Phases, job.If(isReal, job.Phase[Compacted]{Name: "index", Step: prune})...)
	return j
}

func isReal(c *Compacted) bool { return !c.Merged.Preview }

// mergeAndSweep compacts the data files, and then takes out the rows that are erased.
func mergeAndSweep(a *archive.Archive, options compact.Options) job.Job[Compacted] {
	swept := func(c *Compacted) *erase.Report { return &c.Swept }
	// What is left to sweep after merges depends on what those would write.
	isPreviewOfNoMerge := func(c *Compacted) bool { return c.Merged.Preview && len(c.Merged.Steps) == 0 }
	return job.Job[Compacted]{
		Archive: a,
		Days:    options.Days,
		Preview: options.DryRun,
		Phases: slices.Concat(
			job.Within(compact.Phases(a, options), func(c *Compacted) *compact.Report { return &c.Merged }),
			job.If(isReal, job.Within(erase.Phases(a, false), swept)...),
			job.If(isPreviewOfNoMerge, job.Within(erase.Phases(a, true), swept)...),
		),
	}
}

// Compact does the maintainer's work on the data files, for an archive that has
// no stack. Its report counts even with an error.
func Compact(ctx context.Context, a *archive.Archive, options compact.Options) (compact.Report, error) {
	done, err := job.Run(ctx, mergeAndSweep(a, options))
	if err != nil || done.Merged.Preview {
		return done.Final(), err
	}
	settled, err := importer.Settle(ctx, a, options.Days)
	done.Merged.Add(compact.Report{Steps: settled.Steps, Problems: settled.Problems})
	if err == nil && done.Swept.Swept() != nil && options.Days == (format.Days{}) {
		err = finishErasures(ctx, a, done.Swept)
	}
	if err != nil {
		return done.Final(), err
	}
	return done.Final(), a.BuildIndex(ctx, options.Days)
}

// finishErasures sweeps the quarantine, which is all that is left of an erasure
// where there is no stack, and so no failure bucket.
func finishErasures(ctx context.Context, a *archive.Archive, data erase.Report) error {
	records, err := erase.SweepRecords(ctx, a, nil)
	if err != nil || a.Manifest.Stack != "" {
		return err
	}
	if !records.SawSameAs(data) { // the lives of erased records may have imported rows
		data, err = erase.SweepData(ctx, a, format.Days{})
		if err != nil {
			return err
		}
	}
	return erase.MarkFinished(ctx, a, records, data)
}

// Repair is verify.Repair, and what must follow it. Compaction joins the attributes that came back
// with their rows. The sweeps delete the versions that an erasure had to leave for the repair.
func Repair(ctx context.Context, a *archive.Archive, options verify.RepairOptions) (*verify.Report, error) {
	done, err := verify.Repair(ctx, a, options)
	if err != nil || !options.Write || done.Archive.SettingsLost() != nil {
		return done.Report, err
	}
	// What these cannot read or delete is for the maintainer or erase to report.
	for _, day := range done.Unmerged {
		if _, err := compact.Run(ctx, done.Archive, compact.Options{Days: format.OneDay(day)}); err != nil {
			return nil, err
		}
	}
	if len(done.Repaired) == 0 || !done.Archive.HasLedger() {
		return done.Report, nil
	}
	if err := importer.Unsettle(ctx, done.Archive); err != nil {
		return nil, err
	}
	if _, err := erase.SweepRecords(ctx, done.Archive, nil); err != nil {
		return nil, err
	}
	if _, err := erase.SweepData(ctx, done.Archive, options.Days); err != nil {
		return done.Report, err
	}
	return done.Report, done.Archive.PruneIndex(ctx)
}
