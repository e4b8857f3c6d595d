package format_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"

	"ttlarchive/internal/format"
	"ttlarchive/internal/format/formattest"
	"ttlarchive/internal/item"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, rows []format.Row) *bytes.Reader {
	t.Helper()
	var content bytes.Buffer
	return fill(t, must(format.NewWriter(&content, rows[0].Layout)), &content, rows)
}

func writeFormat1(t *testing.T, rows []format.Row) *bytes.Reader {
	t.Helper()
	return bytes.NewReader(formattest.AsFormat1(t, must(io.ReadAll(write(t, rows)))))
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
	content := write(t, sampleRows(t))
	file := must(parquet.OpenFile(content, content.Size()))
	for key, want := range map[string]string{
		"ttlarchive.format":  "2",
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
	t.Run("format 1", func(t *testing.T) { checkReadsBack(t, writeFormat1(t, want), 1, want) })
	t.Run("generation 0", func(t *testing.T) {
		written := write(t, want)
		file := must(format.Open(written, written.Size()))
		if file.Version() != 2 || !file.HasFieldIDs(nil) {
			t.Errorf("the file is in format %d, and HasFieldIDs gives %t", file.Version(), file.HasFieldIDs(nil))
		}
		if got := must(must(file.FetchColumns(0, format.Projection{})).Decode()); !reflect.DeepEqual(got, want) {
			t.Error("the rows differ")
		}
	})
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
	hasFilter := version == 2 // the file of format 1 is of generation 0
	for key, want := range map[string]bool{"a": true, "z": true, "m": !hasFilter, "zz": false} {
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

// storedIDs lists each element of a file's schema that has a field id.
func storedIDs(content *bytes.Reader) string {
	var ids []string
	for _, element := range must(parquet.OpenFile(content, content.Size())).Metadata().Schema {
		if element.FieldID != 0 {
			ids = append(ids, fmt.Sprintf("%s=%d", element.Name, element.FieldID))
		}
	}
	return strings.Join(ids, " ")
}

func TestFieldIDsArePinned(t *testing.T) {
	declared := layoutOf(t, "tags:array<string>,dropped:string,seen:timestamp").Columns
	rows := []format.Row{{Layout: layoutOf(t, "seen:timestamp,tags:array<string>")}}
	const want = "pk=1 sk=3 reason=5 deleted_at=7 expires_at=9 item=11 item_types=13 source_table=15 " +
		"source_region=17 event_id=19 sequence_number=21 excluded_attributes=23 element=24 " +
		"cast_errors=25 element=26 seen=10005 tags=10001 element=10002"
	if got := storedIDs(writeFormat2(t, declared, rows)); got != want {
		t.Errorf("format 2 has the ids %s", got)
	}
	if got := storedIDs(write(t, rows)); got != "" {
		t.Errorf("generation 0 has the ids %s", got)
	}
}

func TestUndeclaredColumnIsRefused(t *testing.T) {
	_, err := format.NewFormat2Writer(io.Discard, layoutOf(t, "a:string,b:string"), layoutOf(t, "a:string").Columns)
	if err == nil || !strings.Contains(err.Error(), "column b ") {
		t.Errorf("got %v", err)
	}
}

func TestFormat2StoresMicroseconds(t *testing.T) {
	const (
		firstMilli item.Time = -62135596800000 // of the year 1
		lastMilli  item.Time = 253402300799999 // of the year 9999
	)
	layout := layoutOf(t, "seen:timestamp,seen:bigint:number,absent:timestamp")
	row := format.Row{Layout: layout, DeletedAt: firstMilli, ExpiresAt: lastMilli}
	row.Item = []byte(`{"seen":1767088800123}`)
	var content bytes.Buffer
	w := must(format.NewFormat2Writer(&content, layout, layout.Columns))
	if err := row.Rederive(new(item.Item)); err != nil {
		t.Fatal(err)
	}
	if err := w.Add(&row); err != nil {
		t.Fatal(err)
	}
	must(w.Close())

	file := must(parquet.OpenFile(bytes.NewReader(content.Bytes()), int64(content.Len())))
	var got []string
	for _, name := range []string{"deleted_at", "expires_at", "seen", "number", "absent"} {
		column := file.Root().Column(name)
		pages := column.Pages()
		values := make([]parquet.Value, 1)
		if n, err := must(pages.ReadPage()).Values().ReadValues(values); n != 1 {
			t.Fatalf("%s: %v", name, err)
		}
		got = append(got, fmt.Sprintf("%s %s", column.Type(), values[0]))
		if err := pages.Close(); err != nil {
			t.Fatal(err)
		}
	}
	const micros = "TIMESTAMP(isAdjustedToUTC=true,unit=MICROS) "
	want := []string{
		micros + "-62135596800000000", micros + "253402300799999000", micros + "1767088800123000",
		"INT(64,true) 1767088800123", micros + "<null>",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func keyedRows(count, itemBytes int) []format.Row {
	layout := new(format.Layout)
	image := bytes.Repeat([]byte("x"), itemBytes)
	rows := make([]format.Row, count)
	for i := range rows {
		rows[i] = format.Row{Layout: layout, PK: fmt.Appendf(nil, "key-%06d", i), Item: image}
	}
	return rows
}

// bloomSizes reads the size of each row group's filter from the filter's own header.
func bloomSizes(t *testing.T, content *bytes.Reader) []uint {
	t.Helper()
	var sizes []uint
	for _, group := range must(parquet.OpenFile(content, content.Size())).Metadata().RowGroups {
		var header meta.BloomFilterHeader
		must(content.Seek(group.Columns[0].MetaData.BloomFilterOffset, 0))
		if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(content)).Decode(&header); err != nil {
			t.Fatal(err)
		}
		if int64(header.NumBytes)*8 < group.NumRows*12 {
			t.Errorf("%d rows have a filter of only %d bytes", group.NumRows, header.NumBytes)
		}
		sizes = append(sizes, uint(header.NumBytes))
	}
	return sizes
}

// checkLookups looks up every key in its row group, and an absent one beside it.
func checkLookups(t *testing.T, content *bytes.Reader) {
	t.Helper()
	file := must(format.Open(content, content.Size()))
	var falseHits int64
	for group := range file.Groups() {
		for _, row := range must(must(file.FetchColumns(group, format.Projection{})).Decode()) {
			if !must(file.MayHold(group, [][]byte{row.PK})) {
				t.Fatalf("row group %d denies its key %s", group, row.PK)
			}
			if must(file.MayHold(group, [][]byte{fmt.Appendf(nil, "%s-absent", row.PK)})) {
				falseHits++
			}
		}
	}
	if falseHits > 2+file.Rows()/100 {
		t.Errorf("%d false hits in %d lookups", falseHits, file.Rows())
	}
}

func TestBloomFilterSizesArePowersOfTwo(t *testing.T) {
	for _, c := range []struct{ rows, itemBytes, groups int }{
		{1, 1, 1}, {21, 1, 1}, {22, 1, 1}, {43, 1, 1}, {2730, 1, 1}, {2731, 1, 1}, {2100, 4200, 3},
	} {
		content := writeFormat2(t, nil, keyedRows(c.rows, c.itemBytes))
		sizes := bloomSizes(t, content)
		if len(sizes) != c.groups {
			t.Errorf("%d rows are in %d row groups, want %d", c.rows, len(sizes), c.groups)
		}
		for _, size := range sizes {
			if size < 32 || bits.OnesCount(size) != 1 {
				t.Errorf("%d rows have filters of %v bytes", c.rows, sizes)
			}
		}
		checkLookups(t, content)
	}
}

// The first release left the size to parquet-go.
func TestBloomFilterOfAnotherSizeIsRead(t *testing.T) {
	fresh := write(t, keyedRows(1000, 1))
	file := must(parquet.OpenFile(fresh, fresh.Size()))
	options := []parquet.WriterOption{file.Schema(), parquet.BloomFilters(parquet.SplitBlockFilter(12, "pk"))}
	for _, entry := range file.Metadata().KeyValueMetadata {
		value, _ := file.Lookup(entry.Key)
		options = append(options, parquet.KeyValueMetadata(entry.Key, value))
	}
	var old bytes.Buffer
	w := parquet.NewGenericWriter[any](&old, options...)
	must(w.WriteRowGroup(file.RowGroups()[0]))
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	content := bytes.NewReader(old.Bytes())
	if sizes := bloomSizes(t, content); sizes[0] != 1504 {
		t.Fatalf("the filters have %v bytes, want 1504", sizes)
	}
	checkLookups(t, content)
}
