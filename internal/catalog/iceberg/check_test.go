package iceberg_test

import (
	"maps"
	"strings"
	"testing"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/catalog/iceberg/icebergtest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store/storetest"
)

func TestVerifyReportsAChangedTableAndRepairMendsIt(t *testing.T) {
	metadata := func(s *site) string { return strings.TrimPrefix(s.entry.Get(), s.stored.URL("")) }
	changes := map[string]func(*site){
		"pointer changed": func(s *site) { s.entry.Set("s3://theirs/00001-a.metadata.json") },
		"pointer to nothing": func(s *site) {
			s.entry.Set(s.stored.URL("iceberg/metadata/00001-" + strings.Repeat("0", 32) + ".metadata.json"))
		},
		"entry dropped":   func(s *site) { s.entry.Set("") },
		"metadata edited": func(s *site) { s.write(metadata(s), "{}") },
		"metadata gone":   func(s *site) { s.delete(metadata(s)) },
		"dropped with its folder": func(s *site) {
			s.entry.Set("")
			s.delete(format.IcebergPrefix)
		},
		"manifests edited": func(s *site) {
			for _, key := range s.keys(format.IcebergPrefix) {
				if strings.HasSuffix(key, ".avro") {
					s.write(key, "edited")
				}
			}
		},
	}
	maps.Copy(changes, mishaps)
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			s, _ := published(t)
			change(s)
			if len(s.problems()) == 0 {
				t.Error("verify reports nothing")
			}
			s.repair()
			s.expect(5)
		})
	}
}

func TestVerifyAndEraseReportAnotherEnginesObject(t *testing.T) {
	s, keys := published(t)
	const key = "iceberg/data/copy.parquet"
	s.write(key, "rows")
	if problems := s.problems(); len(problems) != 1 || problems[0].URL != s.stored.URL(key) {
		t.Errorf("verify reports %v", problems)
	}
	if receipt := s.erase(keys[0]); len(receipt.Problems) != 1 {
		t.Errorf("erase reports %v", receipt.Problems)
	}
	s.delete(key)
	s.expect(4)
}

func TestWhatASyncOfADirectoryBringsIsNoProblem(t *testing.T) {
	s, keys := published(t)
	for _, folder := range []string{"iceberg/", "iceberg/metadata/", "ledger/", "ledger/months/", "ledger/removed/"} {
		s.write(folder+".lock", "")
		s.write(folder+"."+strings.Repeat("A", 26)+".tmp", `{"format":2,"da`)
	}
	if problems := s.problems(); len(problems) > 0 {
		t.Errorf("verify reports %v", problems)
	}
	if receipt := s.erase(keys[0]); len(receipt.Problems) > 0 {
		t.Errorf("erase reports %v", receipt.Problems)
	}
	s.write("iceberg/data/.lock", "rows")
	if problems := s.problems(); len(problems) != 1 {
		t.Errorf("with content under the name of a lock, verify reports %v", problems)
	}
}

func TestVerifyIsContentAtEveryStepOfCompaction(t *testing.T) {
	s := siteIn(t, new(storetest.Memory), on)
	watched := s.with(func(op storetest.Op, key string) error {
		if op == storetest.ReadAt || op == storetest.List {
			return nil
		}
		if problems := s.problems(); len(problems) > 0 {
			t.Errorf("before %s %s, verify reports %v", op, key, problems)
		}
		return nil
	})
	archivetest.Feed(t, s.stored, someDay, 0, 3)
	watched.compact()

	archivetest.Feed(t, s.stored, someDay, 2, 4)
	paused := s.pausedAt(storetest.Get, icebergtest.CatalogKey, func() { s.compact() })
	if problems := paused.problems(); len(problems) > 0 {
		t.Errorf("overtaken by a compaction, verify reports %v", problems)
	}
}
