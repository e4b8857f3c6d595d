package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"ttlarchive/internal/format"
)

const (
	rangeParameter   = "projection." + format.PartitionColumn + ".range"
	partitionComment = "The UTC day of deleted_at, as YYYY-MM-DD"
)

// hiveEscaper quotes text in Athena's DDL, which is Hive's and not standard SQL.
var hiveEscaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

// Athena returns the statements that define the tables and the view over the
// archive at url, for a database that no stack keeps.
func Athena(names Names, url string, typed format.Columns, firstDay format.Day, outlyingDays []format.Day) string {
	return fmt.Sprintf("%s\n\n%s\n\nCREATE OR REPLACE VIEW %s AS\n%s;\n",
		createTable(names.RawTable(), url, typed, rangeProjection(url, firstDay)),
		createTable(names.OutlyingTable(), url, typed, outlyingProjection(url, outlyingDays)),
		names.View(), athenaQuery(names, typed))
}

func createTable(name, url string, typed format.Columns, parameters map[string]string) string {
	quote := func(text string) string { return "'" + hiveEscaper.Replace(text) + "'" }
	var columns, properties []string
	for _, column := range typed.All() {
		line := fmt.Sprintf("`%s` %s", column.Name, column.Type)
		if column.Comment != "" {
			line += " COMMENT " + quote(column.Comment)
		}
		columns = append(columns, line)
	}
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		properties = append(properties, quote(name)+" = "+quote(parameters[name]))
	}
	return fmt.Sprintf(`CREATE EXTERNAL TABLE %s (
  %s
)
PARTITIONED BY (%s string COMMENT %s)
STORED AS PARQUET
LOCATION %s
TBLPROPERTIES (
  %s
);`, name, strings.Join(columns, ",\n  "), format.PartitionColumn, quote(partitionComment),
		quote(location(url)), strings.Join(properties, ",\n  "))
}

func athenaQuery(names Names, typed format.Columns) string {
	stored := fmt.Sprintf(`(
    SELECT %[1]s FROM %[2]s
    UNION ALL
    SELECT %[1]s FROM %[3]s
  ) stored_rows`, ColumnList(typed), names.RawTable(), names.OutlyingTable())
	return deduplicate(stored, typed, "cardinality")
}

// location is the folder that holds the data files of the archive at url.
func location(url string) string { return strings.TrimRight(url, "/") + "/" + format.DataPrefix }

// projection returns the table parameters by which Athena works out the
// partitions, so that none has to be registered.
func projection(url, kind string) map[string]string {
	const dt = format.PartitionColumn
	return map[string]string{
		"projection.enabled":         "true",
		"projection." + dt + ".type": kind,
		"storage.location.template":  location(url) + dt + "=${" + dt + "}/",
	}
}

// rangeProjection returns the parameters of a table that shows the days from firstDay to tomorrow.
func rangeProjection(url string, firstDay format.Day) map[string]string {
	parameters := projection(url, "date")
	parameters["projection."+format.PartitionColumn+".format"] = "yyyy-MM-dd"
	parameters[rangeParameter] = dayRange(firstDay)
	return parameters
}

// dayRange ends tomorrow, since DynamoDB's clock may be ahead of Athena's.
func dayRange(first format.Day) string { return first.String() + ",NOW+1DAYS" }

// trinoType returns the name that a type has in the definition of a view.
func trinoType(t format.Type) string {
	switch t.Kind {
	case format.String:
		return "varchar"
	case format.Strings:
		return "array(varchar)"
	default:
		return t.String()
	}
}
