package archive_test

import (
	"errors"
	"strings"
	"testing"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/stats"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store/storetest"
)

func TestAQueryWithoutSkipDamagedFailsAndNamesTheFile(t *testing.T) {
	stored := new(storetest.Memory)
	key := format.DataName{Day: format.Undated, Hash: format.HashOf([]byte("rows"))}.Key()
	if err := stored.Create(t.Context(), key, strings.NewReader("damaged")); err != nil {
		t.Fatal(err)
	}
	files := archivetest.Open(t, stored)
	ignore := func(*format.Row) error { return nil }
	_, statsErr := stats.Of(t.Context(), files, archive.Query{})
	for name, err := range map[string]error{
		"Find":   files.Find(t.Context(), &archive.Query{}, ignore),
		"Sorted": files.Sorted(archive.ByDay, true)(t.Context(), &archive.Query{}, ignore),
		"Stats":  statsErr,
	} {
		if !errors.Is(err, archive.ErrIncomplete) || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: got %v, want an error that names %s", name, err, key)
		}
	}
}
