// Package stepfn runs compaction, erasure and verification on Step Functions.
//
// A job goes in the rounds of package job. The step Plan takes in the last round's receipts, and
// stores the tasks that are due, which users know as units. A Distributed Map gives each to a worker,
// which leaves a receipt. When nothing is due, the job has ended.
//
// All of that lies in the archive, in the job's folder. An execution sees only
// the folder's name and numbers, since AWS keeps its history for 90 days.
//
// By calculation from AWS's quotas, which no test has met, a job stops scaling at some hundreds of workers:
//
//   - Each worker takes one of Lambda's concurrent executions, which the archiver needs too.
//   - S3 allows 5,500 reads a second for a prefix until it splits it, which is about 250 workers.
//   - A month of the ledger has one writer at a time. At 100 TB it has 4 MB, and takes about five writes a second.
//     1,000 workers that replace files need 23.
//   - The Map starts 100 units a second, which is about 1,100 workers that scan full files.
//
// The other way, rewriting 100 TB within a job's seven days takes at least 30 workers. Planning is not parallel,
// and its memory grows with the number of files.
package stepfn

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/verify"
)

// Task is what a job is asked to do. Exactly one of the commands is set.
type Task struct {
	// A worker refuses a task without a member that it knows. So these get new names if their meaning changes.
	Compact *compact.Options `json:"compaction,omitempty"`
	Erase   *erase.Erasure   `json:"erasure,omitempty"`
	Verify  *verify.Options  `json:"verification,omitempty"`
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
	Erase   *erase.Report   `json:"erase,omitempty"`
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
		what = fmt.Sprint(t.Erase.Digest(), t.Erase.Report.Preview)
	case t.Verify != nil:
		what = fmt.Sprint(t.Verify.Days.From, t.Verify.Days.To, t.Verify.Quick)
	default:
		what = fmt.Sprint(t.Compact.Days.From, t.Compact.Days.To, t.Compact.DryRun, t.Compact.AllowLoss, t.Settings)
	}
	const digits = 12
	return t.verb() + "-" + format.HashOf([]byte(what))[:digits]
}

// refusal returns why a task must not go on, or nil.
func (t Task) refusal(a *archive.Archive) error {
	switch {
	case t.Compact == nil && t.Erase == nil && t.Verify == nil:
		return errors.New("another release has started this job. What it did stays: " +
			"deploy the stack from the release of your ttlarchive, and run the command again")
	case t.Compact != nil && t.Compact.Rewrite && t.Settings != digestOfSettings(a):
		return errors.New("the settings have changed since this rewrite began, " +
			"so it could drop other rows: preview it again")
	}
	return nil
}

// rounds returns the task's job.
func (t Task) rounds(ctx context.Context, a *archive.Archive) (job.Rounds, error) {
	switch {
	case t.Erase != nil:
		j, err := t.Erase.Job(ctx, a)
		return job.InRounds(j), err
	case t.Verify != nil:
		j, err := verify.Job(a, *t.Verify)
		return job.InRounds(j), err
	}
	return job.InRounds(maintain.CompactJob(a, *t.Compact)), nil
}

// outcome returns that of a job which ends with a report, or with none.
func (t Task) outcome(report jsontext.Value, failure error) (outcome Outcome, err error) {
	if failure != nil {
		outcome.Error = failure.Error()
	}
	if report == nil {
		report = jsontext.Value("{}")
	}
	switch {
	case t.Erase != nil:
		err = json.Unmarshal(report, &outcome.Erase)
	case t.Compact != nil:
		var compacted maintain.Compacted
		err = json.Unmarshal(report, &compacted)
		outcome.Compact = new(compacted.Final())
	case t.Verify != nil && failure == nil:
		err = json.Unmarshal(report, &outcome.Verify)
	}
	return outcome, err
}
