package maintain

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/load/importer"
	"ttlarchive/internal/store"
)

// Compact does the maintainer's work on the data files, for an archive that has
// no stack: it compacts them, and takes out the rows that are erased. Its report
// counts even with an error.
func Compact(ctx context.Context, a *archive.Archive, options compact.Options) (compact.Report, error) {
	report, err := compact.Run(ctx, a, options)
	if errors.Is(err, archive.ErrDelegated) {
		return report, err
	}
	if ctx.Err() != nil || report.Preview && (err != nil || len(report.Steps) > 0) {
		return report, err // in a preview, what is left to sweep depends on what the merges would write
	}
	if err == nil && !report.Preview && a.Delegate == nil { // workers belong to a stack, whose maintainer does this
		var settled importer.Report
		settled, err = importer.Settle(ctx, a, options.Days)
		report.Steps = append(report.Steps, settled.Steps...)
		report.Problems = joinProblems(report.Problems, settled.Problems)
	}
	swept, sweepErr := erase.SweepData(ctx, a, options.Days, report.Preview)
	report.Steps = append(report.Steps, swept.Steps...)
	archive.SortSteps(report.Steps)
	report.Problems = joinProblems(report.Problems, swept.Problems)
	if err != nil || sweepErr != nil || swept.Swept == nil || options.Days != (format.Days{}) {
		return report, cmp.Or(err, sweepErr)
	}
	if a.Delegate != nil {
		return report, nil // workers belong to a stack, whose maintainer sweeps the quarantine
	}
	return report, finishErasures(ctx, a, swept)
}

// finishErasures sweeps the quarantine, which is all that is left of an erasure
// where there is no stack, and so no failure bucket.
func finishErasures(ctx context.Context, a *archive.Archive, data erase.Receipt) error {
	records, err := erase.SweepRecords(ctx, a, nil)
	if err != nil || a.Manifest.Stack != "" {
		return err
	}
	if records.QuarantineRecords > 0 || records.Versions > 0 { // their lives may have imported rows
		data, err = erase.SweepData(ctx, a, format.Days{}, false)
		if err != nil {
			return err
		}
	}
	return erase.MarkFinished(ctx, a, records, data)
}

// joinProblems names each object once, though several jobs have met it.
func joinProblems(a, b []*store.Problem) []*store.Problem {
	all := append(slices.Clip(a), b...)
	store.SortProblems(all)
	return slices.CompactFunc(all, func(a, b *store.Problem) bool { return a.URL == b.URL })
}
