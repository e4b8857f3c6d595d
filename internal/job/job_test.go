package job_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

var readAll = phases(func(a *archive.Archive) []phase { return []phase{ending(reading(a))} })

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("the error is %v, want %q", err, want)
	}
}

func TestPhasesRunInOrderOverTheDaysOfTheJob(t *testing.T) {
	everyWay(t, func(t *testing.T, run way) {
		got, err := run(t, filled(t, 1, 2, 1, 1), func(a *archive.Archive) job.Job[diary] {
			return job.Job[diary]{
				Archive: a,
				Days:    format.Days{From: new(format.Day(2)), To: new(format.Day(3))},
				Start:   diary{Lines: []string{"earlier"}},
				Phases:  []phase{step("first"), ending(reading(a)), step("last")},
			}
		})
		archivetest.Must(t, err)
		expect(t, got, "earlier", "first after 1", "read 2", "read 2", "read 3", "last after 7",
			"day 2: 2 files, 2 usable, 0 problems, finished true, relisted false",
			"day 3: 1 files, 1 usable, 0 problems, finished true, relisted false")
	})
}

func until(lines int, from string) phase {
	return phase{From: from, Again: func(_ context.Context, d *diary) (bool, error) {
		return len(d.Lines) < lines, nil
	}}
}

func TestALoopGoesBackToTheNearestPhaseOfItsName(t *testing.T) {
	everyWay(t, func(t *testing.T, run way) {
		got, err := run(t, filled(t, 1), phases(func(a *archive.Archive) []phase {
			return []phase{step("begin"), step("once"), step("begin"), reading(a), until(6, "begin"), step("end")}
		}))
		archivetest.Must(t, err)
		expect(t, got, "begin after 0", "once after 1", "begin after 2", "read 1",
			"begin after 4", "read 1", "end after 6")
	})
}

func TestIfAsksAsEachPhaseBegins(t *testing.T) {
	isEmpty := func(d *diary) bool { return len(d.Lines) == 0 }
	always := func(*diary) bool { return true }
	everyWay(t, func(t *testing.T, run way) {
		got, err := run(t, filled(t, 2, 1), phases(func(a *archive.Archive) []phase {
			return slices.Concat(
				job.If(isEmpty, reading(a), step("too late")),
				job.If(always, job.If(isEmpty, step("inner"))...),
				job.If(isEmpty, job.If(always, reading(a))...),
				job.If(always, step("end")))
		}))
		archivetest.Must(t, err)
		expect(t, got, "read 1", "read 1", "read 2", "end after 3")
	})
}

// volumes is a report with two parts.
type volumes struct{ First, Second diary }

func (v *volumes) Add(other volumes) {
	v.First.Add(other.First)
	v.Second.Add(other.Second)
}

func TestWithinKeepsEachPartOfAReportToItself(t *testing.T) {
	a := archivetest.Open(t, filled(t, 1))
	isEmpty := func(d *diary) bool { return len(d.Lines) == 0 }
	first := []phase{step("begin"), reading(a), until(4, "begin")}
	second := job.If(isEmpty, ending(reading(a)), step("too late"))
	got, err := job.Run(t.Context(), job.Job[volumes]{Archive: a, Phases: slices.Concat(
		job.Within(first, func(v *volumes) *diary { return &v.First }),
		job.Within(second, func(v *volumes) *diary { return &v.Second }))})
	archivetest.Must(t, err)
	expect(t, got.First, "begin after 0", "read 1", "begin after 2", "read 1")
	expect(t, got.Second, "read 1", "day 1: 1 files, 1 usable, 0 problems, finished true, relisted false")
}

// alsoWithin runs a scenario as it is, and with its phases passed through Within.
func alsoWithin(t *testing.T, scenario func(t *testing.T, run way)) {
	everyWay(t, func(t *testing.T, run way) {
		scenario(t, run)
		scenario(t, func(t *testing.T, s store.Store, newJob toy) (diary, error) {
			return run(t, s, func(a *archive.Archive) job.Job[diary] {
				j := newJob(a)
				j.Phases = job.Within(j.Phases, func(d *diary) *diary { return d })
				return j
			})
		})
	})
}

