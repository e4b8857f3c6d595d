package maintain_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/verify"
)

// ofAnOldStack is an archive of format 1, with a merged file, that a stack owns.
func ofAnOldStack(t *testing.T) (*storetest.Memory, []string) {
	stored := new(storetest.Memory)
	keys := archivetest.Feed(t, stored, someDay, 0, 3)
	_, err := archive.UpdateManifest(t.Context(), stored, func(m *archive.Manifest) error {
		defaults, err := m.Parse()
		m.Stack = "a stack"
		m.Settings = defaults.Text
		return err
	})
	archivetest.Must(t, err)
	fresh := archivetest.Files(t, stored)[0].Key()
	content, _, err := stored.Get(t.Context(), fresh)
	archivetest.Must(t, err)
	file, err := format.Open(bytes.NewReader(content), int64(len(content)))
	archivetest.Must(t, err)
	group, err := file.FetchColumns(0, format.Projection{})
	archivetest.Must(t, err)
	decoded, err := group.Decode()
	archivetest.Must(t, err)
	var rows []*format.Row
	for i := range decoded {
		rows = append(rows, &decoded[i])
	}
	archivetest.StoreContent(t, stored, someDay, 1, archivetest.Encode(t, file.Layout, rows))
	archivetest.Must(t, stored.Delete(t.Context(), fresh))
	return stored, keys
}

// formatsIn returns the format of archive.json, and the newest among the merged files.
func formatsIn(t *testing.T, stored store.Store) (manifest, files int) {
	for _, file := range archivetest.Files(t, stored) {
		content, _, err := stored.Get(t.Context(), file.Key())
		archivetest.Must(t, err)
		opened, err := format.Open(bytes.NewReader(content), file.Size)
		archivetest.Must(t, err)
		if file.Generation > 0 {
			files = max(files, opened.Version())
		}
	}
	return archivetest.Open(t, stored).Manifest.Format, files
}

func maintainWhile(t *testing.T, stored store.Store, settled bool, err error) maintain.Report {
	t.Helper()
	m := quietMaintainer(stored)
	m.DeploySettled = func(context.Context, string) (bool, error) { return settled, err }
	report, err := m.Run(t.Context())
	archivetest.Must(t, err)
	return report
}

func TestAStacksArchiveIsRaisedOnlyOnceItsDeployHasSettled(t *testing.T) {
	stored, keys := ofAnOldStack(t)
	merged := archivetest.Files(t, stored)[0]
	erased := archivetest.ByKeys(archivetest.Feed(t, stored, someDay+1, 0, 1)...)
	_, err := erase.Run(t.Context(), archivetest.Open(t, stored), erase.Request{Selector: erased, Moment: farFuture})
	if !errors.Is(err, archive.ErrRedeployFirst) {
		t.Fatalf("an erasure ends in %v", err)
	}
	archivetest.PutMarker(t, stored, erased, farFuture)
	for i, unknown := range []error{nil, storetest.ErrStaged} {
		keys = append(keys, archivetest.Feed(t, stored, someDay+2, i, i+1)...)
		before := archivetest.Keys(t, stored, format.DataPrefix)
		report := maintainWhile(t, stored, false, unknown)
		manifest, files := formatsIn(t, stored)
		if manifest != 1 || files != 1 || report.NotRaised == "" || archivetest.Keys(t, stored, "ledger") != nil {
			t.Fatalf("the formats are %d and %d after %+v", manifest, files, report)
		}
		if after := archivetest.Keys(t, stored, format.DataPrefix); !slices.Equal(after, before) {
			t.Fatalf("it changed %q to %q", before, after)
		}
	}
	report := maintainWhile(t, stored, true, nil)
	isKept := slices.ContainsFunc(archivetest.Files(t, stored), merged.Same)
	if manifest, _ := formatsIn(t, stored); !report.Raised || manifest != 2 || !isKept {
		t.Fatalf("the format is %d after %+v, want 2 and the merged file not rewritten", manifest, report)
	}
	archivetest.ExpectOnce(t, stored, keys)
	register, err := erase.Register(t.Context(), archivetest.Open(t, stored))
	if err != nil || register[0].Rows != nil || !register[0].Finished {
		t.Errorf("got %+v and %v, want the erasure finished, and its rows unknown", register, err)
	}
	archivetest.Must(t, stored.Delete(t.Context(), merged.Key(), format.StateKey))
	if report := maintainWhile(t, stored, true, nil); len(report.Missing) != 1 {
		t.Errorf("a file from before the raise was not in the ledger: %+v", report)
	}
}

