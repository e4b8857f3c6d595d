package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"testing"
	"testing/synctest"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

func TestACancelledCallerDoesNotFailThoseBatchedWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stored := newStore(t)
		proceed := make(chan struct{})
		l := ledger.Open(storetest.Hooked{Store: stored, Before: func(storetest.Op, string) error {
			<-proceed
			return nil
		}})
		cancelled, cancel := context.WithCancel(t.Context())
		errs := make([]error, 4)
		var running sync.WaitGroup
		// The second caller is next to write, for itself and the last two.
		for i, ctx := range []context.Context{t.Context(), cancelled, t.Context(), t.Context()} {
			running.Go(func() {
				errs[i] = l.Update(ctx, someDay, func(record *ledger.Day) error {
					return record.Replace(nil, []ledger.File{fileOf(someDay, i)})
				})
			})
			synctest.Wait()
		}
		cancel()
		close(proceed)
		running.Wait()
		files := recordOf(t, stored).Files
		if errors.Join(errs[0], errs[2], errs[3]) != nil || !errors.Is(errs[1], context.Canceled) || len(files) != 3 {
			t.Errorf("got %v, and %d files", errs, len(files))
		}
	})
}

func TestADamagedPartIsKnownBeforeAWrite(t *testing.T) {
	stored := newStore(t)
	merge(t, stored, fileOf(someDay, 1))
	put(t, stored, ledger.PartKey(someDay), "junk")
	l := ledger.Open(stored)
	_, err := l.Read(t.Context(), format.Days{})
	archivetest.Must(t, err)
	foreseen, isProblem := errors.AsType[*store.Problem](l.Writable(someDay + 1))
	err = l.Update(t.Context(), someDay+1, func(*ledger.Day) error { return nil })
	if !isProblem || err == nil || foreseen.Error() != err.Error() || l.Writable(someDay+40) != nil {
		t.Fatalf("Writable gives %v, and Update %v", foreseen, err)
	}
	_, err = l.CatchUp(t.Context(), []store.Store{stored.Noncurrent()}, []format.Day{someDay})
	archivetest.Must(t, err)
	archivetest.Must(t, l.Writable(someDay))
}

func TestARecordWithoutACopyStaysLost(t *testing.T) {
	stored := newStore(t)
	yesterday := stored.Memory.Clone()
	merge(t, stored, fileOf(someDay, 1))
	archivetest.Must(t, stored.Delete(t.Context(), ledger.PartKey(someDay)))
	changed, err := ledger.Open(stored).CatchUp(t.Context(), []store.Store{yesterday}, []format.Day{someDay})
	archivetest.Must(t, err)
	if len(changed) > 0 || !recordOf(t, stored).Lost {
		t.Errorf("%v changed, to %+v", changed, recordOf(t, stored))
	}
}

func TestALostRecordGetsItsFilesBackAndNeverClaimsToBeLossless(t *testing.T) {
	stored := newStore(t)
	first, second := fileOf(someDay, 1), fileOf(someDay, 2)
	merge(t, stored, first)
	merge(t, stored, second, first.Name)
	if !recordOf(t, stored).Lossless {
		t.Fatal("a plain merge is not lossless")
	}
	archivetest.Must(t, stored.Delete(t.Context(), keysOf(t, stored)...))
	_, err := ledger.Open(stored).CatchUp(t.Context(), []store.Store{stored.Noncurrent()}, nil)
	archivetest.Must(t, err)
	record := recordOf(t, stored)
	_, listed := record.File(second.Name)
	if !listed || len(record.Files) != 1 || !record.IsRetired(first.Name) || record.Lost || record.Lossless {
		t.Errorf("got %+v", record)
	}
}

