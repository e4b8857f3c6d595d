package archive

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/store"
)

// ExpiryScan reads the stored rows whose expires_at lies between From and To, both included. A null counts as
// item.NoTime.
type ExpiryScan struct {
	From, To item.Time
	// Use is lent the rows, and may change them. They come in any order and from several goroutines, and a row may
	// come more than once. An imported row is whole. Any other may have an empty Item in place of its own.
	Use func(File, []*format.Row) error
}

// Expiries scans the whole archive. A file that is damaged or missing is an error.
func (a *Archive) Expiries(ctx context.Context, scan ExpiryScan) error {
	survey, err := a.Survey(ctx, format.Days{})
	if err != nil {
		return err
	}
	if err := joinProblems(a.gapsForReader(survey)); err != nil {
		return err
	}
	problems, err := a.ExpiriesIn(ctx, survey.Days, scan)
	return errors.Join(err, joinProblems(problems))
}

// ExpiriesIn scans some days. It leaves a day at its first damaged or missing file, and returns those problems.
func (a *Archive) ExpiriesIn(ctx context.Context, days []Day, scan ExpiryScan) ([]*store.Problem, error) {
	problems := make([]*store.Problem, len(days))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(lightDaysAhead)
	for i, day := range days {
		group.Go(func() error {
			err := expiryScan{archive: a, ExpiryScan: scan}.day(ctx, day)
			if problem, damaged := errors.AsType[*store.Problem](err); damaged {
				problems[i] = problem
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(problems, func(problem *store.Problem) bool { return problem == nil }), err
}

func joinProblems(problems []*store.Problem) (err error) {
	for _, problem := range problems {
		err = errors.Join(err, problem)
	}
	return err
}

type expiryScan struct {
	ExpiryScan
	archive *Archive
}

// day reads a day's files. If one is gone, it has been replaced, and the day is listed again.
func (s expiryScan) day(ctx context.Context, day Day) error {
	unchanged := 0
	for {
		err := s.files(ctx, day.Files)
		if !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if err := s.archive.Relist(ctx, &day, &unchanged, err); err != nil {
			return err
		}
		gaps, err := s.archive.gapsOfDay(ctx, day.Day)
		if err := errors.Join(err, joinProblems(gaps)); err != nil {
			return err
		}
	}
}

func (s expiryScan) files(ctx context.Context, files []File) error {
	for _, file := range files {
		err := s.archive.withFile(ctx, file, &ReadOptions{firstColumns: true}, func(f *openFile) error {
			for group := range f.content.Groups() {
				if err := s.group(ctx, f, group); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s expiryScan) group(ctx context.Context, f *openFile, group int) error {
	if may, err := f.content.MayExpireWithin(group, s.From, s.To); !may {
		return f.wrapReadError(err)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	batch, err := lendColumns(f, group, format.WithoutItems)
	if err != nil {
		return err
	}
	defer batch.Release()
	if err := batch.Load(format.ReasonAndTimes); err != nil {
		return f.wrapReadError(err)
	}
	rows := s.within(batch)
	// A row that has an expiry has an item, unless the expiry is part of its key.
	keys := f.content.Layout.Keys
	ttl := s.archive.Manifest.Settings.TTLAttribute
	isKey := ttl != "" && (ttl == keys.Partition.Name || ttl == keys.Sort.Name)
	if isKey || slices.ContainsFunc(rows, IsImported) {
		return s.wholeGroup(f, group)
	}
	if err := batch.Load(format.WithoutItems); err != nil {
		return f.wrapReadError(err)
	}
	for _, row := range rows {
		row.Item = []byte{}
	}
	return s.Use(f.File, rows)
}

func (s expiryScan) wholeGroup(f *openFile, group int) error {
	batch, err := lendColumns(f, group, format.Projection{})
	if err != nil {
		return err
	}
	defer batch.Release()
	if err := batch.Load(format.Projection{}); err != nil {
		return f.wrapReadError(err)
	}
	return s.Use(f.File, s.within(batch))
}

// lendColumns fetches some columns of a row group, and decodes none of them.
func lendColumns(f *openFile, group int, columns format.Projection) (*format.Batch, error) {
	fetched, err := f.content.FetchColumns(group, columns)
	if err != nil {
		return nil, f.wrapReadError(err)
	}
	batch, err := fetched.Lend()
	return batch, f.wrapReadError(err)
}

func (s expiryScan) within(batch *format.Batch) []*format.Row {
	rows := make([]*format.Row, 0, len(batch.Rows))
	for i := range batch.Rows {
		if row := &batch.Rows[i]; s.From <= row.ExpiresAt && row.ExpiresAt <= s.To {
			rows = append(rows, row)
		}
	}
	return rows
}

// IsImported reports whether a row came without a stream record.
func IsImported(row *format.Row) bool { return format.Reason(row.Reason) == format.ReasonImported }

// Outranks reports whether a row is better evidence of the deletion that an imported row of the same life stands
// for. The stream gives whole seconds, where an incremental export gives more digits.
func Outranks(row, imported *format.Row) bool {
	const second = 1000
	if imported.DeletedAt == item.NoTime {
		return !IsImported(row) || row.DeletedAt != item.NoTime
	}
	return !IsImported(row) && row.DeletedAt/second == imported.DeletedAt/second
}
