package stats

import (
	"iter"
	"maps"
	"slices"
)

// exactValues is how many values, from 0 up, a histogram tells apart. As seconds, that is eleven days.
const exactValues = 1_000_000

// fewValues are sorted sooner than a table of counts is cleared and searched.
const fewValues = 1 << 14

// histogram counts values. It keeps their first six digits, so that its size does not grow with their number.
type histogram struct {
	few   []int64         // all the values, until there are more than fewValues
	usual []int64         // by value, since a map would take a third of the time of Stats
	rare  map[int64]int64 // the negative values, and the large ones
	total int64
}

func (h *histogram) add(value int64) {
	unit := int64(1)
	for rest := max(value, -value); rest >= exactValues; rest /= 10 {
		unit *= 10
	}
	if unit > 1 {
		value -= value % unit
	}
	h.total++
	h.few = append(h.few, value)
	if h.total > fewValues {
		for _, value := range h.few {
			h.count(value)
		}
		h.few = h.few[:0]
	}
}

func (h *histogram) count(value int64) {
	if 0 <= value && value < exactValues {
		if missing := int(value) + 1 - len(h.usual); missing > 0 {
			h.usual = append(h.usual, make([]int64, missing)...)
		}
		h.usual[value]++
		return
	}
	if h.rare == nil {
		h.rare = map[int64]int64{}
	}
	h.rare[value]++
}

// counts yields the values in order, each with its count.
func (h *histogram) counts() iter.Seq2[int64, int64] {
	return func(yield func(value, count int64) bool) {
		rare := slices.Sorted(maps.Keys(h.rare))
		negatives, _ := slices.BinarySearch(rare, 0)
		for _, value := range rare[:negatives] {
			if !yield(value, h.rare[value]) {
				return
			}
		}
		for value, count := range h.usual {
			if count > 0 && !yield(int64(value), count) {
				return
			}
		}
		for _, value := range rare[negatives:] {
			if !yield(value, h.rare[value]) {
				return
			}
		}
	}
}

// percentile returns the nearest-rank percentile p, or nil if there are no values.
func (h *histogram) percentile(p int64) *int64 {
	if len(h.few) > 0 {
		slices.Sort(h.few)
		return new(h.few[(h.total*p+99)/100-1])
	}
	var seen int64
	for value, count := range h.counts() {
		seen += count
		if seen*100 >= h.total*p {
			return new(value)
		}
	}
	return nil
}
