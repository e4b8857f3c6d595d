package erase

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/ui"
)

// ErrUnnamedRows refuses a request whose selector takes more than Request.Named.
var ErrUnnamedRows = errors.New("the lines name single rows, but their keys have others")

// refuseUnnamed returns ErrUnnamedRows if the request would erase a row or a record that it does not name.
func (s *sweeper) refuseUnnamed(ctx context.Context, request *Request) error {
	if request.Named == nil {
		return nil
	}
	var rows int64
	var candidate query.Candidate
	err := s.archive.Find(ui.Quiet(ctx), &archive.Query{Selector: request.Selector}, func(row *format.Row) error {
		if request.Named.Test(candidate.Stored(row)) == query.No {
			rows++
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("look for other rows of those keys, which --whole-keys would skip: %w", err)
	}
	if rows > 0 {
		return fmt.Errorf("%w: %s", ErrUnnamedRows, ui.Count(rows, "more row"))
	}
	return s.refuseUnnamedRecords(ctx, request)
}

func (s *sweeper) refuseUnnamedRecords(ctx context.Context, request *Request) error {
	var records atomic.Int64
	looker, err := s.newLooker(ctx)
	if err != nil {
		return err
	}
	markers := looker.erasures.Pending(marker.Checked{})
	looker.search = lookSearch{request, request.Selector.Days, func(ctx context.Context, c *query.Candidate) error {
		erased, err := markers.Covers(ctx, c)
		isDeletion := c.Row.EventID != nil // an insert or an update gets none
		if isDeletion && !erased && request.Named.Test(c) == query.No {
			records.Add(1)
		}
		return err
	}}
	if err := looker.sweepRecords(ctx, request.Failures); err != nil || records.Load() == 0 {
		return err
	}
	return fmt.Errorf("%w: %s in the quarantine or the failure bucket",
		ErrUnnamedRows, ui.Count(records.Load(), "record"))
}

// coverAhead stores tombstones for the selected rows and records that are stored
// already, but dated after the marker's moment. They come into force with the marker.
func (s *sweeper) coverAhead(ctx context.Context, m *marker.Marker, request *Request) error {
	days := m.Days
	if today := format.Today(m.Moment); days.From == nil || *days.From < today {
		days.From = &today
	}
	if !days.Contain(*days.From) {
		return nil
	}
	looker, err := s.newLooker(ctx)
	if err != nil {
		return err
	}
	var tombstones marker.Tombstones
	looker.search = lookSearch{request, days, func(_ context.Context, c *query.Candidate) error {
		if !m.Spans(c.Row) {
			tombstones.Note(marker.Finding{Outcome: marker.Erased, By: m}, c.Row)
		}
		return nil
	}}
	if err := looker.sweepRecords(ctx, request.Failures); err != nil {
		return err
	}
	if err := looker.sweepData(ctx, days); err != nil {
		return err
	}
	return tombstones.Put(ctx, s.archive.Store())
}

// newLooker returns a sweeper that changes nothing. What it cannot read is left
// for the erasure itself to report.
func (s *sweeper) newLooker(ctx context.Context) (*sweeper, error) {
	looker, err := newSweeper(s.archive, true)
	if err != nil {
		return nil, err
	}
	return looker, looker.loadErasures(ctx)
}

// lookSearch finds nothing to erase. It shows see what a request selects on some days.
type lookSearch struct {
	request *Request
	days    format.Days
	see     func(context.Context, *query.Candidate) error // from any goroutine
}

func (s lookSearch) recall(t target) (marker.Tally, bool) {
	return marker.Tally{}, t.days.From != nil && !s.days.Contain(*t.days.From)
}

func (s lookSearch) test(target) (marker.Test, archive.ReadOptions) {
	selector := &s.request.Selector
	return func(ctx context.Context, c *query.Candidate) (marker.Finding, error) {
		if !s.days.Contain(c.Row.Day()) || selector.Test(c) != query.Yes {
			return marker.Finding{}, nil
		}
		return marker.Finding{}, s.see(ctx, c)
	}, archive.ReadOptions{Bounds: selector.Bounds()}
}

func (lookSearch) against(target) marker.Checked { return marker.Checked{} }

func (lookSearch) remember(target, archive.Finding) {}
