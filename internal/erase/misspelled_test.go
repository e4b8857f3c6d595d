package erase_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/settings/pathcheck"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// withNearPath has "User" where ofUser asks for "user", and only after many items of another kind.
func withNearPath(t *testing.T) store.Store {
	stored := new(storetest.Memory)
	archivetest.StoreSettings(t, stored, settings.Text{})
	archivetest.Must(t, compactAll(t, stored)) // gives it a ledger
	_, records := archivetest.Batch(someDay, 0, 10_001)
	deliver(t, stored, append(records, archivetest.Expiry(someDay, "z", `"User":{"S":"x"}`))...)
	return stored
}

func TestAMisspelledErasureStoresNothing(t *testing.T) {
	stored := withNearPath(t)
	before := archivetest.Keys(t, stored, "")
	if _, err := tryErase(t, stored, ofUser(nil)); !errors.Is(err, pathcheck.ErrMisspelled) {
		t.Errorf("got %v, want a refusal", err)
	}
	if after := archivetest.Keys(t, stored, ""); !slices.Equal(before, after) {
		t.Errorf("the archive had %v, and has %v", before, after)
	}
}

func TestAPathThatOnlyARecordHasIsNotMisspelled(t *testing.T) {
	failures := failuresOf(t, failure(1, archivetest.Expiry(someDay, "a", theirs)))
	if receipt := mustErase(t, withNearPath(t), ofUser(failures)); receipt.FailureRecords != 1 {
		t.Errorf("got %+v, want the record erased", receipt)
	}
}

func TestAnErasureThatWasCutShortIsFinishedThoughItsPathIsGone(t *testing.T) {
	stored := withNearPath(t)
	opened := archivetest.Open(t, stored)
	earlier := ofUser(nil)
	m, err := marker.New(nil, &earlier.Selector, opened.Manifest.Salt, earlier.Moment.Add(-time.Second), "")
	archivetest.Must(t, err)
	archivetest.Must(t, opened.PutMarker(t.Context(), m))
	if receipt := mustErase(t, stored, ofUser(nil)); !receipt.Resumed {
		t.Errorf("got %+v, want it resumed", receipt)
	}
}
