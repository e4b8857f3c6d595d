package job_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/job"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/ui"
)

func TestRunGivesUpAPhaseOnlyAfterThreeFailuresInARow(t *testing.T) {
	for name, c := range map[string]struct {
		failing []int
		read    int
	}{
		"in a row":         {[]int{1, 2, 3}, 1},
		"now and then":     {[]int{0, 1, 3, 4}, 2},
		"across its start": {[]int{0, 4, 5}, 3},
	} {
		s := filled(t, 6)
		var files []archive.File
		for _, i := range c.failing {
			files = append(files, archivetest.Files(t, s)[i])
		}
		got, err := locally(t, failing(s, storetest.ErrStaged, files...), phases(func(a *archive.Archive) []phase {
			return []phase{reading(a), reading(a)}
		}))
		if len(got.Lines) != 2*c.read || !errors.Is(err, storetest.ErrStaged) {
			t.Errorf("%s: two phases give %q and %v, want %d lines each", name, got.Lines, err, c.read)
		}
	}
}

func TestRunTakesTheNewestDayFirstAndStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	a := archivetest.Open(t, filled(t, 1, 2))
	a.Limits.DaysAtOnce = 1
	p := reading(a)
	p.Run = func(_ context.Context, task job.Task) (r result, _ error) {
		cancel()
		r.Report.note("read %d", task.Day)
		return r, nil
	}
	for _, c := range []struct {
		phase phase
		want  []string
	}{{p, []string{"read 2"}}, {step("late"), nil}} {
		got, err := job.Run(ctx, job.Job[diary]{Archive: a, Phases: []phase{c.phase}})
		expect(t, got, c.want...)
		expectError(t, err, "context canceled")
	}
}

type stepCounter struct {
	ui.Reporter
	totals []int
}

func (c *stepCounter) Step(total int) { c.totals = append(c.totals, total) }

func TestOnlyTheDaysOfACountedPhaseAreShownAsProgress(t *testing.T) {
	a := archivetest.Open(t, filled(t, 3, 1))
	a.Limits.DaysAtOnce = 1
	counted := reading(a)
	counted.Counted = true
	var shown stepCounter
	_, err := job.Run(ui.With(t.Context(), &shown), job.Job[diary]{Archive: a, Phases: []phase{reading(a), counted}})
	if err != nil || !slices.Equal(shown.totals, []int{2, 2}) {
		t.Errorf("the steps are %v, with the error %v", shown.totals, err)
	}
}
