// Package erase removes rows for good. Run stores a marker and removes what it
// covers. Sweep removes what stored markers cover, wherever nobody has looked yet.
//
// Both look in the same places, and delete only what they have read and found to
// hold an erased row:
//
//	records.go   the failure bucket and the quarantine, and their noncurrent versions
//	files.go     the data files
//	versions.go  the noncurrent versions of data files
//
// before.go has what Run looks for before it stores the marker. handover.go splits Run,
// so that workers can do the last two without the selector.
package erase

import (
	"context"
	"errors"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

// Request is a request to erase rows.
type Request struct {
	Selector query.Selector // with at least one term
	// Named, if set, holds the rows that the user has named. The selector must take no others.
	Named  *query.Selector
	Moment time.Time
	// Reference is kept with the erasure, in the clear. It may be a ticket number.
	Reference string
	Failures  store.Store // or nil
	Preview   bool
	// OnDay, if set, is called after each day, with how many there are.
	OnDay func(days int)
}

// Receipt is what an erasure did, or would do. It holds none of its values.
type Receipt struct {
	Preview   bool      `json:"preview"`
	Marker    string    `json:"marker,omitempty"`
	Moment    time.Time `json:"moment"`
	Reference string    `json:"reference,omitempty"`
	// Raised means that this run has made the archive format 2.
	Raised bool `json:"-"`
	// Resumed means that an earlier run was cut short. What that run removed is not counted.
	Resumed bool `json:"resumed,omitempty"`

	Rows              int64 `json:"rows"` // copies included
	Files             int   `json:"files"`
	QuarantineRecords int64 `json:"quarantine_records"`
	QuarantineObjects int   `json:"quarantine_objects"`
	FailureRecords    int64 `json:"failure_records"`
	FailureObjects    int   `json:"failure_objects"`
	Versions          int   `json:"noncurrent_versions"`

	// Untested counts rows and records that lack what the selector asks about.
	Untested int64 `json:"untested"`
	// Later counts those that match, but arrived while the erasure ran and are dated after its moment. They stay.
	Later int64 `json:"later"`
	// Mentions counts the rows that hold a value of Anywhere only inside longer text. They stay.
	Mentions int64 `json:"mentions"`
	// MentionsUncounted means that workers have read the files. They have only hashes, which show no mention.
	MentionsUncounted bool `json:"mentions_uncounted,omitempty"`
	// Problems lists what could not be read or removed.
	Problems []*store.Problem `json:"problems"`

	// Steps are the replacements of data files.
	Steps []archive.Step `json:"-"`
	// Swept holds the keys of the markers that a sweep has applied to all of its objects.
	Swept []string `json:"-"`
}

// MatchedNothing reports whether no row or record was selected, or may have been.
func (r *Receipt) MatchedNothing() bool {
	records := r.QuarantineRecords + r.FailureRecords
	found := r.Rows + records + r.Untested + r.Later + r.Mentions
	return !r.Resumed && found == 0 && r.Versions == 0 && len(r.Problems) == 0
}

// Run stores an erasure's marker, and then removes what it covers. From the
// marker on, no command shows those rows, and the maintainer finishes whatever
// is left undone. The receipt counts even with an error.
func Run(ctx context.Context, a *archive.Archive, request Request) (Receipt, error) {
	s, err := newSweeper(a, request.Preview)
	if err != nil {
		return Receipt{Preview: request.Preview}, err
	}
	s.onDay = request.OnDay
	err = a.KeepProgress(ctx, func() error {
		search, err := s.startRequest(ctx, &request)
		if err != nil {
			return err
		}
		err = s.sweepFor(search, func() error { return s.sweepEverywhere(ctx, search, request.Failures) })
		if err != nil {
			return err
		}
		return s.endRequest(ctx, search)
	})
	return s.finishReceipt(), err
}

// startRequest stores the request's marker, and returns the search for its rows.
func (s *sweeper) startRequest(ctx context.Context, request *Request) (*selectorSearch, error) {
	if request.Selector.Others != nil {
		return nil, errors.New("a marker cannot hold this selection")
	}
	m, err := marker.New(&request.Selector, s.archive.Manifest.Salt, request.Moment, request.Reference)
	if err != nil {
		return nil, err
	}
	if m.Format > format.FirstVersion && s.archive.Ledger() == nil && !s.archive.CanRaise() {
		return nil, ErrNeedsFormat2
	}
	s.receipt.Moment = m.Moment
	s.receipt.Reference = request.Reference
	if err := s.refuseUnnamed(ctx, request); err != nil {
		return nil, err
	}
	if !s.dryRun {
		if err := s.coverAhead(ctx, m, request); err != nil {
			return nil, err
		}
		if err := s.begin(ctx, m); err != nil {
			return nil, err
		}
	}
	return s.newSelectorSearch(ctx, m, &request.Selector)
}

// sweepFor sweeps for a request's rows, and then again where the tombstones of that
// sweep may identify more: a copy that could not be tested, or an erased life's imported row.
func (s *sweeper) sweepFor(search *selectorSearch, sweep func() error) error {
	s.search = search
	if err := sweep(); err != nil || s.dryRun {
		return err
	}
	if !s.anyErased && !search.resumed.Load() {
		return nil
	}
	if s.forgetUntested(search) || search.marker.Days != (format.Days{}) {
		return sweep()
	}
	return nil
}

func (s *sweeper) endRequest(ctx context.Context, search *selectorSearch) error {
	s.receipt.Resumed = s.receipt.Resumed || search.resumed.Load()
	// An engine that has written to the Iceberg table may have copied rows.
	_, foreign, err := s.archive.CheckTable(ctx)
	if err != nil {
		return err
	}
	s.report(foreign...)
	if !s.dryRun && s.anyErased {
		if err := s.loadErasures(ctx); err != nil {
			return err
		}
		search.markTombstonesChecked(s.erasures.Set)
	}
	whole := len(s.receipt.Problems) == 0 && s.finishReceipt().Later == 0
	if l := s.archive.Ledger(); l != nil && !s.dryRun && whole {
		if err := l.MarkFinished(ctx, search.markerKeys()); err != nil {
			return err
		}
	}
	search.progress.Finish()
	return nil
}

// ErrNeedsFormat2 refuses a marker that the functions of a stack would not understand.
var ErrNeedsFormat2 = errors.New("this archive has format 1, whose functions cannot erase by a prefix or by " +
	"--anywhere: redeploy first, and wait for the maintainer's next run. Until then, pipe find --json into erase " +
	"--keys -, with --whole-keys if the other rows of those keys may go too")

// begin stores the marker. An archive that can be raised is raised first, so
// that its ledger counts what this erasure removes.
func (s *sweeper) begin(ctx context.Context, m *marker.Marker) error {
	if s.archive.CanRaise() {
		if err := s.archive.Raise(ctx); err != nil {
			return err
		}
		s.receipt.Raised = true
	}
	if err := s.archive.PutMarker(ctx, m); err != nil {
		return err
	}
	s.receipt.Marker = s.archive.Store().URL(m.Key())
	if s.receipt.Raised {
		_, err := s.archive.AdoptAll(ctx, format.Days{})
		return err
	}
	return nil
}

// sweepEverywhere goes the way that replay and compaction move records, so that
// none can slip past it.
func (s *sweeper) sweepEverywhere(ctx context.Context, search *selectorSearch, failures store.Store) error {
	if err := s.sweepRequestedRecords(ctx, failures); err != nil {
		return err
	}
	return s.sweepData(ctx, search.days())
}

func (s *sweeper) sweepRequestedRecords(ctx context.Context, failures store.Store) error {
	if err := s.loadErasures(ctx); err != nil {
		return err
	}
	if err := s.sweepRecords(ctx, failures); err != nil {
		return err
	}
	return s.sweepRecordsForOthers(ctx, failures)
}

// sweepRecordsForOthers applies the other markers to the objects that this run has
// written. An erasure that runs beside it may have listed too early to see them.
func (s *sweeper) sweepRecordsForOthers(ctx context.Context, failures store.Store) error {
	if !s.wroteRecords {
		return nil
	}
	markers, err := s.archive.Erasures(ctx)
	if err != nil || len(markers.Keys()) < 2 {
		return err
	}
	_, err = SweepRecords(ctx, s.archive, failures)
	return err
}

// SweepRecords takes erased records out of the quarantine and the failure
// bucket. It does not report what cannot be parsed there, since replay does.
func SweepRecords(ctx context.Context, a *archive.Archive, failures store.Store) (Receipt, error) {
	return sweep(ctx, a, false, func(s *sweeper) error { return s.sweepRecords(ctx, failures) })
}

// SweepData takes erased rows out of the data files of some days, and deletes
// the noncurrent versions that hold any.
func SweepData(ctx context.Context, a *archive.Archive, days format.Days, dryRun bool) (Receipt, error) {
	return sweep(ctx, a, dryRun, func(s *sweeper) error { return s.sweepData(ctx, days) })
}

func sweep(ctx context.Context, a *archive.Archive, dryRun bool, work func(*sweeper) error) (Receipt, error) {
	s, err := newSweeper(a, dryRun)
	if err != nil {
		return Receipt{}, err
	}
	s.routine = true
	err = a.KeepProgress(ctx, func() error {
		if err := s.loadErasures(ctx); err != nil || s.erasures.Empty() {
			return err
		}
		s.search = s.newMarkerSearch()
		if err := work(s); err != nil {
			return err
		}
		swept := s.erasures.Keys()
		if err := s.sweepForNewTombstones(ctx, work); err != nil {
			return err
		}
		if len(s.receipt.Problems) == 0 && !s.unparsed.Load() && !dryRun {
			s.receipt.Swept = swept
		}
		return nil
	})
	return s.finishReceipt(), err
}

// sweepForNewTombstones does a routine sweep's work again if that has stored tombstones.
// They may identify rows that it has passed.
func (s *sweeper) sweepForNewTombstones(ctx context.Context, work func(*sweeper) error) error {
	if s.dryRun || !s.anyErased {
		return nil
	}
	before := s.erasures.AllTombstones()
	if err := s.loadErasures(ctx); err != nil || s.erasures.AllTombstones() == before {
		return err
	}
	clear(s.looked)
	s.search = s.newMarkerSearch()
	return work(s)
}

// sweepData sweeps the data files, and then the versions, which that adds to.
func (s *sweeper) sweepData(ctx context.Context, days format.Days) error {
	filesErr := s.sweepFiles(ctx, days)
	// A delegated job lists the versions only once, so that must wait until the files are dealt with.
	if s.archive.Delegate != nil && filesErr != nil && !errors.Is(filesErr, archive.ErrUnitFailed) {
		return filesErr
	}
	if filesErr != nil && (!s.routine || !s.listedFiles) || ctx.Err() != nil {
		return errors.Join(filesErr, ctx.Err())
	}
	// One day that always fails must not keep the maintainer from all versions.
	return errors.Join(filesErr, s.sweepVersions(ctx, days), s.removeUnfinished(ctx))
}

// removeUnfinished removes the partial files of killed writers, which may hold erased rows.
func (s *sweeper) removeUnfinished(ctx context.Context) error {
	if s.dryRun || s.routine && !s.anyErased {
		return nil
	}
	return errors.Join(
		store.RemoveUnfinished(ctx, s.archive.Store(), format.DataPrefix),
		store.RemoveUnfinished(ctx, s.archive.Store(), format.QuarantinePrefix),
	)
}
