package erase

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
	"ttlarchive/internal/query"
	"ttlarchive/internal/ui"
)

// ErrUnlistable refuses a listed marker that would miss rows, since nobody could find them later.
var ErrUnlistable = errors.New("this erasure must read everything before it starts")

// coverAhead stores tombstones for the selected rows and records that are stored already, but that the marker does
// not span: those dated after its moment, or all if it is listed. They come into force with the marker.
// It returns what it has seen in the data files and their versions.
func coverAhead(ctx context.Context, a *archive.Archive, m *marker.Marker, request *Request) (Receipt, error) {
	days := m.Days
	if today := format.Today(m.Moment); !m.Listed && (days.From == nil || *days.From < today) {
		days.From = &today
		if !days.Contain(today) {
			return Receipt{}, nil
		}
	}
	var tombstones marker.Tombstones
	s := look(a, m, request, func(_ context.Context, c *query.Candidate) error {
		if !m.Spans(c.Row) {
			tombstones.Note(marker.Finding{Outcome: marker.Erased, By: m}, c.Row)
		}
		return nil
	})
	var records Report
	if err := s.records(ctx, request.Failures, &records); err != nil {
		return Receipt{}, err
	}
	seen, err := s.lookAtData(ctx, days)
	if err != nil {
		return seen, err
	}
	if problems := slices.Concat(records.Final().Problems, seen.Problems); m.Listed && len(problems) > 0 {
		return seen, fmt.Errorf("%w, and %s could not be read. The first is %w",
			ErrUnlistable, ui.Count(len(problems), "object"), problems[0])
	}
	return seen, tombstones.Put(ctx, a.Store())
}

func (s *sweep) lookAtData(ctx context.Context, days format.Days) (Receipt, error) {
	if !s.asked.marker.Listed {
		ctx = ui.Quiet(ctx)
	}
	report, err := job.Run(ctx, job.Job[Report]{Archive: s.archive, Days: days, Phases: s.phases(), Preview: true})
	return report.Final(), err
}

// countWhatStays takes from coverAhead what the sweep of a listed marker cannot count, as it goes by tombstones alone.
func (e *Erasure) countWhatStays(ctx context.Context, seen Receipt, request *Request) (err error) {
	if seen.Untested+seen.Unsearched > 0 { // the tombstones, now in force, cover some of those as copies
		ignore := func(context.Context, *query.Candidate) error { return nil }
		m := e.sweep.asked.marker
		seen, err = look(e.sweep.archive, m, request, ignore).lookAtData(ctx, m.Days)
	}
	e.Report.Untested = seen.Untested
	e.Report.Unsearched = seen.Unsearched
	e.Report.Mentions = seen.Mentions
	return err
}
