package erase_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

var withoutUser = settings.Text{ExcludeAttributes: "user"}

func deliver(t *testing.T, to store.Store, records ...string) {
	t.Helper()
	archivetest.Must(t, archivetest.Deliver(t, to, settings.Text{}, records...))
}

func overwrite(t *testing.T, in store.Store, key, content string) {
	t.Helper()
	archivetest.Must(t, store.Update(t.Context(), in, key, func([]byte) ([]byte, error) {
		return []byte(content), nil
	}))
}

// refusing returns a store that answers one operation under a prefix with an error.
func refusing(s store.Store, refused storetest.Op, prefix string, err error) store.Store {
	return storetest.Hooked{Store: s, Before: func(op storetest.Op, key string) error {
		if op == refused && strings.HasPrefix(key, prefix) {
			return err
		}
		return nil
	}}
}

func failing(s store.Store, op storetest.Op, prefix string) store.Store {
	return refusing(s, op, prefix, storetest.ErrStaged)
}

// withOwnVersions lets a store and its noncurrent versions fail apart.
type withOwnVersions struct {
	store.Store
	versions store.Store
}

func (s withOwnVersions) Noncurrent() store.Store { return s.versions }

func expectStaged(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, storetest.ErrStaged) {
		t.Fatalf("got %v, want the staged failure", err)
	}
}

// eraseUntilDataVersions runs an erasure that is cut short before its last step.
func eraseUntilDataVersions(t *testing.T, in store.Store, request erase.Request) {
	t.Helper()
	archivetest.StoreSettings(t, in, settings.Text{}) // without a stored salt, no erasure resumes
	versions := failing(in.Noncurrent(), storetest.List, format.DataPrefix)
	_, err := tryErase(t, withOwnVersions{Store: in, versions: versions}, request)
	expectStaged(t, err)
}

func sweepData(t *testing.T, in store.Store) erase.Report {
	t.Helper()
	a := archivetest.Open(t, in)
	archivetest.Must(t, a.BeginWriting(t.Context()))
	receipt, err := erase.SweepData(t.Context(), a, format.Days{})
	archivetest.Must(t, err)
	return receipt
}

func sweepRecords(t *testing.T, in, failures store.Store) erase.Report {
	t.Helper()
	receipt, err := erase.SweepRecords(t.Context(), archivetest.Open(t, in), failures)
	archivetest.Must(t, err)
	return receipt
}

func expectKeys(t *testing.T, in store.Store, prefix string, want []string) {
	t.Helper()
	if got := archivetest.Keys(t, in, prefix); !slices.Equal(got, want) {
		t.Errorf("the objects are %q, want %q", got, want)
	}
}

func TestAFileThatAnErasureCouldNotReadIsLeftForTheSweep(t *testing.T) {
	stored := settled(t)
	r := mustErase(t, refusing(stored, storetest.ReadAt, format.DataPrefix, store.ErrUnreadable), ofUser(nil))
	if len(r.Problems) == 0 {
		t.Errorf("got %+v, want problems", r)
	}
	sweepData(t, stored)
	archivetest.ExpectStored(t, stored, "b")
}

func TestAnErasureVouchesOnlyForItsOwnMarker(t *testing.T) {
	stored := settled(t)
	archivetest.PutMarker(t, stored, ofUser(nil).Selector, moment)
	mustErase(t, stored, ofKeys(nil, "nobody"))
	archivetest.ExpectShown(t, stored, []string{"b"})
	sweepData(t, stored)
	archivetest.ExpectStored(t, stored, "b")
}

func TestAMatchThatWasFoundAndNotRemovedStaysHiddenAndGoesLater(t *testing.T) {
	stored := new(storetest.Memory)
	deliver(t, stored, archivetest.Expiry(someDay, "a", theirs), archivetest.Expiry(someDay, "b", others))
	archivetest.StoreSettings(t, stored, settings.Text{})
	full := failing(stored, storetest.Create, format.DataPrefix)
	for range 2 {
		_, err := tryErase(t, full, ofUser(nil))
		expectStaged(t, err)
		archivetest.ExpectShown(t, stored, []string{"b"})
	}
	_, err := erase.SweepData(t.Context(), archivetest.Open(t, full), format.Days{})
	expectStaged(t, err)
	archivetest.ExpectShown(t, stored, []string{"b"})
	sweepData(t, stored)
	archivetest.ExpectStored(t, stored, "b")
}

