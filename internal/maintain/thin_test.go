package maintain_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/verify"
)

// ofKinds returns a record of each kind, and one without an image, from a day that ended some days ago.
func ofKinds(age int) (records []string) {
	day := format.Today(time.Now()).LastExpired(age)
	for _, kind := range []string{"cart", "order", "session"} {
		records = append(records, archivetest.Expiry(day, fmt.Sprint(kind, age), `"Type":{"S":"`+kind+`"}`))
	}
	return append(records, archivetest.Removal(day, fmt.Sprintf(`"Keys":{"id":{"S":"unknown%d"}}`, age)))
}

func withKinds(t *testing.T, text settings.Text, ages ...int) *storetest.Versioned {
	t.Helper()
	stored := new(storetest.Versioned)
	archivetest.StoreSettings(t, stored, text)
	for _, age := range ages {
		archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{}, ofKinds(age)...))
	}
	return stored
}

// maintainWith is a run of a maintainer that has these variables.
func maintainWith(t *testing.T, in store.Store, text settings.Text) (maintain.Report, error) {
	t.Helper()
	s, err := settings.Parse(text)
	archivetest.Must(t, err)
	m := &maintain.Maintainer{
		Archive:        in,
		Failures:       new(storetest.Memory),
		RetentionDays:  s.RetentionDays,
		RetentionRules: s.RetentionRules,
		CheckStream:    func(context.Context) (string, error) { return "", nil },
	}
	return m.Run(t.Context())
}

func mustMaintain(t *testing.T, in store.Store, text settings.Text) maintain.Report {
	t.Helper()
	report, err := maintainWith(t, in, text)
	archivetest.Must(t, err)
	if len(report.Missing) > 0 {
		t.Fatalf("the maintainer misses %v", report.Missing)
	}
	return report
}

func expectKinds(t *testing.T, in store.Store, want string) {
	t.Helper()
	got, err := archivetest.ShownKeys(t, in)
	slices.Sort(got)
	if err != nil || strings.Join(got, " ") != want {
		t.Errorf("a reader sees %q and %v, want %s", got, err, want)
	}
}

func repairAll(t *testing.T, in store.Store) {
	t.Helper()
	report, err := maintain.Repair(t.Context(), archivetest.Open(t, in), verify.RepairOptions{Write: true})
	archivetest.Must(t, err)
	if len(report.Problems) > 0 {
		t.Errorf("the repair leaves %v", report.Problems)
	}
}

func TestEachKindHasItsOwnRetention(t *testing.T) {
	for _, c := range []struct{ days, rules, want string }{
		{"0", "Type=session:14", "cart14 order14 unknown14"},
		{"0", "Type=session:15", "cart14 order14 session14 unknown14"},
		{"14", "Type=order:2555", "order14 unknown14"},
		{"14", "Type=order:0", "order14 unknown14"},
		{"14", "id=order*:0", "order14"},
		{"0", "Type=session:1,id=sess*:15,id=cart*:2", "order14 session14 unknown14"},
		{"14", "Type=session:1", ""},
	} {
		t.Run(c.days+" "+c.rules, func(t *testing.T) {
			archivetest.Simulate(t, func(t *testing.T) {
				text := settings.Text{RetentionDays: c.days, RetentionRules: c.rules}
				stored := withKinds(t, text, 14)
				mustMaintain(t, stored, text)
				expectKinds(t, stored, c.want)
				repairAll(t, stored)
				expectKinds(t, stored, c.want)

				archivetest.StoreSettings(t, stored, settings.Text{})
				mustMaintain(t, stored, settings.Text{})
				repairAll(t, stored)
				expectKinds(t, stored, "cart14 order14 session14 unknown14")
			})
		})
	}
}

func TestARowStaysUnlessBothSourcesOfTheRulesLetItGo(t *testing.T) {
	one := settings.Text{RetentionDays: "5", RetentionRules: "Type=order:0"}
	other := settings.Text{RetentionDays: "5"}
	for _, texts := range [][2]settings.Text{{one, other}, {other, one}} {
		stored := withKinds(t, texts[0], 14)
		mustMaintain(t, stored, texts[1])
		expectKinds(t, stored, "order14 unknown14")
	}
}

func TestARuleThatIsCorrectedMeanwhileDropsNothing(t *testing.T) {
	text := settings.Text{RetentionRules: "Type=order:1"}
	stored := withKinds(t, text, 14)
	opened := archivetest.Open(t, stored)
	s, err := settings.Parse(text)
	archivetest.Must(t, err)
	archivetest.StoreSettings(t, stored, settings.Text{})
	_, err = maintain.Thin(t.Context(), opened, s.Retention(), format.Days{})
	if err == nil || !strings.Contains(err.Error(), archive.ErrSettingsChanged.Error()) {
		t.Errorf("got %v", err)
	}
	expectKinds(t, stored, "cart14 order14 session14 unknown14")
}

