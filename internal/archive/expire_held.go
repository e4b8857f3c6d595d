package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/filter"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream"
)

// heldExpiry is retention on a day that a hold reaches. The held rows and records move to current objects of
// their own, which no lifecycle rule ends. What cannot be read cannot be tested, and so stays.
type heldExpiry struct {
	archive   *Archive
	decisions *rule.Day
	// allHeld has the files that need no other look while the holds are the same.
	allHeld state.Table[bool]
	deleted int
}

// expireUnheld returns how many of the listed objects it has deleted.
func (a *Archive) expireUnheld(ctx context.Context, day format.Day, listed []store.Object) (int, error) {
	decisions, err := a.decisions(ctx, day)
	if err != nil {
		return 0, err
	}
	if err := cmp.Or(a.MustHaveHolds(decisions.Holds), a.State.Load(ctx, day)); err != nil {
		return 0, err
	}
	e := &heldExpiry{archive: a, decisions: decisions}
	e.allHeld = state.NewTable[bool](a.State, "held", decisions.Holds.Digest())
	var files []File
	for _, object := range listed {
		name, isData := format.ParseDataKey(object.Key)
		if isData {
			files = append(files, File{Object: object, DataName: name})
		} else if err := e.expireRecords(ctx, object.Key); err != nil {
			return e.deleted, err
		}
	}
	err = e.expireFiles(ctx, files)
	return e.deleted, err
}

var errNotHeld = errors.New("the file has a row that is not held")

// isDue reports whether a file has a row that may go.
func (e *heldExpiry) isDue(ctx context.Context, file File) (bool, error) {
	if _, known := e.allHeld.Get(file.Day, file.Name()); known {
		return false, nil
	}
	err := e.archive.Visit(ctx, file, ReadOptions{}, func(c *query.Candidate) error {
		if !e.decisions.Holds.Keep(c) {
			return errNotHeld
		}
		return nil
	})
	switch {
	case errors.Is(err, errNotHeld):
		return true, nil
	case err == nil:
		e.allHeld.Set(file.Day, file.Name(), true)
	case IsDamage(err), errors.Is(err, store.ErrNotFound):
		return false, nil
	}
	return false, err
}

func (e *heldExpiry) expireFiles(ctx context.Context, files []File) error {
	var due []File
	for _, file := range files {
		isDue, err := e.isDue(ctx, file)
		if err != nil {
			return err
		}
		if isDue {
			due = append(due, file)
		}
	}
	for len(due) > 0 {
		result, err := e.replace(ctx, due[:min(len(due), e.archive.Limits.UnitFiles)])
		if errors.Is(err, store.ErrNotFound) { // the next run lists the day again
			return nil
		}
		if err != nil {
			return err
		}
		e.deleted += len(result.Removed)
		due = Pick(due, func(file File) bool {
			return !slices.ContainsFunc(result.Removed, file.Same) && result.Problems[file.Key()] == nil
		})
	}
	return nil
}

// replace stores the held rows of some files anew, and then expires the files.
func (e *heldExpiry) replace(ctx context.Context, inputs []File) (Result, error) {
	a := e.archive
	erasures, err := a.Erasures(ctx)
	if err != nil {
		return Result{}, err
	}
	r, err := a.newReplacer(Replacement{Day: e.decisions.Day, Inputs: inputs, Erasures: erasures}, a, e.decisions)
	if err != nil {
		return Result{}, err
	}
	r.expiring = true
	return r.run(ctx, func(ctx context.Context, taken []File) error {
		var going []ledger.File
		for _, file := range taken {
			going = append(going, ledger.File{Name: file.Name(), Size: file.Size})
		}
		err := r.commit(ctx, func(record *ledger.Day) error {
			if err := replaceIn(record, nil, r.outputs.entries); err != nil {
				return err
			}
			record.ExpireSome(going, nil, time.Now().UTC())
			return nil
		})
		if err != nil {
			return err
		}
		return a.finishExpiry(ctx, r.Day, r.holds, Names(taken)...)
	})
}

// expireRecords stores the held records of a quarantine object anew, and then expires the object.
func (e *heldExpiry) expireRecords(ctx context.Context, key string) error {
	a, day := e.archive, e.decisions.Day
	content, _, err := a.store.Get(ctx, key)
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrUnreadable) {
		return nil
	}
	if err != nil {
		return err
	}
	_, entries, damage := ingest.ReadQuarantine(key, content)
	held := HeldRecords(e.decisions.Holds, e.decisions.Settings, entries)
	if damage != nil || len(held) == len(entries) {
		return nil //nolint:nilerr // verify reports it
	}
	if len(held) > 0 {
		content = format.EncodeQuarantine(held)
		if err := a.store.Create(ctx, format.QuarantineKey(day, content), bytes.NewReader(content)); err != nil {
			return err
		}
	}
	err = a.Ledger().Update(ctx, day, func(record *ledger.Day) error {
		record.ExpireSome(nil, []string{key}, time.Now().UTC())
		return nil
	})
	if err == nil {
		err = a.finishExpiry(ctx, day, a.CheckHolds(e.decisions.Holds.IDs()), key)
	}
	if err == nil {
		e.deleted++
	}
	return err
}

// HeldRecords returns the quarantined records that a hold selects, or cannot test.
func HeldRecords(holds *marker.Holds, s *settings.Settings, entries []format.Quarantined) (held []format.Quarantined) {
	builder := ingest.NewBuilder(s)
	var candidate query.Candidate
	for _, entry := range entries {
		record := ingest.Restore(new(stream.Record), entry)
		row := builder.Identify(record)
		if builder.Guessed() {
			row.PK = nil
		}
		if holds.Keep(candidate.Decoded(row, filter.OfRecord(record))) {
			held = append(held, entry)
		}
	}
	return held
}
