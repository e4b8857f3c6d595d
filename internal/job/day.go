package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// Day is how far a phase has come on one day.
type Day struct {
	Day format.Day `json:"dt"`
	// Files are those that the phase knows, in order. Later arrivals are among them only after a new listing.
	Files []archive.File `json:"files"`
	// Problems holds the files that are damaged.
	Problems archive.Problems `json:"problems,omitempty"`
	// Proposed holds what the tasks since the last Plan have proposed.
	Proposed []Task `json:"proposed,omitempty"`
	// Unrun is where a preview leaves its plan, for End to report.
	Unrun []Task `json:"-"`
	// Finished means that no task is left, other than for damaged files.
	Finished bool `json:"-"`
	// Relisted means that a file has gone while the phase ran.
	Relisted bool `json:"relisted,omitzero"`

	// The rest is the driver's.
	Queue []Task          `json:"queue,omitempty"`
	Marks map[string]bool `json:"marks,omitempty"`
	Ran   map[string]bool `json:"ran,omitempty"`
	// Gone is why the day must be listed again, and SameListings how often that has changed nothing.
	Gone         string `json:"gone,omitempty"`
	SameListings int    `json:"same_listings,omitzero"`
	// Failed means that a task has failed, and Stuck that one cannot store its output.
	Failed bool `json:"failed,omitzero"`
	Stuck  bool `json:"stuck,omitzero"`
}

func newDay(listed archive.Day) *Day { return &Day{Day: listed.Day, Files: slices.Clone(listed.Files)} }

// The marks that the driver gives a file, besides the kinds of the tasks that have done it.
const (
	markMade   = "made"
	markFailed = "failed"
)

// Usable returns the files that pass a test, and are neither damaged nor set aside.
func (d *Day) Usable(test func(archive.File) bool) []archive.File {
	return archive.Pick(d.Files, func(file archive.File) bool {
		return d.Problems[file.Key()] == nil && !d.Has(markFailed, file) && (test == nil || test(file))
	})
}

// Has reports whether a task of a kind has done a file, or Mark has named both.
func (d *Day) Has(kind string, file archive.File) bool { return d.Marks[markOf(kind, file.Key())] }

// Mark remembers something of a file, for as long as the phase works on the day.
func (d *Day) Mark(kind string, file archive.File) { d.Marks = with(d.Marks, markOf(kind, file.Key())) }

// Made reports whether a task of this phase has written a file.
func (d *Day) Made(file archive.File) bool { return d.Has(markMade, file) }

// HasRun reports whether this very task has been done since the day was listed.
func (d *Day) HasRun(task Task) bool { return d.Ran[task.id()] }

// Add tells the day of a file that another process has written.
func (d *Day) Add(file archive.File) {
	d.Files = archive.Change{Added: []archive.File{file}}.Apply(d.Files)
}

func with(set map[string]bool, member string) map[string]bool {
	if set == nil {
		set = map[string]bool{}
	}
	set[member] = true
	return set
}

func markOf(parts ...string) string { return format.HashOf([]byte(strings.Join(parts, "\n"))) }

func (t Task) id() string {
	parts := []string{t.Kind, fmt.Sprint(t.Args)}
	for _, file := range t.Files {
		parts = append(parts, file.Key())
	}
	return markOf(parts...)
}

// Ending says how a task has ended.
type Ending string

// The endings.
const (
	Done Ending = "done"
	// InputGone means that another process has replaced a file, so the day must be listed again.
	InputGone Ending = "input gone"
	// BadOutput means that writing the output again would end in the same problem.
	BadOutput Ending = "bad output"
	// Failed is the only ending that another try can change.
	Failed Ending = "failed"
)

// outcome is what the driver learns of a task, but for its report.
type outcome struct {
	archive.Change
	Proposed []Task `json:"proposed,omitempty"`
	Ending   Ending `json:"ending"`
	// Cause is the text of the error, unless the task is Done.
	Cause string `json:"cause,omitempty"`
}

func outcomeOf[R any](result Result[R], err error) outcome {
	o := outcome{Change: result.Change, Proposed: result.Proposed, Ending: Done}
	if err == nil {
		return o
	}
	o.Cause = err.Error()
	problem, isProblem := errors.AsType[*store.Problem](err)
	switch {
	case isProblem:
		o.Ending = BadOutput
		o.Problems = archive.Problems{problem.URL: problem}
	case errors.Is(err, store.ErrNotFound):
		o.Ending = InputGone
	default:
		o.Ending = Failed
	}
	return o
}

// record takes in what a task has done.
func (d *Day) record(task Task, o outcome) {
	d.Files = o.Apply(d.Files)
	for _, file := range o.Added {
		d.Mark(markMade, file)
	}
	if d.Problems == nil {
		d.Problems = archive.Problems{}
	}
	maps.Copy(d.Problems, o.Problems)
	switch o.Ending {
	case Done:
		d.Proposed = append(d.Proposed, o.Proposed...)
		d.Ran = with(d.Ran, task.id())
		for _, file := range task.Files {
			d.Mark(task.Kind, file)
		}
	case InputGone:
		d.Relisted = true
		d.Gone = o.Cause
		d.Queue = nil
	case BadOutput:
		d.Stuck = true
		d.Queue = nil
	case Failed:
		d.Failed = true
		for _, file := range task.Files {
			d.Mark(markFailed, file)
		}
	}
}

// relist lists the day again, if a task has found one of its files gone.
func (d *Day) relist(ctx context.Context, in *archive.Archive) error {
	if d.Gone == "" {
		return nil
	}
	day := archive.Day{Day: d.Day, Files: d.Files}
	gone := fmt.Errorf("it is listed, yet there is %w: %s", store.ErrNotFound, d.Gone)
	if err := in.Relist(ctx, &day, &d.SameListings, gone); err != nil {
		return err
	}
	d.Files = day.Files
	d.Proposed = nil
	d.Ran = nil // or what those tasks have proposed would be lost
	d.Gone = ""
	return nil
}
