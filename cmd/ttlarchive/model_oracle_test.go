package main

import (
	"slices"
	"strings"
	"time"

	"ttlarchive/internal/format"
)

// choices are the settings that a history gets wrong, and corrects.
type choices struct {
	skip      string // a Kind
	exclude   string // a list
	retention int
	rules     kindRules
}

// keeps returns what the settings let into the archive.
func (c choices) keeps(s sighting) parts {
	if s.kind == c.skip {
		return 0
	}
	return allParts &^ c.excluded()
}

func (c choices) excluded() (excluded parts) {
	for name := range strings.SplitSeq(c.exclude, ",") {
		excluded |= excludable[name]
	}
	return excluded
}

func (c choices) retains(s sighting) bool {
	days := c.rules.daysOf(s.life, c.retention)
	return days == 0 || s.day() > format.Today(time.Now()).LastExpired(days)
}

// fate is what the oracle knows of one sighting. Where must and may differ, the product has latitude.
type fate struct {
	sighting

	// must and may bound what shows after a repair, and undoMust and undoMay what --undo-rewrites can add.
	must, may, undoMust, undoMay parts
	// waitMust and waitMay bound what the quarantine holds after a repair. It has never held more than waited.
	waitMust, waitMay, waited parts
	// lacked has the attributes that some copy came without.
	lacked parts
	// barred is what a rewrite took, while the settings have said so ever since.
	barred parts
	// erased is what no reader may see, and no object may keep.
	erased parts

	// mayBeRedacted is what a redaction may have taken. What it must have is in erased.
	mayBeRedacted parts

	mayBeErased bool
	// wasHeld means that a hold may have kept it from a rewrite, from retention or from better evidence.
	wasHeld bool
	// spared means that an erasure would have taken the row, but for a redaction before it.
	spared bool
	// mayBeRewritten means that a rewrite may have dropped the row.
	mayBeRewritten bool
	// yielded means that the row had to exist until better evidence came, or may have come.
	yielded bool
	// mayBeAway means that it may take a repair to see the row, and waitMayBeAway the same of the quarantine.
	mayBeAway, waitMayBeAway bool
	// mayBeExpired and expired mean that retention has deleted the row, and nothing has brought it back.
	mayBeExpired, expired bool
	// offered means that the archive has had a chance to count the deletion, and counted that it must have.
	offered, counted bool
}

// oracle knows which deletions must exist, and with what content. It knows nothing of files.
type oracle struct {
	choices
	fates   []*fate
	holds   map[string]*modelHold // by reference
	waiting []waitingErasure
	// rewrittenSkip is the Skip of the last rewrite, until it changes. rewrittenOut is what any rewrite excluded.
	rewrittenSkip string
	rewrittenOut  parts

	// mayThin means that there have been RetentionRules or holds, so that retention may have taken a part of a day.
	mayThin bool

	// damaged means that objects were deleted or put back by hand since the last repair. Commands may then fail.
	damaged bool
	// forgetful means that the ledger was tampered with, so a decision that only it recorded may be gone.
	forgetful                bool
	hasErased, hasRewritten  bool
	hasRedacted, lostMarkers bool
}

func newOracle() *oracle {
	o := &oracle{holds: map[string]*modelHold{}}
	for _, l := range lives {
		for from := range fromStream + 1 {
			o.fates = append(o.fates, &fate{sighting: sighting{l, from}})
		}
	}
	return o
}

func (o *oracle) fatesOf(l *life) []*fate {
	const each = int(fromStream) + 1
	first := slices.Index(lives, l) * each
	return o.fates[first : first+each]
}

func (o *oracle) fateOf(s sighting) *fate { return o.fatesOf(s.life)[s.from] }

// inSight reports whether a command that reads the archive is sure to meet the row.
func (f *fate) inSight() bool { return f.must&partRow != 0 && !f.mayBeAway }

// store notes a copy that has at least sure, and at most possible.
func (o *oracle) store(f *fate, sure, possible parts) {
	possible &= f.parts()
	if possible == 0 {
		return
	}
	f.offered = true
	f.lacked |= f.parts() &^ sure &^ partRow
	f.may |= possible
	f.undoMay |= possible
	f.expired = false
	f.must |= sure & possible
	f.undoMust |= sure & possible
	f.counted = f.counted || sure != 0
	// Better evidence supersedes an imported row. Only import has to see to that, so here the row may stay or go.
	for _, worse := range o.fatesOf(f.life)[:f.from] {
		worse.yielded = worse.yielded || worse.must != 0
		worse.must, worse.undoMust = 0, 0
	}
}

// archived notes records that came in under today's settings.
func (o *oracle) archived(batch []sighting) {
	for _, s := range batch {
		o.store(o.fateOf(s), o.keeps(s), o.keeps(s))
	}
}

