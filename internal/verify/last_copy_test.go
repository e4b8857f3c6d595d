package verify_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/store"
	"ttlarchive/internal/verify"
)

func expectRefusal(t *testing.T, err error, reason string) {
	t.Helper()
	if _, refused := errors.AsType[*verify.Refusal](err); !refused || !strings.Contains(err.Error(), reason) {
		t.Fatalf("got %v, want a refusal with %q", err, reason)
	}
}

func copyObject(t *testing.T, from store.Store, key string, to store.Store) {
	t.Helper()
	content, _, err := from.Get(t.Context(), key)
	archivetest.Must(t, err)
	name, _ := store.SplitVersionKey(key)
	archivetest.Must(t, to.Delete(t.Context(), name))
	archivetest.Must(t, to.Create(t.Context(), name, bytes.NewReader(content)))
}

func TestRepairRefusesAnotherArchive(t *testing.T) {
	versioned, keys := merged(t)
	stored := versioned.Memory.Clone()
	other, _ := merged(t)
	deleteAll(t, stored, format.DataPrefix)
	options := verify.RepairOptions{Replica: other, Write: true}
	_, err := maintain.Repair(t.Context(), archivetest.Open(t, stored), options)
	expectRefusal(t, err, "another archive")

	copyObject(t, other, format.ManifestKey, stored) // as the message advises
	repair(t, stored, options)
	archivetest.ExpectStored(t, stored, keys...)
}

func TestRepairRefusesTheErasuresOfAClone(t *testing.T) {
	stored, keys := merged(t)
	clone := stored.Memory.Clone()
	eraseKey(t, clone, keys[3])
	deleteAll(t, stored, someDay.Folder(format.DataPrefix))
	options := verify.RepairOptions{Replica: clone, Write: true}
	_, err := maintain.Repair(t.Context(), archivetest.Open(t, stored), options)
	expectRefusal(t, err, "no trace")
	archivetest.ExpectStored(t, stored, keys[3:]...)

	copyObject(t, clone, archivetest.Keys(t, clone, format.ErasurePrefix)[0], stored) // as the message advises
	repair(t, stored, options)
	archivetest.ExpectStored(t, stored, slices.Delete(keys, 3, 4)...)
}

func TestEraseKeepsVersionsWhileTheRootIsLost(t *testing.T) {
	stored, keys := merged(t)
	deleteAll(t, stored, format.DataPrefix, format.LedgerPrefix)
	if receipt := eraseKey(t, stored, keys[0]); receipt.Versions > 0 || receipt.MatchedNothing() {
		t.Errorf("got %+v", receipt)
	}
	repair(t, stored, verify.RepairOptions{Write: true})
	archivetest.ExpectStored(t, stored, keys[1:]...)
}

func TestEraseKeepsTheOtherRowsOfAFileThatIsGoneForGood(t *testing.T) {
	stored, keys := merged(t)
	lost := archivetest.Files(t, stored)[0]
	deleteAll(t, stored, lost.Key())
	deleteAll(t, stored.Noncurrent(), lost.Key())
	if receipt := eraseKey(t, stored, keys[0]); receipt.Versions != 1 || len(receipt.Problems) > 0 {
		t.Errorf("got %+v", receipt)
	}

	// The runbook's steps: a repair brings the rows back from the merge's inputs, and names the file.
	if report := repair(t, stored, verify.RepairOptions{Write: true}); len(report.Missing) != 1 {
		t.Errorf("the repair leaves %v, want the merged file named", report.Problems)
	}
	_, err := verify.AcceptLoss(t.Context(), archivetest.Open(t, stored), verify.RepairOptions{Write: true})
	archivetest.Must(t, err)
	compactAll(t, stored)
	archivetest.ExpectStored(t, stored, keys[1:]...)
}

func TestADamagedVersionGoesOnlyOnceItsFileIsSound(t *testing.T) {
	stored, keys := merged(t)
	file := archivetest.Files(t, stored)[0]
	overwrite(t, stored, file.Key(), "junk")
	overwrite(t, stored, file.Key(), "more junk")
	before := archivetest.Keys(t, stored.Noncurrent(), file.Key())
	eraseKey(t, stored, keys[3])
	if after := archivetest.Keys(t, stored.Noncurrent(), file.Key()); !slices.Equal(after, before) {
		t.Errorf("while the file is damaged, its versions went from %q to %q", before, after)
	}
	repair(t, stored, verify.RepairOptions{Write: true})
	if receipt := eraseKey(t, stored, keys[0]); len(receipt.Problems) > 0 {
		t.Errorf("after the repair, got %v", receipt.Problems)
	}
	archivetest.ExpectStored(t, stored, keys[1], keys[2], keys[4])
}
