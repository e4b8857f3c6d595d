// Package formattest makes data files that the product reads but no longer writes.
package formattest

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// AsFormat1 turns a file of generation 0 into one of format 1, whose timestamps are in milliseconds.
func AsFormat1(t testing.TB, content []byte) []byte {
	t.Helper()
	file, err := parquet.OpenFile(bytes.NewReader(content), int64(len(content)))
	check(t, err)
	root := format1Group{Node: file.Schema()}
	isTimestamp := map[int]bool{}
	for position, field := range file.Schema().Fields() {
		column := format1Field{Field: field, stored: field.Type()}
		if field.Leaf() && parquet.EqualTypes(field.Type(), parquet.Timestamp(parquet.Microsecond).Type()) {
			column.stored = parquet.Timestamp(parquet.Millisecond).Type()
			isTimestamp[position] = true
		}
		root.fields = append(root.fields, column)
	}

	options := []parquet.WriterOption{
		parquet.NewSchema(file.Schema().Name(), root), parquet.DataPageVersion(1), parquet.DataPageStatistics(false),
	}
	if slices.ContainsFunc(file.Metadata().RowGroups, isLarge) {
		options = append(options, parquet.SkipPageBounds("item")) // or whole items would be copied to the footer
	}
	var converted bytes.Buffer
	w := parquet.NewWriter(&converted, options...)
	for _, entry := range file.Metadata().KeyValueMetadata {
		value, _ := file.Lookup(entry.Key)
		w.SetKeyValueMetadata(entry.Key, value)
	}
	w.SetKeyValueMetadata("ttlarchive.format", "1")
	for _, group := range file.RowGroups() {
		for position, chunk := range group.ColumnChunks() {
			copyColumn(t, w.ColumnWriters()[position], chunk, isTimestamp[position])
		}
		check(t, w.Flush())
	}
	check(t, w.Close())
	return converted.Bytes()
}

func isLarge(group format.RowGroup) bool { return group.TotalByteSize > 64<<10 }

func copyColumn(t testing.TB, to *parquet.ColumnWriter, from parquet.ColumnChunk, isTimestamp bool) {
	t.Helper()
	pages := from.Pages()
	defer func() { check(t, pages.Close()) }()
	for {
		page, err := pages.ReadPage()
		if errors.Is(err, io.EOF) {
			return
		}
		check(t, err)
		values := make([]parquet.Value, page.NumValues())
		if _, err := page.Values().ReadValues(values); !errors.Is(err, io.EOF) {
			check(t, err)
		}
		for i, value := range values {
			if isTimestamp && !value.IsNull() {
				values[i] = parquet.Int64Value(value.Int64()/1000).Level(0, value.DefinitionLevel(), value.Column())
			}
		}
		_, err = to.WriteRowValues(values)
		check(t, err)
	}
}

type format1Group struct {
	parquet.Node
	fields []parquet.Field
}

func (g format1Group) Fields() []parquet.Field { return g.fields }

type format1Field struct {
	parquet.Field
	stored parquet.Type
}

func (f format1Field) Type() parquet.Type { return f.stored }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
