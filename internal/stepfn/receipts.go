package stepfn

import (
	"context"
	"fmt"
	"sync"

	"github.com/go-json-experiment/json"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/store"
)

const noReceipt = "it left no receipt, so its worker was killed, timed out, or never started: see the worker's log"

// minHopelessUnits is how many units a round must have for their failure to say something of the rest.
const minHopelessUnits = 20

// gather adds a receipt for each unit of a round to the journals. It trusts only
// what is stored: a unit without a receipt has failed, whatever the Map says.
func (p *planner) gather(ctx context.Context, round int) error {
	stored, err := readAll(ctx, p.store, p.job.receipts(round), p.job.failures(round))
	if err != nil {
		return err
	}
	number := 0
	var failed []archive.Receipt
	for planned, err := range getLines[plannedUnit](ctx, p.store, p.job.units(round)) {
		if err != nil {
			return err
		}
		key := p.job.receipt(round, number)
		receipt := archive.Receipt{Unit: planned.Unit, Ending: archive.Failed, Cause: noReceipt}
		if content, found := stored[key]; found {
			receipt = archive.Receipt{}
			if err := json.Unmarshal(content, &receipt); err != nil {
				return fmt.Errorf("read %s: %w", p.store.URL(key), err)
			}
		} else if cause, found := stored[p.job.unitFailure(round, number)]; found {
			receipt.Cause = string(cause)
		}
		if receipt.Ending != archive.Failed || !p.stopped {
			journal{planner: p, name: planned.Journal}.Append(archive.Event{Receipt: &receipt})
		}
		if receipt.Ending == archive.Failed {
			failed = append(failed, receipt)
		}
		number++
	}
	if len(failed) == number && number >= max(p.maxUnits, minHopelessUnits) {
		first := failed[0]
		p.hopeless = fmt.Errorf("all %d units of a round %w, so the job has left the rest. The first starts at %s: %s",
			number, archive.ErrUnitFailed, p.store.URL(first.Unit.Inputs[0].Key()), first.Cause)
	}
	return nil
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
