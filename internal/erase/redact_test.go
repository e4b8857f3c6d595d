package erase_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

const note = `"note":{"S":"private"}`

func redacting(request erase.Request, names ...string) erase.Request {
	for _, name := range names {
		request.Redact = append(request.Redact, item.NewPath(name))
	}
	return request
}

// expectItems checks each row that a reader shows, as its item and what that lacks.
func expectItems(t *testing.T, in store.Store, want ...string) {
	t.Helper()
	var got []string
	archivetest.Must(t, archivetest.Open(t, in).Find(t.Context(), new(archive.Query), func(row *format.Row) error {
		got = append(got, string(row.Item)+strings.Join(slices.Sorted(slices.Values(row.Excluded)), ","))
		return nil
	}))
	if !slices.Equal(got, want) {
		t.Fatalf("a reader sees %q, want %q", got, want)
	}
}

// expectNowhere reads every object and every version of a bucket.
func expectNowhere(t *testing.T, in *storetest.Versioned, value string) {
	t.Helper()
	if text := texts(t, in, in.Noncurrent()); strings.Contains(text, value) {
		t.Errorf("%q is in\n%s", value, text)
	}
	a := archivetest.Open(t, in)
	for _, place := range []*archive.Archive{a, a.Versions()} {
		listing, err := place.List(t.Context(), format.Days{})
		archivetest.Must(t, err)
		for _, file := range listing.Files() {
			archivetest.Must(t, place.Visit(t.Context(), file, archive.ReadOptions{}, func(c *query.Candidate) error {
				if strings.Contains(string(c.Row.Item), value) {
					t.Errorf("%s has %s", file.Key(), c.Row.Item)
				}
				return nil
			}))
		}
	}
}

func newBucket(t *testing.T) *storetest.Versioned {
	stored := new(storetest.Versioned)
	archivetest.StoreSettings(t, stored, settings.Text{PartitionKey: "id"})
	return stored
}

func TestReadersApplyARedactionFromItsMarkerOn(t *testing.T) {
	stored := newBucket(t)
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{},
		archivetest.Expiry(someDay, "a", theirs, note), archivetest.Expiry(someDay, "b", others, note)))
	request := redacting(ofUser(nil), "user", "note")
	m, err := marker.New(nil, &request.Selector, archivetest.Open(t, stored).Manifest.Salt, request.Moment, "",
		request.Redact...)
	archivetest.Must(t, err)
	archivetest.Must(t, m.Put(t.Context(), stored))
	want := []string{`{"id":"a"}note,user`, `{"id":"b","user":"other","note":"private"}`}
	expectItems(t, stored, want...)
	rows, err := archivetest.Open(t, stored).Count(t.Context(), &archive.Query{Selector: request.Selector})
	if rows != 0 || err != nil {
		t.Errorf("a search by the redacted value finds %d rows, and %v", rows, err)
	}

	// A later erasure finds the value absent, though no sweep has come by.
	later := ofUser(nil)
	later.Moment = later.Moment.Add(time.Second)
	if got := mustErase(t, stored, later); got.Rows+got.Untested > 0 {
		t.Errorf("the later erasure gave %+v", got)
	}
	expectItems(t, stored, want...)
	expectNowhere(t, stored, secret)
}

func TestAnEarlierErasureSeesWhatIsRedactedLater(t *testing.T) {
	stored := newBucket(t)
	mustErase(t, stored, ofUser(nil))
	later := redacting(ofKeys(nil, "a", "b"), "user")
	later.Moment = later.Moment.Add(time.Second)
	mustErase(t, stored, later)
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{},
		archivetest.Expiry(someDay, "a", theirs), archivetest.Expiry(someDay, "b", others)))
	expectItems(t, stored, `{"id":"b"}user`)
}

