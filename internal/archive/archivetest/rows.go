// Package archivetest fills archives and reads them back, for the tests of the jobs.
package archivetest

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
	"ttlarchive/internal/format/formattest"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

func init() { format.SpoilLentRows = true }

// Must ends the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Open opens the archive in a store that does not fail.
func Open(t testing.TB, s store.Store, options ...archive.Option) *archive.Archive {
	t.Helper()
	a, err := archive.Open(t.Context(), s, options...)
	Must(t, err)
	return a
}

// Layout is that of NumberedRows.
var Layout = &format.Layout{}

// NumberedRows returns sorted rows of one day, with the keys from..to-1.
func NumberedRows(day format.Day, from, to int) (rows []*format.Row) {
	for i := from; i < to; i++ {
		rows = append(rows, &format.Row{
			Layout:    Layout,
			PK:        fmt.Appendf(nil, "k%04d", i),
			SK:        []byte{},
			Item:      []byte(`{"v":1}`),
			DeletedAt: item.TimeOf(day.Start()),
		})
	}
	return rows
}

// ImportedRows are NumberedRows as an export gives them: with an expiry, and no time of deletion.
func ImportedRows(expiry time.Time, from, to int) []*format.Row {
	rows := NumberedRows(format.Today(expiry), from, to)
	for _, row := range rows {
		row.Reason = []byte(format.ReasonImported)
		row.DeletedAt = item.NoTime
		row.ExpiresAt = item.TimeOf(expiry)
		row.EventID = fmt.Appendf(nil, "imported-%d", row.ExpiresAt)
	}
	return rows
}

// NoisyRows are NumberedRows that take 75 KB each, even compressed.
func NoisyRows(day format.Day, from, to int) []*format.Row {
	rows := NumberedRows(day, from, to)
	noise := make([]byte, 75_000)
	random := rand.NewChaCha8([32]byte{byte(from)})
	for _, row := range rows {
		_, _ = random.Read(noise) // it cannot fail
		row.Item = fmt.Appendf(nil, `{"v":"%s"}`, base64.StdEncoding.EncodeToString(noise))
	}
	return rows
}

// Encode returns a data file of format 1, which is sound under any generation, with these rows, in their order.
func Encode(t testing.TB, layout *format.Layout, rows []*format.Row) []byte {
	t.Helper()
	var content bytes.Buffer
	w, err := format.NewWriter(&content, layout)
	Must(t, err)
	for _, row := range rows {
		row.Layout = layout
		if layout.Columns != nil {
			Must(t, row.Rederive(new(item.Item)))
		}
		Must(t, w.Add(row))
	}
	_, err = w.Close()
	Must(t, err)
	return formattest.AsFormat1(t, content.Bytes())
}

// StoreContent stores any bytes as a data file, under the name that matches them.
func StoreContent(t testing.TB, to store.Store, day format.Day, generation int, content []byte) archive.File {
	t.Helper()
	name := format.DataName{Day: day, Generation: generation, Hash: format.HashOf(content)}
	Must(t, to.Create(t.Context(), name.Key(), bytes.NewReader(content)))
	return archive.File{Object: store.Object{Key: name.Key(), Size: int64(len(content))}, DataName: name}
}

// StoreRows stores rows as one file from the stream.
func StoreRows(t testing.TB, to store.Store, rows []*format.Row) archive.File {
	t.Helper()
	return StoreContent(t, to, rows[0].Day(), 0, Encode(t, Layout, rows))
}

// FindRows returns the selected rows, and the URLs of the files that could not be read.
func FindRows(t testing.TB, in store.Store, s query.Selector) (rows []*format.Row, problems []string) {
	t.Helper()
	q := &archive.Query{Selector: s, SkipDamaged: true}
	Must(t, Open(t, in).Find(t.Context(), q, func(row *format.Row) error {
		rows = append(rows, row)
		return nil
	}))
	for _, problem := range q.Problems {
		problems = append(problems, problem.URL)
	}
	return rows, problems
}

// Files returns all the data files.
func Files(t testing.TB, in store.Store) []archive.File {
	t.Helper()
	listing, err := Open(t, in).List(t.Context(), format.Days{})
	Must(t, err)
	return listing.Files()
}

// Keys returns the keys of the objects under a prefix.
func Keys(t testing.TB, in store.Store, prefix string) (keys []string) {
	t.Helper()
	for object, err := range in.List(t.Context(), prefix) {
		Must(t, err)
		keys = append(keys, object.Key)
	}
	return keys
}
