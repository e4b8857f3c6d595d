package archive

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"

	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
)

// A Delegate has other processes run the units of portable jobs, and keeps a
// journal of what came of them.
//
// With a delegate, a command is run again and again. Each time RunJob plays the
// journal back to the job, submits the units that are due next, and returns
// ErrDelegated. In the last run nothing is due, and so the command ends with the
// very result that it would have had on its own.
type Delegate interface {
	// Journal returns the journal of the command's next job. A job with the same
	// name as an earlier one has a journal of its own.
	Journal(job string) Journal
}

// Journal is the history of one call of RunJob.
type Journal interface {
	// Events yields the history so far, in order.
	Events(ctx context.Context) iter.Seq2[Event, error]
	// Append adds to the history.
	Append(Event)
	// Submit asks for units to be run. Their receipts will be events.
	Submit([]Unit)
}

// Event is an entry of a journal: the listing of a day, or the receipt of a unit.
type Event struct {
	Listed  *Day     `json:"listed,omitempty"`
	Receipt *Receipt `json:"receipt,omitempty"`
	// NoDays stands for the listings of a job that began with nothing to do.
	NoDays bool `json:"no_days,omitzero"`
}

// ErrDelegated means that a job waits for units that it has submitted to the delegate.
var ErrDelegated = errors.New("the job waits for its workers")

// ErrUnitFailed is in the error of a job that has done all it can, but for units that failed.
var ErrUnitFailed = errors.New("failed every try")

// maxNamedFailures keeps an error readable when a missing right fails every unit.
const maxNamedFailures = 20

// delegatedDay is a day as its journal leaves it.
type delegatedDay struct {
	DayResult
	relister relister
	// gone is why the day must be listed again, if it must.
	gone error
	// stuck means that an output was bad. That ends the work on a day.
	stuck bool
	// failed holds the keys of the inputs of units that failed every try.
	failed map[string]bool
}

// playback is the state of a job, built up from its journal.
type playback struct {
	archive  *Archive
	job      PortableJob
	days     map[format.Day]*delegatedDay
	failures []error
}

// delegateJob is RunJob for an archive that has a Delegate. The days count only in
// the first run. Later runs go by the journal, or new files would keep a job going for ever.
func (a *Archive) delegateJob(
	ctx context.Context, job PortableJob, days []Day, onDay func(DayResult),
) ([]DayResult, error) {
	journal := a.Delegate.Journal(job.Name())
	p := &playback{archive: a, job: job, days: map[format.Day]*delegatedDay{}}
	begun := false
	for event, err := range journal.Events(ctx) {
		begun = true
		if err == nil {
			err = p.play(event)
		}
		if err != nil {
			return nil, err
		}
	}
	if !begun && len(days) == 0 {
		journal.Append(Event{NoDays: true})
	}
	if !begun {
		for _, day := range days {
			journal.Append(Event{Listed: &day})
			p.begin(day)
		}
	}

	order := slices.Sorted(maps.Keys(p.days))
	results := make([]DayResult, len(order))
	waiting := false
	// A plan has a limit. Days from all over the calendar write to different parts of the ledger.
	for _, i := range rand.Perm(len(order)) {
		day := p.days[order[i]]
		if err := day.relistIfDue(ctx, journal); err != nil {
			return nil, err
		}
		units := day.plan(job)
		journal.Submit(units)
		waiting = waiting || len(units) > 0
		results[i] = day.DayResult
		if onDay != nil {
			onDay(day.DayResult)
		}
	}
	if waiting {
		return results, ErrDelegated
	}
	return results, p.failure()
}

func (p *playback) begin(day Day) {
	p.days[day.Day] = &delegatedDay{
		DayResult: newDayResult(day),
		relister:  relister{archive: p.archive},
		failed:    map[string]bool{},
	}
}

func (p *playback) play(event Event) error {
	switch {
	case event.NoDays:
		return nil
	case event.Listed != nil && p.days[event.Listed.Day] == nil:
		p.begin(*event.Listed)
		return nil
	case event.Listed != nil:
		day := p.days[event.Listed.Day]
		gone := day.gone
		day.gone = nil
		return day.relister.update(&day.Day, event.Listed.Files, gone)
	case event.Receipt != nil && p.days[event.Receipt.Unit.Day] != nil:
		p.playReceipt(*event.Receipt)
		return nil
	}
	return errors.New("a part of the job's journal is missing: run the command again")
}

func (p *playback) playReceipt(receipt Receipt) {
	unit := receipt.Unit
	day := p.days[unit.Day]
	day.apply(receipt.Result)
	p.job.Record(receipt)
	switch receipt.Ending {
	case Done:
	case InputGone:
		day.Relisted = true
		day.gone = errors.New(receipt.Cause)
	case BadOutput:
		day.stuck = true
	case Failed:
		for _, input := range unit.Inputs {
			day.failed[input.Key()] = true
		}
		p.failures = append(p.failures, fmt.Errorf("the unit %q of %v, which starts at %s, %w: %s",
			unit.Kind, unit.Day, p.archive.store.URL(unit.Inputs[0].Key()), ErrUnitFailed, receipt.Cause))
	}
}

func (p *playback) failure() error {
	if more := len(p.failures) - maxNamedFailures; more > 0 {
		return errors.Join(append(p.failures[:maxNamedFailures], fmt.Errorf("and %d more like those", more))...)
	}
	return errors.Join(p.failures...)
}

func (d *delegatedDay) relistIfDue(ctx context.Context, journal Journal) error {
	if d.gone == nil {
		return nil
	}
	if err := d.relister.relist(ctx, &d.Day, d.gone); err != nil {
		return err
	}
	journal.Append(Event{Listed: new(d.Day)})
	return nil
}

// plan returns the units that are due, and notes whether the day is finished.
func (d *delegatedDay) plan(job Job) []Unit {
	if d.stuck {
		return nil
	}
	day := d.usable()
	day.Files = Pick(day.Files, func(file File) bool { return !d.failed[file.Key()] })
	units := job.Plan(day)
	d.Finished = len(units) == 0 && len(d.failed) == 0
	return units
}

// PrepareUnit reads what a process needs to run one unit of another's job. It reads
// no progress, which grows with the archive, so rows are tested against every marker.
func (a *Archive) PrepareUnit(ctx context.Context, unit Unit) (*Erasures, error) {
	if l := a.Ledger(); l != nil {
		if _, err := l.ReadDay(ctx, unit.Day); err != nil {
			return nil, err
		}
	}
	set, err := a.loadMarkers(ctx)
	return &Erasures{Set: set, Files: NewProgress[marker.Checked](), Versions: NewProgress[marker.Checked]()}, err
}
