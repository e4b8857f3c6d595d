package format_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// withoutBounds returns a file as it would be from a writer that keeps no least and greatest values.
func withoutBounds(content *bytes.Reader) *bytes.Reader {
	metadata := must(parquet.OpenFile(content, content.Size())).Metadata()
	for i := range metadata.RowGroups[0].Columns {
		statistics := &metadata.RowGroups[0].Columns[i].MetaData.Statistics
		statistics.MinValue = nil
		statistics.MaxValue = nil
	}
	data := must(io.ReadAll(content))
	footer := must(thrift.Marshal(new(thrift.CompactProtocol), metadata))
	data = append(data, footer...) // readers look only at the last footer
	data = binary.LittleEndian.AppendUint32(data, uint32(len(footer)))
	return bytes.NewReader(append(data, "PAR1"...))
}

func TestMayPredate(t *testing.T) {
	for _, c := range []struct {
		name     string
		times    []item.Time
		noBounds bool
		limit    item.Time
		want     bool
	}{
		{name: "every row is later", times: []item.Time{100, 200}, limit: 99, want: false},
		{name: "the first row is at the limit", times: []item.Time{100, 200}, limit: 100, want: true},
		{name: "only the first row is earlier", times: []item.Time{100, 200}, limit: 150, want: true},
		{name: "every row is earlier", times: []item.Time{100, 200}, limit: 300, want: true},
		{name: "every row is later, before 1970", times: []item.Time{-200, -100}, limit: -201, want: false},
		{name: "one row is undated", times: []item.Time{item.NoTime, 200}, limit: 99, want: true},
		{name: "every row is undated", times: []item.Time{item.NoTime}, limit: -1, want: true},
		// The limit is negative, since a missing bound reads as 0.
		{name: "the file has no bounds", times: []item.Time{100, 200}, noBounds: true, limit: -1, want: true},
	} {
		var rows []format.Row
		for _, at := range c.times {
			rows = append(rows, format.Row{Layout: new(format.Layout), DeletedAt: at, ExpiresAt: 1})
		}
		for _, content := range []*bytes.Reader{writeFormat1(t, rows), writeFormat2(t, nil, rows)} {
			if c.noBounds {
				content = withoutBounds(content)
			}
			file := must(format.Open(content, content.Size()))
			if got := must(file.MayPredate(0, c.limit)); got != c.want {
				t.Errorf("%s, in format %d: got %t", c.name, file.Version(), got)
			}
		}
	}
}
