package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/parquet-go/parquet-go"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

var plainLayout = new(format.Layout)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRow(day format.Day, key string, itemBytes int) *format.Row {
	return &format.Row{
		Layout:    plainLayout,
		PK:        []byte(key),
		DeletedAt: item.TimeOf(day.Start()),
		Item:      bytes.Repeat([]byte("x"), itemBytes),
	}
}

// rowsOfBatches returns rows that fill exactly n batches.
func rowsOfBatches(n int) []*format.Row {
	const rowsInBatch = 10
	var rows []*format.Row
	for i := range n * rowsInBatch {
		rows = append(rows, newRow(1, fmt.Sprint(i), batchBytes/rowsInBatch))
	}
	return rows
}

// addAll stops at the first error.
func addAll(s *Sink, rows ...*format.Row) error {
	for _, row := range rows {
		if err := s.Add(row); err != nil {
			return err
		}
	}
	return nil
}

func write(t *testing.T, mode Mode, rows ...*format.Row) (store.Store, Totals) {
	t.Helper()
	stored := new(storetest.Memory)
	s := New(t.Context(), stored, mode, nil)
	if err := addAll(s, rows...); err != nil {
		t.Fatal(err)
	}
	return stored, must(s.Close())
}

func list(t *testing.T, stored store.Store) []store.Object {
	return must(store.Collect(stored.List(t.Context(), "")))
}

