package maintain_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/smithy-go"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/keyindex"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

const latency = 25 * time.Millisecond

// keyOn is one of the keys that only a day has.
func keyOn(day format.Day, n int) string { return fmt.Sprintf("%v-%05d", day, n) }

// fillMerged gives each of some days one merged file, which the ledger lists. Nothing is indexed.
func fillMerged(t *testing.T, in store.Store, days format.Day, keys int) {
	archivetest.StoreSettings(t, in, settings.Text{})
	for day := someDay; day < someDay+days; day++ {
		rows := archivetest.NumberedRows(day, 0, keys)
		for n, row := range rows {
			row.PK = []byte(keyOn(day, n))
		}
		if day == someDay+3 { // a file that is too large to be read whole
			rows = append(rows, archivetest.NoisyRows(day, 0, 5)...)
		}
		var content strings.Builder
		w, err := format.NewFormat2Writer(&content, archivetest.Layout, nil)
		archivetest.Must(t, err)
		for _, row := range rows {
			archivetest.Must(t, w.Add(row))
		}
		_, err = w.Close()
		archivetest.Must(t, err)
		archivetest.StoreContent(t, in, day, 1, []byte(content.String()))
	}
	_, err := archivetest.Open(t, in).AdoptAll(t.Context(), format.Days{})
	archivetest.Must(t, err)
}

func buildIndex(t *testing.T, in store.Store) {
	archivetest.Must(t, archivetest.Open(t, in).BuildIndex(t.Context(), format.Days{}))
}

// cost is that of a whole lookup, from the reading of archive.json on.
type cost struct{ rows, requests, roundTrips int }

func lookUp(t *testing.T, in store.Store, key string) cost {
	distant := storetest.NewDistant(in, storetest.Always(latency))
	started := time.Now()
	rows, problems := archivetest.FindRows(t, distant, archivetest.ByKeys(key))
	if problems != nil {
		t.Fatal(problems)
	}
	return cost{rows: len(rows), requests: int(distant.Requests()), roundTrips: int(time.Since(started) / latency)}
}

func eraseKeys(t *testing.T, in store.Store, keys ...string) erase.Receipt {
	request := erase.Request{Selector: archivetest.ByKeys(keys...), Moment: farFuture}
	receipt, err := erase.Run(t.Context(), archivetest.Open(t, in), request)
	archivetest.Must(t, err)
	return receipt
}

func TestALookupByKeyMakesFewRequests(t *testing.T) {
	for _, limit := range []struct{ days, requests, roundTrips int }{{365, 30, 8}, {3653, 60, 11}} {
		if testing.Short() && limit.days > 365 {
			continue
		}
		archivetest.Simulate(t, func(t *testing.T) {
			stored := new(storetest.Memory)
			fillMerged(t, stored, format.Day(limit.days), 300_000/limit.days)
			buildIndex(t, stored)
			eraseKeys(t, stored, keyOn(someDay+40, 0))
			archivetest.Feed(t, stored, someDay+9000, 0, 3)
			maintainWhile(t, stored, true, nil)
			archivetest.Feed(t, stored, someDay+9000, 3, 6) // not merged yet
			for key, holders := range map[string]int{"absent": 0, "k0002": 1, keyOn(someDay+200, 7): 1} {
				got := lookUp(t, stored, key)
				t.Logf("%d days, %s: %+v", limit.days, key, got)
				allowed := limit.requests + 3*holders + 1
				if got.rows != holders || got.requests > allowed || got.roundTrips > limit.roundTrips {
					t.Errorf("in %d days, %s costs %+v", limit.days, key, got)
				}
			}
		})
	}
}

func TestALookupThatSkipsTheLedgerStillNoticesALoss(t *testing.T) {
	sound := new(storetest.Memory)
	fillMerged(t, sound, 40, 3)
	buildIndex(t, sound)
	for _, key := range []string{archivetest.Files(t, sound)[5].Key(), ledger.PartKey(someDay), format.LedgerRootKey} {
		stored := sound.Clone()
		archivetest.Must(t, stored.Delete(t.Context(), key))
		for range 2 {
			if _, problems := archivetest.FindRows(t, stored, archivetest.ByKeys("absent")); problems == nil {
				t.Errorf("a lookup does not notice that %s is gone", key)
			}
			buildIndex(t, stored)
		}
	}
}

