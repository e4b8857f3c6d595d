package archive_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/store/storetest"
)

func TestSortedAgreesWithASortInMemory(t *testing.T) {
	const dayMillis = 24 * 3600 * 1000
	type deletion struct{ key, time int }
	layout := &format.Layout{Keys: format.Keys{Partition: format.Key{Name: "id", Type: item.N}}}
	random := rand.New(rand.NewPCG(1, 2))
	stored := new(storetest.Memory)
	var all []deletion
	lastTime := map[int]int{}
	for day := 1; day <= 5; day++ {
		var rows []*format.Row
		for _, n := range random.Perm(150)[:80] {
			d := deletion{key: n - 20, time: day*dayMillis + random.IntN(9)}
			all = append(all, d)
			lastTime[d.key] = d.time
			rows = append(rows, &format.Row{PK: fmt.Append(nil, d.key), DeletedAt: item.Time(d.time)})
		}
		slices.SortFunc(rows, format.CompareCopies)
		archivetest.StoreContent(t, stored, rows[0].Day(), 0, archivetest.Encode(t, layout, rows))
	}
	a := archivetest.Open(t, stored)
	a.Limits.SortBytes = 2000 // spills many times

	for order, compare := range map[archive.Order]func(a, b deletion) int{
		archive.ByKey:  func(a, b deletion) int { return cmp.Or(a.key-b.key, a.time-b.time) },
		archive.ByTime: func(a, b deletion) int { return cmp.Or(a.time-b.time, a.key-b.key) },
	} {
		slices.SortFunc(all, compare)
		for _, latest := range []bool{false, true} {
			var want []string
			for _, d := range all {
				if !latest || d.time == lastTime[d.key] {
					want = append(want, fmt.Sprint(d.key, d.time))
				}
			}
			for _, first := range []int{0, 1, 7, 60} {
				var got []string
				q := &archive.Query{First: int64(first)}
				err := a.Sorted(order, latest)(t.Context(), q, func(row *format.Row) error {
					if first == 0 || len(got) < first {
						got = append(got, fmt.Sprintf("%s %d", row.PK, row.DeletedAt))
					}
					return nil
				})
				if want := want[:cmp.Or(first, len(want))]; err != nil || !slices.Equal(got, want) {
					t.Errorf("by %s, latest %t: got %v, %v, want %v", order, latest, got, err, want)
				}
			}
		}
	}
}