func TestNoMergeBringsBackWhatIsRedacted(t *testing.T) {
	for _, first := range []string{"", "note"} { // with the note excluded, the first copy has nothing to take out
		for _, second := range []string{"", "user"} {
			stored, record := newBucket(t), archivetest.Expiry(someDay, "a", theirs, note)
			archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{ExcludeAttributes: first}, record))
			mustErase(t, stored, redacting(ofUser(nil), "note"))
			archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{ExcludeAttributes: second}, record))
			if shown := strings.Join(shownRows(t, stored), ""); strings.Contains(shown, "private") {
				t.Errorf("without %q and %q, a reader sees %s", first, second, shown)
			}
			archivetest.Must(t, compactAll(t, stored))
			expectItems(t, stored, `{"id":"a","user":"forget-me"}note`)
			expectNowhere(t, stored, "private")
		}
	}
}

func TestALateCopyIsRedactedByWhatAnotherShows(t *testing.T) {
	stored, record := newBucket(t), archivetest.Expiry(someDay, "a", theirs, note)
	mustErase(t, stored, redacting(ofUser(nil), "user", "note"))
	for _, excluded := range []string{"", "user"} {
		archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{ExcludeAttributes: excluded}, record))
	}
	archivetest.Must(t, compactAll(t, stored))
	expectItems(t, stored, `{"id":"a"}note,user`)
	expectNowhere(t, stored, "private")
}

func TestEveryFaultInARedactionIsMadeGood(t *testing.T) {
	storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
		stored := newBucket(t)
		archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{}, archivetest.Expiry(someDay, "a", theirs)))
		failures := failuresOf(t, failure(1, archivetest.Expiry(someDay, "b", theirs)))
		_, _ = tryErase(t, fault.Wrap(stored), redacting(ofUser(fault.Wrap(failures)), "user")) // it is meant to fail

		again := redacting(ofUser(failures), "user")
		again.Moment = again.Moment.Add(time.Second)
		if got := mustErase(t, stored, again); got.Untested > 0 || len(got.Problems) > 0 {
			t.Errorf("got %+v", got)
		}
		expectNowhere(t, stored, secret)
		archivetest.Must(t, newReplayer(t, stored).All(t.Context(), failures))
		expectItems(t, stored, `{"id":"a"}user`, `{"id":"b"}user`)
	})
}

func TestRedactedRecordsAreReplayedAsTheSameRows(t *testing.T) {
	stored, record := newBucket(t), archivetest.Expiry(someDay, "a", theirs, note)
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{}, record))
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{PartitionKey: "wrong"},
		archivetest.Expiry(someDay, "b", theirs, note)))
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{},
		archivetest.Expiry(someDay, "flawed", theirs, note, flaw)))
	update := `{"eventName":"MODIFY","dynamodb":{"Keys":{"id":{"S":"e"}},"OldImage":{` + note + `},"NewImage":{` +
		theirs + `}}}`
	failures := new(storetest.Versioned)
	content := failure(4, record, archivetest.Expiry(someDay, "c", theirs), archivetest.Expiry(someDay, "d", others),
		update)
	archivetest.Must(t, failures.Create(t.Context(), "aws/lambda/1", strings.NewReader(content)))

	got := mustErase(t, stored, redacting(ofUser(failures), "user", "note"))
	if got.Rows != 1 || got.QuarantineRecords != 2 || got.FailureRecords != 3 || got.Untested+got.Later > 0 ||
		len(got.Problems) > 0 {
		t.Errorf("got %+v", got)
	}
	for _, value := range []string{secret, "private"} {
		expectNowhere(t, stored, value)
		if text := texts(t, failures, failures.Noncurrent()); strings.Contains(text, value) {
			t.Errorf("%q is in\n%s", value, text)
		}
	}
	archivetest.Must(t, newReplayer(t, stored).All(t.Context(), failures))
	expectItems(t, stored,
		`{"id":"a"}note,user`, `{"id":"b"}note,user`, `{"id":"c"}user`, `{"id":"d","user":"other"}`)
}
