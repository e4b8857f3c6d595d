package backoff

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestDoublingFillsItsBoundAndNeverPassesIt(t *testing.T) {
	pause := Doubling(100, 500)
	for failures, bound := range map[int]time.Duration{1: 100, 2: 200, 3: 400, 4: 500, 1000: 500} {
		var longest time.Duration
		for range 200 {
			longest = max(longest, pause(failures))
		}
		if longest < bound/2 || longest >= bound {
			t.Errorf("after %d failures the longest pause is %v, want just under %v", failures, longest, bound)
		}
	}
}

func TestAttemptsBeginAtOnceAndEndWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
		defer cancel()
		got := slices.Collect(Attempts(ctx, Steady(time.Second)))
		if !slices.Equal(got, []int{1, 2, 3}) {
			t.Errorf("got attempts %v", got)
		}
	})
}
