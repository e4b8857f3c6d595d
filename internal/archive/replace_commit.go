package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// This file ends a replacement: the checks before its delete, and what the ledger and the progress record.

// replaceInputs commits the outputs, and deletes the inputs.
func (r *replacer) replaceInputs(ctx context.Context, inputs []File) error {
	if r.lossy.Load() {
		if err := r.archive.ConfirmSettings(ctx, r.decisions.Settings); err != nil {
			return err
		}
	}
	retire := r.retire
	if r.expired.Rows > 0 {
		if err := r.archive.confirmRetention(ctx, r.decisions.Settings); err != nil {
			return err
		}
		listing, err := r.archive.List(ctx, format.OneDay(r.Day))
		if err != nil {
			return err
		}
		retire = func(record *ledger.Day, inputs []File) error {
			return r.retireThinned(record, inputs, Names(listing.Files()))
		}
	}
	if err := r.holdCheck().Confirm(ctx); err != nil {
		return err
	}
	err := r.commit(ctx, func(record *ledger.Day) error { return retire(record, inputs) })
	if err != nil {
		return err
	}
	return r.archive.deleteFiles(ctx, r.Day, r.holdCheck(), Names(inputs)...)
}

// holdCheck is nil if no hold could object. An erasure outranks every hold that is newer.
func (r *replacer) holdCheck() *HoldCheck {
	if r.from == r.archive && (r.lossy.Load() || r.holdable.Load()) {
		return r.holds
	}
	return nil
}

// commit counts the removals in the ledger, and makes a change to the day's record with them.
func (r *replacer) commit(ctx context.Context, change func(*ledger.Day) error) error {
	l := r.archive.Ledger()
	removed, err := l.StoreRemovals(ctx, r.Day, &r.removals)
	if err != nil {
		return err
	}
	err = l.Update(ctx, r.Day, func(record *ledger.Day) error {
		record.SetRemoved(removed)
		return change(record)
	})
	if errors.Is(err, ledger.ErrNameUsed) {
		return fmt.Errorf("%w: %w", err, store.ErrNotFound) // so that the day is planned again
	}
	return err
}

// retire lists the outputs in the place of the inputs, and records what the settings have taken.
func (r *replacer) retire(record *ledger.Day, inputs []File) error {
	if err := replaceIn(record, Names(inputs), r.outputs.entries); err != nil || !r.lossy.Load() {
		return err
	}
	record.NoteLossy()
	rewrite := cmp.Or(record.Rewrite, &ledger.Rewritten{FilterRevision: r.decisions.FilterRevision})
	rewrite.At = time.Now().UTC()
	if r.Confirmed {
		rewrite.FilterRevision = r.decisions.FilterRevision
		rewrite.Excluded = nil
		for _, path := range r.decisions.Settings.Exclude {
			rewrite.Excluded = append(rewrite.Excluded, path.String())
		}
	}
	record.Rewrite = rewrite
	return nil
}

// retireThinned is retire for inputs of which retention has dropped rows. Stored names the day's current files.
func (r *replacer) retireThinned(record *ledger.Day, inputs []File, stored []string) error {
	// An input may have been replaced meanwhile, or have expired unread before a repair fetched it.
	uncounted := slices.ContainsFunc(inputs, func(file File) bool { return !record.HasCounted(file.Name()) })
	_, hadExpired := record.Retention.File(inputs[0].Name())
	if err := r.retire(record, inputs); err != nil {
		return err
	}
	// A missing file was not compared with the inputs, and may have had the same rows.
	isMissing := func(file ledger.File) bool { return !slices.Contains(stored, file.Name) }
	others := slices.DeleteFunc(slices.Clone(record.Files), isMissing)
	if hadExpired { // the current files may hold copies of its rows, as of those that a hold has kept
		others = slices.Concat(r.outputs.entries, record.Retention.Files)
	}
	by := thinnedBy(r.decisions.Settings)
	if uncounted {
		record.ThinUncounted(by)
	} else {
		record.ThinRows(by, r.expired.Counts, others)
	}
	return nil
}

// replaceIn is Day.Replace, but never calls a day lossless whose earlier merges may not have been.
func replaceIn(record *ledger.Day, inputs []string, outputs []ledger.File) error {
	if rule.MayHideRewrite(record) {
		defer record.NoteLossy()
	}
	return record.Replace(inputs, outputs)
}

// noteChecked records that the outputs hold no erased row, and what the inputs hold, which are versions now.
func (r *replacer) noteChecked(change Change) {
	if r.waiting.Load() { // they are due again after the release
		return
	}
	var all marker.Tally
	for _, file := range change.Removed {
		tally := r.input(file).tally
		all.Add(tally)
		r.Erasures.Files.Forget(file.Day, file.Name())
		if tally.Changed() == 0 {
			tally.Lives = r.lives
			r.Erasures.Versions.NoteClean(file.Day, file.Name(), tally)
		}
	}
	all.Lives = r.lives
	for _, file := range change.Added {
		r.Erasures.Files.NoteClean(file.Day, file.Name(), all)
	}
}
