package format

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"

	"ttlarchive/internal/item/itemtest"
)

func derivedRow(t *testing.T, spec, image string) *Row {
	t.Helper()
	columns, err := ParseColumns(spec)
	if err != nil {
		t.Fatal(err)
	}
	row := &Row{Layout: &Layout{Columns: columns}}
	row.Derive(itemtest.Decode(t, image).Root())
	return row
}

func writeRows(t *testing.T, rows ...*Row) *bytes.Reader {
	t.Helper()
	var content bytes.Buffer
	w, err := NewWriter(&content, rows[0].Layout)
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range rows {
		if err := w.Add(row); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return bytes.NewReader(content.Bytes())
}

func TestColumnsOfOneAttributeShareItsMemory(t *testing.T) {
	long := strings.Repeat("x", sharedCellBytes)
	row := derivedRow(t, "s:string:s1,other:string,s:string:s2,l:array<string>:l1,l:array<string>:l2,s:bigint:n",
		`{"s":{"S":"`+long+`"},"other":{"S":"y`+long+`"},"l":{"SS":["`+long+`"]}}`)
	new(Arena).KeepRow(row)
	cells := row.Cells
	if &cells[0].text[0] != &cells[2].text[0] || &cells[3].list[0] != &cells[4].list[0] {
		t.Error("two columns each have a copy of one attribute")
	}
	if string(cells[2].text) != long || string(cells[1].text) != "y"+long ||
		!slices.Equal(row.CastErrors, []string{"n"}) {
		t.Error("a column shows the value of another attribute or type")
	}
}

func TestLongArraysReadBack(t *testing.T) {
	arrays := [][]string{{"short"}, nil, {}, make([]string, 1025), make([]string, 50_000)}
	var rows []*Row
	for _, array := range arrays {
		var elements []string
		for i := range array {
			array[i] += strconv.Itoa(i)
			elements = append(elements, `{"S":"`+array[i]+`"}`)
		}
		image := `{"a":{"L":[` + strings.Join(elements, ",") + `]}}`
		if array == nil {
			image = `{}`
		}
		rows = append(rows, derivedRow(t, "a:array<string>", image))
	}
	content := writeRows(t, rows...)

	type stored struct {
		A []string `parquet:"a,optional,list"`
	}
	got, err := parquet.Read[stored](content, content.Size())
	if err != nil ||
		!slices.EqualFunc(got, arrays, func(row stored, want []string) bool { return slices.Equal(row.A, want) }) {
		t.Errorf("the arrays differ, or cannot be read: %v", err)
	}
}

// A reader that seeks by the offset index takes each page to start with a row.
func TestNoPageStartsWithinAnArray(t *testing.T) {
	const elements = pageBytes / 2
	row := derivedRow(t, "a:array<string>", `{"a":{"L":[`+strings.Repeat(`{"S":"x"},`, elements-1)+`{"S":"x"}]}}`)
	row.Item = make([]byte, blockBytes)
	content := writeRows(t, row, row, row)
	file, err := parquet.OpenFile(content, content.Size())
	if err != nil {
		t.Fatal(err)
	}
	pages := file.RowGroups()[0].ColumnChunks()[len(builtins)].Pages()
	for at := range int64(3) {
		if err := pages.SeekToRow(2 - at); err != nil {
			t.Fatal(err)
		}
		page, err := pages.ReadPage()
		if err != nil {
			t.Fatal(err)
		}
		if page.NumRows() != 1 || page.NumValues() != elements {
			t.Errorf("a page has %d rows and %d values, want one whole array", page.NumRows(), page.NumValues())
		}
	}
}

func TestRowGroupEndsBeforeItsRowsTakeTooMuchMemory(t *testing.T) {
	image := `{"a":{"L":[` + strings.Repeat(`{"S":""},`, 99_999) + `{"S":""}]}}`
	row := derivedRow(t, "a:array<string>:first,a:array<string>:shared", image)
	fill := maxHeldBytes/row.Cells[0].size() + 1
	content := writeRows(t, slices.Repeat([]*Row{row}, fill+1)...)
	file, err := parquet.OpenFile(content, content.Size())
	if err != nil {
		t.Fatal(err)
	}
	if groups := file.RowGroups(); len(groups) != 2 || groups[1].NumRows() != 1 {
		t.Errorf("%d rows are in %d row groups, want the last alone in the second", fill+1, len(groups))
	}
}

func TestLongValuesHaveShortBounds(t *testing.T) {
	for _, character := range []string{"x", "\x7f", "海", "😀", "\ud7ff海"} {
		text := strings.Repeat(character, exactBoundBytes+1)
		content := writeRows(t,
			derivedRow(t, "s:string,l:array<string>", `{"s":{"S":"`+text+`"},"l":{"SS":["`+text+`"]}}`))
		file, err := parquet.OpenFile(content, content.Size())
		if err != nil {
			t.Fatal(err)
		}
		for _, column := range file.Metadata().RowGroups[0].Columns[len(builtins):] {
			least := string(column.MetaData.Statistics.MinValue)
			greatest := string(column.MetaData.Statistics.MaxValue)
			if len(least+greatest) > 200 || least > text || greatest < text || !utf8.ValidString(least+greatest) {
				t.Errorf("%q in %s: the bounds are %.80q and %.80q",
					character, column.MetaData.PathInSchema, least, greatest)
			}
		}
	}
}
