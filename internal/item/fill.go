package item

import (
	"bytes"
	"slices"
)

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
