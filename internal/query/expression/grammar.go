package expression

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// Other takes any character, so that every mistake is one of the parser's.
var tokens = sync.OnceValue(func() lexer.Definition {
	return lexer.MustSimple([]lexer.SimpleRule{
		{Name: "space", Pattern: `[ \t\r\n]+`}, // the lexer drops a token with a name in lower case
		{Name: "Name", Pattern: `#\w+`},
		{Name: "Value", Pattern: `:\w+`},
		{Name: "Keyword", Pattern: `(?i:AND|OR|NOT|BETWEEN|IN)\b`},
		{Name: "Word", Pattern: `[a-zA-Z]\w*`},
		{Name: "Index", Pattern: `\d+`},
		{Name: "Comparator", Pattern: `<>|<=|>=|[=<>]`},
		{Name: "Other", Pattern: `(?s:.)`},
	})
})

var (
	conditionParser  = sync.OnceValue(build[disjunction])
	projectionParser = sync.OnceValue(build[pathList])
)

func build[Root disjunction | pathList]() *participle.Parser[Root] {
	return participle.MustBuild[Root](
		participle.Lexer(tokens()),
		participle.CaseInsensitive("Keyword"),
		participle.UseLookahead(0), // backtracking would report a mistake before its place
	)
}

type disjunction struct {
	Terms []conjunction `parser:"@@ ('OR' @@)*"`
}

type conjunction struct {
	Factors []factor `parser:"@@ ('AND' @@)*"`
}

type factor struct {
	Nots       []string  `parser:"@'NOT'*"`
	First      operand   `parser:"@@"`
	Comparator string    `parser:"( @Comparator"`
	Second     *operand  `parser:"  @@"`
	Between    []operand `parser:"| 'BETWEEN' @@ 'AND' @@"`
	In         []operand `parser:"| 'IN' '(' @@ (',' @@)* ')' )?"`
}

// Parentheses may hold a condition or an operand. The reader tells which, so that the parser need not backtrack.
type operand struct {
	Group     *disjunction `parser:"  '(' @@ ')'"`
	Value     string       `parser:"| @Value"`
	Function  string       `parser:"| (?= Word '(') @Word"`
	Arguments []operand    `parser:"  '(' @@ (',' @@)* ')'"`
	Path      *path        `parser:"| @@"`
	EndPos    lexer.Position
}

type pathList struct {
	Paths []path `parser:"@@ (',' @@)*"`
}

// path has a name or the digits of an index for each step.
type path struct {
	Steps []string `parser:"@(Word | Name) ('.' @(Word | Name) | '[' @Index ']')*"`
}

// offsetOf returns the place of a parser's error.
func offsetOf(err error) int {
	if placed, ok := errors.AsType[participle.Error](err); ok {
		return placed.Position().Offset
	}
	return 0
}

// syntaxError quotes the token at an offset, and the text from the token before it to the one after.
func syntaxError(text string, offset int) string {
	source, _ := tokens().Lex("", strings.NewReader(text)) // any text has tokens
	all, _ := lexer.ConsumeAll(source)
	at := slices.IndexFunc(all, func(token lexer.Token) bool { return token.Pos.Offset >= offset || token.EOF() })
	before := all[max(at-1, 0)]
	after := all[min(at+1, len(all)-1)]
	near := strings.TrimSpace(text[before.Pos.Offset : after.Pos.Offset+len(after.Value)])
	return fmt.Sprintf(`Syntax error; token: "%s", near: "%s"`, all[at], near)
}
