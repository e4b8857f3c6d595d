package erase

import (
	"context"
	"slices"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
)

// question is the marker that a user has asked for.
type question struct {
	marker *marker.Marker
	// selector, if this process has it in the clear, prunes reads and finds mentions.
	selector *query.Selector
	// twins are the earlier markers of the same selector, whose work need not be done again.
	twins []string
	// adjust, if set, has the last word on each row.
	adjust adjustment
}

type adjustment func(context.Context, *query.Candidate, marker.Finding) (marker.Finding, error)

// days narrows a range to the marker's days, and those on which an erased life may have a row.
func (q *question) days(within format.Days, erasures *archive.Erasures) format.Days {
	if q == nil || within != (format.Days{}) {
		return within
	}
	days := q.marker.Days
	for _, day := range erasures.DaysOf(append(slices.Clip(q.twins), q.marker.Key())...) {
		if days.From != nil && day < *days.From {
			days.From = &day
		}
		if days.To != nil && day > *days.To {
			days.To = &day
		}
	}
	return days
}

// anyDay is the day of an object whose records can be of any.
const anyDay = state.NoDay

// search is the look into one object.
type search struct {
	*sweep
	erasures *archive.Erasures
	checks   archive.Checks
	day      format.Day
	name     string
	// before is what the object has been checked against.
	before marker.Checked

	// all counts what any marker says of the rows, and own what the report is about.
	all, own marker.Tally
	// waiting holds the keys of the markers from which a hold keeps a row.
	waiting []string
	// rows counts all that a data file has.
	rows int64
	// tombstones are of rows that stay as they are.
	tombstones marker.Tombstones
}

func (s *sweep) search(erasures *archive.Erasures, checks archive.Checks, day format.Day, name string) *search {
	return &search{sweep: s, erasures: erasures, checks: checks, day: day, name: name, before: checks.Get(day, name)}
}

func (s *search) pending(checked marker.Checked) *marker.Filter {
	if s.day == anyDay {
		return s.erasures.Pending(checked)
	}
	return s.erasures.PendingOn(s.day, checked)
}

func (s *search) reaches(pending *marker.Filter) bool {
	return !pending.Empty() && (s.day == anyDay || pending.Reaches(s.day))
}

// others returns the markers that may cover a row, but for the one that is asked about.
// A user's preview shows no others.
func (s *search) others() *marker.Filter {
	switch {
	case s.asked == nil:
		return s.pending(s.before)
	case !s.remover.isReal():
		return s.erasures.Only(func(*marker.Marker) bool { return false })
	}
	checked := s.before
	checked.Markers = s.erasures.Union(checked.Markers, s.erasures.NumbersOf(s.asked.marker.Key()))
	return s.pending(checked)
}

// isDue reports whether the object must be read.
func (s *search) isDue() bool {
	if s.isAskedAbout() || s.reaches(s.others()) {
		return true
	}
	s.remember() // which spares readers their tests
	return false
}

// isAskedAbout reports whether the object must be read for the user's marker. That is so even
// if another process has checked it by now, since the receipt counts the rows that stay too.
func (s *search) isAskedAbout() bool {
	q := s.asked
	switch {
	case q == nil || !s.firstPass && s.erasures.Includes(s.before.Markers, q.marker.Key()):
		return false
	case s.day == anyDay:
		return true
	case q.marker.Listed && q.selector != nil && q.marker.Contain(s.day): // a twin knows only the rows that it saw
		return true
	case q.marker.Listed || !q.marker.Contain(s.day):
		return s.erasures.TombstonesOn(s.day) != 0
	}
	// On a day that had ended by a twin's moment, the two cover the same rows.
	hasAnswered := func(twin string) bool {
		ended := (s.day + 1).Start().Before(s.erasures.Header(twin).Moment)
		return ended && s.erasures.Includes(s.before.Markers, twin)
	}
	return s.before.Untested || s.before.Lives || !slices.ContainsFunc(q.twins, hasAnswered)
}

