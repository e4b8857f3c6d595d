package query

import (
	"slices"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// Condition is a node of the one tree that every way of selecting rows becomes.
// Its kinds are the types in this file and in compare.go, and Term and *Mentions.
type Condition interface {
	// Test evaluates the condition on a row.
	Test(*Candidate) Verdict
}

// Verdict is the outcome of a test, in three-valued logic.
type Verdict uint8

// The verdicts, ordered so that the least of several is their conjunction.
const (
	No      Verdict = iota
	Unknown         // the attribute was not stored, so nobody can tell
	Yes
)

func verdictOf(holds bool) Verdict {
	if holds {
		return Yes
	}
	return No
}

// And holds if all of its conditions do.
type And []Condition

// Or holds if any of its conditions does.
type Or []Condition

// Not holds if its condition does not. What is Unknown stays so.
type Not struct{ Condition }

// Reasons holds for a row that was deleted for one of them.
type Reasons []format.Reason

// Period holds for a row whose Time lies within it, both ends included. An
// end that is item.NoTime is open. A row without a time is in no period.
type Period struct{ From, To item.Time }

// Exists holds if there is a value at the path, even a NULL.
type Exists struct{ Path Path }

// HasType holds if a value at the path has the type.
type HasType struct {
	Path Path
	Type item.Type
}

// Test implements Condition.
func (a And) Test(c *Candidate) Verdict {
	verdict := Yes
	for _, condition := range a {
		verdict = min(verdict, condition.Test(c))
		if verdict == No {
			break
		}
	}
	return verdict
}

// Test implements Condition.
func (o Or) Test(c *Candidate) Verdict {
	verdict := No
	for _, condition := range o {
		verdict = max(verdict, condition.Test(c))
		if verdict == Yes {
			break
		}
	}
	return verdict
}

// Test implements Condition.
func (n Not) Test(c *Candidate) Verdict { return Yes - n.Condition.Test(c) }

// Test implements Condition.
func (r Reasons) Test(c *Candidate) Verdict {
	return verdictOf(slices.Contains(r, format.Reason(c.Row.Reason)))
}

// Test implements Condition.
func (p Period) Test(c *Candidate) Verdict {
	t := c.Row.Time()
	return verdictOf(t != item.NoTime && t >= p.From && (p.To == item.NoTime || t <= p.To))
}

// Test implements Condition.
func (n Exists) Test(c *Candidate) Verdict {
	return c.anyAt(n.Path, theValue, func(item.Value) bool { return true })
}

// Test implements Condition.
func (n HasType) Test(c *Candidate) Verdict {
	return c.anyAt(n.Path, theValue, func(value item.Value) bool { return value.Type() == n.Type })
}

// Filter is the settings Only and Skip. The zero Filter keeps every item.
type Filter struct{ tree And }

// NewFilter returns the filter that keeps the items that match any of only,
// unless they match any of skip.
func NewFilter(only, skip []item.Match) Filter {
	var f Filter
	if len(skip) > 0 {
		f.tree = append(f.tree, Not{AnyOf(skip...)})
	}
	if len(only) > 0 {
		f.tree = append(f.tree, AnyOf(only...))
	}
	return f
}

// AnyOf returns the condition that an item has one of some matches.
func AnyOf(matches ...item.Match) Or {
	var terms Or
	for _, match := range matches {
		term := Term{Field: Attribute(match.Path)}
		if match.Prefix {
			term.prefix = &match.Value.Text
		} else {
			term.Tokens = tokenSet(match.Value.Text)
		}
		terms = append(terms, term)
	}
	return terms
}

// Keeps reports whether the candidate passes. A test that cannot be made drops nothing.
func (f Filter) Keeps(c *Candidate) bool { return f.tree.Test(c) != No }

// leavesOf returns the tests that And, Or and Not join in a condition.
func leavesOf(condition Condition) []Condition {
	var children []Condition
	switch n := condition.(type) {
	case And:
		children = n
	case Or:
		children = n
	case Not:
		children = []Condition{n.Condition}
	default:
		return []Condition{condition}
	}
	var leaves []Condition
	for _, child := range children {
		leaves = append(leaves, leavesOf(child)...)
	}
	return leaves
}

// pathsIn returns the paths that a condition from a filter looks at.
func pathsIn(condition Condition) []Path {
	var paths []Path
	for _, leaf := range leavesOf(condition) {
		switch n := leaf.(type) {
		case Comparison:
			paths = append(paths, n.Operand.Path)
		case Pair:
			paths = append(paths, n.Left.Path, n.Right.Path)
		case Between:
			paths = append(paths, n.Operand.Path)
		case Exists:
			paths = append(paths, n.Path)
		case HasType:
			paths = append(paths, n.Path)
		}
	}
	return paths
}
