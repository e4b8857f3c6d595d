package audit

import (
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store/storetest"
)

func byApplication(record string) string {
	return strings.Replace(record, `"userIdentity":{"type":"Service","principalId":"dynamodb.amazonaws.com"},`, "", 1)
}

// malformed is an expiry on someDay that goes to quarantine.
func malformed(key string) string {
	return archivetest.Expiry(someDay, key, `"n":{"N":"no number"}`)
}

func TestEachTTLDeletionCountsOnce(t *testing.T) {
	for _, version := range []int{format.FirstVersion, format.Version} {
		f := newFixture(t, version)
		f.feed(someDay, 0, 6)
		f.feed(someDay, 4, 10)
		all := settings.Text{Deletes: "all"}
		f.deliver(all, byApplication(archivetest.Expiry(someDay, "app")), byApplication(malformed("app")))
		f.deliver(all, malformed("a"))
		f.deliver(all, malformed("a"), malformed("b"))
		f.deleted(someDay, 12)
		f.expect(someDay, "complete archived=10 quarantined=2")

		if version == format.FirstVersion {
			f.mergeWithoutLedger(someDay, 0, 10)
		} else {
			_, err := compact.Run(t.Context(), f.open(), compact.Options{})
			f.must(err)
		}
		f.expect(someDay, "complete archived=10 quarantined=2")
	}
}

func TestAMergedDayIsNotRead(t *testing.T) {
	f := newFixture(t, format.Version)
	f.erase(f.feedMerged(someDay, 10)[0])
	f.deleted(someDay, 10)
	f.expect(someDay, "complete archived=9 erased=1")
	if reads := f.requested("Get data/", "ReadAt data/"); len(reads) > 0 {
		t.Errorf("it read %q", reads)
	}
}

func TestALargeDayReadsOnlyItsUnmergedFiles(t *testing.T) {
	f := newFixture(t, format.Version)
	f.largeDayBytes = 1
	f.feedMerged(someDay, 10)
	merged := archivetest.Files(t, f.store)[0].Key()
	records := f.expire(someDay, 1, "a", "b", "c", "d", "e")
	f.ingest(records[:3]...)
	f.ingest(records[2:]...)
	archivetest.PutMarker(t, f.store, archivetest.ByKeys("c"), f.now)
	archivetest.StoreContent(t, f.store, someDay, 0, []byte("no Parquet"))
	f.deleted(someDay, 10)
	f.expectText(f.expect(someDay, "complete archived=14 erased=1").NextStep, "verify --repair")
	if reads := f.requested("Get "+merged, "ReadAt "+merged); len(reads) > 0 {
		t.Errorf("it read %q", reads)
	}
}

func TestErasedRowsAreAccountedForOnce(t *testing.T) {
	f := newFixture(t, format.Version)
	keys := f.feedMerged(someDay, 10)
	f.deliver(settings.Text{}, malformed("bad"))
	f.deleted(someDay, 11)
	f.erase(keys[0], "bad")
	f.expect(someDay, "complete archived=9 erased=2")

	archivetest.PutMarker(t, f.store, archivetest.ByKeys(keys[1]), f.now)
	f.expect(someDay, "complete archived=8 erased=3")

	f.feed(someDay, 0, 3) // a late batch brings copies of both
	f.expect(someDay, "complete archived=8 erased=3")

	f.deleted(someDay, 12)
	f.expect(someDay, "short archived=8 erased=3 missing=1")
}

func TestUncountedErasuresMakeAShortfallUnknown(t *testing.T) {
	f := newFixture(t, format.FirstVersion)
	keys := f.feedMerged(someDay, 10)
	f.deleted(someDay, 10)
	archivetest.PutMarker(t, f.store, archivetest.ByKeys(keys[0]), someDay.Start().Add(time.Minute))
	f.expect(someDay, "complete archived=9 erased=1")

	f.mergeWithoutLedger(someDay, 1, 10)
	f.now = (someDay + 5).Start()
	f.deleted(someDay+1, 1) // after the erasure
	f.expectText(f.expect(someDay, "unknown archived=9", "short missing=1").Reason, "erasure")

	f.must(f.open().Raise(t.Context()))
	f.expect(someDay, "unknown archived=9", "short missing=1")
}

// expireAll deletes every data file, and records that as retention does.
func (f *fixture) expireAll() {
	for _, file := range archivetest.Files(f.t, f.store) {
		if f.open().HasLedger() {
			f.changeRecord(file.Day, func(record *ledger.Day) {
				record.Expire([]ledger.File{{Name: file.Key(), Size: file.Size}}, nil, f.now)
				record.FinishExpiry()
			})
		}
		f.must(f.store.Delete(f.t.Context(), file.Key()))
	}
}

