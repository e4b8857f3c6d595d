package erase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings/pathcheck"
	"ttlarchive/internal/ui"
)

// ErrNotRedactable refuses a path of Request.Redact.
var ErrNotRedactable = errors.New("cannot be redacted")

// refusePaths refuses to redact what every row keeps in a column of its own, what looks misspelled,
// or a path that would itself store the value.
func refusePaths(ctx context.Context, a *archive.Archive, m *marker.Marker, request Request) error {
	if !m.Redacts() {
		return nil
	}
	s, err := a.Manifest.Parse()
	if err != nil {
		return err
	}
	stored, err := archive.StoredKeys(ctx, a.Store())
	if err != nil {
		return err
	}
	keys := []string{s.PartitionKey, s.SortKey, stored.Partition.Name, stored.Sort.Name}
	for _, path := range m.Redact {
		if slices.ContainsFunc(path.Names(), request.Selector.SearchesFor) {
			return fmt.Errorf("a path that names the value %w, since the marker and each row keep the path "+
				"in the clear: redact the map that has this name, or erase the whole rows", ErrNotRedactable)
		}
		if name := path.Names()[0]; name != "" && slices.Contains(keys, name) {
			return fmt.Errorf("%q is a key, and so %w: erase the whole rows instead", name, ErrNotRedactable)
		}
		if slices.ContainsFunc(s.TTLAttribute.Readings(), func(ttl item.Path) bool { return ttl.Within(path) }) {
			return fmt.Errorf("%q is the TTL, which every row keeps as expires_at, and so %w: leave it out",
				path, ErrNotRedactable)
		}
	}
	probe := Request{Failures: request.Failures}
	for _, path := range request.Redact {
		probe.Selector.Where(query.Attribute(path), "")
	}
	return refuseMisspelled(ctx, a, m, probe)
}

// refuseMisspelled returns pathcheck.ErrMisspelled if no row, record or version has a path of the
// request, and some have one like it. It reads only until each path is met, which is mostly at once.
func refuseMisspelled(ctx context.Context, a *archive.Archive, m *marker.Marker, request Request) error {
	paths := pathcheck.ForSelector(&request.Selector)
	if request.Preview || paths.AllMet() {
		return nil
	}
	reading, stop := context.WithCancel(ui.Quiet(ctx))
	defer stop()
	s := newSweep(a, true)
	s.asked = &question{marker: m, selector: &request.Selector}
	s.asked.adjust = func(context.Context, *query.Candidate, marker.Finding) (marker.Finding, error) {
		if paths.AllMet() {
			stop()
		}
		return marker.Finding{}, nil
	}
	_, err := s.lookAtData(reading, format.Days{})
	if err == nil {
		err = s.records(reading, request.Failures, new(Report))
	}
	if paths.AllMet() { // a read that failed beside the one that told no longer matters
		return ctx.Err()
	}
	if err != nil {
		return err
	}
	refusal := paths.Refusal()
	if refusal == nil || !a.HasLedger() {
		return refusal
	}
	// A run that was cut short may have removed the last row with the path.
	twins, err := unfinishedTwins(ctx, a, m)
	if err != nil || twins != nil {
		return err
	}
	return refusal
}

// ErrUnnamedRows refuses a request whose selector takes more than Request.Named.
var ErrUnnamedRows = errors.New("the lines name single rows, but their keys have others")

// refuseUnnamed returns ErrUnnamedRows if the request would erase a row or a record that it does not name.
func refuseUnnamed(ctx context.Context, a *archive.Archive, m *marker.Marker, request *Request) error {
	if request.Named == nil {
		return nil
	}
	var rows int64
	var candidate query.Candidate
	err := a.Find(ctx, &archive.Query{Selector: request.Selector}, func(row *format.Row) error {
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
	return refuseUnnamedRecords(ctx, a, m, request)
}

func refuseUnnamedRecords(ctx context.Context, a *archive.Archive, m *marker.Marker, request *Request) error {
	erasures, err := a.Erasures(ctx)
	if err != nil {
		return err
	}
	markers := erasures.Pending(marker.Checked{})
	var records atomic.Int64
	s := look(a, m, request, func(ctx context.Context, c *query.Candidate) error {
		erased, err := markers.Covers(ctx, c)
		isDeletion := c.Row.EventID != nil // an insert or an update gets none
		if isDeletion && !erased && request.Named.Test(c) == query.No {
			records.Add(1)
		}
		return err
	})
	if err := s.records(ctx, request.Failures, new(Report)); err != nil || records.Load() == 0 {
		return err
	}
	return fmt.Errorf("%w: %s in the quarantine or the failure bucket",
		ErrUnnamedRows, ui.Count(records.Load(), "record"))
}
