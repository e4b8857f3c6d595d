package item

import (
	"bytes"
	"encoding/base64"
	"errors"

	"ttlarchive/internal/item/scan"
)

// Fault is the first reason why well-formed JSON is not a DynamoDB item.
type Fault struct {
	Cause  string // empty if there is none
	Offset int    // in the scanner's input
}

const (
	causeUntyped  = `a value is not DynamoDB JSON, which gives each one exactly one type, as in {"S":"text"}`
	causeType     = "a value's type is none of S, N, B, BOOL, NULL, M, L, SS, NS and BS"
	causeMismatch = `a value does not have the form of its type, as in {"N":"12"}, {"BOOL":true} or {"NULL":true}`
	causeNumber   = "a Number is not a decimal number, or is far out of DynamoDB's range"
	causeBinary   = "a Binary is not base64"
	causeUnicode  = "a name or a string is not valid UTF-8"
	causeRepeat   = "a map has two attributes with the same name"
	causeDepth    = "the item nests more than 64 deep"
	causeTooLarge = "the item holds more values or digits than fit in DynamoDB's 400 KB"
)

// Decode reads a map of attributes in DynamoDB JSON. It consumes the whole
// JSON value whatever it finds, and keeps every attribute that is sound,
// up to the point where the item becomes too large for DynamoDB.
// Syntax errors are left in the scanner.
//
// It also takes the values that Java's and .NET's serializers write, on a second try.
func (it *Item) Decode(s *scan.Scanner) Fault {
	start := *s
	it.Reset()
	it.decodeMap(s, nil, 0)
	cause := it.fault.Cause
	if s.Err() == nil && (cause == causeUntyped || cause == causeType || cause == causeMismatch) {
		*s = start
		it.Reset()
		it.dialect = serialized
		it.decodeMap(s, nil, 0)
	}
	return it.fault
}

// ParseDynamoDB is Decode for one item in well-formed JSON. The result points into text. The error does not quote it.
func ParseDynamoDB(text []byte) (Value, error) {
	var scanner scan.Scanner
	scanner.Reset(text, 0)
	var it Item
	if fault := it.Decode(&scanner); fault.Cause != "" {
		return nil, errors.New(fault.Cause)
	}
	return it.Root(), nil
}

func (it *Item) decodeMap(s *scan.Scanner, name scan.Text, depth int) {
	if !it.expect(s, name, '{', depth) {
		return
	}
	at := it.open(name, M)
	count := 0
	var hashes, clashes uint64 // one bit for each name so far: most names need no closer look
	for more := s.Enter('{'); more; more = s.Next('}') {
		name, valid := s.Name()
		if !valid {
			it.note(s, causeUnicode)
		}
		if it.skipIfFull(s) {
			continue
		}
		bit := nameBit(name)
		clashes |= hashes & bit
		hashes |= bit
		it.decodeValue(s, name, depth+1)
		count++
	}
	it.close(at)
	if clashes != 0 && repeatsName(it.nodes[at:], count, clashes) {
		it.note(s, causeRepeat)
	}
}

// decodeValue reads one {"TYPE": content}.
func (it *Item) decodeValue(s *scan.Scanner, name scan.Text, depth int) {
	var kind Type
	switch {
	case it.dialect != typed && it.decodeDialect(s, name, depth):
		return
	case s.Accept(`{"S":`): // most values, as Lambda writes them
		kind = S
	case s.Accept(`{"N":`):
		kind = N
	case s.Peek() != '{':
		it.reject(s, name, causeUntyped)
		return
	case !s.Enter('{'):
		it.note(s, causeUntyped)
		it.add(name, Absent, nil)
		return
	default:
		tag, _ := s.Name()
		kind = ParseType(string(tag))
	}
	it.decodeContent(s, name, kind, depth)
	for s.Next('}') {
		it.note(s, causeUntyped)
		s.Name()
		s.Skip()
	}
}

// dialect is a way to write an item's values in JSON.
type dialect uint8

const (
	typed      dialect = iota // DynamoDB JSON
	serialized                // that, or the forms of decodeSerialized
	untyped                   // plain JSON
)

// decodeDialect reads a value that is not DynamoDB JSON, and otherwise consumes nothing.
func (it *Item) decodeDialect(s *scan.Scanner, name scan.Text, depth int) bool {
	if it.dialect == serialized {
		return it.decodeSerialized(s, name, depth)
	}
	it.decodeUntypedValue(s, name, depth)
	return true
}

// decodeContent reads what follows a type's tag.
func (it *Item) decodeContent(s *scan.Scanner, name scan.Text, kind Type, depth int) {
	switch kind {
	case S, N, B:
		it.decodeScalar(s, name, kind)
	case BOOL, NULL:
		it.decodeWord(s, name, kind)
	case M:
		it.decodeMap(s, name, depth)
	case L, SS, NS, BS:
		it.decodeList(s, name, kind, depth)
	case Absent:
		it.reject(s, name, causeType)
	}
}