func TestRetention(t *testing.T) {
	expire := func(version int) *fixture {
		f := newFixture(t, version)
		f.changeManifest(func(m *archive.Manifest) { m.Settings.RetentionDays = "1" })
		f.feedMerged(someDay, 10)
		f.feedMerged(someDay+1, 10)
		f.feedMerged(someDay+2, 10)
		f.feed(someDay+2, 10, 11)
		f.deleted(someDay, 10)
		f.deleted(someDay+1, 11)
		f.deleted(someDay+2, 11)
		f.expireAll()
		return f
	}
	expire(format.Version).expect(someDay, "complete expired=10", "short expired=10 missing=1", "unknown expired=10")

	f := expire(format.FirstVersion)
	f.deleted(someDay+4, 1)
	f.expect(someDay+2, "unknown", "unknown", "short missing=1")
	f.must(f.open().Raise(t.Context()))
	f.expectText(f.expect(someDay, "unknown").Reason, "retention")
}

func TestRowsThatARuleTook(t *testing.T) {
	f := newFixture(t, format.Version)
	keys := f.feedMerged(someDay, 10)
	f.deleted(someDay, 10)
	text := settings.Text{RetentionRules: "id=" + keys[0] + ":1,id=" + keys[1] + ":1"}
	archivetest.StoreSettings(t, f.store, text)
	s, err := settings.Parse(text)
	f.must(err)
	thin := func() {
		_, err := compact.Run(t.Context(), f.open(), compact.Options{})
		f.must(err)
		a := f.open()
		erasures, err := a.Erasures(t.Context())
		f.must(err)
		_, err = a.Replace(t.Context(), archive.Replacement{
			Day: someDay, Inputs: archivetest.Files(t, f.store), Erasures: erasures, Thinning: new(s.Retention()),
		})
		f.must(err)
	}
	thin()
	f.expect(someDay, "complete archived=8 expired=2")
	if read := f.requested(format.LedgerPrefix + "removed/"); len(read) > 0 {
		t.Errorf("counts should be enough, but it asked for %q", read)
	}

	f.feed(someDay, 0, 1) // a late copy counts once, before and after it goes
	f.expect(someDay, "complete archived=9 expired=1")
	thin()
	f.expect(someDay, "complete archived=8 expired=2")

	f.deleted(someDay, 11) // counts cannot tell whether that was a copy
	f.expect(someDay, "unknown archived=8 expired=2")
	f.deleted(someDay, 12)
	f.expect(someDay, "short archived=8 expired=2 missing=2")

	f.feed(someDay, 10, 12) // nor whether these are
	f.expect(someDay, "unknown archived=10")
}

func TestRowsDroppedByARewrite(t *testing.T) {
	f := newFixture(t, format.Version)
	keys := f.feedMerged(someDay, 10)
	f.deleted(someDay, 10)
	archivetest.StoreSettings(t, f.store, settings.Text{Skip: "id=" + keys[0]})
	_, err := compact.Run(t.Context(), f.open(), compact.Options{Rewrite: true, AllowLoss: true})
	f.must(err)
	f.expectText(f.expect(someDay, "unknown archived=9 dropped=1").Reason, "Skip")

	archivetest.StoreSettings(t, f.store, settings.Text{})
	f.expect(someDay, "complete archived=9 dropped=1")
}

func TestALostFileDoesNotCount(t *testing.T) {
	for name, harm := range map[string]func(f *fixture, key string){
		"missing": func(f *fixture, key string) { f.must(f.store.Delete(t.Context(), key)) },
		"damaged": func(f *fixture, key string) { f.overwrite(key, []byte("no Parquet")) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, format.Version)
			f.feedMerged(someDay, 10)
			f.deleted(someDay, 12)
			harm(f, archivetest.Files(t, f.store)[0].Key())
			f.expectText(f.expect(someDay, "short missing=12").NextStep, "verify --repair")

			f.feed(someDay, 10, 12)
			f.expectText(f.expect(someDay, "short archived=2 missing=10").NextStep, "verify --repair")
		})
	}
}

func TestADamagedQuarantineObjectDoesNotCount(t *testing.T) {
	f := newFixture(t, format.Version)
	f.deliver(settings.Text{}, malformed("a"))
	f.deleted(someDay, 1)
	f.overwrite(archivetest.Keys(t, f.store, format.QuarantinePrefix)[0], []byte("{}"))
	f.expectText(f.expect(someDay, "short missing=1").NextStep, "verify --repair")
}

func TestAnErasureDuringTheAuditIsNoLoss(t *testing.T) {
	f := newFixture(t, format.Version)
	keys := f.feed(someDay, 0, 10)
	f.deleted(someDay, 10)
	plain := *f
	erased := false
	f.store = storetest.Hooked{Store: plain.store, Before: func(_ storetest.Op, key string) error {
		if strings.HasSuffix(key, ".parquet") && !erased {
			erased = true
			plain.erase(keys[0])
		}
		return nil
	}}
	f.expect(someDay, "complete archived=9 erased=1")
}
