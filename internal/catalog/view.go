// Package catalog describes an archive to query engines: a table of the stored
// rows, and a view that shows each deletion once. Both derive from the one
// definition in package format.
//
// SchemaOf gives them as SQL, for an archive that no stack keeps. For a stack, Resource keeps them
// in Glue, Widen and ShowOutlying add days, and Iceberg keeps the entry of the Iceberg table. Every update
// in Glue is a compare-and-swap, so these may run beside each other. None of them replaces or drops
// a table that is another stack's or another archive's, and none touches a data file.
package catalog

import (
	"fmt"
	"strings"

	"ttlarchive/internal/format"
)

// deduplicate returns the view's query, which picks the same copy of a row as
// format.CompareCopies. Engines push filters on the columns of PARTITION BY
// down to the files, which is why dt is among them. arrayLength is the
// dialect's function for the length of an array.
func deduplicate(table string, typed format.Columns, arrayLength string) string {
	return fmt.Sprintf(`SELECT %s
FROM (
  SELECT *, row_number() OVER (
    PARTITION BY %s, %s
    ORDER BY coalesce(%s(excluded_attributes), 0) DESC, source_table DESC NULLS LAST
  ) AS archive_copy
  FROM %s
) copies
WHERE archive_copy = 1`,
		ColumnList(typed), format.PartitionColumn, strings.Join(format.IdentityColumns, ", "), arrayLength, table)
}

// ColumnList names every column of the table and the view, for a SELECT.
func ColumnList(typed format.Columns) string {
	var names []string
	for _, column := range typed.All() {
		names = append(names, Identifier(column.Name))
	}
	return strings.Join(append(names, Identifier(format.PartitionColumn)), ", ")
}

// Identifier quotes a name, which may be a reserved word.
func Identifier(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// Literal quotes text as an SQL string.
func Literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
