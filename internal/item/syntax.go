package item

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// ParsePath reads a path as a person types it: lines.0.sku or lines[0].sku, and lines.*.sku or
// lines[*].sku. A name may be in quotes, as in "a.b".c and c['a.b'], and a backslash makes the
// next character part of the name. Spaces around the path do not count.
//
// Brackets and quotes may also be part of an attribute's name, so such a path has two Readings.
func ParsePath(text string) (Path, error) {
	literal, err := ParseStoredPath(text)
	spelled, isSpelled := readSteps(trimSpace(text))
	hasEmptyName := slices.ContainsFunc(spelled, func(step Spelled) bool { return step.Name == "" })
	if !isSpelled || hasEmptyName || !utf8.ValidString(text) {
		return literal, err
	}
	path := pathOf(spelled)
	if err == nil && literal.text != path.text {
		path.literal = &literal
		path.typed = trimSpace(text)
	}
	return path, nil
}

// ParseStoredPath reads what Path.String writes, in which brackets and quotes are parts of names.
func ParseStoredPath(text string) (Path, error) {
	if !utf8.ValidString(text) {
		return Path{}, fmt.Errorf("the path %q is not UTF-8", text)
	}
	var steps []Spelled
	for _, piece := range Split(trimSpace(text), '.') {
		step, err := bareStep(piece)
		if err != nil {
			return Path{}, fmt.Errorf("the path %q %w", text, err)
		}
		if piece == "" {
			return Path{}, fmt.Errorf(`the path %q has an empty name (a dot in a name is written \.)`, text)
		}
		steps = append(steps, step)
	}
	return pathOf(steps), nil
}

// Spelled is one step of a path, and how it was written.
type Spelled struct {
	Name string
	Form Form
}

// Form is a way to write a step.
type Form uint8

// The forms.
const (
	Bare      Form = iota // sku, 0 or *
	Quoted                // "sku", ['sku'] or \*, which is only a name
	Bracketed             // [0] or [*]
)

// nextStep matches a step in quotes, in brackets and quotes, in brackets, or bare.
var nextStep = regexp.MustCompile(`(?s)^(?:\."((?:[^"]|"")*)"|\['((?:[^']|'')*)'\]|\[(\d+|\*)\]|` +
	`\.((?:[^.\[\\]|\\.)+))`)

// readSteps cuts a path into its steps. It reports false if a bracket is out of place.
func readSteps(text string) (steps []Spelled, ok bool) {
	for rest := "." + text; rest != ""; {
		step, length := ReadStep(rest)
		if length == 0 {
			return nil, false
		}
		steps = append(steps, step)
		rest = rest[length:]
	}
	return steps, true
}

// ReadStep reads the step at the start of text, with its dot or its brackets. Its length is 0 if there is none.
func ReadStep(text string) (step Spelled, length int) {
	parts := nextStep.FindStringSubmatch(text)
	switch {
	case parts == nil:
		return step, 0
	case parts[4] != "":
		step, _ = bareStep(parts[4]) // the pattern has checked its backslashes
	case parts[3] != "":
		step = Spelled{Name: leadingZeros.ReplaceAllString(parts[3], "$1"), Form: Bracketed}
	case parts[2] != "":
		step = Spelled{Name: strings.ReplaceAll(parts[2], "''", "'"), Form: Quoted}
	default:
		step = Spelled{Name: strings.ReplaceAll(parts[1], `""`, `"`), Form: Quoted}
	}
	return step, len(parts[0])
}

var leadingZeros = regexp.MustCompile(`^0+(\d)`)

func bareStep(piece string) (Spelled, error) {
	name, err := unescape(piece)
	if piece == `\*` {
		return Spelled{Name: name, Form: Quoted}, err
	}
	return Spelled{Name: name}, err
}

func pathOf(spelled []Spelled) Path {
	names := make([]string, len(spelled))
	for i, step := range spelled {
		names[i] = step.Name
	}
	path := NewPath(names...)
	for i, step := range spelled {
		path.steps[i].quoted = step.Form == Quoted
	}
	return path
}

// Typed formats the path so that ParsePath reads it back.
func (p Path) Typed() string {
	if p.literal != nil {
		return p.typed
	}
	pieces := Split(p.text, '.')
	for i, step := range p.steps {
		pieces[i] = strings.ReplaceAll(pieces[i], "[", `\[`)
		if strings.HasPrefix(pieces[i], `"`) || pieces[i] == "*" && step.quoted {
			pieces[i] = `\` + pieces[i]
		}
	}
	return strings.Join(pieces, ".")
}

// WithPlainStars returns the path in which, to Each, every * is only a name, except at some steps.
func (p Path) WithPlainStars(except ...int) Path {
	plain := p
	for i, step := range p.steps {
		if !step.quoted && string(step.name) == "*" && !slices.Contains(except, i) {
			plain.steps = slices.Clone(plain.steps)
			plain.steps[i].quoted = true
		}
	}
	return plain
}

// SpreadingSteps returns the index of each step that Each takes for every element.
func (p Path) SpreadingSteps() (indexes []int) {
	for i, step := range p.steps {
		if step.spreads() {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// Split cuts text at each separator that no backslash escapes. The pieces keep
// their backslashes.
func Split(text string, separator byte) []string {
	var pieces []string
	for {
		piece, rest, found := Cut(text, separator)
		pieces = append(pieces, piece)
		if !found {
			return pieces
		}
		text = rest
	}
}

// Cut is strings.Cut at the first separator that no backslash escapes.
func Cut(text string, separator byte) (before, after string, found bool) {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case separator:
			return text[:i], text[i+1:], true
		}
	}
	return text, "", false
}

func unescape(text string) (string, error) {
	var plain []byte
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' {
			i++
			if i == len(text) {
				return "", errors.New(`ends in a backslash (one that is meant is written \\)`)
			}
		}
		plain = append(plain, text[i])
	}
	return string(plain), nil
}

const spaces = " \t\r\n"

func escapeName(name string) string {
	var escaped []byte
	for i, c := range []byte(name) {
		atEdge := i == 0 || i == len(name)-1
		if strings.IndexByte(`\.:,=`, c) >= 0 || atEdge && strings.IndexByte(spaces, c) >= 0 {
			escaped = append(escaped, '\\')
		}
		escaped = append(escaped, c)
	}
	return string(escaped)
}

// trimSpace drops the spaces around text, but not one that is escaped.
func trimSpace(text string) string {
	text = strings.TrimLeft(text, spaces)
	trimmed := strings.TrimRight(text, spaces)
	if escapes(trimmed) && len(trimmed) < len(text) {
		return text[:len(trimmed)+1]
	}
	return trimmed
}

// escapes reports whether text ends in a backslash that applies to what follows.
func escapes(text string) bool {
	return (len(text)-len(strings.TrimRight(text, `\`)))%2 == 1
}
