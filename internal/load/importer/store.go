package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/sink"
	"ttlarchive/internal/ui"
)

// readArchive adds to the sorter each row of the archive that may be of the same life as a new row.
func (j *job) readArchive(ctx context.Context) error {
	if j.sorted == 0 {
		return nil
	}
	return j.archive.Expiries(ctx, archive.ExpiryScan{
		From: j.earliest,
		To:   j.latest,
		Use:  func(_ archive.File, rows []*format.Row) error { return addStored(j.sorter, rows) },
	})
}

// storeNewRows stores the new rows that are the best evidence of their deletions, and then drops the rows that
// they beat. The rows come in the order of expiry, so a batch spans few days, and its files are large.
func (j *job) storeNewRows(ctx context.Context) error {
	w := &writer{job: j, docket: newDocket(j.archive, ledger.CopyOf), layouts: map[format.Keys]*format.Layout{}}
	w.sink = sink.New(ctx, j.intake.Store(), sink.Background, w.prepare)
	live := &liveFilter{job: j, ctx: ctx, table: j.live, next: w.carryOut}
	err := eachLife(j.sorter, func(l life) error {
		for _, row := range l {
			row.origin = j.origins.of[row.Layout]
		}
		if err := w.docket.lookUp(ctx, l); err != nil {
			return err
		}
		l.judge(j.Replace)
		return live.add(l)
	})
	if err == nil {
		err = live.flush()
	}
	totals, writeErr := w.sink.Close()
	j.result.Files = int(totals.Files)
	j.result.Superseded = w.docket.superseded
	if err := cmp.Or(err, writeErr); err != nil || j.result.Records == 0 {
		return err
	}
	if err := w.prepare(ctx, nil); err != nil || j.DryRun { // the settings count even if every item was skipped
		return err
	}
	return j.record(ctx, w.docket)
}

// record stores what the import has learned in the ledger, and drops the rows that have lost.
func (j *job) record(ctx context.Context, d *docket) error {
	if len(d.rulings) > 0 {
		if err := Unsettle(ctx, j.archive); err != nil {
			return err
		}
	}
	return j.archive.KeepProgress(ctx, func() error {
		report, err := d.close(ctx)
		for _, problem := range report.Problems {
			err = errors.Join(err, problem)
		}
		if report.reprieved > 0 {
			err = errors.Join(err, fmt.Errorf("%s could not be superseded, as a compaction ran at the same time",
				ui.Count(report.reprieved, "row")))
		}
		return err
	})
}

// writer fills in the typed columns of rows, and stores them.
type writer struct {
	job     *job
	docket  *docket
	sink    *sink.Sink
	layouts map[format.Keys]*format.Layout
	row     format.Row
	image   item.Item
}

// prepare comes before each batch of rows is stored.
func (w *writer) prepare(ctx context.Context, days []format.Day) error {
	if w.job.DryRun {
		return nil
	}
	if err := w.docket.takeBackVerdicts(ctx); err != nil {
		return err
	}
	return w.job.intake.Prepare(ctx, w.job.table, days)
}

// carryOut does what has been judged of a life.
func (w *writer) carryOut(l life) error {
	result := &w.job.result
	w.docket.note(l)
	for _, row := range l {
		switch row.fate {
		case toStore:
			if err := w.add(row.Row); err != nil {
				return err
			}
		case redundant:
			result.Skipped.AlreadyArchived++
		case inConflict:
			result.Conflicts++
		case inRivalry:
			result.Conflicts++
			result.rivalItems++
		default:
		}
	}
	return nil
}

func (w *writer) add(sorted *format.Row) error {
	keys := sorted.Layout.Keys
	if w.row.Layout == nil || w.row.Layout.Keys != keys {
		if w.layouts[keys] == nil {
			w.layouts[keys] = &format.Layout{Keys: keys, Columns: w.job.settings.Columns}
		}
		w.row.Layout = w.layouts[keys]
	}
	layout := w.row.Layout
	cells := w.row.Cells
	w.row = *sorted
	w.row.Layout = layout
	w.row.Cells = cells
	if err := w.row.Rederive(&w.image); err != nil {
		return err
	}
	w.job.count(&w.row)
	return w.sink.Add(&w.row)
}
