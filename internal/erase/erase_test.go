package erase_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/load"
	"ttlarchive/internal/load/replay"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// The person who is to be forgotten, another, and what sends a record to quarantine.
const (
	secret = "forget-me"
	theirs = `"user":{"S":"` + secret + `"}`
	others = `"user":{"S":"other"}`
	flaw   = `"n":{"N":"x"}`
)

const someDay format.Day = 20_000

func ofUser(failures store.Store) erase.Request {
	e := erase.Request{Moment: (someDay + 9).Start(), Failures: failures}
	e.Selector.Where(query.Field{Of: query.OfAttribute, Path: item.NewPath("user")}, secret)
	return e
}

func ofKeys(failures store.Store, keys ...string) erase.Request {
	return erase.Request{Selector: archivetest.ByKeys(keys...), Moment: (someDay + 9).Start(), Failures: failures}
}

func tryErase(t *testing.T, in store.Store, request erase.Request) (erase.Receipt, error) {
	a, err := archive.Open(t.Context(), in)
	if err != nil {
		return erase.Receipt{}, err
	}
	return erase.Run(t.Context(), a, request)
}

func mustErase(t *testing.T, in store.Store, request erase.Request) erase.Receipt {
	t.Helper()
	receipt, err := tryErase(t, in, request)
	archivetest.Must(t, err)
	return receipt
}

func compactAll(t *testing.T, in store.Store) error {
	a, err := archive.Open(t.Context(), in)
	if err != nil {
		return err
	}
	_, err = maintain.Compact(t.Context(), a, compact.Options{})
	return err
}

func newReplayer(t *testing.T, into store.Store) *replay.Replayer {
	t.Helper()
	r, err := replay.New(t.Context(), archivetest.Open(t, into), replay.Options{})
	archivetest.Must(t, err)
	return r
}

// failure is a failure object for a batch of this size, with these records.
func failure(size int, records ...string) string {
	return fmt.Sprintf(`{"DDBStreamBatchInfo":{"batchSize":%d},"payload":%q}`, size,
		`{"Records":[`+strings.Join(records, ",")+`]}`)
}

func failuresOf(t *testing.T, objects ...string) store.Store {
	s := new(storetest.Memory)
	for i, content := range objects {
		archivetest.Must(t, s.Create(t.Context(), fmt.Sprint("aws/", i), strings.NewReader(content)))
	}
	return s
}

// texts returns the name and content of all that is no data file.
func texts(t *testing.T, stores ...store.Store) string {
	t.Helper()
	var all []byte
	for _, s := range stores {
		for _, key := range archivetest.Keys(t, s, "") {
			content, _, err := s.Get(t.Context(), key)
			if archivetest.Must(t, err); !strings.HasPrefix(key, format.DataPrefix) {
				all = fmt.Appendf(all, "%s\n%s\n", key, content)
			}
		}
	}
	return string(all)
}

func runMaintainer(t *testing.T, stored, failures store.Store) error {
	healthy := func(context.Context) (string, error) { return "", nil }
	m := &maintain.Maintainer{Archive: stored, Failures: failures, CheckStream: healthy}
	_, err := m.Run(t.Context())
	return err
}

func shownRows(t *testing.T, in store.Store) (lines []string) {
	t.Helper()
	archivetest.Must(t, archivetest.Open(t, in).Find(t.Context(), new(archive.Query), func(row *format.Row) error {
		archivetest.Must(t, row.Rederive(new(item.Item)))
		lines = append(lines, string(row.AppendJSON(nil, row.Layout.Columns)))
		return nil
	}))
	return lines
}

