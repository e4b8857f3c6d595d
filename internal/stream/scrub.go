package stream

import (
	"bytes"
	"encoding/base64"
	"slices"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/scan"
)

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
			rest := newCutter(member, c.names, false)
			rest.copy(member, 1, true)
			c.found = c.found || rest.found
			member = rest.out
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