func get(t *testing.T, stored store.Store, key string) []byte {
	t.Helper()
	content, _, err := stored.Get(t.Context(), key)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// describeFiles checks each data file against its name, and returns its day and its keys. The result is sorted.
func describeFiles(t *testing.T, stored store.Store) []string {
	t.Helper()
	var files []string
	for _, object := range list(t, stored) {
		content := get(t, stored, object.Key)
		name, ok := format.ParseDataKey(object.Key)
		if !ok || name.Generation != 0 || name.Hash != format.HashOf(content) {
			t.Fatalf("%s is not the name of its content", object.Key)
		}
		var keys []string
		file := must(format.Open(bytes.NewReader(content), object.Size))
		for group := range file.Groups() {
			for _, row := range must(must(file.FetchColumns(group, format.Projection{})).Decode()) {
				keys = append(keys, string(row.PK))
			}
		}
		files = append(files, fmt.Sprintf("day %d: %s", name.Day, strings.Join(keys, " ")))
	}
	slices.Sort(files)
	return files
}

func TestOneSortedFileForEachDayAndSetOfKeys(t *testing.T) {
	otherKeys := newRow(1, "d", 1)
	otherKeys.Layout = &format.Layout{Keys: format.Keys{Partition: format.Key{Name: "id", Type: item.N}}}
	stored, totals := write(t, Background,
		newRow(1, "b", 1), newRow(2, "c", 1), otherKeys, newRow(1, "a", 1), newRow(1, "b", 1))

	if got := describeFiles(t, stored); !slices.Equal(got, []string{"day 1: a b", "day 1: d", "day 2: c"}) {
		t.Errorf("the files are %q", got)
	}
	want := Totals{Files: 3}
	for _, object := range list(t, stored) {
		want.Bytes += object.Size
	}
	if totals != want {
		t.Errorf("the totals are %+v, want %+v", totals, want)
	}
}

func TestEmptySinkPreparesAndWritesNothing(t *testing.T) {
	stored := new(storetest.Memory)
	refuse := func(context.Context, []format.Day) error { return errors.New("prepare was called") }
	totals, err := New(t.Context(), stored, Background, refuse).Close()
	if err != nil || totals != (Totals{}) || len(list(t, stored)) > 0 {
		t.Errorf("got %+v, %v and the objects %v", totals, err, list(t, stored))
	}
}

func TestCallerMayReuseARow(t *testing.T) {
	stored := new(storetest.Memory)
	s := New(t.Context(), stored, Background, nil)
	row := newRow(1, "a", 1)
	first := s.Add(row)
	row.PK[0] = 'b'
	second := s.Add(row)
	_, err := s.Close()
	if got := describeFiles(t, stored); errors.Join(first, second, err) != nil || got[0] != "day 1: a b" {
		t.Errorf("got %q and %v", got, errors.Join(first, second, err))
	}
}

func TestQuarantineKeepsCopiesByDay(t *testing.T) {
	stored := new(storetest.Memory)
	s := New(t.Context(), stored, Background, nil)
	text := []byte("0")
	for _, day := range []format.Day{1, 2, 1} {
		text[0]++
		if err := s.Quarantine(day, format.Quarantined{Cause: "bad", EventID: text, Record: text}); err != nil {
			t.Fatal(err)
		}
	}
	if totals := must(s.Close()); totals != (Totals{}) {
		t.Errorf("quarantine counts as data: %+v", totals)
	}
	var got []string
	for _, object := range list(t, stored) {
		day, entries, err := format.ReadQuarantine(object.Key, get(t, stored, object.Key))
		if err != nil {
			t.Fatal(err)
		}
		for _, entry := range entries {
			got = append(got, fmt.Sprintf("day %d: %s %s", day, entry.EventID, entry.Record))
		}
	}
	if !slices.Equal(got, []string{"day 1: 1 1", "day 1: 3 3", "day 2: 2 2"}) || len(list(t, stored)) != 2 {
		t.Errorf("got %q in %v", got, list(t, stored))
	}
}

func TestBothModesWriteTheSameObjects(t *testing.T) {
	rows := append(rowsOfBatches(2), newRow(1, "last", 1))
	background, totals := write(t, Background, rows...)
	foreground, _ := write(t, Foreground, rows...)
	same := func(a, b store.Object) bool { return a.Key == b.Key && a.Size == b.Size } // a key holds the content's hash
	if totals.Files != 3 || !slices.EqualFunc(list(t, background), list(t, foreground), same) {
		t.Errorf("got %v and %v, want the same three files", list(t, background), list(t, foreground))
	}
}

func TestHugeRowStartsABatch(t *testing.T) {
	stored, _ := write(t, Foreground, newRow(1, "a", 1), newRow(1, "b", hugeEntryBytes), newRow(1, "c", 1))
	if got := describeFiles(t, stored); !slices.Equal(got, []string{"day 1: a", "day 1: b c"}) {
		t.Errorf("the files are %q", got)
	}
}

func TestManyCellsEndABatch(t *testing.T) {
	const columns = 20
	for rows, want := range map[int]int64{maxCells / columns: 1, maxCells/columns + 2: 2} {
		layout := new(format.Layout)
		for i := range columns {
			layout.Columns = append(layout.Columns, format.Column{Name: fmt.Sprint("c", i), Path: item.NewPath("a")})
		}
		row := newRow(1, "a", 1)
		row.Layout = layout
		row.Derive(nil)
		if _, totals := write(t, Foreground, slices.Repeat([]*format.Row{row}, rows)...); totals.Files != want {
			t.Errorf("%d rows gave %d files, want %d", rows, totals.Files, want)
		}
	}
}

func TestBatchesInMemoryAreBounded(t *testing.T) {
	huge := slices.Repeat([]*format.Row{newRow(1, "a", batchBytes)}, 4)
	encoders() // a channel that is made inside a bubble cannot be used outside it
	for _, c := range []struct {
		name string
		mode Mode
		rows []*format.Row
		want int32
	}{
		{"background", Background, rowsOfBatches(4), batchesInFlight + 1},
		{"foreground", Foreground, rowsOfBatches(4), 1},
		{"huge rows", Background, huge, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			resume := make(chan struct{})
			stalled := storetest.Hooked{Store: new(storetest.Memory), Before: func(storetest.Op, string) error {
				<-resume
				return nil
			}}
			var filled atomic.Int32
			s := New(t.Context(), stalled, c.mode, func(context.Context, []format.Day) error {
				filled.Add(1)
				return nil
			})
			added := make(chan error)
			go func() { added <- addAll(s, c.rows...) }()
			synctest.Wait()
			if got := filled.Load(); got != c.want {
				t.Errorf("%s: %d batches were filled while the store stalled, want %d", c.name, got, c.want)
			}
			close(resume)
			addErr := <-added
			if totals, err := s.Close(); addErr != nil || err != nil || totals.Files != 4 {
				t.Errorf("%s: got %+v, %v and %v", c.name, totals, addErr, err)
			}
		})
	}
}

