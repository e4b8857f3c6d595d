package query_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

func packWith[W io.WriteCloser](newWriter func(io.Writer) W) func(string) string {
	return func(content string) string {
		var packed bytes.Buffer
		writer := newWriter(&packed)
		_, _ = io.WriteString(writer, content) // a buffer takes all
		_ = writer.Close()
		return packed.String()
	}
}

var (
	gzipped = packWith(gzip.NewWriter)
	zlibbed = packWith(zlib.NewWriter)
	zstded  = packWith(func(w io.Writer) *zstd.Encoder {
		encoder, _ := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest))
		return encoder
	})
)

// withBinaries has them in a set, within a map.
func withBinaries(binaries ...string) format.Row {
	var members []string
	for _, binary := range binaries {
		members = append(members, `"`+base64.StdEncoding.EncodeToString([]byte(binary))+`"`)
	}
	return format.Row{
		Layout:    &format.Layout{Keys: format.Keys{Partition: format.Key{Name: "id", Type: item.S}}},
		PK:        []byte("k"),
		Item:      fmt.Appendf(nil, `{"id":"k","m":{"b":[%s]}}`, strings.Join(members, ",")),
		ItemTypes: []byte(`{"m":{"b":"BS"}}`),
	}
}

const address = "ann@example.com"

// searchFor says how a row holds the address, and fails if the sieve would have hidden that.
func searchFor(t *testing.T, c *query.Candidate, row format.Row) string {
	t.Helper()
	var s query.Selector
	s.Anywhere([]string{address}, true)
	whole := s.Test(c.Stored(&row))
	mention := query.NewMentions([]string{address}, true).Test(c)
	if whole != query.No && s.Sieve().Pass([]format.Row{row}) == nil {
		t.Error("the sieve drops the row")
	}
	switch {
	case whole == query.Yes && mention == query.No:
		return "whole"
	case whole == query.No && mention == query.Yes:
		return "mentioned"
	case whole == query.No && mention == query.No && !c.Unsearched():
		return "nowhere"
	case whole == query.Unknown && mention == query.Unknown && c.Unsearched():
		return "unsearched"
	case whole == query.Unknown && mention == query.Yes && c.Unsearched():
		return "mentioned, unsearched"
	}
	return fmt.Sprint(whole, mention, c.Unsearched())
}

func TestABinaryIsSearchedAsAStringIs(t *testing.T) {
	var c query.Candidate
	for name, pack := range map[string]func(string) string{
		"plain": func(content string) string { return content }, "gzip": gzipped, "zlib": zlibbed, "zstd": zstded,
		"nested": func(content string) string { return zstded(gzipped(zlibbed(gzipped(content)))) },
	} {
		for content, want := range map[string]string{
			"Ann@Example.com":                     "whole",
			"USER#ann@example.com#7":              "whole",
			` {"to":["ann\u0040example.com"]}`:    "whole",
			`["{\"ann@example.com\":1}"]` + "\n":  "whole",
			`{"note":"ask ann\u0040example.com"}`: "mentioned",
			"\x0a\x0f\xe2ANN@example.com\x10\xf0": "mentioned",
			`{"to":"bob@example.com"}`:            "nowhere",
			"":                                    "nowhere",
		} {
			if got := searchFor(t, &c, withBinaries("\x00", pack(content))); got != want {
				t.Errorf("%q in %s: got %s, want %s", content, name, got, want)
			}
		}
	}
}

func TestABinaryThatDoesNotOpenIsUnsearched(t *testing.T) {
	const note = "the quick brown fox jumps over the lazy dog, and then it sleeps"
	cut := func(packed string, count int) string { return packed[:len(packed)-count] }
	half := strings.Repeat("x", query.MaxOpenedBytes/2)
	atLimit := (half + half + "#" + address)[len(address)+1:]
	var c query.Candidate
	for name, test := range map[string]struct {
		binaries []string
		want     string
	}{
		"gzip, cut":             {[]string{cut(gzipped(note), 20)}, "unsearched"},
		"zlib, cut":             {[]string{cut(zlibbed(note), 9)}, "unsearched"},
		"zstd, cut":             {[]string{cut(zstded(note), 9)}, "unsearched"},
		"zlib, with more":       {[]string{zlibbed(note) + zlibbed(address+address)}, "unsearched"},
		"gzip, with more":       {[]string{gzipped("to#") + gzipped(address)}, "whole"},
		"LZ4":                   {[]string{"\x04\x22\x4d\x18\x64\x40\xa7"}, "unsearched"},
		"too many layers":       {[]string{gzipped(gzipped(gzipped(gzipped(gzipped(gzipped(note))))))}, "unsearched"},
		"beside one that opens": {[]string{cut(gzipped(note), 20), gzipped(address)}, "whole"},
		"at the limit":          {[]string{zstded(atLimit)}, "whole"},
		"cut off by the limit":  {[]string{zstded(atLimit + ".au")}, "mentioned, unsearched"},
		"too much together":     {[]string{zstded(half), zstded(half + "y")}, "unsearched"},
		"text like zlib":        {[]string{"x^2 " + note}, "nowhere"},
	} {
		if got := searchFor(t, &c, withBinaries(test.binaries...)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestAnIDThatBeginsLikeZlibIsPlain(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	var c query.Candidate
	for range 500 {
		id := make([]byte, 14)
		_, _ = random.Read(id) // it never fails
		if got := searchFor(t, &c, withBinaries("\x78\x9c"+string(id))); got != "nowhere" {
			t.Fatalf("%x is %s", id, got)
		}
	}
}

func TestABinaryKeyIsSearched(t *testing.T) {
	row := format.Row{
		Layout: &format.Layout{Keys: format.Keys{Partition: format.Key{Name: "id", Type: item.B}}},
		PK:     base64.StdEncoding.AppendEncode(nil, []byte("USER#"+address)),
		Item:   []byte(`{}`),
	}
	if got := searchFor(t, new(query.Candidate), row); got != "whole" {
		t.Errorf("got %s", got)
	}
}

func TestAnOlderMarkersFieldLooksIntoNoBinary(t *testing.T) {
	var s query.Selector
	s.Anywhere([]string{address}, false)
	s.Terms[0].Field.Binaries = false
	row := withBinaries(address, gzipped(address), "\x1f\x8b\x08")
	if got := s.Test(new(query.Candidate).Stored(&row)); got != query.No {
		t.Errorf("got %v", got)
	}
}
