// Package stepfn runs compaction, erasure and verification on Step Functions.
//
// A job goes in rounds. The step Plan runs the ordinary command with an
// archive.Delegate, which plays back the receipts so far and collects the units
// that are due. A Distributed Map gives each unit to a worker, which leaves a
// receipt. When nothing is due, the command has ended, and its report is the job's.
//
// All of that lies in the archive, in the job's folder. An execution sees only
// the folder's name and numbers, since AWS keeps its history for 90 days.
package stepfn

import (
	"context"
	"errors"
	"fmt"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/verify"
)

// Task is what a job is asked to do. Exactly one of the commands is set.
type Task struct {
	Compact *compact.Options `json:"compact,omitempty"`
	Erase   *erase.Handover  `json:"erase,omitempty"`
	Verify  *verify.Options  `json:"verify,omitempty"`
	// Settings is a digest of the settings with which a rewrite began.
	Settings string `json:"settings,omitempty"`
}

// CompactTask returns the task of maintain.Compact.
func CompactTask(a *archive.Archive, options compact.Options) Task {
	task := Task{Compact: &options}
	if options.Rewrite {
		task.Settings = digestOfSettings(a)
	}
	return task
}

func digestOfSettings(a *archive.Archive) string {
	return format.HashOf(fmt.Appendf(nil, "%s %q", a.Manifest.Salt, a.Manifest.Settings))
}

// Outcome is what the task's command has returned. The report that matches the
// task is set, except that of a verification that has failed.
type Outcome struct {
	Compact *compact.Report `json:"compact,omitempty"`
	Erase   *erase.Receipt  `json:"erase,omitempty"`
	Verify  *verify.Report  `json:"verify,omitempty"`
	Error   string          `json:"error,omitempty"`
}

// Err returns the command's error.
func (o Outcome) Err() error {
	if o.Error == "" {
		return nil
	}
	return errors.New(o.Error)
}

// verb is the first word of the job's name.
func (t Task) verb() string {
	switch {
	case t.Erase != nil:
		return "erase"
	case t.Verify != nil:
		return "verify"
	case t.Compact.Rewrite:
		return "rewrite"
	}
	return "compact"
}

// work is the same for tasks that would do the same, and is the start of the job's name.
func (t Task) work() string {
	var what string
	switch {
	case t.Erase != nil:
		what = fmt.Sprint(t.Erase.Digest(), t.Erase.Receipt.Preview)
	case t.Verify != nil:
		what = fmt.Sprint(t.Verify.Days.From, t.Verify.Days.To, t.Verify.Quick)
	default:
		what = fmt.Sprint(t.Compact.Days.From, t.Compact.Days.To, t.Compact.DryRun, t.Compact.AllowLoss, t.Settings)
	}
	const digits = 12
	return t.verb() + "-" + format.HashOf([]byte(what))[:digits]
}

var errSettingsChanged = errors.New("the settings have changed since this rewrite began, " +
	"so it could drop other rows: preview it again")

// check refuses a task that must not go on.
func (t Task) check(a *archive.Archive) error {
	switch {
	case t.Compact == nil && t.Erase == nil && t.Verify == nil:
		return errors.New("the worker does not know this kind of job: deploy the stack from this release")
	case t.Compact != nil && t.Compact.Rewrite && t.Settings != digestOfSettings(a):
		return errSettingsChanged
	}
	return nil
}

// run runs the task's command. The archive has a delegate, so the error is
// archive.ErrDelegated while units are due.
func (t Task) run(ctx context.Context, a *archive.Archive, job folder) (outcome Outcome, err error) {
	if err := t.check(a); err != nil {
		if t.Compact != nil {
			outcome.Compact = new(compact.Report)
		}
		return outcome, err
	}
	switch {
	case t.Erase != nil:
		outcome.Erase = new(erase.Receipt)
		*outcome.Erase, err = erase.Continue(ctx, a, t.Erase)
	case t.Verify != nil:
		options := *t.Verify
		options.JobID = string(job)
		outcome.Verify, err = verify.Run(ctx, a, options)
	default:
		outcome.Compact = new(compact.Report)
		*outcome.Compact, err = maintain.Compact(ctx, a, *t.Compact)
		if err == nil && t.Compact.Rewrite && !outcome.Compact.Preview {
			err = compact.FinishRewrite(ctx, a, *t.Compact)
		}
	}
	return outcome, err
}

// runUnit runs a unit that the task's command has planned.
func (t Task) runUnit(ctx context.Context, a *archive.Archive, unit archive.Unit) (archive.Result, error) {
	if err := t.check(a); err != nil {
		return archive.Result{}, err
	}
	switch {
	case t.Erase != nil:
		return erase.RunUnit(ctx, a, t.Erase, unit)
	case t.Verify != nil:
		return verify.RunUnit(ctx, a, unit)
	case erase.OwnsUnit(unit): // compaction ends with a sweep for erased rows
		return erase.RunUnit(ctx, a, nil, unit)
	}
	return compact.RunUnit(ctx, a, *t.Compact, unit)
}
