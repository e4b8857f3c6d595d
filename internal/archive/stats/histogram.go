package stats

import (
	"iter"
	"maps"
	"slices"
)

// exactValues is how many values, from 0 up, a histogram tells apart. As seconds, that is eleven days.
const exactValues = 1_000_000

// histogram counts values. It keeps their first six digits, so that its size does not grow with their number.
type histogram struct {
	usual []int64         // by value, since a map would take a third of the time of Stats
	rare  map[int64]int64 // the negative values, and the large ones
	total int64
}

func (h *histogram) add(value int64) {
	h.total++
	if 0 <= value && value < exactValues {
		if missing := int(value) + 1 - len(h.usual); missing > 0 {
			h.usual = append(h.usual, make([]int64, missing)...)
		}
		h.usual[value]++
		return
	}
	unit := int64(1)
	for max(value, -value)/unit >= exactValues {
		unit *= 10
	}
	if h.rare == nil {
		h.rare = map[int64]int64{}
	}
	h.rare[value/unit*unit]++
}

func (h *histogram) reset() { *h = histogram{usual: h.usual[:0]} }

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
	var seen int64
	for value, count := range h.counts() {
		seen += count
		if seen*100 >= h.total*p {
			return new(value)
		}
	}
	return nil
}
