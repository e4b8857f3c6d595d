package iceberg_test

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/catalog/iceberg"
	"ttlarchive/internal/catalog/iceberg/icebergtest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/verify"
)

func TestTheTableFollowsEveryJob(t *testing.T) {
	s, keys := published(t)
	s.expect(5)
	s.erase(keys[0])
	s.expect(4)

	s.set(settings.Text{Iceberg: settings.On, RetentionDays: "1"})
	_, err := maintain.Retain(t.Context(), s.open(), 1, someDay+2)
	s.must(err)
	s.expect(2)
	s.erase(keys[1]) // from an expired file
	s.expect(2)
	s.set(on)
	s.repair()
	s.expect(3)

	folder := someDay.Folder(format.DataPrefix)
	s.delete(folder)
	s.repair()
	s.expect(3)

	s.delete(folder)
	versions := store.VersionsOf(s.stored)
	s.must(versions.Delete(t.Context(), archivetest.Keys(t, versions, folder)...))
	_, err = verify.AcceptLoss(t.Context(), s.open(), verify.RepairOptions{Write: true})
	s.must(err)
	s.expect(2)
}

func TestAColumnKeepsItsIDWhileOthersComeAndGo(t *testing.T) {
	s, _ := published(t)
	ids := map[string]int{}
	for _, columns := range [][]string{{"a", "b"}, {"b"}, {"c", "b"}, {"a"}} {
		s.set(settings.Text{Iceberg: settings.On, Columns: strings.Join(columns, ":string,") + ":string"})
		s.compact()
		s.expect(5)
		schema := icebergtest.ExpectLedger(t, s.stored).Schema
		for _, name := range []string{"a", "b", "c"} {
			field, shown := schema.FindFieldByName(name)
			if shown != slices.Contains(columns, name) || shown && ids[name] != 0 && ids[name] != field.ID {
				t.Errorf("with %q, the column %s is %v; its id was %d", columns, name, field, ids[name])
			}
			if shown {
				ids[name] = field.ID
			}
		}
	}
	if ids["c"] == ids["a"] || ids["c"] == ids["b"] {
		t.Errorf("an id is used twice: %v", ids)
	}
}

func TestBoundsAreThoseOfDeletedAtAlone(t *testing.T) {
	s := siteIn(t, new(storetest.Memory), on)
	imported := archivetest.ImportedRows(someDay.Start().Add(time.Hour), 2, 5)
	archivetest.StoreRows(t, s.stored, append(archivetest.NumberedRows(someDay, 0, 2), imported...))
	s.compact()
	snapshot := icebergtest.ExpectLedger(t, s.stored)
	field, _ := snapshot.Schema.FindFieldByName("deleted_at")
	file := snapshot.Files[0]
	want := binary.LittleEndian.AppendUint64(nil, uint64(someDay.Start().UnixMicro()))
	for _, bounds := range []map[int][]byte{file.LowerBoundValues(), file.UpperBoundValues()} {
		if len(bounds) != 1 || !bytes.Equal(bounds[field.ID], want) {
			t.Errorf("got the bounds %v, want %v", bounds, want)
		}
	}
	if file.Count() != 5 || file.NullValueCounts()[field.ID] != 3 {
		t.Errorf("got %d rows and the nulls %v", file.Count(), file.NullValueCounts())
	}
}

// inflated returns content, and whatever can be decompressed from any place in it.
func inflated(content []byte) []byte {
	all := bytes.NewBuffer(slices.Clone(content))
	reader := flate.NewReader(bytes.NewReader(nil))
	for i := range content {
		if resetter, ok := reader.(flate.Resetter); ok && resetter.Reset(bytes.NewReader(content[i:]), nil) == nil {
			_, _ = io.Copy(all, reader) // most places start no block
		}
	}
	return all.Bytes()
}

