package archive

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"slices"

	"ttlarchive/internal/archive/rowsort"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// Order is an order of rows.
type Order string

const (
	// ByDay is the order of Find: by day, and then by identity.
	ByDay Order = ""
	// ByKey orders keys as DynamoDB does, and the rows of one key by time.
	ByKey Order = "key"
	// ByTime is by format.Row.Time, and then ByKey.
	ByTime Order = "time"
)

// Search calls use for the rows that a query selects.
type Search func(ctx context.Context, q *Query, use func(*format.Row) error) error

// Sorted returns Find, or Latest, with the rows in an order. Its memory is bounded.
func (a *Archive) Sorted(order Order, latest bool) Search {
	search := a.Find
	if latest {
		search = a.latestByDay
	}
	if order == ByDay {
		return search
	}
	// The search goes from day to day, so by time each day can be shown before the next is read.
	eachDay := order == ByTime
	compare := order.compare
	newSorter := func() *rowsort.Sorter {
		return rowsort.New(rowsort.Order{Compare: compare, AppendKey: order.appendKey}, a.Limits.SortBytes)
	}
	return func(ctx context.Context, q *Query, use func(*format.Row) error) error {
		sorter := newSorter()
		defer func() { sorter.Close() }()
		show := func() error {
			return rowsort.Merge(sorter.Cursors(), compare, func(row *format.Row) error {
				if err := ctx.Err(); err != nil {
					return err
				}
				return use(row)
			})
		}
		var day format.Day
		first := leaders{count: q.First}
		err := search(ctx, q, func(row *format.Row) error {
			if order == ByKey && !first.admit(row) {
				return nil
			}
			if eachDay && row.Day() != day {
				if err := show(); err != nil {
					return err
				}
				sorter.Close()
				sorter = newSorter()
				day = row.Day()
			}
			return sorter.Add([]*format.Row{row})
		})
		if err != nil {
			return err
		}
		return show()
	}
}

// maxLeaders bounds the memory of leaders, whose keys can have some kilobytes each.
const maxLeaders = 10_000

// leaders spares a sort by key the rows that cannot be among the first few.
type leaders struct {
	count int64         // of the rows that are wanted, or 0 for all
	rows  []*format.Row // without their items
	last  *format.Row   // of count rows that have been admitted, once there are enough
}

// admit reports whether a row may be among the first.
func (l *leaders) admit(row *format.Row) bool {
	if l.count == 0 || l.count > maxLeaders {
		return true
	}
	if l.last != nil && ByKey.compare(row, l.last) > 0 {
		return false
	}
	small := *row
	small.Item, small.ItemTypes = nil, nil
	l.rows = append(l.rows, small.Clone())
	if int64(len(l.rows)) == 2*l.count {
		slices.SortFunc(l.rows, ByKey.compare)
		l.rows = l.rows[:l.count]
		l.last = l.rows[l.count-1]
	}
	return true
}

// appendKey appends the start of what compare looks at.
func (o Order) appendKey(dst []byte, row *format.Row) []byte {
	if o == ByTime {
		return rowsort.AppendInt(dst, int64(row.Time())) // a sorter has the rows of one day
	}
	dst = appendKeyValue(dst, row.PK, row.Layout.Keys.Partition.Type)
	dst = appendKeyValue(dst, row.SK, row.Layout.Keys.Sort.Type)
	return rowsort.AppendInt(dst, int64(row.Time()))
}

// appendKeyValue appends bytes that are in the order of compareKey.
func appendKeyValue(dst, value []byte, keyType item.Type) []byte {
	var room [64]byte
	ordered := room[:0]
	switch {
	case value == nil:
	case keyType == item.N:
		number, _ := item.ParseNumber(value)
		ordered = number.AppendOrdered(ordered)
	case keyType == item.B:
		ordered, _ = base64.StdEncoding.AppendDecode(ordered, value)
	default:
		ordered = value
	}
	return rowsort.AppendText(append(dst, byte(keyType)), ordered)
}

// compare orders rows by key, or those of one day by time.
func (o Order) compare(a, b *format.Row) int {
	if o == ByTime && a.Time() != b.Time() {
		return cmp.Compare(a.Time(), b.Time())
	}
	if c := compareKey(a.PK, b.PK, a.Layout.Keys.Partition.Type, b.Layout.Keys.Partition.Type); c != 0 {
		return c
	}
	if c := compareKey(a.SK, b.SK, a.Layout.Keys.Sort.Type, b.Layout.Keys.Sort.Type); c != 0 {
		return c
	}
	return cmp.Or(cmp.Compare(a.Time(), b.Time()), format.Compare(a, b))
}

// compareKey orders Numbers by value, and strings and binaries by their bytes.
func compareKey(a, b []byte, aType, bType item.Type) int {
	switch {
	case aType != bType: // the rows are from different tables
		return cmp.Compare(aType, bType)
	case aType == item.S || bytes.Equal(a, b) || a == nil || b == nil:
		return bytes.Compare(a, b)
	case aType == item.N:
		x, _ := item.ParseNumber(a) // a key is checked before it is stored
		y, _ := item.ParseNumber(b)
		return x.Compare(y)
	case aType == item.B:
		x, _ := base64.StdEncoding.AppendDecode(nil, a)
		y, _ := base64.StdEncoding.AppendDecode(nil, b)
		return bytes.Compare(x, y)
	}
	return bytes.Compare(a, b)
}
