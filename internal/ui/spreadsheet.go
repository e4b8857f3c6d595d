package ui

import (
	"regexp"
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

// Cell returns text as a cell of CSV, before quoting. Line feeds stay.
func Cell(text string) string {
	cell := string(AppendPrintable(nil, []byte(text), '\n'))
	if isFormula(cell) {
		return textMark + cell
	}
	return cell
}

func isFormula(text string) bool {
	if _, isNumber := item.ParseNumber([]byte(text)); isNumber {
		return text[0] == '+' // a telephone number would lose its sign
	}
	first, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(text, unicode.IsSpace))
	return strings.ContainsRune("=+-@＝＋－＠", first)
}

// LooksRounded reports whether a cell is in the form that a spreadsheet gives a long number: 1.23457E+17.
func LooksRounded(cell string) bool { return scientific.MatchString(cell) }

// KeyCell is Cell for a key, which ParseKeyCell must get back exactly. It also
// marks a key that would look like a mistake, or like another key that is marked.
func KeyCell(key string) string {
	printable := Printable(key)
	bare := strings.TrimLeft(key, textMark)
	looksEscaped := bare != key && strings.Contains(key, `\u`)
	if printable == key && !isFormula(bare) && !LooksRounded(bare) && bare == strings.TrimSpace(bare) && !looksEscaped {
		return key
	}
	key = strings.ReplaceAll(key, `\u`, `\u005cu`)
	return textMark + Printable(key)
}

// ParseKeyCell undoes KeyCell. A ' that KeyCell would not have put there is part of the key.
func ParseKeyCell(cell string) string {
	escaped, marked := strings.CutPrefix(cell, textMark)
	if !marked {
		return cell
	}
	key := unicodeEscape.ReplaceAllStringFunc(escaped, func(sequence string) string {
		code, _ := strconv.ParseUint(sequence[2:], 16, 16) // the pattern has checked it
		return string(rune(code))
	})
	if KeyCell(key) != cell {
		return cell
	}
	return key
}
