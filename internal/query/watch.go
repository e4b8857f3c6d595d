package query

import (
	"slices"
	"strconv"
	"sync/atomic"

	"ttlarchive/internal/item"
)

// Watch follows one use of a path through the rows that a selector tests, so that a slip can be named.
type Watch struct {
	Path     item.Path
	InFilter bool // so that the path also leads into strings that hold JSON
	// Wants says what the path's values are put to, such as "a number". It is empty if any type will do.
	Wants string
	// OnLacking, if set, is shown the items, from any goroutine, until one has the path.
	OnLacking func(image item.Value)

	anyValue func(*Candidate, func(item.Value) bool) Verdict
	fits     func(item.Value) bool
	peer     *Watch // the other side of a Pair
	isRight  bool   // of a Pair

	lacked, present, fitted atomic.Bool
	types                   atomic.Uint32 // a bit for each type that was at the path
}

// Watch begins to watch the paths of the selector's terms and filters. Call it before the first Test.
func (s *Selector) Watch() []*Watch {
	s.watches = nil
	for _, term := range s.Terms {
		if term.Field.Of == OfAttribute {
			s.addWatch(watchField(term.Field))
		}
	}
	for _, leaf := range leavesOf(s.Others) {
		for _, w := range watchLeaf(leaf) {
			s.addWatch(w)
		}
	}
	return s.watches
}

// addWatch passes over a repetition, as IN makes many.
func (s *Selector) addWatch(w *Watch) {
	repeats := func(other *Watch) bool {
		return other.Path.String() == w.Path.String() && other.InFilter == w.InFilter && other.Wants == w.Wants
	}
	if w.peer != nil || !slices.ContainsFunc(s.watches, repeats) {
		s.watches = append(s.watches, w)
	}
}

func watchField(field Field) *Watch {
	return &Watch{
		Path:     field.Path,
		Wants:    "a single value",
		anyValue: func(c *Candidate, test func(item.Value) bool) Verdict { return c.anyOfField(field, test) },
		fits:     func(value item.Value) bool { return value.Type() != item.M && value.Type() != item.L },
	}
}

func watchPath(path Path, wants string, fits func(item.Value) bool) *Watch {
	names := make([]string, len(path))
	for i, step := range path {
		switch step.Kind {
		case ByName:
			names[i] = step.Name
		case ByIndex:
			names[i] = strconv.Itoa(step.Index)
		case AnyElement:
			names[i] = "*"
		}
	}
	return &Watch{
		Path: item.NewPath(names...), InFilter: true, Wants: wants, fits: fits,
		anyValue: func(c *Candidate, test func(item.Value) bool) Verdict { return c.anyAt(path, theValue, test) },
	}
}

func watchLeaf(leaf Condition) []*Watch {
	switch n := leaf.(type) {
	case Comparison:
		if n.Operator == Includes {
			return []*Watch{watchContains(n.Operand.Path, n.Constant.Type)}
		}
		return []*Watch{watchOperand(n.Operand, n.Constant.Type)}
	case Between:
		return []*Watch{watchOperand(n.Operand, n.Low.Type)}
	case Pair:
		return watchPair(n)
	}
	var watches []*Watch
	for _, path := range pathsIn(leaf) {
		watches = append(watches, watchPath(path, "", nil))
	}
	return watches
}

func watchOperand(operand Operand, kind item.Type) *Watch {
	switch {
	case operand.Size:
		return watchPath(operand.Path, TypeInWords(kind)+" by its size", func(value item.Value) bool {
			_, hasSize := sizeOf(value)
			return hasSize && kind == item.N
		})
	case kind == item.NULL: // which is a test of the type
		return watchPath(operand.Path, "", nil)
	}
	return watchPath(operand.Path, TypeInWords(kind), func(value item.Value) bool { return value.Type() == kind })
}

func watchContains(path Path, wanted item.Type) *Watch {
	return watchPath(path, TypeInWords(wanted)+" by contains()", func(value item.Value) bool {
		if kind := value.Type(); kind != item.L && !kind.IsSet() {
			return kind == item.S && wanted == item.S
		}
		members := slices.Collect(value.Members())
		isWanted := func(member item.Value) bool { return member.Type() == wanted }
		return members == nil || wanted == item.NULL || slices.ContainsFunc(members, isWanted)
	})
}

func watchPair(n Pair) []*Watch {
	if n.Left.Size || n.Right.Size {
		return []*Watch{watchOperand(n.Left, item.N), watchOperand(n.Right, item.N)}
	}
	left := watchPath(n.Left.Path, strconv.Quote(n.Right.Path.String()), nil)
	right := watchPath(n.Right.Path, "", nil)
	left.peer = right
	right.peer = left
	right.isRight = true
	return []*Watch{left, right}
}

var typesInWords = map[item.Type]string{
	item.S: "a string", item.N: "a number", item.B: "a binary", item.BOOL: "a Boolean", item.NULL: "null",
	item.L: "a list", item.M: "a map", item.SS: "a string set", item.NS: "a number set", item.BS: "a binary set",
}

// TypeInWords names a type for a message.
func TypeInWords(kind item.Type) string { return typesInWords[kind] }

// note looks at a row, unless nothing is left to learn.
func (w *Watch) note(c *Candidate) {
	if w.isDone() {
		return
	}
	found := false
	verdict := w.anyValue(c, func(value item.Value) bool {
		found = true
		if bit := uint32(1) << value.Type(); w.types.Load()&bit == 0 {
			w.types.Or(bit)
		}
		if w.fits != nil && w.fits(value) {
			w.fitted.Store(true)
		}
		return false
	})
	known := c.item()
	switch {
	case w.Met():
	case found:
		w.present.Store(true)
	case known.Image == nil || known.Damaged: // such a row tells nothing
	case verdict == Unknown: // the path was excluded, so the item may have had it
		w.present.Store(true)
	default:
		w.lacked.Store(true)
		if w.OnLacking != nil {
			w.OnLacking(known.Image)
		}
	}
}

func (w *Watch) isDone() bool { return w.Met() && w.agreed() }

func (w *Watch) agreed() bool {
	if w.peer != nil {
		return w.types.Load()&w.peer.types.Load() != 0
	}
	return w.fits == nil || w.fitted.Load()
}

// Met reports whether a row had the path, or may have had it.
func (w *Watch) Met() bool { return w.present.Load() }

// Unmet reports whether items were tested, and none had the path.
func (w *Watch) Unmet() bool { return w.lacked.Load() && !w.Met() }

// MayBeString reports whether the path is one name that a string was compared with, as in Type = order.
func (w *Watch) MayBeString() bool {
	return w.isRight && !w.Path.IsNested() && w.peer.types.Load()&(1<<item.S) != 0
}

// WrongTypes returns the types that were at the path, if none of them was ever what the test Wants.
func (w *Watch) WrongTypes() []item.Type {
	if w.Wants == "" || w.agreed() || w.peer != nil && w.peer.types.Load() == 0 {
		return nil
	}
	var kinds []item.Type
	for kind := range typesInWords {
		if w.types.Load()&(1<<kind) != 0 {
			kinds = append(kinds, kind)
		}
	}
	slices.Sort(kinds)
	return kinds
}
