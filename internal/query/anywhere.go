package query

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"

	"ttlarchive/internal/item"
)

// separator joins the parts of a key in a single-table design, as in USER#ann#ORDER#7.
const separator = '#'

// Anywhere narrows the selection to rows that hold one of the values, whole, at
// any depth: as a value, as a name in a map, or between separators in a string.
func (s *Selector) Anywhere(values []string, ignoreCase bool) {
	term := anywhereTerm(values, ignoreCase)
	s.Terms = append(s.Terms, term)
	s.mentions = &Mentions{IgnoreCase: ignoreCase, whole: term, folded: foldAll(values, ignoreCase)}
}

func anywhereTerm(values []string, ignoreCase bool) Term {
	field := Field{Of: OfAnywhere, IgnoreCase: ignoreCase, Binaries: true}
	tokens := map[string]bool{}
	for i, folded := range foldAll(values, ignoreCase) {
		field.Lengths = append(field.Lengths, 1+strings.Count(values[i], string(separator)))
		for _, token := range tokensOf(string(folded)) {
			tokens[token] = true
		}
	}
	slices.Sort(field.Lengths)
	field.Lengths = slices.Compact(field.Lengths)
	return Term{Field: field, Values: values, Tokens: tokens}
}

func foldAll(values []string, ignoreCase bool) [][]byte {
	folded := make([][]byte, len(values))
	for i, value := range values {
		folded[i] = appendFolded(nil, []byte(value), ignoreCase)
	}
	return folded
}

// appendFolded appends text, with Unicode's full case folding if ignoreCase is set.
// Markers store hashes of the result, so this is part of the format.
func appendFolded(dst, text []byte, ignoreCase bool) []byte {
	if !ignoreCase {
		return append(dst, text...)
	}
	start := len(dst)
	for _, c := range text {
		if c >= utf8.RuneSelf {
			return append(dst[:start], cases.Fold().Bytes(text)...)
		}
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}

// testAnywhere is Candidate.Test for OfAnywhere. What was excluded is not stored,
// so it is nowhere. Only a damaged record or an unopened binary leaves the answer open.
func (c *Candidate) testAnywhere(field Field, wanted func(token []byte) bool) Verdict {
	offer := func(kind item.Type, text []byte) bool {
		c.token = c.token[:0]
		return c.offer(kind, text, wanted)
	}
	found := c.anyText(field, func(kind item.Type, text []byte) bool {
		if offer(kind, text) {
			return true
		}
		return kind == item.S && slices.ContainsFunc(field.Lengths, func(parts int) bool {
			return anyRun(text, parts, func(run []byte) bool { return offer(item.S, run) })
		})
	})
	if !found && (c.item().Damaged || field.Binaries && c.Unsearched()) {
		return Unknown
	}
	return verdictOf(found)
}

// anyRun tests each stretch of text that is so many whole parts between separators.
func anyRun(text []byte, parts int, test func([]byte) bool) bool {
	start := 0
	seen := 0
	for end := 0; end <= len(text); end++ {
		next := bytes.IndexByte(text[end:], separator)
		if next < 0 && seen == 0 {
			return false // the one part is the whole text
		}
		end += next
		if next < 0 {
			end = len(text)
		}
		seen++
		if seen >= parts {
			if test(text[start:end]) {
				return true
			}
			start += bytes.IndexByte(text[start:], separator) + 1
		}
	}
	return false
}

// anyText tests each string, number, binary and name in the row's keys and item.
func (c *Candidate) anyText(field Field, test func(kind item.Type, text []byte) bool) bool {
	known := c.item()
	folded := func(kind item.Type, text []byte) bool {
		if field.IgnoreCase {
			c.folded = appendFolded(c.folded[:0], text, true)
			text = c.folded
		}
		return test(kind, text)
	}
	opened := func(kind item.Type, text []byte) bool {
		return folded(kind, text) || kind == item.B && field.Binaries && c.anyTextInBinary(text, folded)
	}
	// A hand-written event's image may lack the keys.
	row := c.Row
	return c.anyTextIn(known.Image, 0, opened) || c.anyTextIn(known.Keys, 0, opened) ||
		row.PK != nil && opened(row.Layout.Keys.Partition.Type, row.PK) ||
		row.SK != nil && opened(row.Layout.Keys.Sort.Type, row.SK)
}

func (c *Candidate) anyTextIn(value item.Value, depth int, test func(item.Type, []byte) bool) bool {
	switch kind := value.Type(); kind {
	case item.Absent, item.BOOL, item.NULL:
		return false
	case item.N:
		c.text = value.AppendCanonical(c.text[:0])
		return test(kind, c.text)
	case item.B:
		return test(kind, value.Text())
	case item.S:
		return test(kind, value.Text()) || c.anyTextIn(c.nested(depth).DecodeNested(value), depth+1, test)
	default:
		for member := range value.Members() {
			if kind == item.M && test(item.S, member.Name()) || c.anyTextIn(member, depth, test) {
				return true
			}
		}
		return false
	}
}

// Mentions holds for a row that has one of the values only inside longer text.
// It never holds where Selector.Anywhere does.
type Mentions struct {
	IgnoreCase bool

	whole  Term
	folded [][]byte
}

// NewMentions returns the condition for some values.
func NewMentions(values []string, ignoreCase bool) *Mentions {
	var s Selector
	s.Anywhere(values, ignoreCase)
	return s.mentions
}

// Test implements Condition.
func (m *Mentions) Test(c *Candidate) Verdict {
	inside := c.anyText(m.whole.Field, func(kind item.Type, text []byte) bool {
		return kind == item.S && slices.ContainsFunc(m.folded,
			func(value []byte) bool { return bytes.Contains(text, value) })
	})
	if !inside && (c.item().Damaged || c.Unsearched()) && m.whole.Test(c) != Yes {
		return Unknown
	}
	return verdictOf(inside && m.whole.Test(c) != Yes)
}

// OnlyMentioned reports whether a row would be selected, but that it holds a value
// of Anywhere only inside longer text.
func (s *Selector) OnlyMentioned(c *Candidate) bool {
	if s.mentions == nil || s.mentions.Test(c) != Yes || s.Others.Test(c) != Yes {
		return false
	}
	return !slices.ContainsFunc(s.Terms, func(term Term) bool {
		return term.Field.Of != OfAnywhere && term.Test(c) != Yes
	})
}

// SearchesWholeItem reports whether a row can fail the selection for want of an
// excluded attribute, where any other test would be Unknown.
func (s *Selector) SearchesWholeItem() bool {
	return s.mentions != nil || slices.ContainsFunc(s.Others, func(condition Condition) bool {
		_, isMentions := condition.(*Mentions)
		return isMentions
	})
}
