package display

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"ttlarchive/internal/format"
)

func TestBatchesKeepTheirOrderAndEndAtTheFirstBadRow(t *testing.T) {
	const rows = 20_000
	for _, bad := range []int{0, 777, rows - 1, rows} {
		fields, err := ParseFields("pk,item.n", nil)
		if err != nil {
			t.Fatal(err)
		}
		var got, want strings.Builder
		want.WriteString("pk,item.n\n")
		w := CSV(&got, fields, nil)
		for n := range rows {
			row := rowOf(fmt.Sprint("k", n), fmt.Sprintf(`{"n":%d}`, n))
			if n == bad {
				row.Item = []byte("{")
			} else if n < bad {
				fmt.Fprintf(&want, "k%d,%d\n", n, n)
			}
			_ = w.Write(row) // Close has the error too
			if n%3001 == 0 {
				_ = w.Flush()
			}
		}
		if err := w.Close(); (err != nil) != (bad < rows) || got.String() != want.String() {
			t.Errorf("with row %d bad: %v and %d bytes, want %d", bad, err, got.Len(), want.Len())
		}
	}
}

var errFull = errors.New("the disk is full")

type fullDisk struct{ writes int }

func (d *fullDisk) Write([]byte) (int, error) {
	d.writes++
	return 0, errFull
}

func TestAFailedWriteEndsTheOutputSoon(t *testing.T) {
	disk := new(fullDisk)
	w := Text(disk, nil)
	row := &format.Row{Item: make([]byte, batchBytes)}
	var err error
	for range maxBatches + 1 {
		err = w.Write(row)
	}
	if closeErr := w.Close(); !errors.Is(err, errFull) || !errors.Is(closeErr, errFull) || disk.writes != 1 {
		t.Errorf("got %v and %v, after %d writes", err, closeErr, disk.writes)
	}
}
