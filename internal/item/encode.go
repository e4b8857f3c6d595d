package item

import (
	"bytes"
	"slices"
	"strconv"
)

// AppendPlain appends the value as plain JSON: numbers with all their digits,
// binaries as base64, sets as arrays.
func (v Value) AppendPlain(dst []byte) []byte {
	switch kind := v[0].kind; kind {
	case S, B:
		return appendQuoted(dst, v[0].text())
	case N, BOOL, NULL:
		return append(dst, v[0].text()...)
	case Absent:
		return append(dst, nullText...)
	case M:
		dst = append(dst, '{')
		for member := range v.Members() {
			dst = append(appendQuoted(dst, member[0].name()), ':')
			dst = append(member.AppendPlain(dst), ',')
		}
		return closeWith(dst, '}')
	default:
		dst = append(dst, '[')
		for member := range v.Members() {
			dst = append(member.AppendPlain(dst), ',')
		}
		return closeWith(dst, ']')
	}
}

// AppendTypes appends what AppendPlain cannot say of a map or list: a sparse
// mirror that tags its binaries and sets. It appends nothing if there are none.
func (v Value) AppendTypes(dst []byte) []byte {
	if !v.needsTypes() {
		return dst
	}
	dst = append(dst, '{')
	position := -1
	for member := range v.Members() {
		position++
		if !member.needsTypes() {
			continue
		}
		if v[0].kind == M {
			dst = append(appendQuoted(dst, member[0].name()), ':')
		} else {
			dst = append(strconv.AppendInt(append(dst, '"'), int64(position), 10), '"', ':')
		}
		if kind := member[0].kind; kind == M || kind == L {
			dst = member.AppendTypes(dst)
		} else {
			dst = appendQuoted(dst, kind.String())
		}
		dst = append(dst, ',')
	}
	return closeWith(dst, '}')
}

func (v Value) needsTypes() bool {
	for i := range v {
		if v[i].kind == B || v[i].kind.IsSet() {
			return true
		}
	}
	return false
}

// AppendDynamoDB appends a map's attributes as DynamoDB JSON, as in an OldImage.
func (v Value) AppendDynamoDB(dst []byte) []byte {
	dst = append(dst, '{')
	for member := range v.Members() {
		dst = append(appendQuoted(dst, member[0].name()), ':')
		dst = append(member.appendTagged(dst), ',')
	}
	return closeWith(dst, '}')
}

func (v Value) appendTagged(dst []byte) []byte {
	kind := v[0].kind
	dst = append(appendQuoted(append(dst, '{'), kind.String()), ':')
	switch kind {
	case S, N, B, Absent:
		dst = appendQuoted(dst, v[0].text())
	case BOOL:
		dst = append(dst, v[0].text()...)
	case NULL:
		dst = append(dst, "true"...)
	case M:
		dst = v.AppendDynamoDB(dst)
	case L, SS, NS, BS:
		dst = append(dst, '[')
		for member := range v.Members() {
			if kind == L {
				dst = member.appendTagged(dst)
			} else {
				dst = appendQuoted(dst, member[0].text())
			}
			dst = append(dst, ',')
		}
		dst = closeWith(dst, ']')
	}
	return append(dst, '}')
}

func appendQuoted[Bytes ~[]byte | ~string](dst []byte, text Bytes) []byte {
	return append(append(append(dst, '"'), text...), '"')
}

// closeWith ends an object or array whose every member was followed by a comma.
func closeWith(dst []byte, closing byte) []byte {
	if last := len(dst) - 1; dst[last] == ',' {
		dst[last] = closing
		return dst
	}
	return append(dst, closing)
}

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
