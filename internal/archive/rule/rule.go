// Package rule decides what may go. Nothing else does: every merge, erasure, retention
// and repair asks it about each row, and deletes a file only once its rows are accounted for.
//
// A row is accounted for if a current file holds it as fully as the rule demands, or if
// the rule drops it. The rule takes a row, or a part of one, only for a decision that is on record:
//
//	Decision     Recorded in                                  Undone by
//	Erasure      a marker or a tombstone                      nothing
//	Redaction    a marker or a tombstone                      nothing; the row stays without its paths
//	Superseded   the ledger                                   nothing; a better row is stored
//	Retention    the ledger, and settings that still say so   correcting the setting
//	Rewrite      the ledger, and settings that still say so   correcting them, and asking
//
// A hold wins over all of them, but for an erasure that came before it.
//
// A setting alone drops nothing that is stored. Where the record is missing, the row stays.
// The package reads and writes nothing: its caller hands it the records.
package rule

import (
	"context"
	"slices"
	"time"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
)

// Decision is a kind of cause for which a row goes.
type Decision uint8

// The decisions.
const (
	None Decision = iota
	Erasure
	Superseded
	Retention
	Rewrite
)

// Final reports whether nothing can undo the decision, so that the row's last copy may be destroyed.
func (d Decision) Final() bool { return d == Erasure || d == Superseded }

// Verdict is what becomes of a row. The zero Verdict keeps it whole.
type Verdict struct {
	// Held means that a hold keeps the row from a decision.
	Held bool
	// Drop is the decision that drops it.
	Drop Decision
	// Period is the number of days that the row has outlived, if thinning drops it.
	Period int
	// Without holds the paths to take out of a row that stays.
	Without []item.Path
	// Redact holds those that erasures take out for good, also of a row that is dropped but may come back.
	Redact []item.Path
	// Undoable is a decision that once dropped the row, and that the settings no longer back.
	Undoable Decision
	// Finding is what the erasures say of it.
	Finding marker.Finding
	// Count is the cause under which the ledger counts a row that is dropped now, if it does.
	Count ledger.Cause
}

// Day is what is on record about the rows of one day.
type Day struct {
	Day, Today format.Day
	// Settings and FilterRevision are those of archive.json.
	Settings       *settings.Settings
	FilterRevision int64
	Record         *ledger.Day
	// Holds, Removed and Superseded may be nil.
	Holds      *marker.Holds
	Removed    *ledger.Removed
	Superseded func(*format.Row) ledger.Verdict
}

// Source is the object in which a row was found.
type Source struct {
	// Name is its key in the archive, and Stored when it was written.
	Name   string
	Stored time.Time
	// Erasures tests its rows. It is nil if no erasure can cover any.
	Erasures marker.Test
	// Deleted means that it is no current object, but a version or a replica of one.
	Deleted bool
	// Confirmed means that the user has just confirmed a rewrite of it.
	Confirmed bool
	// Thinning is the retention that the maintainer was given, if it is applying that to the rows.
	Thinning *settings.Retention
}

// Rule judges the rows of one source. It may be used concurrently.
type Rule struct {
	day    *Day
	source Source

	// expired and rewritten say whether such a decision was made about this source.
	expired, rewritten bool
	thinnings          []pastThinning
	// mustExist means that it was current after the last rewrite, which so has no say over it.
	mustExist bool
	retired   bool
	// gone means that it is deleted, and not missed.
	gone    bool
	without []item.Path
}

// For returns the rule for the rows of a source.
func (d *Day) For(source Source) *Rule {
	record := d.Record
	_, listed := record.File(source.Name)
	_, deletedByRetention := record.Retention.File(source.Name)
	r := &Rule{day: d, source: source, mustExist: listed || deletedByRetention, retired: record.IsRetired(source.Name)}
	// A replica's times are its own, so a name in the ledger counts for more.
	predates := func(decided time.Time) bool { return r.retired || !source.Stored.After(decided) }
	r.gone = source.Deleted && !listed
	if r.gone {
		// An archive of format 1 had no ledger in which retention could have said so.
		r.expired = d.isExpired() || record.Retention != nil && (deletedByRetention || predates(record.Retention.At))
		r.thinnings = d.thinningsOf(predates)
	}
	r.rewritten = record.Rewrite != nil && !r.mustExist && predates(record.Rewrite.At)
	switch {
	case source.Confirmed:
		r.without = d.Settings.Exclude
	case r.rewritten:
		r.without = overlaps(parsePaths(record.Rewrite.Excluded), d.Settings.Exclude)
	}
	return r
}

// Judge says what becomes of a row.
func (r *Rule) Judge(ctx context.Context, c *query.Candidate) (Verdict, error) {
	v, err := r.decide(ctx, c)
	v.Held = v.Finding.Waiting != nil
	if err != nil || !r.yieldsToHold(v) || !r.day.Holds.Keep(c) {
		return v, err
	}
	held := Verdict{Held: true, Redact: v.Redact, Finding: v.Finding}
	if r.gone { // it comes back as it would if the retention were corrected
		removedBy, _ := r.day.Removed.CauseOf(c.Row)
		held = r.byRewrite(c, removedBy, held)
	}
	return held, nil
}

// yieldsToHold reports whether a hold would change a verdict. The markers have heeded the holds already. Of
// what has gone, a hold calls back only what retention took, since the bucket will soon end its last copy.
func (r *Rule) yieldsToHold(v Verdict) bool {
	if r.gone {
		return v.Drop == Retention && r.day.Holds.Lost() == nil
	}
	return v.Drop != Erasure && (v.Drop != None || v.Without != nil)
}

