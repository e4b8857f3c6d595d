package format

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"unsafe"

	"github.com/parquet-go/parquet-go"

	"ttlarchive/internal/item"
)

// groupWriter encodes one row group after another.
type groupWriter struct {
	columns Columns
	unit    timeUnit
	target  *parquet.ConcurrentRowGroupWriter
	done    chan error // has room for finish's result
	values  []parquet.Value

	blocks   [][]*Row // that wait to be encoded
	rowBytes int      // the memory of all the group's rows, which is more than they take in the file
}

func (g *groupWriter) add(block []*Row) {
	g.blocks = append(g.blocks, block)
	for _, row := range block {
		g.rowBytes += row.Size()
	}
}

// encodeBlocks turns the waiting rows into values, block by block and then column by column.
func (g *groupWriter) encodeBlocks() error {
	for _, block := range g.blocks {
		for position := range g.columns {
			if err := g.writeColumn(block, position); err != nil {
				return err
			}
		}
	}
	clear(g.blocks)
	g.blocks = g.blocks[:0]
	return nil
}

func (g *groupWriter) writeColumn(block []*Row, position int) error {
	if g.hasLongArray(block, position) {
		return g.writeLongArrays(block, position)
	}
	g.values = g.columns[position].appendValues(g.values[:0], block, position)
	if g.columns[position].Type.Kind == Timestamp {
		g.unit.encode(g.values)
	}
	_, err := g.target.ColumnWriters()[position].WriteRowValues(g.values)
	return err
}

// finish encodes and compresses what is left. It may run beside the file's other row groups.
func (g *groupWriter) finish() { g.done <- cmp.Or(g.encodeBlocks(), g.target.Flush()) }

// commit waits for finish, and appends the row group to the file.
func (g *groupWriter) commit() error {
	if err := <-g.done; err != nil {
		return err
	}
	g.rowBytes = 0
	_, err := g.target.Commit()
	return err
}

// Parquet's definition levels, for an optional value and an optional list.
const (
	levelNull    = 0
	levelPresent = 1 // of a list: present, but empty
	levelElement = 3
)

// appendValues appends the rows' values in this column, which is at position.
func (c *Column) appendValues(values []parquet.Value, rows []*Row, position int) []parquet.Value {
	if position >= len(builtins) {
		for _, row := range rows {
			values = c.Type.appendCell(values, &row.Cells[position-len(builtins)], position)
		}
		return values
	}
	b := &builtins[position]
	if b.list != nil {
		null := parquet.Value{}.Level(0, levelNull, position)
		for _, row := range rows {
			if list := *b.list(row); list != nil {
				values = c.Type.appendCell(values, &Cell{valid: true, list: list}, position)
			} else {
				values = append(values, null)
			}
		}
		return values
	}
	// Most values are built-in texts and times: one a row, and no Cell on the way.
	start := len(values)
	values = slices.Grow(values, len(rows))[:start+len(rows)]
	if b.text != nil {
		b.fillTexts(values[start:], rows, position)
	} else {
		b.fillTimes(values[start:], rows, position)
	}
	return values
}

func (b *builtin) fillTexts(values []parquet.Value, rows []*Row, position int) {
	null := parquet.Value{}.Level(0, levelNull, position)
	var last []byte // most rows have the same reason, table and Region, and comparing is cheaper than a new value
	for i, row := range rows {
		text := *b.text(row)
		switch {
		case text == nil:
			values[i] = null
		case last != nil && bytes.Equal(text, last):
			values[i] = values[i-1]
		default:
			values[i] = parquet.ByteArrayValue(text).Level(0, levelPresent, position)
		}
		last = text
	}
}

func (b *builtin) fillTimes(values []parquet.Value, rows []*Row, position int) {
	null := parquet.Value{}.Level(0, levelNull, position)
	for i, row := range rows {
		if t := *b.time(row); t == item.NoTime {
			values[i] = null
		} else {
			values[i] = parquet.Int64Value(int64(t)).Level(0, levelPresent, position)
		}
	}
}

func (t Type) appendCell(values []parquet.Value, cell *Cell, position int) []parquet.Value {
	var value parquet.Value
	switch {
	case !cell.valid:
		return append(values, value.Level(0, levelNull, position))
	case t.Kind == String:
		value = parquet.ByteArrayValue(cell.text)
	case t.Kind == Strings:
		for i := range cell.list {
			values = append(values, cell.element(i, position))
		}
		if len(cell.list) > 0 {
			return values
		}
	case t.Kind == Double:
		value = parquet.DoubleValue(math.Float64frombits(cell.low))
	case t.Kind == Boolean:
		value = parquet.BooleanValue(cell.low == 1)
	case t.Kind == Decimal && t.Precision > maxInt64Precision:
		value = parquet.FixedLenByteArrayValue(cell.text)
	case t.Kind == Decimal && t.Precision <= maxInt32Precision:
		value = parquet.Int32Value(int32(cell.low))
	default:
		value = parquet.Int64Value(int64(cell.low))
	}
	return append(values, value.Level(0, levelPresent, position))
}

// element returns the i-th value of an array in the column at position.
func (c *Cell) element(i, position int) parquet.Value {
	text := unsafe.Slice(unsafe.StringData(c.list[i]), len(c.list[i])) // the column buffer only reads it
	return parquet.ByteArrayValue(text).Level(min(i, 1), levelElement, position)
}
