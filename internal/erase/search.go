package erase

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
)

// A search says which rows are looked for, and remembers where that has been done.
type search interface {
	// recall returns what reading the target would show, if that is known without.
	recall(target) (tally marker.Tally, known bool)
	// test returns the test of the target's rows, and which rows can be skipped.
	test(target) (marker.Test, archive.ReadOptions)
	// against returns what the test of the target covers, if remember needs to know.
	against(target) marker.Checked
	// remember keeps what the test has shown, here or in a worker.
	remember(target, archive.Finding)
}

// selectorSearch looks for the rows of one request. With the selector in the
// clear, it can skip files by their bloom filters. A worker has only the marker.
type selectorSearch struct {
	sweeper  *sweeper
	marker   *marker.Marker
	selector *query.Selector // or nil
	// progress outlives an interrupted run. The next has a marker of its own, so
	// what was checked against this one would be of no use to it.
	progress *archive.Progress[marker.Tally]
	resumed  atomic.Bool
	// beyond holds the days outside the marker's in which an erased life may have a row.
	beyond map[format.Day]bool
	// decided holds the targets that have no row that a tombstone of the marker could identify.
	decided []target
	mu      sync.Mutex // guards decided
}

func (s *sweeper) newSelectorSearch(
	ctx context.Context, m *marker.Marker, selector *query.Selector,
) (search *selectorSearch, err error) {
	search = &selectorSearch{sweeper: s, marker: m, selector: selector, progress: archive.NewProgress[marker.Tally]()}
	if !s.dryRun {
		scope := fmt.Sprintf("%s %q", m.SelectorDigest(), s.settings.Text)
		search.progress, err = archive.OpenProgress[marker.Tally](ctx, s.archive, "erase", scope)
	}
	if err == nil {
		search.progress.Set(m.Key(), marker.Tally{})
	}
	return search, err
}

// markerKeys returns the keys of this run's marker, and those of the runs that it has resumed.
func (s *selectorSearch) markerKeys() []string {
	return slices.DeleteFunc(s.progress.Keys(), func(key string) bool {
		return !strings.HasPrefix(key, format.ErasurePrefix)
	})
}

// days returns the marker's days, widened to those of its tombstones.
func (s *selectorSearch) days() format.Days {
	days := s.marker.Days
	s.beyond = s.sweeper.erasures.DaysBeyond(days)
	for day := range s.beyond {
		if days.From != nil && day < *days.From {
			days.From = &day
		}
		if days.To != nil && day > *days.To {
			days.To = &day
		}
	}
	return days
}

func (s *selectorSearch) recall(t target) (marker.Tally, bool) {
	if strings.HasPrefix(t.name, format.DataPrefix) && !s.marker.Contain(*t.days.From) && !s.beyond[*t.days.From] {
		return marker.Tally{Partial: 1}, true // its day may yet get a tombstone
	}
	tally, known := s.progress.Get(t.id)
	if known && tally.Erased == 0 {
		s.resumed.Store(true)
		s.markChecked(t, tally)
	}
	return tally, known
}

func (s *selectorSearch) test(target) (marker.Test, archive.ReadOptions) {
	var options archive.ReadOptions
	if s.selector != nil {
		options.Bounds = s.selector.Bounds()
	}
	test := s.sweeper.erasures.TestBy(s.marker, s.selector)
	if !s.sweeper.dryRun {
		return test, options
	}
	return func(ctx context.Context, c *query.Candidate) (marker.Finding, error) {
		finding, err := test(ctx, c)
		if finding.Outcome == marker.Later { // the erasure itself would give it a tombstone
			finding = marker.Finding{Outcome: marker.Erased, By: s.marker}
		}
		return finding, err
	}, options
}

func (s *selectorSearch) against(target) marker.Checked { return marker.Checked{} }

