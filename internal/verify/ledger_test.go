package verify_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/verify"
)

const someDay format.Day = 20_000

// merged has a file of three rows on someDay, and one of two rows forty days later.
func merged(t *testing.T) (stored *storetest.Versioned, keys []string) {
	stored = new(storetest.Versioned)
	archivetest.StoreSettings(t, stored, settings.Text{})
	keys = slices.Concat(archivetest.Feed(t, stored, someDay, 0, 3), archivetest.Feed(t, stored, someDay+40, 0, 2))
	compactAll(t, stored)
	return stored, keys
}

func compactAll(t *testing.T, stored store.Store) {
	t.Helper()
	_, err := maintain.Compact(t.Context(), archivetest.Open(t, stored), compact.Options{})
	archivetest.Must(t, err)
}

func deleteAll(t *testing.T, stored store.Store, prefixes ...string) {
	for _, prefix := range prefixes {
		archivetest.Must(t, stored.Delete(t.Context(), archivetest.Keys(t, stored, prefix)...))
	}
}

func overwrite(t *testing.T, stored store.Store, key, content string) {
	archivetest.Must(t, store.Update(t.Context(), stored, key,
		func([]byte) ([]byte, error) { return []byte(content), nil }))
}

func problemsIn(t *testing.T, stored store.Store, quick bool) []*store.Problem {
	t.Helper()
	report, err := verify.Run(t.Context(), archivetest.Open(t, stored), verify.Options{Quick: quick})
	archivetest.Must(t, err)
	return report.Problems
}

func repair(t *testing.T, stored store.Store, options verify.RepairOptions) *verify.Report {
	t.Helper()
	report, err := maintain.Repair(t.Context(), archivetest.Open(t, stored), options)
	archivetest.Must(t, err)
	return report
}

func eraseKey(t *testing.T, stored store.Store, key string) erase.Receipt {
	t.Helper()
	request := erase.Request{Selector: archivetest.ByKeys(key), Moment: time.Now()}
	receipt, err := erase.Run(t.Context(), archivetest.Open(t, stored), request)
	archivetest.Must(t, err)
	return receipt
}

var losses = map[string]struct {
	lose  func(*testing.T, store.Store)
	named string
}{
	"a file": {
		func(t *testing.T, s store.Store) { deleteAll(t, s, someDay.Folder(format.DataPrefix)) },
		"3 rows of 2024-10-04",
	},
	"all of data/": {func(t *testing.T, s store.Store) { deleteAll(t, s, format.DataPrefix) }, "2 rows of 2024-11-13"},
	"a day with its ledger": {
		func(t *testing.T, s store.Store) {
			deleteAll(t, s, someDay.Folder(format.DataPrefix), ledger.PartKey(someDay))
		},
		"record of 2024-10-04",
	},
	"a day, with its ledger damaged": {
		func(t *testing.T, s store.Store) {
			deleteAll(t, s, someDay.Folder(format.DataPrefix))
			overwrite(t, s, ledger.PartKey(someDay), "{")
		},
		"record of 2024-10-04",
	},
	"data/ and ledger/": {
		func(t *testing.T, s store.Store) { deleteAll(t, s, format.DataPrefix, format.LedgerPrefix) },
		format.LedgerRootKey,
	},
	"everything": {func(t *testing.T, s store.Store) { deleteAll(t, s, "") }, format.LedgerRootKey},
	"a file swapped for a sound one": {
		func(t *testing.T, s store.Store) {
			deleteAll(t, s, someDay.Folder(format.DataPrefix))
			content := archivetest.Encode(t, archivetest.Layout, nil)
			archivetest.StoreContent(t, s, someDay, 1, content)
		},
		"3 rows of 2024-10-04",
	},
}

