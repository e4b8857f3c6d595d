// Package maintain is the schedule of the work that keeps an archive whole and
// compact. The maintainer function runs it every hour.
//
// Every job may be cut short, repeated, or run beside another.
//
// One maintainer should keep up with about 200 million small items a day. Its 0.58 of a core compacts about 70,000
// rows a second for 900 s an hour, and writes each 3.3 times. Half of that is left for S3 and a slower processor.
package maintain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/catalog/iceberg"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/load/replay"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/verify/audit"
)

// SoftMemoryLimit makes the collector work harder before the heap doubles.
const SoftMemoryLimit = 400 << 20

// Maintainer looks after one stack's archive.
type Maintainer struct {
	Archive, Failures store.Store
	Streams           replay.Streams
	Kinesis           replay.Kinesis
	Glue              catalog.Glue
	// CheckStream says what is wrong with the table's stream, if anything.
	CheckStream func(context.Context) (broken string, err error)
	// IsGlobal, if set, reports whether the table has a replica in another Region.
	IsGlobal func(context.Context) (bool, error)
	// DeploySettled reports whether the stack with this id can no longer roll back.
	DeploySettled func(ctx context.Context, stack string) (bool, error)
	// Audit has the clients for the audit, which is left out without them.
	Audit audit.Options
	// RetentionDays is how long rows are kept, or 0 for ever.
	RetentionDays int
	// RetentionRules give some kinds of row other days.
	RetentionRules settings.Rules
	// UndoDays is how long the archive's bucket keeps a version, or 0 if that is not known.
	UndoDays int
	// Workers, if set, are handed what a run cannot finish.
	Workers Workers
	// TidyJobs, if set, deletes what the workers' old jobs have left in the archive.
	TidyJobs func(context.Context) error
}

// Report is what a run did and found. It holds nothing from any item.
type Report struct {
	Replay            replay.Report
	QuarantineObjects int
	StreamBroken      string
	Expired           Expired
	ExpiredRows       int64 // of days that stay
	Merges            int
	// MissesExpiries means that the table is global, and Deletes is ttl.
	MissesExpiries bool
	// Backlog is that of compaction.
	Backlog int
	// Damaged lists the files and versions that could not be read or deleted.
	Damaged []*store.Problem
	// Missing lists what the ledger has, and the archive lacks or has changed.
	Missing []*store.Problem
	// Shortfall counts the TTL deletions of recent days that the archive does not account for.
	Shortfall int64
	// AuditWarning says what the audit could not look up.
	AuditWarning string
	// Raised means that this run has made the archive format 2, and NotRaised says why it must wait.
	Raised    bool
	NotRaised string
	// Unfinished names the jobs that ran out of time, and go on in the next run.
	Unfinished []string
	// StartedJob names the job that this run has handed its rest to, and RunningJob one that it found at work.
	StartedJob, RunningJob string
}

// run is one run of a Maintainer.
type run struct {
	*Maintainer
	archive *archive.Archive
	report  Report
	errs    []error
	swept   erase.Report // of the records
	// By the name of a job: how long it has run, and whether it has done any work for good.
	spent    map[string]time.Duration
	advanced map[string]bool
	// stalled holds the errors of the jobs that have used their time for nothing.
	stalled map[string]error
	lastJob WorkersJob

	hasMarkers bool            // when the run began
	listing    archive.Listing // before any work on the data files
	// digest stands for the archive at that time, and idle means that an earlier run has found nothing due in it.
	digest string
	idle   bool
}

// chore is one of the jobs of a run.
type chore struct {
	name string
	// share is the part of the remaining time that the job gets at first, so
	// that none can starve the rest.
	share float64
	do    func(context.Context) error
}

// workShare of the function's time is for work, and the rest for saving and reporting.
const workShare = 0.95

// Run does each job in turn, the most urgent first, and returns before ctx ends.
// Then the jobs that ran out of time share what is left. The failure of one job
// does not keep the others from running.
func (m *Maintainer) Run(ctx context.Context) (Report, error) {
	share := workShare
	if m.Workers != nil {
		share = workShareWithWorkers
	}
	workCtx, cancel := withShare(ctx, share)
	defer cancel()
	r := &run{
		Maintainer: m, spent: map[string]time.Duration{}, advanced: map[string]bool{}, stalled: map[string]error{},
	}
	a, err := archive.Open(workCtx, m.Archive, iceberg.InGlue(m.Glue))
	if err == nil && a.SettingsLost() != nil {
		r.report.Missing = []*store.Problem{a.SettingsLost()}
		err = a.MustHaveSettings()
	}
	if err != nil {
		return r.report, errors.Join(err, r.checkStream(workCtx))
	}
	r.archive = a

	r.lookUpLastJob(workCtx)
	r.work(workCtx)
	r.handOver(ctx)
	for _, name := range slices.Sorted(maps.Keys(r.stalled)) {
		r.errs = append(r.errs, fmt.Errorf("%s: %w", name, r.stalled[name]))
	}
	return r.report, errors.Join(r.errs...)
}

func (r *run) work(ctx context.Context) {
	started := time.Now()
	var unfinished []chore
	for _, j := range r.jobs(ctx) {
		if r.attempt(ctx, j, j.share) != nil {
			unfinished = append(unfinished, j)
		}
	}
	for i, j := range unfinished {
		timeout := ctx.Err()
		if timeout == nil {
			timeout = r.attempt(ctx, j, 1/float64(len(unfinished)-i))
		}
		switch {
		case timeout == nil:
		case !r.advanced[j.name] && r.spent[j.name] > time.Since(started)/10:
			// It is stalled, and the next run would end the same way.
			r.stalled[j.name] = timeout
		default:
			r.report.Unfinished = append(r.report.Unfinished, j.name)
		}
	}
	// The index only saves time, so it gets what is left, and running out of that is not worth a report.
	_ = r.attempt(ctx, chore{name: "key index", do: r.ifDue(r.buildIndex)}, 1)
}

// attempt runs a job for a share of the remaining time. It returns the job's
// error if that time ran out, and notes any other.
func (r *run) attempt(ctx context.Context, j chore, share float64) (timeout error) {
	ctx, cancel := withShare(ctx, share)
	defer cancel()
	started := time.Now()
	before := r.archive.Advances()
	err := j.do(ctx)
	r.advanced[j.name] = r.advanced[j.name] || r.archive.Advances() > before
	r.spent[j.name] += time.Since(started)
	if err != nil && ctx.Err() != nil {
		return err
	}
	if err != nil {
		r.errs = append(r.errs, fmt.Errorf("%s: %w", j.name, err))
	}
	return nil
}

func withShare(ctx context.Context, share float64) (context.Context, context.CancelFunc) {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, time.Duration(share*float64(time.Until(deadline))))
}
