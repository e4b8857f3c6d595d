package verify_test

import (
	"bytes"
	"cmp"
	"context"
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
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/verify"
)

const (
	cart   = `"type":{"S":"cart"}`
	order  = `"type":{"S":"order"}`
	email  = `"email":{"S":"e"}`
	note   = `"note":{"S":"n"}`
	broken = `"n":{"N":"many"}` // which sends a record to quarantine
)

var (
	skipCarts   = settings.Text{Skip: "type=cart"}
	excludeMail = settings.Text{ExcludeAttributes: "email"}
)

// shop has one unmerged file, with two carts and an order.
func shop(t *testing.T) *storetest.Versioned {
	stored := new(storetest.Versioned)
	archivetest.StoreSettings(t, stored, settings.Text{})
	deliverShop(t, stored, settings.Text{})
	return stored
}

func deliverShop(t *testing.T, to store.Store, text settings.Text) {
	archivetest.Must(t, archivetest.Deliver(t, to, text,
		archivetest.Expiry(someDay, "c1", cart, email, note),
		archivetest.Expiry(someDay, "c2", cart),
		archivetest.Expiry(someDay, "o1", order, email, note)))
}

func rewrite(t *testing.T, stored store.Store, text settings.Text) {
	t.Helper()
	archivetest.StoreSettings(t, stored, text)
	options := compact.Options{Rewrite: true, AllowLoss: true}
	_, err := maintain.Compact(t.Context(), archivetest.Open(t, stored), options)
	archivetest.Must(t, err)
}

// removeDeleteMarkers makes every deleted data file current again.
func removeDeleteMarkers(t *testing.T, stored store.Store) {
	for _, version := range archivetest.Keys(t, stored.Noncurrent(), format.DataPrefix) {
		copyObject(t, stored.Noncurrent(), version, stored)
	}
}

// expectRows takes each row as its key, with a + if it has the email.
func expectRows(t *testing.T, stored store.Store, want string) {
	t.Helper()
	rows, problems := archivetest.FindRows(t, stored, query.Selector{})
	var got []string
	for _, row := range rows {
		hasMail := strings.Contains(string(row.Item), "email")
		got = append(got, string(row.PK)+map[bool]string{true: "+"}[hasMail])
		if hasMail && slices.Contains(row.Excluded, "email") {
			t.Errorf("%s has the email, and lists it as excluded", row.PK)
		}
	}
	if strings.Join(got, " ") != want || problems != nil {
		t.Errorf("got %q and %v, want %q", got, problems, want)
	}
}

func expectSound(t *testing.T, stored store.Store) {
	t.Helper()
	if problems := problemsIn(t, stored, false); len(problems) > 0 {
		t.Errorf("verify finds %v", problems)
	}
}

func expectProblem(t *testing.T, stored store.Store, want string) {
	t.Helper()
	if problems := problemsIn(t, stored, false); len(problems) != 1 || !strings.Contains(problems[0].Error(), want) {
		t.Errorf("verify finds %v, want %q", problems, want)
	}
}

var (
	plainRepair = verify.RepairOptions{Write: true}
	undoRepair  = verify.RepairOptions{Write: true, UndoRewrites: true}
)

func TestARewriteIsUndoneOnlyWhenAskedAndCorrected(t *testing.T) {
	for _, mergedFirst := range []bool{false, true} {
		stored := shop(t)
		if mergedFirst {
			compactAll(t, stored)
		}
		rewrite(t, stored, settings.Text{Skip: "type=cart", ExcludeAttributes: "email"})
		if report := repair(t, stored, undoRepair); report.Repaired != nil || report.Rewritten > 0 {
			t.Errorf("while the settings still say so, the repair gives %+v", report)
		}

		archivetest.StoreSettings(t, stored, excludeMail)
		expectSound(t, stored)
		if report := repair(t, stored, plainRepair); report.Repaired != nil || report.Rewritten != 2 {
			t.Errorf("without the flag, the repair gives %+v", report)
		}
		expectRows(t, stored, "o1")
		repair(t, stored, undoRepair)
		expectRows(t, stored, "c1 c2 o1")

		archivetest.StoreSettings(t, stored, settings.Text{})
		repair(t, stored, undoRepair)
		expectRows(t, stored, "c1+ c2 o1+")

		archivetest.StoreSettings(t, stored, skipCarts) // a setting alone drops nothing
		deliverShop(t, stored, settings.Text{})
		compactAll(t, stored)
		expectRows(t, stored, "c1+ c2 o1+")
		expectSound(t, stored)
	}
}

