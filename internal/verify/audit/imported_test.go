package audit

import (
	"math/rand/v2"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// importRows stores imported rows that expired at noon of a day.
func (f *fixture) importRows(day format.Day, from, to int) {
	if from < to {
		archivetest.StoreRows(f.t, f.store, archivetest.ImportedRows(day.Start().Add(12*time.Hour), from, to))
		f.changeManifest(func(m *archive.Manifest) { m.Cover(day) })
	}
}

func (f *fixture) compact() {
	_, err := compact.Run(f.t.Context(), f.open(), compact.Options{})
	f.must(err)
}

// running is withCounts for an archive that began long before someDay.
func running(t *testing.T, counts ...int) *fixture {
	t.Helper()
	f := withCounts(t, counts...)
	f.feed(someDay-10, 0, 1)
	f.changeManifest(func(m *archive.Manifest) { m.Cover(someDay - 10) })
	return f
}

func TestImportedRowsMendAShortDay(t *testing.T) {
	const complete = "complete archived=5"
	const mended = "mended archived=5 imported=3"
	const short = "short archived=5 missing=3"
	for name, test := range map[string]struct {
		counts   []int
		imported map[format.Day]int // by days after someDay
		want     []string
	}{
		"of its own":         {[]int{8}, map[format.Day]int{0: 3}, []string{mended}},
		"of a week before":   {[]int{8}, map[format.Day]int{-7: 3}, []string{mended}},
		"of several days":    {[]int{8}, map[format.Day]int{-2: 1, -1: 1, 0: 1}, []string{mended}},
		"but not older ones": {[]int{8}, map[format.Day]int{-8: 3}, []string{short}},
		"nor later ones":     {[]int{8, 5}, map[format.Day]int{1: 3}, []string{short, complete}},
		"with no surplus":    {[]int{8, 5}, map[format.Day]int{0: 9}, []string{mended, complete}},
		"oldest first":       {[]int{8, 8}, map[format.Day]int{-7: 3, 0: 3}, []string{mended, mended}},
		"each once": {
			[]int{8, 8}, map[format.Day]int{0: 4}, []string{mended, "short archived=5 imported=1 missing=2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := running(t, test.counts...)
			for day, rows := range test.imported {
				f.importRows(someDay+day, 0, rows)
			}
			day := f.expect(someDay, test.want...)
			if day.Verdict == Short {
				f.expectText(day.NextStep, `"Closing a gap" in docs/guides/importing.md`)
			}
		})
	}
}

func TestTheRangeChangesNoMending(t *testing.T) {
	const days = 40
	random := rand.New(rand.NewPCG(1, 2))
	f := newFixture(t, format.Version)
	f.now = (someDay + days + 1).Start()
	var want []string
	var unused []format.Day // a day for each imported row
	for day := someDay; day < someDay+days; day++ {
		rows := random.IntN(3) / 2 * random.IntN(9)
		lacking := random.Int64N(3) / 2 * random.Int64N(9)
		f.feed(day, 0, 1)
		f.deleted(day, 1+int(lacking))
		f.importRows(day, 0, rows)
		for range rows {
			unused = append(unused, day)
		}
		model := Day{Verdict: Complete, Archived: 1, Missing: lacking}
		for ; len(unused) > 0 && model.Missing > 0; unused = unused[1:] {
			if unused[0] >= day-7 {
				model.Missing--
				model.Imported++
			}
		}
		if model.Imported > 0 {
			model.Verdict = Mended
		}
		if model.Missing > 0 {
			model.Verdict = Short
		}
		want = append(want, summary(model))
	}
	f.compact()
	f.expect(someDay, want...)
	for i := range want {
		f.expect(someDay+format.Day(i), want[i])
	}
}

func TestAnImportedRowCountsOnceWhateverBecomesOfIt(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"stored twice": func(*fixture) {},
		"merged":       (*fixture).compact,
		"erased":       func(f *fixture) { f.erase("k0000", "k0001") },
		"hidden":       func(f *fixture) { archivetest.PutMarker(f.t, f.store, archivetest.ByKeys("k0001"), f.now) },
		"deleted by retention": func(f *fixture) {
			f.compact()
			f.changeRecord(someDay-1, func(record *ledger.Day) { record.Expire(nil, nil, f.now) })
			folder := (someDay - 1).Folder(format.DataPrefix)
			f.must(f.store.Delete(f.t.Context(), archivetest.Keys(f.t, f.store, folder)...))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := running(t, 9)
			f.importRows(someDay-1, 0, 2)
			f.importRows(someDay-1, 1, 3)
			change(f)
			f.expect(someDay, "short archived=5 imported=3 missing=1")
		})
	}
}