func TestAResumedErasureRemovesARowThatCameTooLateForTheFirstRun(t *testing.T) {
	stored := new(storetest.Memory)
	deliver(t, stored, archivetest.Expiry(someDay+10, "a", theirs))
	request := ofUser(nil)
	eraseUntilDataVersions(t, stored, request)
	request.Moment = (someDay + 11).Start()
	mustErase(t, stored, request)
	archivetest.ExpectStored(t, stored)
}

func TestTheMaintainerDeletesVersionsOfRecords(t *testing.T) {
	stored, spared := withVersions(t)
	failures := new(storetest.Versioned)
	overwrite(t, failures, "aws/lambda/1", failure(1, archivetest.Expiry(someDay, "a", theirs)))
	archivetest.PutMarker(t, stored, ofUser(nil).Selector, moment)
	archivetest.Must(t, runMaintainer(t, stored, failures))
	expectVersions(t, stored, spared...)
	if left := texts(t, stored.Noncurrent(), failures.Noncurrent()); strings.Contains(left, secret) {
		t.Errorf("the versions hold\n%s", left)
	}
}

func TestCompactDeletesTheVersionsOfInputsWithAnErasedRow(t *testing.T) {
	stored := new(storetest.Versioned)
	deliver(t, stored, archivetest.Expiry(someDay, "b", others))
	clean := archivetest.Keys(t, stored, format.DataPrefix)[0]
	deliver(t, stored, archivetest.Expiry(someDay, "a", theirs))
	archivetest.PutMarker(t, stored, ofUser(nil).Selector, moment)
	err := compactAll(t, stored)
	archivetest.Must(t, err)
	versions := archivetest.Keys(t, stored.Noncurrent(), format.DataPrefix)
	if len(versions) != 1 || !strings.HasPrefix(versions[0], clean) {
		t.Errorf("the versions are %q, want only that of %s", versions, clean)
	}
}

func TestCompactSweepsNothingInADryRunOrOnOtherDays(t *testing.T) {
	for _, options := range []compact.Options{{DryRun: true}, {Days: format.OneDay(someDay + 1)}} {
		stored := settled(t)
		versions := archivetest.Keys(t, stored.Noncurrent(), format.DataPrefix)
		archivetest.PutMarker(t, stored, ofUser(nil).Selector, moment)
		_, err := maintain.Compact(t.Context(), archivetest.Open(t, stored), options)
		archivetest.Must(t, err)
		archivetest.ExpectStored(t, stored, "a", "b")
		expectVersions(t, stored, versions...)
	}
}

func TestAFailedErasureDeletesNoVersionOfData(t *testing.T) {
	stored := settled(t)
	versions := archivetest.Keys(t, stored.Noncurrent(), format.DataPrefix)
	flaky := withOwnVersions{Store: failing(stored, storetest.List, format.DataPrefix), versions: stored.Noncurrent()}
	_, err := tryErase(t, flaky, ofUser(nil))
	expectStaged(t, err)
	expectVersions(t, stored, versions...)
}

func TestAFailingDayDoesNotKeepTheSweepFromOtherDaysVersions(t *testing.T) {
	stored := settled(t)
	archivetest.PutMarker(t, stored, ofUser(nil).Selector, moment)
	flaky := failing(stored, storetest.ReadAt, (someDay + 1).Folder(format.DataPrefix))
	_, err := erase.SweepData(t.Context(), archivetest.Open(t, flaky), format.Days{})
	expectStaged(t, err)
	expectKeys(t, stored.Noncurrent(), someDay.Folder(format.DataPrefix), nil)
}

