package marker_test

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"runtime"
	"strconv"
	"testing"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools are emptied in two steps
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestManyTombstonesTakeLittleMemory(t *testing.T) {
	const rows = 150_000 // with their lives, more than is sorted at one time
	const bytesPerRow = 2
	stored := store.Dir(t.TempDir())
	m := archivetest.PutMarker(t, stored, *where(new(query.Selector), "ann", "user"), moment)
	start := item.TimeOf(day.Start())
	numbered := func(i int, user string) modelRow {
		return modelRow{identity{key: strconv.Itoa(i), deleted: start + 1, expires: start}, user}
	}

	before := heapInUse()
	var tombstones marker.Tombstones
	for i := range rows {
		tombstones.Note(marker.Finding{Outcome: marker.Erased, By: m}, numbered(i, "ann").row())
	}
	if held := heapInUse() - before; held > rows*bytesPerRow {
		t.Errorf("%d noted rows hold %d bytes", rows, held)
	}
	archivetest.Must(t, tombstones.Put(t.Context(), stored))
	if keys := archivetest.Keys(t, stored, format.TombstonePrefix); len(keys) != 5 {
		t.Errorf("got %d tombstones, want 5", len(keys))
	}

	set, err := marker.Load(t.Context(), stored, nil)
	archivetest.Must(t, err)
	all := set.Pending(marker.Checked{})
	for i := range rows + 1000 {
		r := numbered(i, "")
		if i%2 == 0 {
			r = modelRow{r.life(), "nobody"}
		}
		covered, err := all.Covers(t.Context(), new(query.Candidate).Stored(r.row()))
		if err != nil || covered != (i < rows) {
			t.Fatalf("row %d: covered is %t; %v", i, covered, err)
		}
	}
	if held := heapInUse() - before; held > rows*bytesPerRow {
		t.Errorf("the tombstones of %d rows hold %d bytes once they are read", rows, held)
	}
	runtime.KeepAlive(all)
}

// If this changes, stored tombstones stop covering their rows. The hashes were
// computed with Python's hmac and hashlib.
func TestTombstoneIsPinned(t *testing.T) {
	const want = `{"format":1,"moment":"2024-10-04T12:00:00.123Z","from":"2024-10-04","to":"2024-10-04",` +
		`"salt":"salt","terms":[{"of":"row","hashes":["67bd2dfecdd364e3ac40d03268fe9bed",` +
		`"84c875730c1a9ac2b5de3aa8470186da"]}]}`
	stored := store.Dir(t.TempDir())
	m := archivetest.PutMarker(t, stored, *where(new(query.Selector), "ann", "user"), moment)
	var tombstones marker.Tombstones
	r := modelRow{identity{key: "a", deleted: 1728000001000, expires: 1728000000000}, "ann"}
	tombstones.Note(marker.Finding{Outcome: marker.Erased, By: m}, r.row())
	archivetest.Must(t, tombstones.Put(t.Context(), stored))
	folder := "tombstones/dt=2024-10-04/" + m.Key()[len(format.ErasurePrefix):][:32]
	key := archivetest.Keys(t, stored, format.TombstonePrefix)[0]
	content, _, err := stored.Get(t.Context(), key)
	if err != nil || string(content) != want || key != folder+"/"+format.HashOf(content)+".json" {
		t.Errorf("got %s with %s and %v, want %s", key, content, err, want)
	}
}

func TestATombstoneThatNamesNoMarkerStillCoversACopy(t *testing.T) {
	stored := store.Dir(t.TempDir())
	archivetest.PutMarker(t, stored, *where(new(query.Selector), "ann", "user"), moment)
	partial := modelRow{identity{key: "a", deleted: 1728000001000, expires: 1728000000000}, ""}.row()
	mac := hmac.New(sha256.New, []byte("salt"))
	mac.Write(query.AppendRowToken(nil, partial))
	content := fmt.Appendf(nil, `{"format":1,"moment":"2024-10-04T12:00:00.123Z","from":"2024-10-04",`+
		`"to":"2024-10-04","salt":"salt","terms":[{"of":"row","hashes":["%x"]}]}`, mac.Sum(nil))
	key := "tombstones/dt=2024-10-04/" + format.HashOf(content) + ".json"
	archivetest.Must(t, stored.Create(t.Context(), key, bytes.NewReader(content)))
	set, err := marker.Load(t.Context(), stored, nil)
	archivetest.Must(t, err)
	covered, err := set.Pending(marker.Checked{}).Covers(t.Context(), new(query.Candidate).Stored(partial))
	if err != nil || !covered {
		t.Errorf("covered is %t; %v", covered, err)
	}
}

func TestTombstonesThatCannotBeKeptAreAnError(t *testing.T) {
	stored := store.Dir(t.TempDir())
	m := archivetest.PutMarker(t, stored, *where(new(query.Selector), "ann", "user"), moment)
	t.Setenv("TMPDIR", t.TempDir()+"/missing")
	var tombstones marker.Tombstones
	for _, row := range archivetest.NumberedRows(day, 0, 1000) {
		tombstones.Note(marker.Finding{Outcome: marker.Erased, By: m}, row)
	}
	if err := tombstones.Put(t.Context(), stored); err == nil {
		t.Error("Put succeeded, so the rows would go without their tombstones")
	}
}