func TestCatchUpRevivesNothingThatAnEarlierReleaseTookBack(t *testing.T) {
	stored := newStore(t)
	name := fileOf(someDay, 1).Name
	file := func(added int) string { return fmt.Sprintf(`{"name":%q,"added":%d}`, name, added) }
	const expiry = `"retention":{"at":"2026-01-01T00:00:00Z","done":true`
	loss := `"losses":[{"file":` + file(3) + `,"accepted":"2026-01-02T00:00:00Z"}]`
	for i, record := range []string{
		`"files":[` + file(1) + `]`,
		expiry + `,"files":[` + file(1) + `],"quarantine":["quarantine/a.json"]}`,
		expiry + `},"files":[` + file(3) + `]`,
		expiry + `},` + loss,
		expiry + `},` + loss + `,"files":[` + file(5) + `]`,
	} {
		part := fmt.Sprintf(`{"format":2,"revision":%d,"days":{"%v":{%s}}}`, i+1, someDay, record)
		put(t, stored, ledger.PartKey(someDay), part)
		sources := []store.Store{stored.Noncurrent()}
		changed, err := ledger.Open(stored).CatchUp(t.Context(), sources, []format.Day{someDay})
		archivetest.Must(t, err)
		if len(changed) > 0 {
			t.Fatalf("%s has become %s", part, contentsOf(t, stored)[ledger.PartKey(someDay)])
		}
	}
	if recordOf(t, stored).LossAccepted(name) {
		t.Error("the loss of a file that has returned still stands")
	}
}

func TestARecordBegunWithoutARootComesBackAfterASecondLoss(t *testing.T) {
	for _, keys := range [][]string{{ledger.PartKey(someDay)}, {ledger.PartKey(someDay), format.LedgerRootKey}} {
		stored := newStore(t)
		putBack(t, stored, nil)
		merge(t, stored, fileOf(someDay, 1))
		archivetest.Must(t, stored.Delete(t.Context(), keys...))
		snapshot, err := ledger.Open(stored).Read(t.Context(), format.Days{})
		archivetest.Must(t, err)
		catchUp(t, stored, snapshot.SortedDays()...)
		if record := recordOf(t, stored); record.Lost || len(record.Files) != 1 {
			t.Errorf("without %v, got %+v", keys, record)
		}
	}
}

func TestADayWithoutARecordGetsItsImportsBack(t *testing.T) {
	for _, standings := range []map[ledger.CopyID]ledger.Standing{{}, {{1}: {Exported: 5}}} {
		stored := newStore(t)
		older := contentsOf(t, stored)
		rulings := ledger.Rulings{}
		for id, standing := range standings {
			rulings.Note(someDay, id, standing)
		}
		l := ledger.Open(stored)
		archivetest.Must(t, l.RecordRulings(t.Context(), someDay, rulings))
		putBack(t, stored, older)
		catchUp(t, stored)
		days, err := l.ImportedDays(t.Context())
		archivetest.Must(t, err)
		got, err := l.Standings(t.Context(), someDay)
		archivetest.Must(t, err)
		if len(days) != 1 || !maps.Equal(got, standings) {
			t.Errorf("%v have imports, with the standings %v, want %v", days, got, standings)
		}
	}
}

func TestASlowReadDoesNotReplaceANewerDayInTheCache(t *testing.T) {
	stored := newStore(t)
	merge(t, stored, fileOf(someDay, 1))
	var duringRead func()
	l := ledger.Open(storetest.Hooked{Store: stored, After: func(_ storetest.Op, key string) error {
		if run := duringRead; run != nil && key == ledger.PartKey(someDay) {
			duringRead = nil
			run()
		}
		return nil
	}})
	expectAfterRead := func(files int) {
		t.Helper()
		_, err := l.ReadDay(t.Context(), someDay)
		archivetest.Must(t, err)
		if got := len(l.Cached(someDay).Files); got != files {
			t.Errorf("the cache has %d files, want %d", got, files)
		}
	}
	var older map[string]string
	for n := 2; n <= 3; n++ {
		older = contentsOf(t, stored)
		duringRead = func() {
			archivetest.Must(t, l.Update(t.Context(), someDay, func(record *ledger.Day) error {
				return record.Replace(nil, []ledger.File{fileOf(someDay, n)})
			}))
		}
		expectAfterRead(n)
	}
	putBack(t, stored, older)
	expectAfterRead(2)
	putBack(t, stored, nil)
	expectAfterRead(0)
}
