// Package job runs work on an archive's files, on this machine or on many.
//
// A job is a list of phases. A phase lists some days, plans each into tasks, and runs those:
//
//	plan ─▶ tasks ─▶ goroutines, or workers ─▶ reports ─▶ progress ─▶ plan again, until nothing is due
//
// A job does not know where it runs. So it keeps to three rules:
//
//   - Its functions share nothing in memory that they could not read again. What a later one must
//     know goes into the report. What only saves work goes into the archive's state.
//   - Plan comes to an end by what its Day says, whatever becomes of that state.
//   - A task holds nothing of any item. Running it twice, or beside any other, is harmless.
package job

import (
	"context"
	"slices"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
)

// Report is what a job has done. It adds up, and survives a trip through JSON.
type Report[R any] interface {
	*R
	Add(R)
}

// Phase is one part of a job. It is a Step, a loop, or else has List, Plan and Run.
type Phase[R any] struct {
	// Name is for the reader, and for From.
	Name string

	// Step does a little work in one piece.
	Step func(ctx context.Context, report *R) error
	// NeedsAll ends the job here, if any task has failed.
	NeedsAll bool

	// Again reports whether to go back to the phase From.
	Again func(ctx context.Context, report *R) (bool, error)
	From  string

	// List returns the days that may need work. It is called again, with a narrower range, by each process that plans.
	List func(ctx context.Context, days format.Days, report *R) ([]archive.Day, error)
	// In holds the files that List returns, if that is not the job's archive.
	In *archive.Archive
	// Plan returns the tasks that are due. It is called again once they have run, until it returns none.
	// It is called for several days at once.
	Plan func(ctx context.Context, day *Day) ([]Task, error)
	// Run does one task. Its Result counts even with an error, unless a worker then tries it again.
	// After store.ErrNotFound the day is
	// listed and planned again. After any other error the task's files are set aside, and the rest goes on.
	Run func(ctx context.Context, task Task) (Result[R], error)
	// End, if set, is told of each listed day once no more is done on it, even if that was nothing.
	End func(day *Day, report *R)
	// Counted means that each such day is a step of the progress that the user sees.
	Counted bool

	only []func(*R) bool // see If
}

// Task is a small piece of work on some files of one day.
type Task struct {
	// Kind says what to do. Each phase has its own kinds.
	Kind  string         `json:"kind"`
	Day   format.Day     `json:"dt"`
	Files []archive.File `json:"files"`
	// Args holds any numbers that the kind needs.
	Args []int `json:"args,omitempty"`
}

// Split returns tasks of the archive's size for some files of one day.
func Split(a *archive.Archive, kind string, files []archive.File) (tasks []Task) {
	for _, part := range a.Limits.Split(files) {
		tasks = append(tasks, Task{Kind: kind, Day: part[0].Day, Files: part})
	}
	return tasks
}

// Result is what came of a task.
type Result[R any] struct {
	archive.Change
	// Proposed holds tasks for the next Plan to choose from.
	Proposed []Task `json:"proposed,omitempty"`
	Report   R      `json:"report"`
}

// Job is a list of phases over one archive.
type Job[R any] struct {
	Archive *archive.Archive
	// Days bounds what the phases list.
	Days   format.Days
	Phases []Phase[R]
	// Start is the report of what has been done before.
	Start R
	// Preview means that the job writes nothing, not even its progress.
	Preview bool
	// ReadOnly means that the job may lack the right to write, so its progress is saved only if it can be.
	ReadOnly bool
}

// Within returns phases whose report is a part of a larger one, so that one job can do the work of several.
func Within[Whole, Part any](phases []Phase[Part], part func(*Whole) *Part) []Phase[Whole] {
	lifted := make([]Phase[Whole], len(phases))
	for i, p := range phases {
		l := Phase[Whole]{Name: p.Name, From: p.From, In: p.In, Plan: p.Plan, Counted: p.Counted, NeedsAll: p.NeedsAll}
		switch {
		case p.Step != nil:
			l.Step = func(ctx context.Context, w *Whole) error { return p.Step(ctx, part(w)) }
		case p.Again != nil:
			l.Again = func(ctx context.Context, w *Whole) (bool, error) { return p.Again(ctx, part(w)) }
		default:
			l.List = func(ctx context.Context, days format.Days, w *Whole) ([]archive.Day, error) {
				return p.List(ctx, days, part(w))
			}
			l.Run = func(ctx context.Context, task Task) (Result[Whole], error) {
				result, err := p.Run(ctx, task)
				whole := Result[Whole]{Change: result.Change, Proposed: result.Proposed}
				*part(&whole.Report) = result.Report
				return whole, err
			}
		}
		for _, wanted := range p.only {
			l.only = append(l.only, func(w *Whole) bool { return wanted(part(w)) })
		}
		if p.End != nil {
			l.End = func(day *Day, w *Whole) { p.End(day, part(w)) }
		}
		lifted[i] = l
	}
	return lifted
}

// If returns phases that do nothing unless the report so far passes a test.
func If[R any](wanted func(*R) bool, phases ...Phase[R]) []Phase[R] {
	phases = slices.Clone(phases)
	for i := range phases {
		phases[i].only = append(slices.Clip(phases[i].only), wanted)
	}
	return phases
}
