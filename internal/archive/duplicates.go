package archive

import (
	"bytes"
	"cmp"
	"context"
	"hash/maphash"
	"iter"
	"maps"
	"math"
	"slices"
	"sync"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// identities is a set of deletions, in 16 bytes each. Rows may be added concurrently, until it is sorted.
type identities struct {
	seeds [2]maphash.Seed

	mu               *sync.Mutex
	rows             []identity
	earliest, latest item.Time
}

// identity is 96 bits of a hash of a deletion's identity, and a number that says where it was found.
type identity struct {
	high   uint64
	low    uint32
	origin uint32
}

func compareIdentities(a, b identity) int {
	return cmp.Or(cmp.Compare(a.high, b.high), cmp.Compare(a.low, b.low))
}

func newIdentities() identities {
	return identities{
		seeds:    [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		mu:       new(sync.Mutex),
		earliest: math.MaxInt64,
		latest:   item.NoTime,
	}
}

func (s *identities) hash(row *format.Row) identity {
	token := query.AppendRowToken(make([]byte, 0, 256), row)
	return identity{high: maphash.Bytes(s.seeds[0], token), low: uint32(maphash.Bytes(s.seeds[1], token))}
}

func (s *identities) add(row *format.Row, origin uint32) {
	added := s.hash(row)
	added.origin = origin
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rows = append(s.rows, added)
	s.earliest = min(s.earliest, row.Time())
	s.latest = max(s.latest, row.Time())
}

func (s *identities) sort() { slices.SortFunc(s.rows, compareIdentities) }

// of yields the positions of a row's deletion.
func (s *identities) of(row *format.Row) iter.Seq[int] {
	return func(yield func(int) bool) {
		if t := row.Time(); t < s.earliest || t > s.latest {
			return
		}
		wanted := s.hash(row)
		i, _ := slices.BinarySearchFunc(s.rows, wanted, compareIdentities)
		for i < len(s.rows) && compareIdentities(s.rows[i], wanted) == 0 && yield(i) {
			i++
		}
	}
}

// mayBeIn reports whether the times of a file's rows allow it to hold any of the set.
func (s *identities) mayBeIn(day format.Day, file ledger.File) bool {
	return len(s.rows) > 0 && MayShareRows(day, file, ledger.File{Earliest: &s.earliest, Latest: &s.latest})
}

// MayShareRows reports whether the times of two files of one day allow them to hold
// the same deletion. Its copies have the same time.
func MayShareRows(day format.Day, a, b ledger.File) bool {
	if day == format.Undated || a.Earliest == nil || b.Earliest == nil {
		return true
	}
	return *a.Earliest <= *b.Latest && *b.Earliest <= *a.Latest
}

// maxLookups is how many keys are looked up by bloom filters. More would touch every row group anyway.
const maxLookups = 20_000

// Comparison asks which files of one day share a row.
type Comparison struct {
	// New files are compared with each other and with the Old, which are known to share none.
	New, Old []File
	// Of Parts ranges of keys, it covers the one numbered Part. So a large day is compared in parallel.
	Part, Parts int
}

// FindShared returns the pairs of files that share a row. It reads each file's identities once, and no item.
func (a *Archive) FindShared(ctx context.Context, c Comparison) (pairs [][2]File, _ Problems, _ error) {
	if err := a.merging.Acquire(ctx, min(1+SizeOf(c.New)/wholeBytes, mergeSlots/2)); err != nil {
		return nil, nil, err
	}
	defer a.merging.Release(min(1+SizeOf(c.New)/wholeBytes, mergeSlots/2))
	f := &pairFinder{archive: a, files: slices.Concat(c.New, c.Old), set: newIdentities(), pairs: map[[2]int]bool{}}
	problems, err := EachFile(ctx, c.New[:1], func(ctx context.Context, file File) (err error) {
		f.keys, err = a.keyRange(ctx, file, c.Part, c.Parts)
		return err
	})
	if err != nil || len(problems) > 0 {
		return nil, problems, err
	}
	problems, err = EachFile(ctx, c.New, f.addRows)
	if err != nil || len(problems) > 0 {
		return nil, problems, err
	}
	f.pairNewFiles()
	problems, err = EachFile(ctx, c.Old, f.lookUpRows)
	inOrder := func(a, b [2]int) int { return slices.Compare(a[:], b[:]) }
	for _, pair := range slices.SortedFunc(maps.Keys(f.pairs), inOrder) {
		pairs = append(pairs, [2]File{f.files[pair[0]], f.files[pair[1]]})
	}
	return pairs, problems, err
}

// keyRange is the partition keys from one up to another. A nil end is open.
type keyRange struct{ from, before []byte }

func (r keyRange) contains(key []byte) bool {
	return bytes.Compare(key, r.from) >= 0 && (r.before == nil || bytes.Compare(key, r.before) < 0)
}

// keyRange divides the keys evenly by the row groups of a file.
func (a *Archive) keyRange(ctx context.Context, file File, part, parts int) (r keyRange, _ error) {
	if parts <= 1 {
		return r, nil
	}
	err := a.withFile(ctx, file, &ReadOptions{firstColumns: true}, func(f *openFile) error {
		if part > 0 {
			r.from, _ = f.content.KeyBounds(f.content.Groups() * part / parts)
		}
		if part+1 < parts {
			least, _ := f.content.KeyBounds(f.content.Groups() * (part + 1) / parts)
			r.before = append([]byte{}, least...)
		}
		return nil
	})
	return r, err
}

// pairFinder is one call of FindShared. A file is known by its index.
type pairFinder struct {
	archive *Archive
	files   []File
	keys    keyRange
	set     identities

	mu sync.Mutex
	// lookups holds the keys of the new rows, unless they are too many or one is null.
	lookups [][]byte
	scan    bool
	pairs   map[[2]int]bool
}

func (f *pairFinder) eachRow(ctx context.Context, file File, keys [][]byte, see func(*format.Row)) error {
	options := &ReadOptions{Bounds: query.Bounds{Keys: keys}, keyRange: f.keys, needsItems: never}
	return f.archive.eachStoredRow(ctx, file, options, func(row *format.Row) {
		if f.keys.contains(row.PK) {
			see(row)
		}
	})
}

func (f *pairFinder) addRows(ctx context.Context, file File) error {
	index := uint32(slices.IndexFunc(f.files, file.Same))
	var keys [][]byte
	scan := false
	err := f.eachRow(ctx, file, nil, func(row *format.Row) {
		f.set.add(row, index)
		scan = scan || row.PK == nil || len(keys) == maxLookups // a bloom filter does not hold null
		if !scan {
			keys = append(keys, bytes.Clone(row.PK))
		}
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	f.scan = f.scan || scan || len(f.lookups)+len(keys) > maxLookups
	if !f.scan {
		f.lookups = append(f.lookups, keys...)
	}
	return err
}

func (f *pairFinder) pairNewFiles() {
	f.set.sort()
	rows := f.set.rows
	for i := 1; i < len(rows); i++ {
		if compareIdentities(rows[i-1], rows[i]) == 0 {
			f.notePair(int(rows[i-1].origin), int(rows[i].origin))
		}
	}
	slices.SortFunc(f.lookups, bytes.Compare)
	f.lookups = slices.CompactFunc(f.lookups, bytes.Equal)
	if f.scan {
		f.lookups = nil
	}
}

func (f *pairFinder) lookUpRows(ctx context.Context, file File) error {
	if len(f.set.rows) == 0 {
		return nil
	}
	index := slices.IndexFunc(f.files, file.Same)
	return f.eachRow(ctx, file, f.lookups, func(row *format.Row) {
		for i := range f.set.of(row) {
			f.notePair(int(f.set.rows[i].origin), index)
		}
	})
}

func (f *pairFinder) notePair(a, b int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pairs[[2]int{min(a, b), max(a, b)}] = true
}

// Distinct returns the names of some of a day's files that are known to share no row. The day's state must be loaded.
func (a *Archive) Distinct(day format.Day) []string {
	names, _ := a.distinct().Get(day, "")
	return names
}

// NoteDistinct records that some files of a day share no row. Their names fix their content, so that stays true.
func (a *Archive) NoteDistinct(day format.Day, files []File) {
	a.distinct().Set(day, "", Names(files))
}

func (a *Archive) distinct() state.Table[[]string] {
	return state.NewTable[[]string](a.State, "distinct", "")
}

// Footer is what a file says of itself.
type Footer struct {
	File
	Layout *format.Layout
	Rows   int64
}

// Footers opens files, and returns those that can be rewritten.
func (a *Archive) Footers(ctx context.Context, files []File) (footers []Footer, _ Problems, _ error) {
	var mu sync.Mutex
	problems, err := EachFile(ctx, files, func(ctx context.Context, file File) error {
		return a.withFile(ctx, file, &ReadOptions{firstColumns: true}, func(f *openFile) error {
			if err := f.content.Rewritable(); err != nil {
				return f.problem(err)
			}
			mu.Lock()
			defer mu.Unlock()
			footers = append(footers, Footer{File: file, Layout: f.content.Layout, Rows: f.content.Rows()})
			return nil
		})
	})
	return footers, problems, err
}
