package marker

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// Set is an archive's markers at one time. It may be used concurrently.
type Set struct {
	archive store.Store
	entries []entry // by key
	index   *index
	// tombstones are listed with the markers, and never change.
	tombstones map[format.Day]*dayTombstones
	holds      *Holds

	// redactions is the filter of the markers that redact, or nil if none does.
	redactions *Filter

	numbering sync.Once
	all       Numbers

	mu      sync.Mutex
	filters map[string]*Filter // by what they leave out
}

// entry is a marker of a Set.
type entry struct {
	number int64   // in the index, or 0 if it is not there yet
	marker *Marker // may lack its hashes, unless it is inline
	// whole has the hashes. A large marker is read only once a row needs it.
	whole *lazy[Marker]
}

func entryOf(m *Marker) entry { return entry{marker: m, whole: loaded(m)} }

// Load returns the markers that are stored now. It reads only those that are in
// neither the index nor known, which may be nil.
func Load(ctx context.Context, archive store.Store, known *Set) (*Set, error) {
	s, err := loadMarkers(ctx, archive, known)
	if err != nil || s.Empty() {
		return s, err
	}
	return s, s.listTombstones(ctx, known)
}

func loadMarkers(ctx context.Context, archive store.Store, known *Set) (*Set, error) {
	objects, err := list(ctx, archive, format.ErasurePrefix)
	if err != nil {
		return nil, err
	}
	if len(objects) == 0 {
		return newSet(archive, nil, new(index)), nil
	}
	isObject := func(e entry, object store.Object) bool { return e.marker.object == object }
	if known != nil && slices.EqualFunc(known.entries, objects, isObject) {
		return newSet(archive, known.entries, known.index), nil
	}
	x, err := loadIndex(ctx, archive)
	if err != nil {
		return nil, err
	}
	indexed := x.byObject()
	var entries []entry
	var unread []store.Object
	for _, object := range objects {
		inMemory := known.find(object.Key)
		inIndex := indexed[object].Marker
		switch {
		case inMemory != nil:
			entries = append(entries, *inMemory)
		case inIndex == nil:
			unread = append(unread, object)
		case inIndex.inline():
			entries = append(entries, entryOf(inIndex))
		default:
			load := func(ctx context.Context) (*Marker, error) { return Read(ctx, archive, object) }
			entries = append(entries, entry{marker: inIndex, whole: newLazy(load)})
		}
	}
	markers, err := readAll(ctx, archive, unread...)
	if err != nil {
		return nil, err
	}
	for _, m := range markers {
		entries = append(entries, entryOf(m))
	}
	return newSet(archive, entries, x), nil
}

// Known returns a set of one marker, which saves Load from reading it again.
func Known(m *Marker) *Set { return newSet(nil, []entry{entryOf(m)}, new(index)) }

func newSet(archive store.Store, entries []entry, x *index) *Set {
	s := &Set{
		archive: archive,
		entries: slices.Clone(entries),
		index:   x,
		filters: map[string]*Filter{},
	}
	slices.SortFunc(s.entries, func(a, b entry) int { return strings.Compare(a.marker.Key(), b.marker.Key()) })
	indexed := x.byObject()
	for i := range s.entries {
		s.entries[i].number = indexed[s.entries[i].marker.object].Number
	}
	if redactions := s.Only((*Marker).Redacts); !redactions.Empty() {
		s.redactions = redactions
	}
	return s
}

// find returns the entry with a key, or nil. The set may be nil.
func (s *Set) find(key string) *entry {
	if s == nil {
		return nil
	}
	i, found := slices.BinarySearchFunc(s.entries, key, func(e entry, key string) int {
		return strings.Compare(e.marker.Key(), key)
	})
	if !found {
		return nil
	}
	return &s.entries[i]
}

// Empty reports whether there are no markers.
func (s *Set) Empty() bool { return len(s.entries) == 0 }

func (s *Set) testsAttribute() bool {
	return slices.ContainsFunc(s.entries, func(e entry) bool { return e.marker.testsAttribute() })
}

// Keys returns the keys of the markers, in order.
func (s *Set) Keys() []string {
	keys := make([]string, len(s.entries))
	for i, e := range s.entries {
		keys[i] = e.marker.Key()
	}
	return keys
}

// Header returns the header of the marker with one of the set's keys.
func (s *Set) Header(key string) Header { return s.find(key).marker.Header }

// Twins returns the keys of those wanted markers that differ from m only in being earlier.
func (s *Set) Twins(ctx context.Context, m *Marker, wanted func(key string) bool) (keys []string, _ error) {
	for _, e := range s.entries {
		other := e.marker
		isEarlier := other.Key() != m.Key() && !other.Moment.After(m.Moment)
		if !isEarlier || other.ByExpiry != m.ByExpiry || !wanted(other.Key()) {
			continue
		}
		whole, err := e.whole.get(ctx)
		if err != nil {
			return nil, err
		}
		if whole.SelectorDigest() == m.SelectorDigest() {
			keys = append(keys, other.Key())
		}
	}
	return keys, nil
}

// Registered reports whether every marker has its number.
func (s *Set) Registered() bool {
	return !slices.ContainsFunc(s.entries, func(e entry) bool { return e.number == 0 })
}

// Epoch names the numbering that a Checked refers to. It is empty without an index.
func (s *Set) Epoch() string { return s.index.Epoch }

// Since returns the filter of the markers and tombstones that an earlier set lacks.
func (s *Set) Since(earlier *Set) *Filter {
	f := s.Only(func(m *Marker) bool { return earlier.find(m.Key()) == nil })
	f.newTombstones = s.AllTombstones() != earlier.AllTombstones()
	f.untested = f.newTombstones && s.testsAttribute()
	return f
}

// Only returns the filter of some markers' terms, without any tombstones.
func (s *Set) Only(wanted func(*Marker) bool) *Filter {
	f := &Filter{set: s}
	for _, e := range s.entries {
		if wanted(e.marker) {
			f.entries = append(f.entries, e)
		}
	}
	return f
}

// lazy is a value that is loaded on first use. Unlike sync.OnceValues, it tries
// again after an error, which may have been only one caller's deadline.
type lazy[T any] struct {
	load    func(context.Context) (*T, error)
	loading *semaphore.Weighted // a lock that a caller can stop waiting for
	value   atomic.Pointer[T]
}

func newLazy[T any](load func(context.Context) (*T, error)) *lazy[T] {
	return &lazy[T]{load: load, loading: semaphore.NewWeighted(1)}
}

func loaded[T any](value *T) *lazy[T] {
	l := new(lazy[T])
	l.value.Store(value)
	return l
}

func (l *lazy[T]) get(ctx context.Context) (*T, error) {
	if value := l.value.Load(); value != nil {
		return value, nil
	}
	if err := l.loading.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.loading.Release(1)
	if value := l.value.Load(); value != nil {
		return value, nil
	}
	value, err := l.load(ctx)
	if err != nil {
		return nil, err
	}
	l.value.Store(value)
	return value, nil
}
