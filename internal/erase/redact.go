package erase

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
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

// note keeps the tombstones that a row needs although it stays. Another copy of it may have
// more to take out, and lack what the redaction selects by.
func (s *search) note(finding marker.Finding, c *query.Candidate) {
	if finding.Redactions != nil && finding.Outcome != marker.Redacted && s.remover.isReal() {
		s.tombstones.Note(finding, c.Row)
	}
}

// pass stores the tombstones of an object that stays as it is, and remembers that it does. It reports
// whether there were any, which may identify rows that the sweep has passed.
func (s *search) pass(ctx context.Context) (buried bool, _ error) {
	buried = !s.tombstones.Empty()
	if err := s.tombstones.Put(ctx, s.archive.Store()); err != nil {
		return false, err
	}
	s.remember()
	return buried, nil
}
