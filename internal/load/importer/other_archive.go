package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/item"
	"ttlarchive/internal/load"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream"
	"ttlarchive/internal/stream/input"
)

// openOtherArchive returns the archive that an argument names, or nil if its files are not those of one.
func (j *job) openOtherArchive(ctx context.Context, name string, files []input.File) (*archive.Archive, error) {
	var hasManifest, hasOwnObject bool
	for _, file := range files {
		key := keyWithin(name, file)
		_, isData := format.ParseDataKey(key)
		_, isQuarantine := format.ParseQuarantineKey(key)
		hasOwnObject = hasOwnObject || isData || isQuarantine || key == format.LedgerRootKey
		hasManifest = hasManifest || key == format.ManifestKey
	}
	if !hasManifest && !hasOwnObject {
		return nil, nil
	}
	stored, err := j.Finder.OpenStore(ctx, name)
	if err != nil {
		return nil, err
	}
	other, err := archive.Open(ctx, stored)
	switch {
	case err != nil && !hasOwnObject:
		return nil, nil // a file of items may have the manifest's name
	case err != nil:
		return nil, err
	}
	if err := j.adoptTable(other.Manifest.Table); err != nil {
		return nil, fmt.Errorf("%s: this archive is %w", name, err)
	}
	return other, nil
}

// keyWithin returns the path of a file below a folder.
func keyWithin(folder string, file input.File) string {
	key, _ := strings.CutPrefix(filepath.ToSlash(cleanName(file)), filepath.ToSlash(input.Join(folder, "."))+"/")
	return key
}

// copier reads another archive. Its rows keep their identity, reason and times. Like any new row, each passes this
// archive's erasures, filters and exclusions, and gets its typed columns.
type copier struct {
	reader
	from      *archive.Archive
	candidate query.Candidate
	image     item.Item
	without   []item.Path // what is taken out of the row at hand
	day       format.Day
	standings map[ledger.CopyID]ledger.Standing // of that day, in the other archive
}

// readOtherArchive puts an archive's rows into the sorter, and its quarantined records into quarantine.
// A file of it that is damaged or missing does not stop the others.
func (j *job) readOtherArchive(ctx context.Context, from *archive.Archive) error {
	c := &copier{reader: reader{job: j, ctx: ctx, origin: origin{copied: true}}, from: from}
	q := &archive.Query{SkipDamaged: true}
	err := from.Find(ctx, q, c.addRow)
	for _, problem := range q.Problems {
		j.problems = append(j.problems, problem)
	}
	if err != nil {
		return err
	}
	if err := c.copyQuarantine(); err != nil {
		return err
	}
	j.result.add(c.counts)
	return cmp.Or(c.handOver(), j.intake.CountErased(ctx))
}

func (c *copier) addRow(row *format.Row) error {
	j := c.job
	if row.SourceTable != nil && c.from.Manifest.Table == "" {
		if err := j.adoptTable(string(row.SourceTable)); err != nil {
			return fmt.Errorf("%s: this archive has a row %w", c.from.Store().URL(""), err)
		}
	}
	standing, err := c.standingOf(row)
	if err != nil || standing.Verdict == ledger.Outranked {
		return err
	}
	c.counts.Records++
	count, err := c.skipRow(row)
	if err != nil {
		return err
	}
	if count != nil {
		*count++
		return nil
	}
	if err := c.exclude(row); err != nil {
		return err
	}
	row.CastErrors = nil // they are about the other archive's columns
	c.origin.exported = standing.Exported
	return c.take(row)
}

// standingOf returns what the other archive's ledger knows of a row. The rows come day by day.
func (c *copier) standingOf(row *format.Row) (_ ledger.Standing, err error) {
	if !archive.IsImported(row) {
		return ledger.Standing{}, nil
	}
	if c.standings == nil || c.day != row.Day() {
		c.day = row.Day()
		c.standings, err = c.from.Ledger().Standings(c.ctx, c.day)
	}
	return c.standings[ledger.CopyOf(row)], err
}

