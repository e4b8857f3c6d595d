package stepfn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/catalog/iceberg"
	"ttlarchive/internal/store"
)

const (
	// maxPlanUnits keeps the Map's result, and the time to gather the receipts, small.
	maxPlanUnits = 10_000
	// receiptTime is kept back from a step, for storing what came of it.
	receiptTime = 15 * time.Second
)

// Step is what a worker is asked to do.
type Step string

// The steps.
const (
	StepPlan   Step = "plan"
	StepUnit   Step = "unit"
	StepFinish Step = "finish"
)

// Request is the worker's input. It is also the worker's reply, which is the
// input of the next step. An execution's history holds nothing else.
type Request struct {
	Step Step   `json:"step,omitempty"`
	Job  string `json:"job"`
	// Round is the round to plan, or that of the unit.
	Round int        `json:"round"`
	Unit  *UnitPlace `json:"unit,omitempty"`
	// Bucket and Key name the plan that the Map must run before the next step.
	Bucket string `json:"bucket,omitempty"`
	Key    string `json:"key,omitempty"`
	// Failed is the reply to StepFinish.
	Failed bool `json:"failed"`
}

// UnitPlace says where a unit lies in its round's units.jsonl.
type UnitPlace struct {
	Number int   `json:"number"`
	Offset int64 `json:"offset"`
	Bytes  int64 `json:"bytes"`
}

// Status is how far a job has come.
type Status struct {
	Round int `json:"round"`
	// Planned counts the units of this round, and Due those and the ones that are known to follow.
	Planned int  `json:"planned"`
	Due     Load `json:"due"`
}

// Worker does the steps of the jobs of one archive.
type Worker struct {
	Archive store.Store
	// Glue, if set, holds the entry of the archive's Iceberg table.
	Glue catalog.Glue
	// Limits and MaxPlanUnits take the place of the defaults, if they are set.
	Limits       archive.Limits
	MaxPlanUnits int
}

// Handle does one step. Any step may be repeated. The error can quote a damaged
// item, so it must not reach the execution.
func (w *Worker) Handle(ctx context.Context, request Request) (Request, error) {
	job := folder(request.Job)
	if err := job.check(); err != nil {
		return Request{}, err
	}
	switch {
	case request.Step == StepPlan:
		next, err := w.plan(ctx, job, request.Round)
		return next, w.noteFailure(ctx, job.failure(), err)
	case request.Step == StepUnit && request.Unit != nil:
		err := w.runUnit(ctx, job, request.Round, *request.Unit)
		return Request{Job: request.Job}, w.noteFailure(ctx, job.unitFailure(request.Round, request.Unit.Number), err)
	case request.Step == StepFinish:
		return w.finish(ctx, job)
	}
	return Request{}, errors.New("the request names no step of a job")
}

// errEnded is the error of a step whose job has been stopped, or has ended, meanwhile.
var errEnded = errors.New("the job has ended")

// noteFailure stores the cause of a failure where the job's outcome can name it.
func (w *Worker) noteFailure(ctx context.Context, key string, failure error) error {
	if failure == nil || errors.Is(failure, errEnded) {
		return failure
	}
	return errors.Join(failure, put(ctx, w.Archive, key, []byte(failure.Error())))
}

func (w *Worker) open(ctx context.Context) (*archive.Archive, error) {
	a, err := archive.Open(ctx, w.Archive)
	if err != nil {
		return nil, err
	}
	iceberg.Attach(a, catalog.IcebergOf(a, w.Glue))
	a.Limits = cmp.Or(w.Limits, a.Limits)
	return a, a.MustExist(ctx)
}

func (w *Worker) openJob(ctx context.Context, job folder) (*archive.Archive, Task, error) {
	task, err := getJSON[Task](ctx, w.Archive, job.task())
	if errors.Is(err, store.ErrNotFound) {
		err = errEnded
	}
	if err != nil {
		return nil, task, err
	}
	a, err := w.open(ctx)
	return a, task, err
}

