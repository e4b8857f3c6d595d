package maintain_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/verify"
)

// These tests run on a simulated clock, which only requests move.

// slowRows makes each read of rows take as long as that of a large object.
func slowRows(op storetest.Op, key string) time.Duration {
	holdsRows := strings.HasPrefix(key, format.DataPrefix) || strings.HasPrefix(key, format.QuarantinePrefix)
	if holdsRows && (op == storetest.ReadAt || op == storetest.Get) {
		return 5 * time.Second
	}
	return 25 * time.Millisecond
}

// manyObjects is a hundred times the requests that are in flight at once.
const manyObjects = 6400

var farFuture = (someDay + 1000).Start()

// manyFiles are encoded once for all the tests.
var manyFiles [][]byte

// fillOneDay stores a day in many files of one generation.
func fillOneDay(t *testing.T, stored store.Store, generation int) {
	archivetest.StoreSettings(t, stored, settings.Text{})
	for i := len(manyFiles); i < manyObjects; i++ {
		rows := archivetest.NumberedRows(someDay, i, i+1)
		manyFiles = append(manyFiles, archivetest.Encode(t, archivetest.Layout, rows))
	}
	for _, content := range manyFiles {
		archivetest.StoreContent(t, stored, someDay, generation, content)
	}
}

func opened(work func(context.Context, *archive.Archive) error) func(context.Context, store.Store) error {
	return func(ctx context.Context, in store.Store) error {
		a, err := archive.Open(ctx, in)
		if err != nil {
			return err
		}
		return work(ctx, a)
	}
}

func runMaintainer(ctx context.Context, in store.Store) error {
	report, err := quietMaintainer(in).Run(ctx)
	if err != nil {
		return errors.New(err.Error()) // not even a timeout is expected
	}
	if report.Unfinished != nil {
		return context.DeadlineExceeded
	}
	return nil
}

func TestEveryJobEndsInTwelveRunsOfATenth(t *testing.T) {
	if testing.Short() {
		t.Skip("make model runs it")
	}
	bigDay := func(t *testing.T, stored store.Store) { fillOneDay(t, stored, 1) }
	for name, job := range map[string]struct {
		fill  func(*testing.T, store.Store)
		run   func(context.Context, store.Store) error
		check func(*testing.T, store.Store)
	}{
		"verify": {fill: bigDay, run: opened(func(ctx context.Context, a *archive.Archive) error {
			report, err := verify.Run(ctx, a, verify.Options{})
			if err == nil && (report.Files != manyObjects || report.Rows != manyObjects) {
				return fmt.Errorf("got %+v, want every file counted", report)
			}
			return err
		})},
		"erase": {fill: bigDay, check: expectRows(manyObjects - 1), run: opened(
			func(ctx context.Context, a *archive.Archive) error {
				moment := farFuture.Add(time.Since(time.Unix(0, 0))) // each run has its own
				_, err := erase.Run(ctx, a, erase.Request{Selector: archivetest.ByKeys("k0007"), Moment: moment})
				return err
			})},
		"a marker": {
			fill: func(t *testing.T, stored store.Store) {
				bigDay(t, stored)
				archivetest.PutMarker(t, stored, archivetest.ByKeys("k0007"), farFuture)
			},
			run: opened(func(ctx context.Context, a *archive.Archive) error {
				_, err := erase.SweepData(ctx, a, format.Days{})
				return err
			}),
			check: expectRows(manyObjects - 1),
		},
		"a rewrite": {
			fill: func(t *testing.T, stored store.Store) {
				archivetest.StoreSettings(t, stored, settings.Text{})
				for day := range format.Day(800) {
					archivetest.StoreRows(t, stored, archivetest.NumberedRows(someDay+day, 0, 1))
				}
			},
			run: opened(func(ctx context.Context, a *archive.Archive) error {
				a.Limits.DaysAtOnce = 8
				_, err := maintain.Compact(ctx, a, compact.Options{Rewrite: true})
				return err
			}),
			check: func(t *testing.T, stored store.Store) {
				for _, file := range archivetest.Files(t, stored) {
					if file.Generation < 1 || file.Generation > 2 { // a stop can fall between a write and its deletes
						t.Fatalf("%s was not rewritten, or again and again", file.Key())
					}
				}
			},
		},
		"the maintainer's compaction": {
			fill: func(t *testing.T, stored store.Store) {
				archivetest.StoreSettings(t, stored, settings.Text{})
				for i := range manyObjects {
					archivetest.StoreRows(t, stored, archivetest.NumberedRows(someDay+format.Day(i/2), i, i+1))
				}
			},
			run:   runMaintainer,
			check: expectRows(manyObjects),
		},
		"the quarantine": {
			fill: func(t *testing.T, stored store.Store) {
				for i := range manyObjects {
					flawed := archivetest.Expiry(someDay, fmt.Sprint(i), `"n":{"N":"x"}`)
					archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{}, flawed))
				}
				archivetest.PutMarker(t, stored, archivetest.ByKeys("7"), farFuture)
			},
			run: opened(func(ctx context.Context, a *archive.Archive) error {
				_, err := erase.SweepRecords(ctx, a, nil)
				return err
			}),
			check: func(t *testing.T, stored store.Store) {
				if left := len(archivetest.Keys(t, stored, format.QuarantinePrefix)); left != manyObjects-1 {
					t.Errorf("%d objects are left", left)
				}
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			stored := new(storetest.Memory)
			job.fill(t, stored)
			archivetest.Simulate(t, func(t *testing.T) {
				started := time.Now()
				archivetest.Must(t, job.run(t.Context(), storetest.NewDistant(stored.Clone(), slowRows)))
				runs := runUntilDone(t, storetest.NewDistant(stored, slowRows), time.Since(started)/10, job.run)
				if runs < 9 || runs > 12 {
					t.Errorf("it ended in %d runs", runs)
				}
			})
			if job.check != nil {
				job.check(t, stored)
			}
		})
	}
}

