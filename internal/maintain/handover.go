package maintain

import (
	"context"
	"fmt"
	"slices"
	"time"

	"ttlarchive/internal/format"
)

// Workers run Compact on the whole archive, as a job on Step Functions.
type Workers interface {
	// LastJob returns the latest such job, which has no name if there is none.
	LastJob(context.Context) (WorkersJob, error)
	// StartJob starts one, unless one is running, and returns its name.
	StartJob(context.Context) (name string, err error)
}

// WorkersJob is a job of the Workers. One that was stopped has neither succeeded nor failed.
type WorkersJob struct {
	Name                       string
	Running, Succeeded, Failed bool
	Ended                      time.Time
}

// The names of the jobs that workers can finish.
const (
	compactionJob = "compaction"
	erasureJob    = "erasure"
)

const (
	// workShareWithWorkers takes the place of workShare, to leave time for starting a job.
	workShareWithWorkers = 0.92
	// Asking for the last job, and starting one, get these shares of the time that is left.
	lookUpShare   = 0.05
	handOverShare = 0.4
	// sinceLastRun is an hour, with room for a late start.
	sinceLastRun = 90 * time.Minute
)

func (r *run) lookUpLastJob(ctx context.Context) {
	if r.Workers == nil {
		return
	}
	ctx, cancel := withShare(ctx, lookUpShare)
	defer cancel()
	last, err := r.Workers.LastJob(ctx)
	if err != nil { // at worst, this run repeats some of a job's work
		r.errs = append(r.errs, fmt.Errorf("hand-over: %w", err))
		return
	}
	r.lastJob = last
}

// ownDays are the days that this run compacts and sweeps. A job does not see the
// files that arrive while it runs, and nearly all of those are of today or yesterday.
func (r *run) ownDays() format.Days {
	if !r.lastJob.Running {
		return format.Days{}
	}
	today := format.Today(time.Now())
	return format.Days{From: new(today - 1), To: &today}
}

func isForWorkers(name string) bool { return name == compactionJob || name == erasureJob }

// handOver starts a job for what this run has left undone. It also sees to it that
// the alarms fire if jobs fail or do not end, and stay quiet while they keep up.
func (r *run) handOver(ctx context.Context) {
	last := r.lastJob
	if last.Running {
		r.report.RunningJob = last.Name
		r.report.Backlog = max(r.report.Backlog, 1) // the job's days were not looked at
		return
	}
	stalled := r.stalled[compactionJob] != nil || r.stalled[erasureJob] != nil
	if r.Workers == nil || !stalled && !slices.ContainsFunc(r.report.Unfinished, isForWorkers) {
		return
	}
	ctx, cancel := withShare(ctx, handOverShare)
	defer cancel()
	name, err := r.Workers.StartJob(ctx)
	if err != nil {
		r.errs = append(r.errs, fmt.Errorf("hand-over: %w", err))
		return
	}
	r.report.StartedJob = name
	for _, left := range []string{compactionJob, erasureJob} {
		if r.stalled[left] != nil { // the next run need not end the same way now
			delete(r.stalled, left)
			r.report.Unfinished = append(r.report.Unfinished, left)
		}
	}
	recent := time.Since(last.Ended) < sinceLastRun
	switch {
	case recent && last.Failed:
		r.errs = append(r.errs, fmt.Errorf("hand-over: the job %s has failed, and %s tries again: "+
			"ttlarchive jobs --wait %[1]s, with --stack, gives the cause", last.Name, name))
	case recent && last.Succeeded:
		r.report.Backlog = 0
	}
}
