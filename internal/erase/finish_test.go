package erase_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// sameDeletion gives a record the id that makes it one deletion with others, whatever their images hold.
func sameDeletion(attributes ...string) string {
	return `{"eventID":"1",` + strings.TrimPrefix(archivetest.Expiry(someDay, "a", attributes...), "{")
}

// withCopyInQuarantine has a row, and a record of the same deletion that only the row's tombstone identifies.
func withCopyInQuarantine(t *testing.T) store.Store {
	stored := new(storetest.Memory)
	archivetest.StoreSettings(t, stored, settings.Text{})
	archivetest.Must(t, compactAll(t, stored)) // gives it a ledger
	excluding := settings.Text{ExcludeAttributes: "user"}
	archivetest.Must(t, archivetest.Deliver(t, stored, excluding, sameDeletion(theirs, flaw)))
	deliver(t, stored, sameDeletion(theirs))
	return stored
}

func TestTheMaintainerFinishesNoErasureWhoseRecordsItCouldNotSweep(t *testing.T) {
	stored := settled(t)
	failures := failuresOf(t, failure(1, archivetest.Expiry(someDay, "b", others)))
	archivetest.PutMarker(t, stored, archivetest.ByKeys("nobody"), moment)
	if err := runMaintainer(t, stored, failing(failures, storetest.List, "")); err == nil {
		t.Error("the run did not fail")
	}
	expectFinished(t, stored, false)
	archivetest.Must(t, runMaintainer(t, stored, failures))
	expectFinished(t, stored, true)
}

func TestTheMaintainerFinishesAnErasureOnlyAfterTheRecordsThatItsTombstonesIdentify(t *testing.T) {
	stored := withCopyInQuarantine(t)
	archivetest.PutMarker(t, stored, ofUser(nil).Selector, moment)
	_ = runMaintainer(t, stored, new(storetest.Memory)) // its replay reports the record
	expectKeys(t, stored, format.QuarantinePrefix, nil)
	expectFinished(t, stored, true)
}

func TestAnErasureIsUnfinishedUntilItsLastSweepOfTheRecords(t *testing.T) {
	stored := withCopyInQuarantine(t)
	var refused atomic.Bool
	flaky := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
		if op == storetest.Delete && strings.HasPrefix(key, format.QuarantinePrefix) && !refused.Swap(true) {
			return storetest.ErrStaged
		}
		return nil
	}}
	_, err := tryErase(t, flaky, ofUser(nil))
	expectStaged(t, err)
	expectFinished(t, stored, false)
	archivetest.Must(t, compactAll(t, stored))
	expectKeys(t, stored, format.QuarantinePrefix, nil)
	expectFinished(t, stored, true)
}

func TestNoSweepFinishesAnErasureBesideAFileThatItDidNotLookInto(t *testing.T) {
	stored := settled(t)
	stray := someDay.Folder(format.DataPrefix) + "copy.parquet"
	overwrite(t, stored, stray, secret)
	mustErase(t, stored, ofUser(nil))
	expectFinished(t, stored, false)
	_ = runMaintainer(t, stored, new(storetest.Memory)) // it may report the file
	archivetest.Must(t, compactAll(t, stored))
	expectFinished(t, stored, false)
	archivetest.Must(t, stored.Delete(t.Context(), stray))
	archivetest.Must(t, compactAll(t, stored))
	expectFinished(t, stored, true)
}
