package job_test

import (
	"errors"
	"slices"
	"testing"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

const march, laterInMarch, april format.Day = 60, 61, 100

func twoMonths(t *testing.T) store.Store {
	s := new(storetest.Memory)
	for _, day := range []format.Day{march, laterInMarch, april} {
		put(t, s, day, 0)
	}
	return s
}

func constant(inputs string) func(format.Day) string {
	return func(format.Day) string { return inputs }
}

func oneOf(days ...format.Day) func(archive.Day) bool {
	return func(day archive.Day) bool { return slices.Contains(days, day.Day) }
}

// look is a new process that asks which days have changed.
type look struct {
	*job.Quiet
	archive *archive.Archive
	changed []archive.Day
}

func expectChanged(t *testing.T, s store.Store, phase, inputs string, want ...format.Day) look {
	t.Helper()
	a := archivetest.Open(t, s)
	listing, err := a.List(t.Context(), format.Days{})
	archivetest.Must(t, err)
	quiet, changed, err := job.ChangedDays(t.Context(), a, phase, listing.Days, constant(inputs))
	if got := archive.Dates(changed); err != nil || !slices.Equal(got, want) {
		t.Fatalf("the changed days are %v (%v), want %v", got, err, want)
	}
	return look{quiet, a, changed}
}

func (l look) findDue(t *testing.T, days ...format.Day) {
	t.Helper()
	if got := archive.Dates(l.Due(l.changed, oneOf(days...))); !slices.Equal(got, days) {
		t.Errorf("the due days are %v, want %v", got, days)
	}
	archivetest.Must(t, l.archive.SaveProgress(t.Context()))
}

func TestAMonthIsQuietFromWhenNothingIsDueUntilItsFilesOrInputsChange(t *testing.T) {
	s := twoMonths(t)
	expectChanged(t, s, "merge", "", march, laterInMarch, april).findDue(t, laterInMarch)
	expectChanged(t, s, "merge", "", march, laterInMarch).findDue(t)
	expectChanged(t, s, "merge", "")
	expectChanged(t, s, "merge", "new settings", march, laterInMarch, april)
	expectChanged(t, s, "sweep", "", march, laterInMarch, april)
	put(t, s, march, 1)
	expectChanged(t, s, "merge", "", march, laterInMarch)
}

func TestOnlyTheProgressOfChangedMonthsIsRead(t *testing.T) {
	s := twoMonths(t)
	first := expectChanged(t, s, "merge", "", march, laterInMarch, april)
	doneIn(first.archive).Set(march, "day", true)
	doneIn(first.archive).Set(april, "day", true)
	first.findDue(t, april)
	done := doneIn(expectChanged(t, s, "merge", "", april).archive)
	inMarch, _ := done.Get(march, "day")
	inApril, _ := done.Get(april, "day")
	if inMarch || !inApril {
		t.Errorf("read March: %t, and April: %t", inMarch, inApril)
	}
}

func TestAMonthSettlesWithTheFilesThatThePhaseHasLeft(t *testing.T) {
	s := twoMonths(t)
	files := archivetest.Files(t, s)
	first := expectChanged(t, s, "merge", "before", march, laterInMarch, april)
	first.findDue(t, march, laterInMarch, april)
	archivetest.Must(t, s.Delete(t.Context(), files[0].Key(), files[1].Key()))
	first.Update(&job.Day{Day: march})
	first.Update(&job.Day{Day: laterInMarch, Files: []archive.File{put(t, s, laterInMarch, 1)}})
	first.Update(&job.Day{Day: april + 1})
	first.Settle(constant("after"), oneOf(april))
	archivetest.Must(t, first.archive.SaveProgress(t.Context()))
	expectChanged(t, s, "merge", "after", april)
}

func TestChangedDaysReadsTheStateOnlyIfThereAreDays(t *testing.T) {
	s := &storetest.Hooked{Store: twoMonths(t)}
	a := archivetest.Open(t, s)
	s.Before = func(_ storetest.Op, key string) error {
		if key == format.StateKey {
			return storetest.ErrStaged
		}
		return nil
	}
	_, _, withNone := job.ChangedDays(t.Context(), a, "merge", nil, constant(""))
	_, _, withOne := job.ChangedDays(t.Context(), a, "merge", []archive.Day{{Day: march}}, constant(""))
	if withNone != nil || !errors.Is(withOne, storetest.ErrStaged) {
		t.Errorf("no day gives %v, and one gives %v", withNone, withOne)
	}
}