func TestRowsThatComeBackFromARewriteLackWhatIsExcludedNow(t *testing.T) {
	stored := shop(t)
	rewrite(t, stored, skipCarts)
	archivetest.StoreSettings(t, stored, excludeMail)
	repair(t, stored, undoRepair)
	expectRows(t, stored, "c1 c2 o1+")

	archivetest.StoreSettings(t, stored, settings.Text{})
	expectSound(t, stored)
	repair(t, stored, undoRepair)
	expectRows(t, stored, "c1+ c2 o1+")
}

func TestUndoingARewriteTakesNothingFromACurrentRow(t *testing.T) {
	stored := shop(t)
	rewrite(t, stored, skipCarts)
	archivetest.StoreSettings(t, stored, excludeMail)
	deliverShop(t, stored, excludeMail)
	archivetest.StoreSettings(t, stored, settings.Text{ExcludeAttributes: "type"})
	repair(t, stored, undoRepair)
	compactAll(t, stored)
	expectRows(t, stored, "c1+ c2 o1+")
	rows, _ := archivetest.FindRows(t, stored, archivetest.ByKeys("c1"))
	if !strings.Contains(string(rows[0].Item), `"type":"cart"`) {
		t.Errorf("the item is %s", rows[0].Item)
	}
}

func TestAnExclusionThatAnEarlierReleaseAppliedIsNoLoss(t *testing.T) {
	stored := shop(t)
	rewrite(t, stored, excludeMail)
	err := archivetest.Open(t, stored).Ledger().Update(t.Context(), someDay, func(record *ledger.Day) error {
		record.Rewrite = nil // as such a release left it
		return nil
	})
	archivetest.Must(t, err)
	archivetest.StoreSettings(t, stored, settings.Text{})
	expectSound(t, stored)

	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{}, archivetest.Expiry(someDay, "p1")))
	compactAll(t, stored)
	expectSound(t, stored)
	if report := repair(t, stored, plainRepair); report.Rewritten != 2 {
		t.Errorf("without the flag, the repair gives %+v", report)
	}
	expectRows(t, stored, "c1 c2 o1 p1")
	repair(t, stored, undoRepair)
	expectRows(t, stored, "c1+ c2 o1+ p1")
}

func TestFilesThatComeBackAfterARewriteAreJudgedByTheSettings(t *testing.T) {
	for want, now := range map[string]settings.Text{"c1+ c2 o1+": {}, "o1+": skipCarts} {
		stored := shop(t)
		compactAll(t, stored)
		rewrite(t, stored, skipCarts)
		archivetest.StoreSettings(t, stored, now)
		removeDeleteMarkers(t, stored)
		compactAll(t, stored)
		expectRows(t, stored, want)
		expectSound(t, stored)
	}
}

func TestAMergeKeepsAnAttributeUnlessItIsStillExcluded(t *testing.T) {
	for want, now := range map[string]settings.Text{"c1+ c2 o1+": {}, "c1 c2 o1": excludeMail} {
		stored := new(storetest.Versioned)
		archivetest.StoreSettings(t, stored, now)
		deliverShop(t, stored, excludeMail)
		compactAll(t, stored)
		deliverShop(t, stored, settings.Text{ExcludeAttributes: "note"})
		compactAll(t, stored)
		expectRows(t, stored, want)
		archivetest.StoreSettings(t, stored, settings.Text{})
		expectSound(t, stored)
	}
}

