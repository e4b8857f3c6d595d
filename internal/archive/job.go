package archive

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/store"
)

// Job is work on the data files, day by day. Its methods are called for several
// days at once, and for one day from one goroutine.
type Job interface {
	// Plan returns the units that are due, from names, sizes and the job's own
	// progress. It is called again after they have run, until it returns none.
	// The day lacks the files that a unit has reported as damaged.
	Plan(day Day) []Unit
	// Run does one unit. Its Result counts even with an error. After
	// store.ErrNotFound, the day is listed and planned again.
	Run(ctx context.Context, unit Unit) (Result, error)
}

// A PortableJob is a Job whose units can run in another process. Its Run changes
// nothing that Plan looks at. All that it learns goes through a receipt to Record.
type PortableJob interface {
	Job
	// Name tells it from the other jobs of one command.
	Name() string
	// Record takes in what a unit has done, even if the unit ended in an error.
	Record(Receipt)
}

// DayResult is the state in which a job has left a day.
type DayResult struct {
	// Day has the files as far as the job knows them. Later arrivals are not among them.
	Day
	Problems Problems
	// Finished means that no unit is left, other than for damaged files.
	Finished bool
	// Relisted means that a file has gone while the job ran.
	Relisted bool
}

func newDayResult(day Day) DayResult {
	return DayResult{Day: Day{Day: day.Day, Files: slices.Clone(day.Files)}, Problems: Problems{}}
}

// usable returns the day without the files that are damaged.
func (d *DayResult) usable() Day {
	return Day{Day: d.Day.Day, Files: Pick(d.Files, func(f File) bool { return d.Problems[f.Key()] == nil })}
}

// maxFailedDays in a row mean that the store is at fault, and not one day.
const maxFailedDays = 3

// RunJob works on several days at once, the newest first, since those are queried
// most. A day that fails does not stop the others. It returns a result for each
// day, in order, and the first error. onDay, if set, is called as each day ends.
func (a *Archive) RunJob(ctx context.Context, job Job, days []Day, onDay func(DayResult)) ([]DayResult, error) {
	if portable, ok := job.(PortableJob); ok && a.Delegate != nil {
		return a.delegateJob(ctx, portable, days, onDay)
	}
	results := make([]DayResult, len(days))
	var mu sync.Mutex
	var firstErr error
	failedInARow := 0
	stopped := func() bool {
		mu.Lock()
		defer mu.Unlock()
		firstErr = cmp.Or(firstErr, ctx.Err())
		return ctx.Err() != nil || failedInARow >= maxFailedDays
	}
	var workers errgroup.Group
	workers.SetLimit(a.Limits.DaysAtOnce)
	for i, day := range slices.Backward(days) {
		results[i] = newDayResult(day)
		workers.Go(func() error {
			if stopped() {
				return nil
			}
			err := a.runDay(ctx, job, &results[i])
			mu.Lock()
			defer mu.Unlock()
			firstErr = cmp.Or(firstErr, err)
			failedInARow++
			if err == nil {
				failedInARow = 0
			}
			if onDay != nil {
				onDay(results[i])
			}
			return nil
		})
	}
	_ = workers.Wait() // errors go to firstErr
	return results, firstErr
}

func (a *Archive) runDay(ctx context.Context, job Job, day *DayResult) error {
	relister := relister{archive: a}
	for {
		units := job.Plan(day.usable())
		if len(units) == 0 {
			day.Finished = true
			return nil
		}
		err := day.run(ctx, job, units)
		if problem, badOutput := errors.AsType[*store.Problem](err); badOutput {
			day.Problems[problem.URL] = problem // writing it again would end the same way
			return nil
		}
		if errors.Is(err, store.ErrNotFound) {
			day.Relisted = true
			err = relister.relist(ctx, &day.Day, err)
		}
		if err != nil {
			return err
		}
	}
}

func (d *DayResult) run(ctx context.Context, job Job, units []Unit) error {
	for _, unit := range units {
		if err := ctx.Err(); err != nil {
			return err
		}
		result, err := job.Run(ctx, unit)
		d.apply(result)
		if portable, ok := job.(PortableJob); ok {
			portable.Record(NewReceipt(unit, result, err))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *DayResult) apply(result Result) {
	maps.Copy(d.Problems, result.Problems)
	if len(result.Added)+len(result.Removed) == 0 {
		return
	}
	removed := make(map[string]bool, len(result.Removed))
	for _, file := range result.Removed {
		removed[file.Key()] = true
	}
	files := slices.DeleteFunc(d.Files, func(f File) bool { return removed[f.Key()] })
	files = append(files, result.Added...)
	sortFiles(files)
	d.Files = slices.CompactFunc(files, File.Same)
}

// ProblemsOf returns the problems of all the days, in order. It is never nil.
func ProblemsOf(days []DayResult) []*store.Problem {
	problems := []*store.Problem{}
	for _, day := range days {
		problems = append(problems, day.Problems.Sorted()...)
	}
	return problems
}
