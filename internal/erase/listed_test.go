package erase_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query/partiql"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

const startsLikeTheirs = "begins_with(user, 'forget-')"

func byFilter(t *testing.T, failures store.Store, filter string) erase.Request {
	condition, err := partiql.Parse(filter)
	archivetest.Must(t, err)
	request := erase.Request{Moment: moment, Failures: failures}
	request.Selector.Filter(condition)
	return request
}

func TestAFilterErasesWhatMatchesNowAndStopsNothingElse(t *testing.T) {
	stored, failures := everywhere(t)
	r := mustErase(t, stored, byFilter(t, failures, startsLikeTheirs)) // the damaged record of another is untested
	if r.Rows != 2 || r.QuarantineRecords != 1 || r.FailureRecords != 1 || r.Untested != 1 || !r.Listed {
		t.Errorf("got %+v", r)
	}
	expectFinished(t, stored, true)
	expectForgotten(t, stored, failures)
	if text := texts(t, stored); strings.Contains(text, "forget-") {
		t.Errorf("the filter is in the clear in\n%s", text)
	}

	deliver(t, stored, archivetest.Expiry(someDay, "a", theirs), archivetest.Expiry(someDay, "new", theirs))
	archivetest.ExpectShown(t, stored, []string{"new", "tidy", "fresh", "failed"})
	archivetest.Must(t, runMaintainer(t, stored, failures))
	archivetest.ExpectStored(t, stored, "new", "tidy", "fresh", "failed")
}

func TestAFilterTakesOnlyTheMatchingWritesOfAKey(t *testing.T) {
	write := func(sequence, user string) string {
		return `{"eventName":"MODIFY","dynamodb":{"ApproximateCreationDateTime":1728000000,"SequenceNumber":"` +
			sequence + `","Keys":{"id":{"S":"a"}},"NewImage":{` + user + `}}}`
	}
	failures := failuresOf(t, failure(2, write("1", theirs), write("2", others)))
	r := mustErase(t, new(storetest.Memory), byFilter(t, failures, startsLikeTheirs))
	if text := texts(t, failures); r.FailureRecords != 1 || strings.Contains(text, secret) ||
		!strings.Contains(text, "other") {
		t.Errorf("got %+v, and left %s", r, text)
	}
}

func TestAFilterReachesWhatOnlyAVersionHolds(t *testing.T) {
	stored := new(storetest.Versioned)
	deliver(t, stored, archivetest.Expiry(someDay, "a", theirs))
	deliver(t, stored, archivetest.Expiry(someDay, "c", theirs, flaw))
	for _, prefix := range []string{format.DataPrefix, format.QuarantinePrefix} {
		archivetest.Must(t, stored.Delete(t.Context(), archivetest.Keys(t, stored, prefix)...))
	}
	r := mustErase(t, stored, byFilter(t, nil, startsLikeTheirs))
	left := archivetest.Keys(t, stored.Noncurrent(), format.DataPrefix)
	if r.Versions != 2 || left != nil || strings.Contains(texts(t, stored.Noncurrent()), secret) {
		t.Errorf("got %+v, and left %q", r, left)
	}
}

func TestAFilterTakesThinnerCopiesAndCountsOnlyTheRowsThatStayUntested(t *testing.T) {
	stored := new(storetest.Memory)
	deliver(t, stored, archivetest.Expiry(someDay, "a", theirs))
	archivetest.Must(t, archivetest.Deliver(t, stored, withoutUser,
		archivetest.Expiry(someDay, "a", theirs), archivetest.Expiry(someDay+1, "unknown", theirs)))
	if r := mustErase(t, stored, byFilter(t, nil, startsLikeTheirs)); r.Rows != 2 || r.Untested != 1 {
		t.Errorf("got %+v", r)
	}
	archivetest.ExpectStored(t, stored, "unknown")
}

func TestAFilterErasesNothingWhileAnObjectCannotBeRead(t *testing.T) {
	for _, key := range []string{
		someDay.Folder(format.DataPrefix) + "g000000-" + strings.Repeat("0", 32) + ".parquet",
		someDay.Folder(format.QuarantinePrefix) + "x.json",
	} {
		stored, _ := everywhere(t)
		archivetest.Must(t, stored.Create(t.Context(), key, strings.NewReader("junk")))
		_, err := tryErase(t, stored, byFilter(t, nil, startsLikeTheirs))
		if !errors.Is(err, erase.ErrUnlistable) || !strings.Contains(err.Error(), key) {
			t.Fatalf("got %v, want %s named", err, key)
		}
		expectKeys(t, stored, format.ErasurePrefix, nil)
		expectKeys(t, stored, format.TombstonePrefix, nil)

		archivetest.Must(t, stored.Delete(t.Context(), key))
		mustErase(t, stored, byFilter(t, nil, startsLikeTheirs))
		archivetest.ExpectStored(t, stored, "tidy", "fresh")
	}
}

func TestOnlyTheSameFilterResumesAndItTakesWhatHasArrivedSince(t *testing.T) {
	stored, _ := everywhere(t)
	_, err := tryErase(t, failing(stored, storetest.Create, format.DataPrefix), byFilter(t, nil, startsLikeTheirs))
	expectStaged(t, err)
	deliver(t, stored, archivetest.Expiry(someDay+3, "since", theirs))

	again := byFilter(t, nil, startsLikeTheirs)
	again.Moment = moment.Add(time.Second)
	if r := mustErase(t, stored, byFilter(t, nil, "user = 'nobody'")); r.Resumed || r.Rows != 0 {
		t.Errorf("another filter gave %+v", r)
	}
	if r := mustErase(t, stored, again); !r.Resumed || r.Rows != 1 {
		t.Errorf("the same filter gave %+v", r)
	}
	archivetest.ExpectStored(t, stored, "tidy", "fresh")
}

func TestARedactionByFilterKeepsItsRowsAndReachesTheirLaterCopies(t *testing.T) {
	stored := new(storetest.Memory)
	deliver(t, stored, archivetest.Expiry(someDay, "a", theirs), archivetest.Expiry(someDay, "b", others))
	request := byFilter(t, nil, startsLikeTheirs)
	request.Redact = []item.Path{item.NewPath("user")}
	if r := mustErase(t, stored, request); r.Rows != 1 || r.Untested != 0 {
		t.Errorf("got %+v", r)
	}
	deliver(t, stored, archivetest.Expiry(someDay, "a", theirs))
	archivetest.Must(t, compactAll(t, stored))
	archivetest.ExpectStored(t, stored, "a", "b")
	if rows := shownRows(t, stored); strings.Contains(rows[0], secret) || !strings.Contains(rows[1], "other") {
		t.Errorf("the rows are %q", rows)
	}
}

func TestEveryFaultInAnErasureByFilterIsMadeGood(t *testing.T) {
	if testing.Short() {
		t.Skip("make model runs it")
	}
	storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
		stored, failures := everywhere(t)
		_, err := tryErase(t, fault.Wrap(stored), byFilter(t, fault.Wrap(failures), startsLikeTheirs))
		if err != nil && !fault.Struck() {
			t.Error(err)
		}
		if archivetest.Keys(t, stored, format.ErasurePrefix) == nil { // it never began
			archivetest.ExpectShown(t, stored, []string{"a", "tidy", "b", "fresh"})
			mustErase(t, stored, byFilter(t, failures, startsLikeTheirs))
		}
		archivetest.ExpectShown(t, stored, []string{"tidy", "fresh"})
		expectForgotten(t, stored, failures)
		expectFinished(t, stored, true)
	})
}