func TestALargeDayCountsMergedAndNewImportedRows(t *testing.T) {
	f := withCounts(t, 9)
	f.importRows(someDay, 0, 2)
	f.compact()
	f.importRows(someDay, 2, 3)
	f.largeDayBytes = 1
	f.expect(someDay, "short archived=5 imported=3 missing=1")
}

func TestAnImportEndsTheAlarmOfADayThatWasShort(t *testing.T) {
	f := running(t, 8)
	f.expectAlarm(settles, 3)
	f.importRows(someDay-3, 0, 2)
	f.expectAlarm(settles.Add(oneDay), 1)
	f.importRows(someDay, 2, 3)
	f.expectAlarm(settles.Add(2*oneDay), 0)
	if got := f.stored(); got.Verdict != "mended" || got.Missing != 0 {
		t.Errorf("the ledger has %+v", got)
	}
}

func TestImportedHistoryRaisesNoAlarm(t *testing.T) {
	f := newFixture(t, format.Version)
	snapshot, err := f.open().Ledger().Read(t.Context(), format.Days{})
	f.must(err)
	created := format.Today(snapshot.Created)
	f.changeManifest(func(m *archive.Manifest) { m.FirstDay = new(created - 1) })
	f.importRows(created-400, 0, 1)
	f.feed(created, 0, 5)
	f.deleted(created-2, 1000)
	f.deleted(created-1, 1)
	f.deleted(created, 15)
	f.deleted(created+1, 100)
	f.expectAlarm((created + 4).Start(), 100)
	f.expectText(f.expect(created-2, "unknown", "short missing=1").Reason, "not yet running")
}

func TestHistoryEndsWhereTheStreamBegins(t *testing.T) {
	f := withCounts(t, 5)
	f.importRows(someDay-30, 0, 1)
	f.deleted(someDay-1, 2)
	f.deleted(someDay+1, 2)
	f.expect(someDay-1, "unknown", "complete archived=5", "short missing=2")
}

// importDeletion stores an imported row as an incremental export gives it.
func (f *fixture) importDeletion(expired, deleted format.Day) {
	rows := archivetest.ImportedRows(expired.Start().Add(12*time.Hour), 0, 1)
	rows[0].DeletedAt = item.TimeOf(deleted.Start().Add(13 * time.Hour))
	archivetest.StoreRows(f.t, f.store, rows)
}

func TestRowsThatExpiredBeforeTheArchiveBeganMendNothing(t *testing.T) {
	f := withCounts(t, 5, 5, 6)
	f.importRows(someDay-1, 1, 4)
	f.importDeletion(someDay-2, someDay+2)
	f.deleted(someDay-1, 3)
	f.expect(someDay-1, "unknown", "complete archived=5", "complete archived=5", "short archived=5 missing=1")
	f.expect(someDay+2, "short archived=5 missing=1")

	f.importRows(someDay, 4, 5)
	f.expect(someDay+2, "mended archived=5 imported=1")
}

func TestAnImportedDeletionMendsOnlyItsOwnDay(t *testing.T) {
	f := running(t, 5, 6)
	f.importDeletion(someDay-1, someDay)
	f.expect(someDay, "complete archived=5", "short archived=5 missing=1")
	f.deleted(someDay, 6)
	f.expect(someDay, "mended archived=5 imported=1", "short archived=5 missing=1")
}

func TestALifeWithBetterEvidenceMendsNoOtherDeletion(t *testing.T) {
	imported := archivetest.ImportedRows(someDay.Start().Add(12*time.Hour), 0, 1)[0]
	fromStream := func(day format.Day) []*format.Row {
		row := imported.Clone()
		row.Reason = []byte(format.ReasonTTL)
		row.DeletedAt = item.TimeOf(day.Start())
		row.EventID = []byte("streamed")
		return []*format.Row{row}
	}
	for name, change := range map[string]func(*fixture){
		"from the stream":            func(f *fixture) { archivetest.StoreRows(f.t, f.store, fromStream(someDay+2)) },
		"from the stream, weeks on":  func(f *fixture) { archivetest.StoreRows(f.t, f.store, fromStream(someDay+20)) },
		"from an incremental export": func(f *fixture) { f.importDeletion(someDay, someDay+2) },
		"outranked": func(f *fixture) {
			rulings := ledger.Rulings{}
			rulings.Note(someDay, ledger.CopyOf(imported), ledger.Standing{Verdict: ledger.Outranked})
			f.must(f.open().Ledger().RecordRulings(f.t.Context(), someDay, rulings))
		},
		"superseded": func(f *fixture) {
			var removals ledger.Removals
			removals.Note(ledger.Superseded, imported)
			f.must(f.open().Ledger().RecordRemovals(f.t.Context(), &removals))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := running(t, 6)
			f.importRows(someDay, 0, 1)
			f.expect(someDay, "mended archived=5 imported=1")
			change(f)
			f.expect(someDay, "short archived=5 missing=1")
		})
	}
}
