// Package item holds DynamoDB values, and converts them between DynamoDB JSON
// and plain JSON plus types without loss. No number passes through a float.
//
// A decoded item is a flat list of nodes that point into the bytes it was
// decoded from, so it is valid only while those are, and until its Item is
// used for the next one. Errors never quote a name or a value.
package item

import (
	"bytes"
	"errors"
	"iter"
	"slices"
	"unsafe"

	"ttlarchive/internal/item/scan"
)

// MaxDepth is how deep maps and lists may nest in an item. DynamoDB allows 32.
const MaxDepth = 64

// maxWeight bounds the memory that decoding an item can take. Each value weighs 1, and a number weighs more if it
// grows when it is written out in full. DynamoDB counts a byte or more for each value, so its items
// weigh at most 409,600.
const maxWeight = 450_000

// manyNodes is where an item stops growing step by step, and gets space for the largest item at once.
// Each further step would leave megabytes of garbage.
const manyNodes = 32 << 10

// Type is one of DynamoDB's ten types.
type Type uint8

// The types, named as DynamoDB JSON tags them.
const (
	Absent Type = iota // no value, or one that could not be decoded
	S
	N
	B
	BOOL
	NULL
	M
	L
	SS
	NS
	BS
)

var tags = [...]string{S: "S", N: "N", B: "B", BOOL: "BOOL", NULL: "NULL", M: "M", L: "L", SS: "SS", NS: "NS", BS: "BS"}

func (t Type) String() string { return tags[t] }

// ParseType returns the type with that tag, or Absent.
func ParseType(tag string) Type { return Type(max(slices.Index(tags[:], tag), 0)) }

// MarshalText implements encoding.TextMarshaler.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Type) UnmarshalText(tag []byte) error {
	*t = ParseType(string(tag))
	if *t == Absent {
		return errors.New(causeType)
	}
	return nil
}

// IsSet reports whether t is SS, NS or BS.
func (t Type) IsSet() bool { return t >= SS }

// IsKey reports whether a key attribute may have type t.
func (t Type) IsKey() bool { return t == S || t == N || t == B }

// member is the type of a set's members.
func (t Type) member() Type { return t - SS + S }

// Value is a node followed by everything nested in it. Nil is absent.
type Value []node

// Type returns the value's type.
func (v Value) Type() Type {
	if len(v) == 0 {
		return Absent
	}
	return v[0].kind
}

// Name is the attribute's name, if the value is in a map.
func (v Value) Name() []byte { return v[0].name().Decode() }

// Text returns a scalar as text: a string as it is, a number with all its digits, a
// binary as base64, and true, false or null.
func (v Value) Text() []byte {
	if v[0].kind == S {
		return v[0].text().Decode()
	}
	return v[0].text()
}

// Number returns the value if it is a Number.
func (v Value) Number() (Number, bool) {
	if v.Type() != N {
		return Number{}, false
	}
	return ParseNumber(v[0].text())
}

// AppendCanonical appends a scalar's text, with a number as a plain decimal,
// so that equal values give equal bytes.
func (v Value) AppendCanonical(dst []byte) []byte {
	if n, ok := v.Number(); ok {
		return n.AppendPlain(dst)
	}
	return append(dst, v.Text()...)
}

// Members yields what a map, list or set holds, in the order given.
func (v Value) Members() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for i := 1; i < len(v); i += int(v[i].size) {
			if !yield(v[i : i+int(v[i].size)]) {
				return
			}
		}
	}
}

// At returns the value at path, or nil. Of two readings, the literal one holds for an item that has it.
func (v Value) At(path Path) Value {
	if path.literal != nil {
		if value := v.At(*path.literal); value != nil {
			return value
		}
	}
	for _, step := range path.steps {
		v = v.child(step)
	}
	return v
}

// Member returns the member of a map that has a name, or nil.
func (v Value) Member(name string) Value {
	if v.Type() != M {
		return nil
	}
	for i := 1; i < len(v); i += int(v[i].size) {
		if string(v[i].name().Decode()) == name {
			return v[i : i+int(v[i].size)]
		}
	}
	return nil
}

// child returns the member that step names, or nil.
func (v Value) child(step step) Value {
	kind := v.Type()
	if kind != M && kind != L {
		return nil
	}
	position := 0
	for i := 1; i < len(v); i += int(v[i].size) {
		if kind == M && bytes.Equal(v[i].name(), step.name) || kind == L && position == step.index {
			return v[i : i+int(v[i].size)]
		}
		position++
	}
	return nil
}

// Scalar is an attribute of type S, N or B, with the text that Value.Text returns.
type Scalar struct {
	Name string
	Type Type
	Text []byte
}

// Keys returns a map of those attributes that are not Absent.
func Keys(attributes ...Scalar) Value {
	var it Item
	root := it.open(nil, M)
	for _, attribute := range attributes {
		if attribute.Type != Absent {
			it.add(scan.Escape(attribute.Name), attribute.Type, scan.Escape(attribute.Text))
		}
	}
	it.close(root)
	return it.nodes
}

// Item holds one decoded item, and reuses its memory for the next.
type Item struct {
	nodes   []node
	weight  int
	fault   Fault
	dialect dialect
}

// Root is the item as a map, or nil if none was decoded.
func (it *Item) Root() Value {
	if len(it.nodes) == 0 {
		return nil
	}
	return it.nodes
}

// Reset empties the item and keeps its memory.
func (it *Item) Reset() { *it = Item{nodes: it.nodes[:0]} }

// Clone returns an item that may be changed, and shares only its text with v.
func (v Value) Clone() *Item { return &Item{nodes: slices.Clone(v)} }

var nullText = scan.Text("null")

// open starts a value that has members; close ends it.
func (it *Item) open(name scan.Text, kind Type) (at int) {
	it.add(name, kind, nil)
	return len(it.nodes) - 1
}

func (it *Item) close(at int) { it.nodes[at].size = int32(len(it.nodes) - at) }

func (it *Item) add(name scan.Text, kind Type, text scan.Text) {
	if len(it.nodes) == cap(it.nodes) && manyNodes <= len(it.nodes) && len(it.nodes) < maxWeight {
		it.nodes = append(make([]node, 0, maxWeight), it.nodes...)
	}
	it.weight++
	it.nodes = append(it.nodes, newNode(name, kind, text))
}

// node is one value of an item. It keeps its two texts as a pointer and a length each, which takes 32 bytes
// where slices would take 56. An item can have 400,000 nodes.
type node struct {
	nameData, textData *byte
	nameLen, textLen   uint32
	size               int32 // nodes in this value, itself included
	kind               Type
}

func newNode(name scan.Text, kind Type, text scan.Text) node {
	return node{
		nameData: unsafe.SliceData(name),
		textData: unsafe.SliceData(text),
		nameLen:  uint32(len(name)),
		textLen:  uint32(len(text)),
		size:     1,
		kind:     kind,
	}
}

// name is nil unless the value is in a map.
func (n *node) name() scan.Text { return unsafe.Slice(n.nameData, n.nameLen) }

// text is nil unless the value is a scalar.
func (n *node) text() scan.Text { return unsafe.Slice(n.textData, n.textLen) }
