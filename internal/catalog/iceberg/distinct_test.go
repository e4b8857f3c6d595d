package iceberg_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/catalog/iceberg/icebergtest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/store/storetest"
)

func TestALateDuplicateOfARowInALargeFileGoes(t *testing.T) {
	numbered := func(from, to int) []*format.Row { return archivetest.NumberedRows(someDay, from, to) }
	edited := func(edit func(*format.Row)) func(from, to int) []*format.Row {
		return func(from, to int) []*format.Row {
			rows := numbered(from, to)
			for _, row := range rows {
				edit(row)
			}
			return rows
		}
	}
	otherKeys := new(format.Layout)
	otherKeys.Keys.Partition.Name = "id"
	otherKeys.Keys.Partition.Type = item.S
	for name, c := range map[string]struct {
		rows   func(from, to int) []*format.Row
		layout *format.Layout
	}{
		"looked up":    {numbered, archivetest.Layout},
		"other layout": {numbered, otherKeys},
		"undated":      {edited(func(row *format.Row) { row.DeletedAt = item.NoTime }), archivetest.Layout},
		"side by side, for want of keys": {edited(func(row *format.Row) {
			row.EventID = row.PK
			row.PK = nil
		}), archivetest.Layout},
		"imported": {func(from, to int) []*format.Row {
			return archivetest.ImportedRows(someDay.Start().Add(time.Hour), from, to)
		}, archivetest.Layout},
	} {
		t.Run(name, func(t *testing.T) {
			s := siteIn(t, new(storetest.Memory), on)
			archivetest.StoreRows(t, s.stored, c.rows(0, 300))
			s.compact()
			archivetest.StoreRows(t, s.stored, c.rows(400, 402))
			if report := s.compact(); len(report.Steps) != 1 {
				t.Errorf("without a duplicate, the merges are %+v", report.Steps)
			}
			late := c.rows(299, 330)
			archivetest.StoreContent(t, s.stored, late[0].Day(), 0, archivetest.Encode(t, c.layout, late))
			s.compact()
			s.expect(332)
		})
	}
}

func TestDuplicatesGoDespiteLostProgressAndCutOffRuns(t *testing.T) {
	s := siteIn(t, new(storetest.Memory), off)
	archivetest.Feed(t, s.stored, someDay, 0, 100)
	s.compact()
	archivetest.Feed(t, s.stored, someDay, 99, 130)
	s.compact()
	if len(s.keys(format.DataPrefix)) != 1 {
		t.Fatal("without the setting, the duplicate has stayed")
	}
	s.set(on)
	s.compact()
	s.expect(130)

	archivetest.Feed(t, s.stored, someDay, 129, 160)
	large := s.keys(format.DataPrefix)[1]
	if _, err := s.failingAt(storetest.ReadAt, large).tryCompact(); err == nil {
		t.Fatal("the run was not cut off")
	}
	s.delete(format.StatePrefix)
	s.compact()
	s.expect(160)
}

func TestRivalCompactorsLeaveNoDuplicate(t *testing.T) {
	s := siteIn(t, new(storetest.Memory), on)
	archivetest.Feed(t, s.stored, someDay, 0, 100)
	s.pausedAt(storetest.Create, format.DataPrefix, func() {
		archivetest.Feed(t, s.stored, someDay, 99, 130)
		s.compact()
	}).compact()
	s.expect(130)
}

func TestFilesWhoseTimesDoNotOverlapAreNotCompared(t *testing.T) {
	reads := map[string]int{}
	for _, name := range []string{"apart", "overlapping"} {
		s := siteIn(t, new(storetest.Memory), on)
		archivetest.StoreRows(t, s.stored, archivetest.NumberedRows(someDay, 0, 50))
		s.compact()
		older := s.keys(format.DataPrefix)
		rows := archivetest.NumberedRows(someDay, 50, 51)
		if name != "overlapping" {
			rows[0].DeletedAt++
		}
		archivetest.StoreRows(t, s.stored, rows)
		s.with(func(op storetest.Op, key string) error {
			if op != storetest.List && slices.Contains(older, key) {
				reads[name]++
			}
			return nil
		}).compact()
	}
	if reads["apart"] > 1 || reads["overlapping"] <= reads["apart"] {
		t.Errorf("the reads of the older file are %v", reads)
	}
}

func TestAMissingFileDoesNotKeepARunChasingNewOnes(t *testing.T) {
	s, _ := published(t)
	folder := someDay.Folder(format.DataPrefix)
	s.delete(folder)
	archivetest.Feed(t, s.stored, someDay, 10, 11)
	arrivals := 0
	s.with(func(op storetest.Op, key string) error {
		if op == storetest.Create && strings.HasPrefix(key, folder) && arrivals < 5 {
			arrivals++
			archivetest.Feed(t, s.stored, someDay, 10+arrivals, 11+arrivals)
		}
		return nil
	}).compact()
	if arrivals != 1 {
		t.Errorf("the run has made %d merges, want 1", arrivals)
	}
}

func TestADuplicateGoesAmongTooManyRowsToLookUp(t *testing.T) {
	s := siteIn(t, new(storetest.Memory), on)
	rows := archivetest.NumberedRows(someDay, 100_000, 120_002)
	archivetest.StoreRows(t, s.stored, rows[len(rows)-1:])
	s.compact()
	archivetest.StoreRows(t, s.stored, rows)
	s.compact()
	if files := icebergtest.ExpectLedger(t, s.stored).Files; len(files) != 1 || files[0].Count() != int64(len(rows)) {
		t.Errorf("the table has %d files, want one with each row once", len(files))
	}
}
