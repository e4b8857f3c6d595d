package maintain_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/keyindex"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// freshDays stores four overlapping files for each of some days, and returns their keys.
func freshDays(t *testing.T, in store.Store, days format.Day) (keys []string) {
	t.Helper()
	for day := range days {
		for i := range 4 {
			keys = append(keys, archivetest.Feed(t, in, someDay+day, i*2, i*2+3)...)
		}
	}
	return slices.Compact(keys)
}

func TestSecondRunOnlyLists(t *testing.T) {
	stored := new(storetest.Memory)
	archivetest.StoreSettings(t, stored, settings.Text{})
	want := freshDays(t, stored, 3)
	_, err := compactAll(t, stored)
	archivetest.Must(t, err)
	archivetest.ExpectOnce(t, stored, want)

	quiet := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
		readsIndex := op == storetest.ReadAt && strings.HasPrefix(key, keyindex.Prefix)
		if op != storetest.List && op != storetest.Get && !readsIndex {
			t.Errorf("%s %s, with nothing new", op, key)
		}
		return nil
	}}
	_, err = compactAll(t, quiet)
	archivetest.Must(t, err)

	archivetest.Must(t, stored.Delete(t.Context(), archivetest.Keys(t, stored, format.StatePrefix)...))
	if done, err := compactAll(t, stored); err != nil || len(done.Steps) != 0 || done.Days != 3 {
		t.Errorf("without the state: %+v and %v, want 3 days and no merge", done, err)
	}
}

func TestEveryFaultInCompactionIsSafe(t *testing.T) {
	storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
		stored := new(storetest.Memory)
		want := freshDays(t, stored, 2)
		archivetest.StoreSettings(t, stored, settings.Text{}) // of format 1, so the raise meets the faults too
		done, err := compactAll(t, fault.Wrap(stored))
		if (err != nil) != fault.Struck() || len(done.Problems) > 0 {
			t.Errorf("got %v and the problems %v, though struck is %t", err, done.Problems, fault.Struck())
		}
		archivetest.ExpectShown(t, stored, want)
		_, err = compactAll(t, stored)
		archivetest.Must(t, err)
		archivetest.ExpectOnce(t, stored, want)
	})
}

// A legal hold on one object must not keep every older day unmerged for ever.
func TestFailingDayDoesNotHoldUpTheOthers(t *testing.T) {
	stored := new(storetest.Memory)
	want := freshDays(t, stored, 3)
	held := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
		if op == storetest.Delete && strings.HasPrefix(key, (someDay+2).Folder(format.DataPrefix)) {
			return storetest.ErrStaged
		}
		return nil
	}}
	if done, err := compactAll(t, held); !errors.Is(err, storetest.ErrStaged) || done.Days != 2 || done.Backlog != 4 {
		t.Errorf("got %+v and %v, want two days done, a backlog of 4 and the error", done, err)
	}
	archivetest.ExpectShown(t, stored, want)
}

func TestFailingJobsDoNotStopCompaction(t *testing.T) {
	stored := new(storetest.Memory)
	archivetest.StoreSettings(t, stored, settings.Text{})
	want := freshDays(t, stored, 1)
	m := quietMaintainer(stored)
	m.Failures = storetest.Hooked{
		Store:  m.Failures,
		Before: func(storetest.Op, string) error { return storetest.ErrStaged },
	}
	m.CheckStream = func(context.Context) (string, error) { return "", storetest.ErrStaged }
	_, err := m.Run(t.Context())
	if err == nil || !strings.HasPrefix(err.Error(), "replay: ") || !strings.Contains(err.Error(), "stream check: ") {
		t.Errorf("got %v, want the failure of replay, and then of the stream check", err)
	}
	archivetest.ExpectOnce(t, stored, want)
}

func TestFailingStoreIsNotTriedForEveryDay(t *testing.T) {
	stored, writes := new(storetest.Memory), 0
	freshDays(t, stored, 6)
	readOnly := storetest.Hooked{Store: stored, Before: func(op storetest.Op, _ string) error {
		if op != storetest.Create {
			return nil
		}
		writes++
		return storetest.ErrStaged
	}}
	a := archivetest.Open(t, readOnly)
	a.Limits.DaysAtOnce = 1
	done, err := maintain.Compact(t.Context(), a, compact.Options{})
	if !errors.Is(err, storetest.ErrStaged) || writes != 3 || done.Backlog != 24 {
		t.Errorf("got %+v and %v after %d writes, want it to stop after 3", done, err, writes)
	}
}

func TestNoDayIsCompactedWithoutTheMarkers(t *testing.T) {
	stored, reads := new(storetest.Memory), 0
	freshDays(t, stored, 1)
	marker := format.ErasurePrefix + strings.Repeat("0", 32) + ".json"
	archivetest.Must(t, stored.Create(t.Context(), marker, strings.NewReader("{}")))
	unreadable := storetest.Hooked{Store: stored, Before: func(_ storetest.Op, key string) error {
		if key != marker {
			return nil
		}
		reads++
		return storetest.ErrStaged
	}}
	done, err := compactAll(t, unreadable)
	if !errors.Is(err, storetest.ErrStaged) || len(done.Steps) > 0 || reads == 0 {
		t.Errorf("got %+v and %v, want it to merge nothing", done, err)
	}
}
