package verify

import (
	"bytes"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ledger"
	"ttlarchive/internal/store"
)

const fromEarlierLedger = "an earlier copy of the ledger"

// recoverLedger brings back a lost root, and the records of lost days.
func (r *repairer) recoverLedger(ctx context.Context) error {
	l := r.archive.Ledger()
	if l == nil {
		return nil
	}
	if !r.Write {
		l = l.Preview()
	}
	rootChanged, err := l.CatchUpRoot(ctx, r.sources)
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
	lost := slices.DeleteFunc(snapshot.SortedDays(), func(day format.Day) bool { return !snapshot.Day(day).Lost })
	if len(lost) == 0 {
		return nil
	}
	changed, err := l.CatchUp(ctx, r.sources, lost)
	if err != nil {
		return err
	}
	for _, day := range changed {
		if err := r.noteRecovered(ctx, day, l.Cached(day)); err != nil {
			return err
		}
	}
	return nil
}

func (r *repairer) noteRecovered(ctx context.Context, day format.Day, earlier *ledger.Day) error {
	r.repaired = append(r.repaired, Repaired{
		URL: r.archive.Store().URL(ledger.PartKey(day)), Day: &day, From: fromEarlierLedger,
	})
	if r.Write {
		return nil
	}
	// A preview has no recovered ledger to find the missing files in.
	listing, err := r.archive.List(ctx, format.OneDay(day))
	if err != nil {
		return err
	}
	stored := listing.Files()
	for _, entry := range earlier.Files {
		if !slices.ContainsFunc(stored, archive.FileOf(entry).Same) {
			r.wanted[entry.Name] = entry
		}
	}
	return nil
}

// missingMarkers returns the keys of the markers and tombstones that only a copy has.
func (r *repairer) missingMarkers(ctx context.Context) ([]string, error) {
	var missing []string
	for _, prefix := range []string{format.ErasurePrefix, format.TombstonePrefix} {
		known := map[string]bool{}
		for i, source := range slices.Concat([]store.Store{r.archive.Store()}, r.sources) {
			for object, err := range source.List(ctx, prefix) {
				if err != nil {
					return nil, err
				}
				key, _ := store.SplitVersionKey(object.Key)
				if i > 0 && !known[key] {
					missing = append(missing, key)
				}
				known[key] = true
			}
		}
	}
	return missing, nil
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
		if r.Write {
			if err := r.restoreObject(ctx, key, content); err != nil {
				return err
			}
		}
		r.note(key, 0, from)
	}
	return nil
}

func (r *repairer) restoreObject(ctx context.Context, key string, content []byte) error {
	if err := r.archive.Store().Create(ctx, key, bytes.NewReader(content)); err != nil {
		return err
	}
	day, isQuarantine := format.ParseQuarantineKey(key)
	if !isQuarantine || r.archive.Ledger() == nil {
		return nil
	}
	return r.archive.Ledger().Update(ctx, day, func(record *ledger.Day) error {
		record.Retention.Forget(key)
		return nil
	})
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
