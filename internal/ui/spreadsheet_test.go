package ui

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestCell(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "a=b": "a=b", "-5": "-5", "-1.5e+21": "-1.5e+21", "a\nb": "a\nb", "\x1b[2J": `\u001b[2J`,
		"=1+1": "'=1+1", "-5+A1": "'-5+A1", "+15550100": "'+15550100", "@SUM(A1)": "'@SUM(A1)",
		"  =1": "'  =1", "\n=1": "'\n=1", "\t=1": `\u0009=1`, "＝1": "'＝1",
	} {
		if got := string(AppendCell(nil, []byte(text))); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func FuzzKeyCell(f *testing.F) {
	for _, key := range []string{
		"a", "'", "'a", "=a", "'=a", "''=a", "-5", "'-5", " a", "' a", "a\r\nb", `a\u000a`, `'a\u000a`, `=\u005c`,
		"\\\x1b", "1E+17", "'1E+17", "\u202ea",
	} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		cell := string(AppendKeyCell(nil, []byte(key)))
		if isFormula([]byte(cell)) || LooksRounded(cell) || strings.ContainsFunc(cell, unicode.IsControl) {
			t.Errorf("%q is written as %q, which is not safe", key, cell)
		}
		if got := ParseKeyCell(cell); got != key && utf8.ValidString(key) {
			t.Errorf("%q is written as %q, and read as %q", key, cell, got)
		}
	})
}
