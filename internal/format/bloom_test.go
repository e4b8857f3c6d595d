package format_test

import (
	"bytes"
	"fmt"
	"math/bits"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"

	"ttlarchive/internal/format"
)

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
		content := write(t, 1, keyedRows(c.rows, c.itemBytes))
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
	fresh := write(t, 0, keyedRows(1000, 1))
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
