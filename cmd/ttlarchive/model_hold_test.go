package main

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
)

// modelHold is a hold in force. It selects whole lives, by what no setting excludes.
type modelHold struct {
	id      string
	matches func(*life) bool
	// shown is what readers have shown of its rows, none of which may go.
	shown shownRows
}

// waitingErasure is one that a hold has kept from a life.
type waitingErasure struct {
	erasure
	life *life
	at   time.Time
}

// withHolds places one or two holds in a third of the histories, and releases each some steps later.
func withHolds(seed uint64, steps []step) []step {
	d := dice{rand.New(rand.NewPCG(seed, 30))}
	if !d.oneIn(3) {
		return steps
	}
	for range 1 + d.IntN(2) {
		place, release := d.hold()
		at := 1 + d.IntN(min(4, len(steps)))
		steps = slices.Insert(steps, at, place)
		steps = slices.Insert(steps, max(at+1, len(steps)-d.IntN(4)), release)
	}
	return steps
}

func (d dice) hold() (place, release step) {
	of := lives[d.IntN(len(lives))]
	chosen := oneOf(d,
		erasureFlags{flags: "--pk " + of.pk, matches: func(l *life) bool { return l.pk == of.pk }},
		erasureFlags{flags: "--pk-prefix " + of.pk[:2], matches: func(l *life) bool { return l.pk[0] == of.pk[0] }},
		erasureFlags{flags: "--where User=" + of.user, matches: func(l *life) bool { return l.user == of.user }},
	)
	reference := time.Duration(d.Uint32()).String()
	place = func(h *history) {
		if h.damaged {
			return
		}
		args := append([]string{"hold", "--yes", "--json", "--reference", reference}, strings.Fields(chosen.flags)...)
		h.log("ttlarchive %s", strings.Join(args, " "))
		printed, err := h.execute("", args...)
		if h.judgeWriter("hold", err) {
			var placed listedHold
			archivetest.Must(h.t, json.Unmarshal([]byte(printed), &placed))
			h.holds[reference] = &modelHold{id: placed.ID, matches: chosen.matches, shown: shownRows{}}
			h.mayThin = true
		}
	}
	release = func(h *history) {
		hold := h.holds[reference]
		if hold == nil {
			return
		}
		if h.damaged {
			repair(false)(h)
			h.backups = append(h.backups, h.versioned.Memory.Clone())
		}
		compactAll(h)
		h.checkHeldAreWhole(hold)
		h.write("hold", "--release", hold.id, "--yes")
		delete(h.holds, reference)
		h.released()
		compactAll(h)
	}
	return place, release
}

func (o *oracle) isHeld(l *life) bool {
	for _, hold := range o.holds {
		if hold.matches(l) {
			return true
		}
	}
	return false
}

// postpone notes an erasure of a life, if that is held.
func (o *oracle) postpone(e erasure, l *life) bool {
	if o.isHeld(l) {
		o.waiting = append(o.waiting, waitingErasure{erasure: e, life: l, at: time.Now()})
		for _, f := range o.fatesOf(l) {
			f.mayBeErased = f.mayBeErased || e.only == 0 // checkHolds knows better, for as long as it is held
			f.mayBeRedacted |= e.only
		}
	}
	return o.isHeld(l)
}

// released applies the erasures that no hold keeps waiting any more.
func (o *oracle) released() {
	for _, w := range o.waiting {
		for _, f := range o.fatesOf(w.life) {
			if !o.isHeld(w.life) && w.days.Contain(f.day()) && !f.time().After(w.at) {
				f.erased |= w.surelyTakes()
			}
		}
	}
}

// keepHolds undoes what a vandal has done to the holds. A script tests the loss of one.
func (h *history) keepHolds() {
	for _, prefix := range []string{format.HoldPrefix, format.ReleasePrefix} {
		h.copyFrom(h.backups[len(h.backups)-1], prefix)
	}
}

// checkHolds fails if a held row that readers have shown is gone.
func (h *history) checkHolds(shown shownRows) {
	for _, hold := range h.holds {
		for _, f := range h.fates {
			if !hold.matches(f.life) {
				continue
			}
			f.wasHeld = true
			// Two full exports give a life one identity, and so one row.
			if h.damaged || f.from.isFullExport() {
				delete(hold.shown, f.sighting)
				continue
			}
			if hold.shown[f.sighting] != 0 && shown[f.sighting] == 0 && !h.wasErasedBefore(f) {
				h.fail("a held row is gone", "%v", f.sighting)
			}
			hold.shown[f.sighting] |= shown[f.sighting]
		}
	}
}

// wasErasedBefore reports whether an erasure from before a hold may yet identify the row.
func (o *oracle) wasErasedBefore(f *fate) bool { return f.erased != 0 }

// checkHeldAreWhole follows a compaction, before which readers may choose a lesser copy.
func (h *history) checkHeldAreWhole(hold *modelHold) {
	shown, _ := h.find()
	for _, f := range h.fates {
		if lost := hold.shown[f.sighting] &^ shown[f.sighting]; lost != 0 && !h.wasErasedBefore(f) {
			h.fail("a held row is not whole", "%v lacks %v", f.sighting, lost)
		}
	}
}