func TestEraseRewritesOnlyFilesWithAMatch(t *testing.T) {
	stored, typed := new(storetest.Memory), settings.Text{Columns: "user:string"}
	archivetest.Must(t, archivetest.Deliver(t, stored, typed, archivetest.Expiry(someDay, "clean", others),
		archivetest.Expiry(someDay+1, "next day", others)))
	untouched := archivetest.Keys(t, stored, format.DataPrefix)
	archivetest.Must(t, archivetest.Deliver(t, stored, typed, archivetest.Expiry(someDay, "a", theirs),
		archivetest.Expiry(someDay, "b", others, `"set":{"NS":["1.50"]}`),
		archivetest.Expiry(someDay+2, "alone", theirs), archivetest.Expiry(someDay+10, "ahead", theirs)))
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{ExcludeAttributes: "user"},
		archivetest.Expiry(someDay+3, "untested", theirs)))
	rows, keys := shownRows(t, stored), archivetest.Keys(t, stored, "")

	e := ofUser(nil)
	e.Preview = true
	want := erase.Receipt{
		Preview:  true,
		Moment:   e.Moment,
		Rows:     3,
		Files:    3,
		Untested: 1,
		Found:    []erase.Found{{Place: query.Place{Paths: []string{"user"}}, Rows: 3}},
		Problems: []*store.Problem{},
	}
	got := mustErase(t, stored, e)
	if !reflect.DeepEqual(got, want) || !slices.Equal(archivetest.Keys(t, stored, ""), keys) {
		t.Errorf("the preview gave %+v, want %+v and no change", got, want)
	}
	got = mustErase(t, stored, ofUser(nil))
	want.Found = nil
	if want.Preview, want.Marker = false, stored.URL(archivetest.Keys(t, stored,
		format.ErasurePrefix)[0]); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	archivetest.ExpectStored(t, stored, "b", "clean", "next day", "untested")
	if after := shownRows(t, stored); !slices.Equal(after, slices.Concat(rows[1:4], rows[5:6])) {
		t.Errorf("the rows were\n%s\nand are\n%s", strings.Join(rows, "\n"), strings.Join(after, "\n"))
	}
	now := archivetest.Keys(t, stored, "")
	if !slices.Contains(now, untouched[0]) || !slices.Contains(now, untouched[1]) {
		t.Errorf("the files are %q, want %q among them", now, untouched)
	}
	if text := texts(t, stored); strings.Contains(text, secret) {
		t.Errorf("the value is in the clear in\n%s", text)
	}
}

func TestEraseNamesWhatItDidNotLookInto(t *testing.T) {
	stored, folder := new(storetest.Memory), someDay.Folder(format.DataPrefix)
	keys := []string{
		folder + "copy.parquet",
		folder + "g000000-" + strings.Repeat("0", 32) + ".parquet",
		someDay.Folder(format.QuarantinePrefix) + "x.json",
	}
	for _, key := range keys {
		archivetest.Must(t, stored.Create(t.Context(), key, strings.NewReader(secret)))
	}
	got := fmt.Sprint(mustErase(t, stored, ofUser(nil)).Problems)
	for _, key := range keys {
		if !strings.Contains(got, key) || strings.Contains(got, secret) ||
			!slices.Contains(archivetest.Keys(t, stored, ""), key) {
			t.Errorf("the problems are %s, want %s named and kept", got, key)
		}
	}
}

