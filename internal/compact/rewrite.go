package compact

import (
	"context"
	"fmt"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/filter"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/ui"
)

// prepareRewrite decides whether a rewrite may go ahead, and if so, takes up
// where an unfinished one with the same settings stopped.
func (j *job) prepareRewrite(ctx context.Context) (err error) {
	j.rewritten = archive.NewProgress[bool]()
	if !j.options.Rewrite {
		return nil
	}
	if !j.options.AllowLoss || j.options.DryRun {
		j.report.Loss, err = previewLoss(ctx, j.worker)
		if err != nil {
			return err
		}
	}
	j.report.Preview = j.options.DryRun || j.report.Loss != Loss{}
	if j.report.Preview {
		return nil
	}
	j.rewritten, err = openRewritten(ctx, j.archive, j.settings, j.options)
	return err
}

func openRewritten(
	ctx context.Context, a *archive.Archive, s *settings.Settings, options Options,
) (*archive.Progress[bool], error) {
	scope := fmt.Sprintf("%s %q %t", ui.Version(), s.Text, options.AllowLoss)
	return archive.OpenProgress[bool](ctx, a, "rewrite", scope)
}

// FinishRewrite deletes the progress of a delegated rewrite. Run cannot: while a later
// part of the command waits for workers, Run is called again, and would start over.
func FinishRewrite(ctx context.Context, a *archive.Archive, options Options) error {
	s, err := a.Manifest.Parse()
	if err != nil {
		return err
	}
	return a.KeepProgress(ctx, func() error {
		rewritten, err := openRewritten(ctx, a, s, options)
		if err == nil {
			rewritten.Finish()
		}
		return err
	})
}

func (j *job) needsRewrite(file archive.File) bool {
	done, _ := j.rewritten.Get(file.Name())
	return !done
}

// fillExpiry fills a null expires_at from today's TTL attribute. A stored value
// stays: the item may have lost the attribute to an exclusion, or the table may
// have had another one then.
func fillExpiry(s *settings.Settings, row *format.Row, scratch *item.Item) error {
	// Without deleted_at, expires_at decides the day, and a row cannot leave its file's day.
	if row.ExpiresAt != item.NoTime || row.DeletedAt == item.NoTime {
		return nil
	}
	known, err := query.KnownOfRow(row, scratch)
	if err != nil {
		return err
	}
	row.ExpiresAt = filter.ExpiresAt(s, known)
	return nil
}
