package audit

import (
	"errors"
	"slices"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
)

const oneDay = 24 * time.Hour

// settles is when someDay has settled.
var settles = (someDay + 2).Start().Add(2 * time.Hour)

func (f *fixture) expectAlarm(now time.Time, want int64) {
	f.t.Helper()
	f.now = now
	a, options := f.watched()
	if missing, err := Settled(f.t.Context(), a, options); err != nil || missing != want {
		f.t.Fatalf("at %v: got %d missing and %v, want %d", now, missing, err, want)
	}
}

func (f *fixture) expectIdle() {
	f.t.Helper()
	if !slices.Equal(f.requests, []string{"Get " + format.StateKey}) || f.awsCalls > 0 {
		f.t.Errorf("with nothing new, it made the requests %q and %d others", f.requests, f.awsCalls)
	}
}

// stored returns what the ledger has of someDay's audit.
func (f *fixture) stored() *ledger.Audit {
	record, err := f.open().Ledger().ReadDay(f.t.Context(), someDay)
	f.must(err)
	return record.Audit
}

func TestAShortDayAlarmsUntilItIsRepaired(t *testing.T) {
	f := withCounts(t, 8)
	f.expectAlarm(settles.Add(-time.Second), 0)
	f.expectIdle()

	f.expectAlarm(settles, 3)
	want := ledger.Audit{At: settles, TableDeleted: ledger.Hours{8}, Missing: 3, Verdict: "short"}
	if got := f.stored(); *got != want {
		t.Errorf("the ledger has %+v", got)
	}

	f.feed(someDay, 5, 8)
	f.expectAlarm(settles.Add(oneDay-time.Second), 3)
	f.expectIdle()
	f.expectAlarm(settles.Add(oneDay), 0)
	f.expectAlarm(settles.Add(2*oneDay), 0)
	if got := f.stored(); got.Verdict != "complete" || !got.At.Equal(settles.Add(oneDay)) {
		t.Errorf("the ledger has %+v", got)
	}
}

func TestOldDaysStopAlarmingAndThenAreLeftAlone(t *testing.T) {
	f := withCounts(t, 8)
	f.expectAlarm(settles.Add(5*oneDay), 3)
	f.expectAlarm(settles.Add(6*oneDay), 0)
	f.expectAlarm(settles.Add(12*oneDay), 0)
	f.expectAlarm(settles.Add(13*oneDay), 0)
	if got := f.stored(); !got.At.Equal(settles.Add(12 * oneDay)) {
		t.Errorf("the last audit was at %v", got.At)
	}
}

func TestOneInAThousandIsTolerated(t *testing.T) {
	for rows, want := range map[int]int64{999: 0, 998: 1} {
		f := newFixture(t, format.Version)
		f.feed(someDay, 0, rows)
		f.deleted(someDay, rows+1)
		f.expectAlarm(settles, want)
		if got := f.stored(); got.Verdict != "short" {
			t.Errorf("the ledger has %+v", got)
		}
	}
}

func TestAnAcceptedLossEndsTheAlarm(t *testing.T) {
	f := newFixture(t, format.Version)
	f.feedMerged(someDay, 5)
	f.deleted(someDay, 5)
	f.must(f.store.Delete(t.Context(), archivetest.Keys(t, f.store, format.DataPrefix)...))
	f.expectAlarm(settles, 5)
	f.changeRecord(someDay, func(record *ledger.Day) { record.AcceptLoss(record.Files[0], f.now) })

	a, options := f.watched()
	_, err := a.Ledger().Read(t.Context(), format.Days{}) // as another job of the same run may
	f.must(err)
	if missing, err := Settled(t.Context(), a, options); missing != 0 || err != nil {
		t.Errorf("got %d missing and %v", missing, err)
	}
	f.expectAlarm(settles.Add(oneDay), 0)
	f.expectAlarm(settles.Add(oneDay+time.Hour), 0)
	f.expectText(f.expect(someDay, "short missing=5").NextStep, "accepted")
}

func TestTheAcceptedLossOfATombstoneEndsNoAlarm(t *testing.T) {
	for prefix, want := range map[string]int64{format.TombstonePrefix: 3, format.QuarantinePrefix: 0} {
		f := withCounts(t, 8)
		f.changeRecord(someDay, func(record *ledger.Day) {
			record.AcceptLostObject(someDay.Folder(prefix)+"0.json", f.now)
		})
		f.expectAlarm(settles, want)
	}
}

