package ledger_test

import (
	"testing"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store/storetest"
)

func TestAWriterThatOmitsCountsKeepsThemStored(t *testing.T) {
	const day format.Day = 20_000
	stored := new(storetest.Memory)
	archivetest.Must(t, ledger.Create(t.Context(), stored))
	add := func(l *ledger.Ledger, content string) {
		name := format.DataName{Day: day, Generation: 1, Hash: format.HashOf([]byte(content))}
		file := ledger.File{Name: name.Key(), Rows: 7, Counts: ledger.Counts{format.ReasonTTL: {7}}}
		archivetest.Must(t, l.Update(t.Context(), day, func(record *ledger.Day) error {
			return record.Replace(nil, []ledger.File{file})
		}))
	}
	expect := func(l *ledger.Ledger, wantRows, wantCounted int64) {
		t.Helper()
		snapshot, err := l.Read(t.Context(), format.Days{})
		archivetest.Must(t, err)
		var rows, counted int64
		for _, file := range snapshot.Day(day).Files {
			rows += file.Rows
			counted += file.Counts.Total()
		}
		if rows != wantRows || counted != wantCounted {
			t.Errorf("got %d rows and counts of %d, want %d and %d", rows, counted, wantRows, wantCounted)
		}
	}

	add(ledger.Open(stored), "first")
	planner := ledger.Open(stored)
	planner.OmitCounts()
	expect(planner, 7, 0)
	add(planner, "second")
	expect(ledger.Open(stored), 14, 14)
}
