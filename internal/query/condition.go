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

// BeginsWith holds if a value at the path is a string with the prefix.
type BeginsWith struct {
	Path   Path
	Prefix string
}

// Contains holds if a value at the path is a string that has the constant as a
// substring, or a set or a list that has it as a member.
type Contains struct {
	Path     Path
	Constant Constant
}

// Exists holds if there is a value at the path, even a NULL.
type Exists struct{ Path Path }

// HasType holds if a value at the path has the type.
type HasType struct {
	Path Path
	Type item.Type
}

// Path leads from an item to any number of values. Its first step is a name.
//
// A step that meets a string goes on into it, if the string holds a JSON object
// or array. In a row without an old image, a path finds only the keys.
type Path []Step

// Step is one step of a Path.
type Step struct {
	Kind  StepKind
	Name  string // of a ByName step, and of a ByIndex step that is also a name, as in a.0
	Index int    // of a ByIndex step, from 0
	// SkipsJSON keeps the step out of strings, as in DynamoDB's expressions.
	SkipsJSON bool
}

// StepKind says how a Step picks members.
type StepKind uint8

// The kinds of step.
const (
	ByName     StepKind = iota // a member of a map
	ByIndex                    // an element of a list, and never of a set
	AnyElement                 // each element of a list or a set
)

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
func (n BeginsWith) Test(c *Candidate) Verdict {
	return c.anyAt(n.Path, theValue, Constant{Type: item.S, Text: n.Prefix}.begins)
}

// Test implements Condition.
func (n Contains) Test(c *Candidate) Verdict {
	if n.Constant.HasMembers() && c.lacksPartOf(n.Path) {
		return Unknown
	}
	reach := oneMember
	if n.Constant.Type == item.NULL { // which is what an excluded element becomes
		reach = allMembers
	}
	return c.anyAt(n.Path, reach, n.Constant.isPartOf)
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
