package job

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
)

// Rounds is a job for processes that share nothing but the archive. One plans a round, others
// do a task each, and the next plans again from their receipts. No round looks at an earlier one.
type Rounds interface {
	// Plan takes the Position of the last round, which is nil before the first, and the receipts of its
	// tasks. It returns up to limit tasks.
	Plan(ctx context.Context, position jsontext.Value, receipts []Receipt, limit int) (Round, error)
	// Do does one task. Its error means that the task has failed, and may be tried again.
	Do(ctx context.Context, order Order) (Receipt, error)
}

// Round is what Plan returns. Without Orders, the job has ended.
type Round struct {
	Position jsontext.Value
	Orders   []Order
	// Due counts the Orders, and the tasks that are known to follow.
	Due Load
	// Report is the job's report so far, and Failure describes the tasks that have failed.
	Report  jsontext.Value
	Failure error
}

// Order is a task of one of the job's phases.
type Order struct {
	Phase int `json:"phase"`
	Task
}

// Load is an amount of work.
type Load struct {
	Tasks int   `json:"units"`
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
}

// Receipt is what came of an Order.
type Receipt struct {
	// Order is not stored with the receipt: the planner has it.
	Order Order `json:"-"`
	outcome
	Report   jsontext.Value `json:"report,omitzero"`
	Progress []state.Change `json:"progress,omitempty"`
}

// FailedReceipt stands in for the receipt of an order that has failed every try.
func FailedReceipt(order Order, cause string) Receipt {
	return Receipt{Order: order, outcome: outcome{Ending: Failed, Cause: cause}}
}

// InRounds returns a job as Rounds.
func InRounds[R any, P Report[R]](job Job[R]) Rounds {
	return &rounds[R, P]{driver: driver[R, P]{job: job, position: position[R]{Report: job.Start}}}
}

type rounds[R any, P Report[R]] struct{ driver[R, P] }

// lenient lets through an error's text, which can quote a damaged file.
var lenient = jsontext.AllowInvalidUTF8(true)

func (r *rounds[R, P]) Do(ctx context.Context, order Order) (Receipt, error) {
	if order.Phase < 0 || order.Phase >= len(r.job.Phases) || r.job.Phases[order.Phase].Run == nil {
		return Receipt{}, errors.New("the task belongs to no phase of the job")
	}
	a := r.job.Archive
	result, err := r.job.Phases[order.Phase].Run(ctx, order.Task)
	receipt := Receipt{Order: order, outcome: outcomeOf(result, err), Progress: a.State.TakeUnsaved()}
	if receipt.Ending == Failed {
		return receipt, err
	}
	if err := a.SaveProgress(ctx); err != nil { // what is left is the ledger's
		return receipt, err
	}
	receipt.Report, err = json.Marshal(result.Report, lenient)
	return receipt, err
}

func (r *rounds[R, P]) Plan(
	ctx context.Context, last jsontext.Value, receipts []Receipt, limit int,
) (round Round, err error) {
	if last != nil {
		r.position = position[R]{}
		if err := json.Unmarshal(last, &r.position); err != nil {
			return Round{}, fmt.Errorf("read how far the job has come: %w", err)
		}
	}
	if err := r.takeIn(receipts); err != nil {
		return Round{}, err
	}
	err = r.job.keepProgress(ctx, func() error {
		for {
			phase, err := r.advance(ctx)
			if phase == nil {
				return err
			}
			round.Orders, round.Due, err = r.planPhase(ctx, phase, limit)
			if err != nil || len(round.Orders) > 0 {
				return err
			}
			r.leavePhase()
		}
	})
	if err != nil {
		return Round{}, err
	}
	round.Failure = r.failure()
	if round.Report, err = json.Marshal(r.Report, lenient); err != nil {
		return Round{}, err
	}
	round.Position, err = json.Marshal(r.position, lenient)
	return round, err
}

// maxNamedFailures keeps an error readable when a missing right fails every task.
const maxNamedFailures = 20

func (r *rounds[R, P]) takeIn(receipts []Receipt) error {
	days := make(map[format.Day]*Day, len(r.Active))
	for _, day := range r.Active {
		days[day.Day] = day
	}
	for _, receipt := range receipts {
		task := receipt.Order.Task
		if days[task.Day] == nil {
			return errors.New("a receipt belongs to no day of the job: run the command again")
		}
		days[task.Day].record(task, receipt.outcome)
		r.job.Archive.State.Apply(receipt.Progress...)
		if receipt.Ending == Failed {
			r.noteFailure(task, receipt.Cause)
			continue
		}
		var report R
		if err := json.Unmarshal(receipt.Report, &report); err != nil {
			return fmt.Errorf("read the report of a task: %w", err)
		}
		r.addReport(report)
	}
	return nil
}

func (r *rounds[R, P]) noteFailure(task Task, cause string) {
	r.FailureCount++
	if len(r.Failures) < maxNamedFailures {
		r.Failures = append(r.Failures, fmt.Sprintf("the unit %q of %v, which starts at %s, failed every try: %s",
			task.Kind, task.Day, r.job.Archive.Store().URL(task.Files[0].Key()), cause))
	}
}

func (r *rounds[R, P]) failure() error {
	lines := r.Failures
	if more := r.FailureCount - len(lines); more > 0 {
		lines = append(slices.Clip(lines), fmt.Sprintf("and %d more like those", more))
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New(strings.Join(lines, "\n"))
}

// planPhase returns the next orders of a phase, or none once it is done with every day.
func (r *rounds[R, P]) planPhase(ctx context.Context, phase *Phase[R], limit int) (orders []Order, due Load, _ error) {
	waiting, err := r.listWaiting(ctx, phase)
	if err != nil {
		return nil, due, err
	}
	// Days from all over the calendar write to different parts of the ledger.
	rand.Shuffle(len(waiting), func(i, j int) { waiting[i], waiting[j] = waiting[j], waiting[i] })
	begun := len(r.Active)
	days := slices.Concat(r.Active, waiting)
	r.Active = nil
	r.Waiting = nil
	for i, day := range days {
		if err := r.refill(ctx, phase, day); err != nil {
			return nil, due, err
		}
		for _, task := range day.Queue {
			due.Tasks++
			due.Files += len(task.Files)
			due.Bytes += archive.SizeOf(task.Files)
		}
		taken := min(len(day.Queue), limit-len(orders))
		switch {
		case len(day.Queue) == 0:
			r.endDay(phase, day)
		case taken == 0 && i >= begun:
			r.Waiting = append(r.Waiting, day.Day)
		default:
			r.Active = append(r.Active, day)
		}
		for _, task := range day.Queue[:taken] {
			orders = append(orders, Order{Phase: r.Phase, Task: task})
		}
		day.Queue = day.Queue[taken:]
	}
	return orders, due, nil
}

// listWaiting returns the days that have had no task yet. Those are fixed
// when the phase begins, or new days would keep a job going for ever.
func (r *rounds[R, P]) listWaiting(ctx context.Context, phase *Phase[R]) (waiting []*Day, _ error) {
	days := r.job.Days
	if r.Listed {
		left := slices.Clone(r.Waiting)
		for _, day := range r.Active {
			left = append(left, day.Day)
		}
		days = format.Days{From: new(slices.Min(left)), To: new(slices.Max(left))}
	}
	listed, err := phase.List(ctx, days, &r.Report)
	slices.Sort(r.Waiting)
	for _, day := range listed {
		if _, isWaiting := slices.BinarySearch(r.Waiting, day.Day); isWaiting || !r.Listed {
			waiting = append(waiting, newDay(day))
		}
	}
	r.Listed = true
	return waiting, err
}