func TestNoMetadataHoldsAKeyOrAValue(t *testing.T) {
	text := settings.Text{Iceberg: settings.On, Columns: "user:string"}
	s := siteIn(t, new(storetest.Versioned), text)
	s.must(archivetest.Deliver(t, s.stored, text,
		archivetest.Expiry(someDay, "secret-a", `"user":{"S":"secret-b"}`), archivetest.Expiry(someDay, "secret-c")))
	s.compact()
	before := s.keys(format.DataPrefix)[0]
	s.erase("secret-a")
	s.expect(1)
	var all []byte
	for _, key := range s.keys(format.IcebergPrefix) {
		content, _, err := s.stored.Get(t.Context(), key)
		s.must(err)
		all = append(all, inflated(content)...)
	}
	if bytes.Contains(all, []byte("secret")) || !bytes.Contains(all, []byte(before)) {
		t.Error("the metadata holds a key or a value, or its manifests were not decompressed")
	}
	if slices.Contains(s.keys(format.DataPrefix), before) {
		t.Error("an earlier snapshot still reaches the erased row")
	}
}

func TestOldArchivesGetATableAndCanMove(t *testing.T) {
	for _, fixture := range []string{"format1", "format2"} {
		t.Run(fixture, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "here")
			source := os.DirFS("../../../cmd/ttlarchive/testdata/archives/" + fixture + "/archive")
			archivetest.Must(t, os.CopyFS(path, source))
			dir := store.Dir(path)
			keys, err := archivetest.ShownKeys(t, dir)
			archivetest.Must(t, err)
			text := archivetest.Open(t, dir).Manifest.Settings
			text.Iceberg = settings.On
			s := siteIn(t, dir, text)
			s.compact()
			s.expect(len(keys))

			s.must(os.Rename(path, path+" no more"))
			s.stored = store.Dir(path + " no more")
			_, err = iceberg.New(s.open(), nil).MetadataLocation(t.Context())
			if err == nil || !strings.Contains(err.Error(), "run ttlarchive compact") {
				t.Errorf("after the move, got %v", err)
			}
			s.compact()
			s.expect(len(keys))
			location, err := iceberg.New(s.open(), nil).MetadataLocation(t.Context())
			if err != nil || location != s.entry.Get() {
				t.Errorf("got %q and %v, want %q", location, err, s.entry.Get())
			}
		})
	}
}

var mishaps = map[string]func(*site){
	"all gone":     func(s *site) { s.delete(format.IcebergPrefix) },
	"head gone":    func(s *site) { s.delete(icebergtest.HeadKey) },
	"head damaged": func(s *site) { s.write(icebergtest.HeadKey, "{") },
	"head empty":   func(s *site) { s.write(icebergtest.HeadKey, "") },
}

func TestALostTableIsWrittenAnew(t *testing.T) {
	for name, mishap := range mishaps {
		t.Run(name, func(t *testing.T) {
			s, keys := published(t)
			mishap(s)
			s.erase(keys[0])
			s.compact()
			s.expect(4)

			old := archivetest.Encode(t, archivetest.Layout, archivetest.NumberedRows(someDay+1, 0, 2))
			archivetest.StoreContent(t, s.stored, someDay+1, 1, old)
			archivetest.Feed(t, s.stored, someDay, 1, 4)
			mishap(s)
			s.compact()
			s.expect(7)
		})
	}
}

func TestTurningOffRemovesOnlyTheTable(t *testing.T) {
	for _, name := range []string{"sound", "head gone", "head damaged"} {
		t.Run(name, func(t *testing.T) {
			s, keys := published(t)
			strangers := []string{"iceberg/data/a.parquet", "iceberg/metadata/00002-a-b.metadata.json"}
			for _, key := range strangers {
				s.write(key, "theirs")
			}
			if mishap := mishaps[name]; mishap != nil {
				mishap(s)
			}
			s.set(off)
			s.compact()
			if left := s.keys(format.IcebergPrefix); !slices.Equal(left, strangers) || s.entry.Get() != "" {
				t.Errorf("%q are left, and the catalog names %q", left, s.entry.Get())
			}
			archivetest.ExpectOnce(t, s.stored, keys)
		})
	}
}

func TestAStrangersHeadStaysWhileTheSettingIsOff(t *testing.T) {
	s := siteIn(t, new(storetest.Memory), off)
	s.write(icebergtest.HeadKey, "theirs")
	archivetest.Feed(t, s.stored, someDay, 0, 2)
	s.compact()
	if content, _, err := s.stored.Get(t.Context(), icebergtest.HeadKey); string(content) != "theirs" {
		t.Errorf("got %q and %v", content, err)
	}
}

