// Package keyfile reads the file that --keys names: CSV, a list of keys, or the lines of find --json.
package keyfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	json "github.com/go-json-experiment/json/v1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
)

const (
	// maxLineBytes allows for a line of find --json, with its whole item.
	maxLineBytes   = 64 << 20
	maxHeaderBytes = 64 << 10
	byteOrderMark  = "\ufeff"
)

// File is what --keys names.
type File struct {
	Lines []query.Line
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
	query.Key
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
func (f File) Keys() (keys []query.Key) {
	for _, line := range f.Lines {
		keys = append(keys, line.Key)
	}
	return keys
}

// Read reads CSV whose header names pk or the table's partition key, or else
// one key a line: pk, or pk, a tab and sk, or a JSON object with those names, as find
// --json prints. With withRowIDs, it also reads which row of its key a line of JSON or
// CSV identifies. Errors name the line, never the key. CheckReading must follow.
func Read(file io.Reader, table format.Keys, withRowIDs bool) (keys File, err error) {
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
func (f File) checkAgainst(table format.Keys) error {
	withSortKey := slices.IndexFunc(f.Lines, func(line query.Line) bool { return line.SK != nil })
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
func (f File) CheckReading(search func(*query.Selector) (found bool, err error)) error {
	if f.mayBeCSV {
		var asRead query.Selector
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
	var keys []query.Key
	for _, other := range f.otherKeys {
		keys = append(keys, other.Key)
	}
	var others query.Selector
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
func readCSVThatMayBeAList(text io.Reader, header *csvHeader, withRowIDs bool) (File, error) {
	content, err := io.ReadAll(text)
	if err != nil {
		return File{}, err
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
func readList(text io.Reader, withRowIDs bool) (File, error) {
	var file File
	withSeparator := 0
	scanner := bufio.NewScanner(text)
	scanner.Buffer(nil, maxLineBytes)
	for n := 1; scanner.Scan(); n++ {
		content := strings.TrimPrefix(scanner.Text(), byteOrderMark) // of a file that was joined to another
		if strings.TrimSpace(content) == "" {
			continue
		}
		key, err := parseKey(content)
		line := query.Line{Key: key, Number: n}
		isJSON := strings.HasPrefix(content, "{")
		if err == nil && withRowIDs && isJSON {
			line.RowID, err = parseRowID(content)
		}
		if isStrayHeader(content) {
			err = errors.New("it is a CSV header, which must come first: remove the lines above it")
		}
		if err != nil {
			return File{}, fmt.Errorf("line %d: %w", n, err)
		}
		if !isJSON {
			line.Key = convert(key, trimEnd)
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
func convert(k query.Key, f func(string) string) query.Key {
	converted := query.Key{PK: f(k.PK)}
	if k.SK != nil {
		converted.SK = new(f(*k.SK))
	}
	return converted
}

// noteSpaces keeps a key as it was written, if the line has it without the spaces at its end.
func (f *File) noteSpaces(line query.Line, written query.Key) {
	if written.PK != line.PK || written.SK != nil && *written.SK != *line.SK {
		f.otherKeys = append(f.otherKeys, otherKey{written, line.Number, doubtSpace})
	}
}

// parseKey refuses what would silently select nothing.
func parseKey(line string) (key query.Key, err error) {
	if !utf8.ValidString(line) || strings.ContainsAny(line, "\x00\r") {
		return key, errors.New("it is not a line of text: save the file as UTF-8, with one kind of line end")
	}
	if strings.HasPrefix(line, "{") {
		var row struct{ PK, SK *string }
		if json.Unmarshal([]byte(line), &row) != nil || row.PK == nil {
			return key, errors.New(`it is not one JSON object whose "pk" is a string, as find --json prints them`)
		}
		return query.Key{PK: *row.PK, SK: row.SK}, nil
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

// rowColumns is the columns of a key file that identify a row. A nil one is absent or null.
type rowColumns struct {
	DeletedAt      *string `json:"deleted_at"`
	SequenceNumber *string `json:"sequence_number"`
	EventID        *string `json:"event_id"`
}

// parseRowID reads the columns that identify a row from a JSON line.
func parseRowID(line string) (query.RowID, error) {
	var columns rowColumns
	if json.Unmarshal([]byte(line), &columns) != nil {
		return query.RowID{},
			errors.New(`"deleted_at", "sequence_number" and "event_id" must be strings, as find --json prints them`)
	}
	return columns.rowID()
}

func (c rowColumns) rowID() (query.RowID, error) {
	id := query.RowID{SequenceNumber: c.SequenceNumber, EventID: c.EventID}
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
