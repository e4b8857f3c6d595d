package item

import (
	"bytes"
	"iter"
	"slices"
	"strconv"
	"strings"

	"ttlarchive/internal/item/scan"
)

// Path leads to an attribute: names joined by dots, where a number also
// counts into a list. ParsePath has the ways to write one.
//
// To At, a * is a plain name. To Each, Remove and a Walker, it is also every element of a list.
type Path struct {
	steps   []step
	text    string
	hasStar bool
	// literal is the other reading of a path that was typed with brackets or quotes: as parts of its names.
	literal *Path
	typed   string // of a path with two readings
}

type step struct {
	name  scan.Text
	index int // a position in a list, or noElement or everyElement
	// quoted means that a * was typed as a name. Only Each and Spreads heed it, as a stored path cannot say so.
	quoted bool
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

// Readings returns the paths that p may mean, each of which has just one reading. If p was
// typed as lines[0], they are element 0 of lines, and then the attribute with that very name.
func (p Path) Readings() []Path {
	if p.literal == nil {
		return []Path{p}
	}
	literal := *p.literal
	p.literal = nil
	return []Path{p, literal}
}

// String formats the first reading as an archive stores it, so that ParseStoredPath reads it back.
func (p Path) String() string { return p.text }

// MarshalText implements encoding.TextMarshaler.
func (p Path) MarshalText() ([]byte, error) { return []byte(p.text), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Path) UnmarshalText(text []byte) (err error) {
	*p, err = ParseStoredPath(string(text))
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

// Spreads reports whether Each may find several values.
func (p Path) Spreads() bool { return p.hasStar && slices.ContainsFunc(p.steps, step.spreads) }

// SpreadsAt reports whether Each takes the step at an index for every element.
func (p Path) SpreadsAt(index int) bool { return p.steps[index].spreads() }

func (s step) spreads() bool { return s.index == everyElement && !s.quoted }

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

// StoredPaths yields the paths that a row stores as excluded. It passes over a text that is no path.
func StoredPaths(texts []string) iter.Seq[Path] {
	return func(yield func(Path) bool) {
		for _, text := range texts {
			if path, err := ParseStoredPath(text); err == nil && !yield(path) {
				return
			}
		}
	}
}

// WithinAny is Within for paths as a row stores them.
func (p Path) WithinAny(texts []string) bool {
	for other := range StoredPaths(texts) {
		if p.Within(other) {
			return true
		}
	}
	return false
}

// MayLeadInto is WithinAny for Each: it is enough that one of the elements at a * was excluded.
func (p Path) MayLeadInto(texts []string) bool {
	for other := range StoredPaths(texts) {
		if _, found := p.Overlap(other); found && len(other.steps) <= len(p.steps) {
			return true
		}
	}
	return false
}

// maxNestedBytes is the size of DynamoDB's largest item. A Walker goes into no longer string,
// which bounds the memory that it takes.
const maxNestedBytes = 400 << 10

// Each reports whether a value at the path passes a test. A * is also each element of a list or a set.
// Of a path with two readings, it follows the first.
func (v Value) Each(path Path, test func(Value) bool) bool { return v.each(path.steps, test) }

func (v Value) each(steps []step, test func(Value) bool) bool {
	if len(steps) == 0 {
		return test(v)
	}
	if kind := v.Type(); steps[0].spreads() && (kind == L || kind.IsSet()) {
		for element := range v.Members() {
			if element.each(steps[1:], test) {
				return true
			}
		}
		return false
	}
	child := v.child(steps[0])
	return child != nil && child.each(steps[1:], test)
}

// Locate is At. If it finds no value, it also reports whether a Walker may: the path
// stopped at a string, or with a * at a list, or it has two readings.
func (v Value) Locate(path Path) (value Value, further bool) {
	if path.literal != nil {
		return nil, true
	}
	for _, step := range path.steps {
		child := v.child(step)
		if child == nil {
			return nil, v.Type() == S || v.Type() == L && step.index == everyElement
		}
		v = child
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
// Of two readings, the literal one holds for an item that has it.
func (w *Walker) Walk(image Value, path Path, visit func(Found)) (spread bool) {
	if path.literal != nil {
		found := false
		w.Walk(image, *path.literal, func(Found) { found = true })
		if found {
			path = *path.literal
		}
	}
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
	at.Value = at.child(steps[next])
	if at.Value == nil {
		return false
	}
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
