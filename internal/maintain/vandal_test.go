package maintain_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/verify"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the seed of the first history with a vandal")
	histories = flag.Uint64("histories", 150, "how many histories with a vandal to play")
)

// rareSeeds are always played. In them, an erasure finds that the other rows of an expired file are current again.
var rareSeeds = []uint64{5986, 7246}

// vandalized is one history: jobs race and crash, while someone deletes merged files.
type vandalized struct {
	t      *testing.T
	random *rand.Rand
	shared *storetest.Versioned
	keys   []string // of all rows

	mu      sync.Mutex
	deleted map[string][]string // the keys of each deleted file's rows, by its URL
}

// unmergedStart has two days, each with a merged file, and new files that overlap it.
func unmergedStart(t *testing.T) (stored *storetest.Versioned, keys []string) {
	stored = new(storetest.Versioned)
	archivetest.StoreSettings(t, stored, settings.Text{})
	keys = slices.Concat(archivetest.Feed(t, stored, someDay, 0, 2), archivetest.Feed(t, stored, someDay+1, 0, 3))
	_, err := compactAll(t, stored)
	archivetest.Must(t, err)
	keys = slices.Concat(keys, archivetest.Feed(t, stored, someDay+1, 2, 4),
		archivetest.Feed(t, stored, someDay+1, 4, 5))
	slices.Sort(keys)
	return stored, slices.Compact(keys)
}

func TestAVandalIsCaughtAndUndone(t *testing.T) {
	start, keys := unmergedStart(t)
	seeds := slices.Clone(rareSeeds)
	for i := range *histories {
		seeds = append(seeds, *firstSeed+i)
	}
	for _, seed := range seeds {
		h := &vandalized{
			t:       t,
			random:  rand.New(rand.NewPCG(seed, 2)),
			shared:  start.Clone(),
			keys:    keys,
			deleted: map[string][]string{},
		}
		if err := h.play(); err != nil || t.Failed() {
			t.Fatalf("-seed %d -histories 1: %v", seed, err)
		}
	}
}

func (h *vandalized) job(runs int, work func(context.Context, *archive.Archive) error) actor {
	return actor{runs: runs, run: func(s store.Store, _ int) error { return opened(work)(h.t.Context(), s) }}
}

func (h *vandalized) play() error {
	erased := h.keys[h.random.IntN(len(h.keys))]
	compacting := func(options compact.Options) actor {
		return h.job(1, func(ctx context.Context, a *archive.Archive) error {
			_, err := maintain.Compact(ctx, a, options)
			return err
		})
	}
	eraser := h.job(1, func(ctx context.Context, a *archive.Archive) error {
		_, err := erase.Run(ctx, a, erase.Request{Selector: archivetest.ByKeys(erased), Moment: farFuture})
		return err
	})
	watcher := h.job(3, func(ctx context.Context, a *archive.Archive) error {
		_, err := h.reportedMissing(ctx, a)
		return err
	})
	actors := []actor{compacting(compact.Options{}), eraser, watcher, h.vandal()}
	switch h.random.IntN(3) {
	case 0:
		actors = append(actors, compacting(compact.Options{}))
	case 1:
		actors = append(actors, compacting(compact.Options{Rewrite: true}))
	default:
		archivetest.StoreSettings(h.t, h.shared, settings.Text{RetentionDays: "1"})
		actors = append(actors, h.job(1, func(ctx context.Context, a *archive.Archive) error {
			_, err := maintain.Retain(ctx, a, 1, someDay+2)
			return err
		}))
	}
	interleave(h.t, h.random, h.shared, actors...)

	want := h.keys
	if archivetest.Keys(h.t, h.shared, format.ErasurePrefix) != nil {
		want = slices.DeleteFunc(slices.Clone(want), func(key string) bool { return key == erased })
	}
	if err := h.checkReport(want); err != nil {
		return err
	}
	return h.checkRepair(want)
}

// vandal waits a while, and deletes a merged file that the ledger lists. It does so up to twice.
func (h *vandalized) vandal() actor {
	random := rand.New(rand.NewPCG(h.random.Uint64(), 0))
	return actor{runs: random.IntN(3), run: func(s store.Store, _ int) error {
		ctx := h.t.Context()
		for range 1 + random.IntN(30) {
			_, _, _ = s.Get(ctx, "nothing") // it only spends a turn
		}
		record, err := ledger.Open(h.shared).ReadDay(ctx, someDay+format.Day(random.IntN(2)))
		if err != nil || len(record.Files) == 0 {
			return err
		}
		file := archive.FileOf(record.Files[random.IntN(len(record.Files))])
		var keys []string
		err = archivetest.Open(h.t, h.shared).Visit(ctx, file, archive.ReadOptions{}, func(c *query.Candidate) error {
			keys = append(keys, string(c.Row.PK))
			return nil
		})
		if err != nil {
			return nil //nolint:nilerr // it has been replaced or deleted already
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.deleted[h.shared.URL(file.Key())] = keys
		return h.shared.Delete(ctx, file.Key())
	}}
}

// reportedMissing fails if verify names anything that the vandal has not deleted.
func (h *vandalized) reportedMissing(ctx context.Context, a *archive.Archive) (urls []string, _ error) {
	report, err := verify.Run(ctx, a, verify.Options{Quick: true})
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, problem := range report.Problems {
		if h.deleted[problem.URL] == nil {
			return nil, fmt.Errorf("a false alarm: %s", problem.Error())
		}
		urls = append(urls, problem.URL)
	}
	return urls, nil
}

// checkReport wants each deleted file reported, unless a job had already read it,
// and has since stored its rows elsewhere or expired them.
func (h *vandalized) checkReport(want []string) error {
	a := archivetest.Open(h.t, h.shared)
	reported, err := h.reportedMissing(h.t.Context(), a)
	if err != nil {
		return err
	}
	rows, _ := archivetest.FindRows(h.t, h.shared, query.Selector{})
	for url, keys := range h.deleted {
		for _, key := range keys {
			shown := slices.ContainsFunc(rows, func(row *format.Row) bool { return string(row.PK) == key })
			day, _ := format.DayOfKey(url)
			expired := a.Ledger().Cached(day).Retention != nil
			if !shown && !expired && slices.Contains(want, key) && len(reported) == 0 {
				return fmt.Errorf("the row %s of %s is gone, and nothing is reported", key, url)
			}
		}
	}
	for _, day := range []format.Day{someDay, someDay + 1} {
		for _, entry := range a.Ledger().Cached(day).Files {
			_, _, err := h.shared.Get(h.t.Context(), entry.Name)
			if (err != nil) != slices.Contains(reported, h.shared.URL(entry.Name)) {
				return fmt.Errorf("%s is gone: %t, yet %q are reported", entry.Name, err != nil, reported)
			}
		}
	}
	return nil
}

func (h *vandalized) checkRepair(want []string) error {
	archivetest.StoreSettings(h.t, h.shared, settings.Text{})
	report, err := maintain.Repair(h.t.Context(), archivetest.Open(h.t, h.shared), verify.RepairOptions{
		Options: verify.Options{Quick: true}, Write: true,
	})
	if err != nil {
		return err
	}
	shown, err := archivetest.ShownKeys(h.t, h.shared)
	if err != nil || len(report.Problems) > 0 || !slices.Equal(shown, want) {
		return fmt.Errorf("after the repair a reader sees %q, want %q; problems: %v; %w", shown, want, report.Problems,
			err)
	}
	return nil
}
