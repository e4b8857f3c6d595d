package archive

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

const (
	// saveTime is allowed for storing progress after the time for work is up.
	saveTime = 5 * time.Second
	// minSaveInterval is the least time between two saves of running work.
	minSaveInterval = time.Second
)

// KeepProgress runs work, and saves the archive's progress: now and then while it
// runs, and when it returns, even if ctx has ended by then.
func (a *Archive) KeepProgress(ctx context.Context, work func() error) error {
	done := make(chan struct{})
	var saver sync.WaitGroup
	saver.Go(func() {
		// A kill loses about a tenth of the work, and a long job saves seldom.
		started := time.Now()
		for {
			select {
			case <-done:
				return
			case <-time.After(max(minSaveInterval, time.Since(started)/10)):
				_ = a.SaveProgress(ctx) // the last save reports a failure that lasts
			}
		}
	})
	err := work()
	close(done)
	saver.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTime)
	defer cancel()
	return cmp.Or(err, a.SaveProgress(ctx))
}

// SaveProgress stores the changes to State, and names in the ledger's root the days that it lacks.
func (a *Archive) SaveProgress(ctx context.Context) error {
	var stateErr error
	var saves sync.WaitGroup
	saves.Go(func() { stateErr = a.State.Save(ctx) })
	err := a.Ledger().Flush(ctx)
	saves.Wait()
	if errors.Is(stateErr, store.ErrUnreadable) { // work is only done again
		return err
	}
	return errors.Join(err, stateErr)
}

// Advances counts the pieces of work on this open archive that will not have to be done again.
func (a *Archive) Advances() int64 { return a.advances.Load() + a.State.Writes() }

// advance counts a piece of work that leaves no progress to store, such as a delete.
func (a *Archive) advance() { a.advances.Add(1) }

// TidyState deletes the progress of the months with neither data nor quarantine, and what earlier releases kept.
func (a *Archive) TidyState(ctx context.Context) error {
	var days []format.Day
	for _, prefix := range []string{format.DataPrefix, format.QuarantinePrefix} {
		for object, err := range a.store.List(ctx, prefix) {
			if err != nil {
				return err
			}
			days = append(days, state.DayOf(object.Key))
		}
	}
	return a.State.Tidy(ctx, slices.Compact(days))
}
