// Package query is the one matcher of rows. The selectors of find, restore and
// erase, the erasure markers, and the settings Only and Skip all test rows here.
//
// Every way of selecting becomes a tree of Conditions. One kind of leaf is the
// Term, which holds if a field of the row has one of its tokens. Tokens are plain
// bytes that are equal exactly when values match, so an erasure can keep hashes
// of them in their place.
package query

import (
	"bytes"
	"encoding/binary"
	"slices"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// Key names items: by partition key alone, or with a sort key.
type Key struct {
	PK string
	SK *string
}

// tokens returns those of the rows that the key names.
func (k Key) tokens() (tokens []string) {
	if k.SK == nil {
		return tokensOf(k.PK)
	}
	for _, pk := range tokensOf(k.PK) {
		for _, sk := range tokensOf(*k.SK) {
			tokens = append(tokens, pk+sk)
		}
	}
	return tokens
}

// Term asks that a field have one of some tokens.
type Term struct {
	Field  Field
	Tokens map[string]bool
	// Keys, for OfKey, or else Values are what the tokens stand for, as typed.
	Keys   []Key
	Values []string

	prefix   *string // if set, any value that starts with it matches, in place of Tokens
	observed *observed
}

// Selector picks rows. The zero Selector picks all.
type Selector struct {
	Days  format.Days
	Terms []Term
	// Others must hold too. Unlike Terms, they cannot be hashed for an erasure marker.
	Others And

	partitionKeys [][]byte
	mentions      *Mentions  // set by Anywhere
	watches       []*Watch   // set by Watch
	named         *namedRows // set by Rows
}

// Keys narrows the selection to these items. It may be called once.
func (s *Selector) Keys(keys []Key) {
	term := Term{Field: Field{Of: OfKey}, Keys: keys, Tokens: map[string]bool{}, observed: new(observed)}
	s.partitionKeys = [][]byte{}
	for _, key := range keys {
		literal := item.NewLiteral(key.PK)
		s.partitionKeys = append(s.partitionKeys, []byte(literal.Text))
		if literal.Number != "" {
			s.partitionKeys = append(s.partitionKeys, []byte(literal.Number))
		}
		for _, token := range key.tokens() {
			term.Tokens[token] = true
		}
	}
	slices.SortFunc(s.partitionKeys, bytes.Compare)
	s.partitionKeys = slices.CompactFunc(s.partitionKeys, bytes.Equal)
	s.Terms = slices.Insert(s.Terms, 0, term) // first, as the cheapest to test
}

// Where narrows the selection to rows whose field matches any of the values, as typed.
func (s *Selector) Where(field Field, values ...string) {
	term := Term{Field: field, Values: values, Tokens: tokenSet(values...), observed: new(observed)}
	s.Terms = append(s.Terms, term)
}

// Prefixes narrows the selection to rows whose key starts with any of the
// prefixes. The part is OfKeyPrefix or OfSortKeyPrefix.
func (s *Selector) Prefixes(part Part, prefixes ...string) {
	term := Term{Field: Field{Of: part}, Values: prefixes, Tokens: map[string]bool{}}
	for _, prefix := range prefixes {
		term.Field.Lengths = append(term.Field.Lengths, len(prefix))
		term.Tokens[string(appendToken(nil, item.S, []byte(prefix)))] = true
	}
	slices.Sort(term.Field.Lengths)
	term.Field.Lengths = slices.Compact(term.Field.Lengths)
	s.Terms = append(s.Terms, term)
}

// Filter narrows the selection to the rows for which a condition holds.
func (s *Selector) Filter(condition Condition) { s.Others = append(s.Others, condition) }

// Tree returns all of the selection but its Days, as one condition.
func (s *Selector) Tree() And {
	var tree And
	for _, term := range s.Terms {
		tree = append(tree, term)
	}
	return append(tree, s.Others...)
}

// SelectsAll reports whether every row of the Days is selected.
func (s *Selector) SelectsAll() bool { return s.Terms == nil && s.Others == nil }

// NeedsItem reports whether Test may look at a row's item, or at whether it has one.
func (s *Selector) NeedsItem() bool {
	return slices.ContainsFunc(s.Tree(), func(condition Condition) bool {
		switch c := condition.(type) {
		case Term:
			return c.Field.Of.IsInItem()
		case Reasons, Period:
			return false
		}
		return true
	})
}

// Bounds is what every selected row keeps to. A reader skips what lies outside.
type Bounds struct {
	// Each is nil if it does not apply. Keys are the partition keys, in order.
	Keys                         [][]byte
	KeyPrefixes, SortKeyPrefixes []string
	Period                       *Period
}

// Unbounded reports whether the bounds rule nothing out.
func (b Bounds) Unbounded() bool {
	return b.Keys == nil && b.KeyPrefixes == nil && b.SortKeyPrefixes == nil && b.Period == nil
}

// Bounds returns the selection's bounds.
func (s *Selector) Bounds() Bounds {
	bounds := Bounds{Keys: s.partitionKeys}
	if s.named != nil {
		return bounds // a named row that is skipped unread would be taken for missing
	}
	for _, term := range s.Terms {
		if term.Field.Of == OfKeyPrefix {
			bounds.KeyPrefixes = term.Values
		}
		if term.Field.Of == OfSortKeyPrefix {
			bounds.SortKeyPrefixes = term.Values
		}
	}
	for _, condition := range s.Others {
		if period, isPeriod := condition.(Period); isPeriod {
			bounds.Period = &period
		}
	}
	return bounds
}

// Test applies the selection to a row. Days are for the caller, who can skip whole folders.
func (s *Selector) Test(c *Candidate) Verdict {
	verdict := Yes
	hasKeys := true // so that every path is looked for in it, whatever the other tests say
	for _, term := range s.Terms {
		verdict = min(verdict, term.Test(c))
		if verdict == No {
			hasKeys = term.Field.Of.IsInItem()
			break
		}
	}
	if hasKeys {
		for _, w := range s.watches {
			w.note(c)
		}
	}
	if verdict != No {
		verdict = min(verdict, s.Others.Test(c))
	}
	if s.named == nil {
		return verdict
	}
	lines := s.named.matching(c)
	if len(lines) == 0 {
		return No
	}
	if verdict == No {
		markFound(lines) // the row is there, and another term leaves it out
	}
	return verdict
}

// Test implements Condition.
func (t Term) Test(c *Candidate) Verdict {
	verdict := c.Test(t.Field, func(token []byte) bool {
		if t.prefix != nil {
			return bytes.HasPrefix(token[tokenHeaderBytes:], []byte(*t.prefix))
		}
		found := t.Tokens[string(token)]
		if found && t.Field.Of != OfAttribute && t.observed != nil {
			t.observed.tokens.LoadOrStore(string(token), true)
		}
		return found
	})
	if t.observed != nil && t.Field.Of == OfSortKey {
		t.observed.noteSortKey(c)
	}
	return verdict
}

func tokenSet(values ...string) map[string]bool {
	tokens := map[string]bool{}
	for _, value := range values {
		for _, token := range tokensOf(value) {
			tokens[token] = true
		}
	}
	return tokens
}

// tokensOf returns the tokens that a value as typed matches: as text, and if
// it reads as one, as a Number.
func tokensOf(value string) []string {
	literal := item.NewLiteral(value)
	tokens := []string{string(appendToken(nil, item.S, []byte(literal.Text)))}
	if literal.Number != "" {
		tokens = append(tokens, string(appendToken(nil, item.N, []byte(literal.Number))))
	}
	return tokens
}

// tokenHeaderBytes come before the text in a token.
const tokenHeaderBytes = 5

// appendToken appends N or S, the text's length and the text. Erasure markers
// store hashes of tokens, so this is part of the format.
func appendToken(dst []byte, kind item.Type, text []byte) []byte {
	class := byte('S')
	if kind == item.N {
		class = 'N'
	}
	return append(binary.BigEndian.AppendUint32(append(dst, class), uint32(len(text))), text...)
}