// decide is Judge without the holds.
func (r *Rule) decide(ctx context.Context, c *query.Candidate) (v Verdict, err error) {
	if r.source.Erasures != nil {
		v.Finding, err = r.source.Erasures(ctx, c)
	}
	if err != nil {
		return v, err
	}
	v.Redact = v.Finding.Without
	removedBy, _ := r.day.Removed.CauseOf(c.Row)
	switch {
	case v.Finding.Outcome == marker.Erased:
		v.Drop = Erasure
		v.Count = ledger.ErasedRow(v.Finding.By.Key())
	case r.source.Deleted && isErasure(removedBy): // its marker is gone, and a repair must not undo it
		v.Drop = Erasure
	case r.isSuperseded(c.Row, removedBy):
		v.Drop = Superseded
		v.Count = ledger.Superseded
	case r.thins(c):
		v.Drop = Retention
		v.Period = r.day.Settings.Retention().DaysOf(c)
	case r.undoable(c, removedBy) != None && r.day.isDue(c): // after a rewrite, retention may have found no file
		v.Drop = Retention
	default:
		v = r.byRewrite(c, removedBy, v)
	}
	return v, nil
}

// byRewrite completes the verdict on a row that no other decision drops.
func (r *Rule) byRewrite(c *query.Candidate, removedBy ledger.Cause, v Verdict) Verdict {
	if r.isRewriteInForce(removedBy) && c.Row.Item != nil && !r.day.Settings.Filter.Keeps(c) {
		return Verdict{Drop: Rewrite, Count: ledger.Rewrite, Redact: v.Redact, Finding: v.Finding}
	}
	v.Without = r.without
	v.Undoable = r.undoable(c, removedBy)
	if v.Undoable == Rewrite { // it is stored anew, so the exclusions govern it as they do any new row
		v.Without = r.day.Settings.Exclude
	}
	return v
}

func isErasure(cause ledger.Cause) bool {
	return cause != "" && cause != ledger.Rewrite && cause != ledger.Superseded
}

// isSuperseded reports whether a row with another identity stands for an imported row's deletion. The
// ledger names the copy that was current then. Its verdict holds for the earlier copies too.
func (r *Rule) isSuperseded(row *format.Row, removedBy ledger.Cause) bool {
	evidence := r.day.evidenceOf(row)
	isEarlierCopy := r.source.Deleted || r.retired || evidence == ledger.Outdated
	return evidence == ledger.Outranked || removedBy == ledger.Superseded && isEarlierCopy
}

// isRewriteInForce reports whether Only and Skip have a say over a row.
func (r *Rule) isRewriteInForce(removedBy ledger.Cause) bool {
	switch {
	case r.source.Confirmed:
		return true
	case removedBy != ledger.Rewrite:
		return false
	}
	// Once the filter has changed, a row that is stored again needs a new confirmation.
	return r.day.RewriteStands() || r.source.Deleted && r.mayBeRewritten()
}

// mayBeRewritten is true as well where the time of a rewrite is not on record.
func (r *Rule) mayBeRewritten() bool { return r.rewritten || r.day.Record.Rewrite == nil }

func (r *Rule) undoable(c *query.Candidate, removedBy ledger.Cause) Decision {
	switch {
	case !r.source.Deleted:
		return None
	case removedBy == ledger.Rewrite && !r.mustExist && r.mayBeRewritten():
		return Rewrite
	case r.expired || r.wasThinned(c):
		return Retention
	}
	return None
}

// KeepsAll reports whether Judge would keep each row whole, so that nobody need ask.
func (r *Rule) KeepsAll() bool {
	if r.source.Thinning != nil || r.expired || r.gone && r.day.Settings.RetentionRules != nil {
		return false
	}
	noRecords := r.day.Removed == nil && r.day.Superseded == nil
	return noRecords && r.source.Erasures == nil && !r.source.Confirmed && r.without == nil
}

// UndoableAttributes is the decision that explains why a current row lacks attributes that the source has.
func (r *Rule) UndoableAttributes() Decision {
	if r.rewritten || !r.mustExist && MayHideRewrite(r.day.Record) {
		return Rewrite
	}
	return None
}

// MayHideRewrite reports whether a day has merges of which the ledger does not say what they took out.
// Earlier releases recorded the rows that a rewrite dropped, but not the attributes.
func MayHideRewrite(record *ledger.Day) bool {
	return len(record.Files) > 0 && !record.Lossless && record.Rewrite == nil
}

// RewriteStands reports whether a rewrite was confirmed for the day, and Only and Skip have not changed since.
func (d *Day) RewriteStands() bool {
	return d.Record.Rewrite != nil && d.Record.Rewrite.FilterRevision == d.FilterRevision
}

func (d *Day) evidenceOf(row *format.Row) ledger.Verdict {
	if d.Superseded == nil {
		return ledger.Stands
	}
	return d.Superseded(row)
}

func (d *Day) isExpired() bool { return Expires(d.Day, d.Today, d.Settings.Retention().Longest()) }

// Expires reports whether retention may delete a day. It goes by dt, and spares undated rows.
// Of several sources of the setting, the longest counts, and 0 means for ever.
func Expires(day, today format.Day, retentionDays ...int) bool {
	return day != format.Undated && slices.Min(retentionDays) > 0 &&
		day <= today.LastExpired(slices.Max(retentionDays))
}

// Absorbed reports whether the ledger alone accounts for the rows of a file, so that it need not be read.
// That holds only while none of the files that the ledger lists for the day is missing or damaged.
func Absorbed(record *ledger.Day, name string) bool {
	whole := !record.Lost && record.Losses == nil && record.Retention == nil && record.Thinning == nil
	return whole && record.Lossless && record.IsRetired(name)
}
