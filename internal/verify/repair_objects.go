package verify

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// This file brings back the records of the decisions: the settings, the ledger and the markers.

const fromEarlierLedger = "an earlier copy of the ledger"

// recoverSettings brings back a lost archive.json, and opens the archive with it.
func (r *repairer) recoverSettings(ctx context.Context) error {
	if r.archive.Manifest.Stored() {
		return nil
	}
	content, from, err := archive.NewestSettings(ctx, r.sources[0])
	if err == nil && content == nil && r.Replica != nil {
		if err := r.checkLineage(ctx); err != nil {
			return err
		}
		r.trustsReplica = true
		content, from, err = archive.NewestSettings(ctx, r.sources[1:]...)
	}
	if err != nil || content == nil {
		return err
	}
	s := r.archive.Unlocked()
	err = store.Update(ctx, s, format.ManifestKey, func([]byte) ([]byte, error) { return content, nil })
	if err != nil {
		return err
	}
	r.note(format.ManifestKey, 0, from)
	return r.reopen(ctx, s)
}

// recoverLedger takes in what earlier versions of the ledger know and the current one does not. A
// replica's ledger serves only where ours is lost: the replica may have been compacted on its own.
func (r *repairer) recoverLedger(ctx context.Context) error {
	l := r.archive.Ledger()
	if !r.archive.HasLedger() {
		return nil
	}
	if err := r.catchUp(ctx, r.sources[:1], func(*ledger.Day) bool { return true }); err != nil {
		return err
	}
	snapshot, err := l.Read(ctx, r.Days)
	if err != nil || r.Replica == nil {
		return err
	}
	isLost := func(record *ledger.Day) bool { return record.Lost }
	if !snapshot.RootLost && !slices.ContainsFunc(slices.Collect(maps.Values(snapshot.Days)), isLost) {
		return nil
	}
	r.trustsReplica = r.trustsReplica || snapshot.RootLost
	return r.catchUp(ctx, r.sources[1:], isLost)
}

func (r *repairer) catchUp(ctx context.Context, sources []store.Store, isDue func(*ledger.Day) bool) error {
	l := r.archive.Ledger()
	rootChanged, err := l.CatchUpRoot(ctx, sources)
	if err != nil {
		return err
	}
	if rootChanged {
		r.note(format.LedgerRootKey, 0, fromEarlierLedger)
	}
	snapshot, err := l.Read(ctx, r.Days)
	if err != nil {
		return err
	}
	days := slices.DeleteFunc(snapshot.SortedDays(), func(day format.Day) bool { return !isDue(snapshot.Day(day)) })
	changed, err := l.CatchUp(ctx, sources, days)
	for _, day := range changed {
		url := r.archive.Store().URL(ledger.PartKey(day))
		r.repaired = append(r.repaired, Repaired{URL: url, Day: &day, From: fromEarlierLedger})
	}
	return err
}

func (r *repairer) recoverLedgerObjects(ctx context.Context, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	mended, err := r.archive.Ledger().RecoverObjects(ctx, keys, r.sources)
	for _, key := range mended {
		r.note(key, 0, fromEarlierLedger)
	}
	return err
}

// recoverMarkers brings back the markers and tombstones that only a copy has, unless their deletion is final.
func (r *repairer) recoverMarkers(ctx context.Context) error {
	register, err := r.archive.Ledger().Erasures(ctx)
	if err != nil {
		return err
	}
	holds, err := r.archive.Holds(ctx)
	if err != nil {
		return err
	}
	if err := r.bringBackObjects(ctx, holds.Lost()); err != nil { // a damaged one is stored, and so not found below
		return err
	}
	for _, prefix := range decisionPrefixes(r.archive) {
		copies, err := markersIn(ctx, r.archive, prefix, r.sources...)
		if err != nil {
			return err
		}
		stored, err := keysIn(ctx, prefix, r.archive.Store())
		if err != nil {
			return err
		}
		missing := slices.DeleteFunc(copies, func(key string) bool {
			_, isStored := slices.BinarySearch(stored, key)
			return isStored || !register[key].Deleted.IsZero()
		})
		if err := r.bringBackObjects(ctx, missing); err != nil {
			return err
		}
	}
	return nil
}

// bringBackObjects restores markers, tombstones and quarantine objects. Like a
// data file, each is named by the hash of its content.
func (r *repairer) bringBackObjects(ctx context.Context, keys []string) error {
	for _, key := range keys {
		content, from, err := r.soundCopyOf(ctx, key)
		if err != nil {
			return err
		}
		if from == "" {
			continue
		}
		if err := r.archive.Store().Create(ctx, key, bytes.NewReader(content)); err != nil {
			return err
		}
		r.note(key, 0, from)
	}
	return nil
}

// soundCopyOf returns a copy that matches the hash in key, and its URL, or "" if there is none.
func (r *repairer) soundCopyOf(ctx context.Context, key string) (content []byte, from string, _ error) {
	for _, source := range r.sources {
		objects, err := store.Collect(source.List(ctx, key))
		if err != nil {
			return nil, "", err
		}
		for _, object := range objects {
			content, _, err := source.Get(ctx, object.Key)
			if err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, store.ErrUnreadable) {
				return nil, "", err
			}
			if err == nil && format.HashOf(content) == strings.TrimSuffix(path.Base(key), ".json") {
				return content, source.URL(object.Key), nil
			}
		}
	}
	return nil, "", nil
}
