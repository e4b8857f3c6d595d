package maintain_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/query"
	"ttlarchive/internal/query/partiql"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/verify"
)

// heldArchive has the rows a and b, and in the quarantine the records qa and qb, all of a day long ago.
type heldArchive struct {
	*testing.T
	bucket, failures store.Store
	parsed           *settings.Settings
}

func heldRecord(key string) string {
	return `{"eventID":"` + key + `","eventName":"REMOVE","userIdentity":{"type":"Service","principalId":` +
		`"dynamodb.amazonaws.com"},"dynamodb":{"ApproximateCreationDateTime":1700000000,"Keys":{"PK":{"S":"` + key +
		`"}},"OldImage":{"PK":{"S":"` + key + `"},"User":{"S":"` + key[len(key)-1:] + `"},"Note":{"S":"n"}}}}`
}

func newHeldArchive(t *testing.T, text settings.Text) *heldArchive {
	h := &heldArchive{T: t, bucket: new(storetest.Versioned), failures: new(storetest.Memory)}
	var err error
	h.parsed, err = settings.Parse(text)
	archivetest.Must(t, err)
	_, err = archive.UpdateManifest(t.Context(), h.bucket, func(m *archive.Manifest) error {
		return m.Apply(t.Context(), h.bucket, h.parsed)
	})
	archivetest.Must(t, err)
	archivetest.Must(t, archivetest.Deliver(t, h.bucket, text, heldRecord("a"), heldRecord("b")))
	broken := strings.NewReplacer(`"REMOVE"`, `"UNKNOWN"`)
	archivetest.Must(t, archivetest.Deliver(t, h.bucket, text,
		broken.Replace(heldRecord("qa")), broken.Replace(heldRecord("qb"))))
	return h
}

func (h *heldArchive) open() *archive.Archive {
	a, err := archive.Open(h.Context(), h.bucket)
	archivetest.Must(h, err)
	return a
}

func heldPath(name string) item.Path {
	path, _ := item.ParsePath(name)
	return path
}

func ofUserA() (selector query.Selector) {
	selector.Where(query.Attribute(heldPath("User")), "a")
	return selector
}

func (h *heldArchive) place() *marker.Hold {
	hold, err := h.open().PlaceHold(h.Context(), new(ofUserA()), "")
	archivetest.Must(h, err)
	return hold
}

func (h *heldArchive) maintain() error {
	m := &maintain.Maintainer{
		Archive: h.bucket, Failures: h.failures, RetentionDays: h.parsed.RetentionDays,
		RetentionRules: h.parsed.RetentionRules,
		CheckStream:    func(context.Context) (string, error) { return "", nil },
	}
	_, err := m.Run(h.Context())
	return err
}

// expect compares the keys that readers show, and then those in the quarantine. A row without its Note has a minus.
func (h *heldArchive) expect(want string) {
	h.Helper()
	var got []string
	archivetest.Must(h, h.open().Find(h.Context(), new(archive.Query), func(row *format.Row) error {
		got = append(got, string(row.PK)+strings.Repeat("-", len(row.Excluded)))
		return nil
	}))
	for _, key := range archivetest.Keys(h, h.bucket, format.QuarantinePrefix) {
		content, _, err := h.bucket.Get(h.Context(), key)
		archivetest.Must(h, err)
		got = append(got, slices.DeleteFunc([]string{"qa", "qb"}, func(pk string) bool {
			return !strings.Contains(string(content), `"`+pk+`"`)
		})...)
	}
	if strings.Join(got, " ") != want {
		h.Fatalf("the archive has %q, want %q", got, want)
	}
}

var retentions = map[string]settings.Text{
	"days": {PartitionKey: "PK", RetentionDays: "30"},
	"rule": {PartitionKey: "PK", RetentionRules: "Note=n:30"},
}

