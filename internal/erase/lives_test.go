package erase_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/load/importer"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// longAgo is the day on which an item expired that was deleted on someDay.
const longAgo = someDay - 180

var expiring = settings.Text{PartitionKey: "id", TTLAttribute: "ttl"}

func expires(day format.Day) string { return fmt.Sprintf(`"ttl":{"N":"%d"}`, day.Start().Unix()) }

func withExpiries(t *testing.T, records ...string) store.Store {
	stored := new(storetest.Versioned)
	archivetest.StoreSettings(t, stored, expiring)
	if records != nil {
		archivetest.Must(t, archivetest.Deliver(t, stored, expiring, records...))
	}
	return stored
}

// importItem imports an item whether it has expired or not.
func importItem(t *testing.T, into store.Store, key string, attributes ...string) {
	t.Helper()
	line := fmt.Sprintf(`{"Item":{"id":{"S":%q},%s}}`, key, strings.Join(attributes, ","))
	file := filepath.Join(t.TempDir(), "items.jsonl")
	archivetest.Must(t, os.WriteFile(file, []byte(line), 0o600))
	options := importer.Options{Sources: []string{file}, All: true, Now: time.Now()}
	_, err := importer.Run(t.Context(), archivetest.Open(t, into), options)
	archivetest.Must(t, err)
}

func expectFinished(t *testing.T, in store.Store, want bool) {
	t.Helper()
	entries, err := erase.Register(t.Context(), archivetest.Open(t, in))
	if err != nil || len(entries) != 1 || entries[0].Finished != want {
		t.Errorf("got %+v and %v, want finished to be %t", entries, err, want)
	}
}

// requestsOfEachKind all select the key "a" of the secret user on someDay.
func requestsOfEachKind() map[string]erase.Request {
	prefix := erase.Request{Moment: ofUser(nil).Moment}
	prefix.Selector.Prefixes(query.OfKeyPrefix, "a")
	anywhere := erase.Request{Moment: ofUser(nil).Moment}
	anywhere.Selector.Anywhere([]string{secret}, false)
	requests := map[string]erase.Request{}
	for kind, request := range map[string]erase.Request{
		"key": ofKeys(nil, "a"), "attribute": ofUser(nil), "prefix": prefix, "anywhere": anywhere,
	} {
		requests[kind] = request
		request.Selector.Days = format.OneDay(someDay)
		requests[kind+" on a day"] = request
	}
	return requests
}

// eraseEachWay runs a test with each kind of request, once by the command and once by the maintainer alone.
func eraseEachWay(t *testing.T, test func(t *testing.T, eraseFrom func(store.Store))) {
	for kind, request := range requestsOfEachKind() {
		t.Run(kind, func(t *testing.T) {
			test(t, func(stored store.Store) { mustErase(t, stored, request) })
		})
		t.Run(kind+", killed after its marker", func(t *testing.T) {
			test(t, func(stored store.Store) { eraseByMaintainer(t, stored, request) })
		})
	}
}

func eraseByMaintainer(t *testing.T, stored store.Store, request erase.Request) {
	killed := storetest.Hooked{Store: stored, After: func(op storetest.Op, key string) error {
		if op == storetest.Create && strings.HasPrefix(key, format.ErasurePrefix) {
			return storetest.ErrStaged
		}
		return nil
	}}
	if _, err := tryErase(t, killed, request); err == nil {
		t.Fatal("the erasure was not cut short")
	}
	archivetest.Must(t, runMaintainer(t, stored, new(storetest.Memory)))
}

func TestAnImportDoesNotBringAnErasedLifeBack(t *testing.T) {
	for place, record := range map[string]string{
		"row":    archivetest.Expiry(someDay, "a", theirs, expires(longAgo)),
		"record": archivetest.Expiry(someDay, "a", theirs, expires(longAgo), flaw),
	} {
		t.Run(place, func(t *testing.T) {
			eraseEachWay(t, func(t *testing.T, eraseFrom func(store.Store)) {
				stored := withExpiries(t, record)
				eraseFrom(stored)
				importItem(t, stored, "a", expires(longAgo))
				importItem(t, stored, "b", expires(longAgo))
				archivetest.ExpectStored(t, stored, "b")
			})
		})
	}
}

func TestTheImportedRowOfAnErasedLifeGoesToo(t *testing.T) {
	for _, expired := range []format.Day{longAgo, someDay, someDay + 50} {
		eraseEachWay(t, func(t *testing.T, eraseFrom func(store.Store)) {
			stored := withExpiries(t)
			importItem(t, stored, "a", expires(expired))
			importItem(t, stored, "b", expires(expired))
			archivetest.Must(t, runMaintainer(t, stored, new(storetest.Memory)))
			record := archivetest.Expiry(someDay, "a", theirs, expires(expired))
			archivetest.Must(t, archivetest.Deliver(t, stored, expiring, record))
			eraseFrom(stored)
			archivetest.ExpectStored(t, stored, "b")
			expectFinished(t, stored, true)
		})
	}
}

