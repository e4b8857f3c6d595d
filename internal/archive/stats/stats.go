// Package stats describes the days of an archive.
package stats

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// Day describes one day.
type Day struct {
	Day       format.Day `json:"dt"`
	Deletions int64      `json:"deletions"` // each once
	Imported  int64      `json:"imported"`  // of the deletions
	Files     int        `json:"files"`
	Bytes     int64      `json:"bytes"`
	// The lag from expiry to deletion, in seconds; nil if no expired row has both times.
	MedianLag *int64 `json:"lag_p50_seconds"`
	P99Lag    *int64 `json:"lag_p99_seconds"`
}

// Of describes each day of a query's rows.
func Of(ctx context.Context, a *archive.Archive, q archive.Query) ([]Day, error) {
	all := &report{days: []Day{}}
	err := a.Tally(ctx, &q, func() archive.Counter { return &dayCounter{report: all} })
	slices.SortFunc(all.days, func(a, b Day) int { return cmp.Compare(a.Day, b.Day) })
	return all.days, err
}

// report collects the days, which end in any order.
type report struct {
	mu   sync.Mutex
	days []Day
}

// dayCounter implements archive.Counter.
type dayCounter struct {
	report              *report
	deletions, imported int64
	lags                histogram
}

func (c *dayCounter) End(day archive.Day) {
	described := Day{
		Day: day.Day, Deletions: c.deletions, Imported: c.imported,
		Files: len(day.Files), Bytes: archive.SizeOf(day.Files),
		MedianLag: c.lags.percentile(50), P99Lag: c.lags.percentile(99),
	}
	c.report.mu.Lock()
	defer c.report.mu.Unlock()
	c.report.days = append(c.report.days, described)
}

func (c *dayCounter) Add(row *format.Row) {
	c.deletions++
	hasTimes := row.DeletedAt != item.NoTime && row.ExpiresAt != item.NoTime
	switch {
	case format.Reason(row.Reason) == format.ReasonImported: // an export does not say who deleted an item
		c.imported++
	case hasTimes && format.Reason(row.Reason) != format.ReasonApplication:
		c.lags.add(int64(row.DeletedAt-row.ExpiresAt) / 1000)
	}
}
