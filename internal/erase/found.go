package erase

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

// locatedBytes bounds the files that a preview reads a second time.
const locatedBytes = 2 << 30

// Found counts the rows of a preview that have one place.
type Found struct {
	query.Place
	Rows int64 `json:"rows"`
}

// locate adds to a preview's receipt where its rows hold the value. This process reads the files
// with a match itself, since names can be personal data, and what workers report is stored.
func (e *Erasure) locate(ctx context.Context, matched []archive.File, receipt *Receipt) error {
	selector := e.sweep.asked.selector
	if !selector.NeedsItem() {
		return nil
	}
	slices.SortFunc(matched, func(a, b archive.File) int { return strings.Compare(a.Key(), b.Key()) })
	matched = slices.CompactFunc(matched, archive.File.Same)
	var size int64
	files := archive.Pick(matched, func(file archive.File) bool {
		size += file.Size
		return size-file.Size < locatedBytes
	})
	var mu sync.Mutex
	locator := selector.Locator()
	places := map[string]Found{}
	problems, err := archive.EachFile(ctx, files, func(ctx context.Context, file archive.File) error {
		options := archive.ReadOptions{Bounds: selector.Bounds()}
		return e.sweep.archive.Visit(ctx, file, options, func(c *query.Candidate) error {
			if selector.Test(c) != query.Yes || !wouldChange(e.sweep.asked.marker, c) {
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			place := locator.Place(c)
			name := place.String()
			places[name] = Found{Place: place, Rows: places[name].Rows + 1}
			return nil
		})
	})
	gone := errors.Is(err, store.ErrNotFound)
	if err != nil && !gone {
		return err
	}
	receipt.FoundPartial = gone || len(problems) > 0 || len(files) < len(matched)
	receipt.Found = slices.SortedFunc(maps.Values(places), func(a, b Found) int {
		return cmp.Or(cmp.Compare(b.Rows, a.Rows), strings.Compare(a.String(), b.String()))
	})
	return nil
}

// wouldChange reports whether a marker has anything to take from a selected row.
func wouldChange(m *marker.Marker, c *query.Candidate) bool {
	if !m.Redacts() {
		return true
	}
	_, had := c.Without(m.Redact)
	return had
}
