package format

import (
	"bytes"
	"testing"
)

func TestTextIsQuotedAsTheLibraryQuotesIt(t *testing.T) {
	for length := range 20 {
		for at := range length {
			for c := range 256 {
				text := bytes.Repeat([]byte("k"), length)
				text[at] = byte(c)
				if got, want := appendText(nil, text), appendString(nil, text); !bytes.Equal(got, want) {
					t.Fatalf("%q is %s, want %s", text, got, want)
				}
			}
		}
	}
}
