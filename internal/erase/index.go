package erase

import (
	"context"
	"errors"
	"time"

	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/store"
)

// purgeIndex takes the replaced files out of the key index, while some erasure is unfinished.
// An earlier run may have replaced them, so it does not matter what this one has done.
func (s *sweep) purgeIndex(ctx context.Context, report *Report) error {
	if !s.remover.isReal() {
		return nil
	}
	if s.asked == nil && len(report.Steps) == 0 {
		if unfinished, err := anyUnfinished(ctx, s.archive, report.Markers); !unfinished {
			return err
		}
	}
	left, err := s.archive.PurgeIndex(ctx)
	problem, refused := errors.AsType[*store.Problem](err)
	if !refused {
		return err
	}
	if left != nil {
		if suspect, err := s.mayHoldErasedKeys(ctx, left, report); !suspect {
			return err
		}
	}
	report.Problems = append(report.Problems, problem)
	return nil
}

// lastPurge is a time at which the current key index held no erased key.
type lastPurge struct {
	// Erased counts the rows that had been taken out of the files by then.
	Erased int64 `json:"erased"`
	// Newest is when the newest of the index's noncurrent versions had been stored.
	Newest time.Time `json:"newest"`
}

// mayHoldErasedKeys reports whether one of the index's versions, the oldest first, may be from before the last row
// was erased. Under Object Lock each update leaves a locked version, so an erasure that waited for all would never end.
func (s *sweep) mayHoldErasedKeys(ctx context.Context, versions []store.Object, report *Report) (bool, error) {
	a := s.archive
	erased, err := erasedRows(ctx, a)
	if err != nil {
		return false, err
	}
	if erased == 0 && len(report.Steps) == 0 {
		return false, nil
	}
	if err := a.State.Load(ctx, state.NoDay); err != nil {
		return false, err
	}
	purges := state.NewTable[lastPurge](a.State, "index purge", "")
	last, found := purges.Get(state.NoDay, "")
	if found && last.Erased == erased && len(report.Steps) == 0 {
		return !versions[0].Stored.After(last.Newest), nil
	}
	purges.Set(state.NoDay, "", lastPurge{Erased: erased, Newest: versions[len(versions)-1].Stored})
	return true, nil
}