func TestRetentionLeavesOnlyWhatIsHeld(t *testing.T) {
	for name, text := range retentions {
		t.Run(name, func(t *testing.T) {
			h := newHeldArchive(t, text)
			hold := h.place()
			archivetest.Must(t, h.maintain())
			h.expect("a qa")
			files := archivetest.Keys(t, h.bucket, format.DataPrefix)
			archivetest.Must(t, h.maintain())
			if again := archivetest.Keys(t, h.bucket, format.DataPrefix); !slices.Equal(again, files) {
				t.Errorf("another run has replaced %q by %q", files, again)
			}
			report, err := verify.Run(t.Context(), h.open(), verify.Options{})
			if err != nil || len(report.Problems) > 0 {
				t.Fatalf("verify: %v, %v", report, err)
			}
			archivetest.Must(t, hold.Release(t.Context(), h.bucket, time.Now()))
			archivetest.Must(t, h.maintain())
			h.expect("")
		})
	}
}

func TestRetentionStopsUntilAMissingHoldIsRepaired(t *testing.T) {
	for name, text := range retentions {
		t.Run(name, func(t *testing.T) {
			h := newHeldArchive(t, text)
			archivetest.Must(t, h.bucket.Delete(t.Context(), h.place().Key()))
			if err := h.maintain(); !errors.Is(err, archive.ErrHoldLost) {
				t.Errorf("the maintainer says %v", err)
			}
			h.expect("a b qa qb")
			if _, err := verify.AcceptLoss(t.Context(), h.open(), verify.RepairOptions{Write: true}); err == nil {
				t.Error("the loss was accepted, although the hold has a copy")
			}
			_, err := maintain.Repair(t.Context(), h.open(), verify.RepairOptions{Write: true})
			archivetest.Must(t, errors.Join(err, h.maintain()))
			h.expect("a qa")
		})
	}
}

func TestARepairRescuesHeldRowsThatRetentionHasJustDeleted(t *testing.T) {
	for name, text := range retentions {
		t.Run(name, func(t *testing.T) {
			h := newHeldArchive(t, text)
			archivetest.Must(t, h.maintain())
			h.place()
			h.expect("")
			_, err := maintain.Repair(t.Context(), h.open(), verify.RepairOptions{Write: true})
			archivetest.Must(t, errors.Join(err, h.maintain()))
			h.expect("a qa")
		})
	}
}

func TestTheMaintainerFinishesAnErasureAfterTheRelease(t *testing.T) {
	condition, err := partiql.Parse(`"User" = 'a'`)
	archivetest.Must(t, err)
	var filter query.Selector
	filter.Filter(condition)
	for _, test := range []struct {
		request erase.Request
		after   string
	}{
		{erase.Request{Selector: ofUserA()}, "b qb"},
		{erase.Request{Selector: filter}, "b qb"},
		{erase.Request{Selector: ofUserA(), Redact: []item.Path{heldPath("Note")}}, "a- b qa qb"},
		{erase.Request{Selector: filter, Redact: []item.Path{heldPath("Note")}}, "a- b qa qb"},
	} {
		h := newHeldArchive(t, settings.Text{PartitionKey: "PK"})
		hold := h.place()
		request, after := test.request, test.after
		request.Moment = time.Now()
		receipt, err := erase.Run(t.Context(), h.open(), request)
		if err != nil || receipt.Held != 2 || receipt.Rows != 0 {
			t.Fatalf("%+v, %v", receipt, err)
		}
		for _, want := range []string{"a b qa qb", after} {
			archivetest.Must(t, h.maintain())
			h.expect(want)
			entries, err := erase.Register(t.Context(), h.open())
			if err != nil || entries[0].Finished != (want == after) {
				t.Fatalf("with %q: %+v, %v", want, entries, err)
			}
			archivetest.Must(t, hold.Release(t.Context(), h.bucket, time.Now()))
		}
	}
}

