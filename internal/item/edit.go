package item

import (
	"bytes"
	"slices"
)

// Remove takes the value at path out of the item, and reports whether there
// was one. An element of a list becomes NULL instead, so that removing the
// same path again cannot hit its neighbor. A * on a list is every element.
func (it *Item) Remove(path Path) bool {
	if path.literal != nil {
		readings := path.Readings()
		found := it.Remove(readings[0])
		return it.Remove(readings[1]) || found
	}
	if len(it.nodes) == 0 {
		return false
	}
	r := remover{nodes: it.nodes}
	r.keepWithout(0, path.steps)
	it.nodes = it.nodes[:r.kept]
	return r.found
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

// Fill undoes Remove: where the item lacks a value at path, it takes the one that donor has
// there. The item then points into the donor's bytes too.
func (it *Item) Fill(path Path, donor Value) {
	if len(it.nodes) > 0 {
		it.nodes = appendFilled(nil, it.nodes, donor, path.steps)
	}
}

func appendFilled(dst []node, own, donor Value, steps []step) []node {
	kind := own.Type()
	switch {
	case len(steps) == 0 && kind == NULL && donor != nil:
		return append(dst, donor...)
	case len(steps) == 0 || kind != donor.Type() || kind != M && kind != L:
		return append(dst, own...)
	}
	members := slices.Collect(own.Members())
	donated := slices.Collect(donor.Members())
	if kind == M && len(steps) == 1 {
		members = withMissing(members, donated, steps[0])
	}
	start := len(dst)
	dst = append(dst, own[0])
	for position, member := range members {
		switch {
		case !steps[0].picks(kind, &member[0], position):
			dst = append(dst, member...)
		case kind == L && position < len(donated):
			dst = appendFilled(dst, member, donated[position], steps[1:])
		default:
			dst = appendFilled(dst, member, donor.At(Path{steps: steps[:1]}), steps[1:])
		}
	}
	dst[start].size = int32(len(dst) - start)
	return dst
}

// withMissing adds the donor's attribute that a step names, before the first that follows it there.
func withMissing(members, donated []Value, wanted step) []Value {
	indexIn := func(values []Value, name []byte) int {
		return slices.IndexFunc(values, func(v Value) bool { return bytes.Equal(v[0].name(), name) })
	}
	from := indexIn(donated, wanted.name)
	if from < 0 || indexIn(members, wanted.name) >= 0 {
		return members
	}
	for _, later := range donated[from+1:] {
		if at := indexIn(members, later[0].name()); at >= 0 {
			return slices.Insert(members, at, donated[from])
		}
	}
	return append(members, donated[from])
}
