package archive_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// variedRows have the values 0 to 3 in turn, but for one row without its value and one without an item.
func variedRows(from, to int) []*format.Row {
	rows := archivetest.NumberedRows(1, from, to)
	for i, row := range rows {
		row.Item = fmt.Appendf(nil, `{"v":"value%d"}`, (from+i)%4)
		switch from + i {
		case 4:
			row.Item = []byte(`{}`)
			row.Excluded = []string{"v"}
		case 8:
			row.Item = nil
		}
	}
	return rows
}

// storeListed stores rows as a merged file that the ledger lists.
func storeListed(t *testing.T, in store.Store, rows []*format.Row) archive.File {
	t.Helper()
	file := archivetest.StoreContent(t, in, 1, 1, archivetest.Encode(t, archivetest.Layout, rows))
	a := archivetest.Open(t, in)
	archivetest.Must(t, a.BeginWriting(t.Context()))
	_, err := a.AdoptAll(t.Context(), format.Days{})
	archivetest.Must(t, err)
	return file
}

func TestACountIsOfTheRowsThatFindShows(t *testing.T) {
	for name, c := range map[string]struct {
		change       func(*testing.T, store.Store, archive.File)
		all, ofValue int64
	}{
		"one listed file": {func(*testing.T, store.Store, archive.File) {}, 12, 3},
		"an unlisted file with copies": {func(t *testing.T, s store.Store, _ archive.File) {
			archivetest.StoreRows(t, s, variedRows(9, 14))
		}, 14, 4},
		"a listed file with copies": {func(t *testing.T, s store.Store, _ archive.File) {
			storeListed(t, s, variedRows(9, 14))
		}, 14, 4},
		"files that are known to share no row": {func(t *testing.T, s store.Store, first archive.File) {
			second := storeListed(t, s, variedRows(12, 14))
			a := archivetest.Open(t, s)
			archivetest.Must(t, a.State.Load(t.Context(), 1))
			a.NoteDistinct(1, []archive.File{first, second})
			archivetest.Must(t, a.SaveProgress(t.Context()))
		}, 14, 4},
		"an erased row": {func(t *testing.T, s store.Store, _ archive.File) {
			archivetest.PutMarker(t, s, archivetest.ByKeys("k0001"), time.Now())
		}, 11, 2},
	} {
		t.Run(name, func(t *testing.T) {
			stored := new(storetest.Memory)
			c.change(t, stored, storeListed(t, stored, variedRows(0, 12)))
			expect := func(s query.Selector, want int64, untested int) {
				t.Helper()
				q := &archive.Query{Selector: s}
				got, err := archivetest.Open(t, stored).Count(t.Context(), q)
				rows, _ := archivetest.FindRows(t, stored, s)
				if err != nil || got != want || int64(len(rows)) != want || q.Untested != untested {
					t.Errorf("counted %d and %d untested (%v), and found %d; want %d and %d untested",
						got, q.Untested, err, len(rows), want, untested)
				}
			}
			expect(query.Selector{}, c.all, 0)
			expect(byAttributeV("value1"), c.ofValue, 2)
			expect(archivetest.ByKeys("k0002"), 1, 0)
		})
	}
}

func TestACountReadsNoListedFileButMissesOneThatIsGoneOrCut(t *testing.T) {
	stored := new(storetest.Memory)
	file := storeListed(t, stored, variedRows(0, 12))
	for _, c := range []struct {
		content []byte
		want    error
	}{{make([]byte, file.Size), nil}, {make([]byte, file.Size-1), archive.ErrIncomplete}, {nil, archive.ErrMissing}} {
		overwrite(t, stored, file, c.content)
		got, err := archivetest.Open(t, stored).Count(t.Context(), new(archive.Query))
		if !errors.Is(err, c.want) || err == nil && got != 12 {
			t.Errorf("with %d of %d bytes: got %d and %v, want %v", len(c.content), file.Size, got, err, c.want)
		}
	}
}

// overwrite puts other content in a file's place, or none.
func overwrite(t *testing.T, in store.Store, file archive.File, content []byte) {
	t.Helper()
	archivetest.Must(t, in.Delete(t.Context(), file.Key()))
	if content != nil {
		archivetest.Must(t, in.Create(t.Context(), file.Key(), bytes.NewReader(content)))
	}
}

func TestAFlippedBitGivesAnErrorOrTheRightAnswer(t *testing.T) {
	stored := new(storetest.Memory)
	file := storeListed(t, stored, variedRows(0, 4))
	sound, _, err := stored.Get(t.Context(), file.Key())
	archivetest.Must(t, err)
	a := archivetest.Open(t, stored)
	for at := range sound {
		damaged := slices.Clone(sound)
		damaged[at] ^= 1 << (at % 8)
		overwrite(t, stored, file, damaged)
		count, err := a.Count(t.Context(), &archive.Query{Selector: byAttributeV("value1")})
		if err == nil && count != 1 {
			t.Errorf("byte %d: counted %d rows", at, count)
		}
		var found []string
		err = a.Find(t.Context(), &archive.Query{Selector: byAttributeV("value1")}, func(row *format.Row) error {
			found = append(found, string(row.PK))
			return nil
		})
		if !errors.Is(err, archive.ErrIncomplete) {
			t.Errorf("byte %d: found %q and %v", at, found, err)
		}
	}
}
