package watch

import (
	"slices"
	"time"
)

// series has a value for each step up to now, the oldest first. A step without data is 0.
type series []float64

func (s series) sum() (total float64) {
	for _, value := range s {
		total += value
	}
	return total
}

// plus adds a series of the same length.
func (s series) plus(other series) series {
	sums := slices.Clone(s)
	for i, value := range other {
		sums[i] += value
	}
	return sums
}

// before leaves out the last span.
func (s series) before(span time.Duration) series { return s[:len(s)-int(span/step)] }

// peaks returns the maximum of each longer period.
func (s series) peaks(period time.Duration) (peaks series) {
	for values := range slices.Chunk(s, int(period/step)) {
		peaks = append(peaks, slices.Max(values))
	}
	return peaks
}

// breaches reports whether m of any n values in a row reach the threshold, as an alarm would have.
func (s series) breaches(threshold float64, m, n int) bool {
	for start := range s {
		reached := 0
		for _, value := range s[start:min(start+n, len(s))] {
			if value >= threshold {
				reached++
			}
		}
		if reached >= m {
			return true
		}
	}
	return false
}