func TestASettingThatIsCorrectedDuringARewriteStopsItsDelete(t *testing.T) {
	stored := shop(t)
	archivetest.StoreSettings(t, stored, skipCarts)
	correcting := storetest.Hooked{Store: stored, After: func(op storetest.Op, key string) error {
		if op == storetest.Create && strings.HasPrefix(key, format.DataPrefix) {
			archivetest.StoreSettings(t, stored, settings.Text{})
		}
		return nil
	}}
	_, err := compact.Run(t.Context(), archivetest.Open(t, correcting), compact.Options{Rewrite: true, AllowLoss: true})
	if !errors.Is(err, archive.ErrSettingsChanged) {
		t.Errorf("got %v", err)
	}
	compactAll(t, stored)
	expectRows(t, stored, "c1+ c2 o1+")
}

// onlyCopies leave rows in a version alone, and say how to get them back.
var onlyCopies = map[string]struct {
	leave func(*testing.T, store.Store)
	undo  verify.RepairOptions
	shown string
}{
	"a deleted file that was not merged": {
		func(t *testing.T, s store.Store) { deleteAll(t, s, format.DataPrefix) }, plainRepair, "",
	},
	"a rewrite": {func(t *testing.T, s store.Store) { rewrite(t, s, skipCarts) }, undoRepair, "o1+"},
	"a rewrite of a merged file whose inputs have expired": {func(t *testing.T, s store.Store) {
		compactAll(t, s)
		deleteAll(t, s.Noncurrent(), format.DataPrefix)
		rewrite(t, s, skipCarts)
	}, undoRepair, "o1+"},
	"retention": {retain, plainRepair, ""},
}

func retain(t *testing.T, stored store.Store) {
	archivetest.StoreSettings(t, stored, settings.Text{RetentionDays: "1"})
	_, err := maintain.Retain(t.Context(), archivetest.Open(t, stored), 1, someDay+2)
	archivetest.Must(t, err)
}

func TestWhatRetentionDeletedWithoutARecordIsNoLoss(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		time.Sleep(time.Until((someDay + 5).Start()))
		stored := shop(t)
		archivetest.StoreSettings(t, stored, settings.Text{RetentionDays: "1"})
		deleteAll(t, stored, format.DataPrefix) // as retention did in an archive of format 1
		expectSound(t, stored)
		repair(t, stored, plainRepair)
		expectRows(t, stored, "")

		archivetest.StoreSettings(t, stored, settings.Text{})
		repair(t, stored, plainRepair)
		expectRows(t, stored, "c1+ c2 o1+")
	})
}

func TestAnErasureKeepsTheOtherRowsOfAVersionOutOfSight(t *testing.T) {
	for name, c := range onlyCopies {
		t.Run(name, func(t *testing.T) {
			base := shop(t)
			c.leave(t, base)
			storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
				stored := base.Clone()
				if a, err := archive.Open(t.Context(), fault.Wrap(stored)); err == nil {
					request := erase.Request{Selector: archivetest.ByKeys("c2"), Moment: time.Now()}
					_, _ = erase.Run(t.Context(), a, request) // it is meant to fail
				}
				expectRows(t, stored, c.shown)
				eraseKey(t, stored, "c2")
				archivetest.StoreSettings(t, stored, settings.Text{})
				repair(t, stored, c.undo)
				expectRows(t, stored, "c1+ o1+")
			})
		})
	}
}

func TestALaterErasureReachesWhatWasKept(t *testing.T) {
	for name, c := range onlyCopies {
		t.Run(name, func(t *testing.T) {
			stored := shop(t)
			c.leave(t, stored)
			eraseKey(t, stored, "c2")
			eraseKey(t, stored, "c1")
			deleteAll(t, stored, format.ErasurePrefix, format.TombstonePrefix)
			for _, version := range archivetest.Keys(t, store.VersionsOf(stored), format.DataPrefix) {
				content, _, err := store.VersionsOf(stored).Get(t.Context(), version)
				key, _ := store.SplitVersionKey(version)
				archivetest.Must(t, cmp.Or(err, stored.Create(t.Context(), key, bytes.NewReader(content))))
			}
			expectRows(t, stored, "o1+")
		})
	}
}

