package archive_test

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/keyindex"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/sink"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// shelf makes up the rows of a table whose sort keys stand for numbers.
type shelf struct {
	*rand.Rand
	t      *testing.T
	stored *storetest.Memory
	layout *format.Layout
	count  int
}

func newShelf(t *testing.T, seed uint64, sortType item.Type) *shelf {
	t.Helper()
	keys := format.Keys{Partition: format.Key{Name: "PK", Type: item.S}, Sort: format.Key{Name: "SK", Type: sortType}}
	s := &shelf{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, stored: new(storetest.Memory)}
	s.layout = &format.Layout{Keys: keys}
	archivetest.StoreSettings(t, s.stored, settings.Text{PartitionKey: "PK", SortKey: "SK"})
	return s
}

// sortKey rises with n in DynamoDB's order. The text of a number or a binary does not.
func (s *shelf) sortKey(n int) []byte {
	switch s.layout.Keys.Sort.Type {
	case item.N:
		return fmt.Append(nil, n-20)
	case item.B:
		return base64.StdEncoding.AppendEncode(nil, []byte{byte(n), 0xff})
	default:
		return fmt.Appendf(nil, "%05d", n)
	}
}

func (s *shelf) row(day format.Day, pk string, sk, itemBytes int) *format.Row {
	s.count++
	noise := make([]byte, itemBytes)
	for i := range noise {
		noise[i] = byte('a' + s.IntN(26))
	}
	return &format.Row{
		Layout: s.layout, PK: []byte(pk), SK: s.sortKey(sk), EventID: fmt.Append(nil, s.count),
		Item:      fmt.Appendf(nil, `{"n":%d,"text":"%s"}`, s.count, noise),
		DeletedAt: item.TimeOf(day.Start().Add(time.Duration(s.IntN(3)) * time.Second)),
	}
}

func (s *shelf) store(rows ...*format.Row) {
	slices.SortFunc(rows, format.Compare)
	archivetest.StoreContent(s.t, s.stored, rows[0].Day(), 0, archivetest.Encode(s.t, s.layout, rows))
}

func (s *shelf) compact(options compact.Options) {
	_, err := compact.Run(s.t.Context(), archivetest.Open(s.t, s.stored), options)
	archivetest.Must(s.t, err)
}

func (s *shelf) partition(pk string) archive.KeyRange {
	return archive.KeyRange{Keys: s.layout.Keys, PK: []byte(pk)}
}

func (s *shelf) key(pk string, sk int) archive.KeyRange {
	keys := s.partition(pk)
	keys.From.Key, keys.To.Key, keys.Expected = s.sortKey(sk), s.sortKey(sk), 1
	return keys
}

func describeNewest(n archive.Newest) string {
	return fmt.Sprintf("%s %.20s %v %v", n.Row.SK, n.Row.Item, n.Row.Excluded, n.Doubt)
}

// served describes up to limit rows of a Reader, or all if that is 0.
func served(t *testing.T, r *archive.Reader, keys archive.KeyRange, limit int) (rows []string, _ error) {
	t.Helper()
	for newest, err := range r.Latest(t.Context(), keys) {
		if err != nil {
			return rows, err
		}
		if rows = append(rows, describeNewest(newest)); len(rows) == limit {
			break
		}
	}
	return rows, nil
}

// latest describes what Archive.Latest shows of a partition, by the text of each sort key.
func (s *shelf) latest(pk string) map[string]string {
	rows := map[string]string{}
	q := &archive.Query{Selector: archivetest.ByKeys(pk)}
	err := archivetest.Open(s.t, s.stored).Latest(s.t.Context(), q, func(row *format.Row, inDoubt bool) error {
		newest := archive.Newest{Row: row}
		if inDoubt {
			newest.Doubt = archive.ErrImportInDoubt
		}
		rows[string(row.SK)] = describeNewest(newest)
		return nil
	})
	archivetest.Must(s.t, err)
	return rows
}

const sortKeys = 250

// addFile stores rows of two partitions, some of them imported, and then barer copies of a few.
func (s *shelf) addFile(itemBytes int) {
	day := format.Day(1 + s.IntN(3))
	var rows, copies []*format.Row
	for range 1 + s.IntN(200) {
		row := s.row(day, fmt.Sprint("p", min(s.IntN(8), 1)), s.IntN(sortKeys), s.IntN(itemBytes))
		if s.IntN(5) == 0 {
			row.Reason = []byte(format.ReasonImported)
		}
		if rows = append(rows, row); s.IntN(10) == 0 {
			bare := row.Clone()
			bare.Item, bare.Excluded = []byte("{}"), []string{"n", "text"}
			copies = append(copies, bare)
		}
	}
	s.store(rows...)
	if copies != nil {
		s.store(copies...)
	}
}

