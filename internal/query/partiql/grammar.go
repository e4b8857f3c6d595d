package partiql

import (
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

var tokens = []lexer.SimpleRule{
	{Name: "Space", Pattern: `\s+`},
	{Name: "String", Pattern: `'(?:[^']|'')*'`},
	{Name: "Quoted", Pattern: `"(?:[^"]|"")*"`},
	{Name: "Number", Pattern: `[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?`},
	{Name: "Word", Pattern: `[\pL_][\pL\pM\pN_]*`},
	{Name: "Operator", Pattern: `<>|!=|<=|>=|[=<>]`},
	{Name: "Punctuation", Pattern: `[][(),.*]`},
}

// parser is built on first use, because that takes milliseconds which most commands can save.
var parser = sync.OnceValue(func() *participle.Parser[disjunction] {
	return participle.MustBuild[disjunction](
		participle.Lexer(lexer.MustSimple(tokens)),
		participle.Elide("Space"),
		participle.CaseInsensitive("Word"),
		participle.UseLookahead(0), // backtracking would report a mistake before its place
	)
})

type disjunction struct {
	Terms []conjunction `parser:"@@ ('OR' @@)*"`
}

type conjunction struct {
	Factors []factor `parser:"@@ ('AND' @@)*"`
}

// The lookaheads let an attribute be named like a function.
type factor struct {
	Not       *factor      `parser:"  'NOT' @@"`
	Group     *disjunction `parser:"| '(' @@ ')'"`
	Reversed  *reversed    `parser:"| (?= String | Number) @@"`
	Predicate *predicate   `parser:"| (?= 'size' | Quoted | Word (?! '(')) @@"`
	Call      *call        `parser:"| @@"`
}

type call struct {
	Pos      lexer.Position
	Name     string    `parser:"@Word '('"`
	Path     path      `parser:"@@"`
	Argument *constant `parser:"(',' @@)? ')'"`
}

// reversed is a comparison with the constant first.
type reversed struct {
	Constant constant `parser:"@@"`
	Operator string   `parser:"@Operator"`
	Operand  operand  `parser:"@@"`
}

type predicate struct {
	Operand operand `parser:"@@"`
	Test    test    `parser:"@@"`
}

type test struct {
	Pos      lexer.Position
	Operator string     `parser:"  @Operator"`
	Constant *constant  `parser:"  @@"`
	IsNot    bool       `parser:"| 'IS' @'NOT'?"`
	Is       string     `parser:"  @('MISSING' | 'NULL')"`
	Not      bool       `parser:"| @'NOT'?"`
	Between  []constant `parser:"  ( 'BETWEEN' @@ 'AND' @@"`
	In       []constant `parser:"  | 'IN' ('[' @@ (',' @@)* ']' | '(' @@ (',' @@)* ')') )"`
}

type operand struct {
	Size *path `parser:"  (?= 'size' '(') 'size' '(' @@ ')'"`
	Path *path `parser:"| @@"`
}

type path struct {
	First name   `parser:"@@"`
	Steps []step `parser:"@@*"`
}

type name struct {
	Word   string `parser:"  @Word"`
	Quoted string `parser:"| @Quoted"`
}

type step struct {
	Pos    lexer.Position
	Name   *name  `parser:"  '.' @@"`
	Any    bool   `parser:"| '[' ( @'*'"`
	Index  string `parser:"      | @Number"`
	String string `parser:"      | @String ) ']'"`
}

// constant also takes a name, which is most likely a string without its quotes.
type constant struct {
	Pos    lexer.Position
	String string `parser:"  @String"`
	Number string `parser:"| @Number"`
	Name   *name  `parser:"| @@"`
}