func TestFailedWriteIsReported(t *testing.T) {
	refused := errors.New("refused")
	failing := storetest.Hooked{
		Store:  new(storetest.Memory),
		Before: func(storetest.Op, string) error { return refused },
	}
	for name, fill := range map[string]func(*Sink) error{
		"a file":     func(s *Sink) error { return s.Add(newRow(1, "a", 1)) },
		"quarantine": func(s *Sink) error { return s.Quarantine(1, format.Quarantined{Record: []byte("1")}) },
		"from disk":  func(s *Sink) error { return s.Add(wideRow(t)) },
	} {
		s := New(t.Context(), failing, Background, nil)
		addErr := fill(s)
		if totals, err := s.Close(); addErr != nil || !errors.Is(err, refused) || totals != (Totals{}) {
			t.Errorf("%s: got %+v, %v and %v", name, totals, addErr, err)
		}
	}
	for _, mode := range []Mode{Background, Foreground} {
		s := New(t.Context(), failing, mode, nil)
		addErr := addAll(s, rowsOfBatches(batchesInFlight+1)...)
		if _, err := s.Close(); !errors.Is(addErr, refused) || !errors.Is(err, refused) {
			t.Errorf("mode %d: Add gave %v, and Close %v", mode, addErr, err)
		}
	}
}

func TestFailedPrepareStopsTheWrite(t *testing.T) {
	refused := errors.New("refused")
	stored := new(storetest.Memory)
	var prepared []format.Day
	s := New(t.Context(), stored, Background, func(_ context.Context, days []format.Day) error {
		prepared = slices.Sorted(slices.Values(days))
		return refused
	})
	addErr := addAll(s, newRow(2, "a", 1), newRow(1, "b", 1))
	if _, err := s.Close(); addErr != nil || !errors.Is(err, refused) || len(list(t, stored)) > 0 {
		t.Errorf("got %v, %v and the objects %v", addErr, err, list(t, stored))
	}
	if !slices.Equal(prepared, []format.Day{1, 2}) {
		t.Errorf("the prepared days are %v", prepared)
	}
}

var wideText = strings.Repeat("x", maxCellBytesInMemory/2)

// wideRow has three typed columns that each show wideText.
func wideRow(t *testing.T) *format.Row {
	row := newRow(1, "a", len(wideText))
	row.Layout = &format.Layout{Columns: must(format.ParseColumns("a:string:a,a:string:b,a:string:c"))}
	row.Derive(itemtest.Decode(t, `{"a":{"S":"`+wideText+`"}}`).Root())
	return row
}

func TestWideFileIsWholeAndLeavesNothingOnDisk(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	stored, totals := write(t, Foreground, wideRow(t))
	if got := describeFiles(t, stored); !slices.Equal(got, []string{"day 1: a"}) {
		t.Fatalf("the files are %q", got)
	}
	type cells struct {
		A string `parquet:"a,optional"`
		C string `parquet:"c,optional"`
	}
	content := get(t, stored, list(t, stored)[0].Key)
	if got := must(parquet.Read[cells](bytes.NewReader(content), totals.Bytes)); got[0] != (cells{wideText, wideText}) {
		t.Error("the typed columns differ from the attribute")
	}
	if left := must(os.ReadDir(temporary)); len(left) > 0 {
		t.Errorf("%v is left on disk", left)
	}
}

func TestOnlyWideFilesNeedTheDisk(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	write(t, Foreground, rowsOfBatches(1)...)

	s := New(t.Context(), new(storetest.Memory), Foreground, nil)
	addErr := s.Add(wideRow(t))
	if _, err := s.Close(); addErr != nil || err == nil || !strings.Contains(err.Error(), "TMPDIR") {
		t.Errorf("got %v and %v", addErr, err)
	}
}
