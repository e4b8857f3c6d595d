package ledger_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

var manyRows = flag.Int("rows", 500_000, "how many removals the test of memory stores")

// sink is a store that drops what is swapped in, so that only the ledger's memory counts.
type sink struct{ store.Store }

func (sink) Swap(context.Context, string, []byte, store.Version) error { return nil }

func memoryNow() (stats runtime.MemStats) {
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats
}

func TestRemovalsTakeLittleMemory(t *testing.T) {
	l := ledger.Open(sink{newStore(t)})
	var removals ledger.Removals
	row := rowOf(someDay, 0)
	start := memoryNow()
	for n := range *manyRows {
		row.PK = strconv.AppendInt(row.PK[:0], int64(n), 10)
		removals.Note(ledger.Rewrite, row)
	}
	collected := memoryNow()
	counts, err := l.StoreRemovals(t.Context(), someDay, &removals)
	archivetest.Must(t, err)
	held := float64(collected.HeapAlloc-start.HeapAlloc) / float64(*manyRows)
	allocated := float64(memoryNow().TotalAlloc-collected.TotalAlloc) / float64(*manyRows)
	t.Logf("a row holds %.1f bytes, and storing it allocates %.1f", held, allocated)
	if held > 9 || allocated > 13 || totalOf(counts) != int64(*manyRows) {
		t.Errorf("that is too much, or %d is the wrong count", totalOf(counts))
	}
}

func TestEachOfManyRemovalsCountsOnce(t *testing.T) {
	stored := newStore(t)
	erase(t, stored, 0, 30_000)
	erase(t, stored, 20_000, 50_000)
	l := ledger.Open(stored)
	record, err := l.ReadDay(t.Context(), someDay)
	archivetest.Must(t, err)
	removed, err := l.ReadRemoved(t.Context(), someDay)
	archivetest.Must(t, err)
	var more ledger.Removals
	for n := range 51_000 {
		if _, found := removed.CauseOf(rowOf(someDay, n)); found != (n < 50_000) {
			t.Fatalf("row %d is removed: %v", n, found)
		}
		more.Note(ledger.Rewrite, rowOf(someDay, n))
		more.Note(ledger.Superseded, rowOf(someDay, n))
	}
	for range 2 {
		counts, err := l.CountRemoved(t.Context(), someDay, record, &more)
		archivetest.Must(t, err)
		if totalOf(record.Removed) != 50_000 || totalOf(counts) != 51_000 || counts[ledger.Superseded].Total() != 1000 {
			t.Errorf("%d are stored, and %d foreseen", totalOf(record.Removed), totalOf(counts))
		}
	}
}

func TestFingerprintsAreStoredAsTheFormatSays(t *testing.T) {
	type group struct {
		Cause        string `json:"cause"`
		Reason       string `json:"reason"`
		Hour         int    `json:"hour"`
		Fingerprints []byte `json:"fingerprints"`
	}
	want := make([]string, 101)
	earlier := group{Cause: string(ledger.ErasedRow(markerKey(1))), Reason: "ttl"}
	for i := range want {
		sum := sha256.Sum256(query.AppendRowToken(nil, rowOf(someDay, 24*i)))
		want[i] = string(sum[:8])
		if i > 0 {
			earlier.Fingerprints = append(earlier.Fingerprints, want[i]...)
		}
	}
	content, err := json.Marshal(earlier)
	archivetest.Must(t, err)
	stored := newStore(t)
	put(t, stored, removedKey(someDay), fmt.Sprintf(`{"format":2,"groups":[%s]}`, content))
	erase(t, stored, 0, 1)

	var object struct {
		Groups []group `json:"groups"`
	}
	archivetest.Must(t, json.Unmarshal([]byte(contentsOf(t, stored)[removedKey(someDay)]), &object))
	var got []string
	for one := range slices.Chunk(object.Groups[0].Fingerprints, 8) {
		got = append(got, string(one))
	}
	slices.Sort(got)
	slices.Sort(want)
	if len(object.Groups) != 1 || !slices.Equal(got, want) {
		t.Errorf("got %d groups, the first with %x", len(object.Groups), got)
	}
}

// remove counts row 0 of someDay under a cause, and returns the day's counts.
func remove(t *testing.T, s store.Store, cause ledger.Cause) map[ledger.Cause]ledger.Counts {
	t.Helper()
	var removals ledger.Removals
	removals.Note(cause, rowOf(someDay, 0))
	l := ledger.Open(s)
	archivetest.Must(t, l.RecordRemovals(t.Context(), &removals))
	archivetest.Must(t, l.Flush(t.Context()))
	return recordOf(t, s).Removed
}

// expectOnly checks that row 0 is the day's one removal, and has a cause.
func expectOnly(t *testing.T, s store.Store, want ledger.Cause) {
	t.Helper()
	l := ledger.Open(s)
	record, err := l.ReadDay(t.Context(), someDay)
	archivetest.Must(t, err)
	removed, err := l.ReadRemoved(t.Context(), someDay)
	archivetest.Must(t, err)
	unknown, err := l.CountUnknown(t.Context(), someDay, record)
	archivetest.Must(t, err)
	if cause, _ := removed.CauseOf(rowOf(someDay, 0)); cause != want {
		t.Errorf("the cause is %q, want %q", cause, want)
	}
	if total := totalOf(record.Removed); total != 1 || record.Removed[want].Total() != 1 {
		t.Errorf("the day counts %d, and %d as %q", total, record.Removed[want].Total(), want)
	}
	if keys := check(t, s); len(keys) > 0 || len(unknown) > 0 {
		t.Errorf("the check names %v, and %d are unknown", keys, totalOf(unknown))
	}
}

var finalCauses = []ledger.Cause{
	ledger.ErasedRow(markerKey(1)),
	ledger.ErasedRecord(markerKey(1)),
	ledger.ErasedRow(markerKey(2)),
	ledger.Superseded,
}

func TestAFinalCauseTakesThePlaceOfARewrite(t *testing.T) {
	for _, final := range finalCauses {
		stored := newStore(t)
		stale := remove(t, stored, ledger.Rewrite)
		remove(t, stored, final)
		expectOnly(t, stored, final)

		remove(t, stored, ledger.Rewrite)
		remove(t, stored, ledger.ErasedRow(markerKey(3)))
		archivetest.Must(t, ledger.Open(stored).Update(t.Context(), someDay, func(record *ledger.Day) error {
			record.SetRemoved(stale)
			return nil
		}))
		catchUp(t, stored, someDay)
		expectOnly(t, stored, final)
	}
}

func TestADeletionCountsOnceThoughCopiesOfTheLedgerGiveItOtherCauses(t *testing.T) {
	causes := append([]ledger.Cause{ledger.Rewrite}, finalCauses...)
	for _, first := range causes {
		for _, second := range causes {
			stored := newStore(t)
			older := contentsOf(t, stored)
			remove(t, stored, first)
			putBack(t, stored, older)
			remove(t, stored, second)
			catchUp(t, stored, someDay)
			if second == ledger.Rewrite {
				expectOnly(t, stored, first)
			} else {
				expectOnly(t, stored, second)
			}
		}
	}
}
