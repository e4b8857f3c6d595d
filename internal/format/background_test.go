package format

import (
	"bytes"
	"fmt"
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
	layout := &Layout{}
	rows := make([]*Row, 6*groupBytes/2000)
	for i := range rows {
		rows[i] = &Row{Layout: layout, PK: fmt.Appendf(nil, "%06d", i), Item: fmt.Appendf(nil, `{"a":"%02000d"}`, i)}
	}
	_, want := writeUntil(t, rows, 1<<40, true)

	var content bytes.Buffer
	w, err := NewFormat2Writer(&content, layout, nil)
	if err != nil {
		t.Fatal(err)
	}
	poisoned := 0
	for i, row := range rows {
		if err := w.Add(row); err != nil {
			t.Fatal(err)
		}
		for ; poisoned <= i && rows[poisoned] != w.Oldest(); poisoned++ {
			clear(rows[poisoned].Item)
			*rows[poisoned] = Row{}
		}
	}
	if _, err := w.Close(); err != nil || !bytes.Equal(content.Bytes(), want) || poisoned < len(rows)/3 {
		t.Errorf("after %d rows were overwritten: %d bytes, want %d, and %v", poisoned, content.Len(), len(want), err)
	}
}
