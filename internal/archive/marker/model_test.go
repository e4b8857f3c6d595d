package marker_test

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

var histories = flag.Int("histories", 100, "how many histories the model test plays")

const modelDays = 3

// identity is a deletion. Without a time, it is the imported row of a life.
type identity struct {
	key              string
	deleted, expires item.Time
}

// modelRow is a copy of a deletion. Its user is empty if that was excluded.
type modelRow struct {
	identity
	user string
}

func (id identity) time() item.Time {
	if id.deleted == item.NoTime {
		return id.expires
	}
	return id.deleted
}

func (id identity) day() format.Day { return format.DayOf(id.time()) }

func (id identity) life() identity {
	return identity{key: id.key, deleted: item.NoTime, expires: id.expires}
}

var keyedByText = &format.Layout{Keys: format.Keys{Partition: format.Key{Name: "id", Type: item.S}}}

func (r modelRow) row() *format.Row {
	row := &format.Row{
		Layout:    keyedByText,
		PK:        []byte(r.key),
		Reason:    []byte(format.ReasonTTL),
		DeletedAt: r.deleted,
		ExpiresAt: r.expires,
		Item:      fmt.Appendf(nil, `{"user":%q}`, r.user),
		EventID:   fmt.Appendf(nil, "event-%d", r.expires),
	}
	if r.deleted == item.NoTime {
		row.Reason = []byte(format.ReasonImported)
		row.EventID = fmt.Appendf(nil, "imported-%d", r.expires)
	}
	if r.user == "" {
		row.Item = []byte("{}")
		row.Excluded = []string{"user"}
	}
	return row
}

// erasure is what the oracle knows of a marker. An empty key or user selects any.
type erasure struct {
	key, user string
	days      format.Days
	moment    item.Time
}

func (e erasure) selects(r modelRow) bool {
	return e.days.Contain(r.day()) && (e.key == "" || e.key == r.key) && (e.user == "" || e.user == r.user)
}

// buried is what the oracle knows of a tombstone.
type buried struct {
	markerKey  string
	identities []identity
}

type modelFile struct {
	day  format.Day
	rows []modelRow
	// checked is all that was ever recorded of it. Any of it may come back, under any index.
	checked []marker.Checked
}

// history is one archive, and the oracle's view of it.
type history struct {
	*testing.T
	random *rand.Rand
	stored store.Store
	files  []*modelFile
	known  *marker.Set

	erasures   map[string]erasure // by key, also the deleted ones
	tombstones map[string]buried  // likewise
	deleted    map[string][]byte
	indexes    [][]byte
	markers    []*marker.Marker
	claims     []claim
}

// claim is the numbers that some markers once had.
type claim struct {
	numbers marker.Numbers
	keys    []string
}

func pick[T any](h *history, values ...T) T { return values[h.random.IntN(len(values))] }

func (h *history) someTime() item.Time {
	return item.TimeOf(day.Start().Add(time.Duration(1+12*h.random.IntN(2*modelDays)) * time.Hour))
}

func newHistory(t *testing.T, seed int) *history {
	h := &history{
		T:          t,
		random:     rand.New(rand.NewPCG(uint64(seed), 0)),
		stored:     new(storetest.Memory),
		erasures:   map[string]erasure{},
		tombstones: map[string]buried{},
		deleted:    map[string][]byte{},
		indexes:    [][]byte{[]byte("junk")},
	}
	for i := range 2 * modelDays {
		h.files = append(h.files, &modelFile{day: day + format.Day(i/2), checked: []marker.Checked{{}}})
	}
	for i := range 6 {
		id := identity{key: pick(h, "a", "b", "c"), deleted: h.someTime() + item.Time(i), expires: h.someTime()}
		user := pick(h, "ann", "bob")
		for _, r := range []modelRow{{id, user}, {id, ""}, {id.life(), pick(h, user, "nobody", "")}} {
			file := h.files[2*int(r.day()-day)+h.random.IntN(2)]
			file.rows = append(file.rows, r)
		}
	}
	return h
}

