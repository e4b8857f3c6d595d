package archive_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

func TestLatestAgreesWithAMap(t *testing.T) {
	const dayMillis = 24 * 3600 * 1000
	// Such lines sort by day and then by key.
	describe := func(row *format.Row) string {
		return fmt.Sprintf("%v %s/%s %d", row.Day(), row.PK, row.SK, row.DeletedAt)
	}
	random, stored, last := rand.New(rand.NewPCG(1, 2)), new(storetest.Memory), map[string]*format.Row{}
	for file := range 20 {
		var rows []*format.Row
		for _, key := range random.Perm(200)[:30] {
			row := &format.Row{
				Layout:    archivetest.Layout,
				PK:        fmt.Appendf(nil, "k%03d", key/2),
				SK:        fmt.Append(nil, key%2),
				Item:      []byte("{}"),
				DeletedAt: item.Time((1+file%5)*dayMillis + random.IntN(3)),
			}
			if name := fmt.Sprint(key); last[name] == nil || last[name].DeletedAt < row.DeletedAt {
				last[name] = row
			}
			rows = append(rows, row)
		}
		slices.SortFunc(rows, format.CompareCopies)
		archivetest.StoreRows(t, stored, rows)
	}
	var want []string
	for row := range maps.Values(last) {
		want = append(want, describe(row))
	}
	slices.Sort(want)

	for _, memory := range []int{archive.DefaultLimits.SortBytes, 2000} { // the second spills many times
		a := archivetest.Open(t, stored)
		a.Limits.SortBytes = memory
		var got []string
		err := a.Sorted(archive.ByDay, true)(
			t.Context(),
			new(archive.Query),
			func(row *format.Row) error {
				got = append(got, describe(row))
				return nil
			},
		)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("in %d bytes: %v, and\n%s\nwant\n%s", memory, err, strings.Join(got, "\n"),
				strings.Join(want, "\n"))
		}
		got = nil
		err = a.LatestKeys(t.Context(), &archive.Query{WithoutItems: true}, func(key *format.Row) error {
			got = append(got, describe(key))
			return nil
		})
		if slices.Sort(got); err != nil || !slices.Equal(got, want) {
			t.Errorf("the keys, in %d bytes: got %v, %v, want %v", memory, got, err, want)
		}
	}
}

func TestLatestAppliesAnErasureThatComesLate(t *testing.T) {
	for _, inOrderOfDays := range []bool{false, true} {
		archivetest.Simulate(t, func(t *testing.T) {
			stored := new(storetest.Memory)
			archivetest.StoreRows(t, stored, archivetest.NumberedRows(1, 0, 3))
			var erased query.Selector
			erased.Keys([]query.Key{{PK: "k0001"}})
			a := archivetest.Open(t, stored)
			search := func(ctx context.Context, q *archive.Query, use func(*format.Row) error) error {
				return a.Latest(ctx, q, func(row *format.Row, _ bool) error { return use(row) })
			}
			if inOrderOfDays {
				search = a.Sorted(archive.ByDay, true)
			}
			var got []string
			err := search(t.Context(), new(archive.Query), func(row *format.Row) error {
				got = append(got, string(row.PK))
				archivetest.PutMarker(t, stored, erased, time.Now())
				time.Sleep(archive.MarkerRefresh)
				return nil
			})
			if want := []string{"k0000", "k0002"}; err != nil || !slices.Equal(got, want) {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
		})
	}
}

func TestDamageHalfWayNeverPassesAnOlderRowForTheLast(t *testing.T) {
	dir, later := store.Dir(t.TempDir()), archivetest.NoisyRows(2, 0, 160)
	archivetest.StoreRows(t, dir, archivetest.NumberedRows(1, 0, len(later)))
	file := archivetest.StoreRows(t, dir, later)
	content, err := os.ReadFile(dir.URL(file.Key()))
	if err != nil || file.Size <= archive.WholeBytes {
		t.Fatalf("a file of %d bytes is not streamed: %v", file.Size, err)
	}
	content[len(content)/2]++
	if err := os.WriteFile(dir.URL(file.Key()), content, 0o600); err != nil {
		t.Fatal(err)
	}
	q := new(archive.Query)
	err = archivetest.Open(t, dir).Latest(t.Context(), q,
		func(row *format.Row, _ bool) error {
			if row.Day() != 2 {
				t.Errorf("%s was given its older row", row.PK)
			}
			return nil
		})
	if !errors.Is(err, archive.ErrIncomplete) || len(q.Problems) != 1 {
		t.Errorf("got %v, and %d problems", err, len(q.Problems))
	}
}

// metered counts the bytes that are read from data files.
type metered struct {
	store.Store
	bytes atomic.Int64
}

func (m *metered) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	m.bytes.Add(int64(len(p)))
	return m.Store.ReadAt(ctx, key, p, offset)
}

func TestLookupReadsOnlyTheRowGroupsThatItMust(t *testing.T) {
	const groups = 4
	stored, rows := &metered{Store: new(storetest.Memory)}, archivetest.NoisyRows(1, 0, 160)
	archivetest.StoreRows(t, stored, rows)
	_, err := compact.Run(t.Context(), archivetest.Open(t, stored), compact.Options{}) // which adds the bloom filters
	archivetest.Must(t, err)
	size := archive.SizeOf(archivetest.Files(t, stored))
	for key, want := range map[string]struct{ rows, groups int64 }{"k0050": {1, 1}, "k0050x": {0, 0}, "z": {0, 0}} {
		var s query.Selector
		s.Keys([]query.Key{{PK: key}})
		stored.bytes.Store(0)
		found, problems := archivetest.FindRows(t, stored, s)
		most := want.groups*size/groups*11/10 + 2*archive.TailBytes
		if int64(len(found)) != want.rows || problems != nil || stored.bytes.Load() > most {
			t.Errorf("%s: %d rows from %d bytes, want %d from at most %d; %v", key, len(found), stored.bytes.Load(),
				want.rows, most, problems)
		}
	}
}

// Today's file is replaced each time that the reader has fetched a few others.
func TestLatestEndsBesideACompactorThatNeverRests(t *testing.T) {
	const days = 200
	stored := new(storetest.Memory)
	for day := range format.Day(days) {
		archivetest.StoreRows(t, stored, archivetest.NumberedRows(1+day, 0, 2))
	}
	rewrite := compact.Options{Days: format.OneDay(days), Rewrite: true}
	var mu sync.Mutex
	reads := 0
	busy := storetest.Hooked{Store: stored, Before: func(op storetest.Op, _ string) (err error) {
		mu.Lock()
		defer mu.Unlock()
		if op == storetest.ReadAt {
			reads++
		}
		if op == storetest.ReadAt && reads%5 == 1 {
			_, err = compact.Run(t.Context(), archivetest.Open(t, stored), rewrite)
		}
		return err
	}}
	var got []format.Day
	err := archivetest.Open(t, busy).Latest(t.Context(), new(archive.Query), func(row *format.Row, _ bool) error {
		got = append(got, row.Day())
		return nil
	})
	if err != nil || !slices.Equal(got, []format.Day{days, days}) || reads > 2*days {
		t.Errorf("got rows of the days %v and %v, after %d reads", got, err, reads)
	}
}