func TestARunningRewriteObeysANewHold(t *testing.T) {
	h := newHeldArchive(t, settings.Text{PartitionKey: "PK"})
	_, err := archive.UpdateManifest(t.Context(), h.bucket, func(m *archive.Manifest) error {
		m.Settings.ExcludeAttributes = "Note"
		return nil
	})
	archivetest.Must(t, err)
	running := h.open()
	listing, err := running.List(t.Context(), format.Days{})
	archivetest.Must(t, err)
	erasures, err := running.Erasures(t.Context())
	archivetest.Must(t, err)
	h.place()
	request := archive.Replacement{
		Day: listing.Days[0].Day, Inputs: listing.Files(), Erasures: erasures, Confirmed: true,
	}
	if _, err := running.Replace(t.Context(), request); !errors.Is(err, archive.ErrHoldsChanged) {
		t.Fatalf("the rewrite says %v", err)
	}
	h.expect("a b qa qb")
	_, err = running.Replace(t.Context(), request)
	archivetest.Must(t, err)
	h.expect("a b- qa qb")
}

func TestFailureObjectsKeepHeldRecordsFromAnErasure(t *testing.T) {
	h := newHeldArchive(t, settings.Text{PartitionKey: "PK"})
	hold := h.place()
	failures := new(storetest.Memory)
	batch := `{"DDBStreamBatchInfo":{"shardId":"s","batchSize":2},"payload":{"Records":[` +
		heldRecord("fa") + "," + heldRecord("fb") + `]}}`
	archivetest.Must(t, failures.Create(t.Context(), "aws/lambda/1", strings.NewReader(batch)))
	request := erase.Request{Moment: time.Now(), Failures: failures}
	request.Selector.Where(query.Attribute(heldPath("Note")), "n")
	receipt, err := erase.Run(t.Context(), h.open(), request)
	if err != nil || receipt.Held != 3 || receipt.FailureRecords != 1 {
		t.Fatalf("%+v, %v", receipt, err)
	}
	h.failures = failures
	archivetest.Must(t, h.maintain())
	h.expect("a fa qa")
	archivetest.Must(t, errors.Join(hold.Release(t.Context(), h.bucket, time.Now()), h.maintain()))
	h.expect("")
}

func TestAMissingHoldThatTookOverStillKeepsItsRowsFromAnErasure(t *testing.T) {
	h := newHeldArchive(t, settings.Text{PartitionKey: "PK"})
	first := h.place()
	_, err := erase.Run(t.Context(), h.open(), erase.Request{Selector: ofUserA(), Moment: time.Now()})
	archivetest.Must(t, err)
	second, err := h.open().PlaceHold(t.Context(), new(ofUserA()), "another case")
	archivetest.Must(t, err)
	archivetest.Must(t, first.Release(t.Context(), h.bucket, time.Now()))
	archivetest.Must(t, h.bucket.Delete(t.Context(), second.Key()))
	t.Log(h.maintain())
	_, err = maintain.Repair(t.Context(), h.open(), verify.RepairOptions{Write: true})
	archivetest.Must(t, errors.Join(err, h.maintain()))
	h.expect("a b qa qb")
}

// slowMarkers takes so long over a marker that a hold is placed meanwhile, and its command returns.
type slowMarkers struct {
	store.Store
	meanwhile func()
}

func (s slowMarkers) Create(ctx context.Context, key string, content store.Body) error {
	if strings.HasPrefix(key, format.ErasurePrefix) {
		s.meanwhile()
		time.Sleep(archive.HoldDelay + time.Second)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return s.Store.Create(ctx, key, content)
}

func TestASlowMarkerDoesNotOvertakeAHold(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		h := newHeldArchive(t, settings.Text{PartitionKey: "PK"})
		slow := archivetest.Open(t, slowMarkers{Store: h.bucket, meanwhile: func() { h.place() }})
		_, err := erase.Run(t.Context(), slow, erase.Request{Selector: ofUserA(), Moment: time.Now()})
		if err == nil || !strings.Contains(err.Error(), "a hold may have been placed") {
			t.Errorf("the erasure says %v", err)
		}
		archivetest.Must(t, h.maintain())
		h.expect("a b qa qb")
	})
}

