package archive

import (
	"context"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// DayStats describes one day.
type DayStats struct {
	Day       format.Day `json:"dt"`
	Deletions int64      `json:"deletions"` // each once
	Imported  int64      `json:"imported"`  // of the deletions
	Files     int        `json:"files"`
	Bytes     int64      `json:"bytes"`
	// The lag from expiry to deletion, in seconds; nil if no expired row has both times.
	MedianLag *int64 `json:"lag_p50_seconds"`
	P99Lag    *int64 `json:"lag_p99_seconds"`
}

// Stats describes each day of a query's rows.
func (a *Archive) Stats(ctx context.Context, q Query) ([]DayStats, error) {
	all := []DayStats{}
	var counter dayCounter
	q.WithoutItems = true
	q.afterDay = func(day Day) {
		all = append(all, DayStats{
			Day: day.Day, Deletions: counter.deletions, Imported: counter.imported,
			Files: len(day.Files), Bytes: SizeOf(day.Files),
			MedianLag: counter.lags.percentile(50), P99Lag: counter.lags.percentile(99),
		})
		counter.reset()
	}
	q.onSoleFile = func(file File) bool {
		options := &ReadOptions{onlyTimes: true, groupsAhead: groupsAhead}
		if err := a.eachStoredRow(ctx, file, options, counter.add); err != nil {
			counter.reset()
			return false // Find meets the fault again, and knows what to do about it
		}
		return true
	}
	err := a.Find(ctx, &q, func(row *format.Row) error {
		counter.add(row)
		return nil
	})
	return all, err
}

type dayCounter struct {
	deletions, imported int64
	lags                histogram
}

func (c *dayCounter) add(row *format.Row) {
	c.deletions++
	hasTimes := row.DeletedAt != item.NoTime && row.ExpiresAt != item.NoTime
	switch {
	case format.Reason(row.Reason) == format.ReasonImported: // an export does not say who deleted an item
		c.imported++
	case hasTimes && format.Reason(row.Reason) != format.ReasonApplication:
		c.lags.add(int64(row.DeletedAt-row.ExpiresAt) / 1000)
	}
}

func (c *dayCounter) reset() {
	c.deletions = 0
	c.imported = 0
	c.lags.reset()
}