func TestEachLossIsNamedAndRepaired(t *testing.T) {
	for name, loss := range losses {
		t.Run(name, func(t *testing.T) {
			stored, keys := merged(t)
			loss.lose(t, stored)
			// Work on the day in the meantime must not paper over the loss.
			late := archivetest.Feed(t, stored, someDay, 3, 4)
			_, err := maintain.Compact(t.Context(), archivetest.Open(t, stored), compact.Options{})
			if (err != nil) != (name == "everything") { // nothing is written without the settings
				t.Fatalf("compaction gives %v", err)
			}
			for _, quick := range []bool{true, false} {
				names := func(p *store.Problem) bool { return strings.Contains(p.Error(), loss.named) }
				if problems := problemsIn(t, stored, quick); !slices.ContainsFunc(problems, names) {
					t.Fatalf("got %v, want %q", problems, loss.named)
				}
			}
			if _, err := archivetest.ShownKeys(t, stored); !errors.Is(err, archive.ErrMissing) {
				t.Errorf("a reader gets %v", err)
			}
			before := archivetest.Keys(t, stored, "")
			preview := repair(t, stored, verify.RepairOptions{})
			if len(preview.Repaired) == 0 || !slices.Equal(archivetest.Keys(t, stored, ""), before) {
				t.Errorf("the preview gives %+v, or has changed something", preview.Repaired)
			}
			if report := repair(t, stored, verify.RepairOptions{Write: true}); len(report.Problems) > 0 {
				t.Errorf("the repair leaves %v", report.Problems)
			}
			archivetest.ExpectShown(t, stored, slices.Insert(keys, 3, late...))
		})
	}
}

func TestEachLossCanBeAccepted(t *testing.T) {
	for name, loss := range losses {
		t.Run(name, func(t *testing.T) {
			versioned, _ := merged(t)
			loss.lose(t, versioned)
			_, err := verify.AcceptLoss(t.Context(), archivetest.Open(t, versioned), verify.RepairOptions{Write: true})
			expectRefusal(t, err, "can still be brought back")

			if name == "everything" {
				return // without versions, that is no archive
			}
			stored := versioned.Memory.Clone()
			for _, write := range []bool{false, true} {
				options := verify.RepairOptions{Write: write}
				_, err := verify.AcceptLoss(t.Context(), archivetest.Open(t, stored), options)
				if problems := problemsIn(t, stored, false); err != nil || (len(problems) == 0) != write {
					t.Fatalf("with write %t: %v and %v", write, problems, err)
				}
			}
			_, err = archivetest.ShownKeys(t, stored)
			archivetest.Must(t, err)
			report, err := verify.Run(t.Context(), archivetest.Open(t, stored), verify.Options{})
			if err != nil || len(report.AcceptedLosses) == 0 {
				t.Errorf("the loss is not on record: %+v, %v", report, err)
			}
		})
	}
}

func TestEventsThatAreIngestedAgainAfterALossStay(t *testing.T) {
	stored, keys := merged(t)
	archivetest.Feed(t, stored, someDay, 3, 6)
	compactAll(t, stored) // which retires the first file
	deleteAll(t, stored, someDay.Folder(format.DataPrefix))
	deleteAll(t, stored.Noncurrent(), format.DataPrefix)
	_, err := verify.AcceptLoss(t.Context(), archivetest.Open(t, stored), verify.RepairOptions{Write: true})
	archivetest.Must(t, err)

	archivetest.Feed(t, stored, someDay, 0, 3) // which merges into that retired file's very bytes
	compactAll(t, stored)
	deleteAll(t, stored, format.StatePrefix)
	compactAll(t, stored)
	archivetest.ExpectOnce(t, stored, keys)
}

func TestARetiredFileIsNeverDeletedUnread(t *testing.T) {
	for name, spoil := range map[string]func(*testing.T, store.Store, archive.File){
		"sound": func(*testing.T, store.Store, archive.File) {},
		"gone":  func(t *testing.T, s store.Store, f archive.File) { deleteAll(t, s, f.Key()) },
		"damaged": func(t *testing.T, s store.Store, f archive.File) {
			overwrite(t, s, f.Key(), strings.Repeat("x", int(f.Size)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			stored, keys := merged(t)
			retired := archivetest.Files(t, stored)[0]
			archivetest.Feed(t, stored, someDay, 3, 6)
			crashing := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
				if op == storetest.Delete && key == retired.Key() {
					return storetest.ErrStaged
				}
				return nil
			}}
			if _, err := compact.Run(t.Context(), archivetest.Open(t, crashing), compact.Options{}); err == nil {
				t.Fatal("the first file was not replaced")
			}
			files := archivetest.Files(t, stored)
			spoil(t, stored, files[len(files)-2])
			compactAll(t, stored)
			if slices.ContainsFunc(archivetest.Files(t, stored), retired.Same) {
				t.Error("the retired file is still there")
			}
			if rows, _ := archivetest.FindRows(t, stored, archivetest.ByKeys(keys[:3]...)); len(rows) < 3 {
				t.Errorf("%d of its rows are left", len(rows))
			}
		})
	}
}

