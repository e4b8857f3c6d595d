package stream_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"ttlarchive/internal/stream"
)

// readItems returns each item as plain JSON, or "bad" for one with a fault.
func readItems(text string, options stream.ItemOptions) (items []string, err error) {
	if options.PartitionKey == "" {
		options.PartitionKey = "id"
	}
	_, err = stream.ReadItems(strings.NewReader(text), options, func(record *stream.Record) error {
		if record.Fault != "" {
			items = append(items, "bad")
		} else {
			items = append(items, string(record.OldImage.Root().AppendPlain(nil)))
		}
		return nil
	})
	return items, err
}

func TestEveryFormOfItemsGivesTheSameItems(t *testing.T) {
	want := []string{`{"id":"a","n":12345678901234567890.5}`, `{"Items":[1],"Item":{"id":"x"},"id":"b"}`}
	typed := [2]string{
		`{"id":{"S":"a"},"n":{"N":"12345678901234567890.5"}}`,
		`{"Items":{"L":[{"N":"1"}]},"Item":{"M":{"id":{"S":"x"}}},"id":{"S":"b"}}`,
	}
	for _, form := range []string{
		"%s\n%s\n", "%s%s", "[%s,%s]", "[\r\n  %s,\r\n  %s\r\n]", "\ufeff%s\n\n%s",
		`{"Item":%s}` + "\n" + `{"Item":%s}`, `{ "Item": %s }{"Item":%s,"ConsumedCapacity":{}}`,
		`[{"Item":%s},{"Item":%s}]`, `{"Items":[%s,%s],"Count":2}`,
		`{"Count":1,"Items":[%s],"LastEvaluatedKey":{"id":{"S":"a"}}}{"Items":[]}{"Items":[%s]}`,
	} {
		for plain, items := range map[bool][2]string{false: typed, true: [2]string(want)} {
			got, err := readItems(fmt.Sprintf(form, items[0], items[1]), stream.ItemOptions{Plain: plain})
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("%q, plain %v: got %q, %v", form, plain, got, err)
			}
		}
	}
}

func TestAScanLongerThanAnyRecordIsStreamed(t *testing.T) {
	padding := strings.Repeat("x", 100<<10)
	count := 2 * stream.MaxRecordBytes / len(padding)
	items := map[bool]string{false: `{"id":{"S":"` + padding + `"}}`, true: `{"id":"` + padding + `"}`}
	for plain, item := range items {
		text := `{"Count":1,"Items":[` + strings.Repeat(item+",", count-1) + item + `]}`
		if got, err := readItems(text, stream.ItemOptions{Plain: plain}); err != nil || len(got) != count {
			t.Errorf("plain %v: got %d of %d items, %v", plain, len(got), count, err)
		}
	}
}

func TestTheWrongKindOfFileDeliversNothing(t *testing.T) {
	const record = `{"eventName":"REMOVE","dynamodb":{"Keys":{"id":{"S":"a"}}}}`
	for _, c := range []struct {
		text  string
		plain bool
		want  error
	}{
		{"", false, stream.ErrNoItems},
		{"[1,2]", false, stream.ErrNoItems},
		{`{"Items":[],"Count":0}`, false, nil},
		{`{"id":"a"}`, false, stream.ErrPlain},
		{`{"Items":[{"id":"a"}]}`, false, stream.ErrPlain},
		{`{"Item":{"id":{"S":"a"}}}`, true, stream.ErrTyped},
		{`{"ID":{"S":"a"}}`, false, stream.ErrNoKey},
		{strings.Repeat(`{"ID":{"S":"a"}}`, 2000), false, stream.ErrNoKey},
		{record, false, stream.ErrRecords},
		{`{"Records":[` + record + `]}`, false, stream.ErrRecords},
		{`{"Records":[` + record + `]}`, true, stream.ErrRecords},
		{`{"detail":` + record + `}`, false, stream.ErrRecords},
	} {
		if got, err := readItems(c.text, stream.ItemOptions{Plain: c.plain}); got != nil || !errors.Is(err, c.want) {
			t.Errorf("%.60s: got %q and %v, want %v", c.text, got, err, c.want)
		}
	}
}

