package marker

import (
	"context"
	"slices"
	"sync"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// Filter tests rows against some of a Set's markers. It may be used concurrently.
type Filter struct {
	set     *Set
	entries []entry
	// untested means that a marker that the rows have been checked against may
	// have covered a fuller copy of one.
	untested bool
	// newTombstones means that the rows have not been checked against all tombstones.
	newTombstones bool

	building sync.Once
	probes   []*probe
	// redacts means that some of the entries have no probe, since the set's redactions test them.
	redacts bool
}

// probe finds the markers whose first term is about one field. A row costs one
// hash for each probe, however many markers there are.
type probe struct {
	set     *Set
	field   query.Field
	salt    string
	until   item.Time // the latest of the markers' moments
	small   map[Hash][]*Marker
	large   []entry
	hashers sync.Pool
}

// Empty reports whether Test would keep every row.
func (f *Filter) Empty() bool { return len(f.entries) == 0 && !f.untested && !f.newTombstones }

// NeedsItem reports whether Test may look at a row's item, or at whether it has one.
func (f *Filter) NeedsItem() bool {
	return f.untested || f.Has(func(m *Marker) bool { return m.testsAttribute() || m.Holds != nil })
}

// Until is the time after which Test keeps every dated row of a day. It may be item.NoTime.
func (f *Filter) Until(day format.Day) item.Time {
	if f.untested || f.newTombstones && f.set.mayBuryLaterRows(day) {
		return endOfTime
	}
	until := item.NoTime
	for _, e := range f.entries {
		if e.marker.Contain(day) {
			until = max(until, item.TimeOf(e.marker.Moment))
		}
	}
	return until
}

// Reaches reports whether a row of a day can be covered.
func (f *Filter) Reaches(day format.Day) bool {
	return f.newTombstones || slices.ContainsFunc(f.entries, func(e entry) bool { return e.marker.Contain(day) })
}

// Has reports whether one of the filter's markers passes a test.
func (f *Filter) Has(test func(*Marker) bool) bool {
	return slices.ContainsFunc(f.entries, func(e entry) bool { return test(e.marker) })
}

// Covers reports whether a row has been erased.
func (f *Filter) Covers(ctx context.Context, c *query.Candidate) (bool, error) {
	finding, err := f.Test(ctx, c)
	return finding.Outcome == Erased, err
}

// Test is the Test of the filter's markers, and of the tombstones.
func (f *Filter) Test(ctx context.Context, c *query.Candidate) (Finding, error) {
	finding, err := f.testDrops(ctx, c)
	inQuestion := f.redacts || f.newTombstones || finding.Outcome != Kept && len(f.entries) > 0
	if err != nil || f.set.redactions == nil || !inQuestion {
		return finding, err
	}
	return f.redact(ctx, c, finding)
}

// testDrops is Test without the redactions.
func (f *Filter) testDrops(ctx context.Context, c *query.Candidate) (Finding, error) {
	finding, err := f.testMarkers(ctx, c)
	if err != nil {
		return finding, err
	}
	if finding.Outcome == Kept && f.untested && c.IsPartial() {
		finding.Outcome = Untested
	}
	if !f.newTombstones {
		return finding, nil
	}
	return f.set.consultTombstones(ctx, c, finding)
}

func (f *Filter) testMarkers(ctx context.Context, c *query.Candidate) (Finding, error) {
	f.building.Do(f.buildProbes)
	var finding Finding
	for _, p := range f.probes {
		if c.Row.DeletedAt > p.until {
			continue
		}
		if err := p.test(ctx, c, &finding); err != nil {
			return Finding{}, err
		}
	}
	return finding, nil
}

func (f *Filter) buildProbes() {
	type probeID struct{ field, salt string }
	byID := map[probeID]*probe{}
	for _, e := range f.entries {
		m := e.marker
		if m.Redacts() && f != f.set.redactions {
			f.redacts = true
			continue
		}
		if m.Listed {
			continue
		}
		first := m.Terms[0]
		id := probeID{field: idOf(first.Field), salt: m.Salt}
		p := byID[id]
		if p == nil {
			p = &probe{set: f.set, field: first.Field, salt: m.Salt, until: item.NoTime, small: map[Hash][]*Marker{}}
			p.hashers.New = func() any { return newHasher(p.salt) }
			byID[id] = p
			f.probes = append(f.probes, p)
		}
		p.until = max(p.until, item.TimeOf(m.Moment))
		if !m.inline() {
			p.large = append(p.large, e)
			continue
		}
		for _, hash := range first.Hashes {
			p.small[hash] = append(p.small[hash], m)
		}
	}
}

// test adds to finding what the probe's markers say of a row.
func (p *probe) test(ctx context.Context, c *query.Candidate, finding *Finding) error {
	h, _ := p.hashers.Get().(*hasher)
	defer p.hashers.Put(h)
	h.hashes = h.hashes[:0]
	verdict := c.Test(p.field, func(token []byte) bool {
		h.hashes = append(h.hashes, h.short(token))
		return false // the field's other tokens may be in other markers
	})
	if orUnknown(verdict, p.field, c) == query.Unknown {
		finding.note(query.Unknown, nil)
	}
	for _, hash := range h.hashes {
		for _, m := range p.small[hash] {
			p.finish(m, c, h, finding)
		}
	}
	for _, e := range p.large {
		if len(h.hashes) == 0 || !e.marker.Spans(c.Row) {
			continue
		}
		m, err := e.whole.get(ctx)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(h.hashes, m.Terms[0].holds) {
			p.finish(m, c, h, finding)
		}
	}
	return nil
}

// finish adds to finding what one marker says of a row that its first term holds for.
func (p *probe) finish(m *Marker, c *query.Candidate, h *hasher, finding *Finding) {
	if verdict := m.testOtherTerms(c, h); verdict != query.Yes || m.Redacts() || !p.set.spares(m, c, finding) {
		finding.note(verdict, m)
	}
}

// testOtherTerms finishes the test of a row that the marker's first term holds for.
func (m *Marker) testOtherTerms(c *query.Candidate, h *hasher) query.Verdict {
	if !m.Spans(c.Row) {
		return query.No
	}
	verdict := query.Yes
	for _, term := range m.Terms[1:] {
		holds := func(token []byte) bool { return term.holds(h.short(token)) }
		verdict = min(verdict, orUnknown(c.Test(term.Field, holds), term.Field, c))
	}
	return verdict
}

// orUnknown doubts that a value is nowhere in a partial row. A fuller copy may have held it.
func orUnknown(verdict query.Verdict, field query.Field, c *query.Candidate) query.Verdict {
	if verdict == query.No && field.Of == query.OfAnywhere && c.IsPartial() {
		return query.Unknown
	}
	return verdict
}

// note adds one marker's verdict. Of several markers that cover a row, the
// finding names the earliest, which is the one that erased it.
func (f *Finding) note(verdict query.Verdict, m *Marker) {
	switch {
	case verdict == query.Yes && m.Redacts():
		f.Redactions = append(f.Redactions, m)
	case verdict == query.Yes && (f.By == nil || m.Moment.Before(f.By.Moment)):
		*f = Finding{Outcome: Erased, By: m}
	case verdict == query.Unknown && f.Outcome == Kept:
		f.Outcome = Untested
	}
}