func TestReadersFailOnAMissingFile(t *testing.T) {
	stored, _ := merged(t)
	first := archivetest.Files(t, stored)[0]
	duringTheRead := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
		if op == storetest.ReadAt && key == first.Key() {
			return stored.Delete(t.Context(), key)
		}
		return nil
	}}
	ignore := func(*format.Row) error { return nil }
	for _, read := range []func(*archive.Archive) error{
		func(a *archive.Archive) error { return a.Find(t.Context(), new(archive.Query), ignore) },
		func(a *archive.Archive) error {
			return a.Latest(t.Context(), new(archive.Query), func(*format.Row, bool) error { return nil })
		},
	} {
		for range 2 { // the second time, it is gone from the start
			if err := read(archivetest.Open(t, duringTheRead)); !errors.Is(err, archive.ErrMissing) {
				t.Errorf("got %v", err)
			}
		}
		repair(t, stored, verify.RepairOptions{Write: true})
	}
}

func TestRepairAppliesErasuresAndEraseKeepsTheOnlyCopy(t *testing.T) {
	stored, keys := merged(t)
	lost := archivetest.Files(t, stored)[0]
	deleteAll(t, stored, lost.Key())
	if receipt := eraseKey(t, stored, keys[1]); len(receipt.Problems) != 1 {
		t.Fatalf("got %+v, want the version of the lost file named", receipt)
	}
	neverStored := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
		if op == storetest.Create && key == lost.Key() {
			t.Error("the erased row was stored again")
		}
		return nil
	}}
	repair(t, neverStored, verify.RepairOptions{Write: true})
	archivetest.ExpectStored(t, stored, slices.Delete(slices.Clone(keys), 1, 2)...)
	if r := eraseKey(t, stored, keys[1]); !r.Resumed || r.Rows > 0 || r.Versions > 0 || len(r.Problems) > 0 {
		t.Errorf("after the repair, the unfinished erasure still finds %+v", r)
	}
	if receipt := eraseKey(t, stored, keys[1]); !receipt.MatchedNothing() {
		t.Errorf("once it is finished, an erasure still finds %+v", receipt)
	}
}

// ofFormat1 is an archive as a release without a ledger left it. It has no stack if that is "".
func ofFormat1(t *testing.T, stack string) *storetest.Versioned {
	stored := new(storetest.Versioned)
	_, err := archive.UpdateManifest(t.Context(), stored, func(m *archive.Manifest) error {
		m.Format = format.FirstVersion
		m.Stack = stack
		return nil
	})
	archivetest.Must(t, err)
	return stored
}

func TestRepairPutsWholeFilesBackInAStacksFormat1(t *testing.T) {
	stored := ofFormat1(t, "old")
	keys := archivetest.Feed(t, stored, someDay, 0, 3)
	deleteAll(t, stored, format.DataPrefix)
	other := archivetest.Feed(t, stored, someDay+1, 0, 2)
	archivetest.PutMarker(t, stored, archivetest.ByKeys(other[0]), time.Now())
	if report := repair(t, stored, verify.RepairOptions{Write: true}); len(report.Problems) > 0 {
		t.Errorf("got %v", report.Problems)
	}
	archivetest.ExpectShown(t, stored, append(keys, other[1]))
	if archivetest.Open(t, stored).HasLedger() {
		t.Error("the repair has raised a stack's archive")
	}
}

func TestRepairOfPartOfAFileNeedsFormat2(t *testing.T) {
	losePart := func(stack string) (stored *storetest.Versioned, keys []string) {
		stored = ofFormat1(t, stack)
		keys = archivetest.Feed(t, stored, someDay, 0, 3)
		deleteAll(t, stored, format.DataPrefix)
		archivetest.Feed(t, stored, someDay, 0, 1)
		return stored, keys
	}
	write := verify.RepairOptions{Write: true}
	stored, keys := losePart("")
	repair(t, stored, write)
	archivetest.ExpectShown(t, stored, keys)

	stored, keys = losePart("old")
	_, err := maintain.Repair(t.Context(), archivetest.Open(t, stored), write)
	if !errors.Is(err, archive.ErrRedeployFirst) {
		t.Fatalf("got %v", err)
	}
	archivetest.ExpectShown(t, stored, keys[:1])
	archivetest.Must(t, archivetest.Open(t, stored).Raise(t.Context()))
	repair(t, stored, write)
	archivetest.ExpectShown(t, stored, keys)
}

