package item_test

import (
	"slices"
	"testing"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
)

func TestPaths(t *testing.T) {
	for text, want := range map[string][]string{
		" a.b ": {"a", "b"}, `a\.b`: {"a.b"}, `a\:\,\=\\.0`: {`a:,=\`, "0"}, `\ a\ `: {" a "}, `名.\"x"`: {"名", `"x"`},
		"": nil, "a.": nil, "a..b": nil, `a\`: nil, "\xff": nil,
	} {
		path, err := item.ParsePath(text)
		if (err != nil) != (want == nil) || !slices.Equal(path.Names(), want) {
			t.Errorf("%q: got %q, %v", text, path.Names(), err)
		} else if err == nil && !slices.Equal(itemtest.Path(t, path.Typed()).Names(), want) {
			t.Errorf("%q does not read back from %q", text, path)
		}
	}
	path := itemtest.Path(t, "ab.c")
	if !path.WithinAny([]string{"x", "ab"}) || path.WithinAny([]string{"a", "ab.c.d"}) {
		t.Error("Within does not go by whole names")
	}
}

func TestRemove(t *testing.T) {
	const image = `{"a":{"M":{"b":{"L":[{"M":{"c":{"N":"1"}}},{"N":"2"}]},"d":{"N":"3"}}},"z":{"SS":["x"]}}`
	const whole = `{"a":{"b":[{"c":1},2],"d":3},"z":["x"]}`
	for text, want := range map[string]string{
		"a":       `{"z":["x"]}`,
		"a.b":     `{"a":{"d":3},"z":["x"]}`,
		"a.b.0":   `{"a":{"b":[null,2],"d":3},"z":["x"]}`,
		"a.b.0.c": `{"a":{"b":[{},2],"d":3},"z":["x"]}`,
		"a.b.*":   `{"a":{"b":[null,null],"d":3},"z":["x"]}`,
		"a.b.*.c": `{"a":{"b":[{},2],"d":3},"z":["x"]}`,
		"*":       whole, "a.*": whole, "z.*": whole, "a.b.*.*": whole,
		"a.b.2": whole, "z.0": whole, "a.d.N": whole,
	} {
		it := itemtest.Decode(t, image)
		path := itemtest.Path(t, text)
		first := it.Remove(path)
		again := it.Remove(path)
		if got := string(it.Root().AppendPlain(nil)); got != want || first != (want != whole) || again {
			t.Errorf("%s: got %s, %t and then %t", text, got, first, again)
		}
	}
}

func TestStarIsEveryElementOfAListAndANameInAMap(t *testing.T) {
	var it item.Item
	err := it.DecodePlain([]byte(`{"a":[[{"p":1,"q":2},{"p":[3]}],{"*":{"p":4},"x":{"p":5}},"{}"],"z":6}`), nil)
	if err != nil {
		t.Fatal(err)
	}
	if it.Root().At(itemtest.Path(t, "a.*")) != nil {
		t.Error("At takes * for an element")
	}
	it.Remove(itemtest.Path(t, "a.*.*.p"))
	if got := string(it.Root().AppendPlain(nil)); got != `{"a":[[{"q":2},{}],{"*":{},"x":{"p":5}},"{}"],"z":6}` {
		t.Errorf("got %s", got)
	}
	for text, want := range map[string]bool{
		"a.0.p": true, "a.12.p.x": true, "a.*.p": true, "a.x.p": false, "a.0.q": false, "a.0": false, "0": false,
	} {
		if itemtest.Path(t, text).WithinAny([]string{"a.*.p", "*"}) != want {
			t.Errorf("%s: want %t", text, want)
		}
	}
}

func TestBothSpellingsGiveOnePath(t *testing.T) {
	for text, want := range map[string][]string{
		"lines[0].sku":   {"lines.0.sku", "lines[0].sku"},
		"lines[*][01]":   {"lines.*.1", "lines[*][01]"},
		`"a.b".c['d''']`: {`a\.b.c.d'`, `"a.b".c['d''']`},
		`a\[0].b[1]`:     {"a[0].b.1", "a[0].b[1]"},
		"lines.0.sku":    {"lines.0.sku"},
		`lines\[0]`:      {"lines[0]"},
		"a[].b":          {"a[].b"},
		"a[0]b":          {"a[0]b"},
		"[0]":            {"[0]"},
		`""`:             {`""`},
	} {
		for _, spelling := range []string{text, itemtest.Path(t, text).Typed()} {
			var got []string
			for _, reading := range itemtest.Path(t, spelling).Readings() {
				got = append(got, reading.String())
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s: got %q, want %q", spelling, got, want)
			}
		}
	}
	var stored item.Path
	if err := stored.UnmarshalText([]byte("a[0]")); err != nil || !slices.Equal(stored.Names(), []string{"a[0]"}) {
		t.Errorf("a stored path has the names %q: %v", stored.Names(), err)
	}
}
