package item

import (
	"bytes"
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
