package watch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// memoryKey holds, for each fault that counts only if it lasts, the times of the runs that saw it.
const memoryKey = format.StatePrefix + "watch.json"

// jitter lets an hourly run end early or late.
const jitter = 30 * time.Minute

var errNoRows = errors.New("an archive without rows gets no state, so that its stack can roll back")

// recurs reports whether one of the two runs before this one saw the fault too.
// If that cannot be known it says yes, or a broken bucket would never raise the alarm.
func (l *look) recurs(ctx context.Context, fault section) bool {
	runs, err := l.remember(ctx, fault, 2*time.Hour+jitter)
	return err != nil || runs > 1
}

// remember notes that this run saw the fault, and returns how many runs in the window did.
// It is no archive.Progress, which overlooks an object that it may not read.
func (l *look) remember(ctx context.Context, fault section, window time.Duration) (runs int, err error) {
	if err := l.requireRows(ctx); err != nil {
		return 0, err
	}
	err = store.Update(ctx, l.Archive, memoryKey, func(content []byte) ([]byte, error) {
		var seen map[section][]time.Time
		if json.Unmarshal(content, &seen) != nil || seen == nil {
			seen = map[section][]time.Time{} // the count starts again
		}
		recent := slices.DeleteFunc(seen[fault], func(at time.Time) bool { return l.now.Sub(at) > window })
		seen[fault] = append(recent, l.now.UTC())
		runs = len(seen[fault])
		return json.Marshal(seen)
	})
	if err != nil {
		return 0, fmt.Errorf("count the runs that saw %s: %w", fault, err)
	}
	return runs, nil
}

func (l *look) requireRows(ctx context.Context) error {
	for _, err := range l.Archive.List(ctx, format.DataPrefix+format.PartitionColumn+"=") {
		return err
	}
	return errNoRows
}
