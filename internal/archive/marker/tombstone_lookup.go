package marker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

// bytesPerList is the size of the tombstones whose hashes are sorted at one time.
const bytesPerList = 8 << 20

// endOfTime is after every time.
const endOfTime = item.Time(math.MaxInt64)

// Digest identifies a set of names. It is the sum of their hashes, and so 0 for none.
type Digest uint64

func digestOf(name string) Digest {
	sum := sha256.Sum256([]byte(name))
	return Digest(binary.BigEndian.Uint64(sum[:]))
}

// dayTombstones are the tombstones of one day that are in force. They are read on first use.
type dayTombstones struct {
	objects []tombstone // the earliest erasure's first
	digest  Digest
	// earliest is the first of their markers' moments. A row after it may have been stored ahead of the clock.
	earliest item.Time
	// redacts means that some are those of a redaction.
	redacts bool
	// listed means that some are those of a listed marker, and so may be of any row.
	listed bool
	table  *lazy[tombstoneTable]
}

// mayBuryUnmatched reports whether a tombstone may have a row that its marker's terms rule out.
func (d *dayTombstones) mayBuryUnmatched(row *format.Row) bool {
	return d.listed || StandsForLife(row) || row.DeletedAt > d.earliest
}

type tombstone struct {
	store.Object
	of *Marker // nil if it names no marker
}

func (t tombstone) moment() item.Time {
	if t.of == nil {
		return endOfTime
	}
	return item.TimeOf(t.of.Moment)
}

// listTombstones must follow the listing of the markers, since some tombstones are
// stored before their marker. It takes over what known, which may be nil, has read.
func (s *Set) listTombstones(ctx context.Context, known *Set) error {
	objects, err := list(ctx, s.archive, format.TombstonePrefix)
	if err != nil {
		return err
	}
	byAttribute := s.testsAttribute()
	s.tombstones = map[format.Day]*dayTombstones{}
	for _, object := range objects {
		t := tombstone{Object: object}
		key, named := markerKeyOf(object.Key)
		if e := s.find(key); e != nil {
			t.of = e.marker
		}
		day, dated := format.DayOfKey(object.Key)
		inForce := t.of != nil || !named && byAttribute
		if !dated || !inForce {
			continue
		}
		if s.tombstones[day] == nil {
			s.tombstones[day] = new(dayTombstones)
		}
		s.tombstones[day].objects = append(s.tombstones[day].objects, t)
		s.tombstones[day].digest += digestOf(object.Key)
		if t.of != nil && t.of.Redacts() {
			s.tombstones[day].redacts = true
		}
	}
	file := new(pageFile)
	archive := s.archive
	for day, d := range s.tombstones {
		if known != nil && known.TombstonesOn(day) == d.digest {
			s.tombstones[day] = known.tombstones[day]
			continue
		}
		slices.SortStableFunc(d.objects, func(a, b tombstone) int { return cmp.Compare(a.moment(), b.moment()) })
		d.earliest = d.objects[0].moment()
		d.listed = slices.ContainsFunc(d.objects, func(t tombstone) bool { return t.of != nil && t.of.Listed })
		d.table = newLazy(func(ctx context.Context) (*tombstoneTable, error) {
			return readTombstones(ctx, archive, d.objects, file)
		})
	}
	return nil
}

// TombstonesOn identifies the tombstones of a day that are in force.
func (s *Set) TombstonesOn(day format.Day) Digest {
	if d := s.tombstones[day]; d != nil {
		return d.digest
	}
	return 0
}

// mayBuryLaterRows reports whether a day's tombstones can be of rows that their marker does not span.
func (s *Set) mayBuryLaterRows(day format.Day) bool {
	d := s.tombstones[day]
	return d != nil && (d.listed || d.earliest < item.TimeOf((day+1).Start()))
}

// AllTombstones is TombstonesOn for all days.
func (s *Set) AllTombstones() (digest Digest) {
	for _, d := range s.tombstones {
		digest += d.digest
	}
	return digest
}

