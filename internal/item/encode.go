package item

import (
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
