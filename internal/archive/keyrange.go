package archive

import (
	"bytes"
	"encoding/base64"
	"slices"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// KeyRange names some items of one partition. Each key is given as a row holds it, and as
// item.Value.AppendCanonical writes it: S unchanged, N as a plain decimal, B as base64. Nil sets no limit.
type KeyRange struct {
	// Keys are the table's. A row that was stored under other names or types is no item of that table.
	Keys format.Keys
	PK   []byte
	// From and To are the least and the greatest sort key, whatever the direction. For one item, both are its sort key.
	From, To Bound
	// Prefix is what the sort key begins with. For a binary it is the base64 of the first bytes.
	Prefix []byte
	// After is the sort key at which the page before has ended.
	After      []byte
	Descending bool
	// Expected is how many rows the caller is likely to take, or 0 if it cannot say. It changes only the cost.
	Expected int
}

// Bound is one end of a range of sort keys. The zero Bound is open.
type Bound struct {
	Key       []byte
	Exclusive bool
}

// SortOrder returns bytes that compare as DynamoDB orders a key: numbers by value, and the others by their bytes.
func SortOrder(kind item.Type, key []byte) []byte {
	switch kind {
	case item.N:
		if number, ok := item.ParseNumber(key); ok {
			return number.AppendOrdered(nil)
		}
	case item.B:
		if decoded, err := base64.StdEncoding.AppendDecode([]byte{}, key); err == nil {
			return decoded
		}
	default: // a string is in order as it is
	}
	return key
}

// span is the sort keys from one SortOrder up to, and without, another. A nil before is open.
type span struct{ from, before []byte }

func (s span) has(order []byte) bool {
	return bytes.Compare(order, s.from) >= 0 && (s.before == nil || bytes.Compare(order, s.before) < 0)
}

func (s span) isEmpty() bool { return !s.has(s.from) }

// covers and overlaps take spans that are not empty.
func (s span) covers(other span) bool {
	return s.has(other.from) && (s.before == nil || bytes.Compare(other.before, s.before) <= 0)
}

func (s span) overlaps(other span) bool { return s.has(other.from) || other.has(s.from) }

func (s *span) raise(from []byte) {
	if bytes.Compare(from, s.from) > 0 {
		s.from = from
	}
}

func (s *span) lower(before []byte) {
	if s.before == nil || bytes.Compare(before, s.before) < 0 {
		s.before = before
	}
}

// successor is the least text that is greater.
func successor(order []byte) []byte { return append(bytes.Clone(order), 0) }

// pass leaves out a key and all that come before it in a direction.
func (s *span) pass(order []byte, descending bool) {
	if descending {
		s.lower(append([]byte{}, order...)) // nil would be open
	} else {
		s.raise(successor(order))
	}
}

// after returns what is left of s in a direction, once a part at its start is done.
func (s span) after(done span, descending bool) (rest span, isLeft bool) {
	if descending {
		s.lower(append([]byte{}, done.from...))
		return s, !s.isEmpty()
	}
	s.raise(done.before)
	return s, done.before != nil && !s.isEmpty()
}

func (k *KeyRange) order(sk []byte) []byte { return SortOrder(k.Keys.Sort.Type, sk) }

func (k *KeyRange) span() (s span) {
	if k.From.Key != nil {
		s.raise(k.order(k.From.Key))
	}
	if k.From.Key != nil && k.From.Exclusive {
		s.raise(successor(k.order(k.From.Key)))
	}
	if k.To.Key != nil {
		s.lower(successor(k.order(k.To.Key)))
	}
	if k.To.Key != nil && k.To.Exclusive {
		s.lower(k.order(k.To.Key))
	}
	if k.After != nil {
		s.pass(k.order(k.After), k.Descending)
	}
	prefix := k.order(k.Prefix)
	s.raise(prefix)
	for i, last := range slices.Backward(prefix) {
		if last != 0xff {
			s.lower(append(bytes.Clone(prefix[:i]), last+1))
			break
		}
	}
	return s
}
