package stepfn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/store"
)

// planner is the archive.Delegate of one round.
type planner struct {
	store    store.Store
	job      folder
	round    int
	maxUnits int
	// stopped means that the job was stopped, so a unit without a receipt has not failed.
	stopped bool

	calls map[string]int             // of Journal, by the job's name
	added map[string][]archive.Event // in this round, by journal
	units []plannedUnit
	// due counts all the units that were submitted, also those that wait for a later round.
	due Load
	// hopeless is set if all the units of the last round have failed, and the round was full.
	hopeless error
}

// plannedUnit is a line of units.jsonl.
type plannedUnit struct {
	// Journal is where its receipt belongs.
	Journal string       `json:"journal"`
	Unit    archive.Unit `json:"unit"`
}

func (w *Worker) newPlanner(job folder, round int) *planner {
	return &planner{
		store:    w.Archive,
		job:      job,
		round:    round,
		maxUnits: cmp.Or(w.MaxPlanUnits, maxPlanUnits),
		calls:    map[string]int{},
		added:    map[string][]archive.Event{},
	}
}

// Journal implements archive.Delegate.
func (p *planner) Journal(job string) archive.Journal {
	p.calls[job]++
	return journal{planner: p, name: fmt.Sprintf("%s-%d", job, p.calls[job])}
}

type journal struct {
	*planner
	name string
}

// Events implements archive.Journal.
func (j journal) Events(ctx context.Context) iter.Seq2[archive.Event, error] {
	return func(yield func(archive.Event, error) bool) {
		parts, err := j.earlierParts(ctx)
		if err != nil {
			yield(archive.Event{}, err)
			return
		}
		for _, part := range parts {
			for event, err := range getLines[archive.Event](ctx, j.store, part.Key) {
				if !yield(event, err) {
					return
				}
			}
		}
		for _, event := range j.added[j.name] {
			if !yield(event, nil) {
				return
			}
		}
	}
}

// earlierParts leaves out what a failed try of this round has stored.
func (j journal) earlierParts(ctx context.Context) ([]store.Object, error) {
	if j.round == 0 {
		return nil, nil
	}
	parts, err := store.Collect(j.store.List(ctx, j.job.journals(j.name)))
	thisRound := j.job.journal(j.name, j.round)
	return slices.DeleteFunc(parts, func(part store.Object) bool { return part.Key >= thisRound }), err
}

// Append implements archive.Journal.
func (j journal) Append(event archive.Event) { j.added[j.name] = append(j.added[j.name], event) }

// Submit implements archive.Journal.
func (j journal) Submit(units []archive.Unit) {
	for _, unit := range units {
		j.due.add(unit)
		if len(j.units) < j.maxUnits {
			j.units = append(j.units, plannedUnit{Journal: j.name, Unit: unit})
		}
	}
}

// run takes in the last round's receipts, and runs the task's command. If units
// are left over, the outcome means nothing yet.
func (p *planner) run(ctx context.Context, a *archive.Archive, task Task) (Outcome, error) {
	if p.round > 0 {
		if err := p.gather(ctx, p.round-1); err != nil {
			return Outcome{}, err
		}
	}
	a.Delegate = p
	if l := a.Ledger(); l != nil {
		l.OmitCounts()
	}
	outcome, err := task.run(ctx, a, p.job)
	// A compaction goes on to its sweep after a merge has failed, and reports only the failure.
	waiting := errors.Is(err, archive.ErrDelegated) || errors.Is(err, archive.ErrUnitFailed) && len(p.units) > 0
	if waiting && p.hopeless == nil {
		return Outcome{}, nil
	}
	if waiting {
		err = p.hopeless
	}
	p.units = nil
	if errors.Is(err, archive.ErrUnitFailed) || errors.Is(err, errSettingsChanged) {
		outcome.Error = err.Error() // planning again would end the same way
		return outcome, nil
	}
	return outcome, err
}

// save stores the round's events, its status and, last of all, its plan.
func (p *planner) save(ctx context.Context) error {
	for name, events := range p.added {
		content, _, err := encodeLines(events)
		if err != nil {
			return err
		}
		if err := put(ctx, p.store, p.job.journal(name, p.round), content); err != nil {
			return err
		}
	}
	content, offsets, err := encodeLines(p.units)
	if err != nil {
		return err
	}
	if err := put(ctx, p.store, p.job.units(p.round), content); err != nil {
		return err
	}
	status := Status{Round: p.round, Planned: len(p.units), Due: p.due}
	if err := putJSON(ctx, p.store, p.job.status(), status); err != nil {
		return err
	}
	// A unit can name more files than a state's input can hold, so an item only points at it.
	items := make([]Request, len(p.units))
	for i := range items {
		place := &UnitPlace{Number: i, Offset: offsets[i], Bytes: offsets[i+1] - offsets[i]}
		items[i] = Request{Step: StepUnit, Job: string(p.job), Round: p.round, Unit: place}
	}
	// The Map starts its items in order, and the units of one month all write one part of the ledger.
	rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return putJSON(ctx, p.store, p.job.plan(p.round), items)
}
