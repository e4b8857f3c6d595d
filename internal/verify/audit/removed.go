package audit

import (
	"context"
	"path"
	"slices"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
)

// overlap is the most deletions that two counts can have in common.
func overlap(a, b ledger.Hours) (shared ledger.Hours) {
	for hour := range shared {
		shared[hour] = min(a[hour], b[hour])
	}
	return shared
}

// without takes b from a, as far as a goes.
func without(a, b ledger.Hours) (rest ledger.Hours) {
	for hour := range rest {
		rest[hour] = max(a[hour]-b[hour], 0)
	}
	return rest
}

// momentsOf returns the moment of each erasure in force, by the causes that it counts under.
func momentsOf(erasures *archive.Erasures) map[ledger.Cause]time.Time {
	moments := map[ledger.Cause]time.Time{}
	for _, key := range erasures.Keys() {
		moments[ledger.ErasedRow(key)] = erasures.Header(key).Moment
		moments[ledger.ErasedRecord(key)] = erasures.Header(key).Moment
	}
	return moments
}

// canReturn reports whether readers would see a removed row if it were stored again. No marker hides it then.
func (r *auditor) canReturn(cause ledger.Cause) bool {
	_, hidden := r.erasedAt[cause]
	return !hidden
}

func (r *auditor) mayHaveReturned(record *ledger.Day) bool {
	for cause, counts := range record.Removed {
		if counts[format.ReasonTTL] != nil && r.canReturn(cause) {
			return true
		}
	}
	return false
}

// countRemoved counts the deletions that were erased or dropped, and that readers do not see.
func (r *auditor) countRemoved(ctx context.Context, t *tally, c *census) error {
	// In format 1 nothing is stored under ledger/, so this counts only the hidden rows.
	removed, err := ledger.Open(r.archive.Store()).CountRemoved(ctx, t.day, c.record, &c.recounted)
	if err != nil {
		return err
	}
	for cause, counts := range removed {
		if cause == ledger.Superseded {
			continue
		}
		if !isErasedRecord(cause) { // an item that import skipped never was a row
			t.importedRemoved += importedOf(counts)
		}
		gone := without(counts.Of(format.ReasonTTL), c.returned[cause])
		if cause == ledger.Rewrite {
			t.dropped.Add(gone)
		} else {
			t.erased.Add(gone)
		}
	}
	return r.doubtUnknownRemovals(ctx, t, c.record)
}

// doubtUnknownRemovals looks for removals whose fingerprints are gone. Nothing tells
// whether those were stored or removed again.
func (r *auditor) doubtUnknownRemovals(ctx context.Context, t *tally, record *ledger.Day) error {
	removed, err := ledger.Open(r.archive.Store()).CountUnknown(ctx, t.day, record)
	if err != nil {
		return err
	}
	var unknown, visible ledger.Hours
	for cause, counts := range removed {
		lacking := counts.Of(format.ReasonTTL)
		unknown.Add(lacking)
		if r.canReturn(cause) {
			visible.Add(overlap(lacking, t.archived))
		}
	}
	others := visible
	for _, part := range []ledger.Hours{t.quarantined, t.erased, t.dropped} {
		others.Add(part)
	}
	t.doubtful = overlap(unknown, without(others, unknown))
	return nil
}

func isErasedRecord(cause ledger.Cause) bool {
	return cause == ledger.ErasedRecord(path.Dir(string(cause)))
}

// countExpired counts the files that retention has deleted. The ledger has only their numbers
// for each hour, so it cannot tell which of their deletions are counted elsewhere too.
func (r *auditor) countExpired(t *tally, record *ledger.Day) {
	if record.Retention == nil {
		return
	}
	files := slices.DeleteFunc(slices.Clone(record.Retention.Files), r.isListed)
	expired, doubtful := sumFiles(t.day, files, format.ReasonTTL)
	stored := t.archived
	stored.Add(t.quarantined)
	copies := overlap(expired, stored) // most likely, they were archived again
	t.storedAgain = copies.Total()
	t.expired = without(expired, copies)
	repeated := doubtful.Total() > 0 || deletedUnread(record.Retention)
	doubtful.Add(overlap(expired, r.removedAfterRetention(t, record, repeated)))
	t.doubtful.Add(overlap(doubtful, t.expired))

	// The maintainer has audited the day while its rows could be read.
	switch storedVerdict(record) {
	case Short:
		if len(files) > 1 || len(record.Removed) > 0 {
			t.knownMissing = record.Audit.Missing
		}
	case Complete:
		t.knownWhole = !hasLostRows(record) && !record.Lost
	default:
	}

	imported, twice := sumFiles(t.day, files, format.ReasonImported)
	t.importedRemoved += max(imported.Total()-twice.Total()-t.importedStored, 0)
}

// countThinned counts the rows that retention has taken from among others. Where more have been taken than the
// day was seen to lack, the rest have come back or were taken twice, unless new ones came late.
func countThinned(t *tally, record *ledger.Day) {
	thinning := record.Thinning
	if thinning == nil {
		return
	}
	elsewhere := t.archived
	elsewhere.Add(t.erased)
	elsewhere.Add(t.expired)
	dropped := thinning.Dropped.Of(format.ReasonTTL)
	gone := overlap(dropped, without(thinning.Peak.Of(format.ReasonTTL), elsewhere))
	t.mayBeNew = without(dropped, gone)
	t.storedAgain += t.mayBeNew.Total()
	t.expired.Add(gone)
	unpeaked := t.quarantined // any of these may be a copy of a row that is gone
	unpeaked.Add(t.dropped)
	t.doubtful.Add(overlap(gone, unpeaked))
	t.knownWhole = storedVerdict(record) == Complete && !hasLostRows(record) && !record.Lost

	lacking := importedOf(thinning.Peak) - t.importedStored - t.importedRemoved
	t.importedRemoved += min(importedOf(thinning.Dropped), max(lacking, 0))
}

// deletedUnread reports whether retention has deleted objects whose rows nobody had counted.
func deletedUnread(retention *ledger.Retention) bool {
	return len(retention.Quarantine) > 0 ||
		slices.ContainsFunc(retention.Files, func(entry ledger.File) bool { return entry.Counts == nil })
}

func storedVerdict(record *ledger.Day) Verdict {
	if record.Audit == nil {
		return Unknown
	}
	return Verdict(record.Audit.Verdict)
}

// sumFiles adds up the files' rows of one reason, and says how many may be in two of them.
func sumFiles(day format.Day, files []ledger.File, reason format.Reason) (sum, doubtful ledger.Hours) {
	for i, entry := range files {
		var others ledger.Hours
		for _, other := range files[:i] {
			if archive.MayShareRows(day, entry, other) {
				others.Add(other.Counts.Of(reason))
			}
		}
		sum.Add(entry.Counts.Of(reason))
		doubtful.Add(overlap(entry.Counts.Of(reason), others))
	}
	return sum, doubtful
}

// removedAfterRetention counts the removed deletions that may be in an expired file too. That leaves out
// those of an erasure that came first. The ledger knows when only if retention has deleted the day once.
func (r *auditor) removedAfterRetention(t *tally, record *ledger.Day, repeated bool) ledger.Hours {
	late := t.erased
	late.Add(t.dropped) // a dropped row may have returned before the day expired
	for cause, counts := range record.Removed {
		if moment, inForce := r.erasedAt[cause]; inForce && !repeated && !moment.After(record.Retention.At) {
			late = without(late, counts.Of(format.ReasonTTL))
		}
	}
	return late
}
