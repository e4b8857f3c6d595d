package item

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"ttlarchive/internal/item/scan"
)

// Path leads to an attribute: names joined by dots, where a number also
// counts into a list. A backslash makes the next character part of the name.
//
// To At, a * is a plain name. To Remove and a Walker, it is also every element of a list.
type Path struct {
	steps   []step
	text    string
	hasStar bool
}

type step struct {
	name  scan.Text
	index int // a position in a list, or noElement or everyElement
}

const (
	noElement    = -1
	everyElement = -2
)

// NewPath joins names, each taken literally.
func NewPath(names ...string) Path {
	var p Path
	escaped := make([]string, len(names))
	for i, name := range names {
		index, err := strconv.Atoi(name)
		if err != nil || index < 0 || strconv.Itoa(index) != name {
			index = noElement
		}
		if name == "*" && i > 0 { // an item itself is never a list
			index = everyElement
			p.hasStar = true
		}
		p.steps = append(p.steps, step{name: scan.Escape(name), index: index})
		escaped[i] = escapeName(name)
	}
	p.text = strings.Join(escaped, ".")
	return p
}

// ParsePath reads a path as a person types it. Spaces around it do not count.
func ParsePath(text string) (Path, error) {
	if !utf8.ValidString(text) {
		return Path{}, fmt.Errorf("the path %q is not UTF-8", text)
	}
	names := Split(trimSpace(text), '.')
	for i, name := range names {
		var err error
		names[i], err = unescape(name)
		if err != nil {
			return Path{}, fmt.Errorf("the path %q %w", text, err)
		}
		if name == "" {
			return Path{}, fmt.Errorf(`the path %q has an empty name (a dot in a name is written \.)`, text)
		}
	}
	return NewPath(names...), nil
}

// String formats the path so that ParsePath reads it back.
func (p Path) String() string { return p.text }

// MarshalText implements encoding.TextMarshaler.
func (p Path) MarshalText() ([]byte, error) { return []byte(p.text), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Path) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePath(string(text))
	return err
}

// Names returns the path's steps.
func (p Path) Names() []string {
	names := make([]string, len(p.steps))
	for i, step := range p.steps {
		names[i] = string(step.name.Decode())
	}
	return names
}

// IsNested reports whether the path leads below an item's own attributes.
func (p Path) IsNested() bool { return len(p.steps) > 1 }

// HasStar reports whether the path has a * that can stand for every element of a list.
func (p Path) HasStar() bool { return p.hasStar }

// Within reports whether p is other, or leads into it. A * in other covers every position.
func (p Path) Within(other Path) bool {
	return len(p.steps) >= len(other.steps) &&
		slices.EqualFunc(p.steps[:len(other.steps)], other.steps, func(a, b step) bool {
			return bytes.Equal(a.name, b.name) || a.index >= 0 && b.index == everyElement
		})
}

// Overlap returns the path to what lies within both p and other, if anything can.
func (p Path) Overlap(other Path) (_ Path, found bool) {
	if len(p.steps) < len(other.steps) {
		return other.Overlap(p)
	}
	names := p.Names()
	for i, b := range other.steps {
		switch a := p.steps[i]; {
		case bytes.Equal(a.name, b.name), a.index >= 0 && b.index == everyElement:
		case b.index >= 0 && a.index == everyElement:
			names[i] = string(b.name)
		default:
			return Path{}, false
		}
	}
	return NewPath(names...), true
}