func TestRepairFromAReplicaChecksHashesAndBringsItsMarkers(t *testing.T) {
	versioned, keys := merged(t)
	archivetest.PutMarker(t, versioned, archivetest.ByKeys(keys[0]), time.Now())
	stored := versioned.Memory.Clone()
	replica := versioned.Memory.Clone()
	files := archivetest.Files(t, stored)
	markers := archivetest.Keys(t, stored, format.ErasurePrefix)
	archivetest.Must(t, ledger.Open(stored).MarkFinished(t.Context(), markers))
	deleteAll(t, stored, format.DataPrefix, format.ErasurePrefix)
	overwrite(t, replica, files[1].Key(), "junk")

	report := repair(t, stored, verify.RepairOptions{Replica: replica, Write: true})
	if len(report.Missing) != 1 || report.Missing[0].URL != stored.URL(files[1].Key()) {
		t.Errorf("got %+v, want only the file whose copy is damaged left missing", report)
	}
	archivetest.ExpectStored(t, stored, keys[1:3]...)
}

func TestExpiredDaysComeBackOnceTheSettingAllows(t *testing.T) {
	stored, keys := merged(t)
	flawed := archivetest.Expiry(someDay, "flawed", `"n":{"N":"x"}`)
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{}, flawed))
	archivetest.StoreSettings(t, stored, settings.Text{RetentionDays: "1"})
	_, err := maintain.Retain(t.Context(), archivetest.Open(t, stored), 1, someDay+10)
	archivetest.Must(t, err)
	// The version of the expired file holds an erased row, and the only copy of two others.
	if receipt := eraseKey(t, stored, keys[0]); len(receipt.Problems) > 0 || receipt.Versions == 0 {
		t.Fatalf("got %+v", receipt)
	}
	if again := eraseKey(t, stored, keys[0]); !again.MatchedNothing() {
		t.Errorf("a second erasure still finds %+v", again)
	}
	if report := repair(t, stored, verify.RepairOptions{Write: true}); len(report.Repaired)+len(report.Problems) > 0 {
		t.Errorf("while the setting forbids it, got %+v", report)
	}
	archivetest.ExpectStored(t, stored, keys[3:]...)

	archivetest.StoreSettings(t, stored, settings.Text{})
	repair(t, stored, verify.RepairOptions{Write: true})
	archivetest.ExpectStored(t, stored, keys[1:]...)
	if len(archivetest.Keys(t, stored, format.QuarantinePrefix)) != 1 {
		t.Error("the quarantine is not back")
	}
	deleteAll(t, stored, someDay.Folder(format.DataPrefix))
	if len(problemsIn(t, stored, true)) != 1 {
		t.Error("the file that came back is not in the ledger")
	}
}

func TestEveryFaultInARepairIsMadeGood(t *testing.T) {
	start, keys := merged(t)
	archivetest.PutMarker(t, start, archivetest.ByKeys(keys[0]), time.Now())
	deleteAll(t, start, format.DataPrefix, ledger.PartKey(someDay))
	storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
		stored := start.Clone()
		if a, err := archive.Open(t.Context(), fault.Wrap(stored)); err == nil {
			_, _ = maintain.Repair(t.Context(), a, verify.RepairOptions{Write: true}) // it is meant to fail
		}
		if report := repair(t, stored, verify.RepairOptions{Write: true}); len(report.Problems) > 0 {
			t.Errorf("the second repair leaves %v", report.Problems)
		}
		archivetest.ExpectStored(t, stored, keys[1:]...)
	})
}

func TestAQuickCheckOfAThousandDaysTakesAFewRounds(t *testing.T) {
	stored := new(storetest.Memory)
	archivetest.StoreSettings(t, stored, settings.Text{})
	for day := range format.Day(1000) {
		content := archivetest.Encode(t, archivetest.Layout, archivetest.NumberedRows(1+day, 0, 1))
		archivetest.StoreContent(t, stored, 1+day, 1, content)
	}
	if _, err := archivetest.Open(t, stored).AdoptAll(t.Context(), format.Days{}); err != nil {
		t.Fatal(err)
	}
	archivetest.Simulate(t, func(t *testing.T) {
		distant := storetest.NewDistant(stored, func(op storetest.Op, key string) time.Duration {
			if op == storetest.ReadAt {
				t.Errorf("it reads %s", key)
			}
			return time.Second
		})
		started := time.Now()
		report, err := verify.Run(t.Context(), archivetest.Open(t, distant), verify.Options{Quick: true})
		if rounds := time.Since(started).Seconds(); err != nil || report.Rows != 1000 || rounds > 4 {
			t.Errorf("got %+v and %v in %v rounds", report, err, rounds)
		}
	})
}
