package stepfn

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/verify"
)

// faultyPlayer meets the fault in one try of one step. The next try has a new worker.
func faultyPlayer(t *testing.T, stored store.Store, fault *storetest.Fault) *player {
	return &player{t: t, stored: stored, through: func(Request) store.Store {
		if fault.Struck() {
			return stored
		}
		return fault.Wrap(stored)
	}}
}

func expectSound(t *testing.T, in store.Store) {
	t.Helper()
	report, err := verify.Run(t.Context(), openSmall(t, in), verify.Options{})
	if err != nil || len(report.Problems) > 0 {
		t.Errorf("verify gives %+v and %v", report, err)
	}
}

func TestErasureJobSurvivesEachFault(t *testing.T) {
	start, others := plainArchive(t, 1, 2)
	storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
		stored := start.Clone()
		got, err := faultyPlayer(t, stored, fault).erase(userErasure())
		if err != nil || got.Rows != 2 || got.Files > 2 || got.Resumed || len(got.Problems) > 0 {
			t.Errorf("got %+v and %v, want 2 rows, also if a worker could not report its files", got, err)
		}
		archivetest.ExpectStored(t, stored, others...)
		expectForgotten(t, stored)
		expectSound(t, stored)
	})
}

func TestCompactionJobSurvivesEachFault(t *testing.T) {
	if testing.Short() {
		t.Skip("make model runs it")
	}
	start, others := plainArchive(t, 1, 1)
	compactHere(t, start, compact.Options{})
	archivetest.PutMarker(t, start, userErasure().Selector, userErasure().Moment)
	deliver(t, start, expiry(firstDay+1, "new", ofOthers))
	storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
		stored := start.Clone()
		archivetest.Must(t, faultyPlayer(t, stored, fault).compact(compact.Options{}).Err())
		archivetest.ExpectOnce(t, stored, append(slices.Clone(others), private+"-new"))
		expectForgotten(t, stored)
		expectSound(t, stored)
	})
}

// killAfterEffect kills the first try of each unit as it is about to store its receipt.
func (p *player) killAfterEffect() {
	tried := map[string]bool{}
	p.through = func(request Request) store.Store {
		id := asJSON(p.t, request)
		if request.Step != StepUnit || tried[id] {
			return p.stored
		}
		tried[id] = true
		return storetest.Hooked{Store: p.stored, Before: func(op storetest.Op, key string) error {
			if (op == storetest.Create || op == storetest.Swap) && strings.HasPrefix(key, jobsPrefix) {
				return storetest.ErrStaged
			}
			return nil
		}}
	}
}

func TestKilledWorkersTombstoneStillStartsTheSecondPass(t *testing.T) {
	stored := emptyArchive(t)
	deliver(t, stored, expiry(firstDay, "a", ofThem), expiry(firstDay, "b", ofOthers))
	archivetest.StoreSettings(t, stored, settings.Text{ExcludeAttributes: "user"})
	compactHere(t, stored, compact.Options{Rewrite: true, AllowLoss: true}) // now only a version names the user
	p := &player{t: t, stored: stored}
	p.killAfterEffect()
	_, err := p.erase(userErasure())
	archivetest.Must(t, err)
	archivetest.ExpectStored(t, stored, private+"-b")
}

func TestJobBesideLocalCommands(t *testing.T) {
	besides := map[string]func(*testing.T, store.Store){
		"compact": func(t *testing.T, in store.Store) { compactHere(t, in, compact.Options{}) },
		"ingest":  func(t *testing.T, in store.Store) { deliver(t, in, expiry(firstDay, "00-0", ofOthers)) },
		"erase": func(t *testing.T, in store.Store) {
			_, err := erase.Run(t.Context(), openSmall(t, in), userErasure())
			archivetest.Must(t, err)
		},
	}
	jobs := map[string]func(*player) error{
		"rewrite": func(p *player) error { return p.compact(compact.Options{Rewrite: true}).Err() },
		"erase": func(p *player) error {
			_, err := p.erase(userErasure())
			return err
		},
		"verify": func(p *player) error {
			outcome := p.run(Task{Verify: new(verify.Options)})
			expectSame(p.t, "the problems", outcome.Verify.Problems, nil)
			return outcome.Err()
		},
	}
	start, others := plainArchive(t, 2, 3)
	for besideName, beside := range besides {
		for jobName, run := range jobs {
			for at := 1; at <= 4; at++ {
				t.Run(fmt.Sprint(besideName, " before unit ", at, " of ", jobName), func(t *testing.T) {
					stored := start.Clone()
					p := &player{t: t, stored: stored}
					p.beforeUnit = func(job.Task) bool {
						if len(p.units) == at {
							beside(t, stored)
						}
						return true
					}
					archivetest.Must(t, run(p))
					expectSound(t, stored)
					if jobName == "erase" || besideName == "erase" {
						archivetest.ExpectStored(t, stored, others...)
						expectForgotten(t, stored)
					} else {
						expectSameData(t, stored, start)
					}
				})
			}
		}
	}
}