func (it *Item) decodeList(s *scan.Scanner, name scan.Text, kind Type, depth int) {
	if kind.IsSet() {
		depth = 0 // a set cannot nest
	}
	if !it.expect(s, name, '[', depth) {
		return
	}
	at := it.open(name, kind)
	complete := true
	for more := s.Enter('['); more; more = s.Next(']') {
		switch {
		case it.skipIfFull(s):
			complete = false
		case kind == L:
			it.decodeValue(s, nil, depth+1)
		default:
			it.decodeScalar(s, nil, kind.member())
		}
	}
	if !complete && kind.IsSet() {
		// A filter would take a part of a set for the whole, and could drop the record.
		it.nodes = it.nodes[:at+1]
		it.nodes[at].kind = Absent
	}
	it.close(at)
}

// skipIfFull passes over the next value if the item has reached maxWeight, and reports whether it did.
func (it *Item) skipIfFull(s *scan.Scanner) bool {
	if it.weight < maxWeight {
		return false
	}
	it.note(s, causeTooLarge)
	s.Skip()
	return true
}

func (it *Item) decodeScalar(s *scan.Scanner, name scan.Text, kind Type) {
	if s.Peek() != '"' {
		if kind != B || !it.decodeBuffer(s, name) {
			it.reject(s, name, causeMismatch)
		}
		return
	}
	text, valid := s.String()
	cause := causeUnicode
	switch kind {
	case N:
		var weight int
		text, weight, valid = jsonNumber(text)
		it.weight += weight
		cause = causeNumber
	case B:
		text, valid = standardBase64(text)
		cause = causeBinary
	default:
	}
	if !valid {
		it.note(s, cause)
		kind = Absent
	}
	it.add(name, kind, text)
}

func (it *Item) decodeWord(s *scan.Scanner, name scan.Text, kind Type) {
	switch c := s.Peek(); {
	case kind == BOOL && (c == 't' || c == 'f'):
		it.add(name, BOOL, s.Skip())
	case kind == NULL && c == 't':
		s.Skip()
		it.add(name, NULL, nullText)
	default:
		it.reject(s, name, causeMismatch)
	}
}

// expect reports whether a map or list may be entered, and passes over it if not.
func (it *Item) expect(s *scan.Scanner, name scan.Text, opening byte, depth int) bool {
	switch {
	case s.Peek() != opening:
		it.reject(s, name, causeMismatch)
	case depth > MaxDepth:
		it.reject(s, name, causeDepth)
	default:
		return true
	}
	return false
}

// reject passes over a value and leaves a gap in its place.
func (it *Item) reject(s *scan.Scanner, name scan.Text, cause string) {
	it.note(s, cause)
	s.Skip()
	it.add(name, Absent, nil)
}

func (it *Item) note(s *scan.Scanner, cause string) {
	if it.fault.Cause == "" {
		it.fault = Fault{Cause: cause, Offset: s.Pos()}
	}
}

func nameBit(name []byte) uint64 {
	if len(name) == 0 {
		return 1
	}
	return 1 << ((uint(len(name))*11 + uint(name[0])*5 + uint(name[len(name)-1])) % 64)
}

// repeatsName reports whether a map has a name twice. Only a name whose nameBit is among suspects can be.
func repeatsName(m Value, count int, suspects uint64) bool {
	if count > 32 { // comparing all pairs would let a wide map stall the batch
		names := make(map[string]struct{}, count)
		for member := range m.Members() {
			names[string(member[0].name())] = struct{}{}
		}
		return len(names) < count
	}
	for i := 1; i < len(m); i += int(m[i].size) {
		name := m[i].name()
		if nameBit(name)&suspects == 0 {
			continue
		}
		for j := 1; j < i; j += int(m[j].size) {
			if bytes.Equal(name, m[j].name()) {
				return true
			}
		}
	}
	return false
}

// notBase64 is 1 for each byte outside the standard alphabet.
var notBase64 = func() (table [256]byte) {
	for c := range table {
		table[c] = 1
	}
	for _, c := range "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/" {
		table[c] = 0
	}
	return table
}()

var strictBase64 = base64.StdEncoding.Strict()

// standardBase64 returns the standard base64 text of a binary. DynamoDB
// already sends that, which can be confirmed without decoding all of it.
func standardBase64(text scan.Text) (scan.Text, bool) {
	rest := text
	stray := byte(0)
	for ; len(rest) > 4; rest = rest[4:] {
		stray |= notBase64[rest[0]] | notBase64[rest[1]] | notBase64[rest[2]] | notBase64[rest[3]]
	}
	var last [3]byte
	if _, err := strictBase64.Decode(last[:], rest); stray == 0 && err == nil {
		return text, true
	}
	decoded, err := base64.StdEncoding.AppendDecode(nil, text.Decode())
	return base64.StdEncoding.AppendEncode([]byte{}, decoded), err == nil
}

// UnwrapBinaries undoes the second layer of base64 that Kinesis records carry.
func (it *Item) UnwrapBinaries() error {
	for i := range it.nodes {
		n := &it.nodes[i]
		if n.kind != B {
			continue
		}
		inner, _ := base64.StdEncoding.AppendDecode([]byte{}, n.text()) // Decode has checked this layer
		text, valid := standardBase64(scan.Escape(inner))
		*n = newNode(n.name(), B, text)
		if !valid {
			return errors.New("a Binary is not in base64 twice, as it is in a Kinesis record")
		}
	}
	return nil
}
