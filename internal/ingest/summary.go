package ingest

import (
	"fmt"
	"strings"
	"time"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/ui"
)

// Summary counts what a run did. It holds no key or value of any item.
type Summary struct {
	Records     int     `json:"records"`
	Archived    int     `json:"archived"`
	Quarantined int     `json:"quarantined"`
	Files       int     `json:"files"`
	Skipped     Skipped `json:"skipped"`

	Bytes int64 `json:"-"` // of the files
	// These count among the archived.
	CastErrors    int `json:"-"`
	MissingImages int `json:"-"`
	MissingKeys   int `json:"-"`
	MissingTimes  int `json:"-"`
	// ExpiryLag is the longest that an item outlived its TTL.
	ExpiryLag time.Duration `json:"-"`
	WrongTTL  WrongTTL      `json:"-"`
}

// Skipped counts the records that were not kept, by cause.
type Skipped struct {
	Insert            int `json:"insert"`
	Modify            int `json:"modify"`
	ApplicationDelete int `json:"application_delete"`
	Filtered          int `json:"filtered"`
	Erased            int `json:"erased"`
	// OutOfRange is left out of the replies of those who take no range.
	OutOfRange int `json:"out_of_range,omitempty"`
	// Only a Kinesis stream holds records of other tables, and foreign ones, which are of no table.
	OtherTable int `json:"other_table,omitempty"`
	Foreign    int `json:"foreign,omitempty"`
}

// Total adds up the causes.
func (s Skipped) Total() int {
	return s.Insert + s.Modify + s.ApplicationDelete + s.Filtered + s.Erased + s.OutOfRange + s.OtherTable + s.Foreign
}

// Add counts another run's work too.
func (s *Summary) Add(other Summary) {
	s.Records += other.Records
	s.Archived += other.Archived
	s.Quarantined += other.Quarantined
	s.Files += other.Files
	s.Bytes += other.Bytes
	s.CastErrors += other.CastErrors
	s.MissingImages += other.MissingImages
	s.MissingKeys += other.MissingKeys
	s.MissingTimes += other.MissingTimes
	s.ExpiryLag = max(s.ExpiryLag, other.ExpiryLag)
	s.WrongTTL.add(other.WrongTTL)
	s.Skipped.Insert += other.Skipped.Insert
	s.Skipped.Modify += other.Skipped.Modify
	s.Skipped.ApplicationDelete += other.Skipped.ApplicationDelete
	s.Skipped.Filtered += other.Skipped.Filtered
	s.Skipped.Erased += other.Skipped.Erased
	s.Skipped.OutOfRange += other.Skipped.OutOfRange
	s.Skipped.OtherTable += other.Skipped.OtherTable
	s.Skipped.Foreign += other.Skipped.Foreign
}

func (s *Summary) count(row *format.Row) {
	s.Records++
	s.Archived++
	if row.CastErrors != nil {
		s.CastErrors++
	}
	if row.Item == nil {
		s.MissingImages++
	}
	if row.PK == nil {
		s.MissingKeys++
	}
	if row.DeletedAt == item.NoTime {
		s.MissingTimes++
	} else if row.ExpiresAt != item.NoTime {
		const century = 100 * 365 * 24 * 3600 * 1000 // keeps nonsense from overflowing
		lag := min(max(row.DeletedAt-row.ExpiresAt, 0), century)
		s.ExpiryLag = max(s.ExpiryLag, time.Duration(lag)*time.Millisecond)
	}
}

// String puts the counts in a sentence.
func (s Summary) String() string {
	text := fmt.Sprintf("%s: %d archived in %s, %d skipped",
		ui.Count(s.Records, "record"), s.Archived, ui.Count(s.Files, "file"), s.Skipped.Total())
	if causes := s.Skipped.Causes(); causes != nil {
		text += " (" + strings.Join(causes, ", ") + ")"
	}
	return fmt.Sprintf("%s, %d quarantined", text, s.Quarantined)
}

// Causes says in words why records were skipped.
func (s Skipped) Causes() []string {
	return sentences(
		counted{s.Insert, "insert", ""},
		counted{s.Modify, "update", ""},
		counted{s.ApplicationDelete, "application delete", ""},
		counted{s.OtherTable, "record", " of another table"},
		counted{s.Foreign, "record", " of no table"},
		counted{s.Filtered, "item", " left out by Only or Skip"},
		counted{s.Erased, "erased item", ""},
		counted{s.OutOfRange, "deletion", " outside --from and --to"},
	)
}

// Warnings says what was archived in a way that the owner may not expect.
func (s Summary) Warnings() []string {
	warnings := sentences(
		counted{s.MissingImages, "record", " had no old image, so only the keys are archived: " +
			"set the stream's view type to OLD_IMAGE or NEW_AND_OLD_IMAGES"},
		counted{s.MissingKeys, "record", " had no Keys, so pk is null: " +
			"--partition-key, or a stack's PartitionKey, can name it in the image"},
		counted{s.MissingTimes, "record", " had no ApproximateCreationDateTime, " +
			"so dt is the day of the TTL, or else 1970-01-01"},
		counted{s.CastErrors, "item", " had a value that did not fit its typed column: " +
			"see cast_errors; the value is still in item"},
	)
	return append(warnings, s.WrongTTL.warnings()...)
}

type counted struct {
	n          int
	noun, rest string
}

func sentences(counts ...counted) (texts []string) {
	for _, c := range counts {
		if c.n > 0 {
			texts = append(texts, ui.Count(c.n, c.noun)+c.rest)
		}
	}
	return texts
}
