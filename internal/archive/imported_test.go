package archive_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/stats"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// importDay has an expiry in milliseconds that gains a digit at 01:46:40, so event ids do not sort by time.
const importDay format.Day = 11_574

func atHour(hour int) time.Time { return importDay.Start().Add(time.Duration(hour) * time.Hour) }

// withImports stores each row in a file of its own. A row is named by its key and its hour.
func withImports(t *testing.T) store.Store {
	stored := new(storetest.Memory)
	archivetest.StoreSettings(t, stored, archivetest.Open(t, stored).Manifest.Settings)
	for key, hours := range [][]int{{1, 9}, {8}, {2}, {5}} {
		for _, hour := range hours {
			archivetest.StoreRows(t, stored, archivetest.ImportedRows(atHour(hour), key, key+1))
		}
	}
	archivetest.StoreRows(t, stored, archivetest.ImportedRows(atHour(5), 3, 5)) // key 3 again
	for key, hour := range map[int]int{1: 3, 2: 4} {
		rows := archivetest.NumberedRows(importDay, key, key+1)
		rows[0].Reason = []byte(format.ReasonTTL)
		rows[0].ExpiresAt = item.TimeOf(atHour(hour - 1))
		rows[0].DeletedAt = item.TimeOf(atHour(hour))
		archivetest.StoreRows(t, stored, rows)
	}
	return stored
}

func TestARowWithoutATimeOfDeletionGoesByItsExpiry(t *testing.T) {
	between := func(from, to int) (s query.Selector) {
		s.Between(query.End{Time: new(atHour(from))}, query.End{Time: new(atHour(to))})
		return s
	}
	imported := query.Selector{Others: []query.Condition{query.Reasons{format.ReasonImported}}}
	stored := withImports(t)
	for _, state := range []string{"unmerged", "merged"} {
		for _, test := range []struct {
			selector query.Selector
			order    archive.Order
			latest   bool
			want     string
		}{
			{order: archive.ByKey, want: "0@1 0@9 1@3 1@8 2@2 2@4 3@5 4@5"},
			{order: archive.ByTime, want: "0@1 2@2 1@3 2@4 3@5 4@5 1@8 0@9"},
			{order: archive.ByKey, latest: true, want: "0@9 1@8 2@4 3@5 4@5"},
			{selector: between(2, 4), order: archive.ByTime, want: "2@2 1@3 2@4"},
			{selector: between(8, 9), want: "0@9 1@8"}, // after every deleted_at of the file
			{selector: between(0, 7), latest: true, want: "0@1 1@3 2@4 3@5 4@5"},
			{selector: imported, latest: true, want: "0@9 1@8 2@2 3@5 4@5"},
		} {
			var got []string
			search := archivetest.Open(t, stored).Sorted(test.order, test.latest)
			err := search(t.Context(), &archive.Query{Selector: test.selector}, func(row *format.Row) error {
				got = append(got, fmt.Sprintf("%s@%d", row.PK[4:], ledger.HourOf(row)))
				return nil
			})
			if err != nil || strings.Join(got, " ") != test.want {
				t.Errorf("%s: got %v and %v, want %s", state, got, err, test.want)
			}
		}
		_, err := compact.Run(t.Context(), archivetest.Open(t, stored), compact.Options{})
		archivetest.Must(t, err)
	}
}

func TestAMergeKeepsOneImportedRowForAKeyAndExpiry(t *testing.T) {
	stored := withImports(t)
	_, err := compact.Run(t.Context(), archivetest.Open(t, stored), compact.Options{})
	archivetest.Must(t, err)
	archivetest.ExpectOnce(t, stored, strings.Fields("k0000 k0000 k0001 k0001 k0002 k0002 k0003 k0004"))

	record, err := archivetest.Open(t, stored).Ledger().ReadDay(t.Context(), importDay)
	archivetest.Must(t, err)
	entry := record.Files[0]
	if got, want := entry.Counts.Of(format.ReasonImported), (ledger.Hours{1: 1, 2: 1, 5: 2, 8: 1, 9: 1}); got != want {
		t.Errorf("the ledger counts %v, want %v", got, want)
	}
	if *entry.Earliest != item.TimeOf(atHour(1)) || *entry.Latest != item.TimeOf(atHour(9)) {
		t.Errorf("the ledger bounds the file by %d and %d", *entry.Earliest, *entry.Latest)
	}
}

func TestStatsCountImportedRowsAndTakeNoLagFromThem(t *testing.T) {
	stored := withImports(t)
	dated := archivetest.ImportedRows(atHour(1), 10, 20) // as from an incremental export
	for _, row := range dated {
		row.DeletedAt = item.TimeOf(atHour(23))
	}
	archivetest.StoreRows(t, stored, dated)
	archivetest.StoreRows(t, stored, archivetest.ImportedRows(atHour(24), 0, 1))
	days, err := stats.Of(t.Context(), archivetest.Open(t, stored), archive.Query{})
	archivetest.Must(t, err)
	got := []int64{days[0].Deletions, days[0].Imported, *days[0].P99Lag, days[1].Deletions, days[1].Imported}
	if want := []int64{18, 16, 3600, 1, 1}; !slices.Equal(got, want) || days[1].MedianLag != nil {
		t.Errorf("got %v, want %v and no lag on the second day", got, want)
	}
}
