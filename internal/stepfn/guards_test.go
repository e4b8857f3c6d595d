package stepfn

import (
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store/storetest"
)

func TestUnitWithoutAReceiptFailsTheJob(t *testing.T) {
	stored, _ := plainArchive(t, 2, 1)
	p := &player{t: t, stored: stored, beforeUnit: func(unit job.Task) bool { return unit.Day != firstDay }}
	_, err := p.erase(userErasure())
	if err == nil || !strings.Contains(err.Error(), noReceipt) {
		t.Errorf("got %v, want the unit without a receipt", err)
	}
	register, err := erase.Register(t.Context(), openSmall(t, stored))
	if err != nil || len(register) != 1 || register[0].Finished {
		t.Errorf("the register has %+v and %v, want one unfinished erasure", register, err)
	}
}

func TestChangedSettingsStopARewrite(t *testing.T) {
	for _, confirmed := range []bool{true, false} {
		stored, _ := plainArchive(t, 3, 1)
		before := storedRows(t, openSmall(t, stored))
		p := &player{t: t, stored: stored, planUnits: 2}
		p.beforeUnit = func(job.Task) bool {
			if len(p.units) == 2 {
				archivetest.StoreSettings(t, stored, settings.Text{ExcludeAttributes: "user"})
			}
			return true
		}
		got := p.compact(compact.Options{Rewrite: true, AllowLoss: confirmed})
		if changed := "the settings have changed"; !strings.HasPrefix(got.Error, changed) || got.Compact == nil {
			t.Errorf("got %s, want a report and %q", asJSON(t, got), changed)
		}
		expectSame(t, "the rows", storedRows(t, openSmall(t, stored)), before)
	}
}

func TestJobKeepsTheVersionOfADamagedFile(t *testing.T) {
	stored, _ := plainArchive(t, 1, 1)
	compactHere(t, stored, compact.Options{})
	merged := archivetest.Files(t, stored)[0]
	archivetest.Must(t, overwrite(t.Context(), stored, merged.Key(), make([]byte, merged.Size)))
	versions := archivetest.Keys(t, stored.Noncurrent(), merged.Key())
	got, err := (&player{t: t, stored: stored}).erase(userErasure())
	if err != nil || len(got.Problems) != 2 {
		t.Errorf("got %s and %v, want the file and its version named", asJSON(t, got), err)
	}
	expectSame(t, "the versions", archivetest.Keys(t, stored.Noncurrent(), format.DataPrefix), versions)
}

// A marker comes after each unit in turn. If a receipt were taken to cover it, the
// next compaction would pass over its rows.
func TestReceiptClaimsNoMarkerThatItsWorkerDidNotTest(t *testing.T) {
	start, others := plainArchive(t, 3, 1)
	compactHere(t, start, compact.Options{Days: format.OneDay(firstDay)})
	archivetest.PutMarker(t, start, archivetest.ByKeys("nobody"), userErasure().Moment)
	for _, renumber := range []bool{false, true} {
		for at := 2; at <= 4; at++ {
			stored := start.Clone()
			p := &player{t: t, stored: stored}
			p.beforeUnit = func(job.Task) bool {
				if len(p.units) != at {
					return true
				}
				if renumber {
					lost := append(archivetest.Keys(t, stored, format.ErasurePrefix), format.MarkerIndexKey)
					archivetest.Must(t, stored.Delete(t.Context(), lost...))
				}
				archivetest.PutMarker(t, stored, userErasure().Selector, userErasure().Moment)
				return true
			}
			archivetest.Must(t, p.compact(compact.Options{}).Err())
			if len(p.units) < at {
				t.Fatalf("the job had only %d units", len(p.units))
			}
			archivetest.ExpectShown(t, stored, others)
			compactHere(t, stored, compact.Options{})
			expectForgotten(t, stored)
		}
	}
}

func TestTidyDeletesOnlyOldJobFolders(t *testing.T) {
	stored := new(storetest.Memory)
	now := time.Now()
	old := newFolder(now.Add(-KeepOutcomes - time.Minute))
	kept := []string{
		format.DataPrefix + "x",
		jobsPrefix + "0-notes/a.txt",
		newFolder(now.Add(-KeepOutcomes + time.Minute)).outcome(),
		format.StatePrefix + "verify.json",
	}
	for _, key := range append([]string{old.outcome(), old.receipt(1, 2)}, kept...) {
		archivetest.Must(t, overwrite(t.Context(), stored, key, []byte("{}")))
	}
	archivetest.Must(t, Tidy(t.Context(), stored, now))
	expectSame(t, "the objects", archivetest.Keys(t, stored, ""), kept)
}

func TestWorkerRefusesWhatIsNoStepOfAJob(t *testing.T) {
	stored := emptyArchive(t)
	before := archivetest.Keys(t, stored, "")
	job := string(newFolder(time.Now()))
	for _, request := range []Request{
		{Step: StepFinish}, {Step: StepPlan, Job: "../../data"}, {Job: job}, {Step: StepUnit, Job: job},
		{Step: StepPlan, Job: job}, {Step: StepFinish, Job: job}, {Step: StepUnit, Job: job, Unit: new(UnitPlace)},
	} {
		if _, err := (&Worker{Archive: stored}).Handle(t.Context(), request); err == nil {
			t.Errorf("%+v has succeeded", request)
		}
	}
	expectSame(t, "the objects", archivetest.Keys(t, stored, ""), before)
}

func TestAJobOfAnEarlierReleaseFailsAndSaysSo(t *testing.T) {
	stored, _ := plainArchive(t, 1, 1)
	before := dataKeys(t, stored)
	dir := newFolder(time.Now())
	archivetest.Must(t, putOnce(t.Context(), stored, dir.task(), []byte(`{"compact":{"days":{}}}`)))
	archivetest.Must(t, putOnce(t.Context(), stored, dir.units(0), []byte(`{"journal":"compact-1","unit":{}}`)))
	w := &Worker{Archive: stored}
	if _, err := w.Handle(t.Context(), Request{Step: StepUnit, Job: string(dir), Unit: new(UnitPlace)}); err == nil {
		t.Error("its unit has run")
	}
	next, err := w.Handle(t.Context(), Request{Step: StepPlan, Job: string(dir), Round: 1})
	archivetest.Must(t, err)
	last, err := w.Handle(t.Context(), next)
	archivetest.Must(t, err)
	outcome, err := getJSON[Outcome](t.Context(), stored, dir.outcome())
	if err != nil || !last.Failed || !strings.Contains(outcome.Error, "run the command again") {
		t.Errorf("got %+v, %+v and %v", last, outcome, err)
	}
	expectSame(t, "the files", dataKeys(t, stored), before)
	if again := (&player{t: t, stored: stored}).compact(compact.Options{}); again.Compact.Days != 1 {
		t.Errorf("started again, it gives %s", asJSON(t, again))
	}
}
