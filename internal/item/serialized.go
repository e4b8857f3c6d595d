package item

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"ttlarchive/internal/item/scan"
)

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
