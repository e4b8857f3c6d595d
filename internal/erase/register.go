package erase

import (
	"context"
	"slices"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// Entry is one erasure in the register. It holds no erased value.
type Entry struct {
	Marker    string    `json:"marker"`
	Moment    time.Time `json:"moment"`
	Reference string    `json:"reference"`
	// Redacted is the paths of a redaction, which takes out no row.
	Redacted []item.Path `json:"redacted,omitempty"`
	// Rows counts the deletions taken out of data files, each once, and Records
	// those that never became rows. They are nil for an erasure older than the ledger.
	Rows    *int64 `json:"rows"`
	Records *int64 `json:"records"`
	// Finished means that the command or a sweep has got to the end without a problem.
	Finished bool `json:"finished"`
	// These count what it left, as its receipt did. Each is nil if nobody has counted.
	Held       *int64 `json:"held"`
	Mentioned  *int64 `json:"mentioned"`
	Untested   *int64 `json:"untested"`
	Unsearched *int64 `json:"unsearched"`
}

func (e *Entry) noteLeft(left ledger.Left) {
	if !left.Counted.IsZero() {
		e.Held = &left.Held
		e.Untested = &left.Untested
		e.Unsearched = &left.Unsearched
		if !left.MentionsUncounted {
			e.Mentioned = &left.Mentioned
		}
	}
	if e.Finished { // which it is not until the last held row has gone
		e.Held = new(int64(0))
	}
}

// Register returns every erasure, the oldest first.
func Register(ctx context.Context, a *archive.Archive) ([]Entry, error) {
	markers, err := a.Erasures(ctx)
	if err != nil || markers.Empty() {
		return nil, err
	}
	known, err := a.Ledger().Erasures(ctx)
	if err != nil {
		return nil, err
	}
	removed, err := removedByCause(ctx, a)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, key := range markers.Keys() {
		header := markers.Header(key)
		entry := Entry{
			Marker:    a.Store().URL(key),
			Moment:    header.Moment,
			Reference: header.Reference,
			Redacted:  header.Redact,
			Finished:  !known[key].Finished.IsZero(),
		}
		if a.HasLedger() && !known[key].Uncounted {
			entry.Rows = new(removed[ledger.ErasedRow(key)])
			entry.Records = new(removed[ledger.ErasedRecord(key)])
		}
		entry.noteLeft(known[key].Left)
		entries = append(entries, entry)
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.Moment.Compare(b.Moment) })
	return entries, nil
}

func removedByCause(ctx context.Context, a *archive.Archive) (map[ledger.Cause]int64, error) {
	snapshot, err := a.Ledger().Read(ctx, format.Days{})
	if err != nil {
		return nil, err
	}
	removed := map[ledger.Cause]int64{}
	for _, day := range snapshot.Days {
		for cause, counts := range day.Removed {
			removed[cause] += counts.Total()
		}
	}
	return removed, nil
}

// erasedRows counts the rows that all erasures have taken out of the data files.
func erasedRows(ctx context.Context, a *archive.Archive) (rows int64, _ error) {
	markers, err := a.Erasures(ctx)
	if err != nil {
		return 0, err
	}
	removed, err := removedByCause(ctx, a)
	for _, key := range markers.Keys() {
		rows += removed[ledger.ErasedRow(key)]
	}
	return rows, err
}

// anyUnfinished reports whether the erasure of one of some markers has not been seen to its end.
func anyUnfinished(ctx context.Context, a *archive.Archive, markers []string) (bool, error) {
	if len(markers) == 0 {
		return false, nil
	}
	register, err := a.Ledger().Erasures(ctx)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(markers, func(key string) bool { return register[key].Finished.IsZero() }), nil
}

// MarkFinished records the erasures that a sweep of the records and one of all
// the data have both seen to the end.
func MarkFinished(ctx context.Context, a *archive.Archive, records, data Report) error {
	if !records.SawSameAs(data) || len(data.Strays) > 0 { // a stray may hold any row
		return nil
	}
	finished := slices.DeleteFunc(slices.Clone(records.Swept()), func(key string) bool {
		_, swept := slices.BinarySearch(data.Swept(), key)
		return !swept || slices.Contains(records.Waiting, key) || slices.Contains(data.Waiting, key)
	})
	return a.Ledger().MarkFinished(ctx, finished)
}
