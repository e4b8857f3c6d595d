package watch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/aws/alarm"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// memory holds, for each fault that counts only if it lasts, when the runs that saw it ended.
type memory map[string][]time.Time

const memoryKey = format.StatePrefix + "watch.json"

// jitter lets an hourly run end early or late.
const jitter = 30 * time.Minute

var errNoRows = errors.New("an archive without rows gets no state, so that its stack can roll back")

// recurs reports whether one of the two runs before this one saw the fault too.
// If that cannot be known it says yes, or a broken bucket would never raise the alarm.
func (l *look) recurs(ctx context.Context, fault alarm.Fault) bool {
	runs, err := l.remember(ctx, fault)
	return err != nil || runs >= alarm.MaintainerFailing.Breaches
}

// remember notes that this run saw the fault, and returns how many runs in the alarm's window did.
// A run counts once, however often it is noted.
func (l *look) remember(ctx context.Context, fault alarm.Fault) (runs int, err error) {
	seen, err := l.load(ctx)
	if err != nil {
		return 0, fmt.Errorf("count the runs that saw %s: %w", fault.Name, err)
	}
	first := l.ended.Add(fault.Period - fault.Window() - jitter)
	others := slices.DeleteFunc(seen[fault.Name], func(at time.Time) bool {
		return at.Before(first) || at.Equal(l.ended)
	})
	seen[fault.Name] = append(others, l.ended.UTC())
	if err := l.save(ctx, seen); err != nil {
		return 0, fmt.Errorf("count the runs that saw %s: %w", fault.Name, err)
	}
	return len(seen[fault.Name]), nil
}

// load never returns a nil memory. Unlike archive.Progress, it does not overlook an object that it may not read.
func (w *Watcher) load(ctx context.Context) (memory, error) {
	content, _, err := w.Archive.Get(ctx, memoryKey)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	var seen memory
	if json.Unmarshal(content, &seen) != nil || seen == nil {
		return memory{}, nil // the count starts again
	}
	return seen, nil
}

// save stores the whole memory, so a write that is repeated after a lost reply adds nothing.
func (w *Watcher) save(ctx context.Context, seen memory) error {
	if err := w.requireRows(ctx); err != nil {
		return err
	}
	return store.Update(ctx, w.Archive, memoryKey, func([]byte) ([]byte, error) { return json.Marshal(seen) })
}

func (w *Watcher) requireRows(ctx context.Context) error {
	for _, err := range w.Archive.List(ctx, format.DataPrefix+format.PartitionColumn+"=") {
		return err
	}
	return errNoRows
}