func TestAVersionWithOnlyErasedRowsGoesEvenBesideADamagedFile(t *testing.T) {
	stored := new(storetest.Versioned)
	deliver(t, stored, archivetest.Expiry(someDay, "a", theirs))
	overwrite(t, stored, archivetest.Keys(t, stored, format.DataPrefix)[0], "junk")
	mustErase(t, stored, ofUser(nil))
	expectKeys(t, stored.Noncurrent(), format.DataPrefix, nil)
}

func TestAVersionThatCannotBeDeletedIsNeverPassedOver(t *testing.T) {
	locked := &store.Problem{URL: "locked", Cause: errors.New("it is under Object Lock")}
	for _, prefix := range []string{format.DataPrefix, format.QuarantinePrefix} {
		stored, _ := withVersions(t)
		versions := refusing(stored.Noncurrent(), storetest.Delete, prefix, locked)
		r := mustErase(t, withOwnVersions{Store: stored, versions: versions}, ofUser(nil))
		if len(r.Problems) != 1 {
			t.Errorf("%s: got %+v, want the locked version named", prefix, r)
		}
		versions = failing(stored.Noncurrent(), storetest.Delete, prefix)
		_, err := tryErase(t, withOwnVersions{Store: stored, versions: versions}, ofUser(nil))
		expectStaged(t, err)
	}
}

func TestAnUnparsedVersionOfARecordIsKeptAndNamed(t *testing.T) {
	failures := new(storetest.Versioned)
	overwrite(t, failures, "aws/lambda/1", secret)
	archivetest.Must(t, failures.Delete(t.Context(), "aws/lambda/1"))
	versions := archivetest.Keys(t, failures.Noncurrent(), "")
	if r := mustErase(t, new(storetest.Memory), ofUser(failures)); len(r.Problems) != 1 {
		t.Errorf("got %+v, want the version named", r)
	}
	expectVersions(t, failures, versions...)
}

func TestAFailureObjectThatCannotBeWrittenAgainStays(t *testing.T) {
	gone := archivetest.Expiry(someDay, "a", theirs)
	kept := archivetest.Expiry(someDay, "b", others)
	for name, content := range map[string]string{
		"two batches":  failure(1, gone) + failure(2, kept),
		"a broken end": failure(1, gone) + `{"Records":[` + kept[:40],
	} {
		failures := failuresOf(t, content)
		before := texts(t, failures)
		r := mustErase(t, new(storetest.Memory), ofUser(failures))
		if len(r.Problems) != 1 || texts(t, failures) != before {
			t.Errorf("%s: got %+v, and left %s", name, r, texts(t, failures))
		}
	}
}

func TestRecordsThatAreNotErasedStay(t *testing.T) {
	kept := archivetest.Expiry(someDay+10, "a", others)
	untested := archivetest.Removal(someDay, `"Keys":{"id":{"S":"no-image"}}`)
	for _, record := range []string{kept, untested, strings.Replace(kept, "REMOVE", "MODIFY", 1)} {
		failures := failuresOf(t, failure(2, archivetest.Expiry(someDay, "b", theirs), record))
		r := mustErase(t, new(storetest.Memory), ofUser(failures))
		if r.FailureRecords != 1 || !strings.Contains(texts(t, failures), record) {
			t.Errorf("got %+v, and left %s, want %s", r, texts(t, failures), record)
		}
	}
}

func TestAPreviewWritesAndDeletesNothing(t *testing.T) {
	stored, failures := everywhere(t)
	mustErase(t, stored, ofKeys(failures, "nobody"))
	deliver(t, stored, archivetest.Expiry(someDay, "unchecked", others))
	before := texts(t, stored, failures)
	files := archivetest.Keys(t, stored, format.DataPrefix)
	preview := ofUser(failures)
	preview.Preview = true
	mustErase(t, stored, preview)
	expectKeys(t, stored, format.DataPrefix, files)
	if after := texts(t, stored, failures); after != before {
		t.Errorf("the preview changed\n%s\nto\n%s", before, after)
	}
}

