//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"ttlarchive/internal/format"
	"ttlarchive/internal/format/formattest"
	"ttlarchive/internal/item"
	"ttlarchive/internal/store"
)

const mixedColumns = "SeenAt:timestamp,Tags:array<string>,Price:decimal(18,2)"

// mixedFiles is the keys in each file, in the order in which engines list the files. The first file is alone in
// its day, and the other two share mixedDay. The deletion d is stored twice.
var mixedFiles = []string{"ab", "cd", "def"}

const mixedDay = "2026-01-01"

var mixedTimes = map[rune]struct{ deleted, seen string }{
	'a': {"2025-12-31T10:00:00.001Z", "0001-01-01T00:00:00Z"},
	'b': {"2025-12-31T23:59:59.999Z", "1969-12-31T23:59:59.999Z"},
	'c': {"2026-01-01T00:00:00Z", "2025-06-01T12:00:00.123Z"},
	'd': {"2026-01-01T08:00:00.123Z", "not a time"},
	'e': {"2026-01-01T08:00:00.124Z", "9999-12-31T23:59:59.999Z"},
	'f': {"2026-01-01T20:00:00Z", "2025-06-01T12:00:00.124Z"},
}

// mixes gives the format of each of mixedFiles. Some engines take their types from the first file, so each
// format comes first once, in the folder and in the day.
var mixes = [][]int{{1, 2, 1}, {2, 1, 2}}

// timeFilter compares a column with a time. With no column, it selects every row.
type timeFilter struct {
	Column, Operator, Time string

	keys string // of the stored rows that it selects
}

// An engine that took a file's bounds in the wrong unit would skip the file, and give no error.
var timeFilters = map[string]timeFilter{
	"none":           {keys: "abcddef"},
	"deleted before": {"deleted_at", "<", "2026-01-01T08:00:00.124Z", "abcdd"},
	"deleted at":     {"deleted_at", "=", "2026-01-01T08:00:00.123Z", "dd"},
	"deleted since":  {"deleted_at", ">=", "2025-12-31T23:59:59.999Z", "bcddef"},
	"seen before":    {"seen_at", "<", "2025-06-01T12:00:00.124Z", "abc"},
	"seen since":     {"seen_at", ">=", "2025-06-01T12:00:00.123Z", "cef"},
}

// sql returns the filter as a condition. Literal is the form of an engine's timestamp.
func (f timeFilter) sql(literal string) string {
	if f.Column == "" {
		return "true"
	}
	at := strings.NewReplacer("T", " ", "Z", "").Replace(f.Time)
	return f.Column + " " + f.Operator + " " + fmt.Sprintf(literal, at)
}

// mixedFile returns the name and the content of one of mixedFiles.
func mixedFile(t *testing.T, index, version int, declared format.Columns) (string, []byte) {
	t.Helper()
	columns, err := format.ParseColumns(mixedColumns)
	check(t, err)
	layout := &format.Layout{Columns: columns}
	layout.Keys.Partition = format.Key{Name: "SessionID", Type: item.S}
	name := format.DataName{Generation: index + 1} // keeps the files in order
	var content bytes.Buffer
	var w *format.Writer
	if version == format.FirstVersion {
		w, err = format.NewWriter(&content, layout)
	} else {
		w, err = format.NewFormat2Writer(&content, layout, declared.Union(columns))
	}
	check(t, err)
	for _, key := range mixedFiles[index] {
		deleted, err := time.Parse(time.RFC3339, mixedTimes[key].deleted)
		check(t, err)
		r := &format.Row{
			Layout: layout, PK: []byte{byte(key)}, Reason: []byte("ttl"), EventID: []byte{byte(key)},
			DeletedAt: item.TimeOf(deleted), ExpiresAt: item.TimeOf(deleted.Add(-time.Hour)),
			Excluded: []string{"Token"},
		}
		r.Item = fmt.Appendf(nil, `{"SessionID":"%c","SeenAt":%q,"Tags":["%[1]c","web"],"Price":%[1]d.25}`,
			key, mixedTimes[key].seen)
		check(t, r.Rederive(new(item.Item)))
		check(t, w.Add(r))
		name.Day = r.Day()
	}
	_, err = w.Close()
	check(t, err)
	file := content.Bytes()
	if version == format.FirstVersion {
		file = formattest.AsFormat1(t, file)
	}
	name.Hash = format.HashOf(file)
	return name.Key(), file
}

// storeMix writes mixedFiles, in these formats, to the archive at url.
func storeMix(t *testing.T, url string, versions []int) {
	t.Helper()
	archive, err := store.Open(url, func() (*s3.Client, error) { return moto(t).s3, nil })
	check(t, err)
	for index, version := range versions {
		key, content := mixedFile(t, index, version, nil)
		check(t, archive.Create(t.Context(), key, bytes.NewReader(content)))
	}
}

// answers holds the rows of several queries, by their names.
type answers map[string][]row

// add records the answer to a filter, and checks its keys: two formats could also agree on no rows.
func (a answers) add(t *testing.T, from source, filter string, rows []row) {
	t.Helper()
	want := timeFilters[filter].keys
	if from.oneDay {
		want = strings.TrimLeft(want, mixedFiles[0])
	}
	if from.unique {
		want = strings.Replace(want, "dd", "d", 1)
	}
	name := from.name + ", filter " + filter
	if got := strings.Join(partitionKeys(rows), ""); got != want {
		t.Errorf("%s: got the keys %q, want %q", name, got, want)
	}
	a[name] = rows
}

