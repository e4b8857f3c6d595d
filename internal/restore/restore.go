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
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/aws/tablewrite"
	"ttlarchive/internal/query"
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
	Write bool // without it, the plan also counts the items that the table has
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

// Result is how far the writing got.
type Result struct {
	Outcome
	Finished bool  `json:"finished"`
	Left     int64 `json:"-"` // the items that an unfinished restore did not reach
}

func (r Result) String() string {
	return fmt.Sprintf("%s restored, %d skipped as already in the table, %d rejected",
		ui.Count(r.Restored, "item"), r.Skipped, r.Rejected)
}

// Job is a restore whose rows have been checked.
type Job struct {
	Plan Plan

	Request
	table   *table
	rows    rowSource // read twice: to plan, and to write
	written *tablewrite.List[writtenLine]
}

// Prepare checks the latest selected row of each key, and writes nothing. Each row is a step for the reporter.
func Prepare(ctx context.Context, request Request) (*Job, error) {
	if request.TTLAttribute == "" && livetable.ParseRef(request.Table).IsElsewhere(ctx, request.AWS) {
		ui.From(ctx).Warn("the table is in another account, so its TTL attribute is taken to be the archive's. " +
			"If it is another, name it with --ttl-attribute")
	}
	target, err := openTable(ctx, request.AWS, request.Table, request.ArchivedTTLAttribute)
	if err != nil {
		return nil, err
	}
	if err := target.useTTLAttribute(request.TTLAttribute, request.TTL); err != nil {
		return nil, err
	}
	quarantine, err := readQuarantine(ctx, &request, target.Keys)
	if err != nil {
		return nil, err
	}
	j := &Job{Request: request, table: target, rows: latestRows(request.Archive, request.Selector, quarantine)}
	j.Plan, err = j.plan(ctx)
	if err != nil {
		return nil, err
	}
	for _, warning := range j.Plan.warnings(request.TTL) {
		ui.From(ctx).Warn(warning)
	}
	if missing := request.Selector.MissingRows(); missing != nil {
		return nil, fmt.Errorf("--keys %s: the selected days of this archive do not have the row of %s, "+
			"the first being line %d: take the lines from find --json again, "+
			`or keep only "pk" and "sk" to restore a key's last row`,
			request.KeysFile, ui.Count(len(missing), "line"), missing[0])
	}
	if !request.Write {
		err := target.countExisting(ctx, &j.Plan)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			ui.From(ctx).Warn(err.Error())
		}
	}
	return j, nil
}

// Write puts every item, or none if the plan refuses a row. It calls use for each item that the table rejects, one
// at a time, and each item is a step for the reporter. The result is nil unless the writing began, and is valid even
// if there is an error.
func (j *Job) Write(ctx context.Context, use func(Rejection) error) (_ *Result, err error) {
	if err := j.Plan.Refusal(); err != nil {
		return nil, err
	}
	if j.Plan.Items == 0 {
		return &Result{Finished: true}, nil
	}
	if j.WrittenFile != "" {
		j.written, err = openWritten(j.WrittenFile, j.KeysFile)
		if err != nil {
			return nil, err
		}
	}
	outcome, err := j.write(ctx, use)
	err = cmp.Or(j.written.Close(), err)
	left := j.Plan.Items - outcome.Restored - outcome.Skipped - outcome.Rejected
	return &Result{Outcome: outcome, Finished: err == nil, Left: max(left, 0)}, err
}