func TestAMergeThatBeganBeforeTheRaiseRaisesNoAlarm(t *testing.T) {
	stored, _ := ofAnOldStack(t)
	early := archivetest.Open(t, stored)
	maintainWhile(t, stored, true, nil)
	_, err := compact.Run(t.Context(), early, compact.Options{Rewrite: true})
	if !errors.Is(err, archive.ErrRedeployFirst) {
		t.Errorf("the merge ends in %v", err)
	}
	report, err := verify.Run(t.Context(), archivetest.Open(t, stored), verify.Options{Quick: true})
	if err != nil || len(report.Problems) > 0 || report.Rows != 3 {
		t.Errorf("got %+v and %v", report, err)
	}
}

func TestTheMaintainerChecksOnceADayAndAlarmsUntilItIsMended(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		stored := new(storetest.Memory)
		archivetest.StoreSettings(t, stored, settings.Text{})
		archivetest.Feed(t, stored, 1000, 0, 3)
		maintainWhile(t, stored, true, nil)
		maintainWhile(t, stored, true, nil) // which finds that nothing is due
		counted := storetest.NewDistant(stored, storetest.Always(0))
		maintainWhile(t, counted, true, nil)
		if requests := counted.Requests(); requests >= 10 {
			t.Errorf("a run with nothing new makes %d requests to the archive", requests)
		}
		archivetest.Must(t, stored.Delete(t.Context(), archivetest.Keys(t, stored, format.DataPrefix)...))
		time.Sleep(24 * time.Hour)
		for range 2 {
			if report := maintainWhile(t, stored, true, nil); len(report.Missing) != 1 {
				t.Fatalf("got %+v", report)
			}
		}
		_, err := verify.AcceptLoss(t.Context(), archivetest.Open(t, stored), verify.RepairOptions{Write: true})
		if report := maintainWhile(t, stored, true, nil); err != nil || len(report.Missing) != 0 {
			t.Errorf("after the loss is accepted: %+v and %v", report, err)
		}
	})
}

func TestTheRegisterCountsDeletionsAndNotCopies(t *testing.T) {
	stored := new(storetest.Memory)
	archivetest.StoreSettings(t, stored, settings.Text{})
	keys := archivetest.Feed(t, stored, someDay, 0, 3)
	archivetest.Feed(t, stored, someDay, 0, 2)
	flawed := archivetest.Expiry(someDay+1, keys[0], `"n":{"N":"x"}`)
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{}, flawed))
	request := erase.Request{Selector: archivetest.ByKeys(keys[:2]...), Moment: farFuture, Reference: "DSR-7"}
	_, err := erase.Run(t.Context(), archivetest.Open(t, stored), request)
	archivetest.Must(t, err)
	archivetest.Feed(t, stored, someDay, 1, 3) // a late copy
	archivetest.PutMarker(t, stored, archivetest.ByKeys(keys[2]), farFuture.Add(time.Hour))

	for _, swept := range []bool{false, true} {
		register, err := erase.Register(t.Context(), archivetest.Open(t, stored))
		archivetest.Must(t, err)
		first, second := register[0], register[1]
		if first.Reference != "DSR-7" || *first.Rows != 2 || *first.Records != 1 || !first.Finished {
			t.Errorf("the first has %d rows and %d records: %+v", *first.Rows, *first.Records, first)
		}
		if second.Finished != swept || (*second.Rows == 1) != swept {
			t.Errorf("when swept is %t, the second has %d rows: %+v", swept, *second.Rows, second)
		}
		maintainWhile(t, stored, true, nil)
	}
}