func (h *history) erased(r modelRow) bool {
	for key, e := range h.erasures {
		if h.deleted[key] == nil && e.selects(r) && r.time() <= e.moment {
			return true
		}
	}
	for key, b := range h.tombstones {
		if h.deleted[key] == nil && h.deleted[b.markerKey] == nil && slices.Contains(b.identities, r.identity) {
			return true
		}
	}
	return false
}

func (h *history) load() *marker.Set {
	set, err := marker.Load(h.Context(), h.stored, pick(h, nil, h.known))
	archivetest.Must(h, err)
	h.known = set
	return set
}

// erase stores a marker, after the tombstones of the rows that are ahead of it.
func (h *history) erase() {
	e := erasure{key: pick(h, "", "a", "b"), user: pick(h, "ann", "bob"), moment: h.someTime()}
	selector := new(query.Selector)
	if e.key != "" {
		keys := []query.Key{{PK: e.key}}
		for i := range pick(h, 0, 0, 70) { // too many for the index
			keys = append(keys, query.Key{PK: fmt.Sprint("other-", i)})
		}
		selector = byKey(keys...)
		e.user = pick(h, "", e.user)
	}
	if e.user != "" {
		where(selector, e.user, "user")
	}
	e.days = pick(h, format.Days{}, format.OneDay(format.DayOf(h.someTime())))
	selector.Days = e.days
	m, err := marker.New(nil, selector, pick(h, "salt", "another's"), time.UnixMilli(int64(e.moment)), "")
	archivetest.Must(h, err)
	if _, exists := h.erasures[m.Key()]; exists {
		return
	}
	for _, file := range h.files {
		for _, r := range file.rows {
			if e.selects(r) && r.time() > e.moment {
				h.bury(marker.Finding{Outcome: marker.Erased, By: m}, r)
			}
		}
	}
	archivetest.Must(h, m.Put(h.Context(), h.stored))
	h.erasures[m.Key()] = e
	h.markers = append(h.markers, m)
}

func (h *history) bury(finding marker.Finding, r modelRow) {
	var tombstones marker.Tombstones
	tombstones.Note(finding, r.row())
	noted := storetest.Hooked{Store: h.stored, After: func(_ storetest.Op, key string) error {
		keyDay, _ := format.DayOfKey(key)
		otherDay := func(id identity) bool { return id.day() != keyDay }
		identities := slices.DeleteFunc([]identity{r.identity, r.life()}, otherDay)
		h.tombstones[key] = buried{finding.By.Key(), append(identities, h.tombstones[key].identities...)}
		delete(h.deleted, key)
		return nil
	}}
	archivetest.Must(h, tombstones.Put(h.Context(), noted))
}

// sweep does to a file what the maintainer does, but leaves its rows for later tests.
func (h *history) sweep() {
	set, err := h.load().Register(h.Context())
	archivetest.Must(h, err)
	if content, _, err := h.stored.Get(h.Context(), format.MarkerIndexKey); err == nil {
		h.indexes = append(h.indexes, content)
	}
	h.claims = append(h.claims, claim{set.All(), set.Keys()})
	file := pick(h, h.files...)
	before := pick(h, file.checked...)
	var tally marker.Tally
	for _, r := range file.rows {
		finding, err := set.PendingOn(file.day, before).Test(h.Context(), new(query.Candidate).Stored(r.row()))
		archivetest.Must(h, err)
		tally.Count(finding.Outcome)
		if marker.StandsForLife(r.row()) {
			tally.Lives++
		}
		if finding.Outcome != marker.Erased || finding.Copy {
			continue
		}
		h.bury(finding, r)
		if life := (modelRow{r.life(), "nobody"}); !h.erased(life) {
			h.Fatalf("%+v is erased, and an import could bring it back", r)
		}
	}
	if tally.Erased > 0 {
		return
	}
	checked := marker.Checked{
		Markers:    set.Union(before.Markers, set.All()),
		Untested:   tally.Untested > 0,
		Lives:      tally.Lives > 0,
		Tombstones: set.TombstonesOn(file.day),
	}
	if len(checked.Markers) > 1 || set.Pending(checked).Has(func(*marker.Marker) bool { return true }) {
		h.Fatalf("%v are not all markers in one range", checked.Markers)
	}
	file.checked = append(file.checked, checked)
}

