package marker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

// Hold keeps the rows that it selects until it is released. It is stored like a marker, but has no last moment.
type Hold struct {
	ID string
	// Marker is nil if its object is missing or damaged. It then holds every row, since it can test none.
	*Marker
	// Released is zero while it is in force.
	Released time.Time
}

// HoldKey is where the hold with an id is stored.
func HoldKey(id string) string { return format.HoldPrefix + id + nameSuffix }

// IDOf is the hash in the key of a hold or a marker.
func IDOf(key string) string { return strings.TrimSuffix(path.Base(key), nameSuffix) }

// InForce reports whether the hold has not been released.
func (h *Hold) InForce() bool { return h.Released.IsZero() }

// Release ends the hold. The object's name says all, so nobody needs to read it.
func (h *Hold) Release(ctx context.Context, archive store.Store, now time.Time) error {
	key := fmt.Sprintf("%s%s-%d%s", format.ReleasePrefix, h.ID, now.UnixMilli(), nameSuffix)
	content := fmt.Appendf(nil, `{"format":%d}`, format.LatestVersion)
	if err := archive.Create(ctx, key, bytes.NewReader(content)); err != nil {
		return err
	}
	h.Released = time.UnixMilli(now.UnixMilli()).UTC()
	return nil
}

// Holds is an archive's holds at one time, the released ones too. Nil has none. It may be used concurrently.
type Holds struct {
	byID    map[string]*Hold
	inForce []*Hold // by id
	// probes rules out most rows at the cost of one hash for each field, however many holds there are.
	probes  *Filter
	hashers sync.Map // a *sync.Pool for each salt
}

// LoadHolds returns the holds that are stored now, and reads those that known lacks. Expected has the
// ids of those that must exist, each with the time at which its loss was accepted, if it was.
func LoadHolds(ctx context.Context, archive store.Store, expected map[string]time.Time, known *Holds) (*Holds, error) {
	// The releases come first, so that none is seen without a hold that was placed before it.
	released, err := listReleases(ctx, archive)
	if err != nil {
		return nil, err
	}
	objects, err := list(ctx, archive, format.HoldPrefix)
	if err != nil || len(objects)+len(expected) == 0 {
		return nil, err
	}
	byID := map[string]*Hold{}
	for id, accepted := range expected {
		byID[id] = &Hold{ID: id, Released: cmp.Or(released[id], accepted)}
	}
	var unread []store.Object
	for _, object := range objects {
		id := IDOf(object.Key)
		byID[id] = &Hold{ID: id, Released: released[id]}
		if before := known.Find(id); before != nil && before.Marker != nil && before.object == object {
			byID[id].Marker = before.Marker
		} else {
			unread = append(unread, object)
		}
	}
	err = ReadEach(ctx, archive, unread, func(i int, m *Marker, err error) error {
		if _, damaged := errors.AsType[*store.Problem](err); damaged {
			return nil
		}
		byID[IDOf(unread[i].Key)].Marker = m
		return err
	})
	return newHolds(byID), err
}

func listReleases(ctx context.Context, archive store.Store) (map[string]time.Time, error) {
	objects, err := list(ctx, archive, format.ReleasePrefix)
	released := map[string]time.Time{}
	for _, object := range objects {
		id, text, _ := strings.Cut(IDOf(object.Key), "-")
		if ms, err := strconv.ParseInt(text, 10, 64); err == nil && released[id].IsZero() {
			released[id] = time.UnixMilli(ms).UTC()
		}
	}
	return released, err
}

func newHolds(byID map[string]*Hold) *Holds {
	h := &Holds{byID: byID}
	var entries []entry
	for _, hold := range h.all() {
		if !hold.InForce() {
			continue
		}
		h.inForce = append(h.inForce, hold)
		if hold.Marker != nil {
			endless := &Marker{Header: hold.Header, Terms: hold.Terms, object: hold.object}
			endless.Moment = time.Date(9999, 12, 31, 23, 59, 59, 999e6, time.UTC) // no row is later
			endless.Holds = nil
			entries = append(entries, entryOf(endless))
		}
	}
	h.probes = &Filter{set: new(Set), entries: entries}
	return h
}

// New returns a hold that is yet to be stored, or else the one in force that differs only in its time.
func (h *Holds) New(s *query.Selector, salt string, now time.Time, reference string) (*Hold, error) {
	m, err := New(h, s, salt, now, reference)
	if err != nil {
		return nil, err
	}
	for _, hold := range h.current() {
		if hold.Marker != nil && hold.Reference == reference && hold.SelectorDigest() == m.SelectorDigest() {
			return hold, nil
		}
	}
	m.MoveTo(format.HoldPrefix)
	return &Hold{ID: IDOf(m.Key()), Marker: m}, nil
}

// ByAge returns every hold, the oldest first.
func (h *Holds) ByAge() []*Hold {
	placed := func(hold *Hold) time.Time { return cmp.Or(hold.Marker, new(Marker)).Moment }
	all := h.all()
	slices.SortStableFunc(all, func(a, b *Hold) int { return placed(a).Compare(placed(b)) })
	return all
}

// all returns every hold, by id.
func (h *Holds) all() (all []*Hold) {
	if h == nil {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(h.byID)) {
		all = append(all, h.byID[id])
	}
	return all
}