func TestAHoldThatComesDuringRetentionKeepsItsRow(t *testing.T) {
	for name, text := range retentions {
		for at, placed := 1, true; placed; at++ {
			archivetest.Simulate(t, func(t *testing.T) {
				time.Sleep(time.Until(time.Unix(1800000000, 0))) // its day has expired by then
				h := newHeldArchive(t, text)
				running := *h
				var requests atomic.Int64
				placed = false
				running.bucket = storetest.Hooked{Store: h.bucket, Before: func(_ storetest.Op, key string) error {
					if strings.HasPrefix(key, format.LedgerPrefix+"months/") && requests.Add(1) == int64(at) {
						shown, err := archivetest.ShownKeys(t, h.bucket)
						archivetest.Must(t, err)
						placed = slices.Contains(shown, "a")
						h.place()
						time.Sleep(archive.HoldDelay)
					}
					return nil
				}}
				t.Log(name, at, running.maintain())
				if !placed {
					return
				}
				archivetest.Must(t, errors.Join(h.maintain(), h.maintain()))
				if shown, err := archivetest.ShownKeys(t, h.bucket); !slices.Equal(shown, []string{"a"}) {
					t.Errorf("%s, at request %d: readers see %q and %v", name, at, shown, err)
				}
			})
		}
	}
}

func TestHeldDaysCountAmongTheExpired(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		text := settings.Text{RetentionDays: "5"}
		stored := withKinds(t, settings.Text{}, 14, 15, 16)
		mustMaintain(t, stored, settings.Text{})
		selector := archivetest.ByKeys("order14", "order15")
		selector.Days.From = new(format.Today(time.Now()).LastExpired(15))
		_, err := archivetest.Open(t, stored).PlaceHold(t.Context(), &selector, "")
		archivetest.Must(t, err)
		archivetest.StoreSettings(t, stored, text)
		report := mustMaintain(t, stored, text)
		if report.Expired != (maintain.Expired{Days: 3, Objects: 3}) || report.ExpiredRows != 0 {
			t.Errorf("the run counts %+v and %d rows", report.Expired, report.ExpiredRows)
		}
		repairAll(t, stored)
		expectKinds(t, stored, "order14 order15")

		archivetest.StoreSettings(t, stored, settings.Text{})
		mustMaintain(t, stored, settings.Text{})
		repairAll(t, stored)
		expectKinds(t, stored,
			"cart14 cart15 cart16 order14 order15 order16 session14 session15 session16 unknown14 unknown15 unknown16")
	})
}

func TestRetentionGoesOnAfterAHoldHasStoppedItsDelete(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		text := settings.Text{RetentionDays: "5"}
		stored := withKinds(t, settings.Text{}, 14)
		mustMaintain(t, stored, settings.Text{})
		archivetest.StoreSettings(t, stored, text)
		a := archivetest.Open(t, stored)
		day := format.Today(time.Now()).LastExpired(14)
		archivetest.Must(t, a.Ledger().Update(t.Context(), day, func(record *ledger.Day) error {
			record.Expire(nil, nil, time.Now())
			return nil
		}))
		_, err := a.PlaceHold(t.Context(), new(archivetest.ByKeys("order14")), "")
		archivetest.Must(t, err)
		mustMaintain(t, stored, text)
		repairAll(t, stored)
		expectKinds(t, stored, "order14")
	})
}

func TestAHoldOnAnExpiredDayUndoesNoRewrite(t *testing.T) {
	for _, c := range []struct{ skip, exclude, want string }{
		{skip: "User=a", want: ""},
		{exclude: "Note", want: "a-"},
	} {
		h := &heldArchive{T: t, bucket: new(storetest.Versioned)}
		text := settings.Text{PartitionKey: "PK", Skip: c.skip, ExcludeAttributes: c.exclude, RetentionDays: "30"}
		archivetest.StoreSettings(t, h.bucket, text)
		archivetest.Must(t, archivetest.Deliver(t, h.bucket, settings.Text{}, heldRecord("a"), heldRecord("b")))
		_, err := compact.Run(t.Context(), h.open(), compact.Options{Rewrite: true, AllowLoss: true})
		archivetest.Must(t, err)
		_, err = maintain.Retain(t.Context(), h.open(), 30, format.Today(time.Now()))
		archivetest.Must(t, err)
		h.place()
		_, err = maintain.Repair(t.Context(), h.open(), verify.RepairOptions{Write: true})
		archivetest.Must(t, err)
		h.expect(c.want)
	}
}
