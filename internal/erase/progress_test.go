package erase_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

var moment = (someDay + 9).Start()

// readLog notes the objects that are read.
type readLog struct {
	mu   sync.Mutex
	keys []string
}

func (l *readLog) watch(s store.Store) store.Store {
	return storetest.Hooked{Store: s, Before: func(op storetest.Op, key string) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if op == storetest.Get || op == storetest.ReadAt {
			l.keys = append(l.keys, key)
		}
		return nil
	}}
}

// take counts the reads under some prefixes, and empties the log.
func (l *readLog) take(prefixes ...string) (reads int) {
	for _, key := range l.keys {
		for _, prefix := range prefixes {
			if strings.HasPrefix(key, prefix) {
				reads++
			}
		}
	}
	l.keys = nil
	return reads
}

// settled has two merged files, their two versions, and a quarantine object.
func settled(t *testing.T) *storetest.Versioned {
	stored := new(storetest.Versioned)
	archivetest.StoreSettings(t, stored, settings.Text{})
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{},
		archivetest.Expiry(someDay, "a", theirs),
		archivetest.Expiry(someDay+1, "b", others),
		archivetest.Expiry(someDay, "c", others, flaw)))
	archivetest.Must(t, runMaintainer(t, stored, new(storetest.Memory)))
	return stored
}

func TestNoObjectIsReadTwiceForOneMarker(t *testing.T) {
	stored := settled(t)
	var log readLog
	readsOfARun := func() int {
		archivetest.Must(t, runMaintainer(t, log.watch(stored), new(storetest.Memory)))
		return log.take(format.DataPrefix, format.QuarantinePrefix)
	}
	archivetest.PutMarker(t, stored, archivetest.ByKeys("nobody"), moment)
	if first, second := readsOfARun(), readsOfARun(); first != 5 || second != 0 {
		t.Errorf("for a marker, two runs read %d and %d objects, want 5 and 0", first, second)
	}
	mustErase(t, stored, ofUser(nil))
	if reads := readsOfARun(); reads != 0 {
		t.Errorf("after erase, the maintainer read %d objects", reads)
	}
	archivetest.Feed(t, stored, someDay+2, 0, 1)
	if reads := readsOfARun(); reads != 2 {
		t.Errorf("for a new file, it read %d objects, want only the file and its replacement", reads)
	}
	otherDays := archivetest.ByKeys("nobody")
	otherDays.Days = format.OneDay(someDay + 5)
	archivetest.PutMarker(t, stored, otherDays, moment)
	if reads := readsOfARun(); reads != 0 {
		t.Errorf("for a marker of other days, it read %d objects", reads)
	}
}

func TestSweptErasuresCostAReaderFewRequests(t *testing.T) {
	stored := settled(t)
	counted := storetest.NewDistant(stored, storetest.Always(0))
	archivetest.ExpectShown(t, counted, []string{"a", "b"})
	without := counted.Requests()
	for i := range 10_000 {
		archivetest.PutMarker(t, stored, archivetest.ByKeys(fmt.Sprint("gone-", i), "a"), moment)
	}
	archivetest.Must(t, runMaintainer(t, stored, new(storetest.Memory)))
	// A late batch has met no marker, and is still hidden.
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{}, archivetest.Expiry(someDay, "gone-9999")))
	archivetest.ExpectShown(t, counted, []string{"b"})
	if added := counted.Requests() - without; added > 15 {
		t.Errorf("they add %d requests", added)
	}
}

func TestALargeMarkerIsReadOnlyForARowThatItMayCover(t *testing.T) {
	stored := settled(t)
	keys := make([]string, 1000)
	for i := range keys {
		keys[i] = fmt.Sprint("gone-", i)
	}
	mustErase(t, stored, ofKeys(nil, keys...))
	var log readLog
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{}, archivetest.Expiry(someDay+10, "gone-1")))
	archivetest.ExpectShown(t, log.watch(stored), []string{"a", "b", "gone-1"})
	archivetest.Must(t, runMaintainer(t, log.watch(stored), new(storetest.Memory)))
	if reads := log.take(format.ErasurePrefix); reads != 0 {
		t.Errorf("it was read %d times for swept files and later rows", reads)
	}
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{},
		archivetest.Expiry(someDay, "gone-2"), archivetest.Expiry(someDay, "late")))
	archivetest.ExpectShown(t, log.watch(stored), []string{"a", "late", "b", "gone-1"})
	if reads := log.take(format.ErasurePrefix); reads != 1 {
		t.Errorf("it was read %d times for a late batch", reads)
	}
}