// drawRange returns a range, and the numbers of its sort keys in order.
func (s *shelf) drawRange(pk string) (keys archive.KeyRange, numbers []int) {
	keys = s.partition(pk)
	keys.Descending, keys.Expected = s.IntN(2) == 0, s.IntN(4)
	first, last := 0, sortKeys
	if n, skip := s.IntN(sortKeys/2), s.IntN(2); s.IntN(2) == 0 {
		keys.From, first = archive.Bound{Key: s.sortKey(n), Exclusive: skip == 1}, n+skip
	}
	if n, skip := s.IntN(sortKeys), s.IntN(2); s.IntN(2) == 0 {
		keys.To, last = archive.Bound{Key: s.sortKey(n), Exclusive: skip == 1}, n-skip
	}
	if n := s.IntN(sortKeys); s.IntN(2) == 0 {
		if keys.After = s.sortKey(n); keys.Descending {
			last = min(last, n-1)
		} else {
			first = max(first, n+1)
		}
	}
	if keys.Keys.Sort.Type == item.S && s.IntN(3) == 0 {
		keys.Prefix = s.sortKey(s.IntN(sortKeys))[:3+s.IntN(3)]
	}
	for n := first; n <= last; n++ {
		if bytes.HasPrefix(s.sortKey(n), keys.Prefix) {
			numbers = append(numbers, n)
		}
	}
	if keys.Descending {
		slices.Reverse(numbers)
	}
	return keys, numbers
}

func TestReaderAgreesWithLatest(t *testing.T) {
	for seed := range uint64(9) {
		archivetest.Simulate(t, func(t *testing.T) {
			s := newShelf(t, seed, []item.Type{item.S, item.N, item.B}[seed%3])
			itemBytes := []int{80_000, 4000, 20}[seed/3] // for several row groups, several pages, or one
			reader := archive.NewReader(archivetest.Open(t, s.stored))
			for range 3 {
				s.addFile(itemBytes)
				time.Sleep(5 * time.Second)
				s.compareRanges(reader)
				s.compact(compact.Options{})
				if s.IntN(2) == 0 {
					archivetest.Must(t, s.stored.Delete(t.Context(), archivetest.Keys(t, s.stored, keyindex.Prefix)...))
				}
				s.compareRanges(reader) // whose listing is now out of date
			}
			if t.Failed() {
				t.Fatalf("with the seed %d", seed)
			}
		})
	}
}

func (s *shelf) compareRanges(reader *archive.Reader) {
	for _, pk := range []string{"p0", "p1", "p2"} {
		latest := s.latest(pk)
		for i := range 16 {
			keys, numbers := s.drawRange(pk)
			if n := s.IntN(sortKeys); i%3 > 0 {
				keys, numbers = s.key(pk, n), []int{n}
			}
			var want []string
			for _, n := range numbers {
				if row, found := latest[string(s.sortKey(n))]; found {
					want = append(want, row)
				}
			}
			if got, err := served(s.t, reader, keys, 0); err != nil || !slices.Equal(got, want) {
				s.t.Errorf("%+v: got %v and\n%q\nwant\n%q", keys, err, got, want)
				return
			}
		}
	}
}

func TestRoundTripsOfAWarmReader(t *testing.T) {
	const latency, days, unmerged = 25 * time.Millisecond, 365, 50
	archivetest.Simulate(t, func(t *testing.T) {
		s := newShelf(t, 1, item.S)
		storeDay := func(day format.Day, n, others int) {
			rows := []*format.Row{s.row(day, "daily", n, 100), s.row(day, fmt.Sprint("once", n), 0, 100)}
			for range others {
				rows = append(rows, s.row(day, fmt.Sprint(s.Uint64()), 0, 0))
			}
			s.store(rows...)
		}
		for n := range days {
			storeDay(format.Day(1+n), n, 400) // too many keys for the index to stay in memory
		}
		s.compact(compact.Options{})
		for n := range unmerged {
			storeDay(days, days+n, 10)
		}
		distant := storetest.NewDistant(s.stored, storetest.Always(latency))
		reader := archive.NewReader(archivetest.Open(t, distant))
		_, err := served(t, reader, s.partition("daily"), 0) // which reads the footers
		archivetest.Must(t, err)

		expect := func(keys archive.KeyRange, rows int, roundTrips time.Duration) {
			start := time.Now()
			got, err := served(t, reader, keys, keys.Expected)
			if took := time.Since(start) / latency; err != nil || len(got) != rows || took > roundTrips {
				t.Fatalf("%s: %d rows and %v in %d round trips, want %d in %d",
					keys.PK, len(got), err, took, rows, roundTrips)
			}
		}
		for n := range days + unmerged { // which lasts for several refreshes
			expect(s.key(fmt.Sprint("once", n), 0), 1, 3)
			expect(s.key(fmt.Sprint("never", n), 0), 0, 1)
		}
		expect(s.partition("daily"), days+unmerged, 4)
		page := s.partition("daily")
		page.Descending, page.Expected, page.After = true, 25, s.sortKey(200)
		expect(page, 25, 4)
	})
}

