package query

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// keyLimits is what a selector's terms ask of one part of the key.
type keyLimits struct {
	format.Key
	values   []Term // each must hold
	prefixes []string
}

// CheckPossible returns an error if no item of a table with these keys could ever be selected.
// It names no value.
func (s *Selector) CheckPossible(table format.Keys) error {
	partition := keyLimits{Key: table.Partition}
	sort := keyLimits{Key: table.Sort}
	var keys []Key
	for _, term := range s.Terms {
		names := term.Field.Path.Names()
		switch {
		case term.Field.Of == OfKey:
			keys = term.Keys
		case term.Field.Of == OfKeyPrefix:
			partition.prefixes = term.Values
		case term.Field.Of == OfSortKeyPrefix:
			sort.prefixes = term.Values
		case term.Field.Of == OfSortKey:
			sort.values = append(sort.values, term)
		case term.Field.Of == OfAttribute && slices.Equal(names, []string{partition.Name}):
			partition.values = append(partition.values, term)
		case term.Field.Of == OfAttribute && slices.Equal(names, []string{sort.Name}):
			sort.values = append(sort.values, term)
		}
	}
	hasSortKey := func(key Key) bool { return key.SK != nil }
	asksForSortKey := sort.values != nil || sort.prefixes != nil || slices.ContainsFunc(keys, hasSortKey)
	if asksForSortKey && partition.Name != "" && sort.Name == "" {
		return errors.New("the table has no sort key: leave out --sk and --sk-prefix")
	}
	if !partition.allowsAny() {
		return partition.conflict("partition")
	}
	if !sort.allowsAny() {
		return sort.conflict("sort")
	}
	if keys == nil {
		return nil
	}
	keys = slices.DeleteFunc(slices.Clone(keys), func(key Key) bool { return !partition.allows(key.PK) })
	if len(keys) == 0 {
		return partition.conflict("partition")
	}
	if !slices.ContainsFunc(keys, func(key Key) bool { return key.SK == nil || sort.allows(*key.SK) }) {
		return sort.conflict("sort")
	}
	return nil
}

func (l keyLimits) conflict(part string) error {
	rule := "a key is never empty"
	if l.Type == item.N {
		rule = "this one is a Number"
	}
	return fmt.Errorf("no %s key can meet all that is asked of it. Every flag must hold for the same row, and %s: "+
		"correct the values, or run one erasure for each flag", part, rule)
}

func (l keyLimits) allowsAny() bool {
	if l.values != nil {
		return slices.ContainsFunc(l.values[0].Values, l.allows)
	}
	canStartANumber := func(prefix string) bool { return strings.Trim(prefix, "-.0123456789") == "" }
	return l.Type != item.N || l.prefixes == nil || slices.ContainsFunc(l.prefixes, canStartANumber)
}

// allows reports whether a key that matches a value, as typed, can pass every limit.
func (l keyLimits) allows(value string) bool {
	literal := item.NewLiteral(value)
	mayBeNumber := l.Type == item.N || l.Type == item.Absent
	return l.Type != item.N && l.passes(item.S, literal.Text) || mayBeNumber && l.passes(item.N, literal.Number)
}

func (l keyLimits) passes(kind item.Type, text string) bool {
	token := string(appendToken(nil, kind, []byte(text)))
	fails := func(term Term) bool { return !term.Tokens[token] }
	starts := func(prefix string) bool { return strings.HasPrefix(text, prefix) }
	return text != "" && !slices.ContainsFunc(l.values, fails) &&
		(l.prefixes == nil || slices.ContainsFunc(l.prefixes, starts))
}
