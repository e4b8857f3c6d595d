package format

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	parquetzstd "github.com/parquet-go/parquet-go/compress/zstd"

	"ttlarchive/internal/item"
)

// sameZSTD makes parquet-go compress as Writer does.
type sameZSTD struct{ parquetzstd.Codec }

func (*sameZSTD) Encode(dst, src []byte) ([]byte, error) {
	e, err := encoder()
	return e.EncodeAll(src, dst[:0]), err
}

// rewriteWithParquetGo copies each page's values through parquet-go's own writer.
func rewriteWithParquetGo(t *testing.T, file *parquet.File, layout *Layout) []byte {
	t.Helper()
	options, err := layout.footer()
	if err != nil {
		t.Fatal(err)
	}
	columns := layout.Columns.All()
	var content bytes.Buffer
	w := parquet.NewWriter(&content, append(options,
		parquetSchema(columns, make([]FieldID, len(columns))),
		parquet.DataPageVersion(1),
		parquet.DefaultEncoding(&parquet.Plain),
		parquet.Compression(new(sameZSTD)),
		parquet.DataPageStatistics(false),
		parquet.PageBufferSize(1<<30),
	)...)
	for i, chunk := range file.RowGroups()[0].ColumnChunks() {
		pages := chunk.Pages()
		for page, err := pages.ReadPage(); err == nil; page, err = pages.ReadPage() {
			values := make([]parquet.Value, page.NumValues())
			if n, err := page.Values().ReadValues(values); n != len(values) {
				t.Fatal(err)
			}
			if _, err := w.ColumnWriters()[i].WriteRowValues(values); err != nil {
				t.Fatal(err)
			}
			if err := w.ColumnWriters()[i].Flush(); err != nil {
				t.Fatal(err)
			}
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return content.Bytes()
}

func TestBytesAreThoseOfParquetGo(t *testing.T) {
	const spec = "s:string,n:bigint:i,n:double:f,n:decimal(9,2):narrow,n:decimal(18,2):middle,n:decimal(38,2):wide," +
		"n:timestamp:at,b:boolean,l:array<string>,absent:string"
	for _, count := range []int{1, 2, 3, 7, 8, 9, 17, 100, 3000} {
		random := rand.New(rand.NewPCG(1, uint64(count)))
		oneOf := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		const null = `{"NULL":true}`
		var rows []*Row
		for i := range count {
			text := fmt.Sprintf(`{"S":"%s"}`, strings.Repeat(oneOf("", "a", "é", "\x7f"), random.IntN(400)))
			number := fmt.Sprintf(`{"N":"%d%s"}`, random.IntN(2000)-1000, oneOf("", ".25"))
			row := derivedRow(t, spec, fmt.Sprintf(`{"s":%s,"n":%s,"b":%s,"l":%s}`,
				oneOf(null, text), oneOf(null, number, number), oneOf(null, `{"BOOL":true}`, `{"BOOL":false}`),
				oneOf(null, `{"L":[]}`, `{"L":[`+text+`,{"S":"z"},`+text+`]}`)))
			row.PK = fmt.Appendf(nil, "%06d", i)
			row.SK = [][]byte{nil, {}}[random.IntN(2)]
			row.DeletedAt = []item.Time{item.NoTime, item.Time(random.IntN(2000) - 1000)}[random.IntN(2)]
			rows = append(rows, row)
		}
		var content bytes.Buffer
		w, err := NewWriter(&content, rows[0].Layout)
		if err != nil {
			t.Fatal(err)
		}
		for _, row := range rows {
			if err := w.Add(row); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := w.Close(); err != nil {
			t.Fatal(err)
		}
		file, err := parquet.OpenFile(bytes.NewReader(content.Bytes()), int64(content.Len()))
		if err != nil {
			t.Fatal(err)
		}
		if want := rewriteWithParquetGo(t, file, rows[0].Layout); !bytes.Equal(content.Bytes(), want) {
			t.Errorf("%d rows: the files differ, and have %d and %d bytes", count, content.Len(), len(want))
		}

		type typed struct {
			B *bool    `parquet:"b,optional"`
			L []string `parquet:"l,optional,list"`
		}
		got, err := parquet.Read[typed](bytes.NewReader(content.Bytes()), int64(content.Len()))
		if err != nil {
			t.Fatal(err)
		}
		for i, row := range rows {
			var want *bool
			if cell := row.Cells[row.Layout.Columns.Index("b")]; cell.valid {
				want = new(cell.low == 1)
			}
			list := row.Cells[row.Layout.Columns.Index("l")].list
			if !reflect.DeepEqual(got[i].B, want) || fmt.Sprint(got[i].L) != fmt.Sprint(list) {
				t.Fatalf("row %d of %d reads back as %+v", i, count, got[i])
			}
		}
	}
}
