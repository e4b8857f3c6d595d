package rowsort

import (
	"bufio"
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/store"
)

// awkwardRows have keys that are null, empty, equal, prefixes of each other, and full of zero bytes.
func awkwardRows(count int) (rows []*format.Row) {
	random := rand.New(rand.NewPCG(1, 2))
	key := func() []byte {
		if random.IntN(10) == 0 {
			return nil
		}
		text := []byte{}
		for range random.IntN(4) {
			text = append(text, []string{"\x00", "\x01", "\xff", "a long shared part#"}[random.IntN(4)]...)
		}
		return text
	}
	layouts := []*format.Layout{nil, {}, {Keys: format.Keys{Partition: format.Key{Name: "id", Type: item.S}}}}
	for i := range count {
		row := &format.Row{Layout: layouts[i%3], PK: key(), SK: key(), EventID: fmt.Append(nil, i), ExpiresAt: -1}
		row.DeletedAt = []item.Time{item.NoTime, -1, 0, 1}[random.IntN(4)]
		row.Item = []byte(strings.Repeat("x", random.IntN(300)))
		if i%5 == 0 {
			row.Excluded = []string{"a", ""}
			row.CastErrors = []string{"b"}
		}
		rows = append(rows, row)
	}
	rows[0].Item = make([]byte, chunkBytes+1)
	return rows
}

func merged(s *Sorter) (rows []*format.Row, _ error) {
	err := Merge(s.Cursors(), format.CompareCopies, func(row *format.Row) error {
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

func TestRowsComeBackWholeAndInOrder(t *testing.T) {
	rows := awkwardRows(3000)
	want := slices.SortedFunc(slices.Values(rows), format.CompareCopies)
	for memory, spills := range map[int]bool{1 << 30: false, 200_000: true, 1: true} {
		s := New(ByIdentity, memory)
		for i, batch := range slices.Collect(slices.Chunk(rows, 70)) {
			add := s.Add
			if i < 10 {
				batch = slices.SortedFunc(slices.Values(batch), format.CompareCopies)
				add = s.AddSorted
			}
			if err := add(batch); err != nil {
				t.Fatal(err)
			}
		}
		got, err := merged(s)
		if err != nil || (len(s.spill.runs) > 1) != spills || !reflect.DeepEqual(got, want) {
			t.Errorf("in %d bytes: %d rows from %d runs, and %v", memory, len(got), len(s.spill.runs), err)
		}
		s.Close()
	}
}

func TestALargeSpillIsCompressed(t *testing.T) {
	defer func(usual int64) { plainBytes = usual }(plainBytes)
	plainBytes = 1 << 20
	file, err := store.NewTempFile()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := file.Write(make([]byte, plainBytes)); err != nil {
		t.Fatal(err)
	}
	s := New(ByIdentity, 1)
	defer s.Close()
	s.spill = spillFile{file: file, out: bufio.NewWriter(file)}
	rows := awkwardRows(1000)
	if err := s.Add(rows); err != nil {
		t.Fatal(err)
	}
	got, err := merged(s)
	slices.SortFunc(rows, format.CompareCopies)
	if saved := s.Saved(); saved < chunkBytes*3/4 {
		t.Errorf("compression is said to have saved %d bytes", saved)
	}
	if written := file.Size() - plainBytes; err != nil || !reflect.DeepEqual(got, rows) || written > chunkBytes/4 {
		t.Errorf("%d rows from %d bytes, and %v", len(got), written, err)
	}
}

func TestADamagedSpillIsNoticed(t *testing.T) {
	s := New(ByIdentity, 1)
	defer s.Close()
	if err := s.Add(awkwardRows(1000)); err != nil {
		t.Fatal(err)
	}
	s.spilling.Wait()
	if _, err := s.spill.file.WriteAt([]byte("damage"), s.spill.file.Size()-10); err != nil {
		t.Fatal(err)
	}
	if _, err := merged(s); err == nil || !strings.Contains(err.Error(), "changed on the disk") {
		t.Errorf("got %v", err)
	}
}

func TestAFailureOfTheLastSpillIsReported(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	t.Setenv("TMPDIR", missing)
	t.Setenv("TMP", missing)
	s := New(ByIdentity, 1)
	defer s.Close()
	if err := s.Add(awkwardRows(10)); err != nil {
		t.Fatal(err)
	}
	if rows, err := merged(s); rows != nil || err == nil || !strings.Contains(err.Error(), "TMPDIR") {
		t.Errorf("got %d rows, and %v", len(rows), err)
	}
}

func TestAQueueKeepsTheOrderOfArrival(t *testing.T) {
	rows := awkwardRows(2000)
	for _, memory := range []int{1, 50_000, 1 << 30} {
		q := NewQueue(memory)
		defer q.Close()
		for batch := range slices.Chunk(rows, 7) {
			if err := q.Add(batch); err != nil {
				t.Fatal(err)
			}
		}
		var got []*format.Row
		err := q.Each(func(row *format.Row) error {
			got = append(got, row)
			return nil
		})
		if err != nil || !reflect.DeepEqual(got, rows) {
			t.Errorf("in %d bytes: %d other rows, and %v", memory, len(got), err)
		}
	}
}

func TestOnlyReleasedRowsAreUsedAgain(t *testing.T) {
	rows := awkwardRows(6000)
	want := slices.SortedFunc(slices.Values(rows), format.CompareCopies)
	for _, memory := range []int{1 << 30, 400_000} {
		for _, lag := range []int{0, 700} {
			s := New(ByIdentity, memory)
			defer s.Close()
			for batch := range slices.Chunk(rows, 70) {
				if err := s.Add(batch); err != nil {
					t.Fatal(err)
				}
			}
			var got []*format.Row
			places := map[*format.Row]bool{}
			err := Merge(s.Cursors(), format.CompareCopies, func(row *format.Row) error {
				got = append(got, row)
				places[row] = true
				oldest := max(len(got)-1-lag, 0)
				// Copies of a deletion come in any order, so all rows with the oldest one's key must stay.
				first, _ := slices.BinarySearchFunc(want, want[oldest], func(a, b *format.Row) int {
					return bytes.Compare(ByIdentity.AppendKey(nil, a), ByIdentity.AppendKey(nil, b))
				})
				if !reflect.DeepEqual(got[first], want[first]) || !reflect.DeepEqual(row, want[len(got)-1]) {
					return fmt.Errorf("row %d or %d has changed", first, len(got)-1)
				}
				s.ReleaseBefore(got[oldest])
				return nil
			})
			if err != nil || len(got) != len(want) || len(places) > len(want)*3/4 {
				t.Errorf("%d bytes, %d behind: %d rows in %d places, and %v", memory, lag, len(got), len(places), err)
			}
		}
	}
}

func TestARowThatIsKeptForLongDoesNotKeepTheRestInMemory(t *testing.T) {
	pool := slabPool{order: ByIdentity}
	pool.keptFrom.Store(new([]byte))
	records := make([]byte, maxPassedBytes/4)
	for range 10 {
		if next := pool.exchange(&slab{records: records}); next.records != nil {
			t.Fatal("a slab that is in use was handed out")
		}
	}
	if len(pool.passed) != 4 {
		t.Errorf("%d slabs wait", len(pool.passed))
	}
}