// toggle deletes an object, or puts it back.
func (h *history) toggle(keys []string) {
	if len(keys) == 0 {
		return
	}
	key := pick(h, keys...)
	if content := h.deleted[key]; content != nil {
		archivetest.Must(h, h.stored.Create(h.Context(), key, bytes.NewReader(content)))
		delete(h.deleted, key)
		return
	}
	content, _, err := h.stored.Get(h.Context(), key)
	archivetest.Must(h, err)
	archivetest.Must(h, h.stored.Delete(h.Context(), key))
	h.deleted[key] = content
}

// foreignIndex is that of an archive that has some of these markers, and one of its own.
func (h *history) foreignIndex() []byte {
	other := new(storetest.Memory)
	archivetest.PutMarker(h, other, archivetest.ByKeys("a", "b", "c"), moment.AddDate(1, 0, 0))
	for _, key := range archivetest.Keys(h, h.stored, format.ErasurePrefix) {
		content, _, err := h.stored.Get(h.Context(), key)
		archivetest.Must(h, err)
		if pick(h, true, false) {
			archivetest.Must(h, other.Create(h.Context(), key, bytes.NewReader(content)))
		}
	}
	set, err := marker.Load(h.Context(), other, nil)
	archivetest.Must(h, err)
	_, err = set.Register(h.Context())
	archivetest.Must(h, err)
	content, _, err := other.Get(h.Context(), format.MarkerIndexKey)
	archivetest.Must(h, err)
	return content
}

func (h *history) replaceIndex() {
	content := pick(h, h.indexes...)
	archivetest.Must(h, h.stored.Delete(h.Context(), format.MarkerIndexKey))
	switch h.random.IntN(6) {
	case 0:
		return
	case 1:
		content = []byte(strings.Replace(string(content), `"salt":"`, `"salt":"x`, 1))
	case 2:
		content = h.foreignIndex()
	}
	archivetest.Must(h, h.stored.Swap(h.Context(), format.MarkerIndexKey, content, ""))
}

// compare holds a reader against the oracle, with each of the short cuts that readers take.
func (h *history) compare() {
	set := h.load()
	for _, c := range h.claims {
		claimed := set.Union(c.numbers, nil)
		for _, m := range h.markers {
			number := set.NumbersOf(m.Key())
			among := number != nil && slices.Equal(set.Union(claimed, number), claimed)
			if among && !slices.Contains(c.keys, m.Key()) {
				h.Fatalf("the numbers of %q pass for that of %s", c.keys, m.Key())
			}
		}
	}
	for _, file := range h.files {
		for _, checked := range file.checked {
			pending := set.PendingOn(file.day, checked)
			for _, r := range file.rows {
				covered, err := pending.Covers(h.Context(), new(query.Candidate).Stored(r.row()))
				archivetest.Must(h, err)
				skipped := pending.Empty() || !pending.Reaches(file.day) || r.deleted > pending.Until(file.day)
				if want := h.erased(r); covered != want || want && skipped {
					h.Fatalf("%+v with %+v: covered is %t and skipped %t, want covered %t", r, checked, covered,
						skipped, want)
				}
			}
		}
	}
}

func TestMarkersAgreeWithAModel(t *testing.T) {
	for seed := range *histories {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := newHistory(t, seed)
			toggleMarker := func() { h.toggle(slices.Sorted(maps.Keys(h.erasures))) }
			toggleTombstone := func() { h.toggle(slices.Sorted(maps.Keys(h.tombstones))) }
			for range 60 {
				pick(h, h.erase, h.sweep, h.sweep, h.sweep, toggleMarker, toggleMarker, toggleTombstone,
					h.replaceIndex, h.replaceIndex)()
				h.compare()
			}
		})
	}
}
