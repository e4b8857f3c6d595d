package format

import (
	"cmp"
	"encoding/binary"
	"iter"

	"github.com/parquet-go/parquet-go"

	"ttlarchive/internal/item"
)

const (
	pageBytes = 256 << 10
	// fullPageBytes ends a page.
	fullPageBytes = pageBytes * 98 / 100
	// A page with fewer than manyValues is not ended early. Large values need the room to find what they share.
	manyValues = 256
	// bloomBits or more for each key give at most about one false hit in 200 row groups.
	bloomBits = 12
	// lengthBytes come before each string, and before a page's levels.
	lengthBytes = 4
)

// earlyPageBytes ends the pages of the columns in which zstd is faster on less.
var earlyPageBytes = map[string]int{
	"item":     96 << 10, // with the last rows, still one block of zstd, which needs no history
	"event_id": 32 << 10, // it is random, and a longer page has more matches that gain next to nothing
}

// Parquet's definition levels, for an optional value and an optional list.
const (
	levelNull    = 0
	levelPresent = 1 // of a list: present, but empty
	levelElement = 3
)

// columnWriter describes how one column of a file is encoded. It may be used by several goroutines.
//
// Values go from the rows straight into pages of version 1 in the PLAIN encoding, which every reader of Parquet
// understands. parquet-go's own writer would take a parquet.Value for each, and copy it three times. It still
// supplies the types, levels, indexes and headers, and a test compares the two writers' bytes.
type columnWriter struct {
	column   Column
	position int
	leaf     parquet.Type // of a value, or of an array's element
	path     []string
	// The highest levels. A column that does not repeat has no repetition levels.
	maxRepetition, maxDefinition byte
	hasBloomFilter               bool
	earlyPageBytes               int
}

func newColumnWriter(column Column, position int) *columnWriter {
	c := &columnWriter{column: column, position: position, path: []string{column.Name}, maxDefinition: levelPresent}
	c.earlyPageBytes = cmp.Or(earlyPageBytes[column.Name], fullPageBytes)
	leaf := column.Type
	if leaf.Kind == Strings {
		leaf.Kind = String
		c.path = append(c.path, "list", "element")
		c.maxRepetition = 1
		c.maxDefinition = levelElement
	}
	c.leaf = leaf.node(0).Type()
	return c
}

// page is the values of one column in some rows.
type page struct {
	repetitions, definitions []byte // a level for each value, null or not
	values                   []byte // in the PLAIN encoding, but a boolean still takes a byte
	rows                     int64
}

// add appends the rows' values in a column.
func (p *page) add(c *columnWriter, rows []*Row) {
	p.rows += int64(len(rows))
	if c.position >= len(builtins) {
		for _, row := range rows {
			p.addCell(c.column.Type, &row.Cells[c.position-len(builtins)])
		}
		return
	}
	switch b := &builtins[c.position]; {
	case b.text != nil:
		p.addTexts(rows, b.text)
	case b.time != nil:
		p.addTimes(rows, b.time)
	default:
		for _, row := range rows {
			list := *b.list(row)
			p.addArray(list, list != nil)
		}
	}
}

// addNulls appends n definition levels, for the caller to raise.
func (p *page) addNulls(n int) []byte {
	p.definitions = append(p.definitions, make([]byte, n)...)
	return p.definitions[len(p.definitions)-n:]
}

func (p *page) addTexts(rows []*Row, field func(*Row) *[]byte) {
	levels := p.addNulls(len(rows))
	values := p.values
	for i, row := range rows {
		if text := *field(row); text != nil {
			levels[i] = levelPresent
			values = appendWithLength(values, text)
		}
	}
	p.values = values
}

func (p *page) addTimes(rows []*Row, field func(*Row) *item.Time) {
	levels := p.addNulls(len(rows))
	values := p.values
	for i, row := range rows {
		if t := *field(row); t != item.NoTime {
			levels[i] = levelPresent
			values = appendMicros(values, t)
		}
	}
	p.values = values
}

func (p *page) addArray(list []string, valid bool) {
	p.repetitions = append(p.repetitions, 0)
	switch {
	case !valid:
		p.definitions = append(p.definitions, levelNull)
		return
	case len(list) == 0:
		p.definitions = append(p.definitions, levelPresent)
	}
	for i, element := range list {
		if i > 0 {
			p.repetitions = append(p.repetitions, 1)
		}
		p.definitions = append(p.definitions, levelElement)
		p.values = appendWithLength(p.values, element)
	}
}

func (p *page) addCell(t Type, cell *Cell) {
	switch {
	case t.Kind == Strings:
		p.addArray(cell.list, cell.valid)
		return
	case !cell.valid:
		p.definitions = append(p.definitions, levelNull)
		return
	case t.Kind == String:
		p.values = appendWithLength(p.values, cell.text)
	case t.Kind == Timestamp:
		p.values = appendMicros(p.values, item.Time(cell.low))
	case t.Kind == Boolean:
		p.values = append(p.values, byte(cell.low))
	case t.Kind == Decimal && t.Precision > maxInt64Precision:
		p.values = append(p.values, cell.text...)
	case t.Kind == Decimal && t.Precision <= maxInt32Precision:
		p.values = binary.LittleEndian.AppendUint32(p.values, uint32(cell.low))
	default:
		p.values = binary.LittleEndian.AppendUint64(p.values, cell.low)
	}
	p.definitions = append(p.definitions, levelPresent)
}

func appendWithLength[T string | []byte](values []byte, text T) []byte {
	values = binary.LittleEndian.AppendUint32(values, uint32(len(text)))
	return append(values, text...)
}

// appendMicros appends microseconds. The years 1 to 9999 cannot overflow.
func appendMicros(values []byte, t item.Time) []byte {
	return binary.LittleEndian.AppendUint64(values, uint64(t*microsPerMilli))
}

// texts yields the strings of a page that holds strings.
func (p *page) texts() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := p.values; len(rest) > 0; {
			end := lengthBytes + int(binary.LittleEndian.Uint32(rest))
			if !yield(rest[lengthBytes:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

// packBooleans leaves a bit of each value.
func (p *page) packBooleans() {
	for i, value := range p.values {
		p.values[i] = 0
		p.values[i/8] |= value << (i % 8)
	}
	p.values = p.values[:(len(p.values)+7)/8]
}