func TestANewStacksFirstTwoDaysDoNotAlarm(t *testing.T) {
	for daysBefore, want := range map[format.Day]int64{1: 100, 2: 111} {
		f := newFixture(t, format.Version)
		snapshot, err := f.open().Ledger().Read(t.Context(), format.Days{})
		f.must(err)
		created := format.Today(snapshot.Created)
		f.changeManifest(func(m *archive.Manifest) { m.FirstDay = new(created - daysBefore) })
		f.feed(created, 0, 5)
		f.deleted(created-1, 1)
		f.deleted(created, 15)
		f.deleted(created+1, 100)
		f.expectAlarm((created + 4).Start(), want)
	}
}

func TestTheOldestDayOfAKinesisStreamDoesNotAlarm(t *testing.T) {
	for streamARN, want := range map[string]int64{
		"arn:aws:kinesis:us-east-1:222222222222:stream/changes": 10,
		otherTable + "/stream/1":                                11,
	} {
		f := newFixture(t, format.Version)
		snapshot, err := f.open().Ledger().Read(t.Context(), format.Days{})
		f.must(err)
		oldest := format.Today(snapshot.Created) - 3
		f.changeManifest(func(m *archive.Manifest) { m.FirstDay = new(oldest) })
		f.feed(oldest, 0, 5)
		f.deleted(oldest, 6)
		f.deleted(oldest+1, 10)
		f.now = (oldest + 4).Start()
		a, options := f.watched()
		options.StreamARN = streamARN
		if missing, err := Settled(t.Context(), a, options); missing != want || err != nil {
			t.Errorf("%s: got %d missing and %v, want %d", streamARN, missing, err, want)
		}
	}
}

func TestTheLedgerRemembersWhatCloudWatchForgets(t *testing.T) {
	f := withCounts(t, 5, 5)
	delete(f.points, (someDay + 1).Start())
	f.expectAlarm(settles.Add(oneDay), 0)
	clear(f.points)
	f.expect(someDay, "complete archived=5", "unknown archived=5")

	f.must(f.store.Delete(t.Context(), archivetest.Keys(t, f.store, format.DataPrefix)...))
	f.expect(someDay, "short missing=5")

	a, options := f.watched()
	options.Table = "Another"
	days, err := Run(t.Context(), a, options)
	if err != nil || days[0].TableDeleted != nil {
		t.Errorf("another table has the stored count: %+v, %v", days, err)
	}
}

func TestADayThatWasFilteredStaysUnknown(t *testing.T) {
	f := withCounts(t, 8)
	archivetest.StoreSettings(t, f.store, settings.Text{Skip: "a=b"})
	f.expectAlarm(settles, 0)
	archivetest.StoreSettings(t, f.store, settings.Text{})
	f.expect(someDay, "unknown archived=5")
}

func TestAFailureKeepsTheAlarmAndIsTriedAgain(t *testing.T) {
	f := withCounts(t, 8, 6)
	f.expectAlarm(settles, 3)
	f.now = settles.Add(oneDay)
	f.metricErr = errors.New("throttled")
	a, options := f.watched()
	if missing, err := Settled(t.Context(), a, options); missing != 3 || !errors.Is(err, f.metricErr) {
		t.Errorf("got %d missing and %v", missing, err)
	}
	f.metricErr = nil
	f.expectAlarm(f.now, 4)
}

func TestNothingIsWrittenWithoutRowsALedgerOrATable(t *testing.T) {
	noRows := newFixture(t, format.Version)
	noLedger := newFixture(t, format.FirstVersion)
	noLedger.feed(someDay, 0, 1)
	noTable := withCounts(t, 8)
	noTable.changeManifest(func(m *archive.Manifest) { m.Table = "" })
	for _, f := range []*fixture{noRows, noLedger, noTable} {
		f.deleted(someDay, 8)
		f.expectAlarm(settles, 0)
		f.expectNoWrite()
	}
}

func TestRecentTakesTheMaintainersVerdicts(t *testing.T) {
	f := withCounts(t, 5)
	f.expectAlarm(settles, 0)
	recent := func() Standing {
		a, options := f.watched()
		snapshot, err := a.Ledger().Read(t.Context(), format.Days{})
		f.must(err)
		standing, err := Recent(t.Context(), a, snapshot, options)
		f.must(err)
		return standing
	}
	if got := recent(); got.Compared != 1 || got.Short != nil || f.awsCalls > 0 {
		t.Errorf("got %+v after %d calls", got, f.awsCalls)
	}

	// Only a day after the ledger's first can have been short through a fault.
	today := format.Today(time.Now())
	for _, day := range []format.Day{today - 1, today + 2} {
		f.changeRecord(day, func(record *ledger.Day) {
			record.Audit = &ledger.Audit{TableDeleted: ledger.Hours{8}, Missing: 3, Verdict: string(Short)}
		})
	}
	f.now = (today + 30).Start()
	if got := recent(); !slices.Equal(got.Earlier, []format.Day{today + 2}) || got.Short != nil {
		t.Errorf("got %+v", got)
	}
}
