// Package display prints rows: as lines, as CSV, or as a table for a terminal.
// Whatever a row holds, the output neither controls a terminal nor runs in a spreadsheet.
package display

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/ui"
)

// Fields is the columns and attributes to print. It reuses its memory from row to row.
type Fields struct {
	list   []field
	image  item.Item
	values []value
}

type field struct {
	name  string
	steps []item.Path // to an attribute, a name each; nil for a column
	found bool        // some row had the attribute
}

func (f field) isKey() bool { return f.name == "pk" || f.name == "sk" }

// Columns returns the fields that are these columns.
func Columns(names ...string) *Fields {
	fields := new(Fields)
	for _, name := range names {
		fields.list = append(fields.list, field{name: name})
	}
	return fields
}

// ParseFields reads a list such as pk,deleted_at,item.Total.
func ParseFields(text string, declared format.Columns) (*Fields, error) {
	known := format.ColumnNames(declared)
	fields := new(Fields)
	for _, entry := range item.Split(text, ',') {
		next := field{name: strings.TrimSpace(entry)}
		if attribute, isAttribute := strings.CutPrefix(strings.TrimLeft(entry, " "), "item."); isAttribute {
			path, err := item.ParsePath(attribute)
			if err != nil {
				return nil, err
			}
			next.name = "item." + path.String()
			for _, name := range path.Names() {
				next.steps = append(next.steps, item.NewPath(name))
			}
		} else if !slices.Contains(known, next.name) {
			return nil, fmt.Errorf("there is no field %q: the fields are %s, and item.PATH for an attribute",
				next.name, strings.Join(known, ", "))
		}
		if slices.ContainsFunc(fields.list, func(f field) bool { return f.name == next.name }) {
			return nil, fmt.Errorf("%s is named twice", next.name)
		}
		fields.list = append(fields.list, next)
	}
	return fields, nil
}

// NeverFound names the attributes that no row has had so far. Nil Fields have none.
func (f *Fields) NeverFound() []string {
	if f == nil {
		return nil
	}
	var names []string
	for _, field := range f.list {
		if field.steps != nil && !field.found {
			names = append(names, field.name)
		}
	}
	return names
}

// read returns the row's value in each field. They are valid until the next call.
func (f *Fields) read(row *format.Row) ([]value, error) {
	if err := row.Rederive(&f.image); err != nil {
		return nil, err
	}
	if f.values == nil {
		f.values = make([]value, len(f.list))
	}
	for i := range f.list {
		field := &f.list[i]
		if field.steps == nil {
			f.values[i] = row.AppendColumnJSON(f.values[i][:0], field.name)
			continue
		}
		if f.image.Root() == nil { // Rederive decodes the item only for typed columns
			if err := f.image.DecodePlain(row.Item, row.ItemTypes); err != nil {
				return nil, err
			}
		}
		f.values[i] = field.appendAttribute(f.values[i][:0], f.image.Root())
	}
	return f.values, nil
}

func (f *field) appendAttribute(dst []byte, attribute item.Value) []byte {
	for _, step := range f.steps {
		if attribute.Type() == item.S { // a path goes on into a string that holds JSON
			attribute = new(item.Item).DecodeNested(attribute)
		}
		attribute = attribute.At(step)
	}
	if attribute.Type() == item.Absent {
		return append(dst, "null"...)
	}
	f.found = true
	return attribute.AppendPlain(dst)
}

// value is a field of one row, as JSON.
type value []byte

func (v value) isNull() bool   { return v[0] == 'n' }
func (v value) isString() bool { return v[0] == '"' }
func (v value) isNested() bool { return v[0] == '{' || v[0] == '[' }

// text is a string without its quotes, and any other value as JSON.
func (v value) text() []byte {
	if !v.isString() {
		return v
	}
	text, _ := jsontext.AppendUnquote(nil, []byte(v)) // half a surrogate pair becomes U+FFFD
	return text
}

// appendPrintable appends the value for a person to read, with - for null.
func (v value) appendPrintable(dst []byte) []byte {
	if v.isNull() {
		return append(dst, '-')
	}
	return ui.AppendPrintable(dst, v.text(), ui.NoneAllowed)
}
