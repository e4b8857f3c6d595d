package query

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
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
	// TitleLines is how many lines were passed over above the header, unless they are all blank.
	TitleLines int

	// otherKeys are those that the file would select if it were read in another way.
	otherKeys []otherKey
	// mayBeCSV means that most lines of a list have a separator in them.
	mayBeCSV bool
}

// otherKey is a key that a line may mean, and the refusal if the archive has that key.
type otherKey struct {
	Key
	number int // of the line
	doubt  string
}

const (
	asJSON      = `if the key really is so, write the line as {"pk":"…"}`
	doubtHeader = `the archive has this whole line as a key, yet the file seems to be CSV: put the header's names ` +
		`in quotes, or write each key as {"pk":"…"}`
	doubtTitle = "it is above the header, yet the archive has it as a key: move it below the header, or remove it"
	doubtSpace = `a key ends with a space, and the archive has it with that space: remove the space, or write ` +
		`each key as {"pk":"…"}`
)

// Keys returns the key of each line.
func (f KeyFile) Keys() (keys []Key) {
	for _, line := range f.Lines {
		keys = append(keys, line.Key)
	}
	return keys
}

// ReadKeyFile reads CSV whose header names pk or the table's partition key, or else
// one key a line: pk, or pk, a tab and sk, or a JSON object with those names, as find
// --json prints. With withRowIDs, it also reads which row of its key a line of JSON or
// CSV identifies. Errors name the line, never the key. CheckReading must follow.
func ReadKeyFile(file io.Reader, table format.Keys, withRowIDs bool) (keys KeyFile, err error) {
	text, start := plainText(file)
	header := findHeader(start, table)
	switch {
	case header == nil:
		keys, err = readList(text, withRowIDs)
	case header.mayBeKey():
		keys, err = readCSVThatMayBeAList(text, header, withRowIDs)
	default:
		keys, err = readCSV(text, header, withRowIDs)
	}
	if err != nil {
		return keys, err
	}
	return keys, keys.checkAgainst(table)
}

// plainText returns the file in UTF-8, with an LF at the end of each line, and a copy of its start.
func plainText(file io.Reader) (text io.Reader, start string) {
	decoded := bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxHeaderBytes)
	peeked, _ := decoded.Peek(maxHeaderBytes) // the next read meets the same error
	start = string(peeked)
	firstLine, _, _ := strings.Cut(start, "\n")
	if !strings.Contains(strings.TrimRight(firstLine, "\r"), "\r") {
		return decoded, start
	}
	return crToLF{decoded}, strings.ReplaceAll(start, "\r", "\n")
}

// crToLF reads a file whose lines end with CR alone.
type crToLF struct{ io.Reader }

func (r crToLF) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	return n, err
}

// checkAgainst refuses lines that do not fit a table's keys. A sort key in a
// column of another name would go unseen, and each line select a whole partition.
func (f KeyFile) checkAgainst(table format.Keys) error {
	withSortKey := slices.IndexFunc(f.Lines, func(line Line) bool { return line.SK != nil })
	switch {
	case len(f.Lines) == 0:
		return errors.New("it holds no keys")
	case table.Partition.Name == "":
	case table.Sort.Name != "" && f.Columns > 1 && withSortKey < 0:
		return fmt.Errorf("no column has the sort key %q: name that column sk. "+
			"To select whole partitions, keep only the column pk", table.Sort.Name)
	case table.Sort.Name == "" && f.Columns > 1 && withSortKey >= 0:
		return errors.New("the table has no sort key, yet the column sk is filled, if only with NULL: remove that " +
			"column")
	case table.Sort.Name == "" && withSortKey >= 0:
		return fmt.Errorf("line %d: it has a sort key, and the table has none: keep only the partition key, "+
			"or add a header that names its column pk", f.Lines[withSortKey].Number)
	}
	return nil
}

