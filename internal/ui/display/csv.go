package display

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/bits"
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
	header := newCSVEncoder(fields).header()
	return newBatchWriter(out, header, func() encoder { return newCSVEncoder(fields).appendRecord })
}

// csvEncoder does its own quoting, since encoding/csv cannot be told to quote a cell.
type csvEncoder struct {
	columns  []csvColumn
	others   *fieldReader // of the columns that are not stored as text
	unquoted []byte
}

type csvColumn struct {
	name          string
	stored        func(*format.Row) *[]byte // the text, if the row holds it as it is
	isKey, isTime bool
}

func newCSVEncoder(fields *Fields) *csvEncoder {
	e := new(csvEncoder)
	others := &Fields{surveyed: fields.surveyed}
	for _, field := range fields.list {
		column := csvColumn{
			name:   field.name,
			stored: format.ColumnText(field.name),
			isKey:  field.isKey(),
			isTime: field.isTime() || field.name == format.PartitionColumn,
		}
		e.columns = append(e.columns, column)
		if column.stored == nil {
			others.list = append(others.list, field)
		}
	}
	e.others = others.newReader()
	return e
}

func (e *csvEncoder) header() []byte {
	var line []byte
	for i, column := range e.columns {
		if i > 0 {
			line = append(line, ',')
		}
		start := len(line)
		line = e.quoteFrom(ui.AppendCell(line, []byte(column.name)), start)
	}
	return append(line, '\n')
}

func (e *csvEncoder) appendRecord(line []byte, row *format.Row) ([]byte, error) {
	others, err := e.others.read(row)
	if err != nil {
		return nil, err
	}
	for i := range e.columns {
		if i > 0 {
			line = append(line, ',')
		}
		column := &e.columns[i]
		var text []byte
		if column.stored != nil {
			text = *column.stored(row)
		} else {
			if !others[0].isNull() {
				text = others[0].text()
			}
			others = others[1:]
		}
		switch start := len(line); {
		case column.isTime && len(text) > 0 && text[0] != '-', len(e.columns) > 1 && isWord(text):
			line = append(line, text...)
		case column.isKey:
			line = e.quoteFrom(ui.AppendKeyCell(line, text), start)
		default:
			line = e.quoteFrom(ui.AppendCell(line, text), start)
		}
	}
	return line, nil
}

// inWord is 1 for the bytes that call for no escape, mark or quotes, in whatever order they come.
var inWord = func() (in [256]uint8) {
	for _, c := range "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz#.:_" {
		in[c] = 1
	}
	return in
}()

// isWord reports whether text can be a cell as it is. Most keys and ids can.
func isWord(text []byte) bool {
	for ; len(text) >= 4; text = text[4:] {
		if inWord[text[0]]&inWord[text[1]]&inWord[text[2]]&inWord[text[3]] == 0 {
			return false
		}
	}
	return !slices.ContainsFunc(text, func(c byte) bool { return inWord[c] == 0 })
}

// quoteFrom puts the last cell of a line in quotes, if it needs them.
func (e *csvEncoder) quoteFrom(line []byte, start int) []byte {
	if !e.needsQuotes(line[start:]) {
		return line
	}
	e.unquoted = append(e.unquoted[:0], line[start:]...)
	return appendQuoted(line[:start], e.unquoted)
}

func (e *csvEncoder) needsQuotes(cell []byte) bool {
	// Without quotes, readers would skip an empty line, and --keys would take the header for a key.
	if len(e.columns) == 1 && (len(cell) == 0 || string(cell) == "pk") {
		return true
	}
	// A spreadsheet may split at a semicolon too, and would run what follows it.
	if slices.ContainsFunc([]byte("\",;\n"), func(c byte) bool { return bytes.IndexByte(cell, c) >= 0 }) {
		return true
	}
	first, _ := utf8.DecodeRune(cell)
	return unicode.IsSpace(first) || string(cell) == `\.` // at which PostgreSQL ends its input
}

// appendQuoted copies eight bytes at a time, as a search for each of JSON's many quotes would cost more.
func appendQuoted(dst, cell []byte) []byte {
	const room = 3 * 8 // for a word of quotes, and one more word after the last of them
	dst = slices.Grow(append(dst, '"'), 2*len(cell)+room)
	for ; len(cell) >= 8; cell = cell[8:] {
		word := binary.LittleEndian.Uint64(cell)
		out := dst[len(dst) : len(dst)+room]
		binary.LittleEndian.PutUint64(out, word)
		added := 0
		for quotes := quotesIn(word); quotes != 0; quotes &= quotes - 1 {
			// The word is written again from the quote on, one place further.
			at := bits.TrailingZeros64(quotes) / 8
			added++
			binary.LittleEndian.PutUint64(out[at+added:], word>>(8*at))
		}
		dst = dst[:len(dst)+8+added]
	}
	for _, c := range cell {
		if c == '"' {
			dst = append(dst, '"')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}

// quotesIn returns the high bit of each byte of a word that is a quote.
func quotesIn(word uint64) uint64 {
	const eachByte = 0x0101010101010101
	const lowBits = 0x7f * eachByte
	differences := word ^ '"'*eachByte
	// Adding carries into the high bit of each byte that has another bit set.
	return ^((differences&lowBits + lowBits) | differences | lowBits)
}
