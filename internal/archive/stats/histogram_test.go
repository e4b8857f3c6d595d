package stats

import "testing"

func TestPercentilesSpanNegativeExactAndRoundedValues(t *testing.T) {
	if got := new(histogram).percentile(50); got != nil {
		t.Errorf("an empty histogram gives %d", *got)
	}
	for _, repeats := range []int{1, fewValues} {
		var h histogram
		for range repeats {
			for _, value := range []int64{12_345_678, 7, -3, 999_999, 0, 7, -2_345_678, 1_000_009, 50, 50} {
				h.add(value)
			}
		}
		for i, want := range []int64{-2_345_670, -3, 0, 7, 7, 50, 50, 999_999, 1_000_000, 12_345_600} {
			p := int64(10 * (i + 1))
			if got := *h.percentile(p); got != want {
				t.Errorf("percentile %d of %d values is %d, want %d", p, h.total, got, want)
			}
		}
	}
}
