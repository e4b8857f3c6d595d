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

// IsPlain reports whether text is all printable ASCII, which AppendPrintable leaves as it is.
func IsPlain(text []byte) bool { return skipPlain(text, 0) == len(text) }

// skipPlain returns the first position from i on that is not printable ASCII, or the end.
func skipPlain(text []byte, i int) int {
	rest := text[i:]
	for len(rest) >= 32 && unplain(rest)|unplain(rest[8:])|unplain(rest[16:])|unplain(rest[24:]) == 0 {
		rest = rest[32:]
	}
	for len(rest) >= 8 && unplain(rest) == 0 {
		rest = rest[8:]
	}
	if len(rest) < 8 && len(text) >= 8 && unplain(text[len(text)-8:]) == 0 {
		return len(text)
	}
	for len(rest) > 0 && ' ' <= rest[0] && rest[0] <= '~' {
		rest = rest[1:]
	}
	return len(text) - len(rest)
}

// unplain is zero if the first eight bytes are printable ASCII.
func unplain(text []byte) uint64 {
	const eachByte = 0x0101010101010101
	// Subtracting sets the high bit of a byte below the space, and adding that of DEL.
	word := binary.LittleEndian.Uint64(text)
	return ((word - ' '*eachByte) | (word + eachByte)) & (0x80 * eachByte)
}

// NoneAllowed makes AppendPrintable escape every control character.
const NoneAllowed = -1