// source is one way to read the archive.
type source struct {
	name, from     string
	oneDay, unique bool
}

var tablesAndViews = []source{
	{name: "the table", from: "deletions_raw"},
	{name: "the view", from: "deletions", unique: true},
	{name: "a day of the table", from: "(SELECT * FROM deletions_raw WHERE dt = '" + mixedDay + "')", oneDay: true},
	{
		name: "a day of the view", from: "(SELECT * FROM deletions WHERE dt = '" + mixedDay + "')",
		oneDay: true, unique: true,
	},
}

// compareMixes checks that read gives the same answers for each mix as for format 1 alone.
func compareMixes(t *testing.T, read func(t *testing.T, versions []int) answers) {
	want := read(t, []int{1, 1, 1})
	for _, versions := range mixes {
		t.Run(fmt.Sprint("formats ", versions), func(t *testing.T) {
			for name, got := range read(t, versions) {
				if !reflect.DeepEqual(got, want[name]) {
					t.Errorf("%s gives\n%v\nand for format 1 alone\n%v", name, got, want[name])
				}
			}
		})
	}
}

func TestMixedFormatsInDuckDB(t *testing.T) {
	compareMixes(t, func(t *testing.T, versions []int) answers {
		archive := t.TempDir()
		storeMix(t, archive, versions)
		views := string(ttlarchive(t, "schema", "--dialect", "duckdb", "--archive", archive))
		glob := func(day string) string {
			return "read_parquet(" + sqlString(archive+"/data/dt="+day+"/*.parquet") + ")"
		}
		globs := []source{{name: "a glob", from: glob("*")}, {name: "a day's glob", from: glob(mixedDay), oneDay: true}}
		got := answers{}
		for _, from := range slices.Concat(tablesAndViews, globs) {
			for name, filter := range timeFilters {
				query := fmt.Sprintf("SELECT *, typeof(deleted_at), typeof(seen_at) FROM %s WHERE %s ORDER BY pk",
					from.from, filter.sql("TIMESTAMPTZ '%s+00'"))
				got.add(t, from, name, duckDB(t, views, query))
			}
		}
		return got
	})
}

func TestMixedFormatsInPyarrow(t *testing.T) {
	filters, err := json.Marshal(timeFilters)
	check(t, err)
	compareMixes(t, func(t *testing.T, versions []int) answers {
		archive := t.TempDir()
		storeMix(t, archive, versions)
		got := answers{}
		for _, from := range []source{
			{name: "the folder", from: "data"},
			{name: "a day", from: "data/dt=" + mixedDay, oneDay: true},
		} {
			rows := pyarrow(t, "rows", filepath.Join(archive, from.from), string(filters))
			for name := range timeFilters {
				selected := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r["filter"] != name })
				got.add(t, from, name, selected)
			}
		}
		return got
	})
}

func TestMixedFormatsInTrino(t *testing.T) {
	compareMixes(t, func(t *testing.T, versions []int) answers {
		s := newStack(t, map[string]string{"Columns": mixedColumns})
		storeMix(t, s.url, versions)
		s.deploy(t, cfn.RequestUpdate, nil) // widens the projected range to these days
		s.expect(t, "SELECT DISTINCT typeof(deleted_at), typeof(expires_at), typeof(seen_at) FROM deletions_raw"+
			" WHERE dt = '"+mixedDay+"'", "timestamp(3)|timestamp(3)|timestamp(3)")
		got := answers{}
		for _, from := range tablesAndViews {
			for name, filter := range timeFilters {
				// The condition on dt saves listing every day up to today.
				answer := s.query(t, fmt.Sprintf("SELECT * FROM %s WHERE dt <= '%s' AND %s ORDER BY pk",
					from.from, mixedDay, filter.sql("TIMESTAMP '%s'")))
				var rows []row
				for _, values := range answer.values {
					r := row{}
					for i, column := range answer.columns {
						r[column] = values[i]
					}
					rows = append(rows, r)
				}
				got.add(t, from, name, rows)
			}
		}
		return got
	})
}

func TestPyarrowSeesFieldIDsAndUnits(t *testing.T) {
	declared, err := format.ParseColumns("Tags:array<string>,Dropped:string")
	check(t, err)
	_, content := mixedFile(t, 0, 2, declared)
	file := filepath.Join(t.TempDir(), "merged.parquet")
	check(t, os.WriteFile(file, content, 0o600))
	var got []string
	for _, r := range pyarrow(t, "fields", file) {
		got = append(got, fmt.Sprint(r["field"]))
	}
	want := []string{
		"1 pk string", "3 sk string", "5 reason string",
		"7 deleted_at timestamp[us, tz=UTC]", "9 expires_at timestamp[us, tz=UTC]",
		"11 item string", "13 item_types string", "15 source_table string", "17 source_region string",
		"19 event_id string", "21 sequence_number string",
		"23 excluded_attributes list", "24 excluded_attributes.element string",
		"25 cast_errors list", "26 cast_errors.element string",
		"10005 seen_at timestamp[us, tz=UTC]", "10001 tags list", "10002 tags.element string",
		"10007 price decimal128(18, 2)",
	}
	if !slices.Equal(got, want) {
		t.Errorf("pyarrow sees\n%q\nwant\n%q", got, want)
	}
}
