package archive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

// HoldDelay is how long a listing of the holds allows a delete. Once a hold is that old, every job obeys it.
const HoldDelay = 30 * time.Second

// ErrHoldsChanged stops what was decided without a hold that has been placed since.
var ErrHoldsChanged = errors.New("a hold has been placed since this began, so nothing more was removed: run it again")

// ErrHoldLost is the problem of a hold that is in force, and missing or damaged.
var ErrHoldLost = fmt.Errorf("%w or damaged, so every row counts as held, and retention has stopped: "+
	"ttlarchive verify --repair restores it. Without a copy, place the hold again, and release this one", ErrMissing)

// Holds lists the holds. There are none before format 3, so that costs most archives nothing.
func (a *Archive) Holds(ctx context.Context) (*marker.Holds, error) {
	return a.holdsFor(ctx, a.markers.Load())
}

func (a *Archive) holdsFor(ctx context.Context, markers *marker.Set) (*marker.Holds, error) {
	mayHaveAny := a.Manifest.Format == format.LatestVersion || !a.Manifest.Stored() && a.HasLedger() ||
		a.holds.Load() != nil || markers.NamedHolds() != nil
	if !mayHaveAny {
		return nil, nil
	}
	return a.listHolds(ctx, markers)
}

// ListHolds is Holds for whoever must also see the first, which may have come since the archive was opened.
func (a *Archive) ListHolds(ctx context.Context) (*marker.Holds, error) {
	return a.listHolds(ctx, a.markers.Load())
}

func (a *Archive) listHolds(ctx context.Context, markers *marker.Set) (*marker.Holds, error) {
	expected := map[string]time.Time{}
	for _, id := range markers.NamedHolds() {
		expected[id] = time.Time{}
	}
	register, err := a.Ledger().Erasures(ctx) // first, since a hold is stored before it is registered
	if err != nil {
		return nil, err
	}
	for key, entry := range register {
		if strings.HasPrefix(key, format.HoldPrefix) {
			expected[marker.IDOf(key)] = entry.Deleted
		}
	}
	holds, err := marker.LoadHolds(ctx, a.store, expected, a.holds.Load())
	if err == nil && holds != nil {
		a.holds.Store(holds)
	}
	return holds, err
}

// PlaceHold stores a hold, unless the same one is in force. Its rows are safe once HoldDelay has passed.
func (a *Archive) PlaceHold(ctx context.Context, selector *query.Selector, reference string) (*marker.Hold, error) {
	if err := a.RaiseToFormat3(ctx); err != nil {
		return nil, err
	}
	holds, err := a.ListHolds(ctx)
	if err != nil {
		return nil, err
	}
	hold, err := holds.New(selector, a.Manifest.Salt, time.Now(), reference)
	if err != nil {
		return nil, err
	}
	if err := hold.Put(ctx, a.store); err != nil {
		return nil, err
	}
	return hold, a.Ledger().Register(ctx, []string{hold.Key()}) // so that its loss is noticed
}

// MustHaveHolds returns a problem if a hold in force is missing or damaged.
func (a *Archive) MustHaveHolds(holds *marker.Holds) error {
	if lost := a.lostHolds(holds); lost != nil {
		return lost[0]
	}
	return nil
}

func (a *Archive) lostHolds(holds *marker.Holds) (problems []*store.Problem) {
	for _, key := range holds.Lost() {
		problems = append(problems, &store.Problem{URL: a.store.URL(key), Cause: ErrHoldLost})
	}
	return problems
}

// HoldCheck confirms that there are no holds but those under which a removal was decided.
type HoldCheck struct {
	archive *Archive
	known   []string
	listed  time.Time
}

// CheckHolds returns the check for a decision that knew the holds with some ids.
func (a *Archive) CheckHolds(known []string) *HoldCheck { return &HoldCheck{archive: a, known: known} }

// Confirm lists the holds, unless it has just done so. A nil check has nothing to confirm.
func (h *HoldCheck) Confirm(ctx context.Context) error {
	if h == nil || time.Since(h.listed) < HoldDelay/10 {
		return nil
	}
	began := time.Now()
	objects, err := store.Collect(h.archive.store.List(ctx, format.HoldPrefix))
	if err != nil {
		return err
	}
	isNew := func(id string) bool { return !slices.Contains(h.known, id) }
	if slices.ContainsFunc(objects, func(object store.Object) bool { return isNew(marker.IDOf(object.Key)) }) {
		holds, err := h.archive.ListHolds(ctx) // it may have been released
		if err != nil {
			return err
		}
		if slices.ContainsFunc(holds.IDs(), isNew) {
			return ErrHoldsChanged
		}
	}
	h.listed = began
	return nil
}

// Do confirms, and then gives a removal until that listing is too old.
func (h *HoldCheck) Do(ctx context.Context, remove func(context.Context) error) error {
	if h == nil {
		return remove(ctx)
	}
	if err := h.Confirm(ctx); err != nil {
		return err
	}
	limited, cancel := context.WithDeadline(ctx, h.listed.Add(HoldDelay))
	defer cancel()
	err := limited.Err()
	if err == nil {
		err = remove(limited)
	}
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%s took over %v, in which a hold may have been placed: run this again",
			h.archive.store.URL(""), HoldDelay)
	}
	return err
}