// perhapsArchived notes records of a command that failed.
func (o *oracle) perhapsArchived(batch []sighting) {
	for _, s := range batch {
		o.store(o.fateOf(s), 0, o.keeps(s))
	}
}

// copiedIn notes rows that came by hand. A setting alone drops nothing that is stored.
func (o *oracle) copiedIn(batch []sighting) {
	for _, s := range batch {
		o.store(o.fateOf(s), allParts, allParts)
	}
}

// imported notes the items of an export: one row for each deletion, with the best evidence.
func (o *oracle) imported(batch []sighting) {
	for _, s := range batch {
		f, all := o.fateOf(s), o.fatesOf(s.life)
		better := all[s.from+1:]
		kept := o.keeps(s)
		switch {
		case kept == 0 || slices.ContainsFunc(better, (*fate).inSight):
		case slices.ContainsFunc(better, func(b *fate) bool { return b.undoMay|b.waited != 0 || b.mayBeErased }):
			o.store(f, 0, kept) // the better row is out of sight, and import may know of it or not
			// Full exports give a life one identity, which this row now holds. Only importing the later
			// export again brings back its item: undoing a rewrite sees no row missing.
			for _, later := range all[s.from+1 : max(s.from+1, fromIncremental)] {
				later.undoMust &= later.must
			}
		case f.undoMay != 0:
			o.store(f, partRow, kept) // the same evidence again need not add attributes
		default:
			superseded := slices.DeleteFunc(slices.Clone(all[:s.from]), func(w *fate) bool { return !w.inSight() })
			o.store(f, kept, kept)
			for _, worse := range superseded {
				if !f.mayBeErased && !o.damaged && !f.wasHeld {
					worse.may = 0
				}
			}
		}
	}
}

// quarantined notes records that wait for a replay, with these parts.
func (o *oracle) quarantined(s sighting, sure, possible parts) {
	f := o.fateOf(s)
	if possible == 0 {
		return
	}
	f.offered = true
	f.lacked |= allParts &^ sure &^ partRow
	f.waitMust |= sure
	f.waitMay |= possible
	f.waited |= possible
}

// replayed applies today's settings to the quarantine, as to new records.
func (o *oracle) replayed(succeeded bool) {
	for _, f := range o.fates {
		kept := o.keeps(f.sighting)
		if f.waitMayBeAway || !succeeded || f.wasHeld && kept != allParts {
			o.store(f, 0, f.waitMay&kept)
			f.waitMust &= kept
			continue
		}
		o.store(f, f.waitMust&kept, f.waitMay&kept)
		f.waitMust = 0
		// No record says what a replay left out, so a repair may bring it back once the settings keep it.
		if f.waitMay &^= kept; f.waitMay != 0 {
			f.waitMay |= partRow
		}
	}
}

func (o *oracle) changed(to choices) {
	for _, f := range o.fates {
		if f.barred&partRow != 0 && to.skip != o.skip {
			f.barred = 0
		}
		if f.barred&partRow == 0 {
			f.barred &= to.excluded()
		}
	}
	if to.skip != o.skip {
		o.rewrittenSkip = ""
	}
	o.mayThin = o.mayThin || to.rules != nil
	o.choices = to
}

func (o *oracle) rewritten(succeeded bool) {
	o.hasRewritten = true
	o.rewrittenSkip = o.skip
	o.rewrittenOut |= o.excluded()
	for _, f := range o.fates {
		lost := allParts &^ o.keeps(f.sighting)
		f.mayBeRewritten = f.mayBeRewritten || lost&f.may&partRow != 0
		if succeeded && !o.damaged && !f.mayBeAway && !f.wasHeld {
			f.barred |= lost & f.may
			f.may &^= lost
		}
		f.must &^= lost
	}
}

// retained notes a run of the maintainer.
func (o *oracle) retained(succeeded bool) {
	for _, f := range o.fates {
		if !o.retains(f.sighting) {
			f.expired = succeeded && !o.damaged && !o.isHeld(f.life)
			f.mayBeExpired, f.mayBeAway, f.waitMayBeAway = true, true, true
		}
	}
}

// erasure is a selection of erase.
type erasure struct {
	matches func(*life) bool
	// by is the part of a row that the selection tests.
	by   parts
	days format.Days
	// only is the parts that a redaction takes.
	only parts
	// listed means that it takes only what is stored now.
	listed bool
}

// erasedAsListed notes a listed erasure of a life. A sighting that was never stored can still get in.
func (o *oracle) erasedAsListed(l *life, e erasure) {
	seen, perhapsSeen := false, false
	for _, f := range o.fatesOf(l) {
		if !e.days.Contain(f.day()) || (f.may|f.undoMay|f.waited)&e.by == 0 || o.spares(f, e) {
			continue
		}
		f.mayBeErased, perhapsSeen = true, true
		if f.inSight() && f.must&e.by != 0 || f.waitMust&e.by != 0 && !f.waitMayBeAway {
			f.erased, seen = allParts, true
		}
	}
	for _, f := range o.fatesOf(l)[:fromIncremental] {
		f.mayBeErased = f.mayBeErased || perhapsSeen
		if seen {
			f.erased = allParts
		}
	}
}

