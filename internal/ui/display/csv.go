package display

import (
	"bufio"
	"encoding/csv"
	"io"

	"ttlarchive/internal/format"
	"ttlarchive/internal/ui"
)

type csvWriter struct {
	out     *bufio.Writer
	records *csv.Writer // shares the buffer of out
	fields  *Fields
	cells   []string
}

// CSV prints a header and a record for each row. Nil fields mean every column.
func CSV(out io.Writer, fields *Fields, declared format.Columns) Writer {
	if fields == nil {
		fields = Columns(format.ColumnNames(declared)...)
	}
	w := &csvWriter{out: bufio.NewWriterSize(out, bufferBytes), fields: fields}
	w.records = csv.NewWriter(w.out)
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
	// Without quotes, readers would skip an empty line, and --keys would take the header for a key.
	if len(w.cells) == 1 && (w.cells[0] == "" || w.cells[0] == "pk") {
		_, err := w.out.WriteString(`"` + w.cells[0] + "\"\n")
		return err
	}
	return w.records.Write(w.cells)
}

func (w *csvWriter) Flush() error {
	w.records.Flush()
	return w.records.Error()
}

func (w *csvWriter) Close() error { return w.Flush() }
