package erase

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

// sweeper is one run of Run, SweepRecords or SweepData.
type sweeper struct {
	archive  *archive.Archive
	settings *settings.Settings
	erasures *archive.Erasures
	search   search
	dryRun   bool
	routine  bool        // it sweeps for the stored markers, and not for a request
	unparsed atomic.Bool // a routine sweep has passed over an object
	onDay    func(days int)

	mu sync.Mutex
	// looked holds what each object has that is not erased, by its target's id.
	looked map[string]marker.Tally
	// incomplete holds the days whose data files have not all been read.
	incomplete   map[format.Day]bool
	listedFiles  bool
	wroteRecords bool
	anyErased    bool
	receipt      Receipt
}

// target is an object to look into.
type target struct {
	// id tells it from all others, of any kind.
	id string
	// days are those that its rows can belong to.
	days format.Days
	// checked keeps what it has been checked against, under name.
	checked *archive.Progress[marker.Checked]
	name    string
}

func newSweeper(a *archive.Archive, dryRun bool) (*sweeper, error) {
	s, err := a.Manifest.Parse()
	return &sweeper{
		archive:    a,
		settings:   s,
		dryRun:     dryRun,
		looked:     map[string]marker.Tally{},
		incomplete: map[format.Day]bool{},
		receipt:    Receipt{Preview: dryRun, Problems: []*store.Problem{}},
	}, err
}

func (s *sweeper) loadErasures(ctx context.Context) (err error) {
	if s.dryRun {
		s.erasures, err = s.archive.Erasures(ctx)
	} else {
		s.erasures, err = s.archive.TrackErasures(ctx)
	}
	return err
}

// isDone reports whether this run, or an earlier one, has dealt with a target.
func (s *sweeper) isDone(t target) bool {
	if s.hasLookedAt(t.id) {
		return true
	}
	tally, known := s.search.recall(t)
	if !known || tally.Erased > 0 {
		return false
	}
	s.markDone(t, tally)
	return true
}

func (s *sweeper) hasLookedAt(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, looked := s.looked[id]
	return looked
}

// finding is what reading a target has shown.
func (s *sweeper) finding(t target, tally marker.Tally) archive.Finding {
	return archive.Finding{Tally: tally, Against: s.search.against(t)}
}

// units splits files into units, which name the marker of a request.
func (s *sweeper) units(kind archive.Kind, files []archive.File) []archive.Unit {
	units := s.archive.Limits.Units(kind, files)
	for i := range units {
		units[i].DryRun = s.dryRun
		if search, ofRequest := s.search.(*selectorSearch); ofRequest {
			units[i].Marker = search.marker.Key()
		}
	}
	return units
}

// remember keeps what reading a target has shown, for later runs.
func (s *sweeper) remember(t target, found archive.Finding) {
	if !s.dryRun {
		s.search.remember(t, found)
	}
}

// markDone ends this run's work on a target.
func (s *sweeper) markDone(t target, tally marker.Tally) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.looked[t.id] = tally
	s.anyErased = s.anyErased || tally.Erased > 0
}

// forgetUntested makes the sweeper look again at all that has untested or partial rows,
// and reports whether there is any.
func (s *sweeper) forgetUntested(search *selectorSearch) (found bool) {
	for id, tally := range s.looked {
		if tally.Untested+tally.Partial > 0 {
			delete(s.looked, id)
			search.progress.Delete(id)
			found = true
		}
	}
	return found
}

// count changes the receipt, from any goroutine.
func (s *sweeper) count(change func(*Receipt)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.receipt)
}

func (s *sweeper) report(problems ...*store.Problem) {
	s.count(func(r *Receipt) { r.Problems = append(r.Problems, problems...) })
}

func (s *sweeper) finishReceipt() Receipt {
	r := s.receipt
	for _, tally := range s.looked {
		r.Untested += tally.Untested
		r.Later += tally.Later
		r.Mentions += tally.Mentions
	}
	r.Problems = slices.Clone(r.Problems)
	store.SortProblems(r.Problems)
	r.Problems = slices.CompactFunc(r.Problems, func(a, b *store.Problem) bool { return a.URL == b.URL })
	archive.SortSteps(r.Steps)
	return r
}