func (o *oracle) erased(e erasure) {
	o.hasErased = true
	if e.only != 0 {
		o.redacted(e)
		return
	}
	for _, l := range lives {
		if !e.matches(l) || o.postpone(e, l) {
			continue
		}
		if e.listed {
			o.erasedAsListed(l, e)
			continue
		}
		seen, covered := false, false
		for _, f := range o.fatesOf(l) {
			if !e.days.Contain(f.day()) || f.time().After(time.Now()) {
				continue
			}
			if o.spares(f, e) {
				continue
			}
			covered = true
			// A copy that lacks the attribute cannot be tested. It is erased only if a tombstone names it.
			f.mayBeErased = true
			f.erased |= e.by
			held := f.inSight() && f.must&e.by != 0
			if held || e.by == partRow {
				f.erased = allParts
			}
			seen = seen || held
		}
		// An erased life stays erased, whatever day a full export would give it. If the erasure met no row, it
		// cannot know whether an item that expired before its days was deleted within them.
		unknown := !l.expires.After(time.Now()) && (e.days.To == nil || format.Today(l.expires) <= *e.days.To)
		for _, f := range o.fatesOf(l)[:fromIncremental] {
			f.mayBeErased = f.mayBeErased || covered || unknown
			if seen {
				f.erased = allParts
			}
		}
	}
}

// vandalized notes that objects under a prefix were deleted, or replaced by older ones.
func (o *oracle) vandalized(prefix string) {
	touches := func(folder string) bool { return strings.HasPrefix(folder, prefix) }
	if prefix == "state/" { // a cache never changes an answer
		return
	}
	o.damaged = true
	if touches(format.ErasurePrefix) || touches(format.TombstonePrefix) {
		o.forgetRedactions()
	}
	o.forgetful = o.forgetful || touches("ledger/")
	for _, f := range o.fates {
		f.mayBeAway = f.mayBeAway || touches(format.DataPrefix)
		f.waitMayBeAway = f.waitMayBeAway || touches(format.QuarantinePrefix)
		if touches("ledger/") { // where two sources disagree, the product keeps more
			f.may |= f.undoMay
			f.barred, f.expired = 0, false
		}
	}
}

// undeleted notes that the delete markers under a prefix were removed.
func (o *oracle) undeleted(prefix string) {
	for _, f := range o.fates {
		switch prefix {
		case format.QuarantinePrefix:
			f.waitMay |= f.waited
		case format.DataPrefix:
			f.may |= f.undoMay
			f.expired = false
			if !o.hasErased { // which destroys versions, and keeps their other rows where only a repair looks
				f.must |= f.undoMust & o.keeps(f.sighting)
			}
		}
	}
}

func (o *oracle) repaired() {
	o.damaged = false
	for _, f := range o.fates {
		f.expired = f.expired && !o.isHeld(f.life)
		if f.waitMayBeAway && f.mayBeRewritten { // a deleted record does not bring back what a rewrite took
			f.waitMust = 0
		}
		if o.retains(f.sighting) { // else a repair need not fetch what retention is going to delete
			f.mayBeAway, f.waitMayBeAway, f.mayBeExpired, f.expired = false, false, false, false
		}
	}
}

func (o *oracle) undone() {
	for _, f := range o.fates {
		f.may |= f.undoMay & o.keeps(f.sighting)
		if f.may != 0 { // a setting alone drops nothing, so only a confirmed exclusion keeps an attribute out
			f.may |= f.undoMay &^ (o.excluded() & o.rewrittenOut & f.barred)
		}
		if o.retains(f.sighting) {
			f.must |= f.undoMust & o.keeps(f.sighting)
		}
	}
}

// settle follows each step. It gives up what any merge may drop from now on.
func (o *oracle) settle() {
	for _, f := range o.fates {
		// Of two copies a merge need not keep an attribute that one lacks, and the settings still exclude.
		thinned := f.lacked&o.excluded() | f.mayBeRedacted
		f.must &^= thinned
		f.undoMust &^= thinned
		f.waitMust &^= thinned
		// A rewrite decides for as long as the settings say so, also on rows that come later.
		f.must &^= o.rewrittenOut & o.excluded()
		if f.kind == o.rewrittenSkip {
			f.must = 0
		}
		if f.mayBeErased {
			f.must, f.undoMust, f.waitMust = 0, 0, 0
		}
	}
}

// allowed is the most that may show after a repair and a compaction.
func (f *fate) allowed() parts {
	allowed := f.may &^ f.barred &^ f.erased
	if f.expired || allowed&partRow == 0 {
		return 0
	}
	return allowed
}
