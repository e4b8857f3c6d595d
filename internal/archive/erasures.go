package archive

import (
	"context"

	"ttlarchive/internal/archive/marker"
)

// Erasures is the archive's markers, and what its files have been checked against.
type Erasures struct {
	*marker.Set
	// Files and Versions are both keyed by File.Name. They are stored apart,
	// since a bucket has many versions, and readers need only Files.
	Files, Versions *Progress[marker.Checked]
}

// Erasures returns the markers that are stored now, for a reader. It writes nothing.
func (a *Archive) Erasures(ctx context.Context) (*Erasures, error) {
	set, err := a.loadMarkers(ctx)
	if err != nil {
		return nil, err
	}
	e := &Erasures{Set: set, Versions: NewProgress[marker.Checked]()}
	e.Files, err = a.OpenChecked(ctx, set, "files", "")
	return e, err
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
	e := &Erasures{Set: set}
	e.Files, err = a.OpenChecked(ctx, set, "files", "")
	if err != nil {
		return nil, err
	}
	e.Versions, err = a.OpenChecked(ctx, set, "versions", "")
	return e, err
}

// PutMarker stores a new marker, and keeps it in memory for Erasures.
func (a *Archive) PutMarker(ctx context.Context, m *marker.Marker) error {
	if err := m.Put(ctx, a.store); err != nil {
		return err
	}
	a.markers.Store(marker.Known(m))
	if l := a.Ledger(); l != nil {
		return l.Register(ctx, []string{m.Key()}) // so that verify notices if it is deleted
	}
	return nil
}

func (a *Archive) loadMarkers(ctx context.Context) (*marker.Set, error) {
	set, err := marker.Load(ctx, a.store, a.markers.Load())
	if err == nil {
		a.markers.Store(set)
	}
	return set, err
}

// OpenChecked opens the record of what one kind of object has been checked
// against. A record from another scope, or for other numbers, counts as empty.
func (a *Archive) OpenChecked(
	ctx context.Context, set *marker.Set, kind, scope string,
) (*Progress[marker.Checked], error) {
	if set.Empty() || set.Epoch() == "" {
		return NewProgress[marker.Checked](), nil
	}
	return OpenProgress[marker.Checked](ctx, a, "checked-"+kind, set.Epoch()+scope)
}

// PendingFor returns the markers that may still cover a row of a file.
func (e *Erasures) PendingFor(file File) *marker.Filter {
	checked, _ := e.Files.Get(file.Name())
	return e.PendingOn(file.Day, checked)
}

// NoteReplacement records what a replacement has seen of its inputs, which are
// versions now, and that its outputs hold no erased row.
func (e *Erasures) NoteReplacement(result Result) {
	if e.Empty() || len(result.Removed) == 0 {
		return
	}
	untested := false
	for _, input := range result.Removed {
		tally := result.Found[input.Key()].Tally
		untested = untested || tally.Untested > 0
		e.Files.Delete(input.Name())
		if tally.Erased == 0 {
			e.Versions.Set(input.Name(), marker.Checked{Markers: result.Applied, Untested: tally.Untested > 0})
		}
	}
	for _, output := range result.Added {
		e.Files.Set(output.Name(), marker.Checked{Markers: result.Applied, Untested: untested})
	}
}
