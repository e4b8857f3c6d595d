package job_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// diary is the report of the toy jobs.
type diary struct{ Lines []string }

func (d *diary) Add(other diary) { d.Lines = append(d.Lines, other.Lines...) }

func (d *diary) note(text string, args ...any) { d.Lines = append(d.Lines, fmt.Sprintf(text, args...)) }

type (
	phase  = job.Phase[diary]
	result = job.Result[diary]
	// toy makes a job anew for each process.
	toy func(*archive.Archive) job.Job[diary]
	// way takes a job to its end.
	way func(*testing.T, store.Store, toy) (diary, error)
)

func phases(of func(*archive.Archive) []phase) toy {
	return func(a *archive.Archive) job.Job[diary] { return job.Job[diary]{Archive: a, Phases: of(a)} }
}

// filled returns a store with so many files in day 1, day 2, and so on.
func filled(t *testing.T, files ...int) *storetest.Memory {
	s := new(storetest.Memory)
	for i, count := range files {
		for n := range count {
			put(t, s, format.Day(i+1), n)
		}
	}
	return s
}

// put stores a file of two bytes.
func put(t *testing.T, s store.Store, day format.Day, n int) archive.File {
	return archivetest.StoreContent(t, s, day, 0, fmt.Appendf(nil, "%02d", n))
}

// step notes how many lines came before it.
func step(name string) phase {
	return phase{Name: name, Step: func(_ context.Context, d *diary) error {
		d.note("%s after %d", name, len(d.Lines))
		return nil
	}}
}

// reading reads each file in a task of its own.
func reading(a *archive.Archive) phase {
	return phase{
		Name: "read",
		List: func(ctx context.Context, days format.Days, _ *diary) ([]archive.Day, error) {
			listing, err := a.List(ctx, days)
			return listing.Days, err
		},
		Plan: func(_ context.Context, day *job.Day) (tasks []job.Task, _ error) {
			for _, file := range day.Usable(func(file archive.File) bool { return !day.Has("read", file) }) {
				tasks = append(tasks, job.Split(a, "read", []archive.File{file})...)
			}
			return tasks, nil
		},
		Run: func(ctx context.Context, task job.Task) (r result, _ error) {
			_, _, err := a.Store().Get(ctx, task.Files[0].Key())
			if err == nil {
				r.Report.note("read %d", task.Day)
			}
			return r, err
		},
	}
}

// ending has a phase note what became of each day.
func ending(p phase) phase {
	p.End = func(day *job.Day, d *diary) {
		d.note("day %d: %d files, %d usable, %d problems, finished %t, relisted %t",
			day.Day, len(day.Files), len(day.Usable(nil)), len(day.Problems), day.Finished, day.Relisted)
	}
	return p
}

// failing makes the reads of some files fail.
func failing(s store.Store, cause error, files ...archive.File) store.Store {
	return storetest.Hooked{Store: s, Before: func(_ storetest.Op, key string) error {
		if slices.ContainsFunc(files, func(file archive.File) bool { return file.Key() == key }) {
			return cause
		}
		return nil
	}}
}

func locally(t *testing.T, s store.Store, newJob toy) (diary, error) {
	return job.Run(t.Context(), newJob(archivetest.Open(t, s)))
}

func inRoundsOf(limit int) way {
	return func(t *testing.T, s store.Store, newJob toy) (report diary, _ error) {
		c := cluster{t: t, store: s, newJob: newJob}
		for range 100 {
			if err := c.plan(limit); err != nil {
				return report, err
			}
			if len(c.round.Orders) == 0 {
				archivetest.Must(t, json.Unmarshal(c.round.Report, &report))
				return report, c.round.Failure
			}
			c.work()
		}
		return report, errors.New("the job does not end")
	}
}

// cluster gives each plan and each task a process of its own. Only JSON goes between them.
type cluster struct {
	t        *testing.T
	store    store.Store
	newJob   toy
	round    job.Round
	receipts []job.Receipt
}

func (c *cluster) process() job.Rounds { return job.InRounds(c.newJob(archivetest.Open(c.t, c.store))) }

func (c *cluster) plan(limit int) (err error) {
	c.round, err = c.process().Plan(c.t.Context(), c.round.Position, c.receipts, limit)
	c.receipts = nil
	if len(c.round.Orders) > limit {
		c.t.Fatalf("a round has %d tasks, and the limit is %d", len(c.round.Orders), limit)
	}
	return err
}

func (c *cluster) work() {
	for _, order := range c.round.Orders {
		receipt, err := c.process().Do(c.t.Context(), sent(c.t, order))
		if err != nil {
			receipt = job.FailedReceipt(order, err.Error())
		}
		receipt = sent(c.t, receipt)
		receipt.Order = order
		c.receipts = append(c.receipts, receipt)
	}
}

func sent[T any](t *testing.T, value T) (received T) {
	content, err := json.Marshal(value)
	archivetest.Must(t, err)
	archivetest.Must(t, json.Unmarshal(content, &received))
	return received
}

// everyWay holds each way of running a job to the same expectations.
func everyWay(t *testing.T, scenario func(t *testing.T, run way)) {
	t.Run("locally", func(t *testing.T) { scenario(t, locally) })
	t.Run("in rounds of one task", func(t *testing.T) { scenario(t, inRoundsOf(1)) })
	t.Run("in wide rounds", func(t *testing.T) { scenario(t, inRoundsOf(100)) })
}

// expect compares lines in any order, since days are worked on side by side.
func expect(t *testing.T, got diary, want ...string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got.Lines)), slices.Sorted(slices.Values(want))) {
		t.Errorf("the report is\n%q, want\n%q", got.Lines, want)
	}
}