func TestNothingIsDeletedBeforeItsTombstoneIsStored(t *testing.T) {
	for prefix, record := range map[string]string{
		format.DataPrefix:       archivetest.Expiry(someDay, "a", theirs),
		format.QuarantinePrefix: archivetest.Expiry(someDay, "a", theirs, flaw),
	} {
		stored := new(storetest.Memory)
		deliver(t, stored, record)
		before := archivetest.Keys(t, stored, prefix)
		_, err := tryErase(t, failing(stored, storetest.Create, format.TombstonePrefix), ofUser(nil))
		expectStaged(t, err)
		expectKeys(t, stored, prefix, before)
	}
}

func TestWhatCannotBeTestedForWantOfTheTombstonesIsNotVouchedFor(t *testing.T) {
	for name, record := range map[string]string{
		"a row":    archivetest.Expiry(someDay, "a", theirs),
		"a record": archivetest.Expiry(someDay, "a", theirs, flaw),
	} {
		t.Run(name, func(t *testing.T) {
			stored := new(storetest.Memory)
			archivetest.Must(t, archivetest.Deliver(t, stored, withoutUser, record))
			_, err := tryErase(t, failing(stored, storetest.List, format.TombstonePrefix), ofUser(nil))
			expectStaged(t, err)
		})
	}
}

func TestALaterTombstoneReachesACopyThatWasAlreadyChecked(t *testing.T) {
	gone := archivetest.Expiry(someDay, "a", theirs)
	mark := func(t *testing.T, in store.Store) { archivetest.PutMarker(t, in, ofUser(nil).Selector, moment) }
	for name, check := range map[string]func(*testing.T, store.Store){
		"by erase": func(t *testing.T, in store.Store) { mustErase(t, in, ofUser(nil)) },
		"by a sweep": func(t *testing.T, in store.Store) {
			mark(t, in)
			sweepData(t, in)
		},
		"by a merge": func(t *testing.T, in store.Store) {
			mark(t, in)
			_, err := compact.Run(t.Context(), archivetest.Open(t, in), compact.Options{})
			archivetest.Must(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			stored := new(storetest.Versioned)
			archivetest.Must(t, archivetest.Deliver(t, stored, withoutUser, gone))
			check(t, stored)
			archivetest.ExpectStored(t, stored, "a")
			sweepRecords(t, stored, failuresOf(t, failure(1, gone)))
			archivetest.ExpectShown(t, stored, nil)
			sweepData(t, stored)
			archivetest.ExpectStored(t, stored)
			expectKeys(t, stored.Noncurrent(), format.DataPrefix, nil)
		})
	}
}

func TestAnErasureSweepsItsOutputForOneThatOvertookIt(t *testing.T) {
	stored := new(storetest.Memory)
	deliver(t, stored, archivetest.Expiry(someDay, "a"), archivetest.Expiry(someDay, "b"),
		archivetest.Expiry(someDay, "c"))
	var once sync.Once
	overtaken := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
		if op == storetest.Create && strings.HasPrefix(key, format.DataPrefix) {
			once.Do(func() { mustErase(t, stored, ofKeys(nil, "b")) })
		}
		return nil
	}}
	mustErase(t, overtaken, ofKeys(nil, "a"))
	archivetest.ExpectStored(t, stored, "c")
}

func TestARowThatStaysCountsOnceWhenItsFileIsSplit(t *testing.T) {
	stored := new(storetest.Memory)
	noImage := archivetest.Removal(someDay, `"Keys":{"id":{"S":"c"}}`)
	deliver(t, stored, archivetest.Expiry(someDay, "a", theirs), archivetest.Expiry(someDay, "b", others), noImage)
	a := archivetest.Open(t, stored)
	a.Limits.TargetBytes = 0
	r, err := erase.Run(t.Context(), a, ofUser(nil))
	if err != nil || r.Untested != 1 || len(archivetest.Files(t, stored)) != 2 {
		t.Errorf("got %+v and %v", r, err)
	}
}

