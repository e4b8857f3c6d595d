package archive_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/stats"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

func byAttributeV(value string) (s query.Selector) {
	s.Where(query.Field{Of: query.OfAttribute, Path: item.NewPath("v")}, value)
	return s
}

// expectWithoutItems checks the keys and reasons that a search finds, both with the items and without.
func expectWithoutItems(t *testing.T, in store.Store, s query.Selector, want ...string) {
	t.Helper()
	for _, withoutItems := range []bool{false, true} {
		var got []string
		q := &archive.Query{Selector: s, WithoutItems: withoutItems}
		err := archivetest.Open(t, in).Find(t.Context(), q, func(row *format.Row) error {
			got = append(got, string(row.PK)+string(row.Reason))
			return nil
		})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("WithoutItems is %t: got %q and %v, want %q", withoutItems, got, err, want)
		}
	}
}

func TestASearchWithoutItemsHidesErasedRows(t *testing.T) {
	var anywhere, byPrefix query.Selector
	anywhere.Anywhere([]string{"secret"}, false)
	byPrefix.Prefixes(query.OfKeyPrefix, "k0001")
	for name, erased := range map[string]query.Selector{
		"key":       archivetest.ByKeys("k0001"),
		"prefix":    byPrefix,
		"attribute": byAttributeV("secret"),
		"anywhere":  anywhere,
	} {
		t.Run(name, func(t *testing.T) {
			stored := new(storetest.Memory)
			rows := archivetest.NumberedRows(1, 0, 3)
			rows[1].Item = []byte(`{"v":"secret"}`)
			archivetest.StoreRows(t, stored, rows)
			archivetest.PutMarker(t, stored, erased, time.Now())
			expectWithoutItems(t, stored, query.Selector{}, "k0000", "k0002")
		})
	}
}

func TestASearchWithoutItemsHidesACopyThatOnlyATombstoneCovers(t *testing.T) {
	stored := new(storetest.Memory)
	rows := archivetest.NumberedRows(1, 0, 3)
	rows[1].Item = []byte(`{"v":"secret"}`)
	rows[1].EventID = []byte("e")
	rows[1].SequenceNumber = []byte("1")
	archivetest.StoreRows(t, stored, rows)
	archivetest.PutMarker(t, stored, byAttributeV("secret"), time.Now())
	_, err := replaceAll(t, archivetest.Open(t, stored), archive.Replacement{})
	archivetest.Must(t, err)

	rows[1].Item = []byte(`{}`)
	rows[1].Excluded = []string{"v"}
	archivetest.StoreRows(t, stored, rows[1:2])
	expectWithoutItems(t, stored, query.Selector{}, "k0000", "k0002")
}

func TestLatestWithoutItemsAppliesALateErasureOfAnAttribute(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		stored := new(storetest.Memory)
		rows := archivetest.NumberedRows(1, 0, 3)
		rows[1].Item = []byte(`{"v":"secret"}`)
		archivetest.StoreRows(t, stored, rows)
		var got []string
		q := &archive.Query{WithoutItems: true}
		err := archivetest.Open(t, stored).Latest(t.Context(), q, func(row *format.Row, _ bool) error {
			got = append(got, string(row.PK))
			archivetest.PutMarker(t, stored, byAttributeV("secret"), time.Now())
			time.Sleep(archive.MarkerRefresh)
			return nil
		})
		if want := []string{"k0000", "k0002"}; err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	})
}

func TestASearchWithoutItemsTellsCopiesFromOtherDeletions(t *testing.T) {
	both := []string{"k0000 first", "k0000 second"}
	for name, c := range map[string]struct {
		change func(*format.Row)
		want   []string
	}{
		"sk":              {func(r *format.Row) { r.SK = []byte("s") }, both},
		"deleted_at":      {func(r *format.Row) { r.DeletedAt++ }, both},
		"sequence_number": {func(r *format.Row) { r.SequenceNumber = []byte("1") }, both},
		"event_id":        {func(r *format.Row) { r.EventID = []byte("e") }, both},
		"excluded":        {func(r *format.Row) { r.Excluded = []string{"a"} }, both[1:]},
		"source_table":    {func(r *format.Row) { r.SourceTable = []byte("t") }, both[1:]},
	} {
		t.Run(name, func(t *testing.T) {
			rows := slices.Concat(archivetest.NumberedRows(1, 0, 1), archivetest.NumberedRows(1, 0, 1))
			rows[0].Reason = []byte(" first")
			rows[1].Reason = []byte(" second")
			c.change(rows[1])
			twoFiles := new(storetest.Memory)
			archivetest.StoreRows(t, twoFiles, rows[:1])
			archivetest.StoreRows(t, twoFiles, rows[1:])
			expectWithoutItems(t, twoFiles, query.Selector{}, c.want...)
			if len(c.want) == 2 {
				oneFile := new(storetest.Memory)
				archivetest.StoreRows(t, oneFile, rows)
				expectWithoutItems(t, oneFile, query.Selector{}, c.want...)
			}
		})
	}
}

