package scan_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/item/scan"
)

var whole = []string{
	`{}`, `[ ]`, `""`, `true`, `false`, `null`, `[0,-0,1.5,-12e+3,1E-2]`,
	"{ \"a\" :\t[1 ,{\"b\":null}],\r\n\"a\":{}}",
	`"\"\\\/\b\f\n\r\t\u0000\u001F\u007f\u00e9\u2028\ud83d\ude00"`, `"\ud83d"`, `"\ude00x"`,
	`"1234567é"`, `"12345678é12345678\n日本"`, "\"\xff\"", "\"12345678\xc3\"", "\"\\/\xff\"", "[\"a\",\"\xff\"]",
}

func FuzzAgainstJSONText(f *testing.F) {
	broken := []string{
		``, `01`, `1.`, `-`, `+1`, `1e`, `[1,]`, `{"a":1,}`, `{"a"}`, `{1:2}`, `[}`, `tru e`, `"\x"`, `"\u12g4"`,
		"\"a\nb\"", "\"12345678\x1f\"", "1\x00", `1 2`,
	}
	for _, seed := range append(broken, whole...) {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) > 10_000 {
			data = data[:10_000] // jsontext limits the depth
		}
		var s scan.Scanner
		s.Reset(data, 0)
		source := s.Skip()
		want := jsontext.Value(data).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		if got := s.Err() == nil && s.AtEnd(); got != want {
			t.Fatalf("%q: accepted is %t (%v), and for jsontext %t", data, got, s.Err(), want)
		}
		if !want {
			return
		}
		if !bytes.Equal(source, bytes.Trim(data, " \t\r\n")) {
			t.Fatalf("%q: Skip gave %q", data, source)
		}
		isNumber := jsontext.Value(source).Kind() == '0'
		if got := scan.IsNumber(source); got != isNumber {
			t.Fatalf("IsNumber(%q) = %t", source, got)
		}
		if source[0] != '"' {
			return
		}
		s.Reset(data, 0)
		text, valid := s.String()
		decoded, err := jsontext.AppendUnquote(nil, source)
		if valid != (err == nil) ||
			valid && (!bytes.Equal(text.Decode(), decoded) || !bytes.Equal(text, scan.Escape(decoded))) {
			t.Fatalf("%q: got %q, %t; jsontext has %q, %v", data, text, valid, decoded, err)
		}
	})
}

func TestEveryCutIsTruncated(t *testing.T) {
	for _, text := range whole {
		for cut := range len(text) {
			var s scan.Scanner
			s.Reset([]byte(text[:cut]), 0)
			s.Skip()
			if !errors.Is(s.Err(), scan.ErrTruncated) || s.Pos() != cut {
				t.Errorf("%q: got %v at %d", text[:cut], s.Err(), s.Pos())
			}
		}
	}
}

func TestFirstErrorSticksAndQuotesNothing(t *testing.T) {
	var s scan.Scanner
	s.Reset([]byte(`[1 secret,"x"]`), 0)
	s.Skip()
	first := s.Err()
	if s.Enter('[') || s.Next(']') || s.Skip() != nil || !errors.Is(s.Err(), first) || s.Pos() != 3 {
		t.Errorf("the scanner went on to %d, with %v", s.Pos(), s.Err())
	}
	if errors.Is(first, scan.ErrTruncated) || strings.Contains(first.Error(), "secret") {
		t.Errorf("got %v", first)
	}
}

func TestDepthIsNoError(t *testing.T) {
	var s scan.Scanner
	s.Reset([]byte(strings.Repeat("[", 1e6)+strings.Repeat("]", 1e6)), 0)
	s.Skip()
	if s.Err() != nil || !s.AtEnd() {
		t.Error(s.Err())
	}
}
