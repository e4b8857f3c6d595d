package query

import (
	"sync/atomic"
	"time"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// Line is a line of a key file: a key, and perhaps which of its rows is meant.
type Line struct {
	Key
	RowID
	Number int // from 1
}

// RowID tells one row of a key from the others. A nil field matches any row.
type RowID struct {
	DeletedAt      *time.Time `json:"deleted_at,omitempty"`
	SequenceNumber *string    `json:"sequence_number,omitempty"`
	EventID        *string    `json:"event_id,omitempty"`
}

// IDOf returns the RowID that picks a row.
func IDOf(row *format.Row) RowID {
	var id RowID
	if row.DeletedAt != item.NoTime {
		id.DeletedAt = new(time.UnixMilli(int64(row.DeletedAt)).UTC())
	}
	if row.SequenceNumber != nil {
		id.SequenceNumber = new(string(row.SequenceNumber))
	}
	if row.EventID != nil {
		id.EventID = new(string(row.EventID))
	}
	return id
}

func (id RowID) matches(row *format.Row) bool {
	return (id.DeletedAt == nil || item.TimeOf(*id.DeletedAt) == row.DeletedAt) &&
		(id.SequenceNumber == nil || *id.SequenceNumber == string(row.SequenceNumber)) &&
		(id.EventID == nil || *id.EventID == string(row.EventID))
}

// namedRows is the lines of a key file, by the rows that they can match.
type namedRows struct {
	lines []trackedLine
	index map[lineIndexKey][]*trackedLine
}

type trackedLine struct {
	Line
	found atomic.Bool
}

type lineIndexKey struct {
	keyToken string
	eventID  string // empty if the line has none
}

// Rows is Keys, except that a line that identifies a row selects only that row.
// An erasure marker cannot hold such a selection.
func (s *Selector) Rows(lines []Line) {
	keys := make([]Key, len(lines))
	s.named = &namedRows{lines: make([]trackedLine, len(lines)), index: map[lineIndexKey][]*trackedLine{}}
	for i, line := range lines {
		keys[i] = line.Key
		s.named.lines[i].Line = line
		var at lineIndexKey
		if line.EventID != nil {
			at.eventID = *line.EventID
		}
		for _, token := range line.tokens() {
			at.keyToken = token
			s.named.index[at] = append(s.named.index[at], &s.named.lines[i])
		}
	}
	s.Keys(keys)
}

// matching returns the lines that select the candidate.
func (n *namedRows) matching(c *Candidate) []*trackedLine {
	var lines []*trackedLine
	c.Test(Field{Of: OfKey}, func(token []byte) bool {
		for _, eventID := range []string{"", string(c.Row.EventID)} {
			for _, line := range n.index[lineIndexKey{string(token), eventID}] {
				if line.matches(c.Row) {
					lines = append(lines, line)
				}
			}
		}
		return false // go on to the token with the sort key
	})
	return lines
}

func markFound(lines []*trackedLine) {
	for _, line := range lines {
		line.found.Store(true)
	}
}

// MarkFound records that a selected row is in the archive. Test cannot tell,
// since it is also shown rows that an erasure hides.
func (s *Selector) MarkFound(row *format.Row) {
	if s.named != nil {
		markFound(s.named.matching(new(Candidate).Stored(row)))
	}
}

// MissingRows returns the numbers of the lines that identify a row that was not
// found. A row that the days or another term leave out is not missing.
func (s *Selector) MissingRows() []int {
	if s.named == nil {
		return nil
	}
	var numbers []int
	for i := range s.named.lines {
		line := &s.named.lines[i]
		otherDay := line.DeletedAt != nil && !s.Days.Contain(format.DayOf(item.TimeOf(*line.DeletedAt)))
		if line.RowID != (RowID{}) && !otherDay && !line.found.Load() {
			numbers = append(numbers, line.Number)
		}
	}
	return numbers
}