func runUntilDone(t *testing.T, in store.Store, each time.Duration, run func(context.Context, store.Store) error) int {
	t.Helper()
	for runs := 1; runs <= 40; runs++ {
		ctx, cancel := context.WithTimeout(t.Context(), each)
		err := run(ctx, in)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			archivetest.Must(t, err)
			return runs
		}
	}
	t.Fatal("it does not end")
	return 0
}

func expectRows(want int) func(*testing.T, store.Store) {
	return func(t *testing.T, stored store.Store) {
		archivetest.Must(t, stored.Delete(t.Context(), archivetest.Keys(t, stored, format.ErasurePrefix)...))
		if keys, err := archivetest.ShownKeys(t, stored); err != nil || len(keys) != want {
			t.Errorf("%d rows are stored, want %d: %v", len(keys), want, err)
		}
	}
}

// All of this day's files would fit one merge, which a run has no time for.
func TestADayTooBigForOneRunIsMergedInParts(t *testing.T) {
	if testing.Short() {
		t.Skip("make model runs it")
	}
	stored := new(storetest.Memory)
	fillOneDay(t, stored, 0)
	archivetest.Simulate(t, func(t *testing.T) {
		started := time.Now()
		archivetest.Must(t, runMaintainer(t.Context(), storetest.NewDistant(stored.Clone(), slowRows)))
		runs := runUntilDone(t, storetest.NewDistant(stored, slowRows), time.Since(started)/10, runMaintainer)
		if runs > 16 { // not 12, since here a single request takes a tenth of a run
			t.Errorf("it ended in %d runs", runs)
		}
	})
	expectRows(manyObjects)(t, stored)
	if files := archivetest.Files(t, stored); len(files) > 4 {
		t.Errorf("the day is left in %d files", len(files))
	}
}

func TestMaintainerEndsBeforeItsFunctionDoes(t *testing.T) {
	stored := new(storetest.Memory)
	archivetest.StoreSettings(t, stored, settings.Text{})
	freshDays(t, stored, 1)
	archivetest.Simulate(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
		defer cancel()
		stalled := storetest.NewDistant(stored, func(op storetest.Op, _ string) time.Duration {
			if op == storetest.Create {
				return time.Hour
			}
			return 0
		})
		report, err := quietMaintainer(stalled).Run(ctx)
		deadline, _ := ctx.Deadline()
		if spare := time.Until(deadline); spare < 30*time.Second || spare > time.Minute {
			t.Errorf("it ends %v before the function does", spare)
		}
		// A job that gets nowhere is a failure, and not a backlog that time will clear.
		if err == nil || !strings.HasPrefix(err.Error(), "compaction: ") || report.Backlog != 4 {
			t.Errorf("got %+v and %v", report, err)
		}
	})
}
