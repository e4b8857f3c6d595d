package query

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// Place says where a selected row holds the values that were asked for, and what kind of row it is.
type Place struct {
	// Paths has * for a position in a list, and for a name that looks like data.
	Paths []string `json:"paths"`
	// PK and SK are the kinds of the keys, such as USER#… or PROFILE. Each is empty if the key shows none.
	PK string `json:"pk"`
	SK string `json:"sk"`
}

var (
	plainName = regexp.MustCompile(`^[\pL_][\pL\d_ -]{0,63}$`)
	keyKind   = regexp.MustCompile(`^(#?[A-Za-z_-]{1,32}#|[A-Z_]{2,32}$)`)
)

// A Locator finds the Place of one selected row after another.
type Locator struct {
	paths []string // of the attributes that are asked about by name
	// searches are the conditions that look everywhere, and values what they look for, folded.
	searches []Condition
	values   [][]byte
	part     Candidate
}

// Locator returns a Locator for the rows that the selector takes.
func (s *Selector) Locator() *Locator {
	l := new(Locator)
	for _, condition := range s.Tree() {
		switch c := condition.(type) {
		case *Mentions:
			l.searches = append(l.searches, c)
			l.values = append(l.values, foldAll(c.whole.Values, true)...)
		case Term:
			if c.Field.Of == OfAttribute {
				l.paths = append(l.paths, c.Field.Path.Typed())
			}
			if c.Field.Of == OfAnywhere {
				l.searches = append(l.searches, c)
				l.values = append(l.values, foldAll(c.Values, true)...)
			}
		}
	}
	return l
}

// SearchesFor reports whether a name holds a value that the selector looks for everywhere.
func (s *Selector) SearchesFor(name string) bool {
	l := s.Locator()
	isValue := slices.ContainsFunc(l.values, func(value []byte) bool { return bytes.EqualFold(value, []byte(name)) })
	return isValue || l.holds(item.Keys(item.Scalar{Type: item.S, Text: []byte(name)}))
}

// Place returns that of a selected row.
func (l *Locator) Place(c *Candidate) Place {
	row := c.Row
	keys := row.Layout.Keys
	paths := slices.Concat(l.paths, l.search(keysOf(row), nil), l.search(c.item().Image, nil))
	slices.Sort(paths)
	return Place{Paths: slices.Compact(paths), PK: l.kindOf(keys.Partition, row.PK), SK: l.kindOf(keys.Sort, row.SK)}
}

// search returns the paths at which a value holds what is looked for.
func (l *Locator) search(value item.Value, at []string) (paths []string) {
	if !l.holds(value) {
		return nil
	}
	kind := value.Type()
	if kind != item.M && kind != item.L {
		return []string{item.NewPath(at...).Typed()}
	}
	for member := range value.Members() {
		name := "*"
		if kind == item.M && (at == nil || plainName.Match(member.Name())) && !l.reveals(member.Name()) {
			name = string(member.Name())
		}
		below := append(slices.Clip(at), name)
		paths = append(paths, l.search(member, below)...)
		if kind == item.M && l.holds(item.Keys(item.Scalar{Type: item.S, Text: member.Name()})) {
			paths = append(paths, item.NewPath(below...).Typed())
		}
	}
	return paths
}

func (l *Locator) holds(value item.Value) bool {
	l.part.Decoded(new(format.Row), Known{Image: value})
	return slices.ContainsFunc(l.searches, func(search Condition) bool { return search.Test(&l.part) == Yes })
}

// reveals reports whether printing a text would print a value that is looked for.
func (l *Locator) reveals(text []byte) bool {
	folded := appendFolded(nil, text, true)
	return slices.ContainsFunc(l.values, func(value []byte) bool { return bytes.Contains(folded, value) })
}

func (l *Locator) kindOf(key format.Key, text []byte) string {
	kind := keyKind.Find(text)
	switch {
	case key.Type != item.S || l.reveals(kind):
		return ""
	case len(kind) > 0 && len(kind) < len(text):
		return string(kind) + "…"
	}
	return string(kind)
}

// String is the same for equal places, and is for people to read.
func (p Place) String() string {
	var parts []string
	if p.Paths != nil {
		parts = append(parts, "at "+strings.Join(p.Paths, " and "))
	}
	if p.PK != "" {
		parts = append(parts, "pk "+p.PK)
	}
	if p.SK != "" {
		parts = append(parts, "sk "+p.SK)
	}
	return strings.Join(parts, ", ")
}