func TestAnErasureKeepsTheOtherRecordsOfAnExpiredQuarantine(t *testing.T) {
	stored := new(storetest.Versioned)
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{},
		archivetest.Expiry(someDay, "gone", broken), archivetest.Expiry(someDay, "stays", broken)))
	retain(t, stored)
	eraseKey(t, stored, "gone")
	archivetest.StoreSettings(t, stored, settings.Text{})
	expectSound(t, stored)
	repair(t, stored, plainRepair)
	keys := archivetest.Keys(t, stored, format.QuarantinePrefix)
	if len(keys) != 1 {
		t.Fatalf("the quarantine has %q", keys)
	}
	content, _, _ := stored.Get(t.Context(), keys[0])
	if !bytes.Contains(content, []byte("stays")) || bytes.Contains(content, []byte("gone")) {
		t.Errorf("it holds %s", content)
	}
}

func TestWhatWasKeptEndsWithItsOriginal(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		const day = 24 * time.Hour
		time.Sleep(time.Until(someDay.Start().Add(day + time.Hour)))
		stored := shop(t)
		deleteAll(t, stored, format.DataPrefix)
		time.Sleep(5 * day)
		eraseKey(t, stored, "c2")
		time.Sleep(day)
		eraseKey(t, stored, "c1")
		m := &maintain.Maintainer{
			Archive: stored, Failures: new(storetest.Memory), UndoDays: 7,
			CheckStream: func(context.Context) (string, error) { return "", nil },
		}
		for _, want := range []int{1, 0} {
			time.Sleep(day)
			report, err := m.Run(t.Context())
			kept := archivetest.Keys(t, stored.Noncurrent(), store.KeptPrefix)
			if err != nil || len(kept) != want || len(report.Missing) != want {
				t.Errorf("at %v there is %q, with %v and %v", time.Now(), kept, report.Missing, err)
			}
		}
	})
}

func TestAnEmptiedBucketComesBackWhole(t *testing.T) {
	for _, from := range []string{"versions", "a replica"} {
		t.Run(from, func(t *testing.T) {
			versioned := shop(t)
			archivetest.StoreSettings(t, versioned, excludeMail)
			compactAll(t, versioned)
			eraseKey(t, versioned, "c2")
			archivetest.Must(t, archivetest.Deliver(t, versioned, settings.Text{},
				archivetest.Expiry(someDay, "unmerged"), archivetest.Expiry(someDay, "quarantined", broken)))
			deleteAll(t, versioned, format.StatePrefix)
			before := archivetest.Keys(t, versioned, "")

			var stored store.Store = versioned
			options := verify.RepairOptions{Options: verify.Options{Quick: true}}
			if from == "a replica" {
				options.Replica = versioned.Memory.Clone()
				stored = new(storetest.Memory)
			}
			deleteAll(t, stored, "")
			preview := repair(t, stored, options)
			options.Write = true
			report := repair(t, stored, options)
			if len(report.Problems) > 0 || len(preview.Repaired) != len(report.Repaired) {
				t.Errorf("the preview names %v, and the repair %v with %v",
					preview.Repaired, report.Repaired, report.Problems)
			}
			deleteAll(t, stored, format.StatePrefix)
			if after := archivetest.Keys(t, stored, ""); !slices.Equal(after, before) {
				t.Errorf("the objects were %q, and are %q", before, after)
			}
			if got := archivetest.Open(t, stored).Manifest.Settings.ExcludeAttributes; got != "email" {
				t.Errorf("the settings exclude %q", got)
			}
			expectSound(t, stored)
		})
	}
}

