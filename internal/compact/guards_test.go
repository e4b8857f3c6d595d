package compact_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

var skipLocks = settings.Text{Skip: "Type=lock"}

func deliverTyped(t *testing.T, to store.Store, day format.Day, kind string) {
	t.Helper()
	record := archivetest.Expiry(day, kind, `"Type":{"S":"`+kind+`"}`)
	archivetest.Must(t, archivetest.Deliver(t, to, settings.Text{}, record))
}

// failingOn returns a store that fails one operation under a prefix.
func failingOn(s store.Store, failed storetest.Op, prefix string) store.Store {
	return storetest.Hooked{Store: s, Before: func(op storetest.Op, key string) error {
		if op == failed && strings.HasPrefix(key, prefix) {
			return storetest.ErrStaged
		}
		return nil
	}}
}

func expectFailure(t *testing.T, in store.Store, options compact.Options) {
	t.Helper()
	_, err := compact.Run(t.Context(), archivetest.Open(t, in), options)
	if !errors.Is(err, storetest.ErrStaged) {
		t.Fatalf("got %v, want the staged failure", err)
	}
}

// withLateLock delivers a row that skipLocks rejects, once a rewrite has counted its loss.
func withLateLock(t *testing.T, stored store.Store) store.Store {
	var once sync.Once
	return storetest.Hooked{Store: stored, Before: func(_ storetest.Op, key string) error {
		if key == format.LedgerRootKey { // the raise comes before the first write
			once.Do(func() { deliverTyped(t, stored, someDay, "lock") })
		}
		return nil
	}}
}

func TestADryRunChangesNothing(t *testing.T) {
	for _, options := range []compact.Options{
		{DryRun: true},
		{DryRun: true, Rewrite: true},
		{DryRun: true, Rewrite: true, AllowLoss: true},
	} {
		stored := new(storetest.Memory)
		deliverTyped(t, stored, someDay, "order")
		before := archivetest.Keys(t, stored, "")
		compactWith(t, archivetest.Open(t, stored), options)
		if after := archivetest.Keys(t, stored, ""); !slices.Equal(after, before) {
			t.Errorf("%+v changed %q to %q", options, before, after)
		}
	}
}

func TestADayThatFailedIsCompactedInTheNextRun(t *testing.T) {
	stored := new(storetest.Memory)
	deliverTyped(t, stored, someDay, "order")
	expectFailure(t, failingOn(stored, storetest.Create, format.DataPrefix), compact.Options{})
	if done := compactWith(t, archivetest.Open(t, stored), compact.Options{}); len(done.Steps) != 1 {
		t.Errorf("got %+v, want one merge", done.Steps)
	}
}

func TestADamagedFileIsReportedInEveryRun(t *testing.T) {
	stored := new(storetest.Memory)
	archivetest.StoreContent(t, stored, someDay, 0, []byte("junk"))
	for run := range 2 {
		if done := compactWith(t, archivetest.Open(t, stored), compact.Options{}); len(done.Problems) != 1 {
			t.Errorf("run %d names %v", run, done.Problems)
		}
	}
}

func TestOnlyARewriteDropsRows(t *testing.T) {
	stored := new(storetest.Memory)
	deliverTyped(t, stored, someDay, "lock")
	archivetest.StoreSettings(t, stored, skipLocks)
	compactWith(t, archivetest.Open(t, stored), compact.Options{AllowLoss: true})
	archivetest.ExpectOnce(t, stored, []string{"lock"})
}

func TestARewriteWithoutLeaveKeepsARowThatCameAfterItsPreview(t *testing.T) {
	stored := new(storetest.Memory)
	deliverTyped(t, stored, someDay, "order")
	archivetest.StoreSettings(t, stored, skipLocks)
	compactWith(t, archivetest.Open(t, withLateLock(t, stored)), compact.Options{Rewrite: true})
	archivetest.ExpectOnce(t, stored, []string{"lock", "order"})
}

func TestARewriteWhosePreviewFailsChangesNothing(t *testing.T) {
	stored := new(storetest.Memory)
	deliverTyped(t, stored, someDay, "order")
	deliverTyped(t, stored, someDay+1, "lock")
	archivetest.StoreSettings(t, stored, skipLocks)
	before := archivetest.Keys(t, stored, format.DataPrefix)
	expectFailure(t, failingOn(stored, storetest.ReadAt, before[1]), compact.Options{Rewrite: true})
	if after := archivetest.Keys(t, stored, format.DataPrefix); !slices.Equal(after, before) {
		t.Errorf("it changed %q to %q", before, after)
	}
}

func TestARewriteResumesOnlyOneThatDroppedTheSame(t *testing.T) {
	for name, first := range map[string]struct {
		text      settings.Text
		allowLoss bool
	}{
		"other settings": {allowLoss: true},
		"no leave":       {text: skipLocks},
	} {
		t.Run(name, func(t *testing.T) {
			stored := new(storetest.Memory)
			deliverTyped(t, stored, someDay+1, "order")
			archivetest.StoreSettings(t, stored, first.text)
			flaky := failingOn(withLateLock(t, stored), storetest.Create, (someDay + 1).Folder(format.DataPrefix))
			expectFailure(t, flaky, compact.Options{Rewrite: true, AllowLoss: first.allowLoss})
			archivetest.ExpectOnce(t, stored, []string{"lock", "order"})

			archivetest.StoreSettings(t, stored, skipLocks)
			compactWith(t, archivetest.Open(t, stored), compact.Options{Rewrite: true, AllowLoss: true})
			archivetest.ExpectOnce(t, stored, []string{"order"})
		})
	}
}

func TestARewriteRefusesToExcludeAKey(t *testing.T) {
	stored := new(storetest.Memory)
	deliverTyped(t, stored, someDay, "order")
	archivetest.StoreSettings(t, stored, settings.Text{ExcludeAttributes: "id"})
	_, err := compact.Run(t.Context(), archivetest.Open(t, stored), compact.Options{Rewrite: true, AllowLoss: true})
	if err == nil || !strings.Contains(err.Error(), "is a key") {
		t.Errorf("got %v", err)
	}
}

func TestARewriteKeepsARowWithoutAnImage(t *testing.T) {
	stored := new(storetest.Memory)
	record := archivetest.Removal(someDay, `"Keys":{"id":{"S":"a"}}`)
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{}, record))
	archivetest.StoreSettings(t, stored, settings.Text{Skip: "id=a"})
	compactWith(t, archivetest.Open(t, stored), compact.Options{Rewrite: true, AllowLoss: true})
	archivetest.ExpectOnce(t, stored, []string{"a"})
}
