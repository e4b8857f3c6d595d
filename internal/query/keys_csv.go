package query

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"ttlarchive/internal/format"
	"ttlarchive/internal/ui"
)

// csvHeader is a line that names the column pk.
type csvHeader struct {
	text      string
	number    int // of the line, from 1
	separator rune
	names     []string // in lower case
}

// findHeader returns the header that a file starts with, or nil.
func findHeader(start string) *csvHeader {
	number := 0
	for line := range strings.Lines(start) {
		number++
		line = strings.TrimRight(line, "\r\n")
		isHint := strings.HasPrefix(line, "sep=") // it tells Excel the separator
		if isHint || strings.Trim(line, " \t,;\"") == "" {
			continue
		}
		header := parseHeader(line)
		if header != nil {
			header.number = number
		}
		return header
	}
	return nil
}

// parseHeader returns nil unless the line names pk.
func parseHeader(line string) *csvHeader {
	if strings.HasPrefix(line, "{") || strings.Contains(line, "\r") || !strings.Contains(strings.ToLower(line), "pk") {
		return nil
	}
	var best *csvHeader
	for _, separator := range "\t,;" { // a tab first: with one column, a comma is part of the key
		records := csv.NewReader(strings.NewReader(line))
		records.Comma = separator
		cells, err := records.Read()
		header := &csvHeader{text: line, separator: separator, names: columnNames(cells)}
		if err == nil && header.has("pk") && (best == nil || len(header.names) > len(best.names)) {
			best = header
		}
	}
	return best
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
	switch {
	case strings.Contains(strings.ToLower(h.text), `"pk"`):
		return false
	case len(h.names) == 1:
		return true
	case h.separator == '\t':
		return len(h.names) == 2 && h.names[0] != "sk"
	}
	return !h.has("sk") && !strings.Contains(h.text, "pk")
}

// isStrayHeader reports whether a line in a list of keys can only be a header, such as one below a title.
func isStrayHeader(line string) bool {
	header := parseHeader(line)
	return header != nil && header.has("sk") && !header.mayBeKey()
}

// readCSV reads the records below the header.
func readCSV(text io.Reader, header *csvHeader, withRowIDs bool) ([]Line, error) {
	for i, name := range header.names {
		if slices.Contains(format.IdentityColumns, name) && slices.Index(header.names, name) != i {
			return nil, fmt.Errorf("line %d: two columns are named %s: remove or rename one", header.number, name)
		}
	}
	records := csv.NewReader(text)
	records.Comma = header.separator
	records.FieldsPerRecord = -1 // spreadsheets add and drop empty cells at the end
	var lines []Line
	for {
		cells, err := records.Read()
		if errors.Is(err, io.EOF) {
			return lines, nil
		}
		if malformed, is := errors.AsType[*csv.ParseError](err); is {
			return nil, fmt.Errorf(`line %d: %w: put the cell in quotes, and write a quote in it as ""`,
				malformed.StartLine, malformed.Err)
		}
		if err != nil {
			return nil, err
		}
		number, _ := records.FieldPos(0)
		// The header comes again in a file that was joined to another.
		if number <= header.number || isBlank(cells) || header.isRepeatedBy(cells) {
			continue
		}
		line, err := header.parseRecord(cells, withRowIDs)
		if err == nil && len(lines) > 0 && (line.SK == nil) != (lines[0].SK == nil) {
			// An empty sk selects a whole partition, which one cleared cell must not do.
			err = errors.New("sk is empty in some lines and not in others: fill it in, or use two files")
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		line.Number = number
		lines = append(lines, line)
	}
}

func (h *csvHeader) isRepeatedBy(cells []string) bool {
	return h.has("sk") && slices.Equal(columnNames(cells), h.names)
}

func isBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

func (h *csvHeader) parseRecord(cells []string, withRowID bool) (Line, error) {
	if len(cells) > len(h.names) && !isBlank(cells[len(h.names):]) {
		return Line{}, fmt.Errorf("it has more cells than the header: put quotes around one that holds %q", h.separator)
	}
	var firstErr error
	column := func(name string) *string {
		i := slices.Index(h.names, name)
		if i < 0 || i >= len(cells) || cells[i] == "" {
			return nil
		}
		firstErr = cmp.Or(firstErr, checkCell(name, cells[i]))
		return new(strings.Clone(ui.ParseKeyCell(cells[i]))) // a cell shares its memory with the whole record
	}
	pk := column("pk")
	if pk == nil {
		return Line{}, errors.New("pk is empty: fill it in, or remove the line")
	}
	line := Line{Key: Key{PK: *pk, SK: column("sk")}}
	if !withRowID {
		return line, firstErr
	}
	columns := rowColumns{
		DeletedAt:      column("deleted_at"),
		SequenceNumber: column("sequence_number"),
		EventID:        column("event_id"),
	}
	var err error
	line.RowID, err = columns.rowID()
	return line, cmp.Or(firstErr, err)
}

var errRounded = errors.New("looks like a number that a spreadsheet has rounded, as in 1.23457E+17")

// checkCell refuses what would silently select nothing, or another item.
func checkCell(name, cell string) error {
	const keep = "if it really is so, put ' before it"
	switch {
	case !utf8.ValidString(cell) || strings.Contains(cell, "\x00"):
		return fmt.Errorf("%s is not text: save the file as CSV in UTF-8", name)
	case ui.LooksRounded(cell):
		return fmt.Errorf("%s %w: import that column from the original file as text, or %s", name, errRounded, keep)
	case cell != strings.TrimSpace(cell) && ui.ParseKeyCell(cell) == cell:
		return fmt.Errorf("%s starts or ends with a space: remove that, or %s", name, keep)
	}
	return nil
}