func TestAFailedTaskIsSetAsideAndTheJobEndsWhereItNeedsAll(t *testing.T) {
	needsAll := func(name string) phase {
		p := step(name)
		p.NeedsAll = true
		return p
	}
	alsoWithin(t, func(t *testing.T, run way) {
		s := filled(t, 3, 1)
		got, err := run(t, failing(s, storetest.ErrStaged, archivetest.Files(t, s)[0]),
			phases(func(a *archive.Archive) []phase {
				return []phase{needsAll("first"), ending(reading(a)), step("anyway"), needsAll("vouch"), step("last")}
			}))
		expectError(t, err, "staged failure")
		expect(t, got, "first after 0", "read 1", "read 1", "read 2", "anyway after 6",
			"day 1: 3 files, 2 usable, 0 problems, finished false, relisted false",
			"day 2: 1 files, 1 usable, 0 problems, finished true, relisted false")
	})
}

func TestAnErrorOutsideATaskIsTheErrorOfTheJob(t *testing.T) {
	staged := storetest.ErrStaged
	for name, spoil := range map[string]func(*phase){
		"step": func(p *phase) { p.Step = func(context.Context, *diary) error { return staged } },
		"loop": func(p *phase) { p.Again = func(context.Context, *diary) (bool, error) { return false, staged } },
		"list": func(p *phase) {
			p.List = func(context.Context, format.Days, *diary) ([]archive.Day, error) { return nil, staged }
		},
		"plan": func(p *phase) {
			p.Plan = func(context.Context, *job.Day) ([]job.Task, error) { return nil, staged }
		},
		"plan with tasks": func(p *phase) {
			p.Plan = func(_ context.Context, day *job.Day) ([]job.Task, error) {
				return []job.Task{{Kind: "read", Day: day.Day, Files: day.Usable(nil)}}, staged
			}
			p.Run = func(context.Context, job.Task) (result, error) { panic("a task of a failed plan runs") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			alsoWithin(t, func(t *testing.T, run way) {
				got, err := run(t, filled(t, 1), phases(func(a *archive.Archive) []phase {
					spoilt, last := ending(reading(a)), step("last")
					spoil(&spoilt)
					last.NeedsAll = strings.HasPrefix(name, "plan") // which is the failure of one day
					return []phase{spoilt, last}
				}))
				expectError(t, err, "staged failure")
				if text := fmt.Sprint(got); strings.Contains(text, "last") || strings.Contains(text, "finished true") {
					t.Errorf("the report is %s", text)
				}
			})
		})
	}
}

func TestProposedTasksReachTheNextPlanAndTheirChangesTheDay(t *testing.T) {
	merging := func(a *archive.Archive) []phase {
		p := reading(a)
		p.Plan = func(_ context.Context, day *job.Day) ([]job.Task, error) {
			old := day.Usable(func(file archive.File) bool { return !day.Made(file) })
			for _, n := range []int{1, 2} {
				look := job.Task{Kind: "look", Day: day.Day, Files: old, Args: []int{n}}
				if len(old) > 0 && !day.HasRun(look) {
					return append(day.Proposed, look), nil
				}
			}
			return day.Proposed, nil
		}
		p.Run = func(ctx context.Context, task job.Task) (r result, _ error) {
			r.Report.note("%s %v at %d files", task.Kind, task.Args, len(task.Files))
			switch {
			case task.Kind == "merge":
				r.Added = []archive.File{put(t, a.Store(), task.Day, 99)}
				r.Removed = task.Files
			case task.Args[0] == 2:
				r.Proposed = job.Split(a, "merge", task.Files)
			}
			return r, nil
		}
		return []phase{ending(p)}
	}
	alsoWithin(t, func(t *testing.T, run way) {
		got, err := run(t, filled(t, 3), phases(merging))
		archivetest.Must(t, err)
		expect(t, got, "look [1] at 3 files", "look [2] at 3 files", "merge [] at 3 files",
			"day 1: 1 files, 1 usable, 0 problems, finished true, relisted false")
	})
}

