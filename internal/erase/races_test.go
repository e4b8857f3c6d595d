package erase_test

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

func TestTheOnlyGoodCopyOutlivesAFailedSweepOfItsDay(t *testing.T) {
	for _, op := range []storetest.Op{storetest.List, storetest.ReadAt} {
		t.Run(string(op), func(t *testing.T) {
			stored := new(storetest.Versioned)
			archivetest.StoreSettings(t, stored, settings.Text{})
			deliver(t, stored, archivetest.Expiry(someDay, "a", theirs), archivetest.Expiry(someDay, "b", others))
			overwrite(t, stored, archivetest.Keys(t, stored, format.DataPrefix)[0], "junk")
			good := archivetest.Keys(t, stored.Noncurrent(), format.DataPrefix)
			archivetest.PutMarker(t, stored, ofUser(nil).Selector, moment)
			flaky := withOwnVersions{Store: failing(stored, op, format.DataPrefix), versions: stored.Noncurrent()}
			_, err := erase.SweepData(t.Context(), archivetest.Open(t, flaky), format.Days{})
			if err == nil {
				t.Error("the sweep did not fail")
			}
			expectVersions(t, stored, good...)
		})
	}
}

func TestTheOnlyGoodCopyOutlivesProgressThatVouchesForADamagedFile(t *testing.T) {
	for name, finish := range map[string]func(*testing.T, store.Store){
		"erase": func(t *testing.T, in store.Store) { mustErase(t, in, ofUser(nil)) },
		"sweep": func(t *testing.T, in store.Store) { sweepData(t, in) },
	} {
		t.Run(name, func(t *testing.T) {
			stored := new(storetest.Versioned)
			deliver(t, stored, archivetest.Expiry(someDay, "a", theirs), archivetest.Expiry(someDay, "b", others))
			eraseUntilDataVersions(t, stored, ofUser(nil))
			damaged := archivetest.Keys(t, stored, format.DataPrefix)[0]
			overwrite(t, stored, damaged, "junk")
			good := archivetest.Keys(t, stored.Noncurrent(), damaged)
			finish(t, stored)
			expectVersions(t, stored, good...)
		})
	}
}

func TestTwoErasuresAtOnceLeaveNeithersRecord(t *testing.T) {
	stored := new(storetest.Memory)
	deliver(t, stored, archivetest.Expiry(someDay, "a", theirs, flaw), archivetest.Expiry(someDay, "b", others, flaw))
	var once sync.Once
	overtaken := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
		if op == storetest.Get && strings.HasPrefix(key, format.QuarantinePrefix) {
			once.Do(func() { mustErase(t, stored, ofKeys(nil, "b")) })
		}
		return nil
	}}
	r := mustErase(t, overtaken, ofUser(nil))
	expectGoneOrReported(t, r, secret, stored)
}

func TestAResumedErasureReadsAgainWhatItsLaterMomentCovers(t *testing.T) {
	removal := archivetest.Expiry(someDay+10, "a", theirs)
	for name, c := range map[string]struct {
		record  string
		deleted bool
	}{
		"a version": {record: removal, deleted: true},
		"an update": {record: strings.Replace(removal, "REMOVE", "MODIFY", 1)},
	} {
		t.Run(name, func(t *testing.T) {
			stored := new(storetest.Versioned)
			failures := new(storetest.Versioned)
			overwrite(t, failures, "aws/lambda/1", failure(1, c.record))
			if c.deleted {
				archivetest.Must(t, failures.Delete(t.Context(), "aws/lambda/1"))
			}
			request := ofUser(failures)
			eraseUntilDataVersions(t, stored, request)
			request.Moment = (someDay + 11).Start()
			r := mustErase(t, stored, request)
			_, err := erase.SweepRecords(t.Context(), archivetest.Open(t, stored), failures)
			archivetest.Must(t, err)
			expectGoneOrReported(t, r, secret, failures, failures.Noncurrent())
		})
	}
}

func TestATombstoneReachesAVersionOfTheQuarantine(t *testing.T) {
	const mark = `"mark":{"S":"their-address"}`
	stored := new(storetest.Versioned)
	excluding := settings.Text{ExcludeAttributes: "user"}
	archivetest.Must(t, archivetest.Deliver(t, stored, excluding, sameDeletion(theirs, mark, flaw)))
	archivetest.Must(t, stored.Delete(t.Context(), archivetest.Keys(t, stored, format.QuarantinePrefix)...))
	deliver(t, stored, sameDeletion(theirs, mark))
	r := mustErase(t, stored, ofUser(nil))
	if r.Untested > 0 || strings.Contains(texts(t, stored.Noncurrent()), "their-address") {
		t.Errorf("the record is still stored, and the receipt is %+v", r)
	}
}

func TestAResumedErasureDoesNotVouchForAnotherFailureBucket(t *testing.T) {
	stored := new(storetest.Versioned)
	wrong := store.Dir(t.TempDir())
	right := store.Dir(t.TempDir())
	match := failure(1, archivetest.Expiry(someDay, "a", theirs))
	overwrite(t, wrong, "batch.json", strings.Replace(match, secret, "keep-them", 1))
	overwrite(t, right, "batch.json", match)
	eraseUntilDataVersions(t, stored, ofUser(wrong))
	r := mustErase(t, stored, ofUser(right))
	expectGoneOrReported(t, r, secret, right)
}

func TestADamagedHashInTheIndexDoesNotBringARowBack(t *testing.T) {
	stored := new(storetest.Memory)
	mustErase(t, stored, ofUser(nil))
	index, _, err := stored.Get(t.Context(), format.MarkerIndexKey)
	archivetest.Must(t, err)
	hash := regexp.MustCompile(`"hashes":\["(\w+)`).FindSubmatch(index)[1]
	copy(hash, bytes.Repeat([]byte("0"), 8))
	overwrite(t, stored, format.MarkerIndexKey, string(index))
	deliver(t, stored, archivetest.Expiry(someDay, "late", theirs))
	archivetest.ExpectShown(t, stored, nil)
}

func TestUnreadableProgressDoesNotStopAnErasure(t *testing.T) {
	for _, frozen := range []string{format.MarkerIndexKey, format.StatePrefix + "checked-files.json"} {
		t.Run(frozen, func(t *testing.T) {
			stored := settled(t)
			mustErase(t, stored, ofKeys(nil, "nobody"))
			cold := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
				if op == storetest.Get && key == frozen {
					return fmt.Errorf("%w: in Glacier", store.ErrUnreadable)
				}
				return nil
			}}
			mustErase(t, cold, ofUser(nil))
			archivetest.ExpectStored(t, stored, "b")
		})
	}
}

// expectGoneOrReported checks that a receipt which leads to exit 0 leaves no such text behind.
func expectGoneOrReported(t *testing.T, r erase.Receipt, text string, stores ...store.Store) {
	t.Helper()
	if r.Untested == 0 && len(r.Problems) == 0 && strings.Contains(texts(t, stores...), text) {
		t.Errorf("%q is still stored, and the receipt is %+v", text, r)
	}
}
