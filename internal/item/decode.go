package item

import (
	"bytes"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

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
		it.serialized = true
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
	case it.serialized && it.decodeSerialized(s, name, depth):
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

// A program that saves an SDK's AttributeValue with a general serializer writes the fields of that
// class, which is not quite DynamoDB JSON. Java's names differ, as in {"sS":["x"]}, and the types that
// a value does not have may be there too, as in .NET's {"S":"x","N":null,"L":[],"IsLSet":false}.

// ParseTag is ParseType for a tag as any SDK names it.
func ParseTag(name []byte) Type {
	tag := strings.ToUpper(string(name))
	if tag == "NULLVALUE" || tag == "NUL" { // null is a reserved word in Java
		return NULL
	}
	return ParseType(tag)
}

// IsTyped reports whether JSON is an object that gives one value its type, whatever the value is.
func IsTyped(value []byte) bool {
	var s scan.Scanner
	s.Reset(value, 0)
	f, found := chooseField(&s)
	next := f.value.Peek()
	return found && (next == '{') == (f.kind == M)
}

// field is one of the types that a serialized value lists.
type field struct {
	kind  Type
	value scan.Scanner // at its content
	blank bool         // it is false or empty, as .NET leaves the fields that are not set
}

// decodeSerialized reads a value that has exactly one field set, and otherwise consumes nothing.
func (it *Item) decodeSerialized(s *scan.Scanner, name scan.Text, depth int) bool {
	after := *s
	f, found := chooseField(&after)
	if !found {
		return false
	}
	*s = f.value
	it.decodeContent(s, name, f.kind, depth)
	*s = after
	return true
}

// chooseField consumes an object, and returns its one field that is set.
func chooseField(s *scan.Scanner) (chosen field, found bool) {
	if s.Peek() != '{' {
		return field{}, false
	}
	fields := make([]field, 0, len(tags))
	var saidSet, saidUnset [len(tags)]bool
	for more := s.Enter('{'); more; more = s.Next('}') {
		name, _ := s.Name()
		f := field{kind: ParseTag(name), value: *s}
		content := s.Skip()
		switch flagged := flaggedType(name); {
		case flagged != Absent:
			saidSet[flagged] = string(content) == "true"
			saidUnset[flagged] = string(content) == "false"
		case f.kind == Absent || len(fields) == cap(fields):
			return field{}, false
		case string(content) != "null":
			f.blank = isBlank(content)
			fields = append(fields, f)
		}
	}
	isSet := func(f field) bool { return !f.blank || saidSet[f.kind] }
	anySet := slices.ContainsFunc(fields, isSet)
	fields = slices.DeleteFunc(fields, func(f field) bool {
		if anySet {
			return !isSet(f)
		}
		// Only a Boolean can be false, and only a list or a map can be empty.
		return saidUnset[f.kind] || f.kind == NULL || f.kind.IsSet()
	})
	if len(fields) != 1 || s.Err() != nil {
		return field{}, false
	}
	return fields[0], true
}

// flaggedType returns the type of a flag of .NET such as IsBOOLSet, or Absent for any other name.
func flaggedType(name []byte) Type {
	rest, hasPrefix := bytes.CutPrefix(bytes.ToUpper(name), []byte("IS"))
	tag, hasSuffix := bytes.CutSuffix(rest, []byte("SET"))
	if !hasPrefix || !hasSuffix {
		return Absent
	}
	return ParseType(string(tag))
}

func isBlank(content []byte) bool {
	var s scan.Scanner
	s.Reset(content, 0)
	if opening := s.Peek(); opening == '{' || opening == '[' {
		return !s.Enter(opening)
	}
	return string(content) == "false"
}

// decodeBuffer reads a binary as Node's JSON.stringify writes it, and otherwise consumes nothing.
// A Buffer is {"type":"Buffer","data":[104,105]}, and a Uint8Array is {"0":104,"1":105}.
func (it *Item) decodeBuffer(s *scan.Scanner, name scan.Text) bool {
	after := *s
	object := after.Skip()
	if after.Err() != nil {
		return false
	}
	content, ok := bufferBytes(object)
	if !ok {
		content, ok = uint8ArrayBytes(object)
	}
	if ok {
		it.add(name, B, base64.StdEncoding.AppendEncode([]byte{}, content))
		*s = after
	}
	return ok
}

func bufferBytes(object []byte) (content []byte, ok bool) {
	var buffer struct {
		Type string   `json:"type"`
		Data []*uint8 `json:"data"`
	}
	if json.Unmarshal(object, &buffer, json.RejectUnknownMembers(true)) != nil {
		return nil, false
	}
	for _, n := range buffer.Data {
		if n == nil {
			return nil, false
		}
		content = append(content, *n)
	}
	return content, buffer.Type == "Buffer" && buffer.Data != nil
}

// uint8ArrayBytes refuses {}, which is also what a serializer writes for a binary whose bytes it cannot see.
func uint8ArrayBytes(object []byte) (content []byte, ok bool) {
	var byPosition map[int]*uint8
	if json.Unmarshal(object, &byPosition) != nil {
		return nil, false
	}
	for i := range len(byPosition) {
		if byPosition[i] == nil {
			return nil, false
		}
		content = append(content, *byPosition[i])
	}
	return content, content != nil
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
