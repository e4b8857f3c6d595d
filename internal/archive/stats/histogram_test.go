package stats

import "testing"

func TestPercentilesSpanNegativeExactAndRoundedValues(t *testing.T) {
	var h histogram
	h.add(40) // must be gone after the reset
	h.add(-40)
	h.reset()
	if got := h.percentile(50); got != nil {
		t.Errorf("an empty histogram gives %d", *got)
	}
	for _, value := range []int64{12_345_678, 7, -3, 999_999, 0, 7, -2_345_678, 1_000_009, 50, 50} {
		h.add(value)
	}
	for i, want := range []int64{-2_345_670, -3, 0, 7, 7, 50, 50, 999_999, 1_000_000, 12_345_600} {
		p := int64(10 * (i + 1))
		if got := *h.percentile(p); got != want {
			t.Errorf("percentile %d is %d, want %d", p, got, want)
		}
	}
}