func TestABadItemCostsNoOther(t *testing.T) {
	const good = `{"id":{"S":"a"}}`
	for _, bad := range []string{`{"other":{"S":"a"}}`, `{"id":{"S":"b"},"n":{"N":"x"}}`, `{"id":{"BOOL":true}}`, `7`} {
		got, err := readItems(bad+"\n"+good+"\n"+bad+"\n"+good, stream.ItemOptions{})
		if want := []string{"bad", `{"id":"a"}`, "bad", `{"id":"a"}`}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", bad, got, err)
		}
	}
	for _, bad := range []string{`{"id":"b","id":"c"}`, `{"id":"b","n":1e999999}`, "{\"id\":\"b\",\"s\":\"\xff\"}"} {
		got, err := readItems(bad+`{"id":"a"}`, stream.ItemOptions{Plain: true})
		if want := []string{"bad", `{"id":"a"}`}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", bad, got, err)
		}
	}
}

func TestALineThatIsNotJSONIsNamedAndPassedOver(t *testing.T) {
	const good = `{"id":{"S":"a"}}` + "\n"
	many := strings.Repeat(good, 100_000) // more than the first window
	for _, broken := range []string{`{"id":{"S":"b`, `{"id":`, `{"Item":{"id":{"S":"b"}}`, "hello"} {
		got, err := readItems(good+broken+"\n"+many+broken+"\n"+good, stream.ItemOptions{})
		if len(got) != 100_002 || err == nil ||
			!strings.Contains(err.Error(), "line 2 is not") || !strings.Contains(err.Error(), "line 100003 is not") {
			t.Errorf("%s: got %d items, and %v", broken, len(got), err)
		}
	}
}

func TestAPlainItemWithoutItsKeyIsNoScan(t *testing.T) {
	const text = `{"id":"a"}{"ttl":1,"Items":[]}{"Items":[{"id":"sku"}],"ttl":1}`
	got, err := readItems(text, stream.ItemOptions{Plain: true})
	if want := []string{`{"id":"a"}`, "bad", "bad"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOnlyTheLastPageSaysWhetherAScanWasCutShort(t *testing.T) {
	const items = `"Items":[{"id":{"S":"a"}}]`
	const cursor = `"LastEvaluatedKey":{"id":{"S":"a"}}`
	for _, c := range []struct {
		text     string
		cutShort bool
	}{
		{`{` + items + `,` + cursor + `}`, true},
		{`{` + cursor + `,` + items + `}`, true},
		{`{` + items + `,"NextToken":"abc","LastEvaluatedKey":null}`, true},
		{`{"Items":[],` + cursor + `}`, true},
		{`{` + items + `}{` + items + `,` + cursor + `}`, true},
		{`{` + items + `,` + cursor + `}{"Items":[]}`, false},
		{`{` + items + `,"Count":1}`, false},
		{`{` + items + `,"NextToken":null}`, false},
		{`{` + items + `,"NextToken":"","LastEvaluatedKey": { }}`, false},
		{`{"Items":[{"id":{"S":"a"},"NextToken":{"S":"abc"}}]}`, false},
		{`{"id":{"S":"a"},"NextToken":{"S":"abc"}}`, false},
	} {
		options := stream.ItemOptions{PartitionKey: "id"}
		got, err := stream.ReadItems(strings.NewReader(c.text), options, func(*stream.Record) error { return nil })
		if err != nil || got.CutShort != c.cutShort {
			t.Errorf("%s: got %v, %v", c.text, got, err)
		}
	}
}

func TestOnlyAWholeBufferIsABinary(t *testing.T) {
	for buffer, want := range map[string]string{
		`{"data":[104,105],"type":"Buffer"}`:   `{"id":"a","v":["aGk="]}`,
		`{"type":"Buffer","data":[]}`:          `{"id":"a","v":[""]}`,
		`{"1":105,"0":104}`:                    `{"id":"a","v":["aGk="]}`,
		`{}`:                                   "bad",
		`{"0":104,"2":105}`:                    "bad",
		`{"0":256}`:                            "bad",
		`{"type":"Buffer"}`:                    "bad",
		`{"type":"Buffer","data":[null]}`:      "bad",
		`{"type":"Buffer","data":[1],"end":0}`: "bad",
	} {
		got, err := readItems(`{"id":{"S":"a"},"v":{"BS":[`+buffer+`]}}`, stream.ItemOptions{})
		if err != nil || !slices.Equal(got, []string{want}) {
			t.Errorf("%s: got %q, %v", buffer, got, err)
		}
	}
}
