package ui

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"ttlarchive/internal/item"
)

// textMark before a cell keeps a spreadsheet from reading it as a formula or a number.
const textMark = "'"

var (
	scientific    = regexp.MustCompile(`^-?\d([.,]\d+)?[Ee][+-]\d+$`)
	unicodeEscape = regexp.MustCompile(`\\u[0-9a-f]{4}`)
)

// AppendCell appends text as a cell of CSV, before quoting. Line feeds stay.
func AppendCell(dst, text []byte) []byte {
	start := len(dst)
	dst = AppendPrintable(dst, text, '\n')
	if isFormula(dst[start:]) {
		return slices.Insert(dst, start, textMark[0])
	}
	return dst
}

func isFormula(text []byte) bool {
	if len(text) == 0 || '0' <= text[0] && text[0] <= '~' && text[0] != '=' && text[0] != '@' {
		return false
	}
	if _, isNumber := item.ParseNumber(text); isNumber {
		return text[0] == '+' // a telephone number would lose its sign
	}
	first, _ := utf8.DecodeRune(bytes.TrimLeftFunc(text, unicode.IsSpace))
	return strings.ContainsRune("=+-@＝＋－＠", first)
}

// LooksRounded reports whether a cell is in the form that a spreadsheet gives a long number: 1.23457E+17.
func LooksRounded(cell string) bool { return looksRounded([]byte(cell)) }

func looksRounded(cell []byte) bool {
	// The second or third byte of a match tells most other text from it, at far less cost.
	digits := bytes.TrimPrefix(cell, []byte("-"))
	return len(digits) > 1 && strings.IndexByte(".,Ee", digits[1]) >= 0 && scientific.Match(cell)
}

// AppendKeyCell is AppendCell for a key, which ParseKeyCell must get back exactly. It also
// marks a key that would look like a mistake, or like another key that is marked.
func AppendKeyCell(dst, key []byte) []byte {
	start := len(dst)
	dst = AppendPrintable(dst, key, NoneAllowed)
	isPrintable := len(dst)-start == len(key) // an escape is longer than what it stands for
	bare := bytes.TrimLeft(key, textMark)
	looksEscaped := len(bare) < len(key) && bytes.Contains(key, []byte(`\u`))
	isPadded := len(bytes.TrimSpace(bare)) < len(bare)
	if isPrintable && !isFormula(bare) && !looksRounded(bare) && !isPadded && !looksEscaped {
		return dst
	}
	key = bytes.ReplaceAll(key, []byte(`\u`), []byte(`\u005cu`))
	return AppendPrintable(append(dst[:start], textMark...), key, NoneAllowed)
}

// ParseKeyCell undoes AppendKeyCell. A ' that it would not have put there is part of the key.
func ParseKeyCell(cell string) string {
	escaped, marked := strings.CutPrefix(cell, textMark)
	if !marked {
		return cell
	}
	key := unicodeEscape.ReplaceAllStringFunc(escaped, func(sequence string) string {
		code, _ := strconv.ParseUint(sequence[2:], 16, 16) // the pattern has checked it
		return string(rune(code))
	})
	if string(AppendKeyCell(nil, []byte(key))) != cell {
		return cell
	}
	return key
}