func TestCompactRemovesTheImportedRowOfAnErasedRecord(t *testing.T) {
	stored := withExpiries(t)
	importItem(t, stored, "a", expires(longAgo))
	record := archivetest.Expiry(someDay, "a", theirs, expires(longAgo), flaw)
	archivetest.Must(t, archivetest.Deliver(t, stored, expiring, record))
	archivetest.PutMarker(t, stored, ofUser(nil).Selector, ofUser(nil).Moment)
	archivetest.Must(t, compactAll(t, stored))
	archivetest.ExpectStored(t, stored)
}

func TestARecordThatIntakeSkipsEndsItsLifeToo(t *testing.T) {
	stored := withExpiries(t)
	mustErase(t, stored, ofUser(nil))
	importItem(t, stored, "a", expires(longAgo), theirs)
	importItem(t, stored, "a", expires(longAgo))
	archivetest.ExpectStored(t, stored)
}

func TestAnItemThatExpiresAfterAnErasureGetsInAndStays(t *testing.T) {
	eraseEachWay(t, func(t *testing.T, eraseFrom func(store.Store)) {
		stored := withExpiries(t, archivetest.Expiry(someDay, "a", theirs, expires(longAgo)))
		eraseFrom(stored)
		importItem(t, stored, "a", theirs, expires(someDay+20))
		later := archivetest.Expiry(someDay+30, "a", theirs, expires(someDay+30))
		archivetest.Must(t, archivetest.Deliver(t, stored, expiring, later))
		archivetest.Must(t, runMaintainer(t, stored, new(storetest.Memory)))
		archivetest.ExpectShown(t, stored, []string{"a", "a"})
	})
}

func TestWhatIsStoredAheadOfTheClockIsErased(t *testing.T) {
	for kind, request := range requestsOfEachKind() {
		if request.Selector.Days.To != nil {
			continue
		}
		for _, eraseFrom := range []func(store.Store){
			func(stored store.Store) { mustErase(t, stored, request) },
			func(stored store.Store) { eraseByMaintainer(t, stored, request) },
		} {
			stored := withExpiries(t,
				archivetest.Expiry(someDay+9, "a", theirs), // a second after the moment
				archivetest.Expiry(someDay+9, "b", others),
				archivetest.Expiry(someDay+11, "a", theirs, flaw))
			importItem(t, stored, "a", theirs, expires(someDay+400))
			eraseFrom(stored)
			archivetest.ExpectStored(t, stored, "b")
			expectFinished(t, stored, true)
			if left := texts(t, stored, stored.Noncurrent()); strings.Contains(left, `"S":"`+secret) {
				t.Errorf("%s: a record is left in %s", kind, left)
			}

			// This one is earlier than two of those, but comes after the erasure.
			later := archivetest.Expiry(someDay+10, "a", theirs)
			archivetest.Must(t, archivetest.Deliver(t, stored, expiring, later))
			archivetest.ExpectShown(t, stored, []string{"b", "a"})
		}
	}
}

func TestAnErasureThatStopsBeforeItsMarkerHidesNothing(t *testing.T) {
	stored := withExpiries(t, archivetest.Expiry(someDay+10, "a", theirs))
	archivetest.PutMarker(t, stored, ofUser(nil).Selector, someDay.Start())
	refused := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
		if op == storetest.Create && strings.HasPrefix(key, format.ErasurePrefix) {
			return storetest.ErrStaged
		}
		return nil
	}}
	if _, err := tryErase(t, refused, ofUser(nil)); err == nil {
		t.Fatal("the erasure was not cut short")
	}
	archivetest.ExpectShown(t, stored, []string{"a"})
}

func TestAMatchThatArrivesDuringAnErasureLeavesItUnfinished(t *testing.T) {
	stored := withExpiries(t, archivetest.Expiry(someDay, "a", theirs))
	var once sync.Once
	racing := storetest.Hooked{Store: stored, After: func(op storetest.Op, key string) error {
		if op == storetest.Create && strings.HasPrefix(key, format.ErasurePrefix) {
			once.Do(func() { deliver(t, stored, archivetest.Expiry(someDay+10, "late", theirs)) })
		}
		return nil
	}}
	if receipt := mustErase(t, racing, ofUser(nil)); receipt.Rows != 1 || receipt.Later != 1 {
		t.Errorf("got %+v, want one row erased and one later", receipt)
	}
	archivetest.ExpectStored(t, stored, "late")
	expectFinished(t, stored, false)
}

func TestAMarkerWithoutByExpiryKeepsItsMeaning(t *testing.T) {
	written := new(storetest.Memory)
	selector := archivetest.ByKeys("week", "older", "future")
	selector.Days.From = new(someDay)
	content, _, err := written.Get(t.Context(), archivetest.PutMarker(t, written, selector, (someDay+1).Start()).Key())
	archivetest.Must(t, err)
	old := strings.Replace(string(content), `"by_expiry":true,`, "", 1)
	stored := withExpiries(t)
	key := format.ErasurePrefix + format.HashOf([]byte(old)) + ".json"
	archivetest.Must(t, stored.Create(t.Context(), key, strings.NewReader(old)))

	importItem(t, stored, "week", expires(someDay-7))
	importItem(t, stored, "older", expires(someDay-8))
	importItem(t, stored, "future", expires(someDay+20))
	archivetest.ExpectStored(t, stored, "older")
}
