package display

import (
	"bufio"
	"io"
	"strings"
	"unicode"

	"ttlarchive/internal/format"
	"ttlarchive/internal/ui"
)

// csvWriter does its own quoting, since encoding/csv cannot be told to quote a cell.
type csvWriter struct {
	out    *bufio.Writer
	fields *Fields
	cells  []string
}

// CSV prints a header and a record for each row. Nil fields mean every column.
func CSV(out io.Writer, fields *Fields, declared format.Columns) Writer {
	if fields == nil {
		fields = Columns(format.ColumnNames(declared)...)
	}
	w := &csvWriter{out: bufio.NewWriterSize(out, bufferBytes), fields: fields}
	for _, field := range fields.list {
		w.cells = append(w.cells, ui.Cell(field.name))
	}
	_ = w.writeCells() // the buffer keeps an error for the next write
	return w
}

func (w *csvWriter) Write(row *format.Row) error {
	values, err := w.fields.read(row)
	if err != nil {
		return err
	}
	for i, value := range values {
		switch {
		case value.isNull():
			w.cells[i] = ""
		case w.fields.list[i].isKey():
			w.cells[i] = ui.KeyCell(string(value.text()))
		default:
			w.cells[i] = ui.Cell(string(value.text()))
		}
	}
	return w.writeCells()
}

func (w *csvWriter) writeCells() error {
	line := w.out.AvailableBuffer()
	for i, cell := range w.cells {
		if i > 0 {
			line = append(line, ',')
		}
		if w.needsQuotes(cell) {
			cell = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
		}
		line = append(line, cell...)
	}
	_, err := w.out.Write(append(line, '\n'))
	return err
}

func (w *csvWriter) needsQuotes(cell string) bool {
	// Without quotes, readers would skip an empty line, and --keys would take the header for a key.
	if len(w.cells) == 1 && (cell == "" || cell == "pk") {
		return true
	}
	// A spreadsheet may split at a semicolon too, and would run what follows it. PostgreSQL ends its input at \.
	return strings.ContainsAny(cell, ",;\"\n") || cell == `\.` || cell != strings.TrimLeftFunc(cell, unicode.IsSpace)
}

func (w *csvWriter) Flush() error { return w.out.Flush() }
func (w *csvWriter) Close() error { return w.out.Flush() }
