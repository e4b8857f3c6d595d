package maintain

import (
	"context"
	"errors"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/load/importer"
	"ttlarchive/internal/load/replay"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

func (r *run) jobs(ctx context.Context) []chore {
	// A job that is cut off loses its units in flight, so compaction leaves time
	// for erasure only if there are markers.
	compactionShare := 1.0
	r.hasMarkers = r.findMarker(ctx)
	if r.hasMarkers {
		compactionShare = 0.7
	}
	return []chore{
		{"replay", 0.7, r.replay},
		{"stream check", 0.2, r.checkStream},
		{"replica check", 0.2, r.checkReplicas},
		{"catalog", 0.2, r.widenCatalog},
		{"raise", 0.3, r.raise},
		{"ledger check", 0.3, r.checkLedger},
		{"sweep", 0.3, r.onceRaised(r.sweepRecords)},
		{"idle check", 0.1, r.onceRaised(r.checkIdle)},
		{"retention", 0.5, r.ifDue(r.retain)},
		{"audit", 0.3, r.audit},
		{"retention by kind", 0.5, r.ifDue(r.thin)},
		{"tidying", 0.1, r.tidyJobs},
		{compactionJob, compactionShare, r.onceRaised(r.compact)},
		{"imports", 0.5, r.ifDue(r.settleImports)},
		// Last, because a merge checks each file that it reads, and leaves versions behind.
		{erasureJob, 1, r.ifDue(r.sweepData)},
	}
}

// onceRaised holds back a job that deletes, until the archive has a ledger.
func (r *run) onceRaised(do func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if r.report.NotRaised != "" {
			return nil
		}
		return do(ctx)
	}
}

func (r *run) noteDamaged(problems []*store.Problem) {
	if len(problems) > 0 {
		r.report.Damaged = store.Distinct(append(r.report.Damaged, problems...))
	}
}

func (r *run) findMarker(ctx context.Context) bool {
	for _, err := range r.Archive.List(ctx, format.ErasurePrefix) {
		r.errs = append(r.errs, err)
		return true
	}
	return false
}

// errNoManifest keeps the maintainer from working by default settings, which
// could skip records and store attributes that the owner has excluded.
var errNoManifest = errors.New("archive.json is missing: " +
	"restore it, or deploy the stack with any changed setting to write it again")

func (r *run) replay(ctx context.Context) error {
	if !r.archive.Manifest.Stored() {
		return errNoManifest
	}
	replayer, err := replay.New(ctx, r.archive, replay.Options{
		Streams: func() (replay.Streams, error) { return r.Streams, nil },
		Kinesis: func() (replay.Kinesis, error) { return r.Kinesis, nil },
	})
	if err != nil {
		return err
	}
	failuresErr := replayer.Failures(ctx, r.Failures)
	left, quarantineErr := replayer.NewQuarantine(ctx)
	r.report.QuarantineObjects = left

	earlier := r.report.Replay // of an attempt that ran out of time
	r.report.Replay = replayer.Report()
	r.report.Replay.Add(earlier.Summary)
	r.report.Replay.Recovered += earlier.Recovered
	return errors.Join(failuresErr, quarantineErr)
}

func (r *run) checkStream(ctx context.Context) (err error) {
	r.report.StreamBroken, err = r.CheckStream(ctx)
	return err
}

// checkReplicas finds a table that has become global, although the settings are not those for one.
func (r *run) checkReplicas(ctx context.Context) error {
	if r.IsGlobal == nil || !r.archive.Manifest.Stored() {
		return nil
	}
	s, err := r.archive.Manifest.Parse()
	if err != nil || s.Deletes != settings.DeletesTTL {
		return err
	}
	r.report.MissesExpiries, err = r.IsGlobal(ctx)
	if livetable.IsDeniedOrGone(err) { // the stream check has said so
		return nil
	}
	return err
}

// widenCatalog makes Athena see every day that has rows. The archiver
// tells nobody of the days that it writes, so the files are asked.
func (r *run) widenCatalog(ctx context.Context) error {
	if !r.archive.Manifest.Stored() {
		return nil
	}
	listing, err := r.archive.List(ctx, format.Days{})
	if err != nil {
		return err
	}
	r.listing = listing
	latest, err := archive.UpdateManifest(ctx, r.Archive, func(latest *archive.Manifest) error {
		latest.Cover(archive.Dates(listing.Days)...)
		return nil
	})
	if err != nil || latest.Database == "" || latest.FirstDay == nil {
		return err
	}
	_, err = catalog.ShowDays(ctx, r.Glue, latest, r.Archive.URL(""), listing.Days)
	return err
}

func (r *run) sweepRecords(ctx context.Context) error {
	if !r.hasMarkers {
		return nil
	}
	receipt, err := erase.SweepRecords(ctx, r.archive, r.Failures)
	r.swept = receipt
	r.noteDamaged(receipt.Problems)
	return err
}

func (r *run) retain(ctx context.Context) error {
	expired, err := Retain(ctx, r.archive, r.retention().Longest(), format.Today(time.Now()))
	r.report.Expired.Days += expired.Days
	r.report.Expired.Objects += expired.Objects
	return err
}

func (r *run) tidyJobs(ctx context.Context) error {
	if r.TidyJobs == nil {
		return nil
	}
	return r.TidyJobs(ctx)
}

// failureUndoDays is how long the template's failure bucket keeps a version.
const failureUndoDays = 7

// expireKept ends what erasures have kept of the versions that they destroyed, when those would have ended.
func (r *run) expireKept(ctx context.Context) error {
	err := store.VersionsOf(r.Failures).ExpireKept(ctx, failureUndoDays, time.Now())
	if r.UndoDays == 0 {
		return err
	}
	return errors.Join(err, store.VersionsOf(r.Archive).ExpireKept(ctx, r.UndoDays, time.Now()))
}

func (r *run) compact(ctx context.Context) error {
	if r.idle && !r.archive.WantsTable() { // an engine can change the table at any time
		return nil
	}
	report, err := compact.Run(ctx, r.archive, compact.Options{Days: r.ownDays()})
	r.report.Merges += len(report.Steps)
	if err == nil || report.Backlog > 0 { // an attempt that stops before its listing knows no backlog
		r.report.Backlog = report.Backlog
	}
	r.noteDamaged(report.Problems)
	return err
}

func (r *run) settleImports(ctx context.Context) error {
	report, err := importer.Settle(ctx, r.archive, r.ownDays())
	r.report.Merges += len(report.Steps)
	r.noteDamaged(report.Problems)
	return err
}

func (r *run) buildIndex(ctx context.Context) error {
	if err := r.archive.BuildIndex(ctx, format.Days{}); err != nil {
		return err
	}
	return r.noteIdle(ctx) // since this job is the last
}

func (r *run) sweepData(ctx context.Context) error {
	receipt, err := erase.SweepData(ctx, r.archive, r.ownDays())
	r.report.Merges += len(receipt.Steps)
	r.noteDamaged(receipt.Problems)
	if err != nil || r.lastJob.Running { // then only some days were swept
		return err
	}
	if r.swept.Swept() != nil && !r.swept.SawSameAs(receipt) { // new tombstones may identify more records
		if err := r.sweepRecords(ctx); err != nil {
			return err
		}
	}
	return erase.MarkFinished(ctx, r.archive, r.swept, receipt)
}
