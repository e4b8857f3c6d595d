package format

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
)

// writeUntil writes rows until the file has reached a size, and returns how many it took.
func writeUntil(t *testing.T, rows []*Row, size int64, background bool) (written int, file []byte) {
	t.Helper()
	var content bytes.Buffer
	w, err := NewFormat2Writer(&content, rows[0].Layout, nil)
	if err != nil {
		t.Fatal(err)
	}
	w.background = background
	for full := false; !full && written < len(rows); written++ {
		if err := w.Add(rows[written]); err != nil {
			t.Fatal(err)
		}
		full, err = w.HasReached(size)
		if err != nil {
			t.Fatal(err)
		}
	}
	if _, err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return written, content.Bytes()
}

func TestBackgroundEncodingChangesNeitherBytesNorWhereAFileEnds(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	layout := &Layout{}
	rows := make([]*Row, 6*groupBytes/2000)
	for i := range rows {
		noise := make([]byte, 1000)
		_, _ = random.Read(noise) // It cannot fail.
		rows[i] = &Row{Layout: layout, PK: fmt.Appendf(nil, "%06d", i), Item: fmt.Appendf(nil, `{"a":"%x"}`, noise)}
	}
	for size, endsEarly := range map[int64]bool{1: true, 2 * groupBytes: true, 1 << 40: false} {
		wantRows, want := writeUntil(t, rows, size, false)
		gotRows, got := writeUntil(t, rows, size, true)
		if gotRows != wantRows || !bytes.Equal(got, want) || endsEarly != (gotRows < len(rows)) {
			t.Errorf("up to %d bytes: %d rows in %d bytes, want %d in %d", size, gotRows, len(got), wantRows, len(want))
		}
	}
}

func TestRowsBeforeTheOldestMayBeOverwritten(t *testing.T) {
	for _, typed := range []Columns{nil, {{Name: "a"}}} {
		write := func(poison func(*Row)) (hash string, released int) {
			layout := &Layout{Columns: typed}
			w, err := NewFormat2Writer(io.Discard, layout, typed)
			if err != nil {
				t.Fatal(err)
			}
			var rows []*Row
			for i := range 6 * groupBytes / 2000 {
				row := &Row{Layout: layout, PK: fmt.Appendf(nil, "%06d", i), Item: fmt.Appendf(nil, "%02000d", i)}
				row.Cells = []Cell{{valid: true, text: row.PK}}[:len(typed)]
				rows = append(rows, row)
				if err := w.Add(row); err != nil {
					t.Fatal(err)
				}
				for ; released <= i && rows[released] != w.Oldest(); released++ {
					poison(rows[released])
				}
			}
			hash, err = w.Close()
			if err != nil {
				t.Fatal(err)
			}
			return hash, released
		}
		want, _ := write(func(*Row) {})
		got, released := write(func(row *Row) {
			clear(row.PK)
			clear(row.Item)
			*row = Row{}
		})
		if got != want || released < 2*groupBytes/2000 {
			t.Errorf("%d typed columns: %s after %d rows were overwritten, want %s", len(typed), got, released, want)
		}
	}
}
