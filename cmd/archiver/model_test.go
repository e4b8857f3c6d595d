package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
	"ttlarchive/internal/load/replay"
	"ttlarchive/internal/load/replay/replaytest"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

var (
	histories = flag.Uint64("histories", 200, "how many histories the model of the mapping plays")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first history")
)

func TestModelOfTheMapping(t *testing.T) {
	group, failed := errgroup.WithContext(t.Context())
	group.SetLimit(runtime.GOMAXPROCS(0))
	for seed := *firstSeed; seed < *firstSeed+*histories && failed.Err() == nil; seed++ {
		group.Go(func() error {
			if err := newHistory(seed).play(t.Context()); err != nil {
				return fmt.Errorf("-seed %d -histories 1: %w", seed, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
}

// history is the life of one shard, from its records to the last replay.
type history struct {
	*rand.Rand
	function          *handler
	shard             replaytest.Shard
	archive, failures storetest.Memory
	outage            int // attempts that have yet to find the archive down
	abandoned         []abandoned
}

// abandoned is a batch that grew too old, and went to the failure bucket.
type abandoned struct {
	key     string
	batch   []replaytest.Record
	payload replaytest.Payload
}

// maxAge is the mapping's record age, counted in attempts.
const maxAge = 3

func newHistory(seed uint64) *history {
	h := &history{Rand: rand.New(rand.NewPCG(seed, 0))}
	env := map[string]string{"ARCHIVE_URL": "replaced", "PARTITION_KEY": "id"}
	h.function = newHandler(func(name string) string { return env[name] }, io.Discard)
	h.shard = replaytest.Shard{PageSize: h.IntN(6), EmptyPages: h.IntN(2), Closed: h.oneIn(2), SkipsAhead: h.oneIn(2)}
	midnight := h.IntN(16)
	for position := range 1 + h.IntN(8) {
		record := replaytest.Expired(h.IntN(4)) // one key may expire several times in a second
		record.Position = position
		if position >= midnight {
			record.Day = 1
		}
		switch h.IntN(10) {
		case 0:
			record.Kind = replaytest.Insert
		case 1:
			record.Kind = replaytest.ApplicationDelete
		case 2:
			record.Keys = `{"other":{"S":"x"}}` // in quarantine until the setting is mended
		}
		h.shard.Records = append(h.shard.Records, record)
	}
	return h
}

func (h *history) oneIn(n int) bool { return h.IntN(n) == 0 }

func (h *history) play(ctx context.Context) error {
	for rest := h.shard.Records; len(rest) > 0; {
		size := 1 + h.IntN(len(rest))
		if h.oneIn(4) {
			h.outage = 1 + h.IntN(3*maxAge)
		}
		if err := h.deliver(ctx, rest[:size], 0); err != nil {
			return err
		}
		if !h.oneIn(8) { // else the checkpoint is lost, and the records come again in other batches
			rest = rest[size:]
		}
	}
	if h.oneIn(4) {
		h.shard.Trimmed = h.IntN(len(h.shard.Records) + 1)
		h.shard.Closed = true // an open shard is searched for hundreds of pages
	}

	mended, err := settings.Parse(settings.Text{})
	if err != nil {
		return err
	}
	for range h.IntN(3) { // replays that may fail anywhere, which the last must make good
		shaky, wrap, cancel := h.trouble(ctx, 8)
		_, _ = h.replay(shaky, []*settings.Settings{h.function.settings, mended}[h.IntN(2)], wrap(&h.archive),
			wrap(&h.failures))
		cancel()
	}
	report, err := h.replay(ctx, mended, &h.archive, &h.failures)
	if err != nil {
		return err
	}
	return h.check(ctx, report)
}

// trouble fails one of the next operations, before or after it takes effect,
// by an error or by a time-out.
func (h *history) trouble(
	ctx context.Context, among int,
) (context.Context, func(store.Store) store.Store, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	victim := 1 + h.Int32N(int32(among))
	after := h.oneIn(2)
	timeout := h.oneIn(2)
	var operations atomic.Int32
	hook := func(storetest.Op, string) error {
		if operations.Add(1) != victim {
			return nil
		}
		if timeout {
			cancel()
		}
		return storetest.ErrStaged
	}
	return ctx, func(s store.Store) store.Store {
		if after {
			return storetest.Hooked{Store: s, After: hook}
		}
		return storetest.Hooked{Store: s, Before: hook}
	}, cancel
}

// deliver does what the mapping does with a batch: retry, bisect, and give up.
func (h *history) deliver(ctx context.Context, batch []replaytest.Record, age int) error {
	if age == maxAge {
		lost := abandoned{
			fmt.Sprint("failure-", len(h.abandoned)), batch, replaytest.Payloads[h.IntN(len(replaytest.Payloads))],
		}
		h.abandoned = append(h.abandoned, lost)
		return h.failures.Create(ctx, lost.key, bytes.NewReader(replaytest.Failure(lost.payload, batch...)))
	}
	if h.acknowledged(ctx, batch) {
		return nil
	}
	if half := len(batch) / 2; half > 0 && h.oneIn(2) {
		return errors.Join(h.deliver(ctx, batch[:half], age+1), h.deliver(ctx, batch[half:], age+1))
	}
	return h.deliver(ctx, batch, age+1)
}

func (h *history) acknowledged(ctx context.Context, batch []replaytest.Record) bool {
	ctx, wrap, cancel := h.trouble(ctx, 5)
	defer cancel()
	h.function.archive = wrap(&h.archive)
	if h.outage > 0 {
		h.outage--
		h.function.archive = storetest.Hooked{
			Store:  &h.archive,
			Before: func(storetest.Op, string) error { return storetest.ErrStaged },
		}
	}
	_, err := h.function.Invoke(ctx, replaytest.Event(batch...))
	replyLost := h.oneIn(12)
	return err == nil && !replyLost
}

func (h *history) replay(ctx context.Context, s *settings.Settings, to, failures store.Store) (replay.Report, error) {
	_, err := archive.UpdateManifest(ctx, to, func(m *archive.Manifest) error {
		m.Settings = s.Text
		return nil
	})
	if err != nil {
		return replay.Report{}, err
	}
	a, err := archive.Open(ctx, to)
	if err != nil {
		return replay.Report{}, err
	}
	r, err := replay.New(ctx, a, replay.Options{
		Streams: func() (replay.Streams, error) { return h.shard.Client(""), nil },
	})
	if err != nil {
		return replay.Report{}, err
	}
	err = errors.Join(r.Failures(ctx, failures), r.Quarantine(ctx))
	return r.Report(), err
}

// check wants each expiry shown exactly once. Only one that has left the
// stream may be missing, and only while a failure object is stuck for it.
func (h *history) check(ctx context.Context, report replay.Report) error {
	shown := map[string]int{}
	a, err := archive.Open(ctx, &h.archive)
	if err != nil {
		return err
	}
	err = a.Find(ctx, new(archive.Query),
		func(row *format.Row) error {
			shown[string(row.EventID)]++
			return nil
		})
	errs := []error{err}
	mayBeLost := map[int]bool{}
	for _, lost := range h.abandoned {
		hopeless := !lost.payload.Whole() && lost.batch[0].Position < h.shard.Trimmed
		_, _, err := h.failures.Get(ctx, lost.key)
		named := slices.ContainsFunc(report.Stuck, func(p *store.Problem) bool {
			return p.URL == h.failures.URL(lost.key)
		})
		if kept := err == nil; kept != hopeless || named != hopeless {
			errs = append(errs,
				fmt.Errorf("%s with a payload that is %s: kept is %v and reported is %v, want %v",
					lost.key, lost.payload, kept, named, hopeless))
		}
		for _, record := range lost.batch {
			mayBeLost[record.Position] = mayBeLost[record.Position] || hopeless && record.Position < h.shard.Trimmed
		}
	}
	for _, record := range h.shard.Records {
		want := 0
		if record.Kind == replaytest.Expiry {
			want = 1
		}
		if got := shown[record.EventID()]; got > want || got < want && !mayBeLost[record.Position] {
			errs = append(errs, fmt.Errorf("%s is shown %d times, want %d", record.EventID(), got, want))
		}
	}
	return errors.Join(errs...)
}