func (s *selectorSearch) remember(t target, found archive.Finding) {
	tally := found.Tally
	if tally.Later == 0 { // a later marker could cover those rows
		s.progress.Set(t.id, tally)
	}
	if tally.Erased == 0 {
		s.markChecked(t, tally)
	}
}

// markChecked saves the maintainer from reading the target for this marker.
func (s *selectorSearch) markChecked(t target, tally marker.Tally) {
	set := s.sweeper.erasures
	checked, _ := t.checked.Get(t.name)
	checked.Markers = set.Union(checked.Markers, set.NumberOf(s.marker))
	if tally.Untested+tally.Partial > 0 {
		checked.Untested = true
		checked.Tombstones = 0
	} else if tally.Later == 0 {
		s.mu.Lock()
		s.decided = append(s.decided, t)
		s.mu.Unlock()
	}
	t.checked.Set(t.name, checked)
}

// markTombstonesChecked saves the maintainer from reading the decided targets for the marker's tombstones.
func (s *selectorSearch) markTombstonesChecked(set *marker.Set) {
	own := set.TombstonesOf(s.marker)
	var all marker.Digest
	for _, digest := range own {
		all += digest
	}
	for _, t := range s.decided {
		added := all
		if t.days.From != nil {
			added = own[*t.days.From]
		}
		checked, exists := t.checked.Get(t.name)
		if exists && added != 0 && checked.Tombstones+added == tombstonesFor(set, t) {
			checked.Tombstones += added
			t.checked.Set(t.name, checked)
		}
	}
}

// markerSearch looks for the rows of each marker that a target has not been
// checked against.
type markerSearch struct {
	set    *marker.Set
	all    marker.Numbers
	dryRun bool
}

func (s *sweeper) newMarkerSearch() *markerSearch {
	return &markerSearch{set: s.erasures.Set, all: s.erasures.All(), dryRun: s.dryRun}
}

func tombstonesFor(set *marker.Set, t target) marker.Digest {
	if t.days.From == nil {
		return set.AllTombstones()
	}
	return set.TombstonesOn(*t.days.From)
}

func (s *markerSearch) recall(t target) (marker.Tally, bool) {
	checked, _ := t.checked.Get(t.name)
	if checked.HoldsErased {
		return marker.Tally{Erased: 1}, true
	}
	if tombstones := tombstonesFor(s.set, t); tombstones != 0 && tombstones != checked.Tombstones {
		return marker.Tally{}, false
	}
	if s.set.HasOnly(checked.Markers) {
		return marker.Tally{}, true
	}
	if t.days.From == nil || s.set.PendingOn(*t.days.From, checked).Reaches(*t.days.From) {
		return marker.Tally{}, false
	}
	// The new markers are all for other days. Saying so spares readers their tests.
	if markers := s.set.Union(checked.Markers, s.all); !s.dryRun && !slices.Equal(markers, checked.Markers) {
		checked.Markers = markers
		t.checked.Set(t.name, checked)
	}
	return marker.Tally{}, true
}

func (s *markerSearch) test(t target) (marker.Test, archive.ReadOptions) {
	checked, _ := t.checked.Get(t.name)
	if t.days.From == nil {
		return s.set.Pending(checked).Test, archive.ReadOptions{}
	}
	pending := s.set.PendingOn(*t.days.From, checked)
	return pending.Test, archive.ReadOptions{DeletedBy: new(pending.Until(*t.days.From))}
}

func (s *markerSearch) against(t target) marker.Checked {
	return marker.Checked{Markers: s.all, Tombstones: tombstonesFor(s.set, t)}
}

func (s *markerSearch) remember(t target, found archive.Finding) {
	tally := found.Tally
	checked, _ := t.checked.Get(t.name)
	checked.HoldsErased = tally.Erased > 0
	if !checked.HoldsErased {
		checked.Markers = s.set.Union(checked.Markers, found.Against.Markers)
		checked.Untested = tally.Untested > 0
		checked.Tombstones = found.Against.Tombstones
	}
	t.checked.Set(t.name, checked)
}
