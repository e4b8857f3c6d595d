package format

import (
	"reflect"
	"slices"

	"github.com/parquet-go/parquet-go"
)

// longArrayElements is the most elements of an array that are handed to parquet-go at once.
const longArrayElements = 1024

// hasLongArray reports whether a row has a long array in the column at position.
func (g *groupWriter) hasLongArray(block []*Row, position int) bool {
	if position < len(builtins) || g.columns[position].Type.Kind != Strings {
		return false
	}
	return slices.ContainsFunc(block, func(row *Row) bool {
		return len(row.Cells[position-len(builtins)].list) > longArrayElements
	})
}

// writeLongArrays writes the same pages as WriteRowValues, in less memory.
//
// WriteRowValues must be given whole rows, and each column then keeps 26 bytes for every element of its longest
// array until the file is closed. That is 10 MB a column for the longest list that DynamoDB allows. So this fills
// the column's buffer piece by piece, and drops the buffer once its page is written.
func (g *groupWriter) writeLongArrays(block []*Row, position int) error {
	column := g.target.ColumnWriters()[position]
	if _, err := column.WriteRowValues(nil); err != nil { // makes the buffer, if there is none
		return err
	}
	buffer := bufferField(column, "columnBuffer")
	for _, row := range block {
		if err := g.writeArray(*buffer, &row.Cells[position-len(builtins)], position); err != nil {
			return err
		}
	}
	if _, err := column.WriteRowValues(nil); err != nil { // writes the page, if it is full
		return err
	}
	if (*buffer).Len() == 0 {
		*buffer = nil
		*bufferField(column, "originalColumnBuffer") = nil
	}
	return nil
}

func (g *groupWriter) writeArray(to parquet.ColumnBuffer, cell *Cell, position int) error {
	if len(cell.list) == 0 {
		g.values = Type{Kind: Strings}.appendCell(g.values[:0], cell, position)
		_, err := to.WriteValues(g.values)
		return err
	}
	for start := 0; start < len(cell.list); start += longArrayElements {
		g.values = g.values[:0]
		for i := start; i < min(start+longArrayElements, len(cell.list)); i++ {
			g.values = append(g.values, cell.element(i, position))
		}
		if _, err := to.WriteValues(g.values); err != nil {
			return err
		}
	}
	return nil
}

// bufferField returns a private field of a column writer, since parquet-go has no call that gives or frees a
// column's buffer. The tests of long arrays fail if an upgrade changes these fields.
//
// Giving WriteRowValues an array in pieces is not enough: each column still keeps two bytes of levels for every
// element, and a hundred columns of the longest list then take twice the function's memory.
func bufferField(column *parquet.ColumnWriter, name string) *parquet.ColumnBuffer {
	field := reflect.ValueOf(column).Elem().FieldByName(name)
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Interface().(*parquet.ColumnBuffer)
}
