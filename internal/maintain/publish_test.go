package maintain_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/keyindex"
	"ttlarchive/internal/catalog/iceberg/icebergtest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/verify"
)

type work = func(context.Context, *archive.Archive) error

// publishing is an archive with an Iceberg table. Each delete is checked against its snapshot.
type publishing struct {
	t      *testing.T
	stored *storetest.Versioned
	entry  *icebergtest.Entry
	keys   []string // of all rows
}

// The first day of a publishing archive lies in another month, and is past a retention of 10 days.
const earlierDay = someDay - 40

// newPublishing has a table over two days, and a new file with a late duplicate.
func newPublishing(t *testing.T) *publishing {
	p := &publishing{t: t, stored: new(storetest.Versioned), entry: new(icebergtest.Entry)}
	p.setIceberg(settings.On)
	p.keys = slices.Concat(
		archivetest.Feed(t, p.stored, earlierDay, 0, 1),
		archivetest.Feed(t, p.stored, someDay, 0, 3),
	)
	archivetest.Must(t, p.run(p.stored, compacting(compact.Options{})))
	p.keys = slices.Compact(append(p.keys, archivetest.Feed(t, p.stored, someDay, 2, 4)...))
	return p
}

func (p *publishing) clone(t *testing.T) *publishing {
	entry := new(icebergtest.Entry)
	entry.Set(p.entry.Get())
	return &publishing{t: t, stored: p.stored.Clone(), entry: entry, keys: p.keys}
}

func (p *publishing) setIceberg(value string) {
	archivetest.StoreSettings(p.t, p.stored, settings.Text{Iceberg: value, RetentionDays: "10"})
}

func (p *publishing) guarded() store.Store { return icebergtest.Guard(p.t, p.stored, p.entry) }

// run works as one process does. Every merged file counts as large, so only a comparison finds a duplicate.
func (p *publishing) run(via store.Store, do work) error {
	a, err := archive.Open(p.t.Context(), via, icebergtest.Catalog{Entry: p.entry, Via: via}.Option())
	if err != nil {
		return err
	}
	a.Limits.FullBytes = 1
	return do(p.t.Context(), a)
}

// expectSettled compacts, and checks the table against the ledger, and against find.
func (p *publishing) expectSettled(keys []string) {
	p.t.Helper()
	archivetest.Must(p.t, p.run(p.guarded(), compacting(compact.Options{})))
	archivetest.ExpectShown(p.t, p.stored, keys)
	icebergtest.ExpectRows(p.t, p.stored)
	if head := icebergtest.Head(p.t.Context(), p.stored); p.entry.Get() != head {
		p.t.Errorf("the catalog names %q, and the head %q", p.entry.Get(), head)
	}
	archivetest.Must(p.t, p.run(p.stored, verifying))
}

func compacting(options compact.Options) work {
	return func(ctx context.Context, a *archive.Archive) error {
		report, err := maintain.Compact(ctx, a, options)
		if len(report.Problems) > 0 {
			return report.Problems[0]
		}
		return err
	}
}

func erasing(key string) work {
	return func(ctx context.Context, a *archive.Archive) error {
		_, err := erase.Run(ctx, a, erase.Request{Selector: archivetest.ByKeys(key), Moment: farFuture})
		return err
	}
}

func retaining(ctx context.Context, a *archive.Archive) error {
	_, err := maintain.Retain(ctx, a, 10, someDay)
	return err
}

func verifying(ctx context.Context, a *archive.Archive) error {
	report, err := verify.Run(ctx, a, verify.Options{Quick: true})
	if err == nil && len(report.Problems) > 0 {
		return report.Problems[0]
	}
	return err
}

