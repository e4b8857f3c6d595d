package replay

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/sink"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream"
	"ttlarchive/internal/ui"
)

// Quarantine tries the archive's quarantined records again. Those that still
// fail are kept as they were, and are not counted as quarantined anew.
func (r *Replayer) Quarantine(ctx context.Context) error {
	objects, err := r.listQuarantine(ctx)
	if err != nil {
		return err
	}
	return r.each(ctx, r.archive.Store(), objects, r.replayQuarantined)
}

// NewQuarantine is Quarantine for the objects that could now end differently:
// those that this release has not tried with these settings. It returns how many
// objects are in quarantine afterwards.
func (r *Replayer) NewQuarantine(ctx context.Context) (left int, err error) {
	objects, err := r.listQuarantine(ctx)
	if len(objects) == 0 {
		return 0, err
	}
	scope := fmt.Sprintf("%s %q%s", ui.Version(), r.intake.Settings.Text, r.intake.Holds.Digest())
	failed := state.NewTable[bool](r.archive.State, "replay", scope)
	listed := map[format.Day][]string{}
	for _, object := range objects {
		listed[state.DayOf(object.Key)] = append(listed[state.DayOf(object.Key)], object.Key)
	}
	if err := r.archive.State.Load(ctx, slices.Collect(maps.Keys(listed))...); err != nil {
		return len(objects), err
	}
	failed.Retain(format.Days{}, listed)
	untried := slices.DeleteFunc(slices.Clone(objects), func(object store.Object) bool {
		_, tried := failed.Get(state.DayOf(object.Key), object.Key)
		return tried
	})

	// A stuck object is not recorded, so that every run meets it and its alarm stays on.
	replay := func(ctx context.Context, key string, content []byte) (outcome, error) {
		done, err := r.replayQuarantined(ctx, key, content)
		if err == nil && done.kept && done.stuck == nil {
			failed.Set(state.DayOf(key), key, true)
		}
		return done, err
	}
	err = r.archive.KeepProgress(ctx, func() error { return r.each(ctx, r.archive.Store(), untried, replay) })
	if err != nil || len(untried) == 0 {
		return len(objects), err
	}
	objects, err = r.listQuarantine(ctx)
	return len(objects), err
}

func (r *Replayer) listQuarantine(ctx context.Context) ([]store.Object, error) {
	return store.Collect(r.archive.Store().List(ctx, format.QuarantinePrefix))
}

func (r *Replayer) replayQuarantined(ctx context.Context, key string, content []byte) (done outcome, err error) {
	day, entries, err := ingest.ReadQuarantine(key, content)
	if err != nil {
		return outcome{stuck: err}, nil
	}
	run := r.ingester.Start(ctx)
	var record stream.Record
	failing := slices.DeleteFunc(slices.Clone(entries), func(entry format.Quarantined) bool {
		if r.wouldCutHeld(entry) {
			return false
		}
		cause, err := run.Try(ingest.Restore(&record, entry))
		done.stuck = cmp.Or(done.stuck, err)
		return cause == "" && err == nil
	})
	done.summary, err = run.Finish()
	if err != nil {
		return done, err
	}
	done.failing = len(failing)
	done.kept = len(failing) == len(entries) && len(entries) > 0
	if done.kept || done.stuck != nil || len(failing) == 0 {
		return done, nil
	}
	return done, sink.PutQuarantine(ctx, r.intake.Store(), day, failing)
}

// wouldCutHeld reports whether the settings would skip a held record, or take attributes from it. It then stays.
func (r *Replayer) wouldCutHeld(entry format.Quarantined) bool {
	s := r.intake.Settings
	if r.intake.Holds.Digest() == "" {
		return false
	}
	record := ingest.Restore(new(stream.Record), entry)
	builder := ingest.NewBuilder(s)
	if builder.Deletion(record) == nil || !r.intake.Holds.Keep(builder.Candidate(record)) {
		return false
	}
	return !builder.Wanted() || ingest.Exclude(s.Exclude, &record.OldImage, nil) != nil
}
