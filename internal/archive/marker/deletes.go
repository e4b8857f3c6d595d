package marker

import (
	"context"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// An application's delete hides the older rows of its key from serve, and must go on doing so once it is erased.
// So it leaves two notes among the undated tombstones, as the identities of rows that do not exist:
// that its key was deleted, and on which day.

// noteOf returns the note that a row's key was deleted on a day, or on any if that is format.Undated.
func noteOf(row *format.Row, day format.Day) *format.Row {
	return &format.Row{
		PK: row.PK, SK: row.SK, DeletedAt: item.NoTime, ExpiresAt: item.NoTime,
		EventID: []byte("deleted " + day.String()),
	}
}

// IsDelete reports whether a row is an application's delete.
func IsDelete(row *format.Row) bool { return format.Reason(row.Reason) == format.ReasonApplication }

// noteDelete adds the notes of an erased row, unless the marker takes all the older rows of its key too.
func (t *Tombstones) noteDelete(m *Marker, row *format.Row) {
	if !IsDelete(row) || row.DeletedAt == item.NoTime || m.Redacts() {
		return
	}
	anyDay := noteOf(row, format.Undated)
	if !m.testsOnlyKeys() || m.Holds != nil || !m.Spans(anyDay) {
		t.addHash(m, anyDay)
		t.addHash(m, noteOf(row, row.Day()))
	}
}

// DeletedSince says whether an application's delete that has been erased came after a row of its key.
// That is unknown for one of the same day, and beside an imported row that has no time of deletion.
func (s *Set) DeletedSince(ctx context.Context, row *format.Row) (query.Verdict, error) {
	notes := s.tombstones[format.Undated]
	if notes == nil {
		return query.No, nil
	}
	var candidate query.Candidate
	markers, err := notes.find(ctx, candidate.Stored(noteOf(row, format.Undated)))
	if err != nil || markers == nil {
		return query.No, err
	}
	if row.Day() == format.Undated {
		return query.Yes, nil
	}
	erased := item.TimeOf(markers[len(markers)-1].Moment)
	for day := format.DayOf(erased) + 1; day >= row.Day(); day-- { // a delete may be dated ahead of the clock
		found, err := notes.find(ctx, candidate.Stored(noteOf(row, day)))
		switch {
		case err != nil:
			return query.No, err
		case found != nil && day > row.Day():
			return query.Yes, nil
		case found != nil && row.Time() <= erased:
			return query.Unknown, nil
		}
	}
	if StandsForLife(row) {
		return query.Unknown, nil
	}
	return query.No, nil
}