// skipRow returns the counter for a row that is to be skipped, or nil for one that is to be kept.
func (c *copier) skipRow(row *format.Row) (*int, error) {
	j := c.job
	skipped := &c.counts.Skipped
	c.without = j.settings.Exclude
	switch {
	case !within(row.ExpiresAt, j.From, j.To):
		return &skipped.OutOfRange, nil
	case !j.settings.Filter.Keeps(c.candidate.Stored(row)):
		return &skipped.Filtered, nil
	case j.intake.Options.Erased == nil:
		return nil, nil
	}
	erased, without, err := j.intake.Options.Erased(c.candidate.Stored(row))
	c.without = slices.Concat(c.without, without)
	if err != nil || !erased {
		return nil, err
	}
	return &skipped.Erased, nil
}

func (c *copier) exclude(row *format.Row) error {
	if c.without == nil || row.Item == nil {
		return nil
	}
	if err := c.image.DecodePlain(row.Item, row.ItemTypes); err != nil {
		return fmt.Errorf("%s: the item of a row cannot be decoded: run ttlarchive verify on that archive",
			c.from.Store().URL(row.Day().Folder(format.DataPrefix)))
	}
	if excluded := ingest.Exclude(c.without, &c.image, row.Excluded); len(excluded) > len(row.Excluded) {
		row.Item = c.image.Root().AppendPlain(nil)
		row.ItemTypes = c.image.Root().AppendTypes(nil)
		row.Excluded = excluded
	}
	return nil
}

// copyQuarantine takes the quarantined records in as a replay would, under the erasures of both archives.
func (c *copier) copyQuarantine() error {
	j := c.job
	objects, err := store.Collect(c.from.Store().List(c.ctx, format.QuarantinePrefix))
	if err != nil || len(objects) == 0 {
		return err
	}
	theirs, err := load.NewIntake(c.ctx, c.from, nil)
	if err != nil {
		return err
	}
	s := j.settings
	s.Columns = nil
	s.Deletes = theirs.Settings.Deletes
	c.origin.exported = 0
	ingester := ingest.New(j.intake.Store(), &s, ingest.Options{
		Prepare: j.intake.Prepare, Table: j.table, Divert: c.take,
		Erased: erasedByAny(theirs.Options.Erased, j.intake.Options.Erased),
	})
	for _, object := range objects {
		entries, err := c.readQuarantine(object.Key)
		if err != nil {
			j.noteProblem(c.from.Store().URL(object.Key), err)
			continue
		}
		run := ingester.Start(c.ctx)
		var record stream.Record
		for _, entry := range entries {
			err = cmp.Or(err, run.Add(ingest.Restore(&record, entry)))
		}
		summary, writeErr := run.Finish()
		if err := cmp.Or(err, writeErr); err != nil {
			return err
		}
		c.counts.addIngested(summary)
		c.counts.CopiedQuarantine += summary.Quarantined
	}
	return nil
}

func (c *copier) readQuarantine(key string) ([]format.Quarantined, error) {
	content, _, err := c.from.Store().Get(c.ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return nil, errors.New("it has gone since it was listed, as after a replay: run the command again")
	}
	if err != nil {
		return nil, err
	}
	_, entries, err := ingest.ReadQuarantine(key, content)
	return entries, err
}

// erasedByAny joins tests, of which some may be nil.
func erasedByAny(tests ...ingest.ErasureTest) ingest.ErasureTest {
	tests = slices.DeleteFunc(tests, func(test ingest.ErasureTest) bool { return test == nil })
	return func(candidate *query.Candidate) (_ bool, without []item.Path, _ error) {
		for _, test := range tests {
			erased, paths, err := test(candidate)
			if erased || err != nil {
				return erased, nil, err
			}
			without = append(without, paths...)
		}
		return false, without, nil
	}
}
