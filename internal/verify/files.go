package verify

import (
	"context"
	"slices"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

// Plan implements archive.Job.
func (v *verifier) Plan(day archive.Day) []archive.Unit {
	return v.archive.Limits.Units("verify", archive.Pick(day.Files, func(file archive.File) bool {
		_, passed := v.recall(file.Object)
		return !passed
	}))
}

// Name implements archive.PortableJob.
func (v *verifier) Name() string { return "verify" }

// RunUnit runs one unit that Run has planned in another process.
func RunUnit(ctx context.Context, a *archive.Archive, unit archive.Unit) (archive.Result, error) {
	if unit.Kind == kindUnmerged {
		return countLost(ctx, a, unit)
	}
	s, err := a.Manifest.Parse()
	if err != nil {
		return archive.Result{}, err
	}
	v := &verifier{archive: a, columns: s.Columns}
	return v.Run(ctx, unit)
}

// Run implements archive.Job.
func (v *verifier) Run(ctx context.Context, unit archive.Unit) (archive.Result, error) {
	return archive.Examine(ctx, unit.Inputs, func(ctx context.Context, file archive.File) (archive.Finding, error) {
		found, err := v.readFile(ctx, file)
		if v.options.OnFile != nil {
			v.mu.Lock()
			defer v.mu.Unlock()
			v.options.OnFile(v.files)
		}
		return found, err
	})
}

// Record implements archive.PortableJob.
func (v *verifier) Record(receipt archive.Receipt) {
	for _, file := range receipt.Unit.Inputs {
		if found, passed := receipt.Result.Found[file.Key()]; passed {
			v.pass(file.Object, sound{Rows: found.Rows, Lacking: found.Lacking, ForeignIDs: found.ForeignIDs})
		}
	}
}

// readFile checks a file's hash, the order and the day of its rows, and that each item decodes.
func (v *verifier) readFile(ctx context.Context, file archive.File) (archive.Finding, error) {
	var found archive.Finding
	var shallow format.Columns // the file lacks one of these only if a row would gain by it
	var opened *format.File
	options := archive.ReadOptions{Thorough: true, OnOpen: func(_ archive.File, content *format.File) error {
		opened = content
		for _, column := range v.columns {
			switch {
			case slices.ContainsFunc(content.Layout.Columns, column.Equal):
			case slices.ContainsFunc(content.Layout.Columns, column.Shallow().Equal):
				shallow = append(shallow, column)
			default:
				found.Lacking = append(found.Lacking, column.Name)
			}
		}
		return nil
	}}
	var image item.Item
	err := v.archive.Visit(ctx, file, options, func(c *query.Candidate) error {
		found.Rows++
		if err := image.DecodePlain(c.Row.Item, c.Row.ItemTypes); err != nil {
			return &store.Problem{URL: v.archive.Store().URL(file.Key()), Cause: err}
		}
		for _, column := range shallow {
			if !slices.Contains(found.Lacking, column.Name) && column.DiffersFromShallow(image.Root()) {
				found.Lacking = append(found.Lacking, column.Name)
			}
		}
		return nil
	})
	if err != nil {
		return found, err
	}
	ours, err := v.archive.HasOurFieldIDs(ctx, opened)
	found.ForeignIDs = !ours && v.archive.Manifest.Stored()
	return found, err
}
