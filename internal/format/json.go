package format

import (
	"math"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/item"
)

// AppendJSON appends the row as one JSON object: dt, every column of its
// file, and null for each further column of declared. Derive must have run.
func (r *Row) AppendJSON(dst []byte, declared Columns) []byte {
	dst = append(dst, `{"`+PartitionColumn+`":`...)
	dst = r.Day().appendJSON(dst)
	for position := range builtins {
		b := &builtins[position]
		dst = append(dst, ',', '"')
		dst = append(dst, b.Name...) // it needs no escapes
		dst = append(dst, '"', ':')
		dst = b.appendJSON(dst, r)
	}
	for i, column := range r.Layout.Columns {
		dst = column.Type.appendJSON(appendName(dst, column.Name), r.Cells[i])
	}
	for _, column := range declared {
		if r.Layout.Columns.Index(column.Name) < 0 {
			dst = append(appendName(dst, column.Name), "null"...)
		}
	}
	return append(dst, '}')
}

func (d Day) appendJSON(dst []byte) []byte {
	dst = d.Start().AppendFormat(append(dst, '"'), time.RFC3339) // the only layout that has a fast path
	return append(dst[:len(dst)-len("T00:00:00Z")], '"')
}

// appendJSON appends the row's value in this column.
func (b *builtin) appendJSON(dst []byte, r *Row) []byte {
	if b.text == nil {
		return b.Type.appendJSON(dst, b.cell(r))
	}
	switch text := b.text(r); {
	case *text == nil:
		return append(dst, "null"...)
	case text == &r.Item || text == &r.ItemTypes: // they are JSON already
		return append(dst, *text...)
	default:
		return appendString(dst, *text)
	}
}

func appendName(dst []byte, name string) []byte {
	return append(appendString(append(dst, ','), name), ':')
}

func appendString[Bytes []byte | string](dst []byte, text Bytes) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // only valid UTF-8 is ever stored
	return dst
}

func appendStrings(dst []byte, list []string) []byte {
	dst = append(dst, '[')
	for i, element := range list {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendString(dst, element)
	}
	return append(dst, ']')
}

func (t Type) appendJSON(dst []byte, cell Cell) []byte {
	if !cell.valid {
		return append(dst, "null"...)
	}
	switch t.Kind {
	case String:
		return appendString(dst, cell.text)
	case Bigint:
		return strconv.AppendInt(dst, int64(cell.low), 10)
	case Double:
		return strconv.AppendFloat(dst, math.Float64frombits(cell.low), 'g', -1, 64)
	case Boolean:
		return strconv.AppendBool(dst, cell.low == 1)
	case Timestamp:
		return append(item.Time(cell.low).AppendRFC3339(append(dst, '"')), '"')
	case Strings:
		return appendStrings(dst, cell.list)
	default:
		unscaled := big.NewInt(int64(cell.low))
		if cell.text != nil {
			unscaled.SetBytes(cell.text)
			if cell.text[0] >= 0x80 {
				unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), 128))
			}
		}
		power := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(t.Scale)), nil)
		return append(dst, new(big.Rat).SetFrac(unscaled, power).FloatString(t.Scale)...)
	}
}

// ColumnNames lists what AppendJSON names, in a row that has the declared columns.
func ColumnNames(declared Columns) []string {
	names := []string{PartitionColumn}
	for position := range builtins {
		names = append(names, builtins[position].Name)
	}
	for _, column := range declared {
		names = append(names, column.Name)
	}
	return names
}

// AppendColumnJSON appends one column's value as AppendJSON does, or null if the
// row has no such column. Derive must have run.
func (r *Row) AppendColumnJSON(dst []byte, name string) []byte {
	if name == PartitionColumn {
		return r.Day().appendJSON(dst)
	}
	if position := slices.IndexFunc(builtins[:], func(b builtin) bool { return b.Name == name }); position >= 0 {
		return builtins[position].appendJSON(dst, r)
	}
	if i := r.Layout.Columns.Index(name); i >= 0 {
		return r.Layout.Columns[i].Type.appendJSON(dst, r.Cells[i])
	}
	return append(dst, "null"...)
}
