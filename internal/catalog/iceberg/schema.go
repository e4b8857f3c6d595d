package iceberg

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
)

// schema is what the table's columns follow from.
type schema struct {
	// ID counts the changes.
	ID int `json:"id"`
	// Typed are the typed columns that the table shows. Declared gives them their field ids.
	Typed    format.Columns `json:"typed"`
	Declared format.Columns `json:"declared"`
}

// storedSchema returns the schema that archive.json calls for. That is the current one if nothing has changed.
func (t *Table) storedSchema(ctx context.Context, current schema) (schema, error) {
	m, err := archive.LoadManifest(ctx, t.store)
	if err != nil || !m.Stored() {
		return current, err
	}
	s, err := m.Parse()
	if err != nil {
		return current, err
	}
	next := schema{ID: current.ID + 1, Typed: s.Columns, Declared: m.Columns}
	same := func(a, b format.Column) bool { return a.Name == b.Name && a.Type == b.Type }
	if slices.EqualFunc(next.Typed, current.Typed, same) {
		return current, nil
	}
	return next, nil
}

func (s schema) iceberg() (*iceberg.Schema, error) {
	ids, err := format.FieldIDs(s.Typed, s.Declared)
	if err != nil {
		return nil, err
	}
	var fields []iceberg.NestedField
	for i, column := range s.Typed.All() {
		field := iceberg.NestedField{ID: ids[i].Column, Name: column.Name, Type: typeOf(column.Type, ids[i])}
		fields = append(fields, field)
	}
	return iceberg.NewSchema(s.ID, fields...), nil
}

// lastColumnID counts the dropped columns too, as Iceberg asks.
func (s schema) lastColumnID() (int, error) {
	ids, err := format.FieldIDs(s.Declared, s.Declared)
	if err != nil {
		return 0, err
	}
	last := ids[len(ids)-1]
	return max(last.Column, last.Element), nil
}

func typeOf(t format.Type, id format.FieldID) iceberg.Type {
	switch t.Kind {
	case format.Bigint:
		return iceberg.PrimitiveTypes.Int64
	case format.Double:
		return iceberg.PrimitiveTypes.Float64
	case format.Boolean:
		return iceberg.PrimitiveTypes.Bool
	case format.Timestamp:
		return iceberg.PrimitiveTypes.TimestampTz
	case format.Decimal:
		return iceberg.DecimalTypeOf(t.Precision, t.Scale)
	case format.Strings:
		return &iceberg.ListType{ElementID: id.Element, Element: iceberg.PrimitiveTypes.String}
	case format.String:
	}
	return iceberg.PrimitiveTypes.String
}
