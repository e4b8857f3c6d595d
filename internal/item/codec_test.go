package item_test

import (
	"bytes"
	"encoding/base64"
	"math/big"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
	"ttlarchive/internal/item/scan"
)

func decode(image string) (*item.Item, item.Fault, *scan.Scanner) {
	it := new(item.Item)
	s := new(scan.Scanner)
	s.Reset([]byte(image), 0)
	return it, it.Decode(s), s
}

func throughPlain(t *testing.T, it *item.Item) string {
	t.Helper()
	var back item.Item
	if err := back.DecodePlain(it.Root().AppendPlain(nil), it.Root().AppendTypes(nil)); err != nil {
		t.Fatal(err)
	}
	return string(back.Root().AppendDynamoDB(nil))
}

func TestPlainAndTypes(t *testing.T) {
	root := itemtest.Decode(t,
		`{"n":{"N":"1.50"},"odd":{"N":"+.5"},"tags":{"SS":["\u0041"]},"doc":{"M":{"raw":{"B":"\/w=="},`+
			`"x":{"NULL":true}}},"parts":{"L":[{"B":""},{"BOOL":false}]}}`).Root()
	const want = `{"n":1.50,"odd":0.5,"tags":["A"],"doc":{"raw":"/w==","x":null},"parts":["",false]}` +
		`{"tags":"SS","doc":{"raw":"B"},"parts":{"0":"B"}}`
	if got := string(root.AppendTypes(root.AppendPlain(nil))); got != want {
		t.Errorf("got %s", got)
	}
}

func TestFaultsSpareTheRest(t *testing.T) {
	for value, cause := range map[string]string{
		`"secret"`:                               "exactly one type",
		`{}`:                                     "exactly one type",
		`{"S":"secret","N":"1"}`:                 "exactly one type",
		`{"secret":"x"}`:                         "none of",
		`{"N":1}`:                                "form",
		`{"NULL":false}`:                         "form",
		`{"M":[]}`:                               "form",
		`{"SS":[1]}`:                             "form",
		`{"N":"secret"}`:                         "Number",
		`{"NS":["1e9999"]}`:                      "Number",
		`{"B":"secret"}`:                         "base64",
		`{"S":"\ud800"}`:                         "UTF-8",
		`{"M":{"a":{"S":""},"\u0061":{"S":""}}}`: "same name",
	} {
		it, fault, s := decode(`{"bad":` + value + `,"good":{"N":"1"}}`)
		if !strings.Contains(fault.Cause, cause) || strings.Contains(fault.Cause, "secret") || s.Err() != nil ||
			!s.AtEnd() {
			t.Errorf("%s: got %v, %v", value, fault, s.Err())
		}
		if it.Root().At(item.NewPath("good")).Type() != item.N {
			t.Errorf("%s: its neighbor was lost", value)
		}
	}
}

func TestDepthLimit(t *testing.T) {
	for opening, closing := range map[string]string{`{"L":[`: "]}", `{"M":{"m":`: "}}"} {
		nested := func(depth int) string {
			return `{"a":` + strings.Repeat(opening, depth) + `{"BS":["AA=="]}` + strings.Repeat(closing, depth) + "}"
		}
		if got := throughPlain(t, itemtest.Decode(t, nested(64))); got != nested(64) {
			t.Errorf("got %s", got)
		}
		for _, depth := range []int{65, 100_000} {
			if _, fault, s := decode(nested(depth)); !strings.Contains(fault.Cause, "64 deep") || s.Err() != nil {
				t.Errorf("depth %d: got %v, %v", depth, fault, s.Err())
			}
		}
	}
}

func TestTypesThatDoNotFit(t *testing.T) {
	for _, types := range []string{
		`{"n":"B"}`, `{"l":"NS"}`, `{"l":{"1":"B"}}`, `{"gone":"B"}`, `{"n":{}}`, `"B"`, `{`,
	} {
		if new(item.Item).DecodePlain([]byte(`{"n":1,"l":["x"]}`), []byte(types)) == nil {
			t.Errorf("%s was accepted", types)
		}
	}
}