func TestTheSettingsThatWereLastInForceComeBack(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		stored := shop(t)
		archivetest.StoreSettings(t, stored, excludeMail)
		older, _, err := stored.Get(t.Context(), format.ManifestKey)
		archivetest.Must(t, err)
		archivetest.StoreSettings(t, stored, skipCarts)
		time.Sleep(time.Second)
		overwrite(t, stored, format.ManifestKey, string(older))
		time.Sleep(time.Second)
		backup := strings.Replace(string(older), `"email"`, `"note"`, 1)
		archivetest.Must(t, stored.Create(t.Context(), format.ManifestKey+".bak", strings.NewReader(backup)))
		deleteAll(t, stored, format.ManifestKey)
		repair(t, stored, plainRepair)
		if got := archivetest.Open(t, stored).Manifest.Settings; got.ExcludeAttributes != "email" || got.Skip != "" {
			t.Errorf("the settings are %+v", got)
		}
	})
}

func TestVerifyNamesWhatNoListOfFilesHas(t *testing.T) {
	for want, lose := range map[string]func(*testing.T, store.Store){
		"before it was merged, with 1 row": func(t *testing.T, s store.Store) {
			deleteAll(t, s, someDay.Folder(format.DataPrefix)+"g000000")
		},
		"1 record that the archive holds nowhere else": func(t *testing.T, s store.Store) {
			deleteAll(t, s, format.QuarantinePrefix)
		},
		"makes its deletion final": func(t *testing.T, s store.Store) { deleteAll(t, s, format.ErasurePrefix) },
		"ledger/erasures.json": func(t *testing.T, s store.Store) {
			overwrite(t, s, "ledger/erasures.json", "junk")
		},
		"ledger/removed/": func(t *testing.T, s store.Store) {
			overwrite(t, s, archivetest.Keys(t, s, "ledger/removed/")[0], "junk")
		},
		"archive.json": func(t *testing.T, s store.Store) { deleteAll(t, s, format.ManifestKey) },
	} {
		t.Run(want, func(t *testing.T) {
			stored := shop(t)
			compactAll(t, stored)
			eraseKey(t, stored, "c2")
			archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{},
				archivetest.Expiry(someDay, "o1", order, email, note),
				archivetest.Expiry(someDay, "new"), archivetest.Expiry(someDay, "quarantined", broken)))
			expectSound(t, stored)
			lose(t, stored)
			expectProblem(t, stored, want)
			repair(t, stored, plainRepair)
			expectSound(t, stored)
			expectRows(t, stored, "c1+ new o1+")
		})
	}
}

func TestAnAcceptedDeletionOfAMarkerOrAQuarantineObjectIsFinal(t *testing.T) {
	stored := shop(t)
	eraseKey(t, stored, "c2")
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{}, archivetest.Expiry(someDay, "q", broken)))
	deleteAll(t, stored, format.ErasurePrefix, format.QuarantinePrefix)
	_, err := verify.AcceptLoss(t.Context(), archivetest.Open(t, stored), plainRepair)
	archivetest.Must(t, err)
	expectSound(t, stored)
	if report := repair(t, stored, plainRepair); report.Repaired != nil {
		t.Errorf("a repair brings back %v", report.Repaired)
	}
}

func TestARepairDoesNotUndoAnErasureWhoseMarkerIsGone(t *testing.T) {
	stored := shop(t)
	replica := stored.Memory.Clone()
	eraseKey(t, stored, "c2")
	plain := stored.Memory.Clone()
	deleteAll(t, plain, format.ErasurePrefix)
	if report := repair(t, plain, verify.RepairOptions{Replica: replica, Write: true}); len(report.Problems) != 1 {
		t.Errorf("got %v, want the marker named", report.Problems)
	}
	expectRows(t, plain, "c1+ o1+")
}

func expectAllListed(t *testing.T, stored store.Store) {
	t.Helper()
	a := archivetest.Open(t, stored)
	for _, file := range archivetest.Files(t, stored) {
		record, err := a.Ledger().ReadDay(t.Context(), file.Day)
		if _, listed := record.File(file.Name()); err != nil || !listed {
			t.Errorf("the ledger lacks %s: %v", file.Name(), err)
		}
	}
}

