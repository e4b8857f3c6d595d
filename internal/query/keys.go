package query

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	json "github.com/go-json-experiment/json/v1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

const (
	// maxLineBytes allows for a line of find --json, with its whole item.
	maxLineBytes   = 64 << 20
	maxHeaderBytes = 64 << 10
	byteOrderMark  = "\ufeff"
)

// KeyFile is what --keys names.
type KeyFile struct {
	Lines []Line
	// Columns is how many the header has, or 0 if the file is no CSV.
	Columns int
	// MayHaveHeader means that the first line was read as a key, and could as well be a header.
	MayHaveHeader bool
}

// Keys returns the key of each line.
func (f KeyFile) Keys() (keys []Key) {
	for _, line := range f.Lines {
		keys = append(keys, line.Key)
	}
	return keys
}

// ReadKeyFile reads CSV whose header names pk, or else one key a line: pk, or pk,
// a tab and sk, or a JSON object with those names, as find --json prints. With
// withRowIDs, it also reads which row of its key a line of JSON or CSV identifies.
// Errors name the line, never the key.
func ReadKeyFile(file io.Reader, withRowIDs bool) (keys KeyFile, err error) {
	text := bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxHeaderBytes)
	start, _ := text.Peek(maxHeaderBytes) // the next read meets the same error
	header := findHeader(string(start))
	switch {
	case header == nil:
		keys.Lines, err = readList(text, withRowIDs)
	case header.mayBeKey():
		keys, err = readListOrCSV(text, header, withRowIDs)
	default:
		keys.Columns = len(header.names)
		keys.Lines, err = readCSV(text, header, withRowIDs)
	}
	if err == nil && len(keys.Lines) == 0 {
		return keys, errors.New("it holds no keys")
	}
	return keys, err
}

// CheckAgainst refuses CSV whose columns do not fit a table's keys. A sort key in
// a column of another name would go unseen, and each line select a whole partition.
func (f KeyFile) CheckAgainst(keys format.Keys) error {
	hasSortKeys := f.Lines[0].SK != nil // in CSV, all lines have one or none has
	switch {
	case f.Columns < 2 || keys.Partition.Name == "":
	case keys.Sort.Name != "" && !hasSortKeys:
		return fmt.Errorf("no column named sk has the sort key %q: name that column sk. "+
			"To select whole partitions, keep only the column pk", keys.Sort.Name)
	case keys.Sort.Name == "" && hasSortKeys:
		return errors.New("the table has no sort key, yet the column sk is filled, if only with NULL: remove that " +
			"column")
	}
	return nil
}

// readListOrCSV prefers the list, in which the first line is a key: to take a key
// for a header would leave its rows out of an erasure, and nobody would be told.
func readListOrCSV(text io.Reader, header *csvHeader, withRowIDs bool) (KeyFile, error) {
	content, err := io.ReadAll(text)
	if err != nil {
		return KeyFile{}, err
	}
	records, csvErr := readCSV(bytes.NewReader(content), header, withRowIDs)
	list, listErr := readList(bytes.NewReader(content), withRowIDs)
	if listErr != nil || errors.Is(csvErr, errRounded) {
		return KeyFile{Lines: records, Columns: len(header.names)}, csvErr
	}
	return KeyFile{Lines: list, MayHaveHeader: true}, nil
}

// readList reads a key from each line that is not blank.
func readList(text io.Reader, withRowIDs bool) ([]Line, error) {
	var lines []Line
	scanner := bufio.NewScanner(text)
	scanner.Buffer(nil, maxLineBytes)
	for n := 1; scanner.Scan(); n++ {
		content := strings.TrimPrefix(scanner.Text(), byteOrderMark) // of a file that was joined to another
		if strings.TrimSpace(content) == "" {
			continue
		}
		key, err := parseKey(content)
		line := Line{Key: key, Number: n}
		if err == nil && withRowIDs && strings.HasPrefix(content, "{") {
			line.RowID, err = parseRowID(content)
		}
		if isStrayHeader(content) {
			err = errors.New("it is a CSV header, which must come first: remove the lines above it")
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", n, err)
		}
		lines = append(lines, line)
	}
	return lines, scanner.Err()
}

// parseKey refuses what would silently select nothing.
func parseKey(line string) (key Key, err error) {
	const asJSON = `if the key really is so, write the line as {"pk":"…"}`
	if !utf8.ValidString(line) || strings.ContainsAny(line, "\x00\r") {
		return key, errors.New("it is not a line of text: save the file as UTF-8, with LF or CRLF line ends")
	}
	if strings.HasPrefix(line, "{") {
		var row struct{ PK, SK *string }
		if json.Unmarshal([]byte(line), &row) != nil || row.PK == nil {
			return key, errors.New(`it is not one JSON object whose "pk" is a string, as find --json prints them`)
		}
		return Key{PK: *row.PK, SK: row.SK}, nil
	}
	fields := strings.Split(line, "\t")
	if len(fields) > 2 {
		return key, errors.New("it has more than one tab: give pk, or pk, a tab and sk")
	}
	for _, field := range fields {
		if field == "" || field != strings.TrimSpace(field) {
			return key, errors.New("a key starts or ends with a space or a tab: remove that, or " + asJSON)
		}
		if strings.HasPrefix(field, `"`) && strings.HasSuffix(field, `"`) {
			return key, errors.New("a key is in quotes: remove them, or " + asJSON +
				". If the file is CSV, its first line must name the column pk")
		}
	}
	key.PK = fields[0]
	if len(fields) == 2 {
		key.SK = &fields[1]
	}
	return key, nil
}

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

// rowColumns is the columns of a key file that identify a row. A nil one is absent or null.
type rowColumns struct {
	DeletedAt      *string `json:"deleted_at"`
	SequenceNumber *string `json:"sequence_number"`
	EventID        *string `json:"event_id"`
}

// parseRowID reads the columns that identify a row from a JSON line.
func parseRowID(line string) (RowID, error) {
	var columns rowColumns
	if json.Unmarshal([]byte(line), &columns) != nil {
		return RowID{},
			errors.New(`"deleted_at", "sequence_number" and "event_id" must be strings, as find --json prints them`)
	}
	return columns.rowID()
}

func (c rowColumns) rowID() (RowID, error) {
	id := RowID{SequenceNumber: c.SequenceNumber, EventID: c.EventID}
	if c.DeletedAt == nil {
		return id, nil
	}
	// Query engines print a timestamp in the later forms.
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateTime + "Z07", time.DateTime + " UTC"} {
		if deletedAt, err := time.Parse(layout, *c.DeletedAt); err == nil {
			id.DeletedAt = &deletedAt
			return id, nil
		}
	}
	return id, errors.New(`"deleted_at" is not a time such as 2026-12-01T09:14:09Z: keep it as find --json prints it`)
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
