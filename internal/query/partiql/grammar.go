package partiql

import (
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

var tokens = []lexer.SimpleRule{
	{Name: "Space", Pattern: `\s+|--[^\r\n]*|/\*(?s:.*?)\*/`}, // or a comment
	{Name: "String", Pattern: `'(?:[^']|'')*'`},
	{Name: "Quoted", Pattern: `"(?:[^"]|"")*"`},
	{Name: "Fraction", Pattern: `\.\d+(?:[eE][-+]?\d+)?`},
	{Name: "Number", Pattern: `[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?`},
	{Name: "Word", Pattern: `[\pL_][\pL\pM\pN_]*`},
	{Name: "SetBracket", Pattern: `<<|>>`},
	{Name: "Operator", Pattern: `<>|!=|<=|>=|[=<>]`},
	{Name: "Punctuation", Pattern: `[][(){},.:*]`},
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
	Call      *call        `parser:"| (?! 'size') (?= Word '(') @@"`
	Predicate *predicate   `parser:"| @@"`
}

type call struct {
	Pos      lexer.Position
	Name     string   `parser:"@Word '('"`
	Path     path     `parser:"@@"`
	Argument *operand `parser:"(',' @@)? ')'"`
	Operator string   `parser:"( @('=' | '<>' | '!=')"`
	Truth    string   `parser:"  @('TRUE' | 'FALSE') )?"`
}

type predicate struct {
	Operand operand `parser:"@@"`
	Test    test    `parser:"@@"`
}

type test struct {
	Pos      lexer.Position
	Operator string    `parser:"  @Operator"`
	Other    *operand  `parser:"  @@"`
	IsNot    bool      `parser:"| 'IS' @'NOT'?"`
	Is       string    `parser:"  @Word"`
	Not      bool      `parser:"| @'NOT'?"`
	Between  []operand `parser:"  ( 'BETWEEN' @@ 'AND' @@"`
	In       []operand `parser:"  | 'IN' ('[' @@ (',' @@)* ']' | '(' @@ (',' @@)* ')') )"`
}

// operand is an attribute, its size, or a constant.
type operand struct {
	Pos    lexer.Position
	Size   *path     `parser:"  (?= 'size' '(') 'size' '(' @@ ')'"`
	String string    `parser:"| @String"`
	Number string    `parser:"| @(Number | Fraction)"`
	Word   string    `parser:"| (?= ('TRUE' | 'FALSE' | 'NULL') (?! '.' | '[')) @Word"`
	IsList bool      `parser:"| @'['"`
	List   []operand `parser:"  (@@ (',' @@)*)? ']'"`
	IsMap  bool      `parser:"| @'{'"`
	Map    []member  `parser:"  (@@ (',' @@)*)? '}'"`
	Set    []operand `parser:"| '<<' @@ (',' @@)* '>>'"`
	Path   *path     `parser:"| @@"`
}

type member struct {
	Pos   lexer.Position
	Name  string  `parser:"@String ':'"`
	Value operand `parser:"@@"`
}

// path only finds where a path ends. Package item reads it.
type path struct {
	First string `parser:"@(Word | Quoted)"`
	Steps []step `parser:"@@*"`
}

// The .0 of lines.0 is a Fraction to the lexer.
type step struct {
	Pos  lexer.Position
	Text string `parser:"@('.' (Word | Quoted | '*') | Fraction | '[' ('*' | Number | Fraction | String) ']')"`
}
