package job

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/format"
	"ttlarchive/internal/ui"
)

// driver takes a job through its phases. Run and Rounds differ only in how they hand out its tasks.
type driver[R any, P Report[R]] struct {
	job Job[R]

	mu sync.Mutex // guards the position
	position[R]
}

// position is how far a job has come. It is all that one round hands to the next.
type position[R any] struct {
	Phase  int `json:"phase"`
	Report R   `json:"report"`
	// Listed means that the phase has begun. Waiting then holds the days that have had no task yet,
	// and Active the others.
	Listed  bool         `json:"listed,omitzero"`
	Waiting []format.Day `json:"waiting,omitempty"`
	Active  []*Day       `json:"active,omitempty"`
	// Failures describes the first tasks that have failed, and FailureCount counts all.
	Failures     []string `json:"failures,omitempty"`
	FailureCount int      `json:"failure_count,omitzero"`
}

// advance does steps and loops, and returns the next phase that has days to work on, or nil at the job's end.
func (d *driver[R, P]) advance(ctx context.Context) (*Phase[R], error) {
	for d.Phase < len(d.job.Phases) {
		phase := &d.job.Phases[d.Phase]
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		isUnwanted := func(wanted func(*R) bool) bool { return !wanted(&d.Report) }
		next := d.Phase + 1
		switch {
		case !d.Listed && slices.ContainsFunc(phase.only, isUnwanted):
		case phase.NeedsAll && d.FailureCount > 0:
			next = len(d.job.Phases)
		case phase.Step != nil:
			if err := phase.Step(ctx, &d.Report); err != nil {
				return nil, err
			}
		case phase.Again != nil:
			again, err := phase.Again(ctx, &d.Report)
			if err != nil {
				return nil, err
			}
			if again {
				next = d.lastNamed(phase.From)
			}
		default:
			return phase, nil
		}
		d.Phase = next
	}
	return nil, nil
}

// lastNamed returns the nearest earlier phase with a name.
func (d *driver[R, P]) lastNamed(name string) int {
	i := d.Phase
	for d.job.Phases[i].Name != name {
		i--
	}
	return i
}

func (d *driver[R, P]) leavePhase() {
	d.Phase++
	d.Listed = false
}

// refill plans a day whose queue is empty. It stays empty only if the phase is done with the day.
func (d *driver[R, P]) refill(ctx context.Context, phase *Phase[R], day *Day) (err error) {
	if len(day.Queue) > 0 || day.Stuck {
		return nil
	}
	if err := day.relist(ctx, cmp.Or(phase.In, d.job.Archive)); err != nil {
		return err
	}
	day.Queue, err = phase.Plan(ctx, day)
	day.Proposed = nil
	day.Finished = err == nil && len(day.Queue) == 0 && !day.Failed
	return err
}

func (d *driver[R, P]) addReport(report R) {
	d.mu.Lock()
	defer d.mu.Unlock()
	P(&d.Report).Add(report)
}

func (d *driver[R, P]) endDay(phase *Phase[R], day *Day) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if phase.End != nil {
		phase.End(day, &d.Report)
	}
}

// maxFailuresInARow mean that the store is at fault, and not one task.
const maxFailuresInARow = 3

// Run does a job on this machine. It works on several days at once, the newest first, since those
// are queried most. It returns the first error, and a report that counts even then.
func Run[R any, P Report[R]](ctx context.Context, job Job[R]) (R, error) {
	l := &local[R, P]{driver: driver[R, P]{job: job, position: position[R]{Report: job.Start}}}
	err := job.keepProgress(ctx, func() error { return l.run(ctx) })
	return l.Report, err
}

func (j *Job[R]) keepProgress(ctx context.Context, work func() error) error {
	if j.Preview {
		return work()
	}
	var workErr error
	err := j.Archive.KeepProgress(ctx, func() error {
		workErr = work()
		return workErr
	})
	if j.ReadOnly {
		return workErr
	}
	return err
}

// local hands the tasks to goroutines, one for each day.
type local[R any, P Report[R]] struct {
	driver[R, P]
	firstErr     atomic.Pointer[error]
	failedInARow atomic.Int32
}

func (l *local[R, P]) run(ctx context.Context) error {
	for {
		phase, err := l.advance(ctx)
		if phase != nil {
			err = l.runPhase(ctx, phase)
		}
		if err != nil || phase == nil {
			l.note(err)
			return *l.firstErr.Load()
		}
		l.leavePhase()
	}
}

func (l *local[R, P]) note(err error) { l.firstErr.CompareAndSwap(nil, &err) }

func (l *local[R, P]) runPhase(ctx context.Context, phase *Phase[R]) error {
	days, err := phase.List(ctx, l.job.Days, &l.Report)
	if err != nil {
		return err
	}
	l.failedInARow.Store(0)
	var workers errgroup.Group
	workers.SetLimit(l.job.Archive.Limits.DaysAtOnce)
	for _, listed := range slices.Backward(days) {
		workers.Go(func() error {
			day := newDay(listed)
			if err := l.runDay(ctx, phase, day); err != nil {
				l.fail(err)
			}
			l.endDay(phase, day)
			if phase.Counted {
				ui.From(ctx).Step(len(days))
			}
			return nil
		})
	}
	_ = workers.Wait() // errors go to firstErr
	return ctx.Err()
}

func (l *local[R, P]) fail(err error) {
	l.note(err)
	l.failedInARow.Add(1)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.FailureCount++
}

func (l *local[R, P]) runDay(ctx context.Context, phase *Phase[R], day *Day) error {
	for ctx.Err() == nil && l.failedInARow.Load() < maxFailuresInARow {
		if err := l.refill(ctx, phase, day); err != nil || len(day.Queue) == 0 {
			return err
		}
		task := day.Queue[0]
		day.Queue = day.Queue[1:]
		result, err := phase.Run(ctx, task)
		o := outcomeOf(result, err)
		day.record(task, o)
		l.addReport(result.Report)
		if o.Ending == Failed {
			l.fail(err)
		} else {
			l.failedInARow.Store(0)
		}
	}
	return nil
}