func TestADayIsPlannedAgainOnlyOnceAllItsTasksHaveRun(t *testing.T) {
	everyWay(t, func(t *testing.T, run way) {
		got, err := run(t, filled(t, 1), phases(func(a *archive.Archive) []phase {
			p := reading(a)
			p.Plan = func(_ context.Context, day *job.Day) ([]job.Task, error) {
				if day.Has("planned", day.Files[0]) {
					return nil, nil
				}
				day.Add(put(t, a.Store(), day.Day, 99))
				day.Mark("planned", day.Files[0])
				return slices.Concat(job.Split(a, "read", day.Files[:1]), job.Split(a, "read", day.Files[1:])), nil
			}
			return []phase{p}
		}))
		archivetest.Must(t, err)
		expect(t, got, "read 1", "read 1")
	})
}

// replacing lets another process replace the first file that is read, so many times over.
func replacing(t *testing.T, s store.Store, times int) store.Store {
	return storetest.Hooked{Store: s, Before: func(op storetest.Op, key string) error {
		if op != storetest.Get || !strings.HasPrefix(key, format.DataPrefix) || times == 0 {
			return nil
		}
		times--
		put(t, s, 1, 50+times)
		return s.Delete(t.Context(), key)
	}}
}

func TestADayIsListedAgainAsOftenAsAnInputIsReplaced(t *testing.T) {
	everyWay(t, func(t *testing.T, run way) {
		got, err := run(t, replacing(t, filled(t, 2), 25), readAll)
		archivetest.Must(t, err)
		expect(t, got, "read 1", "read 1", "day 1: 2 files, 2 usable, 0 problems, finished true, relisted true")
	})
}

func TestANewListingDoesNotLoseWhatATaskHasProposed(t *testing.T) {
	everyWay(t, func(t *testing.T, run way) {
		var wasGone atomic.Bool
		got, err := run(t, filled(t, 1), phases(func(a *archive.Archive) []phase {
			p := reading(a)
			p.Plan = func(_ context.Context, day *job.Day) ([]job.Task, error) {
				if look := job.Split(a, "look", day.Files); !day.HasRun(look[0]) {
					return look, nil
				}
				return day.Proposed, nil
			}
			p.Run = func(_ context.Context, task job.Task) (r result, _ error) {
				if task.Kind == "look" {
					r.Proposed = job.Split(a, "merge", task.Files)
				} else if !wasGone.Swap(true) {
					return r, store.ErrNotFound
				}
				r.Report.note("%s", task.Kind)
				return r, nil
			}
			return []phase{p}
		}))
		archivetest.Must(t, err)
		expect(t, got, "look", "look", "merge")
	})
}

func TestADayIsListedAgainInTheArchiveOfItsPhase(t *testing.T) {
	alsoWithin(t, func(t *testing.T, run way) {
		other := replacing(t, filled(t, 1), 1)
		got, err := run(t, filled(t, 3), phases(func(*archive.Archive) []phase {
			in := archivetest.Open(t, other)
			p := reading(in)
			p.In = in
			return []phase{p}
		}))
		archivetest.Must(t, err)
		expect(t, got, "read 1")
	})
}

func TestAStoreThatGoesOnListingAMissingFileEndsTheJob(t *testing.T) {
	everyWay(t, func(t *testing.T, run way) {
		s := filled(t, 1)
		_, err := run(t, failing(s, store.ErrNotFound, archivetest.Files(t, s)...), readAll)
		expectError(t, err, "it is listed, yet there is no such object")
	})
}

func TestAFailureToListAgainIsNotAnEmptyDay(t *testing.T) {
	everyWay(t, func(t *testing.T, run way) {
		s := filled(t, 1)
		unlisted := &storetest.Hooked{Store: s}
		in := archivetest.Open(t, unlisted)
		unlisted.Before = func(storetest.Op, string) error { return storetest.ErrStaged }
		gone := failing(s, store.ErrNotFound, archivetest.Files(t, s)...)
		_, err := run(t, gone, phases(func(a *archive.Archive) []phase {
			p := reading(a)
			p.In = in
			return []phase{p}
		}))
		expectError(t, err, "staged failure")
	})
}

