package maintain

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ttlarchive/internal/archive/keyindex"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
)

// Each job on the data files lists the archive for itself, to find what is due. A run spares
// them that if the archive is just as it was earlier that day, when a run found nothing to do.

func (r *run) lastIdle() state.Table[string] {
	return state.NewTable[string](r.archive.State, "idle", ui.Version())
}

// checkIdle takes a digest of all that the work on the data files depends on. It comes
// before that work, so that whatever changes meanwhile makes the next run look again.
func (r *run) checkIdle(ctx context.Context) error {
	if len(r.listing.Days) == 0 || r.lastJob.Running {
		return nil // an archive without rows gets no state, so that its stack can roll back
	}
	a := r.archive
	ledgerTags, err := a.Ledger().MonthTags(ctx)
	if err != nil {
		return err
	}
	index, err := store.Collect(r.Archive.List(ctx, keyindex.Prefix))
	if err != nil && !store.IsDenied(err) { // which only makes lookups slower
		return err
	}
	holds, err := a.Holds(ctx)
	if err != nil {
		return err
	}
	inputs := fmt.Appendln(nil, format.Today(time.Now()), r.retention(), a.Manifest.Settings, ledgerTags,
		r.swept.Began, r.report.QuarantineObjects, r.listing.Strays)
	inputs = fmt.Appendln(inputs, holds.Digest())
	for _, file := range r.listing.Files() {
		inputs = fmt.Appendln(inputs, file.Key(), file.Tag)
	}
	for _, segment := range index {
		inputs = fmt.Appendln(inputs, segment.Key, segment.Tag)
	}
	r.digest = format.HashOf(inputs)
	if err := a.State.Load(ctx, state.NoDay); err != nil {
		return err
	}
	last, _ := r.lastIdle().Get(state.NoDay, "")
	r.idle = last == r.digest
	return nil
}

// ifDue holds back a job on the data files in an idle run, and until the archive has a ledger.
func (r *run) ifDue(do func(context.Context) error) func(context.Context) error {
	return r.onceRaised(func(ctx context.Context) error {
		if r.idle {
			return nil
		}
		return do(ctx)
	})
}

// noteIdle stores the digest, if the run has found nothing to do and nothing wrong.
func (r *run) noteIdle(ctx context.Context) error {
	report := &r.report
	hasWorked := report.Merges+report.Expired.Days+report.Backlog > 0
	faults := len(report.Damaged) + len(report.Missing) + len(report.Unfinished) + len(r.stalled)
	if r.digest == "" || hasWorked || faults > 0 || errors.Join(r.errs...) != nil {
		return nil
	}
	if r.swept.Markers != nil && r.swept.Swept() == nil { // an erasure may wait for these records
		return nil
	}
	r.lastIdle().Set(state.NoDay, "", r.digest)
	return r.archive.SaveProgress(ctx)
}