func TestTheMaintainerBuildsTheIndexOverSeveralRuns(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		stored := new(storetest.Memory)
		fillMerged(t, stored, 300, 3)
		_, err := compactAll(t, stored)
		archivetest.Must(t, err)
		maintainWhile(t, stored, true, nil)
		archivetest.Must(t, stored.Delete(t.Context(), archivetest.Keys(t, stored, keyindex.Prefix)...))
		slowFiles := storetest.NewDistant(stored, func(op storetest.Op, key string) time.Duration {
			if op == storetest.ReadAt && strings.HasPrefix(key, format.DataPrefix) {
				return 4 * time.Minute
			}
			return latency
		})
		var requests []int
		for range 4 {
			requests = append(requests, lookUp(t, stored, "absent").requests)
			ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
			_, err := quietMaintainer(slowFiles).Run(ctx)
			archivetest.Must(t, cmp.Or(err, ctx.Err()))
			cancel()
		}
		if requests[0] < 300 || requests[1] >= requests[0] || requests[1] < 30 || requests[3] > 30 {
			t.Errorf("from run to run, a lookup makes %v requests", requests)
		}
	})
}

// denying refuses some operations on the index, as a policy would.
func denying(in store.Store, ops ...storetest.Op) store.Store {
	return storetest.Hooked{Store: in, Before: func(op storetest.Op, key string) error {
		switch {
		case !strings.HasPrefix(key, keyindex.Prefix) || !slices.Contains(ops, op):
			return nil
		case op == storetest.ReadAt:
			return store.ErrUnreadable
		}
		return &smithy.GenericAPIError{Code: "AccessDenied"}
	}}
}

func TestADeniedIndexOnlyCostsTime(t *testing.T) {
	sound := new(storetest.Memory)
	fillMerged(t, sound, 3, 3)
	buildIndex(t, sound)
	for _, op := range []storetest.Op{storetest.List, storetest.ReadAt, storetest.Create, storetest.Delete} {
		denied := denying(sound.Clone(), op)
		archivetest.Feed(t, denied, someDay, 0, 9)
		_, err := compactAll(t, denied)
		archivetest.Must(t, err)
		maintainWhile(t, denied, true, nil)
		rows, problems := archivetest.FindRows(t, denied, archivetest.ByKeys(keyOn(someDay, 8), keyOn(someDay+1, 0)))
		if len(rows) != 2 || problems != nil {
			t.Errorf("without %s, a lookup gives %d rows and %v", op, len(rows), problems)
		}
	}
}

func TestAnErasureIsUnfinishedUntilTheIndexHasForgottenItsFiles(t *testing.T) {
	stored := new(storetest.Versioned)
	fillMerged(t, stored, 3, 3)
	buildIndex(t, stored)
	replaced := archivetest.Files(t, stored)[1]
	if receipt := eraseKeys(t, denying(stored, storetest.Delete), keyOn(someDay+1, 0)); len(receipt.Problems) != 1 {
		t.Fatalf("got %+v", receipt)
	}
	maintainWhile(t, stored, true, nil)
	a := archivetest.Open(t, stored)
	register, err := erase.Register(t.Context(), a)
	archivetest.Must(t, err)
	view, err := a.Index.Read(t.Context())
	archivetest.Must(t, err)
	versions := archivetest.Keys(t, stored.Noncurrent(), keyindex.Prefix)
	if !register[0].Finished || view.Knows(replaced.Object) || versions != nil {
		t.Errorf("the erasure is %+v, and the index has the versions %v", register[0], versions)
	}
}

// withLockedIndex is a bucket in which no version of the key index can be deleted for lockPeriod.
type withLockedIndex struct{ *storetest.Versioned }

const lockPeriod = 72 * time.Hour

