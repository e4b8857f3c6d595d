package stream_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"ttlarchive/internal/item"
	"ttlarchive/internal/stream"
)

func TestTheSuggestedPathGivesTheItems(t *testing.T) {
	items := strings.NewReplacer("A", `{"id":"a"}`, "B", `{"id":"b"}`)
	padding := `{"pad":"` + strings.Repeat("x", 1<<20) + `"},`
	for _, c := range []struct{ text, path string }{
		{`{"x":A}` + "\n" + `{"x":B}`, "x"},
		{`[{"x":A},{"x":B}]`, "x"},
		{`{"Key":A, "a.b" : [ [ A ], [ B ] ]}`, `a\.b.*.*`},
		{`{"r":[{"other":1},{"x":{"Item":A}},{"x":{"Item":B}}]}`, "r.*.x.Item"},
		{`{"body":"{\"x\":{\"id\":\"a\"}}"}{"body":"{\"x\":{\"id\":\"b\"}}"}`, "body.x"},
		{`{"r":[{"x":A},` + strings.Repeat(padding, 20) + `{"x":B}]}`, "r.*.x"},
	} {
		text := items.Replace(c.text)
		_, err := readItems(text, stream.ItemOptions{Plain: true})
		misplaced, found := errors.AsType[*stream.PathError](err)
		if !found || misplaced.Seen.String() != c.path {
			t.Errorf("%.60s: got %v", text, err)
			continue
		}
		got, err := readItems(text, stream.ItemOptions{Plain: true, Path: misplaced.Seen})
		if err != nil || !slices.Equal(got, []string{`{"id":"a"}`, `{"id":"b"}`}) {
			t.Errorf("%.60s: got %q, %v", text, got, err)
		}
	}
}

func TestAPathLeadsPastWhatHoldsNoItems(t *testing.T) {
	for _, c := range []struct {
		text, path string
		items      int
		fails      bool
	}{
		{`{"r":[]}`, "r.*.x", 0, false},
		{`{"r":[{"id":"a"},{"id":"b"}]}`, "r", 2, false},
		{`{"r":[{"id":"a"},{"id":"b"}]}`, "r.1", 1, false},
		{`{"r":[{"x":{"id":"a"}},{"x":{"id":"b"}}]}`, "r[*].x", 2, false},
		{`{"r":[{"id":"a"},{"id":"b"}]}{"r[1]":{"id":"c"}}`, "r[1]", 2, false},
		{`[{"x":{"id":"a"}},{"x":null}]`, "*.x", 1, false},
		{`{"r":[{"y":1}]}`, "r.*.x", 0, true},
		{`{"x":{"id":"a"}}` + "\n" + `{"x":{"id` + "\n" + `{"x":{"id":"c"}}`, "x", 2, true},
		{`{"x":"{\"id\":\"a\"}"}{"x":"{\"id\":"}`, "x", 1, true},
	} {
		path, _ := item.ParsePath(c.path)
		got, err := readItems(c.text, stream.ItemOptions{Plain: true, Path: &path})
		if len(got) != c.items || (err != nil) != c.fails {
			t.Errorf("%s at %s: got %q, %v", c.text, c.path, got, err)
		}
	}
}

func TestAMapInsideAnItemIsNotSuggested(t *testing.T) {
	_, err := readItems(`{"PK":{"S":"a"},"owner":{"M":{"id":{"S":"b"}}}}`, stream.ItemOptions{})
	if !errors.Is(err, stream.ErrNoKey) {
		t.Errorf("got %v", err)
	}
}
