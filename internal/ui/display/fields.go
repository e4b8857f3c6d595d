// Package display prints rows: as lines, as CSV, or as a table for a terminal, on which it also draws progress.
// Whatever a row holds, the output neither controls a terminal nor runs in a spreadsheet.
package display

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/ui"
)

// Fields is the columns and attributes to print.
type Fields struct {
	list []field

	// surveyed holds the top-level attributes that Survey has seen. It is nil without item.*.
	surveyed map[string]bool
	scratch  item.Item // Survey's
}

// field is a column or an attribute.
type field struct {
	name         string
	appendColumn func([]byte, *format.Row) []byte
	path         *item.Path   // to an attribute; nil for a column
	found        *atomic.Bool // some row had the attribute
}

func columnField(name string) field { return field{name: name, appendColumn: format.ColumnJSON(name)} }

func attributeField(spelling string, path item.Path) field {
	return field{name: "item." + spelling, path: &path, found: new(atomic.Bool)}
}

func (f *field) isTime() bool { return f.name == "deleted_at" || f.name == "expires_at" }
func (f *field) isKey() bool  { return f.name == "pk" || f.name == "sk" }

// Columns returns the fields that are these columns.
func Columns(names ...string) *Fields {
	fields := new(Fields)
	for _, name := range names {
		fields.list = append(fields.list, columnField(name))
	}
	return fields
}

// ParseFields reads a list such as pk,deleted_at,item.Total.
func ParseFields(text string, declared format.Columns) (*Fields, error) {
	known := format.ColumnNames(declared)
	fields := new(Fields)
	for _, entry := range item.Split(text, ',') {
		next := columnField(strings.TrimSpace(entry))
		if attribute, isAttribute := strings.CutPrefix(strings.TrimLeft(entry, " "), "item."); isAttribute {
			path, err := item.ParsePath(attribute)
			if err != nil {
				return nil, err
			}
			next = attributeField(strings.TrimSpace(attribute), path)
		} else if !slices.Contains(known, next.name) {
			return nil, fmt.Errorf("there is no field %q: the fields are %s, and item.PATH for an attribute",
				next.name, strings.Join(known, ", "))
		}
		if slices.ContainsFunc(fields.list, func(f field) bool { return f.name == next.name }) {
			return nil, fmt.Errorf("%s is named twice", next.name)
		}
		if next.name == everyAttribute {
			fields.surveyed = map[string]bool{}
		}
		fields.list = append(fields.list, next)
	}
	return fields, nil
}

// everyAttribute stands for a field for each top-level attribute.
const everyAttribute = "item.*"

// NeedsSurvey reports whether the fields depend on the rows. If so, give Survey
// every row, and then call Expand, before a Writer is made. Nil Fields do not.
func (f *Fields) NeedsSurvey() bool { return f != nil && f.surveyed != nil }

// Survey notes the row's top-level attributes.
func (f *Fields) Survey(row *format.Row) error {
	if row.Item == nil {
		return nil
	}
	if err := f.scratch.DecodePlain(row.Item, row.ItemTypes); err != nil {
		return err
	}
	for attribute := range f.scratch.Root().Members() {
		f.surveyed[string(attribute.Name())] = true
	}
	return nil
}

// Expand replaces item.* with the surveyed attributes that are not named already, in the order of their names.
func (f *Fields) Expand() {
	var attributes []field
	for _, name := range slices.Sorted(maps.Keys(f.surveyed)) {
		path := item.NewPath(name).WithPlainStars()
		next := attributeField(path.Typed(), path)
		if !slices.ContainsFunc(f.list, func(named field) bool { return named.name == next.name }) {
			attributes = append(attributes, next)
		}
	}
	at := slices.IndexFunc(f.list, func(named field) bool { return named.name == everyAttribute })
	if attributes == nil && len(f.list) == 1 { // a line needs a field
		return
	}
	f.list = slices.Replace(f.list, at, at+1, attributes...)
}

var errNotSurveyed = errors.New("a row with a new attribute arrived after the columns of item.* were chosen: " +
	"run the command again")

func (f *fieldReader) checkSurveyed() error {
	for attribute := range f.image.Root().Members() {
		if !f.surveyed[string(attribute.Name())] {
			return errNotSurveyed
		}
	}
	return nil
}

// NeverFound names the attributes that no row has had so far. Nil Fields have none.
func (f *Fields) NeverFound() []string {
	if f == nil {
		return nil
	}
	var names []string
	for _, field := range f.list {
		if field.path != nil && !field.found.Load() {
			names = append(names, field.name)
		}
	}
	return names
}

// fieldReader reads fields on one goroutine. It reuses its memory from row to row.
type fieldReader struct {
	*Fields
	deriver
	walker item.Walker
	values []value
}

func (f *Fields) newReader() *fieldReader {
	return &fieldReader{Fields: f, values: make([]value, len(f.list))}
}

// deriver fills the typed columns of a copy of each row, as others may be reading the row.
type deriver struct {
	image item.Item
	row   format.Row
}

// derive returns the row with its cells. It is valid until the next call.
func (d *deriver) derive(row *format.Row) (*format.Row, error) {
	if len(row.Layout.Columns) == 0 {
		d.image.Reset()
		return row, nil
	}
	cells := d.row.Cells
	d.row = *row
	d.row.Cells = cells
	return &d.row, d.row.Rederive(&d.image)
}

// read returns the row's value in each field. They are valid until the next call.
func (f *fieldReader) read(row *format.Row) ([]value, error) {
	row, err := f.derive(row)
	if err != nil {
		return nil, err
	}
	for i := range f.list {
		field := &f.list[i]
		if field.path == nil {
			f.values[i] = field.appendColumn(f.values[i][:0], row)
			continue
		}
		if f.image.Root() == nil { // Rederive decodes the item only for typed columns
			if err := f.image.DecodePlain(row.Item, row.ItemTypes); err != nil {
				return nil, err
			}
		}
		f.values[i] = f.appendAttribute(f.values[i][:0], field)
	}
	if f.surveyed != nil {
		return f.values, f.checkSurveyed()
	}
	return f.values, nil
}

// appendAttribute appends the value at a field's path, or an array of the values if a * meets a list.
func (f *fieldReader) appendAttribute(dst []byte, field *field) []byte {
	start := len(dst)
	f.walker.Reset()
	spread := f.walker.Walk(f.image.Root(), *field.path, func(found item.Found) {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = found.AppendPlain(dst)
	})
	if len(dst) > start && !field.found.Load() { // a store would take the flag from the other cores' caches
		field.found.Store(true)
	}
	switch {
	case spread:
		return append(slices.Insert(dst, start, '['), ']')
	case len(dst) == start:
		return append(dst, "null"...)
	}
	return dst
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
	if bytes.IndexByte(v, '\\') < 0 {
		return v[1 : len(v)-1]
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
