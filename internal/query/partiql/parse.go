// Package partiql reads a condition on an item, written as in the WHERE clause
// of DynamoDB's PartiQL, into the tree of package query.
package partiql

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"ttlarchive/internal/query"
)

const (
	// MaxBytes is DynamoDB's own limit on a statement.
	MaxBytes = 8192
	// MaxDepth bounds the nesting of brackets and NOT.
	MaxDepth = 64
)

// Error is a mistake in a condition.
type Error struct {
	Text   string
	Offset int // in bytes
	Cause  string
}

// Error gives the cause, and then the text around the place with a caret under it.
func (e *Error) Error() string {
	const context = 60
	before := []rune(e.Text[:e.Offset])
	after := []rune(e.Text[e.Offset:])
	shown := before[max(len(before)-context, 0):]
	line := strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, string(shown)+string(after[:min(len(after), context)]))
	return fmt.Sprintf("at column %d: %s\n  %s\n  %s^", len(before)+1, e.Cause, line, strings.Repeat(" ", len(shown)))
}

// Parse reads a condition. Its error is an *Error.
func Parse(text string) (query.Condition, error) {
	condition, err := parse(text)
	if err == nil {
		return condition, nil
	}
	mistake := &Error{Text: text, Cause: err.Error()}
	if placed, ok := errors.AsType[participle.Error](err); ok {
		mistake.Offset = min(placed.Position().Offset, len(text))
		mistake.Cause = explain(placed, text[mistake.Offset:])
	}
	return nil, mistake
}

func parse(text string) (query.Condition, error) {
	switch {
	case len(text) > MaxBytes:
		return nil, fmt.Errorf("it is longer than %d bytes: put many keys in a file for --keys", MaxBytes)
	case !utf8.ValidString(text):
		return nil, errors.New("it is not UTF-8")
	}
	if err := checkDepth(text); err != nil {
		return nil, err
	}
	tree, err := parser().ParseString("", text)
	if err != nil {
		return nil, err
	}
	return tree.condition()
}

// checkDepth runs before the parser, which recurses at each level.
func checkDepth(text string) error {
	all, err := parser().Lex("", strings.NewReader(text))
	if err != nil {
		return err
	}
	var open []int // the depth outside each open parenthesis
	depth := 0
	base := 0 // the depth of the innermost parenthesis, without the NOTs since
	for _, token := range all {
		switch strings.ToUpper(token.Value) {
		case "(", "[", "{", "<<":
			open = append(open, base)
			depth++
			base = depth
		case ")", "]", "}", ">>":
			if n := len(open); n > 0 {
				base = open[n-1]
				open = open[:n-1]
			}
			depth = base
		case "NOT":
			depth++
		case "AND", "OR":
			depth = base
		}
		if depth > MaxDepth {
			return mistakeAt(token.Pos, "it is nested more than %d levels deep", MaxDepth)
		}
	}
	return nil
}

// explain replaces the library's messages, which name the grammar's rules.
func explain(err participle.Error, rest string) string {
	const forms = "a test is written as in Total >= 100, Type IN ['a', 'b'], Email IS MISSING or " +
		"begins_with(SK, 'ORDER#'), and tests are joined by AND and OR"
	if _, unreadable := errors.AsType[*lexer.Error](err); unreadable {
		if strings.HasPrefix(rest, "'") || strings.HasPrefix(rest, `"`) {
			return "this quote is never closed"
		}
		if strings.HasPrefix(rest, "/*") {
			return "this comment is never closed"
		}
		return "this character has no meaning here: put a string in 'single quotes', " +
			`and a name that is not a plain word in "double quotes"`
	}
	if _, ours := errors.AsType[*mistake](err); ours {
		return err.Message()
	}
	if strings.TrimSpace(rest) == "" {
		return "the condition ends too early: " + forms
	}
	return "this was not expected: " + forms
}

// mistake is an error in text that the grammar accepts.
type mistake struct{ participle.ParseError }

func mistakeAt(pos lexer.Position, format string, args ...any) error {
	return &mistake{participle.ParseError{Pos: pos, Msg: fmt.Sprintf(format, args...)}}
}