func TestEraseSweepsFailureObjects(t *testing.T) {
	gone, kept := archivetest.Expiry(someDay, "a", theirs), archivetest.Expiry(someDay, "b", others)
	viaKinesis := func(record string) string {
		return `{"kinesis":{"data":"` + base64.StdEncoding.EncodeToString([]byte(record)) + `"}}`
	}
	binary := viaKinesis(archivetest.Expiry(someDay, "b", `"raw":{"B":"QVFJRA=="}`))
	cut := strings.TrimSuffix(failure(2, gone, kept), `}]}"}`) + `"}`
	replayed := func(failures store.Store) (rows []string, stuck int) {
		to := new(storetest.Memory)
		r := newReplayer(t, to)
		archivetest.Must(t, r.Failures(t.Context(), failures))
		return shownRows(t, to), len(r.Report().Stuck)
	}
	for name, c := range map[string]struct {
		object   string
		actsLike []string
		erased   int64
		untested int64
		problems int
	}{
		"whole":           {failure(2, gone, kept), []string{failure(1, kept)}, 1, 0, 0},
		"nothing left":    {failure(1, gone), nil, 1, 0, 0},
		"no match":        {failure(1, kept), []string{failure(1, kept)}, 0, 0, 0},
		"short":           {failure(3, gone, kept), []string{failure(2, kept)}, 1, 0, 0},
		"short and empty": {failure(2, gone), []string{failure(1)}, 1, 0, 0},
		"damaged records": {failure(3, archivetest.Expiry(someDay, "a", theirs, flaw), `"junk"`, kept),
			[]string{failure(1, kept)}, 1, 1, 0},
		"an update": {failure(2, strings.Replace(gone, "REMOVE", "MODIFY", 1), kept), []string{failure(1, kept)},
			1, 0, 0},
		"an insert": {failure(2, strings.NewReplacer("REMOVE", "INSERT", "OldImage", "NewImage").Replace(gone),
			kept), []string{failure(1, kept)}, 1, 0, 0},
		"from Kinesis": {failure(2, viaKinesis(gone), binary), []string{failure(1, binary)}, 1, 0, 0},
		"cut":          {cut, []string{cut}, 0, 0, 1},
	} {
		failures := failuresOf(t, c.object)
		r := mustErase(t, new(storetest.Memory), ofUser(failures))
		left := strings.Contains(texts(t, failures), secret)
		if r.FailureRecords != c.erased || r.Untested != c.untested || len(r.Problems) != c.problems ||
			left != (c.problems > 0) {
			t.Errorf("%s: got %+v, and left %s", name, r, texts(t, failures))
		}
		rows, stuck := replayed(failures)
		wantRows, wantStuck := replayed(failuresOf(t, c.actsLike...))
		if !slices.Equal(rows, wantRows) || stuck != wantStuck {
			t.Errorf("%s: a replay gives %q with %d stuck, want %q with %d", name, rows, stuck, wantRows, wantStuck)
		}
	}
}

func TestEraseDoesNotVouchForKeysThatItGuessed(t *testing.T) {
	stored, misnamed := new(storetest.Memory), settings.Text{PartitionKey: "wrong"}
	archivetest.StoreSettings(t, stored, misnamed)
	archivetest.Must(t, archivetest.Deliver(t, stored, misnamed,
		archivetest.Removal(someDay, `"Keys":{"a":{"S":"1"},"b":{"S":"`+secret+`"}}`),
		archivetest.Removal(someDay, `"Keys":{"a":{"S":"2"},"b":{"S":"3"}}`)))
	if r := mustErase(t, stored, ofKeys(nil, secret)); r.Untested != 1 || r.QuarantineRecords != 0 {
		t.Errorf("got %+v, want one record untested", r)
	}
}

// everywhere has the person in tidy data, in new data, in quarantine and in the failure bucket.
func everywhere(t *testing.T) (stored, failures store.Store) {
	stored = new(storetest.Memory)
	archivetest.StoreSettings(t, stored, settings.Text{})
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{}, archivetest.Expiry(someDay, "a", theirs),
		archivetest.Expiry(someDay, "tidy", others)))
	err := compactAll(t, stored)
	archivetest.Must(t, err)
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{}, archivetest.Expiry(someDay+1, "b", theirs),
		archivetest.Expiry(someDay+1, "fresh", others), archivetest.Expiry(someDay, "c", theirs, flaw),
		archivetest.Expiry(someDay, "flawed", others, flaw)))
	return stored, failuresOf(t, failure(2, archivetest.Expiry(someDay+2, "d", theirs),
		archivetest.Expiry(someDay+2, "failed", others)))
}

func expectForgotten(t *testing.T, stored, failures store.Store) {
	t.Helper()
	archivetest.Must(t, runMaintainer(t, stored, failures))
	archivetest.ExpectStored(t, stored, "tidy", "fresh", "failed")
	if text := texts(t, stored, failures); strings.Contains(text, secret) || !strings.Contains(text, "flawed") {
		t.Errorf("want the one quarantined record gone and the other kept, in\n%s", text)
	}
}