func TestReaderAppliesAnErasureWithinFiveSeconds(t *testing.T) {
	for _, pause := range []time.Duration{100 * time.Millisecond, 3500 * time.Millisecond, time.Hour} {
		archivetest.Simulate(t, func(t *testing.T) {
			s := newShelf(t, 1, item.S)
			older := s.row(1, "p", 0, 0)
			s.store(older)
			s.store(s.row(2, "p", 0, 0))
			distant := storetest.NewDistant(s.stored, storetest.Always(200*time.Millisecond))
			reader := archive.NewReader(archivetest.Open(t, distant))
			_, err := served(t, reader, s.partition("p"), 0)
			archivetest.Must(t, err)
			newer := archivetest.ByKeys("p")
			newer.Days = format.OneDay(2)
			archivetest.PutMarker(t, s.stored, newer, time.Now())
			want := []string{describeNewest(archive.Newest{Row: older})}
			for erased, isDue := time.Now(), false; !isDue; {
				time.Sleep(pause)
				isDue = time.Since(erased) >= 5*time.Second
				if got, err := served(t, reader, s.partition("p"), 0); err != nil || isDue && !slices.Equal(got, want) {
					t.Errorf("with pauses of %v: got %q and %v, want %q", pause, got, err, want)
				}
			}
			time.Sleep(time.Minute) // for a refresh to end
		})
	}
}

func TestReaderDoubtsAKeyWithALaterDeletionInQuarantine(t *testing.T) {
	s := newShelf(t, 1, item.S)
	s.store(s.row(2, "p", 0, 0), s.row(2, "p", 1, 0), s.row(2, "p", 3, 0))
	for sk, day := range []format.Day{1, 3, 1} {
		record := archivetest.Removal(day, fmt.Sprintf(`"Keys":{"PK":{"S":"p"},"SK":{"S":"%s"}}`, s.sortKey(sk)))
		entries := []format.Quarantined{{Cause: "a test", Record: []byte(record)}}
		archivetest.Must(t, sink.PutQuarantine(t.Context(), s.stored, day, entries))
	}
	var got []error
	for newest, err := range archive.NewReader(archivetest.Open(t, s.stored)).Latest(t.Context(), s.partition("p")) {
		got = append(got, cmp.Or(err, newest.Doubt))
	}
	if want := []error{nil, archive.ErrQuarantined, archive.ErrQuarantined, nil}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestReaderNeverAnswersShort(t *testing.T) {
	s := newShelf(t, 1, item.S)
	s.store(s.row(1, "p", 0, 0))
	var rows []*format.Row
	for sk := range 150 {
		rows = append(rows, s.row(2, "p", sk, 4000)) // too large for a lookup to check the hash
	}
	s.store(rows...)
	s.compact(compact.Options{})
	read := func() ([]string, error) {
		return served(t, archive.NewReader(archivetest.Open(t, s.stored)), s.partition("p"), 0)
	}
	want, err := read()
	archivetest.Must(t, err)
	warm := archive.NewReader(archivetest.Open(t, s.stored))
	_, err = served(t, warm, s.partition("p"), 0)
	archivetest.Must(t, err)

	key := archivetest.Files(t, s.stored)[1].Key()
	sound, _, err := s.stored.Get(t.Context(), key)
	archivetest.Must(t, err)
	places := []int{bytes.LastIndex(sound, []byte("PK"))}
	for range 150 {
		places = append(places, s.IntN(len(sound)), len(sound)-1-s.IntN(4000))
	}
	for _, place := range places {
		damaged := bytes.Clone(sound)
		damaged[place] ^= 1 << s.IntN(8)
		damage := func([]byte) ([]byte, error) { return damaged, nil }
		archivetest.Must(t, store.Update(t.Context(), s.stored, key, damage))
		if got, err := read(); !errors.Is(err, archive.ErrIncomplete) && !slices.Equal(got, want) {
			t.Errorf("damage %d bytes from the end: %d rows, and %v", len(sound)-place, len(got), err)
		}
	}
	archivetest.Must(t, s.stored.Delete(t.Context(), key))
	if got, err := served(t, warm, s.partition("p"), 0); got != nil || !errors.Is(err, archive.ErrMissing) {
		t.Errorf("without the file: %d rows, and %v", len(got), err)
	}
}

// The files are replaced just before the nth read of one, for each n.
func TestReaderBesideACompactor(t *testing.T) {
	for nth, reads := 1, 1; nth <= reads; nth++ {
		s := newShelf(t, 1, item.S)
		for n := range 4 {
			s.store(s.row(format.Day(1+n/2), "p", n, 0), s.row(format.Day(1+n/2), "p", n+1, 0))
		}
		var mu sync.Mutex
		reads = 0
		busy := storetest.Hooked{Store: s.stored, Before: func(_ storetest.Op, key string) error {
			mu.Lock()
			defer mu.Unlock()
			if !strings.HasSuffix(key, ".parquet") {
				return nil
			}
			if reads++; reads == nth {
				s.compact(compact.Options{Rewrite: true})
			}
			return nil
		}}
		keys := s.partition("p")
		keys.Expected = 1
		got, err := served(t, archive.NewReader(archivetest.Open(t, busy)), keys, 0)
		if want := slices.Sorted(maps.Values(s.latest("p"))); err != nil || !slices.Equal(got, want) {
			t.Errorf("before read %d: got %q and %v, want %q", nth, got, err, want)
		}
	}
}
