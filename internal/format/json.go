package format

import (
	"encoding/binary"
	"math"
	"math/big"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/item"
)

// builtinMembers holds what comes before the value of each built-in column.
var builtinMembers = func() (members [len(builtins)]string) {
	for position := range builtins {
		members[position] = `,"` + builtins[position].Name + `":` // it needs no escapes
	}
	return members
}()

// AppendJSON appends the row as one JSON object: dt, every column of its
// file, and null for each further column of declared. Derive must have run.
func (r *Row) AppendJSON(dst []byte, declared Columns) []byte {
	dst = append(dst, `{"`+PartitionColumn+`":`...)
	dst = r.Day().appendJSON(dst)
	for position := range builtins {
		b := &builtins[position]
		dst = b.appendJSON(append(dst, builtinMembers[position]...), r)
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
	dst = item.Time(int64(d) * dayMillis).AppendRFC3339(append(dst, '"'))
	return append(dst[:len(dst)-len("T00:00:00Z")], '"')
}

// appendJSON appends the row's value in this column.
func (b *builtin) appendJSON(dst []byte, r *Row) []byte {
	switch {
	case b.time != nil:
		return appendTime(dst, *b.time(r))
	case b.list != nil && *b.list(r) == nil:
		return append(dst, "null"...)
	case b.list != nil:
		return appendStrings(dst, *b.list(r))
	}
	switch text := b.text(r); {
	case *text == nil:
		return append(dst, "null"...)
	case text == &r.Item || text == &r.ItemTypes: // they are JSON already
		return append(dst, *text...)
	default:
		return appendText(dst, *text)
	}
}

func appendTime(dst []byte, t item.Time) []byte {
	if t == item.NoTime {
		return append(dst, "null"...)
	}
	return append(t.AppendRFC3339(append(dst, '"')), '"')
}

// appendText is appendString, and is quicker for the usual text.
func appendText(dst, text []byte) []byte {
	if !isVerbatim(text) {
		return appendString(dst, text)
	}
	return append(append(append(dst, '"'), text...), '"')
}

// isVerbatim reports whether text is ASCII that needs no escape. It tests eight bytes at a time.
func isVerbatim(text []byte) bool {
	const eachByte = 0x0101010101010101
	// Subtracting sets the high bit of a byte that is less than what is taken from it.
	flag := func(word uint64) uint64 {
		quotes, backslashes := word^('"'*eachByte), word^('\\'*eachByte)
		return word | (word - ' '*eachByte) | (quotes - eachByte) | (backslashes - eachByte)
	}
	var flags uint64
	if len(text) < 8 {
		word := uint64('a' * eachByte)
		for _, c := range text {
			word = word<<8 | uint64(c)
		}
		flags = flag(word)
	} else {
		flags = flag(binary.LittleEndian.Uint64(text[len(text)-8:]))
	}
	for ; len(text) > 8; text = text[8:] {
		flags |= flag(binary.LittleEndian.Uint64(text))
	}
	return flags&(0x80*eachByte) == 0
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
		return appendText(dst, cell.text)
	case Bigint:
		return strconv.AppendInt(dst, int64(cell.low), 10)
	case Double:
		return strconv.AppendFloat(dst, math.Float64frombits(cell.low), 'g', -1, 64)
	case Boolean:
		return strconv.AppendBool(dst, cell.low == 1)
	case Timestamp:
		return appendTime(dst, item.Time(cell.low))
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

// ColumnText returns a function that finds a built-in string column in a row. It is nil for any other column.
func ColumnText(name string) func(*Row) *[]byte {
	if position := builtinIndex(name); position >= 0 {
		return builtins[position].text
	}
	return nil
}

// ColumnJSON returns a function that appends one column's value as AppendJSON does, or null if the
// row has no such column. Derive must have run.
func ColumnJSON(name string) func(dst []byte, r *Row) []byte {
	if name == PartitionColumn {
		return func(dst []byte, r *Row) []byte { return r.Day().appendJSON(dst) }
	}
	if position := builtinIndex(name); position >= 0 {
		return builtins[position].appendJSON
	}
	return func(dst []byte, r *Row) []byte {
		if i := r.Layout.Columns.Index(name); i >= 0 {
			return r.Layout.Columns[i].Type.appendJSON(dst, r.Cells[i])
		}
		return append(dst, "null"...)
	}
}
