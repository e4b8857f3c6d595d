package display

import (
	"encoding/binary"
	"io"
	"slices"
	"unicode"
	"unicode/utf8"

	"ttlarchive/internal/format"
	"ttlarchive/internal/ui"
)

// CSV prints a header and a record for each row. Nil fields mean every column.
func CSV(out io.Writer, fields *Fields, declared format.Columns) Writer {
	if fields == nil {
		fields = Columns(format.ColumnNames(declared)...)
	}
	newEncoder := func() *csvEncoder { return &csvEncoder{fields: fields.newReader()} }
	return newBatchWriter(out, newEncoder().header(), func() encoder { return newEncoder().appendRecord })
}

// csvEncoder does its own quoting, since encoding/csv cannot be told to quote a cell.
type csvEncoder struct {
	fields   *fieldReader
	unquoted []byte
}

func (e *csvEncoder) header() []byte {
	var line []byte
	for i, field := range e.fields.list {
		if i > 0 {
			line = append(line, ',')
		}
		start := len(line)
		line = e.quoteFrom(ui.AppendCell(line, []byte(field.name)), start)
	}
	return append(line, '\n')
}

func (e *csvEncoder) appendRecord(line []byte, row *format.Row) ([]byte, error) {
	values, err := e.fields.read(row)
	for i, value := range values {
		if i > 0 {
			line = append(line, ',')
		}
		switch start := len(line); {
		case value.isNull() && len(values) > 1:
		case value.isNull():
			line = e.quoteFrom(line, start)
		case e.fields.list[i].isTime() && value[1] != '-': // it has nothing to escape
			line = append(line, value.text()...)
		case e.fields.list[i].isKey():
			line = e.quoteFrom(ui.AppendKeyCell(line, value.text()), start)
		default:
			line = e.quoteFrom(ui.AppendCell(line, value.text()), start)
		}
	}
	return line, err
}

// quoteFrom puts the last cell of a line in quotes, if it needs them.
func (e *csvEncoder) quoteFrom(line []byte, start int) []byte {
	if !e.needsQuotes(line[start:]) {
		return line
	}
	e.unquoted = append(e.unquoted[:0], line[start:]...)
	return appendQuoted(line[:start], e.unquoted)
}

// endsCell is 1 for the bytes that a reader may take for the end of a cell.
// A spreadsheet may split at a semicolon too, and would run what follows it.
var endsCell = [256]uint8{',': 1, ';': 1, '"': 1, '\n': 1}

func mayEndCell(cell []byte) bool {
	for ; len(cell) >= 4; cell = cell[4:] {
		if endsCell[cell[0]]|endsCell[cell[1]]|endsCell[cell[2]]|endsCell[cell[3]] != 0 {
			return true
		}
	}
	return slices.ContainsFunc(cell, func(c byte) bool { return endsCell[c] != 0 })
}

func (e *csvEncoder) needsQuotes(cell []byte) bool {
	// Without quotes, readers would skip an empty line, and --keys would take the header for a key.
	if len(e.fields.list) == 1 && (len(cell) == 0 || string(cell) == "pk") {
		return true
	}
	if mayEndCell(cell) {
		return true
	}
	first, _ := utf8.DecodeRune(cell)
	return unicode.IsSpace(first) || string(cell) == `\.` // at which PostgreSQL ends its input
}

// doubled is 1 for the byte that is written twice between quotes.
var doubled = [256]uint8{'"': 1}

// appendQuoted has no branch for a quote, as JSON has too many of them to predict.
func appendQuoted(dst, cell []byte) []byte {
	dst = slices.Grow(append(dst, '"'), 2*len(cell)+1)
	end := len(dst)
	dst = dst[:cap(dst)]
	for _, c := range cell {
		binary.LittleEndian.PutUint16(dst[end:end+2], uint16(c)|'"'<<8)
		end += 1 + int(doubled[c])
	}
	return append(dst[:end], '"')
}