// readOptions says which row groups cannot matter.
func (s *search) readOptions() archive.ReadOptions {
	others := s.others()
	switch {
	case s.asked == nil:
		return archive.ReadOptions{DeletedBy: new(others.Until(s.day))}
	case s.asked.selector != nil && !s.reaches(others):
		return archive.ReadOptions{Bounds: s.asked.selector.Bounds(), Keyless: true}
	}
	return archive.ReadOptions{}
}

// A rowTest says what becomes of a row, and what the report is to count for it.
type rowTest func(context.Context, *query.Candidate) (all, own marker.Finding, _ error)

func (s *search) test() rowTest {
	others := s.others()
	if s.asked == nil {
		return func(ctx context.Context, c *query.Candidate) (all, own marker.Finding, _ error) {
			all, err := others.Test(ctx, c)
			s.noteWaiting(all)
			return all, all, err
		}
	}
	asked := s.erasures.TestBy(s.asked.marker, s.asked.selector)
	return func(ctx context.Context, c *query.Candidate) (all, own marker.Finding, _ error) {
		own, err := asked(ctx, c)
		if err == nil && s.asked.adjust != nil {
			own, err = s.asked.adjust(ctx, c, own)
		}
		s.noteWaiting(own)
		if err != nil || own.Outcome == marker.Erased || others.Empty() {
			return own, own, err
		}
		all, err = others.Test(ctx, c)
		s.noteWaiting(all)
		if all.Outcome == marker.Erased && own.Outcome == marker.Held { // an earlier erasure takes it
			own = marker.Finding{}
		}
		return joined(all, own), own, err
	}
}

func (s *search) noteWaiting(finding marker.Finding) {
	for _, m := range finding.Waiting {
		if !slices.Contains(s.waiting, m.Key()) {
			s.waiting = append(s.waiting, m.Key())
		}
	}
}

// joined returns what becomes of a row, given what the other markers and the user's own say of it.
func joined(others, own marker.Finding) marker.Finding {
	if others.Outcome == marker.Erased {
		return others
	}
	all := others
	if others.Outcome == marker.Kept || own.Outcome == marker.Redacted {
		all = own
	}
	all.Without = slices.Concat(others.Without, own.Without)
	all.Redactions = slices.Concat(others.Redactions, own.Redactions)
	return all
}

// remember records that no stored marker covers a row of the object.
func (s *search) remember() {
	if !s.remover.isReal() || s.waiting != nil {
		return
	}
	tombstones := s.erasures.AllTombstones()
	if s.day != anyDay {
		tombstones = s.erasures.TombstonesOn(s.day)
	}
	checked := s.erasures.Clean(s.all, tombstones)
	checked.Untested = checked.Untested || s.before.Untested
	// Nobody has looked for lives on behalf of a marker of other days.
	isOfOtherDays := func(m *marker.Marker) bool { return s.day != anyDay && !m.Contain(s.day) }
	checked.Lives = checked.Lives || s.before.Lives || s.pending(s.before).Has(isOfOtherDays)
	s.checks.Set(s.day, s.name, checked)
}

// note keeps the tombstones that a row needs although it stays. Another copy of it may have
// more to take out, and lack what the redaction selects by.
func (s *search) note(finding marker.Finding, c *query.Candidate) {
	if finding.Redactions != nil && finding.Outcome != marker.Redacted && s.remover.isReal() {
		s.tombstones.Note(finding, c.Row)
	}
}

// pass stores the tombstones of an object that stays as it is, and remembers that it does. It reports
// whether there were any, which may identify rows that the sweep has passed.
func (s *search) pass(ctx context.Context) (buried bool, _ error) {
	buried = !s.tombstones.Empty()
	if err := s.tombstones.Put(ctx, s.archive.Store()); err != nil {
		return false, err
	}
	s.remember()
	return buried, nil
}
