package compact_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

func typedLayout(t *testing.T, spec string) *format.Layout {
	t.Helper()
	if spec == "" {
		return new(format.Layout)
	}
	columns, err := format.ParseColumns(spec)
	if err != nil {
		t.Fatal(err)
	}
	return &format.Layout{Columns: columns}
}

// storeTyped stores rows whose attributes a and b hold their own names.
func storeTyped(t *testing.T, to store.Store, generation int, spec string, from, until int) {
	t.Helper()
	rows := archivetest.NumberedRows(1, from, until)
	for _, row := range rows {
		row.Item = []byte(`{"a":"a","b":"b"}`)
	}
	archivetest.StoreContent(t, to, 1, generation, archivetest.Encode(t, typedLayout(t, spec), rows))
}

// storedCells reads day 1 as a query engine does. It returns the values that are
// not null by "pk/column", and how many rows there are, copies included.
func storedCells(t *testing.T, from store.Store) (cells map[string]string, rows int64) {
	t.Helper()
	listing, err := archivetest.Open(t, from).List(t.Context(), format.OneDay(1))
	if err != nil {
		t.Fatal(err)
	}
	cells = map[string]string{}
	for _, file := range listing.Files() {
		content, _, err := from.Get(t.Context(), file.Key())
		if err != nil {
			t.Fatal(err)
		}
		reader := parquet.NewReader(bytes.NewReader(content))
		read := make([]parquet.Row, reader.NumRows())
		if n, err := reader.ReadRows(read); n != len(read) {
			t.Fatalf("read %d of %d rows: %v", n, len(read), err)
		}
		rows += reader.NumRows()
		paths := reader.Schema().Columns()
		for _, row := range read {
			for _, value := range row {
				if value.IsNull() {
					continue
				}
				path := paths[value.Column()]
				column, _ := reader.Schema().Lookup(path...)
				cells[row[0].String()+"/"+path[0]] = textOf(value, column.Node.Type())
			}
		}
	}
	return cells, rows
}

// textOf gives a time in microseconds, whichever unit its file has.
func textOf(value parquet.Value, columnType parquet.Type) string {
	if strings.Contains(columnType.String(), "unit=MILLIS") {
		return fmt.Sprint(value.Int64() * 1000)
	}
	return value.String()
}

// shownJSON returns the rows as find --json prints them.
func shownJSON(t *testing.T, from store.Store) string {
	t.Helper()
	rows, _ := archivetest.FindRows(t, from, query.Selector{})
	var text []byte
	for _, row := range rows {
		if err := row.Rederive(new(item.Item)); err != nil {
			t.Fatal(err)
		}
		text = row.AppendJSON(text, nil)
	}
	return string(text)
}

