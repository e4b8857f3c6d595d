package format

import (
	"fmt"
)

// FieldID holds the numbers by which Iceberg knows a column in a file of format 2.
type FieldID struct {
	Column  int
	Element int // of an array's element; 0 for any other type
}

// Every column takes two ids, whatever its type: its own, and the next for an element.
const (
	idsPerColumn   = 2
	firstBuiltinID = 1
	// firstTypedID leaves room for later built-ins, and for Iceberg's partition fields, which start at 1000.
	firstTypedID = 10_001
)

// FieldIDs returns the ids of each column of typed.All(), in that order. Declared is every typed column that the
// archive has ever declared. That list only grows at its end, so an id never changes and is never used again.
func FieldIDs(typed, declared Columns) ([]FieldID, error) {
	ids := make([]FieldID, 0, len(builtins)+len(typed))
	for place, b := range builtins {
		ids = append(ids, b.Type.fieldID(firstBuiltinID+idsPerColumn*place))
	}
	for _, column := range typed {
		place := declared.Index(column.Name)
		if place < 0 {
			return nil, fmt.Errorf("the column %s has no field id, because %s does not list it under \"columns\"",
				column.Name, ManifestKey)
		}
		ids = append(ids, column.Type.fieldID(firstTypedID+idsPerColumn*place))
	}
	return ids, nil
}

func (t Type) fieldID(id int) FieldID {
	if t.Kind == Strings {
		return FieldID{Column: id, Element: id + 1}
	}
	return FieldID{Column: id}
}

// HasFieldIDs reports whether an Iceberg reader would find each of the file's columns under its own name.
// A file from another archive has that archive's ids. One of format 1 has none that could mislead.
func (f *File) HasFieldIDs(declared Columns) bool {
	if f.version == FirstVersion {
		return true
	}
	ids, err := FieldIDs(f.Layout.Columns, declared)
	if err != nil {
		return false
	}
	columns := f.Layout.Columns.All()
	for _, field := range f.file.Schema().Fields() {
		if i := columns.Index(field.Name()); i >= 0 && field.ID() != ids[i].Column {
			return false
		}
	}
	return true
}