// Find returns the hold with an id, or nil.
func (h *Holds) Find(id string) *Hold {
	if h == nil {
		return nil
	}
	return h.byID[id]
}

func (h *Holds) current() []*Hold {
	if h == nil {
		return nil
	}
	return h.inForce
}

// IDs returns the sorted ids of the holds in force.
func (h *Holds) IDs() (ids []string) {
	for _, hold := range h.current() {
		ids = append(ids, hold.ID)
	}
	return ids
}

// Keys returns the keys of the holds in force.
func (h *Holds) Keys() (keys []string) {
	for _, id := range h.IDs() {
		keys = append(keys, HoldKey(id))
	}
	return keys
}

// Lost returns the keys of the holds in force that are missing or damaged.
func (h *Holds) Lost() (keys []string) {
	for _, hold := range h.current() {
		if hold.Marker == nil {
			keys = append(keys, HoldKey(hold.ID))
		}
	}
	return keys
}

// Digest is the same for holds that keep the same rows. It is empty if none is in force.
func (h *Holds) Digest() string {
	if len(h.current()) == 0 {
		return ""
	}
	return format.HashOf(fmt.Append(nil, h.IDs(), h.Lost()))
}

// Reach reports whether a row of a day can be held.
func (h *Holds) Reach(day format.Day) bool {
	return slices.ContainsFunc(h.current(), func(hold *Hold) bool { return hold.Marker == nil || hold.Contain(day) })
}

// Keep reports whether a row is held.
func (h *Holds) Keep(c *query.Candidate) bool {
	if len(h.current()) == 0 {
		return false
	}
	if len(h.probes.entries) == len(h.inForce) && c.Row.PK != nil {
		// These markers are in memory, so nothing is read.
		if finding, err := h.probes.testMarkers(context.Background(), c); err == nil && finding.Outcome == Kept {
			return false
		}
	}
	return slices.ContainsFunc(h.inForce, func(hold *Hold) bool { return h.covers(hold, c) })
}

// KeepLater reports whether a hold keeps a row and every later one of its key.
func (h *Holds) KeepLater(c *query.Candidate) bool {
	return slices.ContainsFunc(h.current(), func(hold *Hold) bool {
		return hold.Marker != nil && hold.testsOnlyKeys() && hold.To == nil && h.covers(hold, c)
	})
}

// covers reports whether a hold selects a row, or cannot test it.
func (h *Holds) covers(hold *Hold, c *query.Candidate) bool {
	if hold.Marker == nil {
		return true
	}
	if !hold.isInRange(c.Row) {
		return false
	}
	hashers := h.hashersFor(hold.Salt)
	hasher, _ := hashers.Get().(*hasher)
	defer hashers.Put(hasher)
	return !slices.ContainsFunc(hold.Terms, func(term Term) bool {
		if !term.Of.IsInItem() && c.Row.PK == nil {
			return false
		}
		verdict := c.Test(term.Field, func(token []byte) bool { return term.holds(hasher.short(token)) })
		return orUnknown(verdict, term.Field, c) == query.No
	})
}

func (h *Holds) hashersFor(salt string) *sync.Pool {
	stored, found := h.hashers.Load(salt)
	if !found {
		stored, _ = h.hashers.LoadOrStore(salt, &sync.Pool{New: func() any { return newHasher(salt) }})
	}
	pool, _ := stored.(*sync.Pool)
	return pool
}

// Spare reports whether a row that a marker covers has been held ever since the marker was made: by a hold
// that the marker names, or by one that took over from such a hold. Any other hold came too late.
func (h *Holds) Spare(m *Marker, c *query.Candidate) bool {
	if m.Holds == nil || !h.Keep(c) {
		return false
	}
	seen := map[string]bool{}
	var reachesBack func(id string) bool
	reachesBack = func(id string) bool {
		hold := h.byID[id]
		if seen[id] || hold == nil {
			return false
		}
		seen[id] = true
		if !h.covers(hold, c) {
			return false
		}
		if hold.Marker == nil { // it may have taken over from any
			return true
		}
		return slices.Contains(m.Holds, id) || slices.ContainsFunc(hold.Holds, reachesBack)
	}
	return slices.ContainsFunc(h.IDs(), reachesBack)
}

// UseHolds gives a set that has just been loaded the holds that were listed after it.
func (s *Set) UseHolds(holds *Holds) { s.holds = holds }

// Holds returns what UseHolds was given.
func (s *Set) Holds() *Holds { return s.holds }

// NamedHolds returns the ids of the holds under which the set's markers were made. The set may be nil.
func (s *Set) NamedHolds() (ids []string) {
	if s == nil {
		return nil
	}
	for _, e := range s.entries {
		ids = append(ids, e.marker.Holds...)
	}
	return ids
}

// spares reports whether a hold keeps a row from a marker that covers it, and notes that in the finding.
func (s *Set) spares(m *Marker, c *query.Candidate, finding *Finding) bool {
	if !s.holds.Spare(m, c) {
		return false
	}
	finding.Waiting = append(finding.Waiting, m)
	if finding.Outcome != Erased {
		finding.Outcome = Held
	}
	return true
}

// Covered returns the finding for a row that a marker covers.
func (s *Set) Covered(m *Marker, c *query.Candidate) (finding Finding) {
	if s.spares(m, c, &finding) {
		return finding
	}
	return m.Covering()
}
