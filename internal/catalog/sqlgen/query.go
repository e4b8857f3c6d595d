// Package sqlgen writes a selection of rows as SQL for Athena or DuckDB: the statement
// of find --sql, and the view of schema --view. Both read the view that package catalog defines.
//
// A statement gives the rows that package query would select, and compares numbers with all their
// digits. What SQL cannot say exactly is refused with an error, and never approximated. The package
// only builds text, and quotes all that comes from a user.
package sqlgen

import (
	"fmt"
	"strings"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// MaxQueryBytes is the length of the longest statement that Athena accepts.
const MaxQueryBytes = 262_144

// rowTime is format.Row.Time.
const rowTime = "coalesce(deleted_at, expires_at)"

// Target is where a statement will run.
type Target struct {
	Dialect catalog.Dialect // Athena's by default
	Names   catalog.Names
	Layout  format.Layout
}

func (t Target) writer() *sqlWriter {
	return &sqlWriter{duckDB: t.Dialect == catalog.DialectDuckDB, keys: t.Layout.Keys}
}

// qualify puts the database before the name of a view.
func (t Target) qualify(view string) string {
	if t.Names.Database == "" || t.Dialect == catalog.DialectDuckDB {
		return view
	}
	return catalog.Identifier(t.Names.Database) + "." + view
}

// Query is what find was asked.
type Query struct {
	Selector      *query.Selector
	Order         archive.Order
	Latest, Count bool
	Limit         int64 // or 0 for all
}

// SQL returns a statement on the view that gives the same rows as find, in the
// same order. An error names the part of the selection that SQL cannot say.
func (q *Query) SQL(target Target) (string, error) {
	w := target.writer()
	from := w.source(target.qualify(target.Names.View()), q.Selector)
	if w.refusal != nil {
		return "", w.refusal
	}
	columns := "*"
	if q.Latest || w.readsItem { // each adds a column of its own
		columns = catalog.ColumnList(target.Layout.Columns)
	}
	if q.Latest {
		from = latestRows(from)
	}
	count := "count(*)"
	limit := ""
	if q.Limit > 0 {
		count = fmt.Sprintf("least(count(*), %d)", q.Limit)
		limit = fmt.Sprint("\nLIMIT ", q.Limit)
	}
	if q.Count {
		return "SELECT " + count + " AS count\nFROM " + from, nil
	}
	return "SELECT " + columns + "\nFROM " + from + "\nORDER BY " + orderBy(q.Order, target.Layout.Keys) + limit, nil
}

// latestRows narrows a FROM clause to each key's latest row. It keeps every row that has no key.
func latestRows(from string) string {
	const direction = "DESC NULLS LAST"
	ranked := "SELECT *, row_number() OVER (PARTITION BY pk, sk ORDER BY " + rowTime + " " + direction + ",\n  " +
		identityOrder(direction) + ") AS archive_recency\nFROM " + from
	indented := strings.ReplaceAll(ranked, "\n", "\n  ")
	return "(\n  " + indented + "\n) ranked\nWHERE archive_recency = 1 OR pk IS NULL"
}

func orderBy(order archive.Order, keys format.Keys) string {
	const byTime = rowTime + " NULLS FIRST"
	byKey := keyOrder("pk", keys.Partition.Type) + ", " + keyOrder("sk", keys.Sort.Type)
	var first string
	switch order {
	case archive.ByKey:
		first = byKey + ", " + byTime
	case archive.ByTime:
		first = "dt, " + byTime + ", " + byKey
	default:
		first = "dt, pk NULLS FIRST, sk NULLS FIRST"
	}
	return first + ",\n  " + identityOrder("NULLS FIRST")
}

// keyOrder orders Numbers by value, and strings and binaries by their bytes.
func keyOrder(column string, kind item.Type) string {
	switch kind {
	case item.N:
		// Plain decimals with as many digits before the point order as text, and the negative ones in reverse.
		negative := startsWith(column, "-")
		return fmt.Sprintf("length(split_part(%[1]s, '.', 1)) * %[2]s NULLS FIRST,\n  %[3]s DESC, %[1]s",
			column, when(negative, "-1", "1"), when(negative, column))
	case item.B:
		return "from_base64(" + column + ") NULLS FIRST"
	default:
		return column + " NULLS FIRST"
	}
}

// identityOrder is how format.Compare orders the rows of one key, with the direction after each term.
func identityOrder(direction string) string {
	return fmt.Sprintf("deleted_at %[1]s, length(sequence_number) %[1]s, sequence_number %[1]s, event_id %[1]s",
		direction)
}
