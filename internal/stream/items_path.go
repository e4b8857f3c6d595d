package stream

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/scan"
)

// maxSearchDepth is how far below the top of a value its items are looked for.
const maxSearchDepth = 8

// keyMembers hold the keys of an item in DynamoDB's requests and replies, and not the item.
var keyMembers = []string{"Key", "Keys", "LastEvaluatedKey", "ExclusiveStartKey"}

// PathError means that a file's items are not where they were looked for.
type PathError struct {
	Given *item.Path // or nil
	Seen  *item.Path // where an item with the keys lies, or nil
	Plain bool       // that item has no types
}

func (e *PathError) Error() string {
	if e.Seen == nil {
		return fmt.Sprintf("it has nothing at --path '%s': check the path, in which * is every element of a list",
			e.Given)
	}
	place := "at the top of its JSON"
	if e.Given != nil {
		place = fmt.Sprintf("at --path '%s'", e.Given)
	}
	flags := "--path '" + strings.ReplaceAll(e.Seen.String(), "'", `'\''`) + "'"
	if e.Plain {
		flags += " --plain"
	}
	return fmt.Sprintf("the keys are not %s, but were seen elsewhere: if those are the items, pass %s", place, flags)
}

// routes are the names that are left to follow, for each reading of a path: rows[0] may also be one member's name.
type routes [][]string

func routesOf(path item.Path) (all routes) {
	for _, reading := range path.Readings() {
		all = append(all, reading.Names())
	}
	return all
}

// into returns the rest of the routes that start with one of these names.
func (all routes) into(names ...string) (rest routes) {
	for _, route := range all {
		if slices.Contains(names, route[0]) {
			rest = append(rest, route[1:])
		}
	}
	return rest
}

func (all routes) haveArrived() bool {
	return slices.ContainsFunc(all, func(route []string) bool { return len(route) == 0 })
}

// envelope reads the items at a path in the next value. An array at the top is a series of such values,
// unless the path counts into it.
func (r *itemReader) envelope(path routes) error {
	first := path[0][0]
	if _, err := strconv.Atoi(first); err != nil && first != "*" && r.Peek() == '[' {
		return r.each('[', func() error { return r.object(path) })
	}
	return r.object(path)
}

// object looks a value over before it follows the path, so that a broken line gives no items and can be passed over.
func (r *itemReader) object(path routes) error {
	var start int
	var place Place
	err := r.step(func() {
		start = r.Pos()
		place = r.locate(start)
		r.Skip()
	})
	switch {
	case err == nil, errors.Is(err, errTooLong): // only each item has to fit in the window
	case place.Column == 1 && len(r.broken) < maxBrokenLines:
		return r.skipBrokenLine(start, place, err)
	default:
		return err
	}
	if r.first == nil {
		r.first = bytes.Clone(r.data[start:r.Pos()])
	}
	r.rewind(start, place)
	r.doubts.CutShort = false
	return r.follow(path)
}

// follow reads the items that the rest of a path leads to in the next value.
func (r *itemReader) follow(path routes) error {
	next := r.Peek()
	switch {
	case next == '"':
		return r.followIntoString(path)
	case next != '{' && next != '[':
		r.doubts.OffPath++
		return r.skipMember("")
	case path.haveArrived():
		r.sawList = true
		return r.value(1)
	}

	found := next == '[' && path.into("*") != nil
	r.sawList = r.sawList || found
	member := func(name string) error {
		rest := path.into(name)
		if next == '[' {
			rest = path.into(name, "*")
		}
		if rest == nil {
			return r.skipMember(name)
		}
		found = true
		return r.follow(rest)
	}
	var err error
	if next == '{' {
		err = r.eachMember(member)
	} else {
		position := -1
		err = r.each('[', func() error {
			position++
			return member(strconv.Itoa(position))
		})
	}
	if !found {
		r.doubts.OffPath++
	}
	return err
}

// followIntoString goes on in the JSON that a string holds, as the body of a message does.
func (r *itemReader) followIntoString(path routes) error {
	place := r.locate(r.Pos())
	var quoted []byte
	if err := r.step(func() { quoted = r.Skip() }); err != nil {
		return err
	}
	message, intact := wrapper{}.open(quoted)
	if message == nil {
		r.doubts.OffPath++
		return nil
	}
	var s scan.Scanner
	s.Reset(message, 0)
	s.Skip()
	if !intact || s.Err() != nil || !s.AtEnd() {
		return &InputError{Place: place, Cause: errors.New("the JSON in this string is cut off, or is not valid")}
	}

	outer := r.window
	outerLocate := r.decoder.record.locate
	r.window = newWindow(message, nil)
	r.decoder.record.locate = func(int) Place { return place }
	err := r.follow(path)
	r.window = outer
	r.decoder.record.locate = outerLocate
	return err
}

// suggestPath returns the error that says where the file's items lie, or nil if none were seen.
func (r *itemReader) suggestPath() error {
	if r.first != nil {
		return r.seenAt(r.first)
	}
	for _, held := range r.held {
		if err := r.seenAt(held.source); err != nil {
			return err
		}
	}
	return nil
}

// seenAt is suggestPath for one value, of which the start is enough.
func (r *itemReader) seenAt(value []byte) error {
	options := r.decoder.options
	for _, options.Plain = range []bool{false, true} {
		if names := searchItem(value, nil, newItemDecoder(options)); names != nil {
			return &PathError{Given: options.Path, Seen: new(item.NewPath(names...)), Plain: options.Plain}
		}
	}
	return nil
}

// searchItem returns the path to the first item with the keys inside a value, which itself lies at names.
func searchItem(value []byte, names []string, d *itemDecoder) []string {
	if bytes.HasPrefix(value, []byte{'"'}) {
		value, _ = wrapper{}.open(value)
	}
	// A typed value is an attribute, and what it holds is no item.
	if !startsContainer(value) || len(names) > maxSearchDepth || item.IsTyped(value) {
		return nil
	}
	var s scan.Scanner
	s.Reset(value, 0)
	if d.decode(&s, value, false) != wrappedItem && d.hasKeys && s.Err() == nil {
		return names
	}
	s.Reset(value, 0)
	opening := s.Peek()
	for more := s.Enter(opening); more; more = s.Next(opening + 2) {
		name := "*"
		if opening == '{' {
			text, _ := s.Name()
			name = string(text.Decode())
		}
		s.Peek()
		if name != "" && !slices.Contains(keyMembers, name) {
			if found := searchItem(value[s.Pos():], append(slices.Clip(names), name), d); found != nil {
				return found
			}
		}
		s.Skip()
	}
	return nil
}
