package item

import "ttlarchive/internal/item/scan"

// DecodeUntyped is Decode for an item in plain JSON that someone else wrote, so it checks
// all that Decode does. Arrays become lists and strings stay strings: nothing marks a set or a binary.
func (it *Item) DecodeUntyped(s *scan.Scanner) Fault {
	it.Reset()
	it.decodeUntypedMap(s, nil, 0)
	return it.fault
}

func (it *Item) decodeUntypedMap(s *scan.Scanner, name scan.Text, depth int) {
	if !it.expect(s, name, '{', depth) {
		return
	}
	at := it.open(name, M)
	count := 0
	for more := s.Enter('{'); more; more = s.Next('}') {
		name, valid := s.Name()
		if !valid {
			it.note(s, causeUnicode)
		}
		if !it.skipIfFull(s) {
			it.decodeUntypedValue(s, name, depth+1)
			count++
		}
	}
	it.close(at)
	if repeatsName(it.nodes[at:], count) {
		it.note(s, causeRepeat)
	}
}

func (it *Item) decodeUntypedList(s *scan.Scanner, name scan.Text, depth int) {
	if !it.expect(s, name, '[', depth) {
		return
	}
	at := it.open(name, L)
	for more := s.Enter('['); more; more = s.Next(']') {
		if !it.skipIfFull(s) {
			it.decodeUntypedValue(s, nil, depth+1)
		}
	}
	it.close(at)
}

func (it *Item) decodeUntypedValue(s *scan.Scanner, name scan.Text, depth int) {
	switch s.Peek() {
	case '{':
		it.decodeUntypedMap(s, name, depth)
	case '[':
		it.decodeUntypedList(s, name, depth)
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
