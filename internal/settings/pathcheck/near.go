package pathcheck

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"ttlarchive/internal/item"
)

// Unmet is a path that no item had.
type Unmet struct {
	Path  item.Path
	Near  *Near // nil if the items have nothing like it
	reach reach
}

// Near is a path that items do have, and that may be the one meant.
type Near struct {
	Path item.Path
	List *item.Path // the list that Path leads through, if any
	// DeadEnd is the type at Path, if the unmet path tries to lead into it and cannot.
	DeadEnd item.Type
	reach   reach
}

// String describes the near path in a sentence without a full stop.
func (n *Near) String() string {
	switch {
	case n.DeadEnd != item.Absent && n.reach == intoStrings:
		return fmt.Sprintf("%s has the type %v, and a path leads only into maps, lists and strings that hold JSON",
			Quote(n.Path), n.DeadEnd)
	case n.DeadEnd != item.Absent:
		return fmt.Sprintf("%s has the type %v, and a path leads only into maps and lists", Quote(n.Path), n.DeadEnd)
	case n.List != nil && n.reach != literal:
		return fmt.Sprintf("The nearest is %s, where * means every element of a list", Quote(n.Path))
	case n.List != nil:
		return fmt.Sprintf("The nearest is %s, which is in just one element of the list %s",
			Quote(n.Path), Quote(*n.List))
	}
	return "The nearest is " + Quote(n.Path)
}

// Quote puts a path in quotes as it is typed, unless a terminal could not show it safely.
func Quote(path item.Path) string {
	text := path.Typed()
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return `"` + text + `"`
}

// likeness is how an attribute resembles a path. A greater one is a better guess.
type likeness int

const (
	unlike likeness = iota
	otherDepth
	deadEnd
	typo
	sameLetters
	sameNames
)

func nearest(t target, attributes []*attribute) *Near {
	names := withoutPositions(t.path.Names())
	if len(names) == 0 {
		return nil
	}
	var best *attribute
	bestLikeness := unlike
	for _, candidate := range attributes {
		if candidate.inString && t.reach != intoStrings {
			continue
		}
		found := compare(names, candidate, t.reach)
		if found > bestLikeness || best != nil && found == bestLikeness && candidate.count > best.count {
			best = candidate
			bestLikeness = found
		}
	}
	if best == nil {
		return nil
	}
	near := &Near{Path: item.NewPath(best.steps...), reach: t.reach}
	if t.reach != literal {
		near.Path = item.NewPath(best.pattern...)
	}
	if best.list != nil {
		near.List = new(item.NewPath(best.list...))
	}
	if bestLikeness == deadEnd {
		near.DeadEnd = best.kind
	}
	return near
}

// position matches the ways in which people point into a list: 0, *, a[0], a[*] and a[].
var position = regexp.MustCompile(`^(\d+|\*)$|(\[(\d*|\*)\])+$`)

func withoutPositions(steps []string) []string {
	var names []string
	for _, step := range steps {
		if name := position.ReplaceAllString(step, ""); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func compare(names []string, a *attribute, r reach) likeness {
	isLeaf := a.kind != item.M && a.kind != item.L && a.kind != item.Absent && (!a.holdsJSON || r != intoStrings)
	switch {
	case slices.Equal(names, a.names):
		return sameNames
	case sameIgnoringStyle(strings.Join(names, "."), strings.Join(a.names, ".")):
		return sameLetters
	case slices.EqualFunc(names, a.names, isTypo):
		return typo
	case isLeaf && len(a.names) < len(names) && slices.Equal(a.names, names[:len(a.names)]):
		return deadEnd
	case sameIgnoringStyle(names[len(names)-1], a.names[len(a.names)-1]):
		return otherDepth
	}
	return unlike
}

// letters reduces userId, user_id and User-ID to the same runes.
func letters(name string) []rune {
	var kept []rune
	for _, r := range name {
		if !strings.ContainsRune("_-. ", r) {
			kept = append(kept, unicode.ToLower(r))
		}
	}
	return kept
}

func sameIgnoringStyle(a, b string) bool { return slices.Equal(letters(a), letters(b)) }

// isTypo allows one slip in a name of four letters or more, and two from eight.
func isTypo(typed, stored string) bool {
	a := letters(typed)
	b := letters(stored)
	return withinEdits(a, b, min(max(len(a), len(b))/4, 2))
}

// withinEdits reports whether so many insertions, deletions, replacements or
// swaps of neighbors can turn a into b.
func withinEdits(a, b []rune, edits int) bool {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a = a[1:]
		b = b[1:]
	}
	if len(a) == 0 || len(b) == 0 {
		return len(a)+len(b) <= edits
	}
	if edits == 0 {
		return false
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return withinEdits(a[1:], b, edits-1) ||
		withinEdits(a, b[1:], edits-1) ||
		withinEdits(a[1:], b[1:], edits-1) ||
		swapped && withinEdits(a[2:], b[2:], edits-1)
}
