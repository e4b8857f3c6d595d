package query

import (
	"slices"
	"sync"
	"sync/atomic"
)

// observed is what the rows that reached a term on their keys had. It explains an empty result.
type observed struct {
	tested     atomic.Bool
	hadSortKey atomic.Bool
	tokens     sync.Map // the term's tokens that a row had
}

func (o *observed) noteSortKey(c *Candidate) {
	if !o.hadSortKey.Load() {
		o.tested.Store(true)
		o.hadSortKey.CompareAndSwap(false, c.Row.SK != nil)
	}
}

// NoRowHadSortKey reports whether rows were tested against a term on the sort key, and none
// had one. A row that fails an earlier term is not tested.
func (t Term) NoRowHadSortKey() bool {
	return t.observed != nil && t.observed.tested.Load() && !t.observed.hadSortKey.Load()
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
