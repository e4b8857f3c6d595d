package stream

import (
	"bytes"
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
		c := newCutter(redacted, path.Names(), r.Fault == "")
		c.copy(redacted, atRecord, false)
		if c.found {
			redacted = c.out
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

// cutter copies a record, and leaves out one path.
type cutter struct {
	scan.Scanner
	names []string
	valid bool // the images are DynamoDB JSON, so a type is never an attribute
	out   []byte
	found bool
}

func newCutter(data []byte, names []string, valid bool) *cutter {
	c := &cutter{names: names, valid: valid, out: make([]byte, 0, len(data))}
	c.Reset(data, 0)
	return c
}

// Levels below 0 are the way to an image; the others index names.
const (
	atRecord = -2
	atChange = -1
)

// picks reports whether the path's step at a level leads to a member of an object or array.
func (c *cutter) picks(level int, name []byte, opening byte) bool {
	return string(name) == c.names[level] || opening == '[' && c.names[level] == "*"
}

// holdsMembers reports whether a member of a tagged value is its M or its L.
func (c *cutter) holdsMembers(level int, name []byte, opening byte) bool {
	kind := item.ParseTag(name)
	if kind != item.M && kind != item.L {
		return false
	}
	// Where values may have no types, Java's m can also be the attribute that is meant.
	return c.valid || string(name) == kind.String() || !c.picks(level, name, opening)
}

// copy copies the next value, which lies at a level of the path. A tagged
// value is one that should be {"M":…} or {"L":…}.
func (c *cutter) copy(data []byte, level int, tagged bool) {
	opening := c.Peek()
	if opening != '{' && opening != '[' {
		c.out = append(c.out, c.Skip()...)
		return
	}
	c.out = append(c.out, opening)
	empty := len(c.out)
	closing := opening + 2 // in ASCII, each closing bracket is two after its opening one
	position := 0
	for more := c.Enter(opening); more; more = c.Next(closing) {
		mark := len(c.out)
		start := c.Pos()
		name := []byte(strconv.Itoa(position))
		position++
		if opening == '{' {
			text, _ := c.Name()
			name = text.Decode()
		}
		if mark > empty {
			c.out = append(c.out, ',')
		}
		c.out = append(c.out, data[start:c.Pos()]...)

		member := string(canonicalName(name))
		switch {
		case level == atRecord && member == "dynamodb":
			c.copy(data, atChange, false)
		case level < 0 && (member == "OldImage" || member == "NewImage"): // a flat record has no dynamodb
			c.copy(data, 0, false)
		case tagged && c.holdsMembers(level, name, opening):
			c.copy(data, level, false)
		case level < 0 || tagged && c.valid || !c.picks(level, name, opening):
			c.out = append(c.out, c.Skip()...)
		case level < len(c.names)-1:
			c.copy(data, level+1, true)
		case opening == '[': // as in item.Remove, a list keeps its positions
			const null = `{"NULL":true}`
			c.found = !bytes.Equal(c.Skip(), []byte(null)) || c.found
			c.out = append(c.out, null...)
		default:
			c.Skip()
			c.out = c.out[:mark]
			c.found = true
		}
	}
	c.out = append(c.out, closing)
}