func TestADayIsReadOnceForEachRuleThatComesDue(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		text := settings.Text{RetentionDays: "8", RetentionRules: "Type=session:2,Type=none:4,Type=cart:6"}
		stored := withKinds(t, text, 0)
		mustMaintain(t, stored, text)
		time.Sleep(24 * time.Hour)
		mustMaintain(t, stored, text) // its check of the ledger reads the version that the merge has left
		var reads atomic.Int64
		counting := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
			if op != storetest.List && op != storetest.Delete && strings.HasPrefix(key, format.DataPrefix) {
				reads.Add(1)
			}
			return nil
		}}
		var readAt []int
		for age := 2; age <= 8; age++ {
			time.Sleep(24 * time.Hour)
			for range 2 {
				mustMaintain(t, counting, text)
				if reads.Swap(0) > 0 {
					readAt = append(readAt, age)
				}
			}
		}
		if !slices.Equal(readAt, []int{2, 4, 6}) {
			t.Errorf("the day was read at the ages %v", readAt)
		}
		expectKinds(t, stored, "")
	})
}

func TestOnlyAChangeOfTheRulesCountsManyDays(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		text := settings.Text{RetentionDays: "6", RetentionRules: "Type=session:2,Type=cart:4"}
		stored := withKinds(t, text, 0, 1, 2, 3, 4, 5)
		mustMaintain(t, stored, text)
		time.Sleep(24 * time.Hour)
		if report := mustMaintain(t, stored, text); report.Expired.Days != 1 || report.ExpiredRows != 2 {
			t.Errorf("a usual day counts %+v and %d rows", report.Expired, report.ExpiredRows)
		}
		text.RetentionRules += ",Type=order:1"
		archivetest.StoreSettings(t, stored, text)
		if report := mustMaintain(t, stored, text); report.Expired.Days != 5 {
			t.Errorf("a rule that takes from 5 days counts %+v", report.Expired)
		}
	})
}

func TestRulesApplyToTheQuarantine(t *testing.T) {
	text := settings.Text{PartitionKey: "Wrong", RetentionDays: "5", RetentionRules: "Type=order:0"}
	stored := withKinds(t, text)
	archivetest.Must(t, archivetest.Deliver(t, stored, text, ofKinds(14)...))
	expectWaiting := func(want ...string) {
		t.Helper()
		var waiting []byte
		for _, key := range archivetest.Keys(t, stored, format.QuarantinePrefix) {
			content, _, err := stored.Get(t.Context(), key)
			archivetest.Must(t, err)
			waiting = append(waiting, content...)
		}
		for _, key := range []string{"cart14", "order14", "session14", "unknown14"} {
			if strings.Contains(string(waiting), key) != slices.Contains(want, key) {
				t.Errorf("want %q in quarantine, which has %s", want, waiting)
			}
		}
	}
	mustMaintain(t, stored, text)
	repairAll(t, stored)
	expectWaiting("order14", "unknown14")

	text.RetentionRules += ",Type=cart:0"
	archivetest.StoreSettings(t, stored, text)
	mustMaintain(t, stored, text)
	repairAll(t, stored)
	expectWaiting("cart14", "order14", "unknown14")
}

func TestAHoldKeepsARowFromItsRuleUntilItIsReleased(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		text := settings.Text{RetentionRules: "Type=session:1,Type=cart:1"}
		stored := withKinds(t, text, 14)
		a := archivetest.Open(t, stored)
		archivetest.Must(t, a.RaiseToFormat3(t.Context()))
		holds, err := a.ListHolds(t.Context())
		archivetest.Must(t, err)
		hold, err := holds.New(new(archivetest.ByKeys("session14")), a.Manifest.Salt, time.Now(), "case 1")
		archivetest.Must(t, err)
		archivetest.Must(t, hold.Put(t.Context(), stored))
		mustMaintain(t, stored, text)
		expectKinds(t, stored, "order14 session14 unknown14")

		archivetest.Must(t, hold.Release(t.Context(), stored, time.Now()))
		mustMaintain(t, stored, text)
		expectKinds(t, stored, "order14 unknown14")
	})
}

func TestEveryFaultInThinningIsSafe(t *testing.T) {
	text := settings.Text{RetentionRules: "Type=session:14"}
	s, err := settings.Parse(text)
	archivetest.Must(t, err)
	thin := func(t *testing.T, in store.Store) error {
		a, err := archive.Open(t.Context(), in)
		if err == nil {
			_, err = maintain.Thin(t.Context(), a, s.Retention(), format.Days{})
		}
		return err
	}
	storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
		stored := withKinds(t, text, 14)
		if err := thin(t, fault.Wrap(stored)); err != nil && !fault.Struck() {
			t.Error(err)
		}
		archivetest.Must(t, thin(t, stored))
		expectKinds(t, stored, "cart14 order14 unknown14")
	})
}

func TestRulesMakeFormat3(t *testing.T) {
	stored := new(storetest.Memory)
	for want, rules := range []string{"", "Type=session:14"} {
		s, err := settings.Parse(settings.Text{RetentionRules: rules})
		archivetest.Must(t, err)
		m, err := archive.UpdateManifest(t.Context(), stored, func(m *archive.Manifest) error {
			return m.Apply(t.Context(), stored, s)
		})
		if err != nil || m.Format != format.Version+want {
			t.Errorf("the rules %q give %+v and %v", rules, m, err)
		}
	}
}
