package marker

import (
	"context"
	"slices"
	"strings"

	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// A redaction is a marker that takes some paths out of the rows that it covers, and keeps the rows.
//
// Markers apply in the order of their moments, and each sees a row as the redactions before it leave it, whether or
// not they have reached this copy yet. Otherwise a late copy could match by a redacted value, and take the row along.

// Redacts reports whether the marker is a redaction.
func (h *Header) Redacts() bool { return len(h.Redact) > 0 }

// Covering returns the finding for a row that the marker covers, and changes.
func (m *Marker) Covering() Finding {
	if m.Redacts() {
		return Finding{Outcome: Redacted, By: m, Without: m.Redact}
	}
	return Finding{Outcome: Erased, By: m}
}

// compareMarkers gives the order in which markers apply.
func compareMarkers(a, b *Marker) int {
	if order := a.Moment.Compare(b.Moment); order != 0 {
		return order
	}
	return strings.Compare(a.Key(), b.Key())
}

// history is the redactions that cover one row, the earliest first.
type history struct {
	steps []redactionStep
	// untested means that one more may cover it.
	untested bool
	// waiting has those that would change it, but for a hold.
	waiting []*Marker
}

type redactionStep struct {
	by *Marker
	// after is the row as this redaction leaves it, and changed means that it had something to take out.
	after   *query.Candidate
	changed bool
	// buried means that the row has its tombstone.
	buried bool
}

func (s *Set) historyOf(ctx context.Context, c *query.Candidate) (h history, _ error) {
	if s.redactions == nil {
		return h, nil
	}
	matched, err := s.redactions.testMarkers(ctx, c)
	if err != nil {
		return h, err
	}
	h.untested = matched.Outcome == Untested
	buried, err := s.redactionsByTombstone(ctx, c, h.untested || matched.Redactions != nil)
	if err != nil {
		return h, err
	}
	markers := slices.Concat(matched.Redactions, buried) // those that matched have their hashes, and so come first
	slices.SortStableFunc(markers, compareMarkers)
	markers = slices.CompactFunc(markers, (*Marker).isSame)
	view := c
	for _, m := range markers {
		step := redactionStep{by: m, buried: slices.ContainsFunc(buried, m.isSame)}
		if !step.buried && view != c && m.testByHashes()(view) != query.Yes {
			continue
		}
		if s.holds.Spare(m, c) {
			if mayChange(m, view) {
				h.waiting = append(h.waiting, m)
			}
			continue
		}
		view, step.changed = view.Without(m.Redact)
		step.after = view
		h.steps = append(h.steps, step)
	}
	return h, nil
}

// mayChange reports whether a redaction has something to take out. A record may have more than has been decoded.
func mayChange(m *Marker, c *query.Candidate) bool {
	_, changed := c.Without(m.Redact)
	return changed || c.Row.Item == nil
}

func (m *Marker) isSame(other *Marker) bool { return m.Key() == other.Key() }

// redactionsByTombstone returns the redactions that have a row's identity in a tombstone.
func (s *Set) redactionsByTombstone(ctx context.Context, c *query.Candidate, suspect bool) ([]*Marker, error) {
	d := s.tombstones[c.Row.Day()]
	if d == nil || !d.redacts || !suspect && !c.IsPartial() && !d.mayBuryUnmatched(c.Row) {
		return nil, nil
	}
	markers, err := d.find(ctx, c)
	return slices.DeleteFunc(markers, func(m *Marker) bool { return !m.Redacts() }), err
}

// before returns the row as a marker sees it.
func (h history) before(m *Marker, c *query.Candidate) *query.Candidate {
	for _, step := range h.steps {
		if compareMarkers(step.by, m) < 0 {
			c = step.after
		}
	}
	return c
}

// redact revises what the filter's other markers have found of a row, by the redactions that cover it.
func (f *Filter) redact(ctx context.Context, c *query.Candidate, finding Finding) (Finding, error) {
	h, err := f.set.historyOf(ctx, c)
	if err != nil {
		return finding, err
	}
	for _, step := range h.steps {
		if finding.Outcome == Erased && compareMarkers(finding.By, step.by) < 0 {
			break
		}
		finding, err = f.testDrops(ctx, step.after)
		if err != nil {
			return finding, err
		}
	}
	if finding.Outcome == Erased {
		return finding, nil
	}
	if h.waiting != nil {
		finding.Outcome = Held
		finding.Waiting = append(finding.Waiting, h.waiting...)
	}
	if h.steps == nil {
		if h.untested && finding.Outcome != Held {
			finding.Outcome = Untested
		}
		return finding, nil
	}
	// A marker that ran at the same time may have erased the row by what is now absent.
	buried, err := f.set.consultTombstones(ctx, c, Finding{Outcome: Partial})
	if err != nil || buried.Outcome == Erased {
		return buried, err
	}
	finding.Waiting = append(finding.Waiting, buried.Waiting...)
	if finding.Outcome == Kept && c.IsPartial() {
		finding.Outcome = Partial
	}
	for _, step := range h.steps {
		finding.Without = append(finding.Without, step.by.Redact...)
		if !step.buried {
			finding.Redactions = append(finding.Redactions, step.by)
		}
		if step.changed && finding.Outcome != Redacted {
			finding.Outcome = Redacted
			finding.By = step.by
		}
	}
	return finding, nil
}

// afterRedactions makes one marker's test see each row as the earlier redactions leave it.
func (s *Set) afterRedactions(m *Marker, test Test) Test {
	if m.Redacts() {
		return s.asRedaction(m, test)
	}
	if s.redactions == nil {
		return test
	}
	return func(ctx context.Context, c *query.Candidate) (Finding, error) {
		finding, err := test(ctx, c)
		if err != nil || finding.Copy || finding.Outcome == Kept && !finding.Mention {
			return finding, err
		}
		h, err := s.historyOf(ctx, c)
		view := h.before(m, c)
		if err != nil || view == c {
			return finding, err
		}
		finding, err = retest(ctx, test, view, finding)
		if finding.Outcome == Kept {
			finding.Outcome = Partial
		}
		return finding, err
	}
}

// retest revises a finding by what redactions leave of the row. A redacted value selects no row, but
// neither does its absence: a filter such as NOT Paid = true must not take a row that was paid.
func retest(ctx context.Context, test Test, view *query.Candidate, first Finding) (Finding, error) {
	second, err := test(ctx, view)
	if first.Outcome == Untested && second.Outcome != Kept && second.Outcome != Partial {
		return first, err
	}
	return second, err
}

// asRedaction turns the test of which rows a marker would drop into that of what it takes out of them.
func (s *Set) asRedaction(m *Marker, test Test) Test {
	return func(ctx context.Context, c *query.Candidate) (Finding, error) {
		finding, err := test(ctx, c)
		if err != nil || finding.Copy { // the row is another erasure's
			return Finding{}, err
		}
		h, err := s.historyOf(ctx, c)
		if err != nil || finding.Outcome == Kept && !finding.Mention && h.steps == nil && h.waiting == nil {
			return Finding{}, err
		}
		own := slices.IndexFunc(h.steps, func(step redactionStep) bool { return step.by.isSame(m) })
		// A run that was cut short has left its rows to this one.
		repeats := finding.Outcome == Erased && slices.ContainsFunc(h.steps, m.isRepeatOf)
		if view := h.before(m, c); view != c && own < 0 && !repeats {
			finding, err = retest(ctx, test, view, finding)
		}
		covered := own >= 0 || repeats || finding.Outcome == Erased && !finding.Copy
		rest, changed := c.Without(m.Redact)
		switch {
		case (covered || slices.ContainsFunc(h.waiting, m.isSame)) && s.holds.Spare(m, c):
			if mayChange(m, c) {
				return s.Covered(m, c), err
			}
			finding = Finding{}
		case covered:
			finding = m.Covering()
			finding.Unreached = rest.HoldsAny(m.Redact)
			if own < 0 || !h.steps[own].buried {
				finding.Redactions = []*Marker{m}
			}
		case finding.Copy:
			return Finding{}, err
		case finding.Outcome == Later:
			finding.By = m // it needs its tombstone, even if this copy has nothing to take out
		}
		if !changed {
			finding.Mention = false
			finding.Outcome = Kept
			if c.IsPartial() {
				finding.Outcome = Partial
			}
		}
		return finding, err
	}
}

func (m *Marker) isRepeatOf(step redactionStep) bool {
	return slices.EqualFunc(m.Redact, step.by.Redact, func(a, b item.Path) bool { return a.String() == b.String() })
}