func (w *Worker) plan(ctx context.Context, job folder, round int) (Request, error) {
	finish := Request{Step: StepFinish, Job: string(job), Round: round}
	// Ending the command has deleted its progress, so a second try would not end the same way.
	_, _, err := w.Archive.Get(ctx, job.outcome())
	if !errors.Is(err, store.ErrNotFound) {
		return finish, err
	}
	next := Request{Step: StepPlan, Job: string(job), Round: round + 1}
	next.Bucket, next.Key = store.BucketAndKey(w.Archive, job.plan(round))
	// A second plan would have other units in other places, and the Map may have read the first.
	_, _, err = w.Archive.Get(ctx, job.plan(round))
	if !errors.Is(err, store.ErrNotFound) {
		return next, err
	}
	a, task, err := w.openJob(ctx, job)
	if err != nil {
		return Request{}, err
	}
	p := w.newPlanner(job, round)
	workCtx, cancel := leaveTimeForReceipt(ctx)
	defer cancel()
	outcome, err := p.run(workCtx, a, task)
	if err != nil {
		return Request{}, err
	}
	if len(p.units) == 0 {
		return finish, putJSON(ctx, w.Archive, job.outcome(), outcome)
	}
	return next, p.save(ctx)
}

func (w *Worker) runUnit(ctx context.Context, job folder, round int, place UnitPlace) error {
	key := job.receipt(round, place.Number)
	_, _, err := w.Archive.Get(ctx, key)
	if !errors.Is(err, store.ErrNotFound) {
		return err // an earlier try has done it, and only its reply was lost
	}
	a, task, err := w.openJob(ctx, job)
	if err != nil {
		return err
	}
	unit, err := w.readUnit(ctx, job.units(round), place)
	if err != nil {
		return err
	}
	workCtx, cancel := leaveTimeForReceipt(ctx)
	defer cancel()
	var result archive.Result
	err = a.KeepProgress(workCtx, func() (err error) {
		result, err = task.runUnit(workCtx, a, unit)
		return err
	})
	receipt := archive.NewReceipt(unit, result, err)
	if receipt.Ending == archive.Failed {
		return err
	}
	return w.putReceipt(ctx, key, receipt)
}

func (w *Worker) readUnit(ctx context.Context, key string, place UnitPlace) (archive.Unit, error) {
	if place.Offset < 0 || place.Bytes < 0 || place.Bytes > store.MaxReadBytes {
		return archive.Unit{}, errors.New("the request names no unit of the plan")
	}
	line := make([]byte, place.Bytes)
	if err := w.Archive.ReadAt(ctx, key, line, place.Offset); err != nil {
		return archive.Unit{}, err
	}
	var planned plannedUnit
	if err := json.Unmarshal(line, &planned); err != nil {
		return archive.Unit{}, fmt.Errorf("read %s: %w", w.Archive.URL(key), err)
	}
	return planned.Unit, nil
}

// putReceipt settles a race between two tries of a unit. The one that has done
// the work wins over one that found its inputs gone.
func (w *Worker) putReceipt(ctx context.Context, key string, receipt archive.Receipt) error {
	content, err := encode(receipt)
	if err != nil {
		return err
	}
	if receipt.Ending == archive.Done {
		return put(ctx, w.Archive, key, content)
	}
	err = w.Archive.Swap(ctx, key, content, "")
	if errors.Is(err, store.ErrChanged) {
		return nil
	}
	return err
}

func (w *Worker) finish(ctx context.Context, job folder) (Request, error) {
	outcome, err := getJSON[Outcome](ctx, w.Archive, job.outcome())
	if err != nil {
		return Request{}, err
	}
	return Request{Job: string(job), Failed: outcome.Error != ""}, job.cleanUp(ctx, w.Archive)
}

func leaveTimeForReceipt(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-min(receiptTime, time.Until(deadline)/10)))
}
