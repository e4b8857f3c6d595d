package archive

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

// This file has every delete of an object that holds rows or records. The linter allows no other.

// deleteFiles deletes objects of one day that the ledger no longer lists. It publishes
// first, so that the table's snapshot never names a deleted file.
func (a *Archive) deleteFiles(ctx context.Context, day format.Day, holds *HoldCheck, keys ...string) error {
	if err := a.Publish(ctx, day); err != nil {
		return err
	}
	if holds == nil {
		return a.remove(ctx, a.store, keys...)
	}
	for some := range slices.Chunk(keys, keysPerCheck) {
		err := holds.Do(ctx, func(ctx context.Context) error { return a.remove(ctx, a.store, some...) })
		if err != nil {
			return err
		}
	}
	return nil
}

// keysPerCheck is what S3 deletes in one request, and so well within HoldDelay.
const keysPerCheck = 1000

func (a *Archive) remove(ctx context.Context, from store.Store, keys ...string) error {
	if err := from.Delete(ctx, keys...); err != nil {
		return err
	}
	a.advance()
	return nil
}

// Expire deletes the listed data files and quarantine objects of a day, if the rule lets retention
// do so by both retentionDays and archive.json. The ledger records what goes, so that the day
// is not taken for lost, and can be brought back. A day that a hold reaches stays, and is thinned instead.
func (a *Archive) Expire(
	ctx context.Context, day format.Day, listed []store.Object, retentionDays int, today format.Day,
) (deleted int, _ error) {
	s, err := LoadSettings(ctx, a.store) // the owner may just have lengthened the retention to save this very day
	if err != nil || !rule.Expires(day, today, retentionDays, s.Retention().Longest()) {
		return 0, err
	}
	if err := a.MustHaveLedger(); err != nil {
		return 0, err
	}
	holds, err := a.ListHolds(ctx)
	if err := cmp.Or(err, a.MustHaveHolds(holds)); err != nil || holds.Reach(day) {
		return 0, err
	}
	var keys, quarantine []string
	var files []ledger.File
	for _, object := range listed {
		keys = append(keys, object.Key)
		if strings.HasPrefix(object.Key, format.QuarantinePrefix) {
			quarantine = append(quarantine, object.Key)
		} else {
			files = append(files, ledger.File{Name: object.Key, Size: object.Size})
		}
	}
	l := a.Ledger()
	err = l.Update(ctx, day, func(record *ledger.Day) error {
		for _, file := range record.Files { // merged since the listing
			if !slices.Contains(keys, file.Name) {
				keys = append(keys, file.Name)
			}
		}
		record.Expire(files, quarantine, time.Now().UTC())
		return nil
	})
	if err != nil {
		return 0, err
	}
	if err := a.deleteFiles(ctx, day, a.CheckHolds(holds.IDs()), keys...); err != nil {
		return 0, err
	}
	err = l.Update(ctx, day, func(record *ledger.Day) error {
		record.FinishExpiry()
		return nil
	})
	if err != nil {
		return 0, err
	}
	return len(listed), nil
}

// Dropped is what an object of stream records holds that is stored nowhere else.
type Dropped struct {
	// Tombstones and Removals are of the records that are erased. Either may be nil.
	Tombstones *marker.Tombstones
	Removals   *ledger.Removals
	// By is set if these settings have left out records or attributes.
	By *settings.Settings
	// Holds is set if a new hold would have kept any of it.
	Holds *HoldCheck
}

// DeleteRecords deletes a quarantine object or a failure object, or a version of one. The caller
// has stored all of its records elsewhere, but for those that are dropped.
func (a *Archive) DeleteRecords(ctx context.Context, from store.Store, key string, dropped Dropped) error {
	if dropped.By != nil {
		if err := a.ConfirmSettings(ctx, dropped.By); err != nil {
			return err
		}
	}
	if dropped.Tombstones != nil {
		if err := dropped.Tombstones.Put(ctx, a.store); err != nil {
			return err
		}
	}
	if dropped.Removals != nil {
		if err := a.RecordRemovals(ctx, dropped.Removals); err != nil {
			return err
		}
	}
	return dropped.Holds.Do(ctx, func(ctx context.Context) error { return a.remove(ctx, from, key) })
}

// DestroyVersion deletes a noncurrent version of a data file for good. First it keeps the rows that
// could still be brought back as a version of their own, which ends when this one would have.
func (a *Archive) DestroyVersion(ctx context.Context, version File, erasures *Erasures) error {
	versions := a.Versions()
	decisions, err := a.decisions(ctx, version.Day)
	if err != nil {
		return err
	}
	request := Replacement{Day: version.Day, Inputs: []File{version}, Erasures: erasures}
	r, err := a.newReplacer(request, versions, decisions)
	if err != nil {
		return err
	}
	r.outputs.inPlaceOf = &version.Object
	r.keeps = func(_ *format.Row, verdict *rule.Verdict) bool {
		verdict.Without = nil // it is the last copy of those attributes too
		return !verdict.Drop.Final()
	}
	result, err := r.run(ctx, func(ctx context.Context, _ []File) error {
		return r.commit(ctx, func(record *ledger.Day) error {
			if _, expired := record.Retention.File(version.Name()); expired {
				record.ReplaceExpired([]string{version.Name()}, r.outputs.entries, time.Now().UTC())
				record.FinishExpiry()
			}
			if _, listed := record.File(version.Name()); listed && r.rows == 0 { // nothing of it is missed now
				return replaceIn(record, []string{version.Name()}, nil)
			}
			return nil
		})
	})
	if _, listed := decisions.Record.File(version.Name()); listed && err == nil {
		err = a.Publish(ctx, version.Day)
	}
	if err := cmp.Or(err, result.Problems.first()); err != nil {
		return fmt.Errorf("keep the other rows of %s: %w", versions.store.URL(version.Key()), err)
	}
	return a.remove(ctx, versions.store, version.Key())
}

// DestroyAbsorbed is DestroyVersion for one whose rows the caller has seen to be accounted for, by
// rule.Absorbed or by a sound file of the same name. It reads nothing.
func (a *Archive) DestroyAbsorbed(ctx context.Context, version File) error {
	return a.remove(ctx, a.Versions().store, version.Key())
}
