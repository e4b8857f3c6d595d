// Package restore puts archived items back into a table, with every type and
// digit. It replaces a live item only if told to, so a run that was cut short
// is finished by running it again. No error holds an item's key or value.
package restore

import (
	"cmp"
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
)

// Request says which rows to restore, and where to.
type Request struct {
	Archive  *archive.Archive
	Selector query.Selector
	KeysFile string // where the selector's keys came from, for messages
	// ArchivedTTLAttribute is the archive's TtlAttribute setting.
	ArchivedTTLAttribute string

	AWS   aws.Config
	Table string
	// TTLAttribute, if it is set, names the attribute that TTL acts on.
	TTLAttribute string

	Options
	Write bool // without it, Restore stops after the plan
	// WrittenFile, if it is set, gains a line for --keys for each item that is put.
	WrittenFile string
}

// Options say how items are written.
type Options struct {
	TTL       TTL
	Partial   bool // accept rows with excluded attributes
	Overwrite bool // replace items that are in the table
	Rate      int  // write units a second; 0 is no limit
}

// Progress is told what a restore does. Every field must be set.
type Progress struct {
	// OnChecked is called for each row that is checked before the first write.
	OnChecked func()
	// OnProblem is called for each file that cannot be read.
	OnProblem func(*store.Problem)
	// OnWarning is called for each thing in the plan that the user may not intend.
	OnWarning func(string)
	// OnPlan is called once, after every row is checked. Its error ends the restore.
	OnPlan func(Plan) error
	// OnItem is called for each item that is restored, skipped or rejected, one
	// at a time. Its error ends the restore.
	OnItem func(rejected *Rejection) error
	// OnThrottle is called for each throttled put, from any goroutine.
	OnThrottle func()
}

// Result is how far the writing got.
type Result struct {
	Outcome
	Finished bool  `json:"finished"`
	Left     int64 `json:"-"` // the items that an unfinished restore did not reach
}

// UsageError means that the request does not fit the table, or names a file that cannot be used.
type UsageError struct{ error }

// Restore checks the latest selected row of each key, and then writes them all.
// If any row cannot be restored, it writes none. The result is nil unless the
// writing began, and is valid even if there is an error.
func Restore(ctx context.Context, request Request, progress Progress) (*Result, error) {
	target, err := openTable(ctx, request.AWS, request.Table, request.ArchivedTTLAttribute)
	if err != nil {
		return nil, err
	}
	if err := target.useTTLAttribute(request.TTLAttribute, request.TTL); err != nil {
		return nil, err
	}
	quarantine, err := readQuarantine(ctx, &request, target.Keys, progress.OnWarning)
	if err != nil {
		return nil, err
	}
	j := &job{
		Options:  request.Options,
		Progress: progress,
		table:    target,
		rows:     latestRows(request.Archive, request.Selector, quarantine, progress.OnProblem),
	}

	plan, err := j.plan(ctx)
	if err != nil {
		return nil, err
	}
	for _, warning := range plan.warnings(request.TTL) {
		progress.OnWarning(warning)
	}
	if missing := request.Selector.MissingRows(); missing != nil {
		return nil, fmt.Errorf("--keys %s: the selected days of this archive do not have the row of %s, "+
			"the first being line %d: take the lines from find --json again, "+
			`or keep only "pk" and "sk" to restore a key's last row`,
			request.KeysFile, ui.Count(len(missing), "line"), missing[0])
	}
	if !request.Write {
		err := target.countExisting(ctx, &plan)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			progress.OnWarning(err.Error())
		}
	}
	err = progress.OnPlan(plan)
	if len(plan.Refused) > 0 {
		return nil, plan.refusal()
	}
	if err != nil || !request.Write {
		return nil, err
	}
	if plan.Items == 0 {
		return &Result{Finished: true}, nil
	}

	if request.WrittenFile != "" {
		j.written, err = openWritten(request.WrittenFile, request.KeysFile)
		if err != nil {
			return nil, err
		}
	}
	outcome, err := j.write(ctx)
	err = cmp.Or(j.written.close(), err)
	left := plan.Items - outcome.Restored - outcome.Skipped - outcome.Rejected
	return &Result{Outcome: outcome, Finished: err == nil, Left: max(left, 0)}, err
}

// job is a restore whose table is open.
type job struct {
	Options
	Progress
	table   *table
	rows    rowSource // read twice: to plan, and to write
	written *writtenList
}
