package stream

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strconv"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/scan"
)

// Redact returns the record's JSON without these paths of its images, and the
// paths that it found. It follows the JSON alone, so it works on records that
// are not valid DynamoDB JSON too. If a record is still not understood without
// the paths, its item may be anywhere in it, so they are cut wherever they start.
func (r *Record) Redact(paths []item.Path) (redacted []byte, found []string) {
	redacted = r.Raw
	cut := make([]bool, len(paths))
	for i, path := range paths {
		c := cutter{names: path.Names(), valid: r.Fault == ""}
		if rest := c.cut(redacted, atRecord, false); c.found {
			redacted = rest
			cut[i] = true
		}
	}
	understood := r.Fault == "" || slices.Contains(cut, true) && isSound(redacted)
	for i, path := range paths {
		if !understood {
			c := scrubber{names: path.Names()}
			if scrubbed := c.scrubValue(redacted, r.fromDynamoDB); c.found {
				redacted = scrubbed
				cut[i] = true
			}
		}
		if cut[i] {
			found = append(found, path.String())
		}
	}
	return redacted, found
}

func isSound(raw []byte) bool {
	var r Record
	r.Restore(raw)
	return r.Fault == ""
}

// cutter takes one path out of a record.
type cutter struct {
	names []string
	valid bool // the images are DynamoDB JSON, so a type is never an attribute
	found bool
}

// Levels below 0 are the way to an image; the others index names.
const (
	atRecord = -2
	atChange = -1
)

// picks reports whether the path's step at a level leads to a member of an object, or an element of an array.
func (c *cutter) picks(level int, name []byte, isElement bool) bool {
	return string(name) == c.names[level] || isElement && c.names[level] == "*"
}

// holdsMembers reports whether a member of a tagged value is its M or its L.
func (c *cutter) holdsMembers(level int, name []byte) bool {
	kind := item.ParseTag(name)
	if kind != item.M && kind != item.L {
		return false
	}
	// Where values may have no types, Java's m can also be the attribute that is meant.
	return c.valid || string(name) == kind.String() || !c.picks(level, name, false)
}

// cut returns a value without the path, at a level of which it lies. A tagged
// value is one that should be {"M":…} or {"L":…}.
func (c *cutter) cut(value []byte, level int, tagged bool) []byte {
	if !startsContainer(value) {
		return value
	}
	isArray := bytes.TrimSpace(value)[0] == '['
	position := 0
	return editMembers(value, func(name, member []byte) []byte {
		if isArray {
			name = []byte(strconv.Itoa(position))
			position++
		}
		switch own := string(canonicalName(name)); {
		case level == atRecord && own == "dynamodb":
			return c.cut(member, atChange, false)
		case level < 0 && (own == "OldImage" || own == "NewImage"): // a flat record has no dynamodb
			return c.cut(member, 0, false)
		case tagged && c.holdsMembers(level, name):
			return c.cut(member, level, false)
		case level < 0 || tagged && c.valid || !c.picks(level, name, isArray):
			return member
		case level < len(c.names)-1:
			return c.cut(member, level+1, true)
		case isArray: // as in item.Remove, a list keeps its positions
			const null = `{"NULL":true}`
			c.found = c.found || string(member) != null
			return []byte(null)
		}
		c.found = true
		return nil
	})
}

// maxScrubDepth is deeper than any item that can be decoded, inside its wrappers.
const maxScrubDepth = 2*item.MaxDepth + 2*maxWrappers

// scrubber cuts one path out of JSON of an unknown shape. The path may start at any depth,
// and also inside a string that holds JSON.
type scrubber struct {
	names []string
	found bool
}

// scrubValue is scrub for the whole of a bad record, which may even be a string.
func (c *scrubber) scrubValue(value []byte, isRecord bool) []byte {
	if bytes.HasPrefix(value, []byte{'"'}) {
		return c.scrubString(nil, value, 0)
	}
	return c.scrub(value, 0, isRecord)
}

// scrub returns a value without the path. If isRecord is set, the value's own members,
// such as eventName, are not taken for attributes of the same name.
func (c *scrubber) scrub(value []byte, depth int, isRecord bool) []byte {
	if !startsContainer(value) {
		return value
	}
	if depth > maxScrubDepth {
		if c.mention(value) < 0 {
			return value
		}
		c.found = true
		return []byte("null")
	}
	// In {"N":"1"}, N is a type and not an attribute.
	typed := item.ParseTag([]byte(c.names[0])) != item.Absent && item.IsTyped(value)
	return editMembers(value, func(name, member []byte) []byte {
		own := ""
		if isRecord {
			own = ownMember(name)
		}
		switch {
		case own == "userIdentity":
			return member
		case own != "" || typed || name == nil || string(name) != c.names[0]:
		case len(c.names) == 1:
			c.found = true
			return nil
		default:
			rest := cutter{names: c.names}
			member = rest.cut(member, 1, true)
			c.found = c.found || rest.found
		}
		if member[0] == '"' {
			return c.scrubString(name, member, depth+1)
		}
		return c.scrub(member, depth+1, own == "dynamodb")
	})
}

// scrubString is scrub for a member whose value is a string, which may be a message.
func (c *scrubber) scrubString(name, quoted []byte, depth int) []byte {
	if item.ParseTag(name) == item.S { // an item's strings are never edited
		return quoted
	}
	w, _ := wrapperNamed(name)
	message, _ := w.open(quoted)
	if message == nil {
		return quoted
	}
	scrubbed := c.scrubMessage(message, depth)
	if bytes.Equal(scrubbed, message) {
		return quoted
	}
	if w.base64 {
		scrubbed = base64.StdEncoding.AppendEncode(nil, scrubbed)
	}
	return slices.Concat([]byte{'"'}, scan.Escape(scrubbed), []byte{'"'})
}

// scrubMessage is scrub for any number of values. Where they stop being JSON, it cannot tell
// where an attribute ends, so the message then ends before the name.
func (c *scrubber) scrubMessage(message []byte, depth int) []byte {
	var out []byte
	var s scan.Scanner
	s.Reset(message, 0)
	copied := 0
	for !s.AtEnd() {
		start := s.Pos()
		value := s.Skip()
		if s.Err() != nil {
			if at := c.mention(message[start:]); at >= 0 {
				c.found = true
				message = message[:start+at]
			}
			break
		}
		out = append(out, message[copied:start]...)
		out = append(out, c.scrub(value, depth, false)...)
		copied = s.Pos()
	}
	return append(out, message[copied:]...)
}

// mention returns where the path's first name first stands in text, or -1.
func (c *scrubber) mention(text []byte) int { return bytes.Index(text, scan.Escape(c.names[0])) }

// ownMember returns the name as Lambda writes it, if it is that of a record's own member.
func ownMember(name []byte) string {
	own := string(canonicalName(name))
	if own == "Records" || own == "payload" {
		return ""
	}
	return own
}

// editMembers returns an object or array with each value replaced by what edit returns for it.
// Nil removes the member. The elements of an array have no name.
func editMembers(container []byte, edit func(name, value []byte) []byte) []byte {
	var s scan.Scanner
	s.Reset(container, 0)
	opening := s.Peek()
	closing := opening + 2 // in ASCII, each closing bracket is two after its opening one
	out := []byte{opening}
	for more := s.Enter(opening); more; more = s.Next(closing) {
		start := s.Pos()
		var name []byte
		if opening == '{' {
			text, _ := s.Name()
			name = text.Decode()
		}
		label := container[start:s.Pos()]
		value := edit(name, s.Skip())
		if value == nil {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(out, label...)
		out = append(out, value...)
	}
	return append(out, closing)
}
