package archive

import (
	"context"

	"ttlarchive/internal/format"
)

// Loss is what today's exclusions and filters take from stored rows.
type Loss struct {
	Dropped  int64 `json:"rows_dropped"`
	Redacted int64 `json:"rows_redacted"`
	// Held counts the rows that a hold keeps whole.
	Held int64 `json:"rows_held,omitzero"`
}

// Add counts another loss too.
func (l *Loss) Add(other Loss) {
	l.Dropped += other.Dropped
	l.Held += other.Held
	l.Redacted += other.Redacted
}

// MeasureLoss returns what Replace would take from the rows by the settings. It passes over damaged files.
func (a *Archive) MeasureLoss(ctx context.Context, request Replacement) (Loss, error) {
	r, err := a.replacerOfFiles(ctx, request)
	if err != nil {
		return Loss{}, err
	}
	limits, release, err := a.reserveMerge(ctx, request.Inputs)
	if err != nil {
		return Loss{}, err
	}
	defer release()
	m := newMerge(ctx, mergeLimits{memory: limits.memory})
	defer m.close()
	if err := m.open(a, r.Inputs, &ReadOptions{OnOpen: r.opened, keepIn: r.admit}); err != nil {
		return Loss{}, err
	}
	err = m.eachDeletion(func(copies []*format.Row) error {
		_, err := r.settle(ctx, copies)
		return err
	})
	return r.loss, err
}
