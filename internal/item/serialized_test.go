package item_test

import (
	"testing"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/scan"
)

func TestSerializedValues(t *testing.T) {
	const blanks = `"B":null,"BOOL":false,"BS":[],"L":[],"M":{},"N":null,"NS":[],"SS":[]`
	decode := func(value string) string {
		var it item.Item
		var s scan.Scanner
		s.Reset([]byte(`{"a":`+value+`,"z":{"N":"1"}}`), 0)
		if fault := it.Decode(&s); fault.Cause != "" || !s.AtEnd() {
			return "a fault"
		}
		return string(it.Root().AppendTypes(it.Root().AppendPlain(nil)))
	}
	for value, clean := range map[string]string{
		`{"sS":["x"]}`:       `{"SS":["x"]}`,
		`{"nULLValue":true}`: `{"NULL":true}`,
		`{"nul":true}`:       `{"NULL":true}`,
		`{"bOOL":false}`:     `{"BOOL":false}`,
		`{"s":null,"m":{"s":{"l":[{"n":"1","null":null}],"m":null}}}`: `{"M":{"s":{"L":[{"N":"1"}]}}}`,

		`{"S":"",` + blanks + `}`:                                            `{"S":""}`,
		`{` + blanks + `,"NULL":true}`:                                       `{"NULL":true}`,
		`{` + blanks + `,"NULL":false,"IsBOOLSet":true}`:                     `{"BOOL":false}`,
		`{"IsLSet":true,` + blanks + `}`:                                     `{"L":[]}`,
		`{` + blanks + `,"IsBOOLSet":false,"IsLSet":false,"IsMSet":true}`:    `{"M":{}}`,
		`{"S":null,"L":[],"SS":[],"NULL":false,"BOOL":false,"IsLSet":false}`: `{"BOOL":false}`,
	} {
		if got, want := decode(value), decode(clean); got != want || want == "a fault" {
			t.Errorf("%s: got %s, want %s", value, got, want)
		}
	}
	for _, unclear := range []string{
		`{` + blanks + `}`, `{"s":"x","n":"1"}`, `{"s":null}`, `{"s":"x","other":null}`,
		`{"s":"x","L":[],"IsLSet":true}`, `{"n":"x"}`,
	} {
		if got := decode(unclear); got != "a fault" {
			t.Errorf("%s: got %s", unclear, got)
		}
	}
}
