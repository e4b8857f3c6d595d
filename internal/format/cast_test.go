package format_test

import (
	"strconv"
	"strings"
	"testing"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
)

func TestColumnsThroughStarsAndStrings(t *testing.T) {
	const misfit = `["v"],"v":null`
	for _, c := range []struct{ column, a, want string }{
		{"a.*.s:array<string>", `[{"s":"x"},{},{"s":null},7,{"s":1.50}]`, `["x","1.50"]`},
		{"a.*.s:array<string>", `[]`, `[]`},
		{"a.*.s:array<string>", `"text"`, `null`},
		{"a.*.s:array<string>", `[{"s":["x"]}]`, misfit},
		{"a.*.s.*:array<string>", `[{"s":["x","y"]},{"s":["z"]}]`, `["x","y","z"]`},
		{"a.*.s:array<string>", `["{\"s\":\"x\"}","{\"s\":\"y\"}"]`, `["x","y"]`},
		{"a.*:array<string>", `"[1, \"b\"]"`, `["1","b"]`},
		{"a.s:array<string>", `"{\"s\":[true]}"`, `["true"]`},
		{"a.*.n:bigint", `[{"n":1}]`, misfit},
		{"a.*.n:bigint", `{"*":{"n":1},"b":{"n":2}}`, `1`},
		{"a.n:decimal(9,2)", `" {\"n\": 120.5}"`, `120.50`},
		{"a.n:bigint", `"{\"n\":1e99999}"`, misfit},
		{"a.n:bigint", `"{\"n\":1"`, `null`},
		{"a.1.n:bigint", `"[0,\"{\\\"n\\\":2}\"]"`, `2`},
		{"a.s:string", `"{\"\\u0073\":\"\\u00e9\"}"`, `"é"`},
		{"a.s:string", `"{\"s\":\"\\ud800\"}"`, "\"\ufffd\""},
		{"a.0:bigint", `"[1` + strings.Repeat(",1", 300_000) + `]"`, `null`}, // longer than any item
	} {
		row := format.Row{Layout: layoutOf(t, c.column+":v"), Item: []byte(`{"a":` + c.a + "}")}
		if err := row.Rederive(new(item.Item)); err != nil {
			t.Fatal(err)
		}
		_, got, _ := strings.Cut(string(row.AppendJSON(nil, nil)), `"cast_errors":`)
		if strings.TrimPrefix(got, `null,"v":`) != c.want+"}" {
			t.Errorf("%s of %.60s: got %s, want %s", c.column, c.a, got, c.want)
		}
	}
}

func TestDecodedStringIsNotReusedForTheNextRow(t *testing.T) {
	row := format.Row{Layout: layoutOf(t, "a.x:bigint,b.x:bigint,a.y:bigint")}
	var scratch item.Item
	for i := range 3 {
		n := strconv.Itoa(i)
		row.Item = append(row.Item[:0], `{"a":"{\"x\":`+n+`,\"y\":7}","b":"{\"x\":8}"}`...)
		if err := row.Rederive(&scratch); err != nil {
			t.Fatal(err)
		}
		if got := string(row.AppendJSON(nil, nil)); !strings.HasSuffix(got, `"a_x":`+n+`,"b_x":8,"a_y":7}`) {
			t.Errorf("row %d: got %s", i, got)
		}
	}
}

func TestPlainPathsAllocateNothing(t *testing.T) {
	row := format.Row{Layout: layoutOf(t, "a.n:bigint,a.absent:string,absent.x:string,l.5:string")}
	image := itemtest.Decode(t, `{"a":{"M":{"n":{"N":"1"}}},"l":{"L":[]}}`).Root()
	if allocations := testing.AllocsPerRun(10, func() { row.Derive(image) }); allocations > 0 {
		t.Errorf("%v allocations a row", allocations)
	}
}
