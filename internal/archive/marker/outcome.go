package marker

import (
	"context"
	"slices"
	"sync"

	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// Outcome is what an erasure means for one row or record.
type Outcome uint8

// The outcomes.
const (
	Kept     Outcome = iota
	Erased           // it is selected, and goes
	Untested         // it lacks what the selector asks about, and stays
	Later            // it is selected, but was deleted after the moment, and stays
	Partial          // it is not selected, but a fuller copy, or the end of its life, may have been
	Redacted         // it is selected, and stays without some attributes that it has now
	Held             // it is selected, and stays until a hold is released
)

// Finding is the Outcome for a row, and the marker that erases it, if one does.
type Finding struct {
	Outcome Outcome
	By      *Marker
	// Mention means that a row that stays holds the value inside longer text.
	Mention bool
	// Unsearched means that a row is Untested for a binary that could not be opened.
	Unsearched bool
	// Copy means that only a tombstone shows the row to be erased.
	Copy bool
	// Without holds the paths of the redactions that cover a row, whether or not it has them.
	Without []item.Path
	// Redactions are those of them that have no tombstone of it.
	Redactions []*Marker
	// Unreached means that it has one of the paths where it cannot be taken out, as in a string of JSON.
	Unreached bool
	// Waiting has the markers from which a hold keeps the row.
	Waiting []*Marker
}

// Tally counts the outcomes other than Kept.
type Tally struct {
	Erased   int64 `json:"erased,omitzero"`
	Redacted int64 `json:"redacted,omitzero"`
	Untested int64 `json:"untested,omitzero"`
	Later    int64 `json:"later,omitzero"`
	Partial  int64 `json:"partial,omitzero"`
	Mentions int64 `json:"mentions,omitzero"`
	// Unsearched counts those of the Untested that have a binary that could not be opened.
	Unsearched int64 `json:"unsearched,omitzero"`
	Held       int64 `json:"held,omitzero"`
	// HeldCopies takes the place of Held for a noncurrent version.
	HeldCopies int64 `json:"held_copies,omitzero"`
	// Lives counts the rows that stay and stand for a life.
	Lives int64 `json:"lives,omitzero"`
}

// Changed counts the rows for which their object must be replaced.
func (t *Tally) Changed() int64 { return t.Erased + t.Redacted }

// Count counts one outcome.
func (t *Tally) Count(outcome Outcome) {
	switch outcome {
	case Erased:
		t.Erased++
	case Redacted:
		t.Redacted++
	case Untested:
		t.Untested++
	case Later:
		t.Later++
	case Partial:
		t.Partial++
	case Held:
		t.Held++
	case Kept:
	}
}

// CountFinding counts an outcome, and what else is known of a row that stays.
func (t *Tally) CountFinding(finding Finding) {
	t.Count(finding.Outcome)
	if finding.Mention {
		t.Mentions++
	}
	if finding.Unreached {
		t.Untested++
	}
	if finding.Unsearched && finding.Outcome == Untested {
		t.Unsearched++
	}
}

// Add counts another tally too.
func (t *Tally) Add(other Tally) {
	t.Erased += other.Erased
	t.Redacted += other.Redacted
	t.Untested += other.Untested
	t.Later += other.Later
	t.Partial += other.Partial
	t.Mentions += other.Mentions
	t.Unsearched += other.Unsearched
	t.Held += other.Held
	t.HeldCopies += other.HeldCopies
	t.Lives += other.Lives
}

// A Test says what becomes of a row. It may be called concurrently.
type Test func(context.Context, *query.Candidate) (Finding, error)

// TestBy returns one marker's Test, which also tells which rows come too late.
// With the marker's selector in the clear, it needs no hashing and finds mentions.
// The selector may be nil.
func (s *Set) TestBy(m *Marker, selector *query.Selector) Test {
	return s.afterRedactions(m, s.selectedBy(m, selector))
}

// selectedBy is TestBy as if there were no redactions, and m were none.
func (s *Set) selectedBy(m *Marker, selector *query.Selector) Test {
	anywhere := m.SearchesWholeItem()
	selects := m.testByHashes()
	if selector != nil {
		selects = selector.SiftedTest()
	}
	if m.testsKeys(selector) {
		selects = doubtingKeyless(selects)
	}
	return func(ctx context.Context, c *query.Candidate) (Finding, error) {
		var finding Finding
		if m.isInRange(c.Row) {
			switch verdict := selects(c); {
			case verdict == query.Yes && m.Spans(c.Row) && m.Redacts():
				return Finding{Outcome: Erased, By: m}, nil
			case verdict == query.Yes && m.Spans(c.Row):
				return s.Covered(m, c), nil
			case verdict == query.Yes:
				finding.Outcome = Later
			case verdict == query.Unknown:
				finding.Outcome = Untested
				finding.Unsearched = c.Unsearched()
				fallthrough
			default:
				finding.Mention = selector != nil && selector.OnlyMentioned(c)
			}
			if finding.Outcome == Kept && anywhere && c.IsPartial() {
				finding.Outcome = Partial
			}
		}
		if m.Listed {
			return s.listedBy(ctx, m, c, finding)
		}
		if finding.Outcome == Kept && !StandsForLife(c.Row) {
			return finding, nil
		}
		return s.consultTombstones(ctx, c, finding)
	}
}

// testsKeys reports whether a marker selects by key. Of a listed one, only the selector can tell, which may be nil.
func (m *Marker) testsKeys(selector *query.Selector) bool {
	if selector != nil {
		return slices.ContainsFunc(selector.Terms, func(term query.Term) bool { return !term.Field.Of.IsInItem() })
	}
	return !m.Listed && slices.ContainsFunc(m.Terms, func(term Term) bool { return !term.Of.IsInItem() })
}

// doubtingKeyless leaves a row without keys untested if its item may have the selected ones.
func doubtingKeyless(selects func(*query.Candidate) query.Verdict) func(*query.Candidate) query.Verdict {
	return func(c *query.Candidate) query.Verdict {
		verdict := selects(c)
		if verdict == query.No && c.MayPassWithKeys(selects) {
			return query.Unknown
		}
		return verdict
	}
}

// listedBy revises what a listed marker's selector has found of a row, by the tombstones.
func (s *Set) listedBy(ctx context.Context, m *Marker, c *query.Candidate, finding Finding) (Finding, error) {
	buried, err := s.consultTombstones(ctx, c, finding)
	goes := buried.Outcome == Erased && (finding.Outcome != Kept || m.isSame(buried.By))
	if goes || slices.ContainsFunc(buried.Waiting, m.isSame) {
		return buried, err
	}
	return finding, err
}

// SearchesWholeItem reports whether the marker looks for a value anywhere in an item.
func (m *Marker) SearchesWholeItem() bool {
	return slices.ContainsFunc(m.Terms, func(term Term) bool { return term.Of == query.OfAnywhere })
}

// testByHashes returns a test that gives the verdicts of the marker's selector.
func (m *Marker) testByHashes() func(*query.Candidate) query.Verdict {
	hashers := sync.Pool{New: func() any { return newHasher(m.Salt) }}
	return func(c *query.Candidate) query.Verdict {
		h, _ := hashers.Get().(*hasher)
		defer hashers.Put(h)
		verdict := query.Yes
		for _, term := range m.Terms {
			verdict = min(verdict, c.Test(term.Field, func(token []byte) bool { return term.holds(h.short(token)) }))
		}
		return verdict
	}
}
