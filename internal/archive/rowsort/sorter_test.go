package rowsort

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

func TestSpilledRowsComeBackWholeAndInOrder(t *testing.T) {
	layouts := []*format.Layout{{}, {Keys: format.Keys{Partition: format.Key{Name: "id", Type: item.S}}}}
	var want []*format.Row
	for i := range 500 {
		row := &format.Row{Layout: layouts[i%2], PK: fmt.Appendf(nil, "%04d", i), DeletedAt: item.NoTime, ExpiresAt: -1}
		if i%3 == 0 {
			row.SK = []byte{}
			row.Excluded = []string{"a", ""}
		}
		want = append(want, row)
	}
	for memory, spills := range map[int]bool{1 << 30: false, 5000: true} {
		shuffled := slices.Clone(want)
		rand.New(rand.NewPCG(1, 2)).Shuffle(len(shuffled), reflect.Swapper(shuffled))
		s := New(format.Sort, memory)
		for rows := range slices.Chunk(shuffled, 7) {
			if err := s.Add(rows); err != nil {
				t.Fatal(err)
			}
		}
		var got []*format.Row
		err := Merge(s.Cursors(), format.Compare, func(row *format.Row) error {
			got = append(got, row)
			return nil
		})
		if err != nil || (len(s.runs) > 1) != spills || !reflect.DeepEqual(got, want) {
			t.Errorf("in %d bytes: %d rows from %d runs, and %v", memory, len(got), len(s.runs), err)
		}
		s.Close()
	}
}
