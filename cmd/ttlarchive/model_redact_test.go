package main

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"ttlarchive/internal/format"
)

// withRedactions adds redactions to some histories, and erasures that come after them. They have
// dice of their own, so that the other seeds' steps are the same without them.
func withRedactions(seed uint64, steps []step) []step {
	if seed%5 != 0 {
		return steps
	}
	d := dice{rand.New(rand.NewPCG(seed, 26))}
	at := 1 + d.IntN(len(steps))
	steps = slices.Insert(steps, at, d.eraseOnly(oneOf(d, "Note", "Email", "Note,Email")))
	for range d.IntN(4) {
		at += 1 + d.IntN(len(steps)-at)
		steps = slices.Insert(steps, at, d.eraseOnly(oneOf(d, "", "Note", "Email", "Note,Email")))
	}
	return steps
}

// redacted is erased for a redaction, which takes no row.
func (o *oracle) redacted(e erasure) {
	o.hasRedacted = true
	for _, l := range lives {
		if !e.matches(l) || o.postpone(e, l) {
			continue
		}
		seen, covered := false, false
		for _, f := range o.fatesOf(l) {
			if !e.days.Contain(f.day()) || f.time().After(time.Now()) && !e.listed {
				continue
			}
			covered = true
			f.mayBeRedacted |= e.only
			f.erased |= e.surelyTakes()
			held := f.inSight() && f.must&e.by != 0
			if held {
				f.erased |= e.only
			}
			seen = seen || held
		}
		unknown := !l.expires.After(time.Now()) && (e.days.To == nil || format.Today(l.expires) <= *e.days.To)
		for _, f := range o.fatesOf(l)[:fromIncremental] {
			if covered || unknown {
				f.mayBeRedacted |= e.only
			}
			if seen {
				f.erased |= e.only
			}
		}
	}
}

// surelyTakes returns what no copy of a selected row keeps, whatever the erasure has met.
func (e erasure) surelyTakes() parts {
	switch {
	case e.listed:
		return 0
	case e.only == 0:
		return e.by
	case e.by == partRow:
		return e.only
	}
	return e.only & e.by // a copy that has what is tested is selected
}

// spares reports whether an erasure must leave a row, since what it tests is redacted, and so absent.
func (o *oracle) spares(f *fate, e erasure) bool {
	absent := f.erased&e.by&partEmail != 0 && !f.mayBeErased && !o.damaged && !o.lostMarkers
	f.spared = f.spared || absent
	return absent
}

// forgetRedactions notes that a marker may be gone. An erasure by a redacted attribute can then take a late copy.
func (o *oracle) forgetRedactions() {
	o.lostMarkers = true
	for _, f := range o.fates {
		f.mayBeErased = f.mayBeErased || f.spared
	}
}

// partsIn returns the parts that the text of a row or record has.
func (f *fate) partsIn(record string) parts {
	has := partRow
	for name, part := range excludable {
		if text := f.texts(allParts)[name]; text != "" && strings.Contains(record, text) {
			has |= part
		}
	}
	return has
}