func TestAFileWhoseLossWasAcceptedIsTakenBack(t *testing.T) {
	for _, how := range []string{"by hand", "from a copy"} {
		versioned, keys := merged(t)
		stored := versioned.Memory.Clone()
		lost := archivetest.Files(t, stored)[0]
		deleteAll(t, stored, lost.Key())
		_, err := verify.AcceptLoss(t.Context(), archivetest.Open(t, stored), plainRepair)
		archivetest.Must(t, err)
		if how == "by hand" {
			copyObject(t, versioned, lost.Key(), stored)
			compactAll(t, stored)
		} else {
			repair(t, stored, verify.RepairOptions{Replica: versioned, Write: true})
		}
		archivetest.ExpectOnce(t, stored, keys)
		expectAllListed(t, stored)
	}
}

func TestARepairFromYesterdaysCopyListsTodaysFiles(t *testing.T) {
	versioned, keys := merged(t)
	stored := versioned.Memory.Clone()
	keys = slices.Insert(keys, 3, archivetest.Feed(t, stored, someDay+1, 0, 4)...)
	compactAll(t, stored)
	deleteAll(t, stored, format.LedgerPrefix)
	if report := repair(t, stored, verify.RepairOptions{Replica: versioned, Write: true}); len(report.Problems) > 0 {
		t.Errorf("the repair leaves %v", report.Problems)
	}
	archivetest.ExpectOnce(t, stored, keys)
	expectAllListed(t, stored)
}

func TestAnotherArchivesFieldIDsAreMended(t *testing.T) {
	rescue := new(storetest.Memory)
	archivetest.StoreSettings(t, rescue, settings.Text{Columns: "note:string,email:string"})
	deliverShop(t, rescue, settings.Text{})
	compactAll(t, rescue)
	foreign := archivetest.Files(t, rescue)[0]
	for _, listed := range []bool{false, true} {
		stored := new(storetest.Memory)
		_, err := archive.UpdateManifest(t.Context(), stored, func(m *archive.Manifest) (err error) {
			m.Columns, err = format.ParseColumns("email:string,note:string")
			return err
		})
		archivetest.Must(t, err)
		copyObject(t, rescue, foreign.Key(), stored)
		if listed { // as the last release did
			copyObject(t, rescue, ledger.PartKey(someDay), stored)
			repair(t, stored, plainRepair)
		} else {
			compactAll(t, stored)
		}
		a := archivetest.Open(t, stored)
		check := archive.ReadOptions{OnOpen: func(_ archive.File, content *format.File) error {
			if !content.HasFieldIDs(a.Manifest.Columns) {
				t.Error("the file has other ids")
			}
			return nil
		}}
		file := archivetest.Files(t, stored)[0]
		archivetest.Must(t, a.Visit(t.Context(), file, check, func(*query.Candidate) error { return nil }))
		if file.Same(foreign) {
			t.Error("the file was not written anew")
		}
		expectRows(t, stored, "c1+ c2 o1+")
		expectAllListed(t, stored)
	}
}

func TestAResumedRunReadsAgainWhatHasChanged(t *testing.T) {
	stored, _ := merged(t)
	cutShort := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
		if op == storetest.List && key == format.QuarantinePrefix {
			return storetest.ErrStaged
		}
		return nil
	}}
	if _, err := verify.Run(t.Context(), archivetest.Open(t, cutShort), verify.Options{}); err == nil {
		t.Fatal("the run was not cut short")
	}
	file := archivetest.Files(t, stored)[0]
	overwrite(t, stored, file.Key(), strings.Repeat("x", int(file.Size)))
	expectProblem(t, stored, "does not match the hash")
}

func TestADamagedMonthGetsNoFurtherFiles(t *testing.T) {
	stored, _ := merged(t)
	archivetest.Feed(t, stored, someDay, 3, 5)
	overwrite(t, stored, ledger.PartKey(someDay), "{")
	before := archivetest.Keys(t, stored, format.DataPrefix)
	report, err := maintain.Compact(t.Context(), archivetest.Open(t, stored), compact.Options{})
	after := archivetest.Keys(t, stored, format.DataPrefix)
	if !slices.Equal(after, before) || len(report.Problems) != 1 {
		t.Errorf("got %q, %v and %v", after, report.Problems, err)
	}
}