func TestMergesKeepStoredValuesAndComeToAnEnd(t *testing.T) {
	specs := []string{
		"",
		"a:string:v",
		"b:string:v",
		"a:bigint:v",
		"a:string:w",
		"b:string:w,a:string:v",
		"a:string:w,b:string:v",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 25 {
		stored := new(storetest.Memory)
		for hour := range 4 {
			for file := range 3 {
				from := (hour*3 + file) * 2
				storeTyped(t, stored, random.IntN(2), specs[random.IntN(len(specs))], from, from+2)
			}
			before, rowsBefore := storedCells(t, stored)
			today := specs[random.IntN(len(specs))]
			if done := compactTo(t, stored, today, false); len(done.Steps) > 10 {
				t.Fatalf("round %d took %d merges", round, len(done.Steps))
			}
			after, rowsAfter := storedCells(t, stored)
			for cell, value := range before {
				// A column that the merge adds can add to the cast errors.
				if after[cell] != value && !strings.HasSuffix(cell, "/cast_errors") {
					t.Fatalf("round %d: %s was %q, and is %q", round, cell, value, after[cell])
				}
			}
			if again := compactTo(t, stored, today, false); len(again.Steps) > 0 || rowsAfter != rowsBefore {
				t.Fatalf("round %d: %d rows became %d, and the next run did %+v", round, rowsBefore, rowsAfter,
					again.Steps)
			}
		}
	}
}

func TestRowWithoutAColumnGetsTodaysDefinition(t *testing.T) {
	stored := new(storetest.Memory)
	storeTyped(t, stored, 0, "a:string:v", 0, 1)
	storeTyped(t, stored, 0, "", 1, 2)
	storeTyped(t, stored, 0, "b:string:v", 2, 3)
	done := compactTo(t, stored, "b:string:v", false)
	cells, _ := storedCells(t, stored)
	var got []string
	for _, row := range archivetest.NumberedRows(1, 0, 3) {
		got = append(got, cells[string(row.PK)+"/v"])
	}
	if !slices.Equal(got, []string{"a", "b", "b"}) || len(done.Files) != 2 {
		t.Errorf("got %q in %d files", got, len(done.Files))
	}
}

func TestCopiesWithOtherDefinitionsAreStoredOnceAsShown(t *testing.T) {
	for _, other := range []string{"", "b:string:v"} {
		for generations := range 4 {
			stored := new(storetest.Memory)
			storeTyped(t, stored, generations%2, other, 0, 40)
			storeTyped(t, stored, generations/2, "a:string:v", 0, 40)
			shown := shownJSON(t, stored)
			compactTo(t, stored, other, false)
			_, rows := storedCells(t, stored)
			if rows != 40 || shownJSON(t, stored) != shown || strings.Count(shown, `"v":"a"`) != 40 {
				t.Errorf("beside %q, case %d: %d rows are stored, or their values changed", other, generations, rows)
			}
		}
	}
}

// The first release stored a time with microseconds as null, with a cast error.
func TestStoredCastErrorStandsUntilARewrite(t *testing.T) {
	stored, layout, rows := new(storetest.Memory), typedLayout(t, "at:timestamp"), archivetest.NumberedRows(1, 0, 1)
	rows[0].Item = []byte(`{"at":"1970-01-01T00:00:01.234567Z"}`)
	rows[0].CastErrors = []string{"at"}
	archivetest.StoreContent(t, stored, 1, 0, archivetest.Encode(t, layout, rows))
	at, castErrors := fmt.Sprintf("%s/at", rows[0].PK), fmt.Sprintf("%s/cast_errors", rows[0].PK)
	before, _ := storedCells(t, stored)

	compactTo(t, stored, "at:timestamp", false)
	cells, _ := storedCells(t, stored)
	shown := shownJSON(t, stored)
	if !maps.Equal(cells, before) || cells[at] != "" || !strings.HasSuffix(shown, `"cast_errors":["at"],"at":null}`) {
		t.Errorf("a merge stores %v, and shows %s", cells, shown)
	}

	compactTo(t, stored, "at:timestamp", true)
	cells, _ = storedCells(t, stored)
	shown = shownJSON(t, stored)
	if cells[at] != "1234000" || cells[castErrors] != "" ||
		!strings.HasSuffix(shown, `null,"at":"1970-01-01T00:00:01.234Z"}`) {
		t.Errorf("a rewrite stores %v, and shows %s", cells, shown)
	}
}

// Earlier releases stored null, and no cast error, for a path through a JSON string or a *.
func TestStoredNullOfAShallowPathStandsUntilARewrite(t *testing.T) {
	const spec = "p.n:bigint,l.*:array<string>"
	stored := new(storetest.Memory)
	for i, deep := range []bool{false, false, true} {
		layout := typedLayout(t, spec)
		for c := range layout.Columns {
			layout.Columns[c].Deep = deep
		}
		rows := archivetest.NumberedRows(1, i, i+1)
		rows[0].Item = []byte(`{"p":"{\"n\":7}","l":["x"]}`)
		archivetest.StoreContent(t, stored, 1, 0, archivetest.Encode(t, layout, rows))
	}
	before, _ := storedCells(t, stored)

	compactTo(t, stored, spec, false)
	cells, _ := storedCells(t, stored)
	shown := shownJSON(t, stored)
	if !maps.Equal(cells, before) || strings.Count(shown, `null,"p_n":null,"l":null}`) != 2 {
		t.Errorf("a merge stores %v, and shows %s", cells, shown)
	}

	compactTo(t, stored, spec, true)
	if shown = shownJSON(t, stored); strings.Count(shown, `null,"p_n":7,"l":["x"]}`) != 3 {
		t.Errorf("after a rewrite, it shows %s", shown)
	}
}
