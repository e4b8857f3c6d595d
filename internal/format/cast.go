package format

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"sync"

	"ttlarchive/internal/item"
)

// Cell is a row's value in one column. The zero Cell is null.
type Cell struct {
	text  []byte   // a string, or the 16 bytes of a wide decimal
	list  []string // an array
	low   uint64   // the bits of any other type
	valid bool
	// A cell that is shared uses the text and list of the cell at index owner, earlier in its row.
	shared bool
	owner  int32
}

// sharedCellBytes is the length from which string columns of the same attribute share one copy of it.
// Array columns always do.
const sharedCellBytes = 256

func (c *Cell) size() int {
	size := len(c.text)
	for _, element := range c.list {
		size += len(element) + 16
	}
	return size
}

// Derive fills in a new row's typed columns and cast errors from its image. The
// cells reuse the memory of row.Cells, and may point into the image.
func (r *Row) Derive(image item.Value) {
	r.CastErrors = nil
	r.fillCells(image)
}

// Rederive gives a stored row the cells that it was stored with, and fills any
// column that Layout has gained. It decodes the item into image if need be.
//
// A stored cast error stands, even if this build could cast the value: queries
// read null there. To cast every value anew, clear CastErrors first.
func (r *Row) Rederive(image *item.Item) (err error) {
	image.Reset()
	if len(r.Layout.Columns) > 0 {
		err = image.DecodePlain(r.Item, r.ItemTypes)
	}
	r.fillCells(image.Root())
	return err
}

// fillCells casts the value of each typed column that has no cast error yet.
func (r *Row) fillCells(image item.Value) {
	r.Cells = slices.Grow(r.Cells[:0], len(r.Layout.Columns))
	failedBefore := r.CastErrors
	r.CastErrors = slices.Clip(r.CastErrors) // a clone of the row may share the list
	shareable := make([]int, 0, 8)           // indexes of the cells so far
	values := caster{image: image}
	for i := range r.Layout.Columns {
		column := &r.Layout.Columns[i]
		if slices.Contains(failedBefore, column.Name) {
			r.Cells = append(r.Cells, Cell{})
			continue
		}
		if owner := r.findOwner(column, shareable); owner >= 0 {
			cell := r.Cells[owner]
			cell.shared = true
			cell.owner = int32(owner)
			r.Cells = append(r.Cells, cell)
			continue
		}
		cell, fits := values.cast(column)
		if !fits {
			cell = Cell{}
			r.CastErrors = append(r.CastErrors, column.Name)
		}
		if len(cell.text) >= sharedCellBytes || len(cell.list) > 0 {
			shareable = append(shareable, i)
		}
		r.Cells = append(r.Cells, cell)
	}
	values.release()
}

// findOwner returns the first of the candidate columns that has the same type and path as column, or -1.
func (r *Row) findOwner(column *Column, candidates []int) int {
	for _, i := range candidates {
		other := &r.Layout.Columns[i]
		if other.Type == column.Type && other.Deep == column.Deep && other.Path.String() == column.Path.String() {
			return i
		}
	}
	return -1
}

// Fits reports whether a column of this type holds the value without error.
func (t Type) Fits(value item.Value) bool {
	_, fits := t.cast(value)
	return fits
}

// maxInt64Precision is the widest decimal that Parquet keeps in an integer.
const maxInt64Precision = 18

func (t Type) cast(value item.Value) (cell Cell, fits bool) {
	kind := value.Type()
	if kind == item.Absent || kind == item.NULL {
		return Cell{}, true
	}
	cell.valid = true
	switch t.Kind {
	case String:
		cell.text = value.Text()
		return cell, hasText(kind)
	case Boolean:
		if kind == item.BOOL && string(value.Text()) == "true" {
			cell.low = 1
		}
		return cell, kind == item.BOOL
	case Timestamp:
		at := CastTime(value)
		cell.low = uint64(at)
		return cell, at != item.NoTime
	case Strings:
		return castArray(value)
	default:
		return t.castNumber(value)
	}
}

func castArray(value item.Value) (cell Cell, fits bool) {
	if kind := value.Type(); kind != item.L && !kind.IsSet() {
		return Cell{}, false
	}
	count := 0
	for member := range value.Members() {
		if !hasText(member.Type()) {
			return Cell{}, false
		}
		count++
	}
	list := make([]string, 0, count)
	for member := range value.Members() {
		list = append(list, string(member.Text()))
	}
	return Cell{valid: true, list: list}, true
}

func hasText(kind item.Type) bool { return kind.IsKey() || kind == item.BOOL }

