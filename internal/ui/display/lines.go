package display

import (
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/ui"
)

// Text prints fields between tabs. Nil fields mean the time of deletion, the reason, the keys and the item.
func Text(out io.Writer, fields *Fields) Writer {
	return newBatchWriter(out, nil, func() encoder {
		if fields == nil {
			return appendSummary
		}
		return fields.newReader().appendText
	})
}

func (f *fieldReader) appendText(line []byte, row *format.Row) ([]byte, error) {
	values, err := f.read(row)
	for i, value := range values {
		if i > 0 {
			line = append(line, '\t')
		}
		line = value.appendPrintable(line)
	}
	return line, err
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
	return newBatchWriter(out, nil, func() encoder {
		if fields != nil {
			return printable(fields.newReader().appendJSON)
		}
		var d deriver
		return printable(func(line []byte, row *format.Row) ([]byte, error) {
			row, err := d.derive(row)
			if err != nil {
				return nil, err
			}
			return row.AppendJSON(line, declared), nil
		})
	})
}

func (f *fieldReader) appendJSON(line []byte, row *format.Row) ([]byte, error) {
	values, err := f.read(row)
	line = append(line, '{')
	for i, value := range values {
		if i > 0 {
			line = append(line, ',')
		}
		line, _ = jsontext.AppendQuote(line, f.list[i].name) // a path is valid UTF-8
		line = append(line, ':')
		line = append(line, value...)
	}
	return append(line, '}'), err
}

// DynamoDB prints {"Item":…} with DynamoDB's types. Every row must have an item.
func DynamoDB(out io.Writer) Writer {
	return newBatchWriter(out, nil, func() encoder {
		var image item.Item
		return printable(func(line []byte, row *format.Row) ([]byte, error) {
			if err := image.DecodePlain(row.Item, row.ItemTypes); err != nil {
				return nil, err
			}
			line = append(line, `{"Item":`...)
			line = image.Root().AppendDynamoDB(line)
			return append(line, '}'), nil
		})
	})
}

// printable escapes in the JSON of encode what would control a terminal.
func printable(encode encoder) encoder {
	var raw []byte
	return func(dst []byte, row *format.Row) ([]byte, error) {
		start := len(dst)
		dst, err := encode(dst, row)
		if err != nil || ui.IsPlain(dst[start:]) {
			return dst, err
		}
		raw = append(raw[:0], dst[start:]...)
		return ui.AppendPrintable(dst[:start], raw, '\t'), nil
	}
}