func TestJobEndsAlthoughFilesKeepArriving(t *testing.T) {
	stored, _ := plainArchive(t, 2, 3)
	p := &player{t: t, stored: stored}
	p.beforeUnit = func(job.Task) bool {
		key := fmt.Sprint("new-", len(p.units))
		deliver(t, stored, expiry(firstDay, key), expiry(firstDay+format.Day(len(p.units)), key))
		return true
	}
	if got := p.compact(compact.Options{}); got.Error != "" || got.Compact.Days != 2 {
		t.Errorf("got %s, want the 2 days that there were", asJSON(t, got))
	}
}

func TestUnitWithAnInputGoneKeepsWhatItHasRead(t *testing.T) {
	stored, _ := plainArchive(t, 1, 2)
	first := archivetest.Files(t, stored)[0]
	p := &player{t: t, stored: stored, beforeUnit: func(job.Task) bool {
		archivetest.Must(t, stored.Delete(t.Context(), first.Key()))
		return true
	}}
	got := p.run(Task{Verify: new(verify.Options)}).Verify
	if got.Files != 1 || got.Rows != 2 || len(got.Missing) != 1 || len(p.units) != 2 {
		t.Errorf("got %+v after %d units, want each file read once, and the deleted one named", got, len(p.units))
	}
}

func TestFailingUnitIsNamedAndOnlyItIsLeft(t *testing.T) {
	for name, run := range map[string]func(*player) error{
		"compact": func(p *player) error { return p.compact(compact.Options{}).Err() },
		"rewrite": func(p *player) error { return p.compact(compact.Options{Rewrite: true}).Err() },
		"verify":  func(p *player) error { return p.run(Task{Verify: new(verify.Options)}).Err() },
		"erase": func(p *player) error {
			request := userErasure()
			request.Moment = time.Now()
			_, err := p.erase(request)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			stored, _ := plainArchive(t, 4, 2)
			bad := (firstDay + 1).Folder(format.DataPrefix)
			p := &player{t: t, stored: stored, planUnits: 1}
			p.failing(storetest.Get, bad)
			if err := fmt.Sprint(run(p)); !strings.Contains(err, bad) || !strings.Contains(err, "access denied") {
				t.Fatalf("got %s, want the unit and its cause", err)
			}
			if name == "compact" {
				if got := compactHere(t, stored.Clone(), compact.Options{}); len(got.Steps) != 1 {
					t.Errorf("a local run makes the merges %+v, want only the one that is left", got.Steps)
				}
			}
			p.through = nil
			archivetest.Must(t, run(p))
			for _, unit := range p.units {
				if unit.Day != firstDay+1 && unit.Kind != "versions" {
					t.Errorf("the second job repeats %+v", unit)
				}
			}
		})
	}
}

func TestFailingMergeDoesNotKeepErasedRowsOfOtherDays(t *testing.T) {
	stored, _ := plainArchive(t, 1, 1)
	compactHere(t, stored, compact.Options{})
	archivetest.PutMarker(t, stored, userErasure().Selector, userErasure().Moment)
	deliver(t, stored, expiry(firstDay+1, "new", ofOthers))
	p := &player{t: t, stored: stored}
	p.failing(storetest.Create, (firstDay + 1).Folder(format.DataPrefix))
	if p.compact(compact.Options{}).Err() == nil {
		t.Error("the job has succeeded")
	}
	expectForgotten(t, stored)
}

func TestJobGivesUpAfterARoundOfFailures(t *testing.T) {
	stored, _ := plainArchive(t, 3*minHopelessUnits, 1)
	p := &player{t: t, stored: stored, planUnits: minHopelessUnits}
	p.failing(storetest.Get, format.DataPrefix)
	got := p.compact(compact.Options{})
	if len(p.units) != minHopelessUnits || !strings.Contains(got.Error, "access denied") || got.Compact.Backlog == 0 {
		t.Errorf("got %s after %d units, want the cause after one round", asJSON(t, got), len(p.units))
	}
}

func TestResumedRewriteDoesNotStartOverWhileItsSweepRuns(t *testing.T) {
	stored, _ := plainArchive(t, 3, 1)
	archivetest.PutMarker(t, stored, userErasure().Selector, userErasure().Moment)
	p := &player{t: t, stored: stored}
	p.failing(storetest.Get, firstDay.Folder(format.DataPrefix))
	if p.compact(compact.Options{Rewrite: true}).Err() == nil {
		t.Fatal("the first job has succeeded")
	}
	p.through = nil
	for _, want := range []int{1, 3} { // what is left, and then a new rewrite
		if got := p.compact(compact.Options{Rewrite: true}); got.Error != "" || len(got.Compact.Steps) != want {
			t.Errorf("got %s, want %d merges", asJSON(t, got), want)
		}
	}
}

func TestJobThatBeganWithNothingToMergeLeavesLaterFiles(t *testing.T) {
	stored, _ := plainArchive(t, 1, 1)
	compactHere(t, stored, compact.Options{})
	archivetest.PutMarker(t, stored, userErasure().Selector, userErasure().Moment)
	p := &player{t: t, stored: stored}
	p.beforeUnit = func(unit job.Task) bool {
		deliver(t, stored, expiry(firstDay+1, fmt.Sprint("new-", len(p.units))))
		if unit.Kind == "new files" {
			t.Errorf("the job has planned %+v", unit)
		}
		return true
	}
	archivetest.Must(t, p.compact(compact.Options{}).Err())
	expectForgotten(t, stored)
}