func TestAFileThatCannotBeDeletedDoesNotCountAsReplaced(t *testing.T) {
	stored := new(storetest.Memory)
	deliver(t, stored, archivetest.Expiry(someDay, "a", theirs), archivetest.Expiry(someDay, "b", others))
	r, err := tryErase(t, failing(stored, storetest.Delete, format.DataPrefix), ofUser(nil))
	expectStaged(t, err)
	if r.Rows != 0 {
		t.Errorf("got %+v", r)
	}
}

func TestASweepReadsAFailureObjectThatOnlySharesTheNameOfACheckedOne(t *testing.T) {
	match := failure(1, archivetest.Expiry(someDay, "a", theirs))
	stored := new(storetest.Memory)
	archivetest.PutMarker(t, stored, ofUser(nil).Selector, moment)
	first := store.Dir(t.TempDir())
	overwrite(t, first, "batch", strings.Replace(match, secret, "keep-them", 1))
	sweepRecords(t, stored, first)

	second := store.Dir(t.TempDir())
	overwrite(t, second, "batch", match)
	sweepRecords(t, stored, second)
	expectKeys(t, second, "", nil)

	overwrite(t, second, "batch", failure(1, archivetest.Expiry(someDay, "b", others)))
	sweepRecords(t, stored, second)
	overwrite(t, second, "batch", match)
	sweepRecords(t, stored, second)
	expectKeys(t, second, "", nil)
}

func TestASweepReadsRecordsAgainOnceTheKeysAreKnown(t *testing.T) {
	stored := new(storetest.Memory)
	misnamed := settings.Text{PartitionKey: "wrong"}
	archivetest.StoreSettings(t, stored, misnamed)
	record := archivetest.Removal(someDay, `"Keys":{"a":{"S":"1"},"b":{"S":"`+secret+`"}}`)
	archivetest.Must(t, archivetest.Deliver(t, stored, misnamed, record))
	archivetest.PutMarker(t, stored, archivetest.ByKeys(secret), moment)
	sweepRecords(t, stored, nil)
	archivetest.StoreSettings(t, stored, settings.Text{PartitionKey: "b"})
	if r := sweepRecords(t, stored, nil); r.QuarantineRecords != 1 {
		t.Errorf("got %+v, want the record erased", r)
	}
}

func TestPartialFilesGoOnlyWithAnErasure(t *testing.T) {
	preview := ofUser(nil)
	preview.Preview = true
	sweepFor := func(key string) func(*testing.T, store.Store) {
		return func(t *testing.T, in store.Store) {
			archivetest.PutMarker(t, in, archivetest.ByKeys(key), moment)
			sweepData(t, in)
		}
	}
	for name, c := range map[string]struct {
		do   func(*testing.T, store.Store)
		stay bool
	}{
		"an erasure":    {do: func(t *testing.T, in store.Store) { mustErase(t, in, ofKeys(nil, "nobody")) }},
		"a preview":     {do: func(t *testing.T, in store.Store) { mustErase(t, in, preview) }, stay: true},
		"a sweep":       {do: sweepFor("a")},
		"an idle sweep": {do: sweepFor("nobody"), stay: true},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			stored := store.Dir(root)
			deliver(t, stored, archivetest.Expiry(someDay, "a", theirs), archivetest.Expiry(someDay, "b", others, flaw))
			var partials []string
			for _, prefix := range []string{format.DataPrefix, format.QuarantinePrefix} {
				partial := filepath.Join(root, someDay.Folder(prefix), "."+strings.Repeat("A", 26)+".tmp")
				archivetest.Must(t, os.WriteFile(partial, []byte(secret), 0o600))
				partials = append(partials, partial)
			}
			c.do(t, stored)
			for _, partial := range partials {
				if _, err := os.Stat(partial); (err == nil) != c.stay {
					t.Errorf("%s: got %v, want it to stay: %t", partial, err, c.stay)
				}
			}
		})
	}
}
