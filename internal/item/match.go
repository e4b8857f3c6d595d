package item

import (
	"fmt"
	"strings"
)

// Literal is a value as a person types it, with no type. It equals a Number by
// value and any other scalar by its text: 007 is the Number 7, not the string 7.
type Literal struct {
	Text   string
	Number string // as a plain decimal; empty if Text is no number
}

// NewLiteral takes text exactly as it is.
func NewLiteral(text string) Literal {
	literal := Literal{Text: text}
	if n, ok := ParseNumber([]byte(text)); ok {
		literal.Number = string(n.AppendPlain(nil))
	}
	return literal
}

// Match is a test of one attribute: path=value, or path=prefix*.
type Match struct {
	Path   Path
	Value  Literal
	Prefix bool
}

// ParseMatch reads path=value, where a trailing * asks for a prefix and a
// backslash makes the next character literal.
func ParseMatch(text string) (Match, error) {
	pathText, value, found := Cut(text, '=')
	if !found {
		return Match{}, fmt.Errorf("%q is not path=value", text)
	}
	path, err := ParsePath(pathText)
	if err != nil {
		return Match{}, err
	}
	match := Match{Path: path}
	value = trimSpace(value)
	if stem, starred := strings.CutSuffix(value, "*"); starred && !escapes(stem) {
		value = stem
		match.Prefix = true
	}
	value, err = unescape(value)
	if err != nil {
		return Match{}, fmt.Errorf("%q %w", text, err)
	}
	match.Value = NewLiteral(value)
	return match, nil
}

// Scalars yields what a Literal is compared with: a scalar itself, or the
// members of a set.
func (v Value) Scalars(yield func(Value) bool) {
	switch kind := v.Type(); {
	case kind.IsSet():
		for member := range v.Members() {
			if member.Type() != Absent && !yield(member) {
				return
			}
		}
	case kind != Absent && kind != M && kind != L:
		yield(v)
	}
}
