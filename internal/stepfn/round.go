package stepfn

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/job"
	"ttlarchive/internal/store"
)

// storedRound is a round's units.jsonl: a line with the head, and then one for each order.
type storedRound struct {
	head   roundHead
	orders []job.Order
	places []UnitPlace
}

type roundHead struct {
	Position jsontext.Value `json:"position"`
	Due      job.Load       `json:"due"`
}

// plan stores a round and its plan, or else the job's outcome. A second try
// goes by what the first has stored, since the Map may have read that.
func (w *Worker) plan(ctx context.Context, dir folder, number int) (Request, error) {
	finish := Request{Step: StepFinish, Job: string(dir), Round: number}
	if _, _, err := w.Archive.Get(ctx, dir.outcome()); !errors.Is(err, store.ErrNotFound) {
		return finish, err
	}
	round, err := w.readRound(ctx, dir, number)
	if errors.Is(err, store.ErrNotFound) {
		var outcome *Outcome
		if outcome, err = w.storeRound(ctx, dir, number); err == nil && outcome != nil {
			return finish, putJSON(ctx, putOnce, w.Archive, dir.outcome(), outcome)
		}
		if err == nil {
			round, err = w.readRound(ctx, dir, number)
		}
	}
	if err != nil {
		return Request{}, err
	}
	status := Status{Round: number, Planned: len(round.orders), Due: round.head.Due}
	if err := putJSON(ctx, overwrite, w.Archive, dir.status(), status); err != nil {
		return Request{}, err
	}
	// A unit can name more files than a state's input can hold, so an item only points at it.
	items := make([]Request, len(round.places))
	for i := range items {
		items[i] = Request{Step: StepUnit, Job: string(dir), Round: number, Unit: &round.places[i]}
	}
	// The Map starts its items in order, and the units of one month all write one part of the ledger.
	rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	next := Request{Step: StepPlan, Job: string(dir), Round: number + 1}
	next.Bucket, next.Key = store.BucketAndKey(w.Archive, dir.plan(number))
	return next, putJSON(ctx, putOnce, w.Archive, dir.plan(number), items)
}

// storeRound plans a round, and stores it. If no unit is due, it returns the job's outcome instead.
func (w *Worker) storeRound(ctx context.Context, dir folder, number int) (*Outcome, error) {
	a, task, err := w.openJob(ctx, dir)
	if err != nil {
		return nil, err
	}
	var last storedRound
	var receipts []job.Receipt
	if number > 0 && task.refusal(a) == nil {
		if last, receipts, err = w.readReceipts(ctx, dir, number-1); err != nil {
			return nil, err
		}
	}
	workCtx, cancel := leaveTimeForReceipt(ctx)
	defer cancel()
	round, outcome, err := w.planRound(workCtx, a, task, last.head.Position, receipts)
	if err != nil || outcome != nil {
		return outcome, err
	}
	content, err := encode(roundHead{Position: round.Position, Due: round.Due})
	if err != nil {
		return nil, err
	}
	for _, order := range round.Orders {
		line, err := encode(order)
		if err != nil {
			return nil, err
		}
		content = append(append(content, '\n'), line...)
	}
	return nil, putOnce(ctx, w.Archive, dir.units(number), content)
}

// planRound returns the next round, or else the job's outcome.
func (w *Worker) planRound(
	ctx context.Context, a *archive.Archive, task Task, position jsontext.Value, receipts []job.Receipt,
) (round job.Round, _ *Outcome, _ error) {
	failure := task.refusal(a)
	if failure == nil {
		a.Ledger().OmitCounts()
		rounds, err := task.rounds(ctx, a)
		if err != nil {
			return round, nil, err
		}
		limit := cmp.Or(w.MaxPlanUnits, maxPlanUnits)
		if round, err = rounds.Plan(ctx, position, receipts, limit); err != nil {
			return round, nil, err
		}
		failure = round.Failure
		if len(round.Orders) > 0 {
			if failure = w.hopeless(receipts, limit); failure == nil {
				return round, nil, nil
			}
		}
	}
	outcome, err := task.outcome(round.Report, failure)
	return round, &outcome, err
}

// minHopelessUnits is how many units a round must have for their failure to say something of the rest.
const minHopelessUnits = 20

// hopeless returns an error if a round was full, and all of its units have failed.
func (w *Worker) hopeless(receipts []job.Receipt, limit int) error {
	hasWorked := func(receipt job.Receipt) bool { return receipt.Ending != job.Failed }
	if len(receipts) < max(limit, minHopelessUnits) || slices.ContainsFunc(receipts, hasWorked) {
		return nil
	}
	first := receipts[0]
	return fmt.Errorf("all %d units of a round failed every try, so the job has left the rest. "+
		"The first starts at %s: %s", len(receipts), w.Archive.URL(first.Order.Files[0].Key()), first.Cause)
}

func (w *Worker) readRound(ctx context.Context, dir folder, number int) (round storedRound, _ error) {
	key := dir.units(number)
	content, _, err := w.Archive.Get(ctx, key)
	if err != nil {
		return round, err
	}
	var offset int64
	for line := range bytes.Lines(content) {
		if offset == 0 {
			err = json.Unmarshal(line, &round.head)
		} else {
			place := UnitPlace{Number: len(round.orders), Offset: offset, Bytes: int64(len(line))}
			round.places = append(round.places, place)
			round.orders = append(round.orders, job.Order{})
			err = json.Unmarshal(line, &round.orders[len(round.orders)-1])
		}
		if err != nil {
			return round, fmt.Errorf("read %s: %w", w.Archive.URL(key), err)
		}
		offset += int64(len(line))
	}
	return round, nil
}

const noReceipt = "it left no receipt, so its worker was killed, timed out, or never started: see the worker's log"

// readReceipts returns a round, and a receipt for each of its units. It trusts only
// what is stored: a unit without a receipt has failed, whatever the Map says.
func (w *Worker) readReceipts(ctx context.Context, dir folder, number int) (storedRound, []job.Receipt, error) {
	round, err := w.readRound(ctx, dir, number)
	if err != nil {
		return round, nil, err
	}
	stored, err := readAll(ctx, w.Archive, dir.receipts(number), dir.failures(number))
	if err != nil {
		return round, nil, err
	}
	receipts := make([]job.Receipt, len(round.orders))
	for i, order := range round.orders {
		key := dir.receipt(number, i)
		if stored[key] == nil {
			receipts[i] = job.FailedReceipt(order, cmp.Or(string(stored[dir.unitFailure(number, i)]), noReceipt))
			continue
		}
		if err := json.Unmarshal(stored[key], &receipts[i]); err != nil {
			return round, nil, fmt.Errorf("read %s: %w", w.Archive.URL(key), err)
		}
		receipts[i].Order = order
	}
	return round, receipts, nil
}

// readAll returns the content of the objects under some prefixes, by key.
func readAll(ctx context.Context, s store.Store, prefixes ...string) (map[string][]byte, error) {
	var objects []store.Object
	for _, prefix := range prefixes {
		listed, err := store.Collect(s.List(ctx, prefix))
		if err != nil {
			return nil, err
		}
		objects = append(objects, listed...)
	}
	var mu sync.Mutex
	contents := map[string][]byte{}
	return contents, store.ReadEach(ctx, s, objects, func(_ context.Context, content store.Content) error {
		mu.Lock()
		defer mu.Unlock()
		contents[content.Key] = content.Bytes
		return content.Err
	})
}