func FuzzCodec(f *testing.F) {
	r := rand.New(rand.NewPCG(2, 2))
	for range 100 {
		f.Add(itemtest.Random(r))
	}
	f.Add(`{ "a" : { "N" : "-007.50" } , "b":{"B":"QR=="},"c":{"B":"QQ\n=="}}`)
	f.Add(`{"a":{"S":"x"},"a":{"N":"y"}}`)
	f.Fuzz(func(t *testing.T, image string) {
		it, fault, s := decode(image)
		plain, types, sound := reference("M", jsontext.Value(image), 0)
		if got := fault.Cause == "" && s.Err() == nil && s.AtEnd(); got != sound {
			t.Fatalf("%q: got %v, %v, but the reference finds it sound: %t", image, fault, s.Err(), sound)
		}
		if !sound {
			return
		}
		sameJSON(t, it.Root().AppendPlain(nil), plain)
		if got := it.Root().AppendTypes(nil); got != nil || types != nil {
			sameJSON(t, got, types)
		}
		want := string(it.Root().AppendDynamoDB(nil))
		if got := throughPlain(t, it); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}

func sameJSON(t *testing.T, got jsontext.Value, tree any) {
	t.Helper()
	encoded, err := json.Marshal(tree)
	want := jsontext.Value(encoded)
	sorted := jsontext.ReorderRawObjects(true)
	if err != nil || got.Format(sorted) != nil || want.Format(sorted) != nil || !bytes.Equal(got, want) {
		t.Fatalf("got %s, want %s (%v)", got, want, err)
	}
}

var decimal = regexp.MustCompile(`^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?0*(?:\d{1,3}|1000))?$`)

// reference converts the content of a tagged value the slow and obvious way.
func reference(tag string, content jsontext.Value, depth int) (plain, types any, sound bool) {
	var text string
	var list []jsontext.Value
	var members map[string]jsontext.Value
	is := func(kind jsontext.Kind, into any) bool {
		return content.Kind() == kind && json.Unmarshal(content, into) == nil
	}
	mirror := map[string]any{}
	sound = depth <= item.MaxDepth
	tagged := func(name string, value jsontext.Value) (plain any) {
		var one map[string]jsontext.Value
		sound = sound && json.Unmarshal(value, &one) == nil && len(one) == 1
		for tag, content := range one {
			inner, innerTypes, ok := reference(tag, content, depth+1)
			plain = inner
			sound = sound && ok
			if innerTypes != nil {
				mirror[name] = innerTypes
				types = mirror
			}
		}
		return plain
	}
	switch {
	case tag == "S" && is('"', &text):
		return text, nil, true
	case tag == "N" && is('"', &text) && decimal.MatchString(text):
		if !jsontext.Value(text).IsValid() {
			exact, _ := new(big.Rat).SetString(text)
			places, _ := exact.FloatPrec()
			text = exact.FloatString(places)
		}
		return jsontext.Value(text), nil, true
	case tag == "B" && is('"', &text):
		raw, err := base64.StdEncoding.DecodeString(text)
		return base64.StdEncoding.EncodeToString(raw), "B", err == nil
	case tag == "BOOL":
		return content, nil, content.Kind() == 't' || content.Kind() == 'f'
	case tag == "NULL":
		return nil, nil, content.Kind() == 't'
	case tag == "M" && is('{', &members):
		object := map[string]any{}
		for name, value := range members {
			object[name] = tagged(name, value)
		}
		return object, types, sound
	case tag == "L" && is('[', &list):
		array := make([]any, len(list))
		for i, value := range list {
			array[i] = tagged(strconv.Itoa(i), value)
		}
		return array, types, sound
	case (tag == "SS" || tag == "NS" || tag == "BS") && is('[', &list):
		array := make([]any, len(list))
		for i, value := range list {
			array[i], _, sound = reference(tag[:1], value, 0)
			if !sound {
				return nil, nil, false
			}
		}
		return array, tag, true
	}
	return nil, nil, false
}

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

// listOf returns an item whose attribute a is a list or set that has one element n times.
func listOf(kind, element string, n int) string {
	return `{"before":{"S":"x"},"a":{"` + kind + `":[` + strings.Repeat(element+",", n-1) + element +
		`]},"after":{"S":"x"}}`
}

func TestLargestItemsOfDynamoDBAreDecoded(t *testing.T) {
	const maxItemBytes = 409_600
	for name, image := range map[string]string{
		"empty strings, of one byte each": listOf("L", `{"S":""}`, maxItemBytes),
		"huge numbers, of two bytes each": listOf("NS", `"1E+125"`, maxItemBytes/2),
		"tiny numbers, of two bytes each": listOf("NS", `"1E-130"`, maxItemBytes/2),
	} {
		if _, fault, _ := decode(image); fault.Cause != "" {
			t.Errorf("%s: %s", name, fault.Cause)
		}
	}
}

func TestItemTooLargeForDynamoDBIsAFault(t *testing.T) {
	for name, image := range map[string]string{
		"too many values":         listOf("L", `{"S":""}`, 500_000),
		"too many members":        listOf("SS", `""`, 500_000),
		"too many huge numbers":   listOf("NS", `"1E+125"`, 250_000),
		"numbers out of range":    listOf("NS", `"1E+999"`, 1000),
		"fractions out of range":  listOf("NS", `"1E-999"`, 1000),
		"numbers to be rewritten": listOf("NS", `"+1E+100"`, 10_000),
	} {
		it, fault, s := decode(image)
		if !strings.Contains(fault.Cause, "400 KB") || s.Err() != nil || !s.AtEnd() {
			t.Errorf("%s: fault %q, error %v", name, fault.Cause, s.Err())
		}
		if len(it.Root()) > 450_000 {
			t.Errorf("%s: %d values are in memory", name, len(it.Root()))
		}
		if it.Root().At(itemtest.Path(t, "before")).Type() != item.S {
			t.Errorf("%s: the attribute before the large one is gone", name)
		}
		if it.Root().At(itemtest.Path(t, "a")).Type().IsSet() {
			t.Errorf("%s: a part of the set passes for the whole", name)
		}
	}
}
