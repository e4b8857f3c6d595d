package check

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/smithy-go/encoding/cbor"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// A lookedAt is an archive with five merged rows on a day that has settled.
type lookedAt struct {
	t       *testing.T
	store   store.Store
	day     format.Day
	keys    []string
	deleted int // DynamoDB's count of that day
}

func newLookedAt(t *testing.T) *lookedAt {
	l := &lookedAt{t: t, store: new(storetest.Memory), day: format.Today(time.Now()) - 4, deleted: 5}
	_, err := archive.UpdateManifest(t.Context(), l.store, func(m *archive.Manifest) error {
		m.Settings = settings.Text{PartitionKey: "PK", TTLAttribute: "ttl"}
		m.Cover(l.day)
		return nil
	})
	archivetest.Must(t, err)
	l.keys = archivetest.Feed(t, l.store, l.day, 0, 5)
	l.merge()
	return l
}

func (l *lookedAt) merge() {
	_, err := compact.Run(l.t.Context(), archivetest.Open(l.t, l.store), compact.Options{})
	archivetest.Must(l.t, err)
}

// expect checks the stack, and wants findings in just these lines.
func (l *lookedAt) expect(findings ...string) *Report {
	l.t.Helper()
	metric := cbor.Map{"MetricDataResults": cbor.List{cbor.Map{
		"StatusCode": cbor.String("Complete"),
		"Timestamps": cbor.List{&cbor.Tag{ID: 1, Value: cbor.Float64(l.day.Start().Unix())}},
		"Values":     cbor.List{cbor.Float64(l.deleted)},
	}}}
	r := checker(l.t, replies{"GetMetricData": string(cbor.Encode(metric))}).Stack(l.t.Context(), Stack{
		Table: "Orders", MappingID: "m1", Function: "f", Archive: l.store, Failures: new(storetest.Memory),
	})
	var got []string
	for _, line := range r.Lines {
		if line.Status == Finding || line.Status == Unknown {
			got = append(got, line.Check)
		}
	}
	if !slices.Equal(got, findings) || (r.Verdict == OK) != (findings == nil) {
		l.t.Fatalf("want findings in %q, got %s and\n%v", findings, r.Verdict, r)
	}
	return r
}

func TestASoundArchive(t *testing.T) {
	r := newLookedAt(t).expect()
	t.Log(r)
	const want = `"alarms_on":[],"missing_files":0,"short_days":[],"quarantined_records":0,"unfinished_erasures":0}`
	if got, err := json.Marshal(r); err != nil || !strings.Contains(string(got), want) {
		t.Errorf("got %s and %v", got, err)
	}
}

func TestTheNewestRowIsFoundMergedOrNot(t *testing.T) {
	l := newLookedAt(t)
	want := (l.day + 3).Start().Add(90 * time.Minute)
	for _, at := range []time.Time{want, want.Add(-time.Minute), want.AddDate(1, 0, 0)} {
		rows := archivetest.NumberedRows(format.Today(at), 0, 1)
		rows[0].DeletedAt = item.TimeOf(at)
		archivetest.StoreRows(t, l.store, rows)
	}
	for range 2 {
		if got := l.expect().State.NewestRow; got == nil || !got.Equal(want) {
			t.Errorf("got %v, want %v", got, want)
		}
		l.merge()
	}
}

func TestADayWhoseFilesAreDeleted(t *testing.T) {
	l := newLookedAt(t)
	archivetest.Must(t, l.store.Delete(t.Context(), archivetest.Keys(t, l.store, format.DataPrefix)...))
	if r := l.expect("files", "audit"); *r.State.MissingFiles != 1 {
		t.Errorf("got %d missing files", *r.State.MissingFiles)
	}
}

func (l *lookedAt) storeAudit(day format.Day, stored ledger.Audit) {
	book := archivetest.Open(l.t, l.store).Ledger()
	archivetest.Must(l.t, book.Update(l.t.Context(), day, func(record *ledger.Day) error {
		record.Audit = &stored
		return nil
	}))
	archivetest.Must(l.t, book.Flush(l.t.Context()))
}

func TestAShortDayIsAFindingUntilItIsMended(t *testing.T) {
	l := newLookedAt(t)
	l.deleted = 8
	if r := l.expect("audit"); !slices.Equal(r.State.ShortDays, []format.Day{l.day}) {
		t.Errorf("got the short days %v", r.State.ShortDays)
	}
	l.storeAudit(l.day, ledger.Audit{Verdict: "short", Missing: 3, TableDeleted: ledger.Hours{8}})
	l.expect("audit")
	archivetest.Feed(t, l.store, l.day, 5, 8)
	l.expect()
}

func TestAnErasureIsAFindingUntilItIsFinished(t *testing.T) {
	l := newLookedAt(t)
	archivetest.PutMarker(t, l.store, archivetest.ByKeys(l.keys[0]), time.Now())
	r := l.expect("erasures")
	if *r.State.UnfinishedErasures != 1 || strings.Contains(r.String(), l.keys[0]) {
		t.Errorf("got\n%v", r)
	}
	a := archivetest.Open(t, l.store) // as the maintainer does
	records, err := erase.SweepRecords(t.Context(), a, new(storetest.Memory))
	archivetest.Must(t, err)
	data, err := erase.SweepData(t.Context(), a, format.Days{})
	archivetest.Must(t, err)
	archivetest.Must(t, erase.MarkFinished(t.Context(), a, records, data))
	l.expect()
}

func TestQuarantinedRecordsAreCounted(t *testing.T) {
	l := newLookedAt(t)
	for i := range maxRead + 1 {
		entry := format.Quarantined{Cause: fmt.Sprint(i), Record: []byte("{}")}
		content := format.EncodeQuarantine([]format.Quarantined{entry, entry})
		archivetest.Must(t, l.store.Swap(t.Context(), format.QuarantineKey(l.day, content), content, ""))
		want := map[int]string{1: ": 2, with 4 records", maxRead: ": 33, with at least 64 records"}[i]
		if want != "" && !strings.Contains(l.expect("quarantine").String(), want) {
			t.Errorf("want %q", want)
		}
	}
}

func TestAnArchiveWithoutALedgerIsNotKnownToBeWhole(t *testing.T) {
	l := &lookedAt{t: t, store: fittingArchive(t), day: format.Today(time.Now())}
	archivetest.Feed(t, l.store, l.day, 0, 1)
	l.expect("files", "audit", "erasures")
}