func TestTheLedgerCostsAMergeThreeRequests(t *testing.T) {
	requestsFor := func(days format.Day) int64 {
		stored := new(storetest.Memory)
		archivetest.StoreSettings(t, stored, settings.Text{})
		for day := range days {
			archivetest.Feed(t, stored, someDay+1+day, 0, 1)
		}
		counted := storetest.NewDistant(stored, storetest.Always(0))
		a := archivetest.Open(t, counted)
		a.Limits.DaysAtOnce = 1
		_, err := compact.Run(t.Context(), a, compact.Options{})
		archivetest.Must(t, err)
		return counted.Requests()
	}
	// Any merge reads its input, writes, reads back and deletes.
	if perMerge := (requestsFor(20) - requestsFor(10)) / 10; perMerge != 4+3 {
		t.Errorf("a merge takes %d requests", perMerge)
	}
}

func TestAStacksArchiveMayBecomeFormat3OnceItsDeployHasSettled(t *testing.T) {
	stored, _ := ofAnOldStack(t)
	archivetest.Must(t, archivetest.Open(t, stored).Raise(t.Context()))
	for _, unknown := range []error{nil, storetest.ErrStaged} {
		if report := maintainWhile(t, stored, false, unknown); report.NotRaised != "" {
			t.Errorf("the run has held back its jobs: %+v", report)
		}
		if err := archivetest.Open(t, stored).RaiseToFormat3(t.Context()); !errors.Is(err, archive.ErrStackTooOld) {
			t.Fatalf("the raise ends in %v", err)
		}
	}
	maintainWhile(t, stored, true, nil)
	if manifest, _ := formatsIn(t, stored); manifest != 2 {
		t.Errorf("the format is %d before anything needs 3", manifest)
	}
	archivetest.Must(t, archivetest.Open(t, stored).RaiseToFormat3(t.Context()))
	maintainWhile(t, stored, true, nil)
	if manifest, _ := formatsIn(t, stored); manifest != 3 {
		t.Errorf("the format is %d", manifest)
	}
}

func TestAnArchiveWithAHoldKeepsFormat3(t *testing.T) {
	ctx := t.Context()
	putBack := func(stored store.Store, older []byte) {
		archivetest.Must(t, store.Update(ctx, stored, format.ManifestKey, func([]byte) ([]byte, error) {
			return older, nil
		}))
	}
	for name, mend := range map[string]func(stored store.Store, older []byte) error{
		"an older archive.json, and the maintainer": func(stored store.Store, older []byte) error {
			putBack(stored, older)
			_, err := quietMaintainer(stored).Run(ctx)
			return err
		},
		"an older archive.json, and a repair": func(stored store.Store, older []byte) error {
			putBack(stored, older)
			_, err := maintain.Repair(ctx, archivetest.Open(t, stored), verify.RepairOptions{Write: true})
			return err
		},
		"none, and a deploy": func(stored store.Store, _ []byte) error {
			archivetest.Must(t, stored.Delete(ctx, format.ManifestKey))
			_, err := archive.UpdateManifest(ctx, stored, func(*archive.Manifest) error { return nil })
			return err
		},
		"none, and an accepted loss": func(stored store.Store, _ []byte) error {
			archivetest.Must(t, stored.Delete(ctx, format.ManifestKey))
			return archivetest.Open(t, stored).StartSettingsAnew(ctx)
		},
	} {
		stored := new(storetest.Memory)
		held := archivetest.ByKeys(archivetest.Feed(t, stored, someDay, 0, 1)...)
		archivetest.Must(t, archivetest.Open(t, stored).Raise(ctx))
		older, _, err := stored.Get(ctx, format.ManifestKey)
		archivetest.Must(t, err)
		_, err = archivetest.Open(t, stored).PlaceHold(ctx, &held, "")
		archivetest.Must(t, err)
		archivetest.Must(t, mend(stored, older))
		if manifest, _ := formatsIn(t, stored); manifest != 3 {
			t.Errorf("%s: the format is %d", name, manifest)
		}
	}
}
