package archive

import (
	"context"

	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
)

// Erasures is the archive's markers, and what its objects have been checked against.
type Erasures struct {
	*marker.Set
	// Files and Versions are both keyed by File.Name. A damaged file says nothing of its sound version.
	Files, Versions Checks

	cache *state.Cache
}

// Erasures returns the markers that are stored now, for a reader. It writes nothing.
func (a *Archive) Erasures(ctx context.Context) (*Erasures, error) {
	set, err := a.loadMarkers(ctx)
	if err != nil {
		return nil, err
	}
	return a.erasuresOf(set), nil
}

// TrackErasures is Erasures for a job that records what it has checked. It
// gives new markers their numbers first.
func (a *Archive) TrackErasures(ctx context.Context) (*Erasures, error) {
	set, err := a.loadMarkers(ctx)
	if err != nil {
		return nil, err
	}
	if !a.registered.Load() || !set.Registered() { // the first call also drops deleted markers from the index
		set, err = set.Register(ctx)
		if err != nil {
			return nil, err
		}
		a.markers.Store(set)
		a.registered.Store(true)
	}
	return a.erasuresOf(set), nil
}

func (a *Archive) erasuresOf(set *marker.Set) *Erasures {
	e := &Erasures{Set: set, cache: a.State}
	e.Files = e.ChecksOf("files", "")
	e.Versions = e.ChecksOf("versions", "")
	return e
}

// PutMarker stores a new marker, and keeps it in memory for Erasures.
func (a *Archive) PutMarker(ctx context.Context, m *marker.Marker) error {
	put := func(ctx context.Context) error { return m.Put(ctx, a.store) }
	if err := a.CheckHolds(m.Holds).Do(ctx, put); err != nil { // it would outrank a hold that it does not name
		return err
	}
	a.markers.Store(marker.Known(m))
	return a.Ledger().Register(ctx, []string{m.Key()}) // so that verify notices if it is deleted
}

func (a *Archive) loadMarkers(ctx context.Context) (*marker.Set, error) {
	set, err := marker.Load(ctx, a.store, a.markers.Load())
	if err != nil {
		return nil, err
	}
	holds, err := a.holdsFor(ctx, set)
	if err != nil {
		return nil, err
	}
	set.UseHolds(holds)
	a.markers.Store(set)
	return set, nil
}

// Load reads what the objects of some days have been checked against. Without it, every marker is pending.
func (e *Erasures) Load(ctx context.Context, days ...format.Day) error {
	if e.Empty() {
		return nil
	}
	return e.cache.Load(ctx, days...)
}

// PendingFor returns the markers that may still cover a row of a file.
func (e *Erasures) PendingFor(file File) *marker.Filter {
	return e.PendingOn(file.Day, e.Files.Get(file.Day, file.Name()))
}

// Checks says what the objects of one kind have been checked against. Undated ones may hold records of any day.
type Checks struct {
	table state.Table[marker.Checked]
	set   *marker.Set
}

// ChecksOf returns the Checks of one kind of object. Those from another scope, or for other numbers, count as none.
func (e *Erasures) ChecksOf(kind, scope string) Checks {
	return Checks{table: state.NewTable[marker.Checked](e.cache, "checked "+kind, e.Epoch()+scope), set: e.Set}
}

// Get returns what is known of an object.
func (c Checks) Get(day format.Day, name string) marker.Checked {
	checked, _ := c.table.Get(day, name)
	return checked
}

// Set records what is known of an object.
func (c Checks) Set(day format.Day, name string, checked marker.Checked) {
	if c.set.Epoch() != "" && !c.set.Empty() {
		c.table.Set(day, name, checked)
	}
}

// NoteClean records that no marker and no tombstone covers a row of a data file.
func (c Checks) NoteClean(day format.Day, name string, tally marker.Tally) {
	c.Set(day, name, c.set.Clean(tally, c.set.TombstonesOn(day)))
}

// Forget drops what is known of an object that has gone.
func (c Checks) Forget(day format.Day, name string) {
	if !c.set.Empty() {
		c.table.Delete(day, name)
	}
}

// Retain drops what is known of the files of some days, but for those that are listed.
func (c Checks) Retain(days format.Days, listing Listing) {
	names := map[format.Day][]string{}
	for _, day := range listing.Days {
		names[day.Day] = Names(day.Files)
	}
	c.RetainNames(days, names)
}

// RetainNames is Retain for objects of any kind.
func (c Checks) RetainNames(days format.Days, names map[format.Day][]string) {
	c.table.Retain(days, names)
}
