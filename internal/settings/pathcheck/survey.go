// Package pathcheck finds the paths that a person gave and no item has, and
// what the items have in their place.
//
// Its results name nested attributes, which can be data, such as the keys of a
// map. They are for a terminal or a reply, and never for a log.
package pathcheck

import (
	"slices"
	"strconv"

	"ttlarchive/internal/item"
)

// A near path is looked for within these bounds on time and memory. Whether a
// path is met is decided by every item.
const (
	maxWalkedItems = 10_000
	maxAttributes  = 10_000
)

// Survey watches items for some paths. It is for one goroutine.
type Survey struct {
	items      int
	unmet      []target
	hazards    []*hazard
	walker     item.Walker
	root       attribute
	attributes []*attribute // all below root, in the order first seen
}

// reach is how far a path leads, which depends on the setting that it is in.
type reach int

const (
	literal      reach = iota // into maps, and to one element of a list
	everyElement              // also with * to every element
	intoStrings               // also into strings that hold JSON
	everyMember               // as everyElement, and with * to every member of a set too
)

// target is a path that is watched for.
type target struct {
	path  item.Path
	reach reach
}

// place is where a value lies.
type place struct {
	steps    []string
	pattern  []string // steps with * for each position in a list
	list     []string // the path of the outermost list around it, if any
	inString bool
}

// child shares memory with p, and so with its siblings.
func (p place) child(step, pattern string) place {
	p.steps = append(p.steps, step)
	p.pattern = append(p.pattern, pattern)
	return p
}

func (p place) clone() place {
	p.steps = slices.Clone(p.steps)
	p.pattern = slices.Clone(p.pattern)
	return p
}

// attribute is a place that items have. The elements of a list share one.
type attribute struct {
	place              // the first at which it was seen
	names     []string // steps without the positions in lists
	kind      item.Type
	holdsJSON bool
	count     int
	members   map[string]*attribute
}

// New returns a Survey of these paths.
func New(paths ...item.Path) *Survey {
	s := new(Survey)
	for _, path := range paths {
		s.unmet = append(s.unmet, target{path: path})
	}
	return s
}

// Add looks at an item, and keeps no reference to it. Nil is no item.
func (s *Survey) Add(image item.Value) {
	if image == nil {
		return
	}
	s.items++
	s.walker.Reset()
	for _, h := range s.hazards {
		h.look(&s.walker, image)
	}
	s.unmet = slices.DeleteFunc(s.unmet, func(t target) bool { return s.meets(image, t) })
	if len(s.unmet) > 0 && (s.items <= maxWalkedItems || s.hasNewAttribute(image)) {
		s.walk(&s.root, image, place{})
	}
}

// hasNewAttribute lets a kind of item be walked that comes late, as in a table of several kinds.
func (s *Survey) hasNewAttribute(image item.Value) bool {
	for member := range image.Members() {
		if s.root.members[string(member.Name())] == nil {
			return len(s.attributes) < maxAttributes
		}
	}
	return false
}

func (s *Survey) meets(image item.Value, t target) bool {
	if t.reach == literal {
		return image.At(t.path) != nil
	}
	if t.reach == everyMember {
		return slices.ContainsFunc(t.path.Readings(), func(path item.Path) bool {
			return image.Each(path, func(item.Value) bool { return true })
		})
	}
	met := false
	s.walker.Walk(image, t.path, func(found item.Found) {
		met = met || found.StringAt == 0 || t.reach == intoStrings
	})
	return met
}

// walk notes the attributes in value.
func (s *Survey) walk(parent *attribute, value item.Value, at place) {
	switch value.Type() {
	case item.S:
		if !slices.ContainsFunc(s.unmet, func(t target) bool { return t.reach == intoStrings }) {
			return
		}
		if nested := new(item.Item).DecodeBounded(value); nested != nil {
			parent.holdsJSON = true
			at.inString = true
			s.walk(parent, nested, at)
		}
	case item.L:
		if at.list == nil {
			at.list = slices.Clone(at.steps)
		}
		position := 0
		for element := range value.Members() {
			s.walk(parent, element, at.child(strconv.Itoa(position), "*"))
			position++
		}
	case item.M:
		for member := range value.Members() {
			name := string(member.Name())
			memberAt := at.child(name, name)
			child := parent.members[name]
			if child == nil {
				if len(s.attributes) == maxAttributes {
					continue
				}
				child = parent.addMember(name, memberAt)
				s.attributes = append(s.attributes, child)
			}
			child.count++
			if child.inString && !at.inString { // every setting can reach it here
				child.place = memberAt.clone()
			}
			// One map or list is enough to show that a path can lead into it.
			if child.kind != item.M && child.kind != item.L && member.Type() != item.NULL {
				child.kind = member.Type()
			}
			s.walk(child, member, memberAt)
		}
	default:
	}
}

func (a *attribute) addMember(name string, at place) *attribute {
	member := &attribute{place: at.clone(), names: append(slices.Clone(a.names), name)}
	if a.members == nil {
		a.members = map[string]*attribute{}
	}
	a.members[name] = member
	return member
}

// Items returns how many items were added.
func (s *Survey) Items() int { return s.items }

// Settled reports whether more items can neither add a warning nor take one away.
func (s *Survey) Settled() bool {
	return len(s.unmet) == 0 && !slices.ContainsFunc(s.hazards, func(h *hazard) bool { return h.items == 0 })
}

// Unmet returns the paths that no item had, in the order given. Without any
// item nothing is known, and it returns none.
func (s *Survey) Unmet() []Unmet {
	if s.items == 0 {
		return nil
	}
	var found []Unmet
	for _, t := range s.unmet {
		found = append(found, Unmet{Path: t.path, Near: nearest(t, s.attributes), reach: t.reach})
	}
	return found
}
