package query

import (
	"slices"
	"sync"
	"sync/atomic"

	"ttlarchive/internal/item"
)

// observed is what the rows that reached a term had. It explains an empty result.
type observed struct {
	tested  atomic.Bool
	present atomic.Bool // a row had the field, or may have had it
	tokens  sync.Map    // the term's tokens that a row had, for keys and sort keys
}

// notePresence follows the candidate's test against the field.
func (o *observed) notePresence(c *Candidate, field Field) {
	if field.Of == OfKey || o.present.Load() {
		return
	}
	o.tested.Store(true)
	present := c.Row.SK != nil
	if field.Of == OfAttribute {
		present = c.anyOfField(field, func(item.Value) bool { return true }) != No
	}
	if present {
		o.present.Store(true)
	}
}

// NoRowHadField reports whether rows were tested against the term, and none had
// its attribute or a sort key. A row that fails an earlier term is not tested.
func (t Term) NoRowHadField() bool {
	return t.observed != nil && t.observed.tested.Load() && !t.observed.present.Load()
}

// Met reports whether any row tested so far had this one of the selector's keys.
// A key with a sort key also counts as met where its partition key alone was.
func (s *Selector) Met(key Key) bool {
	return s.metAny(OfKey, append(key.tokens(), tokensOf(key.PK)...))
}

// MetSortKey is Met for one of the values of a term on the sort key.
func (s *Selector) MetSortKey(value string) bool {
	return s.metAny(OfSortKey, tokensOf(value))
}

func (s *Selector) metAny(part Part, tokens []string) bool {
	return slices.ContainsFunc(s.Terms, func(term Term) bool {
		return term.Field.Of == part && term.observed != nil && slices.ContainsFunc(tokens, func(token string) bool {
			_, met := term.observed.tokens.Load(token)
			return met
		})
	})
}

// namedAttribute is a top-level attribute that a filter names.
type namedAttribute struct {
	name            string
	tested, present atomic.Bool
}

// Filter narrows the selection to the rows for which a condition holds.
func (s *Selector) Filter(condition Condition) {
	s.Others = append(s.Others, condition)
	for _, path := range pathsIn(condition) {
		if !slices.ContainsFunc(s.attributes, func(a *namedAttribute) bool { return a.name == path[0].Name }) {
			s.attributes = append(s.attributes, &namedAttribute{name: path[0].Name})
		}
	}
}

// pathsIn returns the paths that a condition from a filter looks at.
func pathsIn(condition Condition) []Path {
	var children []Condition
	switch n := condition.(type) {
	case And:
		children = n
	case Or:
		children = n
	case Not:
		children = []Condition{n.Condition}
	case Comparison:
		return []Path{n.Operand.Path}
	case Pair:
		return []Path{n.Left.Path, n.Right.Path}
	case Between:
		return []Path{n.Operand.Path}
	case BeginsWith:
		return []Path{n.Path}
	case Contains:
		return []Path{n.Path}
	case Exists:
		return []Path{n.Path}
	case HasType:
		return []Path{n.Path}
	}
	var paths []Path
	for _, child := range children {
		paths = append(paths, pathsIn(child)...)
	}
	return paths
}

func (s *Selector) noteAttributes(c *Candidate) {
	for _, attribute := range s.attributes {
		if attribute.present.Load() {
			continue
		}
		attribute.tested.Store(true)
		if (Exists{Path: Path{{Name: attribute.name}}}).Test(c) != No {
			attribute.present.Store(true)
		}
	}
}

// AbsentAttributes returns the names in the filter that none of the rows tested had.
func (s *Selector) AbsentAttributes() []string {
	var names []string
	for _, attribute := range s.attributes {
		if attribute.tested.Load() && !attribute.present.Load() {
			names = append(names, attribute.name)
		}
	}
	return names
}