func (s withLockedIndex) Noncurrent() store.Store {
	versions := s.Versioned.Noncurrent()
	return storetest.Hooked{Store: versions, Before: func(op storetest.Op, key string) error {
		if op != storetest.Delete {
			return nil
		}
		all, err := store.Collect(versions.List(context.Background(), keyindex.Prefix))
		isLocked := func(v store.Object) bool { return v.Key == key && time.Since(v.Stored) < lockPeriod }
		if slices.ContainsFunc(all, isLocked) {
			return &store.Problem{URL: key, Cause: errors.New("it is under Object Lock")}
		}
		return err
	}}
}

func TestUnderObjectLockAnErasureWaitsOnlyForTheIndexVersionsBeforeIt(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		stored := withLockedIndex{new(storetest.Versioned)}
		fillMerged(t, stored, 3, 3)
		day := someDay + 3
		nextDay := func() (finished bool) { // which leaves another locked version
			time.Sleep(24 * time.Hour)
			day++
			archivetest.Feed(t, stored, day, 0, 3)
			_, err := quietMaintainer(stored).Run(t.Context())
			archivetest.Must(t, err)
			register, err := erase.Register(t.Context(), archivetest.Open(t, stored))
			archivetest.Must(t, err)
			return !slices.ContainsFunc(register, func(entry erase.Entry) bool { return !entry.Finished })
		}
		nextDay()
		nextDay()
		if receipt := eraseKeys(t, stored, "absent"); len(receipt.Problems) != 0 {
			t.Errorf("with no row erased: %v", receipt.Problems)
		}
		for _, key := range []string{keyOn(someDay, 0), keyOn(someDay+1, 0)} {
			receipt := eraseKeys(t, stored, key)
			if len(receipt.Problems) != 1 || !strings.Contains(receipt.Problems[0].Error(), "wait for an Object Lock") {
				t.Fatalf("got %+v", receipt)
			}
			finished := []bool{nextDay(), nextDay(), nextDay()}
			if !slices.Equal(finished, []bool{false, false, true}) {
				t.Errorf("from day to day, the erasure is finished: %v", finished)
			}
		}
	})
}

func TestAnErasureOfManyKeysReadsOnlyTheirFilesAndEachOnce(t *testing.T) {
	stored := new(storetest.Versioned)
	fillMerged(t, stored, 30, 400)
	buildIndex(t, stored)
	var keys []string
	want := map[string]int{}
	for _, file := range archivetest.Files(t, stored)[10:20] {
		want[file.Key()] = 1
		for n := range 200 {
			keys = append(keys, keyOn(file.Day, n))
		}
	}
	before := archive.Names(archivetest.Files(t, stored))
	var mu sync.Mutex
	reads := map[string]int{}
	counted := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
		mu.Lock()
		defer mu.Unlock()
		if op == storetest.ReadAt && slices.Contains(before, key) {
			reads[key]++
		}
		return nil
	}}
	if receipt := eraseKeys(t, counted, keys...); receipt.Rows != 2000 || !maps.Equal(reads, want) {
		t.Errorf("it has erased %d rows, and read %v", receipt.Rows, reads)
	}
}

func TestAnIdleMaintainerMakesFewRequests(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		stored := new(storetest.Versioned)
		fillMerged(t, stored, 40, 3)
		counted := storetest.NewDistant(stored, storetest.Always(0))
		m := quietMaintainer(counted)
		m.RetentionDays = 9000
		expectIdle := func(most int64) {
			t.Helper()
			for range 4 {
				counted.Requests()
				_, err := m.Run(t.Context())
				archivetest.Must(t, err)
			}
			if requests := counted.Requests(); requests > most {
				t.Errorf("an idle run makes %d requests, want at most %d", requests, most)
			}
		}
		expectIdle(9)
		archivetest.Feed(t, stored, someDay, 3, 4)
		if report := maintainWhile(t, stored, true, nil); report.Merges != 1 {
			t.Errorf("after a new file: %+v", report)
		}
		expectIdle(9)
		archivetest.PutMarker(t, stored, archivetest.ByKeys(keyOn(someDay, 0)), farFuture)
		if report, err := m.Run(t.Context()); err != nil || report.Merges != 1 {
			t.Errorf("after a new marker: %+v and %v", report, err)
		}
		expectIdle(18)
	})
}
