// Package itemtest makes items for tests: given ones, and random ones that
// reach the corners of every DynamoDB type.
package itemtest

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/scan"
)

// Decode returns the item in valid DynamoDB JSON.
func Decode(t testing.TB, image string) *item.Item {
	t.Helper()
	var s scan.Scanner
	var it item.Item
	s.Reset([]byte(image), 0)
	if fault := it.Decode(&s); fault.Cause != "" || s.Err() != nil {
		t.Fatalf("decode %s: fault %v, error %v", image, fault, s.Err())
	}
	return &it
}

// Path parses a sound path.
func Path(t testing.TB, text string) item.Path {
	t.Helper()
	path, err := item.ParsePath(text)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Random returns an item in minimal DynamoDB JSON, which must come back byte for byte.
func Random(r *rand.Rand) string { return attributes(r, 4) }

func attributes(r *rand.Rand, depth int) string {
	return "{" + join(r.IntN(6), func(i int) string {
		// Digits make names unique, and like the positions of a list.
		return fmt.Sprintf(`"%s%d":%s`, text(r), i, value(r, depth))
	}) + "}"
}

func value(r *rand.Rand, depth int) string {
	scalars := []struct {
		tag  string
		make func(*rand.Rand) string
	}{{"S", text}, {"N", Number}, {"B", binary}}
	scalar := scalars[r.IntN(len(scalars))]
	quoted := func(int) string { return `"` + scalar.make(r) + `"` }
	switch choice := r.IntN(9); {
	case choice == 0:
		return fmt.Sprintf(`{"BOOL":%t}`, r.IntN(2) == 0)
	case choice == 1:
		return `{"NULL":true}`
	case choice == 2:
		return `{"` + scalar.tag + `S":[` + join(r.IntN(4), quoted) + "]}"
	case choice <= 4 && depth > 0:
		return `{"L":[` + join(r.IntN(4), func(int) string { return value(r, depth-1) }) + "]}"
	case choice == 5 && depth > 0:
		return `{"M":` + attributes(r, depth-1) + "}"
	}
	return `{"` + scalar.tag + `":` + quoted(0) + "}"
}

func join(n int, element func(int) string) string {
	elements := make([]string, n)
	for i := range elements {
		elements[i] = element(i)
	}
	return strings.Join(elements, ",")
}

var pieces = []string{
	"a", "S", "null", " ", ".", ",", "{", "/", `\"`, `\\`, `\n`, `\u0000`, "\x7f", "é", "\u2028", "日本", "😀", "\ufffd",
	"some longer text",
}

func text(r *rand.Rand) string {
	var b strings.Builder
	for range r.IntN(5) {
		b.WriteString(pieces[r.IntN(len(pieces))])
	}
	return b.String()
}

func binary(r *rand.Rand) string {
	content := make([]byte, r.IntN(12))
	for i := range content {
		content[i] = byte(r.Uint32())
	}
	return base64.StdEncoding.EncodeToString(content)
}

// Number returns a number of up to 38 digits, in JSON's syntax.
func Number(r *rand.Rand) string {
	digits := []byte{byte('1' + r.IntN(9))}
	for range r.IntN(38) {
		digits = append(digits, "0001234567899"[r.IntN(13)])
	}
	number := string(digits)
	if point := r.IntN(2 * len(digits)); point == 0 {
		number = "0." + number
	} else if point < len(digits) {
		number = number[:point] + "." + number[point:]
	}
	if r.IntN(4) == 0 {
		number += fmt.Sprintf("E%+d", r.IntN(218)-130)
	}
	return "-"[:r.IntN(2)] + number
}

// Fingerprint is equal for two values exactly when DynamoDB holds them equal.
func Fingerprint(v item.Value) [sha256.Size]byte {
	digest := sha256.New()
	v.HashFingerprint(digest)
	return [sha256.Size]byte(digest.Sum(nil))
}
