package ledger_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

const (
	someDay     format.Day = 20_000
	registerKey            = "ledger/erasures.json"
)

func newStore(t *testing.T) *storetest.Versioned {
	stored := new(storetest.Versioned)
	archivetest.Must(t, ledger.Create(t.Context(), stored))
	return stored
}

func fileOf(day format.Day, n int) ledger.File {
	return ledger.File{Name: format.DataName{Day: day, Generation: 1, Hash: fmt.Sprintf("%032d", n)}.Key()}
}

func rowOf(day format.Day, n int) *format.Row {
	deleted := day.Start().Add(time.Duration(n%24) * time.Hour)
	return &format.Row{
		PK:        strconv.AppendInt(nil, int64(n), 10),
		Reason:    []byte(format.ReasonTTL),
		DeletedAt: item.Time(deleted.UnixMilli()),
	}
}

func markerKey(n int) string { return fmt.Sprintf("%s%032d.json", format.ErasurePrefix, n) }

func removedKey(day format.Day) string { return "ledger/removed/" + day.String() + ".json" }

func totalOf(removed map[ledger.Cause]ledger.Counts) (total int64) {
	for _, counts := range removed {
		total += counts.Total()
	}
	return total
}

func put(t *testing.T, s store.Store, key, content string) {
	t.Helper()
	archivetest.Must(t, s.Create(t.Context(), key, strings.NewReader(content)))
}

func keysOf(t *testing.T, s store.Store) (keys []string) {
	for object, err := range s.List(t.Context(), "") {
		archivetest.Must(t, err)
		keys = append(keys, object.Key)
	}
	return keys
}

func contentsOf(t *testing.T, s store.Store) map[string]string {
	contents := map[string]string{}
	for _, key := range keysOf(t, s) {
		content, _, err := s.Get(t.Context(), key)
		archivetest.Must(t, err)
		contents[key] = string(content)
	}
	return contents
}

// check returns what CheckObjects names.
func check(t *testing.T, s store.Store) []string {
	t.Helper()
	l := ledger.Open(s)
	snapshot, err := l.Read(t.Context(), format.Days{})
	archivetest.Must(t, err)
	keys, err := l.CheckObjects(t.Context(), snapshot)
	archivetest.Must(t, err)
	return keys
}

func recordOf(t *testing.T, s store.Store) *ledger.Day {
	t.Helper()
	record, err := ledger.Open(s).ReadDay(t.Context(), someDay)
	archivetest.Must(t, err)
	return record
}

func merge(t *testing.T, s store.Store, output ledger.File, inputs ...string) {
	t.Helper()
	l := ledger.Open(s)
	archivetest.Must(t, l.Update(t.Context(), someDay, func(record *ledger.Day) error {
		return record.Replace(inputs, []ledger.File{output})
	}))
	archivetest.Must(t, l.Flush(t.Context()))
}

// erase counts some rows of someDay as removed.
func erase(t *testing.T, s store.Store, from, to int) {
	t.Helper()
	var removals ledger.Removals
	for n := from; n < to; n++ {
		removals.Note(ledger.ErasedRow(markerKey(1)), rowOf(someDay, n))
	}
	l := ledger.Open(s)
	archivetest.Must(t, l.RecordRemovals(t.Context(), &removals))
	archivetest.Must(t, l.Flush(t.Context()))
}

// putBack leaves a store with just some contents.
func putBack(t *testing.T, s store.Store, contents map[string]string) {
	t.Helper()
	archivetest.Must(t, s.Delete(t.Context(), keysOf(t, s)...))
	for key, content := range contents {
		put(t, s, key, content)
	}
}

// catchUp mends the ledger from the store's versions.
func catchUp(t *testing.T, s store.Store, days ...format.Day) {
	t.Helper()
	_, err := ledger.Open(s).CatchUp(t.Context(), []store.Store{s.Noncurrent()}, days)
	archivetest.Must(t, err)
}