// Whatever becomes of state/, a marker that no file has met must hide its rows, and be swept.
func TestProgressIsDisposable(t *testing.T) {
	overwrite := func(t *testing.T, stored store.Store, key string, content []byte) {
		archivetest.Must(t, store.Update(t.Context(), stored, key,
			func([]byte) ([]byte, error) { return content, nil }))
	}
	for name, spoil := range map[string]func(t *testing.T, stored store.Store, key string, older []byte){
		"deleted": func(t *testing.T, stored store.Store, key string, _ []byte) {
			archivetest.Must(t, stored.Delete(t.Context(), key))
		},
		"damaged": func(t *testing.T, stored store.Store, key string, older []byte) {
			overwrite(t, stored, key, older[:len(older)/2])
		},
		"put back": overwrite,
	} {
		for _, key := range []string{format.MarkerIndexKey, "state/days/2024-10.json", format.StateKey} {
			t.Run(name+" "+key, func(t *testing.T) {
				stored := settled(t)
				mustErase(t, stored, ofKeys(nil, "first"))
				older, _, err := stored.Get(t.Context(), key)
				archivetest.Must(t, err)
				second := mustErase(t, stored, ofKeys(nil, "second")).Marker
				spoil(t, stored, key, older)
				// So that the next marker could take the place of the second in the index.
				archivetest.Must(t, stored.Delete(t.Context(), strings.TrimPrefix(second, stored.URL(""))))

				archivetest.PutMarker(t, stored, archivetest.ByKeys("a"), moment)
				_, err = archivetest.Open(t, stored).TrackErasures(t.Context())
				archivetest.Must(t, err)
				archivetest.ExpectShown(t, stored, []string{"b"})
				archivetest.Must(t, runMaintainer(t, stored, new(storetest.Memory)))
				archivetest.ExpectStored(t, stored, "b")
			})
		}
	}
}

func TestADeletedMarkerLeavesNoHashBehind(t *testing.T) {
	stored := settled(t)
	mustErase(t, stored, ofKeys(nil, "a"))
	archivetest.Must(t, stored.Delete(t.Context(), archivetest.Keys(t, stored, format.ErasurePrefix)...))
	archivetest.Must(t, runMaintainer(t, stored, new(storetest.Memory)))
	if text := texts(t, stored); strings.Contains(text, "hashes") {
		t.Errorf("got %s", text)
	}
}

func TestAResumedErasureStillReportsWhatItCouldNotTest(t *testing.T) {
	storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
		stored := new(storetest.Memory)
		archivetest.StoreSettings(t, stored, settings.Text{})
		archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{ExcludeAttributes: "user"},
			archivetest.Expiry(someDay, "untested", theirs)))
		archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{},
			archivetest.Expiry(someDay+1, "a", theirs), archivetest.Expiry(someDay+10, "later", theirs)))
		_, _ = tryErase(t, fault.Wrap(stored), ofUser(nil)) // it is meant to fail

		again := ofUser(nil)
		again.Moment = again.Moment.Add(48 * time.Hour)
		if r := mustErase(t, stored, again); r.Untested != 1 || r.Later != 0 {
			t.Errorf("got %+v", r)
		}
		archivetest.ExpectStored(t, stored, "untested")
	})
}

func TestAnotherSelectorDoesNotResume(t *testing.T) {
	stored := settled(t)
	noVersions := storetest.Hooked{Store: stored, Before: func(_ storetest.Op, key string) error {
		if _, version := store.SplitVersionKey(key); version != "" && strings.HasPrefix(key, format.DataPrefix) {
			return storetest.ErrStaged
		}
		return nil
	}}
	if _, err := tryErase(t, noVersions, ofKeys(nil, "nobody")); err == nil {
		t.Fatal("the first erasure was not cut short")
	}
	if r := mustErase(t, stored, ofKeys(nil, "a")); r.Resumed || r.Rows != 1 {
		t.Errorf("got %+v", r)
	}
	if rows, _ := archivetest.FindRows(t, stored, query.Selector{}); len(rows) != 1 {
		t.Errorf("%d rows are left", len(rows))
	}
}
