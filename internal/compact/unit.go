package compact

import (
	"context"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/settings"
)

// worker holds all that it takes to run a unit.
type worker struct {
	archive    *archive.Archive
	options    Options
	settings   *settings.Settings
	erasures   *archive.Erasures
	reconciler *archive.Reconciler
}

// RunUnit runs one unit that Run has planned in another process, with the same options.
func RunUnit(ctx context.Context, a *archive.Archive, options Options, unit archive.Unit) (archive.Result, error) {
	s, err := a.Manifest.Parse()
	if err != nil {
		return archive.Result{}, err
	}
	erasures, err := a.PrepareUnit(ctx, unit)
	if err != nil {
		return archive.Result{}, err
	}
	w := &worker{archive: a, options: options, settings: s, erasures: erasures, reconciler: a.NewReconciler()}
	return w.Run(ctx, unit)
}

// Run implements archive.Job.
func (w *worker) Run(ctx context.Context, unit archive.Unit) (archive.Result, error) {
	switch unit.Kind {
	case archive.KindReconcile:
		return w.reconciler.Run(ctx, unit)
	case kindSample:
		samples, problems, err := w.archive.Sample(ctx, unit.Inputs)
		return archive.Result{Problems: problems, Next: nextMerge(samples, w.archive.Limits)}, err
	case kindCompare:
		return w.archive.FindShared(ctx, unit.Inputs[0], unit.Inputs[1:])
	case kindLoss:
		loss, err := w.archive.MeasureLoss(ctx, w.replacement(unit, true))
		return archive.Result{Loss: loss}, err
	}
	// Without AllowLoss a rewrite drops nothing, even from rows that came after the preview.
	return w.archive.Replace(ctx, w.replacement(unit, w.options.AllowLoss))
}

func (w *worker) replacement(unit archive.Unit, confirmed bool) archive.Replacement {
	request := archive.Replacement{Unit: unit, Erasures: w.erasures, Columns: w.settings.Columns}
	if unit.Kind == kindRewrite || unit.Kind == kindLoss {
		request.OnlyColumns = true
		request.Confirmed = confirmed
		request.Complete = func(row *format.Row, scratch *item.Item) error {
			return fillExpiry(w.settings, row, scratch)
		}
	}
	return request
}