func TestOneMergeInThreeYearsTakesFewRequests(t *testing.T) {
	s := siteIn(t, new(storetest.Memory), on)
	for month := range format.Day(37) {
		archivetest.Feed(t, s.stored, someDay-30*month, 0, 1)
	}
	s.compact()
	archivetest.Feed(t, s.stored, someDay, 1, 2)
	var mu sync.Mutex
	var requests []string
	report := s.with(func(op storetest.Op, key string) error {
		mu.Lock()
		defer mu.Unlock()
		requests = append(requests, string(op)+" "+key)
		return nil
	}).compact()
	if len(report.Steps) != 1 {
		t.Fatalf("got %+v, want one merge", report.Steps)
	}
	s.expect(38)
	// All that concerns the table or the ledger counts, from the start of the run to its end.
	requests = slices.DeleteFunc(requests, func(request string) bool {
		_, key, _ := strings.Cut(request, " ")
		return key != icebergtest.CatalogKey && !strings.HasPrefix(key, format.IcebergPrefix) &&
			!strings.HasPrefix(key, format.LedgerPrefix)
	})
	t.Logf("%d requests: %q", len(requests), requests)
	const toNoteWholeMonths = 5 // which spares each lookup by key the ledger
	if limit := 23 + toNoteWholeMonths; len(requests) >= limit {
		t.Errorf("want under %d", limit)
	}
}

// storeFormat1 stores a merged file of format 1 with two rows, and takes it into the ledger.
func (s *site) storeFormat1(day format.Day) {
	content := archivetest.Encode(s.t, archivetest.Layout, archivetest.NumberedRows(day, 0, 2))
	archivetest.StoreContent(s.t, s.stored, day, 1, content)
	if _, err := s.open().AdoptAll(s.t.Context(), format.Days{}); err != nil {
		s.t.Fatal(err)
	}
}

func TestTheTableWaitsForTheLastFileOfFormat1(t *testing.T) {
	s := siteIn(t, new(storetest.Memory), on)
	s.storeFormat1(someDay)
	s.storeFormat1(someDay + 1)
	_, err := maintain.Compact(t.Context(), s.open(), compact.Options{Days: format.OneDay(someDay)})
	s.must(err)
	s.expectNoTable()
	if problems := s.problems(); len(problems) > 0 {
		t.Errorf("verify reports %v", problems)
	}
	s.compact()
	s.expect(4)
}

func TestALostTableIsRepairedWhileAFileOfFormat1Remains(t *testing.T) {
	for name, mishap := range mishaps {
		t.Run(name, func(t *testing.T) {
			s, keys := published(t)
			fit := s.keys(format.DataPrefix)
			s.storeFormat1(someDay + 1)
			mishap(s)
			s.repair()
			snapshot, err := icebergtest.Read(t.Context(), s.stored, s.entry.Get())
			s.must(err)
			if !slices.Equal(snapshot.Keys, fit) {
				t.Errorf("the table has %q, want %q", snapshot.Keys, fit)
			}
			mishap(s)
			s.erase(keys[0])
			s.compact()
			s.expect(6)
		})
	}
}

func TestMetadataDoesNotGrowWithTheRuns(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		s := siteIn(t, new(storetest.Memory), on)
		var counts, heads []int
		for run := range 8 {
			archivetest.Feed(t, s.stored, someDay, 0, run+1)
			s.compact()
			time.Sleep(time.Hour)
			head, _, err := s.stored.Get(t.Context(), icebergtest.HeadKey)
			s.must(err)
			heads = append(heads, len(head))
			counts = append(counts, len(s.keys(format.IcebergPrefix)))
		}
		if counts[7] > counts[2] || heads[7] > heads[2]+20 {
			t.Errorf("the objects were %v, and the head's bytes %v", counts, heads)
		}
		s.compact()
		s.expect(8)
		if left := s.keys(format.IcebergPrefix); len(left) != 4 {
			t.Errorf("at rest there are %q", left)
		}
	})
}
