package watch

import (
	"context"
	"fmt"
	"slices"
	"time"

	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/aws/alarm"
)

// jitter lets an hourly run end early or late.
const jitter = 30 * time.Minute

// recurs reports whether one of the two runs before this one saw the fault too.
// If that cannot be known it says yes, or a broken bucket would never raise the alarm.
func (l *look) recurs(ctx context.Context, fault alarm.Fault) bool {
	runs, err := l.remember(ctx, fault)
	return err != nil || runs >= alarm.MaintainerFailing.Breaches
}

// remember notes that this run saw the fault, and returns how many runs in the alarm's window did.
// A run counts once, however often it is noted.
func (l *look) remember(ctx context.Context, fault alarm.Fault) (runs int, err error) {
	cache := state.New(l.Archive, "") // the archive may be one that cannot be opened
	ends := state.NewTable[[]time.Time](cache, "watch", "")
	err = cache.Load(ctx, state.NoDay)
	seen, _ := ends.Get(state.NoDay, fault.Name)
	first := l.ended.Add(fault.Period - fault.Window() - jitter)
	seen = slices.DeleteFunc(seen, func(at time.Time) bool { return at.Before(first) || at.Equal(l.ended) })
	seen = append(seen, l.ended.UTC())
	if err == nil {
		ends.Set(state.NoDay, fault.Name, seen)
		err = cache.Save(ctx)
	}
	if err != nil {
		return 0, fmt.Errorf("count the runs that saw %s: %w", fault.Name, err)
	}
	return len(seen), nil
}
