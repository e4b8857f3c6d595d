package marker

import (
	"cmp"
	"fmt"
	"slices"

	"ttlarchive/internal/format"
)

// Checked is what is known of one stored object. An object's name fixes its
// content, so this stays true. The zero value knows nothing.
type Checked struct {
	// Markers are those whose terms cover none of its rows.
	Markers Numbers `json:"markers,omitempty"`
	// Untested means that a row lacks an attribute that one of them tests, so
	// that a tombstone may cover it.
	Untested bool `json:"untested,omitzero"`
	// Lives means that a row may stand for a life, which the tombstone of another day's row may cover.
	Lives bool `json:"lives,omitzero"`
	// Tombstones are those of its day, or of all days if it has none. They cover none of its rows either.
	Tombstones Digest `json:"tombstones,omitzero"`
}

// Clean returns what is known of an object that none of the set's markers covers, nor these tombstones.
func (s *Set) Clean(tally Tally, tombstones Digest) Checked {
	return Checked{
		Markers: s.All(), Untested: tally.Untested+tally.Partial+tally.Redacted > 0,
		Lives: tally.Lives > 0, Tombstones: tombstones,
	}
}

// Numbers is a set of markers, as sorted ranges of their numbers in the index.
type Numbers []Range

// Range is its first number, its last number, and the Digest of the keys of the
// markers in it. Under an index that has other markers there, it stands for none.
type Range [3]uint64

// span is the entries from..to-1 of an index.
type span struct{ from, to int }

// spansOf returns the entries of the index that some numbers stand for.
func (x *index) spansOf(numbers Numbers) (spans []span) {
	for _, r := range numbers {
		found := span{from: x.position(int64(r[0])), to: x.position(int64(r[1]) + 1)}
		if found.from < found.to && x.rangeOf(found) == r {
			spans = append(spans, found)
		}
	}
	return spans
}

// position returns that of the first entry with at least this number.
func (x *index) position(number int64) int {
	i, _ := slices.BinarySearchFunc(x.Entries, number, func(e indexEntry, number int64) int {
		return cmp.Compare(e.Number, number)
	})
	return i
}

func (x *index) rangeOf(s span) Range {
	first := x.Entries[s.from]
	last := x.Entries[s.to-1]
	return Range{uint64(first.Number), uint64(last.Number), uint64(last.before + last.digest - first.before)}
}

// numbersOf joins spans into as few ranges as possible.
func (x *index) numbersOf(spans []span) (numbers Numbers) {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	var joined []span
	for _, s := range spans {
		last := len(joined) - 1
		if last >= 0 && s.from <= joined[last].to {
			joined[last].to = max(joined[last].to, s.to)
		} else {
			joined = append(joined, s)
		}
	}
	for _, s := range joined {
		numbers = append(numbers, x.rangeOf(s))
	}
	return numbers
}

// Pending returns the filter of what may still cover a row of an object of any days.
func (s *Set) Pending(checked Checked) *Filter { return s.pending(checked, s.AllTombstones(), true) }

// PendingOn is Pending for an object of one day.
func (s *Set) PendingOn(day format.Day, checked Checked) *Filter {
	return s.pending(checked, s.TombstonesOn(day), s.mayBuryLaterRows(day))
}

func (s *Set) pending(checked Checked, tombstones Digest, laterRows bool) *Filter {
	newTombstones := tombstones != 0 && tombstones != checked.Tombstones
	id := fmt.Sprint(checked.Markers, checked.Untested, checked.Lives, laterRows, newTombstones)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.filters[id] != nil {
		return s.filters[id]
	}
	f := &Filter{set: s, untested: checked.Untested && s.testsAttribute()}
	spans := s.index.spansOf(checked.Markers)
	for _, e := range s.entries {
		at := s.index.position(e.number)
		if e.number == 0 || !slices.ContainsFunc(spans, func(s span) bool { return s.from <= at && at < s.to }) {
			f.entries = append(f.entries, e)
		}
	}
	// Once an object has been checked against a marker, only those three kinds of row are left to its tombstones.
	f.newTombstones = newTombstones && (len(f.entries) > 0 || f.untested || checked.Lives || laterRows)
	s.filters[id] = f
	return f
}

// All returns the numbers of all the set's registered markers.
func (s *Set) All() Numbers {
	s.numbering.Do(func() { s.all = s.numbersOf(s.entries...) })
	return s.all
}

// NumbersOf returns the numbers of the markers with some keys, as far as they are registered.
func (s *Set) NumbersOf(keys ...string) Numbers {
	var entries []entry
	for _, key := range keys {
		if e := s.find(key); e != nil {
			entries = append(entries, *e)
		}
	}
	return s.numbersOf(entries...)
}

// Includes reports whether some numbers stand for the marker with a key.
func (s *Set) Includes(numbers Numbers, key string) bool {
	own := s.NumbersOf(key)
	return own != nil && slices.Equal(s.Union(numbers, own), s.Union(numbers, nil))
}

func (s *Set) numbersOf(entries ...entry) Numbers {
	var spans []span
	for _, e := range entries {
		if e.number != 0 {
			at := s.index.position(e.number)
			spans = append(spans, span{from: at, to: at + 1})
		}
	}
	return s.index.numbersOf(spans)
}

// Union returns the numbers that are in a or b, in as few ranges as possible.
func (s *Set) Union(a, b Numbers) Numbers {
	return s.index.numbersOf(s.index.spansOf(slices.Concat(a, b)))
}
