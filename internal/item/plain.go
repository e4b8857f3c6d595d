package item

import (
	"bytes"
	"errors"
	"strconv"

	"ttlarchive/internal/item/scan"
)

var (
	errPlain = errors.New("the stored item is not a JSON object")
	errTypes = errors.New("the stored types do not fit the stored item")
)

// DecodePlain is the inverse of AppendPlain and AppendTypes. A nil plain
// leaves the item empty; types may be nil.
func (it *Item) DecodePlain(plain, types []byte) error {
	it.Reset()
	if plain == nil {
		return nil
	}
	var s scan.Scanner
	s.Reset(plain, 0)
	it.decodePlain(&s, nil, 0)
	if s.Err() != nil || !s.AtEnd() || it.fault.Cause != "" || it.Root().Type() != M {
		return errPlain
	}
	if types == nil {
		return nil
	}
	s.Reset(types, 0)
	if !it.Root().retype(&s) || s.Err() != nil || !s.AtEnd() {
		return errTypes
	}
	return nil
}

// DecodeNested decodes the JSON object or array that a string holds, and returns
// it. It returns nil if v is anything else. The result may point into v's bytes.
func (it *Item) DecodeNested(v Value) Value {
	if v.Type() != S {
		return nil
	}
	// Most strings end here, before they are unescaped.
	raw := bytes.TrimLeft(v[0].text(), " ")
	if len(raw) == 0 || raw[0] != '{' && raw[0] != '[' && raw[0] != '\\' {
		return nil
	}
	return it.DecodeJSON(v.Text())
}

// DecodeJSON is DecodeNested for the text itself.
func (it *Item) DecodeJSON(text []byte) Value {
	if start := bytes.TrimLeft(text, " \t\r\n"); len(start) == 0 || start[0] != '{' && start[0] != '[' {
		return nil
	}
	it.Reset()
	var s scan.Scanner
	s.Reset(text, 0)
	it.decodePlain(&s, nil, 0)
	kind := it.Root().Type()
	if s.Err() != nil || !s.AtEnd() || it.fault.Cause != "" || kind != M && kind != L {
		return nil
	}
	return it.Root()
}

func (it *Item) decodePlain(s *scan.Scanner, name scan.Text, depth int) {
	if depth > MaxDepth+2 { // the members of a set in the deepest map
		it.reject(s, name, causeDepth)
		return
	}
	switch s.Peek() {
	case '"':
		text, _ := s.String()
		it.add(name, S, text)
	case '{':
		at := it.open(name, M)
		for more := s.Enter('{'); more; more = s.Next('}') {
			name, _ := s.Name()
			it.decodePlain(s, name, depth+1)
		}
		it.close(at)
	case '[':
		at := it.open(name, L)
		for more := s.Enter('['); more; more = s.Next(']') {
			it.decodePlain(s, nil, depth+1)
		}
		it.close(at)
	case 't', 'f':
		it.add(name, BOOL, s.Skip())
	case 'n':
		it.add(name, NULL, s.Skip())
	default:
		it.add(name, N, s.Skip())
	}
}

// retype applies the next value of a types mirror, and reports whether it fits.
func (v Value) retype(s *scan.Scanner) bool {
	if s.Peek() == '"' {
		tag, _ := s.String()
		return v.retag(ParseType(string(tag)))
	}
	if v[0].kind != M && v[0].kind != L {
		return false
	}
	// The mirror names members in the item's own order, so one walk finds them all.
	i := 1
	position := 0
	for more := s.Enter('{'); more; more = s.Next('}') {
		name, _ := s.Name()
		for ; i < len(v); i += int(v[i].size) {
			if v[0].kind == M && bytes.Equal(v[i].name(), name) ||
				v[0].kind == L && strconv.Itoa(position) == string(name) {
				break
			}
			position++
		}
		if i == len(v) || !v[i:i+int(v[i].size)].retype(s) {
			return false
		}
	}
	return true
}

func (v Value) retag(kind Type) bool {
	switch {
	case kind == B && v[0].kind == S:
	case kind.IsSet() && v[0].kind == L:
		for member := range v.Members() {
			if member[0].kind != kind.member() && (kind != BS || !member.retag(B)) {
				return false
			}
		}
	default:
		return false
	}
	v[0].kind = kind
	return true
}

// DecodeUntyped is Decode for an item in plain JSON that someone else wrote, so it checks
// all that Decode does. Arrays become lists and strings stay strings: nothing marks a set or a binary.
func (it *Item) DecodeUntyped(s *scan.Scanner) Fault {
	it.Reset()
	it.dialect = untyped
	it.decodeMap(s, nil, 0)
	return it.fault
}

func (it *Item) decodeUntypedValue(s *scan.Scanner, name scan.Text, depth int) {
	switch s.Peek() {
	case '{':
		it.decodeMap(s, name, depth)
	case '[':
		it.decodeList(s, name, L, depth)
	case '"':
		it.decodeScalar(s, name, S)
	case 't', 'f':
		it.add(name, BOOL, s.Skip())
	case 'n':
		it.add(name, NULL, s.Skip())
	default:
		text, weight, valid := jsonNumber(s.Skip())
		it.weight += weight
		if !valid {
			it.note(s, causeNumber)
			it.add(name, Absent, nil)
			return
		}
		it.add(name, N, text)
	}
}
