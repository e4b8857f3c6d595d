package keyfile

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/ui"
)

// separators are those of CSV, but for the tab.
const separators = ",;|"

// maxTitleLines is how many lines that are not blank may lie above a header.
const maxTitleLines = 10

// csvHeader is a line that names the column of the partition key.
type csvHeader struct {
	text      string
	number    int // of the line, from 1
	separator rune
	written   []string // the names, in lower case
	names     []string // likewise, but with pk and sk for the table's own names
	// twins has the position of a column with the table's own name, where the header has pk or sk too.
	twins map[string]int
	title map[int]string // the lines above, by their numbers
}

// findHeader returns the header that a file starts with, perhaps below a title, or nil.
func findHeader(start string, table format.Keys) *csvHeader {
	title := map[int]string{}
	number := 0
	for line := range strings.Lines(start) {
		number++
		line = strings.TrimRight(line, "\r\n")
		isHint := strings.HasPrefix(line, "sep=") // it tells Excel the separator
		if isHint || strings.Trim(line, " \t\""+separators) == "" {
			continue
		}
		if header := parseHeader(line, table); header != nil {
			header.number = number
			header.title = title
			return header
		}
		if strings.HasPrefix(line, "{") || len(title) == maxTitleLines {
			break
		}
		title[number] = line
	}
	return nil
}

// parseHeader returns nil unless the line names the partition key.
func parseHeader(line string, table format.Keys) *csvHeader {
	lower := strings.ToLower(line)
	hasOwnName := table.Partition.Name != "" && strings.Contains(lower, strings.ToLower(table.Partition.Name))
	if strings.HasPrefix(line, "{") || strings.Contains(line, "\r") || !strings.Contains(lower, "pk") && !hasOwnName {
		return nil
	}
	var best *csvHeader
	for _, separator := range "\t" + separators { // a tab first: with one column, a comma is part of the key
		header := &csvHeader{text: line, separator: separator, twins: map[string]int{}}
		header.written = columnNames(header.split(line))
		header.names = slices.Clone(header.written)
		header.adopt("pk", table.Partition.Name)
		header.adopt("sk", table.Sort.Name)
		if header.has("pk") && (best == nil || len(header.names) > len(best.names)) {
			best = header
		}
	}
	return best
}

// split returns the cells of one line, as far as they can be told apart.
func (h *csvHeader) split(line string) []string {
	records := csv.NewReader(strings.NewReader(trimEnd(line)))
	records.Comma = h.separator
	cells, _ := records.Read()
	return cells
}

// adopt lets the table's own name for a key stand for the column pk or sk.
func (h *csvHeader) adopt(column, attribute string) {
	attribute = strings.ToLower(attribute)
	at := slices.Index(h.written, attribute)
	isBuiltin := slices.Contains(format.ColumnNames(nil), attribute)
	switch {
	case at < 0 || attribute == "" || attribute == "pk" || attribute == "sk":
	case !h.has(column):
		for i, name := range h.written {
			if name == attribute {
				h.names[i] = column
			}
		}
	case !isBuiltin:
		h.twins[column] = at
	}
}

func columnNames(cells []string) []string {
	names := make([]string, len(cells))
	for i, cell := range cells {
		names[i] = strings.ToLower(strings.TrimSpace(strings.Trim(cell, byteOrderMark+` "`)))
	}
	return names
}

func (h *csvHeader) has(name string) bool { return slices.Contains(h.names, name) }

// mayBeKey reports whether the line makes as much sense in a list of keys, as Karachi,PK does.
func (h *csvHeader) mayBeKey() bool {
	isQuoted := strings.Contains(strings.ToLower(h.text), `"`+h.written[slices.Index(h.names, "pk")]+`"`)
	return !isQuoted && !h.has("sk")
}

// isStrayHeader reports whether a line in a list of keys can only be a header.
func isStrayHeader(line string) bool {
	header := parseHeader(line, format.Keys{})
	return header != nil && header.has("sk")
}

// titleKeys returns what the lines above the header would select, in a list or below the header.
func (h *csvHeader) titleKeys() (keys []otherKey) {
	for _, number := range slices.Sorted(maps.Keys(h.title)) {
		text := h.title[number]
		if key, err := parseKey(text); err == nil {
			keys = append(keys, otherKey{convert(key, trimEnd), number, doubtTitle})
		}
		if line, err := h.parseRecord(h.split(text), false); err == nil {
			keys = append(keys, otherKey{convert(line.Key, keyInCell), number, doubtTitle})
		}
	}
	return keys
}

