package query

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"ttlarchive/internal/item"
)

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

// String formats the path as a filter writes it.
func (p Path) String() string {
	var text strings.Builder
	for i, step := range p {
		switch {
		case step.Kind == AnyElement:
			text.WriteString("[*]")
		case step.Kind == ByIndex:
			text.WriteString("[" + strconv.Itoa(step.Index) + "]")
		case i > 0:
			text.WriteString("." + step.Name)
		default:
			text.WriteString(step.Name)
		}
	}
	return text.String()
}

// reach says how much of a value a test depends on.
type reach uint8

const (
	theValue   reach = iota
	oneMember        // which may have been excluded
	allMembers       // so that the answer is unknown if any was excluded
)

// anyAt reports whether a value at a path passes a test. If none does, the verdict
// is Unknown where such a value may have been excluded, or was never stored.
func (c *Candidate) anyAt(path Path, reach reach, test func(item.Value) bool) Verdict {
	known := c.item()
	value := known.Image.Member(path[0].Name)
	isKey := false
	if value == nil {
		value = known.Keys.Member(path[0].Name)
		isKey = value != nil
	}
	excluded := known.Excluded != nil && path.meets(known.Excluded, 0)
	lacksMember := reach != theValue && known.Excluded != nil && path.meets(known.Excluded, 1)
	if lacksMember && reach == allMembers {
		return Unknown
	}
	stored := func(value item.Value) bool {
		// An excluded element of a list leaves a NULL in its place.
		placeholder := excluded && value.Type() == item.NULL
		return !placeholder && test(value)
	}
	switch {
	case value != nil && c.walk(value, path[1:], 0, stored):
		return Yes
	case excluded || lacksMember || !isKey && (known.Image == nil || known.Damaged):
		return Unknown
	}
	return No
}

// walk tests the values that steps lead to. Depth counts the strings that it has gone into.
func (c *Candidate) walk(value item.Value, steps Path, depth int, test func(item.Value) bool) bool {
	if len(steps) == 0 {
		return test(value)
	}
	if value.Type() == item.S && !steps[0].SkipsJSON {
		value = c.nested(depth).DecodeNested(value)
		depth++
	}
	step := steps[0]
	kind := value.Type()
	if step.Kind == ByName || kind == item.M && step.Name != "" {
		member := value.Member(step.Name)
		return member != nil && c.walk(member, steps[1:], depth, test)
	}
	if kind != item.L && (step.Kind == ByIndex || !kind.IsSet()) {
		return false
	}
	index := 0
	for member := range value.Members() {
		if (step.Kind == AnyElement || index == step.Index) && c.walk(member, steps[1:], depth, test) {
			return true
		}
		index++
	}
	return false
}

// MayReach reports whether the selection tests an attribute that one of the paths can exclude.
func (s *Selector) MayReach(excluded []item.Path) bool {
	var cuts []string
	for _, path := range excluded {
		cuts = append(cuts, path.String())
	}
	inTerm := func(term Term) bool { return term.Field.Path.MayLeadInto(cuts) || term.Field.OrPath.MayLeadInto(cuts) }
	inFilter := func(path Path) bool { return path.meets(cuts, 0) }
	return slices.ContainsFunc(s.Terms, inTerm) || slices.ContainsFunc(pathsIn(s.Others), inFilter)
}

// anyDepth is more steps than any excluded path has.
const anyDepth = math.MaxInt32

// meets reports whether the path can lead to or into one of the excluded paths,
// or to a value that had one of them no more than depth steps below it.
// A list keeps its size when an element is excluded, but that is not worth telling apart.
func (p Path) meets(excluded []string, depth int) bool {
	for other := range item.StoredPaths(excluded) {
		names := other.Names()
		shared := min(len(names), len(p))
		if len(names)-len(p) <= depth && slices.EqualFunc(p[:shared], names[:shared], Step.mayBe) {
			return true
		}
	}
	return false
}

// mayBe reports whether a step can pick what a name in a setting's path does.
func (s Step) mayBe(name string) bool {
	index, err := strconv.Atoi(name)
	switch s.Kind {
	case ByIndex:
		return name == "*" || err == nil && index == s.Index
	case AnyElement:
		return name == "*" || err == nil
	default:
		return name == s.Name
	}
}

// AttributesOf returns the names of the attributes that a filter reads.
func AttributesOf(filter Condition) []string {
	var names []string
	for _, path := range pathsIn(filter) {
		names = append(names, path[0].Name)
	}
	return names
}
