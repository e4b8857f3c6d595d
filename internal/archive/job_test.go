package archive_test

import (
	"slices"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

func TestUnitsAreCappedInFilesAndBytes(t *testing.T) {
	var files []archive.File
	for _, size := range []int64{1, 1, 1, 1, 9, 1, 50, 1} {
		files = append(files, archive.File{Object: store.Object{Size: size}})
	}
	var got []int
	for _, part := range (archive.Limits{UnitFiles: 3, UnitBytes: 10}).Split(files) {
		got = append(got, len(part))
	}
	if want := []int{3, 2, 1, 1, 1}; !slices.Equal(got, want) {
		t.Errorf("got units of %v files, want %v", got, want)
	}
}

func TestAThousandDaysAreWorkedSeveralAtOnce(t *testing.T) {
	stored := new(storetest.Memory)
	archivetest.StoreSettings(t, stored, settings.Text{})
	for day := range format.Day(1000) {
		archivetest.StoreRows(t, stored, archivetest.NumberedRows(1+day, 0, 2))
	}
	archivetest.Simulate(t, func(t *testing.T) { // The clock is simulated, so it counts rounds of requests.
		distant := storetest.NewDistant(stored, storetest.Always(time.Second))
		started := time.Now()
		rows, _ := archivetest.FindRows(t, distant, archivetest.ByKeys("k0001"))
		if rounds := time.Since(started).Seconds(); len(rows) != 1000 || rounds > 23 {
			t.Errorf("find gave %d rows in %v rounds", len(rows), rounds)
		}
		started = time.Now()
		request := erase.Request{Selector: archivetest.ByKeys("k0001"), Moment: format.Day(2000).Start()}
		receipt, err := erase.Run(t.Context(), archivetest.Open(t, distant), request)
		// It takes about 247, give or take a few by the order in which days meet at the ledger. One by one, thousands.
		if rounds := time.Since(started).Seconds(); err != nil || receipt.Rows != 1000 || rounds > 300 {
			t.Errorf("erase removed %d rows in %v rounds: %v", receipt.Rows, rounds, err)
		}
	})
}

func TestAMergeTakesNoMoreThanFitsItsTemporarySpace(t *testing.T) {
	stored := new(storetest.Memory)
	for i := range 10 {
		archivetest.StoreRows(t, stored, archivetest.NoisyRows(1, i*10, i*10+10)) // a megabyte of text
	}
	a := archivetest.Open(t, stored)
	a.Limits.SpillBytes = 3_500_000
	report, err := compact.Run(t.Context(), a, compact.Options{})
	archivetest.Must(t, err)
	if first := report.Steps[0]; first.Inputs != 3 {
		t.Errorf("the first merge took %d files", first.Inputs)
	}
	if rows, _ := archivetest.FindRows(t, stored, query.Selector{}); len(rows) != 100 {
		t.Errorf("%d rows are left", len(rows))
	}
}
