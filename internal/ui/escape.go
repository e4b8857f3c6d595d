package ui

import (
	"encoding/binary"
	"fmt"
	"unicode"
	"unicode/utf8"
)

// Printable returns text as one line that a terminal shows, and does not obey.
func Printable(text string) string { return string(AppendPrintable(nil, []byte(text), NoneAllowed)) }

// AppendPrintable appends text, and escapes as \uXXXX the characters that control
// a terminal or reorder what it shows. JSON keeps its meaning under that escape.
// The character allowed is not escaped.
func AppendPrintable(dst, text []byte, allowed rune) []byte {
	start := 0
	for i := skipPlain(text, 0); i < len(text); i = skipPlain(text, i) {
		r, width := utf8.DecodeRune(text[i:])
		invalid := r == utf8.RuneError && width == 1
		if r != allowed && (invalid || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			dst = append(dst, text[start:i]...)
			dst = fmt.Appendf(dst, `\u%04x`, r)
			start = i + width
		}
		i += width
	}
	return append(dst, text[start:]...)
}

// skipPlain returns the first position from i on that is not printable ASCII, or the end.
func skipPlain(text []byte, i int) int {
	const eachByte = 0x0101010101010101
	for ; i+8 <= len(text); i += 8 {
		// Subtracting sets the high bit of a byte below the space, and adding that of DEL.
		word := binary.LittleEndian.Uint64(text[i : i+8])
		if (word|(word-' '*eachByte)|(word+eachByte))&(0x80*eachByte) != 0 {
			break
		}
	}
	for i < len(text) && ' ' <= text[i] && text[i] <= '~' {
		i++
	}
	return i
}

// NoneAllowed makes AppendPrintable escape every control character.
const NoneAllowed = -1