func TestASearchWithoutItemsStillSelectsByThem(t *testing.T) {
	stored := new(storetest.Memory)
	rows := archivetest.NumberedRows(1, 0, 3)
	rows[1].Item = []byte(`{"v":2}`)
	archivetest.StoreRows(t, stored, rows)
	expectWithoutItems(t, stored, byAttributeV("2"), "k0001")
}

func TestStatsRefuseAFileWithARepeatedOrMisplacedRow(t *testing.T) {
	for name, eventIDs := range map[string][2]string{"repeated": {"a", "a"}, "misplaced": {"b", "a"}} {
		// Large items make the two rows meet at the end of a row group.
		for _, itemBytes := range []int{1, 5 << 20} {
			rows := slices.Concat(archivetest.NumberedRows(1, 0, 1), archivetest.NumberedRows(1, 0, 1))
			for i, row := range rows {
				row.EventID = []byte(eventIDs[i])
				row.Item = fmt.Appendf(nil, `{"v":"%s"}`, strings.Repeat("x", itemBytes))
			}
			stored := new(storetest.Memory)
			archivetest.StoreRows(t, stored, rows)
			_, err := stats.Of(t.Context(), archivetest.Open(t, stored), archive.Query{})
			if !errors.Is(err, archive.ErrIncomplete) {
				t.Errorf("%s, with items of %d bytes: got %v", name, itemBytes, err)
			}
		}
	}
}

func TestStatsDoNotFetchLargeItems(t *testing.T) {
	stored := new(storetest.Memory)
	file := archivetest.StoreRows(t, stored, archivetest.NoisyRows(1, 0, 130))
	meter := &byteMeter{Store: stored}
	days, err := stats.Of(t.Context(), archivetest.Open(t, meter), archive.Query{})
	if err != nil || days[0].Deletions != 130 || meter.bytes.Load() > file.Size/5 {
		t.Errorf("got %+v and %v from %d of %d bytes", days, err, meter.bytes.Load(), file.Size)
	}
}

func TestStatsOfALargeFileCountEachDeletionOnce(t *testing.T) {
	const count = 130
	for name, c := range map[string]struct {
		change func(*testing.T, store.Store)
		want   int64
	}{
		"alone": {func(*testing.T, store.Store) {}, count},
		"beside copies and a new row": {func(t *testing.T, s store.Store) {
			archivetest.StoreRows(t, s, archivetest.NoisyRows(1, count/2, count+1))
		}, count + 1},
		"with an erased row": {func(t *testing.T, s store.Store) {
			archivetest.PutMarker(t, s, archivetest.ByKeys("k0001"), time.Now())
		}, count - 1},
	} {
		t.Run(name, func(t *testing.T) {
			stored := new(storetest.Memory)
			archivetest.StoreRows(t, stored, archivetest.NoisyRows(1, 0, count))
			c.change(t, stored)
			days, err := stats.Of(t.Context(), archivetest.Open(t, stored), archive.Query{})
			if err != nil || days[0].Deletions != c.want {
				t.Errorf("got %+v and %v, want %d deletions", days, err, c.want)
			}
		})
	}
}

func TestAFaultInStatsGivesAnErrorOrTheRightCount(t *testing.T) {
	stored := new(storetest.Memory)
	archivetest.StoreRows(t, stored, archivetest.NoisyRows(1, 0, 130))
	storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
		a, err := archive.Open(t.Context(), fault.Wrap(stored))
		if err != nil {
			return
		}
		days, err := stats.Of(t.Context(), a, archive.Query{})
		if err == nil && days[0].Deletions != 130 || err != nil && !fault.Struck() {
			t.Errorf("got %+v and %v", days, err)
		}
	})
}