// CheckReading refuses a file that the archive's rows show to have another meaning. It calls
// search only if there is a doubt, to have rows tested until one is selected.
func (f KeyFile) CheckReading(search func(*Selector) (found bool, err error)) error {
	if f.mayBeCSV {
		var asRead Selector
		asRead.Keys(f.Keys())
		found, err := search(&asRead)
		if err != nil {
			return err
		}
		if !found {
			return fmt.Errorf("%w: its lines look like CSV, and no row has one of them as its key: add a header "+
				`that names the key's column pk, or if the keys really are so, write each as {"pk":"…"}`, ErrUnclear)
		}
	}
	if f.otherKeys == nil {
		return nil
	}
	var keys []Key
	for _, other := range f.otherKeys {
		keys = append(keys, other.Key)
	}
	var others Selector
	others.Keys(keys)
	if found, err := search(&others); err != nil || !found {
		return err
	}
	met := f.otherKeys[slices.IndexFunc(keys, others.Met)]
	return fmt.Errorf("%w: line %d: %s", ErrUnclear, met.number, met.doubt)
}

// ErrUnclear is a refusal by CheckReading.
var ErrUnclear = errors.New("it can be read in two ways")

// readCSVThatMayBeAList keeps the list as the other reading: to take a key for a
// header would leave its rows out of an erasure, and nobody would be told.
func readCSVThatMayBeAList(text io.Reader, header *csvHeader, withRowIDs bool) (KeyFile, error) {
	content, err := io.ReadAll(text)
	if err != nil {
		return KeyFile{}, err
	}
	file, err := readCSV(bytes.NewReader(content), header, withRowIDs)
	list, listErr := readList(bytes.NewReader(content), withRowIDs)
	if err != nil || listErr != nil {
		return file, err
	}
	inCSV := map[int]string{}
	for _, line := range file.Lines {
		inCSV[line.Number] = line.PK
	}
	for _, line := range list.Lines {
		if line.PK != inCSV[line.Number] {
			file.otherKeys = append(file.otherKeys, otherKey{line.Key, line.Number, doubtHeader})
		}
	}
	return file, nil
}

// readList reads a key from each line that is not blank.
func readList(text io.Reader, withRowIDs bool) (KeyFile, error) {
	var file KeyFile
	withSeparator := 0
	scanner := bufio.NewScanner(text)
	scanner.Buffer(nil, maxLineBytes)
	for n := 1; scanner.Scan(); n++ {
		content := strings.TrimPrefix(scanner.Text(), byteOrderMark) // of a file that was joined to another
		if strings.TrimSpace(content) == "" {
			continue
		}
		key, err := parseKey(content)
		line := Line{Key: key, Number: n}
		isJSON := strings.HasPrefix(content, "{")
		if err == nil && withRowIDs && isJSON {
			line.RowID, err = parseRowID(content)
		}
		if isStrayHeader(content) {
			err = errors.New("it is a CSV header, which must come first: remove the lines above it")
		}
		if err != nil {
			return KeyFile{}, fmt.Errorf("line %d: %w", n, err)
		}
		if !isJSON {
			line.Key = key.convert(trimEnd)
			file.noteSpaces(line, key)
		}
		if !isJSON && strings.ContainsAny(key.PK, separators) {
			withSeparator++
		}
		file.Lines = append(file.Lines, line)
	}
	file.mayBeCSV = withSeparator > 0 && 2*withSeparator >= len(file.Lines)
	return file, scanner.Err()
}

func trimEnd(text string) string { return strings.TrimRight(text, " \u00a0") }

// convert applies a function to both parts of a key.
func (k Key) convert(f func(string) string) Key {
	converted := Key{PK: f(k.PK)}
	if k.SK != nil {
		converted.SK = new(f(*k.SK))
	}
	return converted
}

// noteSpaces keeps a key as it was written, if the line has it without the spaces at its end.
func (f *KeyFile) noteSpaces(line Line, written Key) {
	if written.PK != line.PK || written.SK != nil && *written.SK != *line.SK {
		f.otherKeys = append(f.otherKeys, otherKey{written, line.Number, doubtSpace})
	}
}

// parseKey refuses what would silently select nothing.
func parseKey(line string) (key Key, err error) {
	if !utf8.ValidString(line) || strings.ContainsAny(line, "\x00\r") {
		return key, errors.New("it is not a line of text: save the file as UTF-8, with one kind of line end")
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
		field = trimEnd(field)
		if field == "" || field != strings.TrimSpace(field) {
			return key, errors.New("a key is empty, or has white space around it: remove that, or " + asJSON)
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
