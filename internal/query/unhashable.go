package query

import (
	"fmt"
	"maps"
	"slices"
)

func isPeriod(condition Condition) bool {
	_, is := condition.(Period)
	return is
}

// IsHashable reports whether hashes of the terms, with the days and times, select the same rows.
func (s *Selector) IsHashable() bool {
	return !slices.ContainsFunc(s.Others, func(condition Condition) bool { return !isPeriod(condition) })
}

// StandIn returns a hashable selector with the same days and times. Its one token is that of
// no row, and is the same only for the same selection, so that an erasure knows an earlier run of itself.
func (s *Selector) StandIn() *Selector {
	standIn := &Selector{Days: s.Days}
	token := []byte{'Q'}
	for _, condition := range s.Tree() {
		switch c := condition.(type) {
		case Period:
			standIn.Others = append(standIn.Others, c)
		case Term:
			token = c.appendDescription(token)
		case *Mentions:
			token = c.whole.appendDescription(append(token, "mentions "...))
		default:
			token = fmt.Appendf(token, "%#v\n", c)
		}
	}
	standIn.Terms = []Term{{Field: Field{Of: OfRow}, Tokens: map[string]bool{string(token): true}}}
	return standIn
}

func (t Term) appendDescription(dst []byte) []byte {
	return fmt.Appendf(dst, "%v %q\n", t.Field, slices.Sorted(maps.Keys(t.Tokens)))
}
