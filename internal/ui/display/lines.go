package display

import (
	"bufio"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/ui"
)

const bufferBytes = 64 << 10

// Writer prints rows in one format.
type Writer interface {
	Write(row *format.Row) error
	// Flush shows the rows so far, as the next may be long in coming.
	Flush() error
	// Close ends the output. It does not close the stream below.
	Close() error
}

// lines prints what encode appends for each row, and a line feed.
type lines struct {
	out    *bufio.Writer
	encode func(dst []byte, row *format.Row) ([]byte, error)
	line   []byte
}

func newLines(out io.Writer, encode func([]byte, *format.Row) ([]byte, error)) *lines {
	return &lines{out: bufio.NewWriterSize(out, bufferBytes), encode: encode}
}

func (l *lines) Write(row *format.Row) (err error) {
	l.line, err = l.encode(l.line[:0], row)
	if err != nil {
		return err
	}
	printable := ui.AppendPrintable(l.out.AvailableBuffer(), l.line, '\t')
	_, err = l.out.Write(append(printable, '\n'))
	return err
}

func (l *lines) Flush() error { return l.out.Flush() }
func (l *lines) Close() error { return l.out.Flush() }

// Text prints fields between tabs. Nil fields mean the time of deletion, the reason, the keys and the item.
func Text(out io.Writer, fields *Fields) Writer {
	if fields == nil {
		return newLines(out, appendSummary)
	}
	return newLines(out, func(line []byte, row *format.Row) ([]byte, error) {
		values, err := fields.read(row)
		for i, value := range values {
			if i > 0 {
				line = append(line, '\t')
			}
			line = value.appendPrintable(line)
		}
		return line, err
	})
}

func appendSummary(line []byte, row *format.Row) ([]byte, error) {
	if row.DeletedAt == item.NoTime {
		line = append(line, '-')
	} else {
		line = row.DeletedAt.AppendRFC3339(line)
	}
	line = appendAfterTab(line, row.Reason)
	line = appendAfterTab(line, row.PK)
	if row.SK != nil {
		line = appendAfterTab(line, row.SK)
	}
	return appendAfterTab(line, row.Item), nil
}

func appendAfterTab(line, text []byte) []byte {
	if text == nil {
		return append(line, "\t-"...)
	}
	return ui.AppendPrintable(append(line, '\t'), text, ui.NoneAllowed)
}

// JSON prints an object a line. Nil fields mean every column.
func JSON(out io.Writer, fields *Fields, declared format.Columns) Writer {
	if fields == nil {
		var image item.Item
		return newLines(out, func(line []byte, row *format.Row) ([]byte, error) {
			if err := row.Rederive(&image); err != nil {
				return nil, err
			}
			return row.AppendJSON(line, declared), nil
		})
	}
	return newLines(out, func(line []byte, row *format.Row) ([]byte, error) {
		values, err := fields.read(row)
		line = append(line, '{')
		for i, value := range values {
			if i > 0 {
				line = append(line, ',')
			}
			line, _ = jsontext.AppendQuote(line, fields.list[i].name) // a path is valid UTF-8
			line = append(line, ':')
			line = append(line, value...)
		}
		return append(line, '}'), err
	})
}

// DynamoDB prints {"Item":…} with DynamoDB's types. Every row must have an item.
func DynamoDB(out io.Writer) Writer {
	var image item.Item
	return newLines(out, func(line []byte, row *format.Row) ([]byte, error) {
		if err := image.DecodePlain(row.Item, row.ItemTypes); err != nil {
			return nil, err
		}
		line = append(line, `{"Item":`...)
		line = image.Root().AppendDynamoDB(line)
		return append(line, '}'), nil
	})
}