// readCSV reads the records below the header.
func readCSV(text io.Reader, header *csvHeader, withRowIDs bool) (File, error) {
	file := File{Columns: len(header.names), otherKeys: header.titleKeys()}
	if len(header.title) > 0 {
		file.TitleLines = header.number - 1
	}
	for i, name := range header.names {
		if slices.Contains(format.IdentityColumns, name) && slices.Index(header.names, name) != i {
			return file, fmt.Errorf("line %d: two columns are named %s: remove or rename one",
				header.number, header.written[i])
		}
	}
	below := bufio.NewReader(text)
	for range header.number { // a title need not be CSV
		if _, err := below.ReadString('\n'); err != nil && !errors.Is(err, io.EOF) {
			return file, err
		}
	}
	records := csv.NewReader(below)
	records.Comma = header.separator
	records.FieldsPerRecord = -1 // spreadsheets add and drop empty cells at the end
	for {
		cells, err := records.Read()
		if errors.Is(err, io.EOF) {
			return file, nil
		}
		if malformed, is := errors.AsType[*csv.ParseError](err); is {
			return file, fmt.Errorf(`line %d: %w: put the cell in quotes, and write a quote in it as ""`,
				header.number+malformed.StartLine, malformed.Err)
		}
		if err != nil {
			return file, err
		}
		number, _ := records.FieldPos(0)
		number += header.number
		// The header comes again in a file that was joined to another.
		if isBlank(cells) || header.isRepeatedBy(cells) {
			continue
		}
		line, err := header.parseRecord(cells, withRowIDs)
		if err == nil && len(file.Lines) > 0 && (line.SK == nil) != (file.Lines[0].SK == nil) {
			// An empty sk selects a whole partition, which one cleared cell must not do.
			err = errors.New("sk is empty in some lines and not in others: fill it in, or use two files")
		}
		if err != nil {
			return file, fmt.Errorf("line %d: %w", number, err)
		}
		line.Number = number
		written := convert(line.Key, ui.ParseKeyCell)
		line.Key = convert(line.Key, keyInCell)
		file.noteSpaces(line, written)
		file.Lines = append(file.Lines, line)
	}
}

// keyInCell drops the spaces at the end of a cell, unless find --csv has marked them as part of the key.
func keyInCell(cell string) string {
	if key := ui.ParseKeyCell(cell); key != cell {
		return key
	}
	return trimEnd(cell)
}

func (h *csvHeader) isRepeatedBy(cells []string) bool {
	return len(h.names) > 1 && slices.Equal(columnNames(cells), h.written)
}

func isBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

// parseRecord returns a line whose key is still as its cells have it.
func (h *csvHeader) parseRecord(cells []string, withRowID bool) (query.Line, error) {
	if len(cells) > len(h.names) && !isBlank(cells[len(h.names):]) {
		return query.Line{}, fmt.Errorf("it has more cells than the header: put quotes around one that holds %q",
			h.separator)
	}
	var firstErr error
	column := func(name string) *string {
		i := slices.Index(h.names, name)
		if i < 0 || i >= len(cells) || trimEnd(cells[i]) == "" {
			return nil
		}
		firstErr = cmp.Or(firstErr, checkCell(name, cells[i]))
		if twin, has := h.twins[name]; has && twin < len(cells) && differ(cells[i], cells[twin]) {
			firstErr = fmt.Errorf("the columns %s and %s differ, and either could be the key: remove one",
				name, h.written[twin])
		}
		return new(strings.Clone(cells[i])) // a cell shares its memory with the whole record
	}
	rowColumn := func(name string) *string {
		if cell := column(name); cell != nil {
			return new(keyInCell(*cell))
		}
		return nil
	}
	pk := column("pk")
	if pk == nil {
		return query.Line{}, errors.New("pk is empty: fill it in, or remove the line")
	}
	line := query.Line{Key: query.Key{PK: *pk, SK: column("sk")}}
	if !withRowID {
		return line, firstErr
	}
	columns := rowColumns{
		DeletedAt:      rowColumn("deleted_at"),
		SequenceNumber: rowColumn("sequence_number"),
		EventID:        rowColumn("event_id"),
	}
	var err error
	line.RowID, err = columns.rowID()
	return line, cmp.Or(firstErr, err)
}

// differ reports whether the cell of a key and a filled cell of its twin name two keys.
func differ(cell, twin string) bool {
	a := item.NewLiteral(keyInCell(cell))
	b := item.NewLiteral(keyInCell(twin))
	return trimEnd(twin) != "" && a.Text != b.Text && (a.Number == "" || a.Number != b.Number)
}

// checkCell refuses what would silently select nothing, or another item.
func checkCell(name, cell string) error {
	const keep = "if it really is so, put ' before it"
	switch {
	case !utf8.ValidString(cell) || strings.Contains(cell, "\x00"):
		return fmt.Errorf("%s is not text: save the file as CSV in UTF-8", name)
	case ui.LooksRounded(trimEnd(cell)):
		return fmt.Errorf("%s looks like a number that a spreadsheet has rounded, as in 1.23457E+17: "+
			"import that column from the original file as text, or %s", name, keep)
	case trimEnd(cell) != strings.TrimSpace(cell) && ui.ParseKeyCell(cell) == cell:
		return fmt.Errorf("%s has white space around it: remove that, or %s", name, keep)
	}
	return nil
}