func TestEveryFaultInPublishingIsSafe(t *testing.T) {
	if testing.Short() {
		t.Skip("make model runs it")
	}
	start := newPublishing(t)
	merged := start.clone(t)
	merged.expectSettled(start.keys)
	turnedOff := merged.clone(t)
	turnedOff.setIceberg(settings.Off)
	turnedOn := turnedOff.clone(t)
	archivetest.Must(t, turnedOn.run(turnedOn.stored, compacting(compact.Options{})))
	turnedOn.setIceberg(settings.On)

	for name, c := range map[string]struct {
		start *publishing
		do    work
		want  []string // or nil, if there is to be no table
	}{
		"late duplicate": {start, compacting(compact.Options{}), start.keys},
		"erasure":        {merged, erasing(start.keys[4]), start.keys[:4]},
		"retention":      {merged, retaining, start.keys[1:]},
		"turning on":     {turnedOn, compacting(compact.Options{}), start.keys},
		"turning off":    {turnedOff, compacting(compact.Options{}), nil},
	} {
		t.Run(name, func(t *testing.T) {
			storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
				p := c.start.clone(t)
				err := p.run(fault.Wrap(p.guarded()), c.do)
				// Retention stops listing at the first day that it keeps, so it can miss a fault at a listing's end.
				mayMiss := name == "retention" && strings.Contains(t.Name(), "/after_")
				// An erasure that cannot read the key index opens every file instead.
				mayMiss = mayMiss || name == "erasure" && strings.HasPrefix(fault.Key(), keyindex.Prefix)
				if mayMiss && err == nil {
					archivetest.ExpectShown(t, p.stored, c.want)
					icebergtest.ExpectRows(t, p.stored)
				}
				mustFail := fault.Struck() && !mayMiss
				if err == nil && mustFail || err != nil && !errors.Is(err, storetest.ErrStaged) {
					t.Errorf("got %v, though struck is %t", err, fault.Struck())
				}
				icebergtest.ExpectFilesExist(t, p.stored, p.entry)
				archivetest.Must(t, p.run(p.stored, verifying))
				archivetest.Must(t, p.run(p.guarded(), c.do))
				if c.want != nil {
					p.expectSettled(c.want)
					return
				}
				archivetest.ExpectOnce(t, p.stored, p.keys)
				if left := archivetest.Keys(t, p.stored, format.IcebergPrefix); left != nil || p.entry.Get() != "" {
					t.Errorf("%q are left, and the catalog names %q", left, p.entry.Get())
				}
			})
		})
	}
}

func TestInterleavedPublishingNamesNoDeletedFile(t *testing.T) {
	start := newPublishing(t)
	for i := range max(*histories/5, 1) {
		seed := *firstSeed + i
		passed := t.Run("history", func(t *testing.T) { start.clone(t).play(rand.New(rand.NewPCG(seed, 3))) })
		if !passed {
			t.Fatalf("-seed %d -histories 1", seed)
		}
	}
}

func (p *publishing) actor(runs int, do work) actor {
	return actor{runs: runs, run: func(s store.Store, _ int) error { return p.run(s, do) }}
}

// play lets jobs race and crash, and reads the snapshots after each of their writes.
func (p *publishing) play(random *rand.Rand) {
	erased := p.keys[1+random.IntN(len(p.keys)-1)]
	want := p.keys
	actors := []actor{p.actor(2, compacting(compact.Options{})), p.actor(1, erasing(erased))}
	retains := false
	switch random.IntN(4) {
	case 0:
		actors = append(actors, p.actor(2, compacting(compact.Options{})), p.actor(2, verifying))
	case 1:
		actors = append(actors, p.actor(1, compacting(compact.Options{Rewrite: true})), p.actor(2, verifying))
	case 2:
		retains = true
		actors = append(actors, p.actor(1, retaining), p.actor(2, verifying))
	default:
		actors = append(actors, actor{runs: 4, run: func(s store.Store, run int) error {
			p.setIceberg([]string{settings.Off, settings.On}[run%2])
			return p.run(s, compacting(compact.Options{}))
		}})
	}
	watched := storetest.Hooked{Store: p.guarded(), After: func(op storetest.Op, _ string) error {
		if op == storetest.Swap || op == storetest.Delete {
			icebergtest.ExpectFilesExist(p.t, p.stored, p.entry)
		}
		return nil
	}}
	interleave(p.t, random, watched, actors...)

	if archivetest.Keys(p.t, p.stored, format.ErasurePrefix) != nil {
		want = slices.DeleteFunc(slices.Clone(want), func(key string) bool { return key == erased })
	}
	if retains {
		archivetest.Must(p.t, p.run(p.guarded(), retaining))
		want = want[1:]
	}
	p.expectSettled(want)
}
