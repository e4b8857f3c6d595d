package archive

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// Unit is a small piece of a job. It holds no key or value of any item, and
// running it twice, or beside any other, is harmless.
type Unit struct {
	Kind   Kind       `json:"kind"`
	Day    format.Day `json:"dt"`
	Inputs []File     `json:"inputs"`
	// Marker is the key of the one marker whose rows the unit looks for, if there is such a one.
	Marker string `json:"marker,omitempty"`
	// DryRun means that the unit only finds what it would delete.
	DryRun bool `json:"dry_run,omitzero"`
}

// Kind says what a unit does. Each job has its own kinds.
type Kind string

// Units splits files of one day into units of the limits' size.
func (l Limits) Units(kind Kind, files []File) []Unit {
	var units []Unit
	var bytes int64
	for _, file := range files {
		if len(units) == 0 || len(units[len(units)-1].Inputs) == l.UnitFiles || bytes+file.Size > l.UnitBytes {
			units = append(units, Unit{Kind: kind, Day: file.Day})
			bytes = 0
		}
		unit := &units[len(units)-1]
		unit.Inputs = append(unit.Inputs, file)
		bytes += file.Size
	}
	return units
}

// Result is what a unit has done and found. Like the unit, it holds nothing of any item.
type Result struct {
	Added    []File   `json:"added,omitempty"`
	Removed  []File   `json:"removed,omitempty"`
	Problems Problems `json:"problems,omitempty"`
	// Found holds what reading each input has shown, by the input's key.
	Found map[string]Finding `json:"found,omitempty"`
	// Step describes the replacement, if the unit has made one.
	Step Step `json:"step,omitzero"`
	// Applied are the markers whose rows the added files leave out.
	Applied marker.Numbers `json:"applied,omitempty"`
	// Loss is what the settings have taken from the rows, or would take.
	Loss Loss `json:"loss,omitzero"`
	// Next holds the units that this one has found to be due.
	Next []Unit `json:"next,omitempty"`
}

// Finding is what reading one file has shown.
type Finding struct {
	Rows int64 `json:"rows,omitzero"`
	// Lacking names the typed columns that the file lacks.
	Lacking []string `json:"lacking,omitempty"`
	// ForeignIDs means that its columns have another archive's field ids.
	ForeignIDs bool `json:"foreign_ids,omitzero"`
	// Tally counts the rows that erasures select, and Against says which erasures those were.
	Tally   marker.Tally   `json:"tally,omitzero"`
	Against marker.Checked `json:"against,omitzero"`
	// Copies counts the erased rows of a replaced file that only a tombstone has identified.
	Copies int64 `json:"copies,omitzero"`
	// Deleted means that the file was a noncurrent version, and is now gone.
	Deleted bool `json:"deleted,omitzero"`
}

// Loss is what today's exclusions and filters take from stored rows.
type Loss struct {
	Dropped  int64 `json:"rows_dropped"`
	Redacted int64 `json:"rows_redacted"`
}

// Add counts another loss too.
func (l *Loss) Add(other Loss) {
	l.Dropped += other.Dropped
	l.Redacted += other.Redacted
}

// Receipt is a unit, and what came of it.
type Receipt struct {
	Unit   Unit   `json:"unit"`
	Result Result `json:"result"`
	Ending Ending `json:"ending"`
	// Cause is the text of the error, unless the unit is Done.
	Cause string `json:"cause,omitempty"`
}

// Ending says how a unit has ended.
type Ending string

// The endings.
const (
	Done Ending = "done"
	// InputGone means that another process has replaced an input, so the day must be listed again.
	InputGone Ending = "input gone"
	// BadOutput means that writing the output again would end in the same problem.
	BadOutput Ending = "bad output"
	// Failed is the only ending that another try can change.
	Failed Ending = "failed"
)

// NewReceipt returns the receipt for what a Job's Run has returned.
func NewReceipt(unit Unit, result Result, err error) Receipt {
	receipt := Receipt{Unit: unit, Result: result, Ending: Done}
	if err == nil {
		return receipt
	}
	receipt.Cause = err.Error()
	problem, isProblem := errors.AsType[*store.Problem](err)
	switch {
	case isProblem:
		receipt.Ending = BadOutput
		receipt.Result.Problems = Problems{problem.URL: problem}
	case errors.Is(err, store.ErrNotFound):
		receipt.Ending = InputGone
	default:
		receipt.Ending = Failed
	}
	return receipt
}

// EachFile calls do for several files at once, for a unit that changes none. A
// damaged or missing file does not stop the others.
func EachFile(ctx context.Context, files []File, do func(context.Context, File) error) (Result, error) {
	var log problemLog
	var gone error
	var noteGone sync.Once
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(requestsInFlight)
	for _, file := range files {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error {
			err := log.skipDamaged(file, do(groupCtx, file))
			if errors.Is(err, store.ErrNotFound) {
				noteGone.Do(func() { gone = err })
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	return Result{Problems: log.problems}, cmp.Or(err, ctx.Err(), gone)
}

// Examine is EachFile for a unit whose result is what it has found in each file.
func Examine(ctx context.Context, files []File, read func(context.Context, File) (Finding, error)) (Result, error) {
	var mu sync.Mutex
	found := make(map[string]Finding, len(files))
	result, err := EachFile(ctx, files, func(ctx context.Context, file File) error {
		finding, err := read(ctx, file)
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		found[file.Key()] = finding
		return nil
	})
	result.Found = found
	return result, err
}
