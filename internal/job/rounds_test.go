package job_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store/storetest"
)

func TestARoundIsFilledToItsLimitAndCountsAllThatIsDue(t *testing.T) {
	c := cluster{t: t, store: filled(t, 3, 3, 1), newJob: readAll}
	for _, due := range []int{7, 5, 3, 1, 0} {
		archivetest.Must(t, c.plan(2))
		want := job.Load{Tasks: due, Files: due, Bytes: int64(2 * due)}
		if c.round.Due != want || len(c.round.Orders) != min(due, 2) {
			t.Fatalf("%d orders of %+v, want %+v", len(c.round.Orders), c.round.Due, want)
		}
		c.work()
	}
}

func TestALateRoundCostsNoMoreThanTheFirst(t *testing.T) {
	s := filled(t, slices.Repeat([]int{1}, 20)...)
	counted := storetest.NewDistant(s, storetest.Always(0))
	c := cluster{t: t, store: counted, newJob: remembering(job.Job[diary]{})}
	var requests []int64
	var sizes []int
	for len(sizes) == 0 || len(c.round.Orders) > 0 {
		c.work()
		counted.Requests()
		archivetest.Must(t, c.plan(2))
		requests = append(requests, counted.Requests())
		sizes = append(sizes, len(c.round.Position))
	}
	// Only the first round has no progress to save, which takes a read and a write.
	if len(sizes) != 11 || slices.Max(requests) > requests[0]+2 || slices.Max(sizes) > sizes[0] {
		t.Errorf("the rounds make %v requests, and hand on %v bytes", requests, sizes)
	}
	if sizes[0] > 20*len(archivetest.Files(t, s)[0].Key()) {
		t.Errorf("the position has %d bytes, as if it named the files of days that wait", sizes[0])
	}
}

func TestADayThatHasBegunIsNotBegunAgainAfterARoundWithoutRoomForIt(t *testing.T) {
	c := cluster{t: t, store: filled(t, 1, 1), newJob: phases(func(a *archive.Archive) []phase {
		p := reading(a)
		p.Plan = func(_ context.Context, day *job.Day) ([]job.Task, error) {
			for _, kind := range []string{"first", "second"} {
				if !day.Has(kind, day.Files[0]) {
					return job.Split(a, kind, day.Files), nil
				}
			}
			return nil, nil
		}
		return []phase{p}
	})}
	var kinds []string
	for _, limit := range []int{2, 1, 1, 1} {
		archivetest.Must(t, c.plan(limit))
		for _, order := range c.round.Orders {
			kinds = append(kinds, order.Kind)
		}
		c.work()
	}
	if !slices.Equal(kinds, []string{"first", "first", "second", "second"}) {
		t.Errorf("the tasks are %q", kinds)
	}
}

func TestTheFirstFailuresAreNamedAndTheOthersCounted(t *testing.T) {
	for files, want := range map[int]string{20: "failed every try: staged failure", 23: "\nand 3 more like those"} {
		s := filled(t, files)
		stored := archivetest.Files(t, s)
		_, err := inRoundsOf(100)(t, failing(s, storetest.ErrStaged, stored...), readAll)
		expectError(t, err, `the unit "read" of 1970-01-02, which starts at `+s.URL(stored[0].Key()))
		if !strings.HasSuffix(err.Error(), want) || strings.Count(err.Error(), "the unit") != 20 {
			t.Errorf("%d failures give %v", files, err)
		}
	}
}

func TestWhatBelongsToNoRoundOfTheJobIsRefused(t *testing.T) {
	c := cluster{t: t, store: filled(t, 1), newJob: phases(func(a *archive.Archive) []phase {
		return []phase{step("first"), reading(a)}
	})}
	for _, number := range []int{-1, 0, 2} {
		_, err := c.process().Do(t.Context(), job.Order{Phase: number})
		expectError(t, err, "the task belongs to no phase")
	}
	archivetest.Must(t, c.plan(1))
	c.work()
	otherDay, badReport := c.receipts[0], c.receipts[0]
	otherDay.Order.Day++
	badReport.Report = jsontext.Value(`[]`)
	for want, receipt := range map[string]job.Receipt{"belongs to no day": otherDay, "read the report": badReport} {
		_, err := c.process().Plan(t.Context(), c.round.Position, []job.Receipt{receipt}, 1)
		expectError(t, err, want)
	}
	_, err := c.process().Plan(t.Context(), jsontext.Value(`{"phase":`), nil, 1)
	expectError(t, err, "read how far the job has come")
}

func TestALaterRoundListsOnlyTheDaysThatAreLeft(t *testing.T) {
	var asked format.Days
	c := cluster{t: t, store: filled(t, 1, 3, 1), newJob: phases(func(a *archive.Archive) []phase {
		p := reading(a)
		p.List = func(ctx context.Context, days format.Days, d *diary) ([]archive.Day, error) {
			asked = days
			return reading(a).List(ctx, days, d)
		}
		return []phase{p}
	})}
	archivetest.Must(t, c.plan(5))
	c.work()
	archivetest.Must(t, c.plan(5))
	if asked.Contain(0) || !asked.Contain(1) || !asked.Contain(3) || asked.Contain(4) {
		t.Errorf("the second round lists %+v, want the days 1 to 3", asked)
	}
}

func TestATaskIsToBeTriedAgainIfItOrTheLedgersRootHasFailed(t *testing.T) {
	for _, cause := range []error{storetest.ErrStaged, nil} {
		s := &storetest.Hooked{Store: filled(t, 1)}
		archivetest.StoreSettings(t, s, settings.Text{})
		a := archivetest.Open(t, s)
		archivetest.Must(t, a.BeginWriting(t.Context()))
		p := reading(a)
		p.Run = func(ctx context.Context, _ job.Task) (result, error) {
			if cause != nil {
				return result{}, cause
			}
			err := a.Ledger().Update(ctx, 1, func(day *ledger.Day) error {
				day.AcceptLostObject("object", time.Unix(1, 0))
				return nil
			})
			archivetest.Must(t, err)
			s.Before = func(storetest.Op, string) error { return storetest.ErrStaged }
			return result{}, nil
		}
		_, err := job.InRounds(job.Job[diary]{Archive: a, Phases: []phase{p}}).Do(t.Context(), job.Order{})
		expectError(t, err, "staged failure")
	}
}