// WithinAny is Within for paths as a row stores them.
func (p Path) WithinAny(texts []string) bool {
	return slices.ContainsFunc(texts, func(text string) bool {
		other, err := ParsePath(text)
		return err == nil && p.Within(other)
	})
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

// maxNestedBytes is the size of DynamoDB's largest item. A Walker goes into no longer string,
// which bounds the memory that it takes.
const maxNestedBytes = 400 << 10

// Locate is At. If it finds no value, it also reports whether a Walker may: the path
// stopped at a string, or with a * at a list.
func (v Value) Locate(path Path) (value Value, further bool) {
	for _, step := range path.steps {
		i := v.find(step)
		if i == 0 {
			return nil, v.Type() == S || v.Type() == L && step.index == everyElement
		}
		v = v[i : i+int(v[i].size)]
	}
	return v, false
}

// picks reports whether a step of a setting's path leads from a parent to one of its members.
func (s step) picks(parent Type, member *node, position int) bool {
	if parent == L {
		return s.index == position || s.index == everyElement
	}
	return parent == M && string(member.name()) == string(s.name)
}

// Walker follows paths as Columns does: a * on a list is every element, and a path
// goes on into a string that holds a JSON object or array.
//
// It decodes a string once for successive paths, so call Reset between items.
type Walker struct {
	strings []*nestedString // by the number of strings around each
}

type nestedString struct {
	source node
	item   Item
	root   Value // nil if source holds no JSON
}

// Found is a value that a Walker reached. It is valid only until the visit returns.
type Found struct {
	Value
	// StringAt is the number of steps to the outermost string around the value, or 0 if there is none.
	StringAt int
}

// Reset forgets the strings of the last item, and keeps the memory.
func (w *Walker) Reset() {
	for _, nested := range w.strings {
		nested.source = node{}
	}
}

// Walk visits the values at a path in order. It reports whether a * met a list, even an empty one.
func (w *Walker) Walk(image Value, path Path, visit func(Found)) (spread bool) {
	return w.walk(Found{Value: image}, path.steps, 0, 0, visit)
}

// walk takes the steps from next on. Depth counts the strings that it has gone into.
func (w *Walker) walk(at Found, steps []step, next, depth int, visit func(Found)) (spread bool) {
	if next == len(steps) {
		visit(at)
		return false
	}
	if at.Type() == S {
		at.Value = w.decode(at.Value, depth)
		if depth == 0 {
			at.StringAt = next
		}
		depth++
	}
	if at.Type() == L && steps[next].index == everyElement {
		for element := range at.Members() {
			w.walk(Found{Value: element, StringAt: at.StringAt}, steps, next+1, depth, visit)
		}
		return true
	}
	i := at.find(steps[next])
	if i == 0 {
		return false
	}
	at.Value = at.Value[i : i+int(at.Value[i].size)]
	return w.walk(at, steps, next+1, depth, visit)
}

func (w *Walker) decode(text Value, depth int) Value {
	if depth == len(w.strings) {
		w.strings = append(w.strings, new(nestedString))
	}
	nested := w.strings[depth]
	if nested.source != text[0] {
		nested.source = text[0]
		nested.root = nested.item.DecodeBounded(text)
	}
	return nested.root
}

// DecodeBounded is DecodeNested for a string that DynamoDB could have held. It returns nil for a longer one.
func (it *Item) DecodeBounded(v Value) Value {
	if v.Type() != S || len(v[0].text()) > maxNestedBytes && len(v.Text()) > maxNestedBytes {
		return nil
	}
	return it.DecodeNested(v)
}

// remover removes every value at a path in one pass, by moving the other nodes forward.
// To remove them one by one would take quadratic time on a long list.
type remover struct {
	nodes []node
	kept  int
	found bool
}

// keepWithout keeps the value at index from, less what steps lead to in it.
func (r *remover) keepWithout(from int, steps []step) {
	parent := r.nodes[from]
	at := r.kept
	r.keep(parent)
	position := 0
	for i := from + 1; i < from+int(parent.size); position++ {
		member := r.nodes[i]
		end := i + int(member.size)
		switch {
		case !steps[0].picks(parent.kind, &member, position):
			r.keep(r.nodes[i:end]...)
		case len(steps) > 1:
			r.keepWithout(i, steps[1:])
		case parent.kind == L:
			r.found = r.found || member.kind != NULL
			r.keep(newNode(nil, NULL, nullText))
		default:
			r.found = true
		}
		i = end
	}
	r.nodes[at].size = int32(r.kept - at)
}

func (r *remover) keep(nodes ...node) { r.kept += copy(r.nodes[r.kept:], nodes) }
