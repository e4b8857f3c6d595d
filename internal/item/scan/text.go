package scan

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

var (
	errControl = errors.New("a string holds a line break or control character that is not escaped")
	errEscape  = errors.New("a string holds a backslash that starts no JSON escape")
)

// Text is a string as it stands between the quotes of minimal JSON (RFC 8785).
// Every string has exactly one such form, so texts can be compared, and copied
// into other JSON, without being decoded.
type Text []byte

// Escape returns the Text for s. Bytes that are not UTF-8 become U+FFFD.
func Escape[Bytes ~[]byte | ~string](s Bytes) Text {
	quoted, _ := jsontext.AppendQuote(nil, s) // the error only reports that replacement
	return quoted[1 : len(quoted)-1]
}

// Decode returns the string's own bytes. They may share memory with t.
func (t Text) Decode() []byte {
	if bytes.IndexByte(t, '\\') < 0 {
		return t
	}
	decoded, _ := jsontext.AppendUnquote(nil, slices.Concat([]byte{'"'}, t, []byte{'"'})) // a Text is well formed
	return decoded
}

// String consumes a string, and reports whether it is valid Unicode. The text
// shares the input's memory unless it had to be normalized.
func (s *Scanner) String() (text Text, valid bool) {
	raw, traits := s.rawString()
	if traits == 0 {
		return raw, true
	}
	return s.normalize(raw, traits)
}

// normalize checks, and if need be rewrites, the string that was just consumed.
func (s *Scanner) normalize(raw []byte, traits traits) (text Text, valid bool) {
	if traits&optionalEscape == 0 {
		return raw, utf8.Valid(raw)
	}
	decoded, err := jsontext.AppendUnquote(nil, s.data[s.pos-len(raw)-2:s.pos])
	return Escape(decoded), err == nil
}

type traits uint8

const (
	beyondASCII    traits = 1 << iota
	optionalEscape        // holds \u or \/, which may have a shorter form
)

// rawString consumes a string and returns what lies between its quotes.
func (s *Scanner) rawString() ([]byte, traits) {
	if (s.pos == len(s.data) || s.data[s.pos] != '"') && s.Peek() != '"' {
		s.fail(errString)
		return nil, 0
	}
	// Most strings are plain ASCII: this loop stops at the first byte that is not.
	text := s.data[s.pos+1:]
	n := 0
	for ; n < len(text)-7; n += 8 {
		word := binary.LittleEndian.Uint64(text[n : n+8 : len(text)])
		if stops := (specialBytes(word) | word) & highBits; stops != 0 {
			n += bits.TrailingZeros64(stops) >> 3
			if text[n] != '"' {
				break
			}
			s.pos += n + 2
			return text[:n], 0
		}
	}
	return s.restOfString(s.pos+1, s.pos+1+n)
}

// restOfString is rawString from data[i] on, for a string that began at start.
func (s *Scanner) restOfString(start, i int) ([]byte, traits) {
	data := s.data
	var found traits
	var seen uint64 // the bytes passed over, ORed together
	for i < len(data) {
		if i+8 <= len(data) {
			word := binary.LittleEndian.Uint64(data[i:])
			stops := specialBytes(word) &^ word & highBits
			seen |= word & (stops ^ (stops - 1)) // only up to the first stop
			if stops == 0 {
				i += 8
				continue
			}
			i += bits.TrailingZeros64(stops) / 8
		}
		switch c := data[i]; {
		case c == '"':
			if seen&highBits != 0 {
				found |= beyondASCII
			}
			s.pos = i + 1
			return data[start:i], found
		case c == '\\':
			s.pos = i + 1
			found |= s.escape()
			if s.err != nil {
				return nil, 0
			}
			i = s.pos
		case c < ' ':
			s.pos = i
			s.fail(errControl)
			return nil, 0
		default:
			seen |= uint64(c)
			i++
		}
	}
	s.pos = len(data)
	s.fail(ErrTruncated)
	return nil, 0
}

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// specialBytes sets the high bit of the first byte of ASCII in word that is a
// quote, a backslash or a control character: subtracting borrows from that bit
// only where a byte is too small. All other bits are for the caller to mask,
// and those of later bytes may be set falsely.
func specialBytes(word uint64) uint64 {
	quoteOrControl := (word ^ lowBits*('"'^' ')) - lowBits*(' '+1) // the quote and the space trade places
	backslash := (word ^ lowBits*'\\') - lowBits
	return quoteOrControl | backslash
}

// escape consumes what follows a backslash.
func (s *Scanner) escape() traits {
	switch {
	case s.oneOf(`n"\trbf`):
		return 0
	case s.oneOf("/"):
		return optionalEscape
	}
	const hex = "0123456789abcdefABCDEF"
	if !s.oneOf("u") || !s.oneOf(hex) || !s.oneOf(hex) || !s.oneOf(hex) || !s.oneOf(hex) {
		s.fail(errEscape)
	}
	return optionalEscape
}

func (s *Scanner) oneOf(set string) bool {
	if s.pos == len(s.data) || strings.IndexByte(set, s.data[s.pos]) < 0 {
		return false
	}
	s.pos++
	return true
}
