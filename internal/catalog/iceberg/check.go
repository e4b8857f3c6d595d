package iceberg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

const repairAdvice = "ttlarchive verify --repair --yes writes the table anew"

// witness has an entry while the archive has a table. It lies outside the table's location, which DROP TABLE may empty.
func (t *Table) witness() state.Table[bool] {
	return state.NewTable[bool](t.archive.State, "iceberg", "")
}

var (
	errForeign = errors.New("another engine has written it, and may have copied rows into it. Engines must only " +
		"read the Iceberg table: take that right away, and delete the object")
	errGone    = errors.New("the Iceberg table needs it, and it is missing: " + repairAdvice)
	errChanged = errors.New("this part of the Iceberg table is damaged or was edited: " + repairAdvice)
)

// Check implements archive.Table. Damage counts only if the head has stayed the same meanwhile.
func (t *Table) Check(ctx context.Context) (damage, foreign []*store.Problem, _ error) {
	var checked *head
	for {
		h, err := t.readHead(ctx)
		damaged := errors.Is(err, errDamagedHead)
		if err != nil && !damaged {
			return nil, nil, err
		}
		if damage != nil && h.state() == checked.state() {
			return damage, foreign, nil
		}
		checked = h
		damage, foreign, err = t.check(ctx, h, damaged)
		if err != nil || damage == nil {
			return nil, foreign, err
		}
	}
}

// state differs for two heads that Check would judge differently.
func (h *head) state() string {
	if h == nil {
		return ""
	}
	return fmt.Sprint(h.UUID, h.Metadata, h.Removing)
}

func (t *Table) check(ctx context.Context, h *head, headDamaged bool) (damage, foreign []*store.Problem, _ error) {
	listed := map[string]store.Object{}
	for object, err := range t.store.List(ctx, format.IcebergPrefix) {
		if err != nil {
			return nil, nil, err
		}
		_, _, ours := parseKey(object.Key)
		if ours {
			listed[object.Key] = object
		} else if object.Key != headKey && !store.IsScaffolding(object) {
			foreign = append(foreign, t.problem(object.Key, errForeign))
		}
	}
	switch {
	case headDamaged:
		return []*store.Problem{t.problem(headKey, errDamagedHead)}, foreign, nil
	case h == nil:
		damage, err := t.checkWithoutHead(ctx, len(listed) > 0)
		return damage, foreign, err
	case h.Removing || h.Metadata == "": // the next compaction makes the table
		return nil, foreign, nil
	}
	damage, err := t.checkObjects(ctx, h, listed)
	if err != nil {
		return nil, nil, err
	}
	err = t.checkEntry(ctx, h)
	if problem, changed := errors.AsType[*store.Problem](err); changed {
		return append(damage, problem), foreign, nil
	}
	return damage, foreign, err
}

// checkWithoutHead tells a table that was thrown away from one that is yet to be made.
func (t *Table) checkWithoutHead(ctx context.Context, existed bool) ([]*store.Problem, error) {
	if !existed {
		if err := t.archive.State.Load(ctx, state.NoDay); err != nil {
			return nil, err
		}
		existed, _ = t.witness().Get(state.NoDay, "")
	}
	if !existed && t.catalog != nil {
		location, err := t.catalog.Location(ctx)
		if _, noEntry := errors.AsType[*store.Problem](err); err != nil && !noEntry {
			return nil, err
		}
		existed = location != ""
	}
	if !existed {
		return nil, nil
	}
	s, err := archive.LoadSettings(ctx, t.store) // it may just have been turned off
	if err != nil || !s.Iceberg {
		return nil, err
	}
	return []*store.Problem{t.problem(headKey, errGone)}, nil
}

func (t *Table) problem(key string, cause error) *store.Problem {
	return &store.Problem{URL: t.store.URL(key), Cause: cause}
}

// checkObjects compares the snapshot's objects with the hashes in their names.
func (t *Table) checkObjects(ctx context.Context, h *head, listed map[string]store.Object) ([]*store.Problem, error) {
	var problems []*store.Problem
	var present []store.Object
	for _, key := range h.currentKeys() {
		if object, found := listed[key]; found {
			present = append(present, object)
		} else {
			problems = append(problems, t.problem(key, errGone))
		}
	}
	var mu sync.Mutex
	err := store.ReadEach(ctx, t.store, present, func(_ context.Context, content store.Content) error {
		if _, hash, _ := parseKey(content.Key); content.Err == nil && hash != format.HashOf(content.Bytes) {
			mu.Lock()
			defer mu.Unlock()
			problems = append(problems, t.problem(content.Key, errChanged))
		}
		return content.Err
	})
	return problems, err
}

// checkEntry returns a *store.Problem if the catalog's entry is gone, or names another's metadata.
func (t *Table) checkEntry(ctx context.Context, h *head) error {
	if t.catalog == nil || !h.Registered {
		return nil
	}
	location, err := t.catalog.Location(ctx)
	if err != nil || location == "" {
		return err
	}
	// The entry follows the head, so it may be a little behind.
	key := strings.TrimPrefix(location, h.Root)
	lags := slices.ContainsFunc(h.Replaced, func(r replaced) bool { return slices.Contains(r.Keys, key) })
	if key == h.Metadata || lags {
		return nil
	}
	return &store.Problem{URL: location, Cause: fmt.Errorf("the Iceberg table in Glue points at it, so someone "+
		"else has changed the table, and it may show other rows than the archive: %s", repairAdvice)}
}