func TestErasedRowsDoNotReturn(t *testing.T) {
	stored, failures := everywhere(t)
	r := mustErase(t, stored, ofUser(nil))
	if r.Rows != 2 || r.QuarantineRecords != 1 || r.QuarantineObjects != 1 ||
		strings.Contains(texts(t, stored), secret) {
		t.Errorf("got %+v, and left %s", r, texts(t, stored))
	}
	intake, err := load.NewIntake(t.Context(), archivetest.Open(t, stored), nil)
	archivetest.Must(t, err)
	summary, err := intake.Ingester().Batch(t.Context(),
		[]byte(archivetest.Expiry(someDay, "a", theirs)+archivetest.Expiry(someDay, "c", theirs,
			flaw)))
	replayer := newReplayer(t, stored)
	err = errors.Join(err, replayer.Failures(t.Context(), failures))
	if err != nil || summary.Skipped.Erased != 2 || replayer.Report().Skipped.Erased != 1 {
		t.Errorf("ingest gave %v, and replay %v: %v", summary, replayer.Report(), err)
	}
	archivetest.ExpectStored(t, stored, "tidy", "fresh", "failed")

	// The function knows nothing of markers.
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{}, archivetest.Expiry(someDay, "late", theirs),
		archivetest.Expiry(someDay, "c", theirs, flaw)))
	archivetest.ExpectShown(t, stored, []string{"tidy", "fresh", "failed"})
	expectForgotten(t, stored, failures)
}

func TestCompactionSweepsTheOutputThatAnErasureMissed(t *testing.T) {
	stored := new(storetest.Memory)
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{}, archivetest.Expiry(someDay, "a", theirs),
		archivetest.Expiry(someDay, "b", others)))
	var once sync.Once
	err := compactAll(t, storetest.Hooked{Store: stored, Before: func(op storetest.Op, _ string) error {
		if op == storetest.Create { // it has read its input, and not yet stored its output
			once.Do(func() { mustErase(t, stored, ofUser(nil)) })
		}
		return nil
	}})
	archivetest.Must(t, err)
	archivetest.ExpectStored(t, stored, "b")
}

func TestEveryFaultInAnErasureIsMadeGood(t *testing.T) {
	storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
		stored, failures := everywhere(t)
		// The look for the path, which comes before any write, needs only one of its reads.
		struckBeforeWriting := sync.OnceValue(fault.Struck)
		watched := storetest.Hooked{Store: stored, Before: func(op storetest.Op, _ string) error {
			if op == storetest.Create {
				struckBeforeWriting()
			}
			return nil
		}}
		_, err := tryErase(t, fault.Wrap(watched), ofUser(fault.Wrap(failures)))
		if (err != nil) != fault.Struck() && (err != nil || !struckBeforeWriting()) {
			t.Errorf("got %v, though struck is %t", err, fault.Struck())
		}
		if archivetest.Keys(t, stored, format.ErasurePrefix) == nil { // it never began
			mustErase(t, stored, ofUser(failures))
		}
		archivetest.ExpectShown(t, stored, []string{"tidy", "fresh"})
		expectForgotten(t, stored, failures)
	})
}

func TestEveryFaultInFinishingAnErasureIsMadeGood(t *testing.T) {
	if testing.Short() {
		t.Skip("make model runs it")
	}
	storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
		stored, failures := everywhere(t)
		err := compactAll(t, stored) // so that only the marker gives it work
		archivetest.Must(t, err)
		e := ofUser(nil)
		archivetest.PutMarker(t, stored, e.Selector, e.Moment)
		// Alone, compaction has no earlier job to read the markers for it.
		err = compactAll(t, fault.Wrap(stored))
		err = errors.Join(err, runMaintainer(t, fault.Wrap(stored), fault.Wrap(failures)))
		if err != nil && !errors.Is(err, storetest.ErrStaged) {
			t.Error(err)
		}
		expectForgotten(t, stored, failures)
	})
}
