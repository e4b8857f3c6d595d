package main

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

var modelKeys = format.Keys{Partition: format.Key{Name: "PK", Type: item.S}, Sort: format.Key{Name: "SK", Type: item.S}}

// checkReader compares what serve would show, from a Reader that lasts for the whole history, with the
// latest of the rows that the oracle judges.
func (h *history) checkReader(all shownRows) {
	time.Sleep(5 * time.Second)
	want, wantErr := h.latestRows()
	got, err := h.servedRows()
	switch {
	case err != nil && !h.damaged:
		h.fail("the Reader fails in a sound archive", "%v", err)
	case err == nil && wantErr != nil:
		h.fail("the Reader answers though rows may be missing", "%v", wantErr)
	case err == nil && !maps.EqualFunc(got, want, isSameNewest):
		h.fail("the Reader differs from Latest", "it shows %s, want %s", describeAll(got), describeAll(want))
	}
	shown := shownRows{}
	for _, newest := range got {
		if s := h.add(shown, newest.Row.Item); shown[s] != all[s] {
			h.fail("the Reader differs from find", "%v has %v, want %v", s, shown[s], all[s])
		}
	}
}

// newestRows is keyed by pk and sk.
type newestRows map[[2]string]archive.Newest

func (n newestRows) add(newest archive.Newest) {
	n[[2]string{string(newest.Row.PK), string(newest.Row.SK)}] = newest
}

func isSameNewest(got, want archive.Newest) bool {
	return format.CompareCopies(got.Row, want.Row) == 0 && errors.Is(got.Doubt, want.Doubt)
}

func describeAll(rows newestRows) (text string) {
	for _, newest := range rows {
		text += fmt.Sprintf("\n%s %v", newest.Row.Item, newest.Doubt)
	}
	return text
}

// servedRows leaves out the keys that have no row yet, and wait in quarantine.
func (h *history) servedRows() (newestRows, error) {
	rows := newestRows{}
	for _, l := range lives {
		for newest, err := range h.reader.Latest(h.t.Context(), archive.KeyRange{Keys: modelKeys, PK: []byte(l.pk)}) {
			if err != nil {
				return nil, err
			}
			if newest.Row.Item != nil || !errors.Is(newest.Doubt, archive.ErrQuarantined) {
				rows.add(newest)
			}
		}
	}
	return rows, nil
}

func (h *history) latestRows() (newestRows, error) {
	a, q := archivetest.Open(h.t, h.bucket), new(archive.Query)
	waiting, err := a.ReadQuarantine(h.t.Context(), modelKeys, &q.Selector, nil)
	if err != nil {
		return nil, err
	}
	rows := newestRows{}
	return rows, a.Latest(h.t.Context(), q, func(row *format.Row, inDoubt bool) error {
		newest := archive.Newest{Row: row.Clone()}
		if waiting.HasLater(row) {
			newest.Doubt = archive.ErrQuarantined
		} else if inDoubt {
			newest.Doubt = archive.ErrImportInDoubt
		}
		rows.add(newest)
		return nil
	})
}