func TestBadOutputEndsOnlyItsDayAndDamagedInputOnlyItsFile(t *testing.T) {
	everyWay(t, func(t *testing.T, run way) {
		got, err := run(t, filled(t, 1, 2), phases(func(a *archive.Archive) []phase {
			p := reading(a)
			p.Run = func(_ context.Context, task job.Task) (r result, _ error) {
				r.Report.note("tried %d", task.Day)
				problem := &store.Problem{URL: "output", Cause: errors.New("it is damaged")}
				if task.Day == 1 {
					return r, fmt.Errorf("write: %w", problem)
				}
				r.Problems = archive.Problems{task.Files[0].Key(): problem}
				return r, nil
			}
			return []phase{ending(p)}
		}))
		archivetest.Must(t, err)
		expect(t, got, "tried 1", "tried 2", "tried 2",
			"day 1: 1 files, 1 usable, 1 problems, finished false, relisted false",
			"day 2: 2 files, 0 usable, 2 problems, finished true, relisted false")
	})
}

func TestNewDaysDoNotKeepAJobGoing(t *testing.T) {
	everyWay(t, func(t *testing.T, run way) {
		s := filled(t, 1, 0, 1, 0, 1)
		got, err := run(t, s, phases(func(a *archive.Archive) []phase {
			p := reading(a)
			p.Run = func(_ context.Context, task job.Task) (r result, _ error) {
				for _, day := range []format.Day{2, 4, task.Day + 10} {
					put(t, s, day, 0)
				}
				r.Report.note("read %d", task.Day)
				return r, nil
			}
			return []phase{p}
		}))
		archivetest.Must(t, err)
		expect(t, got, "read 1", "read 3", "read 5")
	})
}

func doneIn(a *archive.Archive) state.Table[bool] { return state.NewTable[bool](a.State, "done", "") }

// remembering is a job whose tasks note their days in the archive's state.
func remembering(j job.Job[diary]) toy {
	return func(a *archive.Archive) job.Job[diary] {
		p := reading(a)
		p.Run = func(_ context.Context, task job.Task) (result, error) {
			doneIn(a).Set(task.Day, "day", true)
			return result{}, nil
		}
		j.Archive = a
		j.Phases = []phase{p}
		return j
	}
}

func TestProgressIsSavedWhereItMayBe(t *testing.T) {
	for name, c := range map[string]struct {
		job                   job.Job[diary]
		denied, saved, failed bool
	}{
		"a job":                         {saved: true},
		"a job that is denied":          {denied: true, failed: true},
		"a preview":                     {job: job.Job[diary]{Preview: true}},
		"a read-only job":               {job: job.Job[diary]{ReadOnly: true}, saved: true},
		"a read-only job that's denied": {job: job.Job[diary]{ReadOnly: true}, denied: true},
	} {
		t.Run(name, func(t *testing.T) {
			everyWay(t, func(t *testing.T, run way) {
				s := filled(t, 1, 1)
				_, err := run(t, storetest.Hooked{Store: s, Before: func(op storetest.Op, key string) error {
					isWrite := op == storetest.Swap || op == storetest.Create || op == storetest.Delete
					if isWrite && c.job.Preview {
						t.Errorf("a preview writes %s", key)
					}
					if isWrite && c.denied {
						return storetest.ErrStaged
					}
					return nil
				}}, remembering(c.job))
				next := archivetest.Open(t, s)
				archivetest.Must(t, next.State.Load(t.Context(), 1, 2))
				first, _ := doneIn(next).Get(1, "day")
				second, _ := doneIn(next).Get(2, "day")
				if first != c.saved || second != c.saved || (err != nil) != c.failed {
					t.Errorf("saved: %t and %t, with the error %v", first, second, err)
				}
			})
		})
	}
}