func (t Type) castNumber(value item.Value) (cell Cell, fits bool) {
	n, isNumber := value.Number()
	if !isNumber {
		return Cell{}, false
	}
	switch t.Kind {
	case Double:
		f, err := strconv.ParseFloat(string(value.Text()), 64)
		return Cell{valid: true, low: math.Float64bits(f)}, err == nil
	case Bigint:
		i, ok := n.Int64(0)
		return Cell{valid: true, low: uint64(i)}, ok && n.Scale() == 0
	default:
		high, low, _ := n.Int128(t.Scale) // in range if the digits fit
		cell = Cell{valid: true, low: low}
		if t.Precision > maxInt64Precision {
			cell.text = binary.BigEndian.AppendUint64(make([]byte, 0, 16), uint64(high))
			cell.text = binary.BigEndian.AppendUint64(cell.text, low)
		}
		return cell, n.Scale() <= t.Scale && n.Whole() <= t.Precision-t.Scale
	}
}

// CastTime reads an epoch or ISO 8601, rounded down to the millisecond. It
// returns NoTime for anything else.
func CastTime(value item.Value) item.Time {
	if value.Type() == item.S {
		at, _ := item.ParseISO8601(string(value.Text()))
		return at
	}
	n, isNumber := value.Number()
	if !isNumber {
		return item.NoTime
	}
	return CastEpoch(n)
}

// LooseTime is CastTime for a time that an expiry is to go by. It also takes an epoch that was written as text,
// and takes none of the year 9999, which applications write for "never".
func LooseTime(value item.Value) item.Time {
	const year9999 = 253370764800_000
	const epochDigits = 9 // fewer in a string are rather a date, such as 20240131
	n, isNumber := value.Number()
	if value.Type() == item.S {
		n, isNumber = item.ParseNumber(value.Text())
	}
	switch {
	case !isNumber:
		return CastTime(value)
	case value.Type() == item.S && n.Whole() < epochDigits:
		return item.NoTime
	case n.Epoch(item.Seconds) >= year9999: // as milliseconds it would lie in 1978
		return item.NoTime
	}
	return CastEpoch(n)
}

// CastEpoch reads an epoch in the unit that its size shows.
func CastEpoch(n item.Number) item.Time {
	switch digits := n.Whole(); {
	case digits <= 14:
		return n.Epoch(n.EpochUnit())
	case digits <= 17:
		// Stored files hold 15 digits as milliseconds, up to the year 9999.
		if at := n.Epoch(item.Milliseconds); at != item.NoTime {
			return at
		}
		return n.Epoch(item.Microseconds)
	case digits <= 19:
		return n.Epoch(item.Nanoseconds)
	}
	return item.NoTime
}

// Shallow returns the column as files from before Deep describe it.
func (c Column) Shallow() Column {
	c.Deep = false
	return c
}

// DiffersFromShallow reports whether the column has a value or a cast error for an item, where Shallow has null.
func (c Column) DiffersFromShallow(image item.Value) bool {
	if _, further := image.Locate(c.Path); !further {
		return false
	}
	values := caster{image: image}
	defer values.release()
	cell, fits := values.cast(&c)
	return cell.valid || !fits
}

var walkers = sync.Pool{New: func() any { return new(item.Walker) }}

// caster casts the values of one item. It takes a Walker only if a path needs one.
type caster struct {
	image  item.Value
	walker *item.Walker
}

func (c *caster) cast(column *Column) (cell Cell, fits bool) {
	value, further := c.image.Locate(column.Path)
	if further && column.Deep {
		return c.castDeep(column)
	}
	return column.Type.cast(value)
}

// castDeep casts what a path reaches through a * or a JSON string.
func (c *caster) castDeep(column *Column) (Cell, bool) {
	if c.walker == nil {
		c.walker, _ = walkers.Get().(*item.Walker)
	}
	var only Cell
	onlyFits := true
	var elements []string
	elementsFit := true
	visits := 0
	spread := c.walker.Walk(c.image, column.Path, func(found item.Found) {
		visits++
		if visits == 1 {
			only, onlyFits = column.Type.cast(found.Value)
		}
		switch kind := found.Type(); {
		case kind == item.NULL || column.Type.Kind != Strings:
		case hasText(kind):
			elements = append(elements, string(found.Text()))
		default:
			elementsFit = false
		}
	})
	if spread {
		return Cell{valid: true, list: elements}, elementsFit && column.Type.Kind == Strings
	}
	only.text = bytes.Clone(only.text) // or the cell would keep the whole decoded string alive
	return only, onlyFits
}

func (c *caster) release() {
	if c.walker != nil {
		c.walker.Reset()
		walkers.Put(c.walker)
	}
}
