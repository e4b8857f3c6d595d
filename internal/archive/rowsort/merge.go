package rowsort

import (
	"slices"

	"ttlarchive/internal/format"
)

// A Cursor returns sorted rows one by one, and then nil.
type Cursor func() (*format.Row, error)

type head struct {
	row  *format.Row
	next Cursor
}

// Merge calls use for the rows of all cursors, in order.
func Merge(cursors []Cursor, compare func(a, b *format.Row) int, use func(*format.Row) error) error {
	// The cursors stay sorted by their next row, the least last. They are few,
	// so moving one into place costs less than a heap would.
	var heads []head
	descending := func(h head, row *format.Row) int { return compare(row, h.row) }
	advance := func(next Cursor) error {
		row, err := next()
		if row != nil {
			i, _ := slices.BinarySearchFunc(heads, row, descending)
			heads = slices.Insert(heads, i, head{row: row, next: next})
		}
		return err
	}
	for _, next := range cursors {
		if err := advance(next); err != nil {
			return err
		}
	}
	for len(heads) > 0 {
		least := heads[len(heads)-1]
		heads = heads[:len(heads)-1]
		if err := use(least.row); err != nil {
			return err
		}
		if err := advance(least.next); err != nil {
			return err
		}
	}
	return nil
}
