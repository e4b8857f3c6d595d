package item

// Selection chooses members of a map or a list, and parts of each. An empty one takes the whole value.
type Selection map[Choice]Selection

// Choice is the member of a map that has a name, or with InList the element of a list at an index.
type Choice struct {
	Name   string
	Index  int
	InList bool
}

// Select returns the chosen parts of an item, as a projection in DynamoDB does: a list closes its gaps,
// and a nested map or list in which nothing is found is left out.
func (v Value) Select(selection Selection) Value {
	if selected := appendSelected(nil, v, selection); len(selected) > 0 {
		return selected
	}
	return Keys()
}

func appendSelected(dst []node, v Value, selection Selection) []node {
	kind := v.Type()
	if len(selection) == 0 {
		return append(dst, v...)
	}
	if kind != M && kind != L {
		return dst
	}
	start := len(dst)
	dst = append(dst, v[0])
	index := 0
	for member := range v.Members() {
		choice := Choice{Index: index, InList: true}
		if kind == M {
			choice = Choice{Name: string(member.Name())}
		}
		if parts, chosen := selection[choice]; chosen {
			dst = appendSelected(dst, member, parts)
		}
		index++
	}
	if len(dst) == start+1 {
		return dst[:start]
	}
	dst[start].size = int32(len(dst) - start)
	return dst
}
