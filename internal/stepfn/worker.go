package stepfn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/catalog/iceberg"
	"ttlarchive/internal/job"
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
	Planned int      `json:"planned"`
	Due     job.Load `json:"due"`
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
	dir := folder(request.Job)
	if err := dir.check(); err != nil {
		return Request{}, err
	}
	switch {
	case request.Step == StepPlan:
		next, err := w.plan(ctx, dir, request.Round)
		return next, w.noteFailure(ctx, dir.failure(), err)
	case request.Step == StepUnit && request.Unit != nil:
		err := w.runUnit(ctx, dir, request.Round, *request.Unit)
		return Request{Job: request.Job}, w.noteFailure(ctx, dir.unitFailure(request.Round, request.Unit.Number), err)
	case request.Step == StepFinish:
		return w.finish(ctx, dir)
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
	return errors.Join(failure, overwrite(ctx, w.Archive, key, []byte(failure.Error())))
}

func (w *Worker) open(ctx context.Context) (*archive.Archive, error) {
	a, err := archive.Open(ctx, w.Archive, iceberg.InGlue(w.Glue), archive.WithLimits(w.Limits))
	if err != nil {
		return nil, err
	}
	return a, a.MustExist(ctx)
}

func (w *Worker) openJob(ctx context.Context, dir folder) (*archive.Archive, Task, error) {
	task, err := getJSON[Task](ctx, w.Archive, dir.task())
	if errors.Is(err, store.ErrNotFound) {
		err = errEnded
	}
	if err != nil {
		return nil, task, err
	}
	a, err := w.open(ctx)
	return a, task, err
}

func (w *Worker) runUnit(ctx context.Context, dir folder, round int, place UnitPlace) error {
	key := dir.receipt(round, place.Number)
	_, _, err := w.Archive.Get(ctx, key)
	if !errors.Is(err, store.ErrNotFound) {
		return err // an earlier try has done it, and only its reply was lost
	}
	a, task, err := w.openJob(ctx, dir)
	if err != nil {
		return err
	}
	if err := task.refusal(a); err != nil {
		return err
	}
	order, err := w.readOrder(ctx, dir.units(round), place)
	if err != nil {
		return err
	}
	workCtx, cancel := leaveTimeForReceipt(ctx)
	defer cancel()
	rounds, err := task.rounds(workCtx, a)
	if err != nil {
		return err
	}
	receipt, err := rounds.Do(workCtx, order)
	if err != nil {
		return err
	}
	content, err := encode(receipt)
	if err != nil {
		return err
	}
	// Of two tries at once, the one that has done the work wins over one that found its inputs gone.
	err = w.Archive.Swap(ctx, key, content, "")
	switch {
	case !errors.Is(err, store.ErrChanged):
		return err
	case receipt.Ending == job.Done:
		return overwrite(ctx, w.Archive, key, content)
	}
	return nil
}

func (w *Worker) readOrder(ctx context.Context, key string, place UnitPlace) (order job.Order, _ error) {
	if place.Offset < 0 || place.Bytes < 0 || place.Bytes > store.MaxReadBytes {
		return order, errors.New("the request names no unit of the plan")
	}
	line := make([]byte, place.Bytes)
	if err := w.Archive.ReadAt(ctx, key, line, place.Offset); err != nil {
		return order, err
	}
	if err := json.Unmarshal(line, &order); err != nil {
		return order, fmt.Errorf("read %s: %w", w.Archive.URL(key), err)
	}
	return order, nil
}

func (w *Worker) finish(ctx context.Context, dir folder) (Request, error) {
	outcome, err := getJSON[Outcome](ctx, w.Archive, dir.outcome())
	if err != nil {
		return Request{}, err
	}
	return Request{Job: string(dir), Failed: outcome.Error != ""}, dir.cleanUp(ctx, w.Archive)
}

func leaveTimeForReceipt(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-min(receiptTime, time.Until(deadline)/10)))
}