// DaysOf returns the days that have tombstones of the markers with some keys.
func (s *Set) DaysOf(keys ...string) (days []format.Day) {
	isTheirs := func(t tombstone) bool { return t.of != nil && slices.Contains(keys, t.of.Key()) }
	for day, d := range s.tombstones {
		if slices.ContainsFunc(d.objects, isTheirs) {
			days = append(days, day)
		}
	}
	return days
}

// consultTombstones decides the case of a row that no marker covers by its terms.
func (s *Set) consultTombstones(ctx context.Context, c *query.Candidate, finding Finding) (Finding, error) {
	d := s.tombstones[c.Row.Day()]
	if finding.Outcome == Erased || d == nil {
		return finding, nil
	}
	undecided := finding.Outcome == Untested || finding.Outcome == Partial || finding.Outcome == Held
	if !undecided && !d.mayBuryUnmatched(c.Row) {
		return finding, nil
	}
	markers, err := d.find(ctx, c)
	for _, m := range markers {
		if !m.Redacts() && !s.spares(m, c, &finding) {
			return Finding{Outcome: Erased, By: m, Copy: true}, nil
		}
	}
	return finding, err
}

// tombstoneTable holds the hashes of a day's tombstones, in a temporary file if they are many.
type tombstoneTable struct {
	lists   []pagedList           // each has a share of the hashes
	markers []*Marker             // by a record's source
	hashers map[string]*sync.Pool // by salt
}

func readTombstones(
	ctx context.Context, archive store.Store, tombstones []tombstone, file *pageFile,
) (*tombstoneTable, error) {
	var size int64
	objects := make([]store.Object, len(tombstones))
	for i, t := range tombstones {
		objects[i] = t.Object
		size += t.Size
	}
	table := &tombstoneTable{
		lists:   slices.Repeat([]pagedList{{file: file}}, int(1+size/bytesPerList)),
		markers: make([]*Marker, len(objects)),
		hashers: map[string]*sync.Pool{},
	}
	var mu sync.Mutex
	err := readEachOrStop(ctx, archive, objects, func(i int, read *Marker) error {
		mu.Lock()
		defer mu.Unlock()
		table.markers[i] = cmp.Or(tombstones[i].of, &Marker{Header: read.Header, object: read.object})
		return table.add(i, read)
	})
	if err != nil {
		return nil, err
	}
	for i := range table.lists {
		if err := table.lists[i].sort(); err != nil {
			return nil, err
		}
	}
	return table, nil
}

func (t *tombstoneTable) add(source int, tombstone *Marker) error {
	if salt := tombstone.Salt; t.hashers[salt] == nil {
		t.hashers[salt] = &sync.Pool{New: func() any { return newHasher(salt) }}
	}
	for _, hash := range tombstone.Terms[0].Hashes {
		if err := t.listOf(hash).add(newRecord(hash, source)); err != nil {
			return err
		}
	}
	return nil
}

func (t *tombstoneTable) listOf(hash Hash) *pagedList {
	return &t.lists[binary.BigEndian.Uint64(hash[8:])%uint64(len(t.lists))]
}

// find returns the markers that have a row's identity in a tombstone, the earliest first.
func (d *dayTombstones) find(ctx context.Context, c *query.Candidate) (markers []*Marker, _ error) {
	t, err := d.table.get(ctx)
	if err != nil {
		return nil, err
	}
	for _, hashers := range t.hashers {
		var hash Hash
		h, _ := hashers.Get().(*hasher)
		c.Test(query.Field{Of: query.OfRow}, func(token []byte) bool {
			hash = h.short(token)
			return true
		})
		hashers.Put(h)
		sources, err := t.listOf(hash).find(hash)
		if err != nil {
			return nil, err
		}
		for _, source := range sources {
			markers = append(markers, t.markers[source])
		}
	}
	return markers, nil
}
