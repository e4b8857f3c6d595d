package format_test

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, generation int, rows []format.Row) *bytes.Reader {
	t.Helper()
	var content bytes.Buffer
	return fill(t, must(format.NewWriter(&content, rows[0].Layout, generation)), &content, rows)
}

func writeFormat2(t *testing.T, declared format.Columns, rows []format.Row) *bytes.Reader {
	t.Helper()
	var content bytes.Buffer
	return fill(t, must(format.NewFormat2Writer(&content, rows[0].Layout, declared)), &content, rows)
}

// fill writes the rows to w, and returns the file that w has left in content.
func fill(t *testing.T, w *format.Writer, content *bytes.Buffer, rows []format.Row) *bytes.Reader {
	t.Helper()
	for _, row := range rows {
		row.Derive(nil)
		if err := w.Add(&row); err != nil {
			t.Fatal(err)
		}
	}
	if hash := must(w.Close()); hash != format.HashOf(content.Bytes()) {
		t.Errorf("%s is not the hash of the file", hash)
	}
	return bytes.NewReader(content.Bytes())
}

func sampleRows(t *testing.T) []format.Row {
	layout := layoutOf(t, "a.b:decimal(18,2)")
	layout.Keys.Partition = format.Key{Name: "id", Type: item.S}
	return []format.Row{
		{Layout: layout, DeletedAt: item.NoTime, ExpiresAt: item.NoTime},
		{
			Layout:    layout,
			PK:        []byte("a"),
			SK:        []byte{},
			DeletedAt: -1,
			Item:      bytes.Repeat([]byte("long"), 50_000),
			Excluded:  []string{"x", "y"},
		},
		{Layout: layout, PK: []byte("z"), Reason: []byte("ttl"), EventID: []byte("e"), SequenceNumber: []byte("1")},
	}
}

func TestWriterOptionsArePinned(t *testing.T) {
	content := write(t, 0, sampleRows(t))
	file := must(parquet.OpenFile(content, content.Size()))
	for key, want := range map[string]string{
		"ttlarchive.format":  "1",
		"ttlarchive.keys":    `{"partition":{"name":"id","type":"S"}}`,
		"ttlarchive.columns": `[{"name":"a_b","type":"decimal(18,2)","path":"a.b","deep":true}]`,
	} {
		if got, _ := file.Lookup(key); got != want {
			t.Errorf("%s is %s", key, got)
		}
	}
	var paths []string
	for _, chunk := range file.Metadata().RowGroups[0].Columns {
		column := chunk.MetaData
		paths = append(paths, strings.Join(column.PathInSchema, "."))
		var header meta.PageHeader
		must(content.Seek(column.DataPageOffset, 0))
		if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(content)).Decode(&header); err != nil {
			t.Fatal(err)
		}
		page := header.DataPageHeader.V
		if header.Type != meta.DataPage || page.Encoding != meta.Plain || column.Codec != meta.Zstd ||
			page.Statistics.MaxValue != nil || chunk.ColumnIndexOffset == 0 {
			t.Errorf("%s: %v, %+v, column index at %d",
				column.PathInSchema, column.Codec, header, chunk.ColumnIndexOffset)
		}
		if column.PathInSchema[0] == "item" {
			least := string(column.Statistics.MinValue)
			greatest := string(column.Statistics.MaxValue)
			value := string(sampleRows(t)[1].Item)
			if len(least)+len(greatest) > 200 || least > value || greatest < value {
				t.Errorf("the bounds of item are long, or wrong: %.80q to %.80q", least, greatest)
			}
		}
	}
	const want = "pk sk reason deleted_at expires_at item item_types source_table source_region event_id " +
		"sequence_number excluded_attributes.list.element cast_errors.list.element a_b"
	if got := strings.Join(paths, " "); got != want {
		t.Errorf("the columns are %s", got)
	}
}

func TestRowsReadBack(t *testing.T) {
	want := sampleRows(t)
	t.Run("format 1", func(t *testing.T) { checkReadsBack(t, write(t, 1, want), 1, want) })
	t.Run("format 2", func(t *testing.T) { checkReadsBack(t, writeFormat2(t, want[0].Layout.Columns, want), 2, want) })
}

func checkReadsBack(t *testing.T, content *bytes.Reader, version int, want []format.Row) {
	t.Helper()
	file := must(format.Open(content, content.Size()))
	if err := file.Rewritable(); err != nil || file.Version() != version {
		t.Errorf("the file is in format %d, and Rewritable gives %v", file.Version(), err)
	}
	if got := must(must(file.FetchColumns(0, format.Projection{})).Decode()); !reflect.DeepEqual(got, want) {
		t.Error("the rows differ")
	}
	for key, want := range map[string]bool{"a": true, "z": true, "m": false, "zz": false} {
		if got := must(file.MayHold(0, [][]byte{[]byte(key)})); got != want {
			t.Errorf("MayHold(%s) = %t", key, got)
		}
	}
}

func TestNewerFileIsRefusedByName(t *testing.T) {
	var content bytes.Buffer
	err := parquet.Write(&content, []struct{ A int64 }{{1}}, parquet.KeyValueMetadata("ttlarchive.format", "3"))
	if err != nil {
		t.Fatal(err)
	}
	_, err = format.Open(bytes.NewReader(content.Bytes()), int64(content.Len()))
	if _, newer := errors.AsType[*format.NewerError](err); !newer || !strings.Contains(err.Error(), "version 3") {
		t.Errorf("got %v", err)
	}
}
