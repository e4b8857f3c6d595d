package importer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/filter"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/stream"
	"ttlarchive/internal/ui"
)

const (
	// maxReaders bounds the memory of the files that are read at once.
	maxReaders = 8
	// Rows go to the sorter when they take handOverBytes, so that readers seldom wait for each other.
	handOverBytes = 256 << 10
	// maxKeylessFiles is how many files may lack the key, before any has had it, until the setting is blamed.
	maxKeylessFiles = 8
	// watchedItems is how many items of a file are searched for the paths that the settings name.
	watchedItems = 10_000
)

// readSources puts a row into the sorter for each item that is wanted, and the bad items into quarantine.
func (j *job) readSources(ctx context.Context, sources []source) error {
	keyless := 0
	readers, readCtx := errgroup.WithContext(ctx)
	readers.SetLimit(min(runtime.GOMAXPROCS(0), maxReaders))
	for _, s := range sources {
		readers.Go(func() error {
			if readCtx.Err() != nil {
				return nil
			}
			r := &reader{job: j, source: s, ctx: readCtx}
			if s.export != nil {
				r.origin.exported = s.export.moment()
			}
			problem := r.read()
			if r.stopped != nil {
				return r.stopped
			}
			if problem != nil && readCtx.Err() == nil {
				j.noteProblem(s.Name, problem)
			}

			j.mu.Lock()
			defer j.mu.Unlock()
			j.result.add(r.counts)
			j.reporter.Step(len(sources))
			if errors.Is(problem, stream.ErrNoKey) {
				keyless++
			}
			if keyless >= maxKeylessFiles && j.result.Records == 0 {
				return j.wrongKeys()
			}
			return nil
		})
	}
	if err := cmp.Or(readers.Wait(), ctx.Err()); err != nil {
		return err
	}
	if keyless > 0 && j.result.Records == 0 {
		return j.wrongKeys()
	}
	return nil
}

func (j *job) wrongKeys() error {
	return settings.PartitionKey.Errorf("no item has %s as a string, number or binary: give the table's keys in "+
		"--partition-key and --sort-key, in their own case", keyNames(j.settings.PartitionKey, j.settings.SortKey))
}

// reader reads one source.
type reader struct {
	job    *job
	source source
	origin origin // of the next row
	ctx    context.Context
	run    *ingest.Run
	counts Result
	items  int64
	// stopped ends the whole import. Other errors are the file's own.
	stopped error

	rows       []format.Row // not yet in the sorter
	arena      format.Arena // has their text
	bytes      int
	last       *format.Row
	layout     *format.Layout // which tells lastOrigin
	lastOrigin origin
}

// read returns what is wrong with the file.
func (r *reader) read() error {
	file, err := r.source.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	entry := r.source.entry
	if entry == nil {
		err := r.readItems(file)
		if r.source.unchecked && r.items == 0 && errors.Is(err, stream.ErrNoItems) {
			return nil // an export has an empty file for an empty partition
		}
		return err
	}

	copied, err := entry.checkedCopy(file)
	if err != nil {
		return err
	}
	defer copied.Remove()
	err = r.readItems(io.NewSectionReader(copied, 0, copied.Size()))
	if err != nil && !errors.Is(err, stream.ErrNoItems) {
		return err
	}
	if r.items != entry.ItemCount {
		return fmt.Errorf("it holds %s, but the manifest says %d: %s",
			ui.Count(r.items, "item"), entry.ItemCount, copyAgain)
	}
	return nil
}

func (r *reader) readItems(content io.Reader) error {
	j := r.job
	// The sorter keeps no cells, so typed columns are filled only when a row is stored.
	withoutColumns := j.settings
	withoutColumns.Columns = nil
	r.run = ingest.New(j.intake.Store(), &withoutColumns, ingest.Options{
		Erased: j.intake.Options.Erased, Prepare: j.intake.Prepare, Table: j.table,
		Divert: r.keep,
	}).Start(ui.With(r.ctx, j.reporter))
	r.run.Source = r.source.Name

	options := stream.ItemOptions{
		PartitionKey: j.settings.PartitionKey, SortKey: j.settings.SortKey, Plain: j.Plain, Path: j.Path, Ion: j.Ion,
	}
	if r.source.export != nil {
		options.TableARN = r.source.export.summary.TableARN
	}
	doubts, err := stream.ReadItems(content, options, func(record *stream.Record) error {
		r.stopped = r.add(record)
		return r.stopped
	})
	r.counts.offPath = doubts.OffPath
	if doubts.CutShort {
		r.counts.cutShort = append(r.counts.cutShort, r.source.Name)
	}
	summary, writeErr := r.run.Finish()
	r.counts.addIngested(summary)
	r.stopped = cmp.Or(r.stopped, writeErr, r.handOver())
	return r.explain(err)
}

// explain adds the next step to an error of the decoder.
func (r *reader) explain(err error) error {
	_, cut := errors.AsType[*stream.InputError](err)
	_, skipped := errors.AsType[*stream.BrokenLineError](err)
	switch {
	case errors.Is(err, stream.ErrNoKey):
		return fmt.Errorf("%w %s", err, keyNames(r.job.settings.PartitionKey, r.job.settings.SortKey))
	case (cut || skipped) && r.items > 0:
		lines := strings.ReplaceAll(err.Error(), "\n", "\n"+r.source.Name+": ") // one for each broken line
		return fmt.Errorf("%s. Only %s could be read: fix the file and run the command again",
			lines, ui.Count(r.items, "item"))
	case cut || skipped:
		return fmt.Errorf("%w, so no items could be read: "+
			"give a file of JSON, in UTF-8 or in UTF-16 with a byte order mark", err)
	}
	return err
}

func (r *reader) add(record *stream.Record) error {
	r.items++
	if r.items <= watchedItems && record.Fault == "" {
		r.job.watch(record.OldImage.Root())
	}
	if count := r.skipCounter(record); count != nil {
		r.counts.Records++
		*count++
		return nil
	}
	return r.run.Add(record)
}

func (j *job) watch(image item.Value) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.paths.Add(image)
	j.ttlPath.Add(image)
}

// skipCounter returns the counter for an item that its TTL rules out, or nil for one that it does not.
func (r *reader) skipCounter(record *stream.Record) *int {
	j := r.job
	skipped := &r.counts.Skipped
	if record.Event != stream.Remove {
		return &skipped.NotDeleted
	}
	expiry := filter.ExpiryOf(&j.settings, record)
	if expiry == item.NoTime && record.Fault != "" {
		return nil // the damage may hide a TTL
	}
	// What an application deleted before its time did not expire, though its TTL has passed since.
	asOf := record.Time
	if asOf == item.NoTime {
		asOf = item.TimeOf(j.Now)
	}
	switch {
	case !j.All && (expiry <= 0 || expiry > asOf): // applications write 0 or -1 for "never"
		if expiry == item.NoTime && hasValue(record.OldImage.Root(), j.settings.TTLAttribute) {
			r.counts.oddTTL++
		}
		return &skipped.NotExpired
	case !within(expiry, j.From, j.To):
		return &skipped.OutOfRange
	}
	return nil
}

func hasValue(image item.Value, path item.Path) bool {
	kind := image.At(path).Type()
	return kind != item.Absent && kind != item.NULL
}

func within(t item.Time, from, to query.End) bool {
	if t == item.NoTime {
		return from.Day == nil && to.Day == nil
	}
	return format.Days{From: from.Day, To: to.Day}.Contain(format.DayOf(t)) &&
		(from.Time == nil || t >= item.TimeOf(*from.Time)) &&
		(to.Time == nil || t <= item.TimeOf(*to.Time))
}

func (r *reader) keep(row *format.Row) error {
	if r.impliesSortKey(row) {
		return settings.SortKey.Errorf("%s has several items with one %q, so the table seems to have a sort key, "+
			"without which they would count as one item: name it, or pass --sort-key '' if there is none",
			r.source.Name, r.job.settings.PartitionKey)
	}
	return r.take(row)
}

// take puts a copy of a row on its way to the sorter.
func (r *reader) take(row *format.Row) error {
	r.origin.keys = row.Layout.Keys
	if r.layout == nil || r.origin != r.lastOrigin {
		r.layout = r.job.origins.layoutFor(r.origin)
		r.lastOrigin = r.origin
	}
	r.rows = append(r.rows, *row)
	r.last = &r.rows[len(r.rows)-1]
	r.last.Layout = r.layout
	r.last.Cells = nil
	r.arena.KeepRow(r.last)
	r.bytes += r.last.Size()
	if r.bytes < handOverBytes {
		return nil
	}
	return r.handOver()
}

// impliesSortKey reports whether a row and the one before it can only be two items of one partition.
// Exports, scans and queries give those one after the other.
func (r *reader) impliesSortKey(row *format.Row) bool {
	if r.job.sortKeyKnown || r.last == nil || !bytes.Equal(r.last.PK, row.PK) {
		return false
	}
	return r.source.export != nil || r.last.ExpiresAt == row.ExpiresAt && !bytes.Equal(r.last.Item, row.Item)
}

func (r *reader) handOver() error {
	j := r.job
	rows := make([]*format.Row, len(r.rows))
	j.mu.Lock()
	for i := range rows {
		row := &r.rows[i]
		rows[i] = row
		if j.sorted == 0 {
			j.earliest = row.ExpiresAt
			j.latest = row.ExpiresAt
		}
		j.earliest = min(j.earliest, row.ExpiresAt)
		j.latest = max(j.latest, row.ExpiresAt)
		j.sorted++
	}
	j.mu.Unlock()
	err := j.sorter.Add(rows)

	if r.last != nil {
		r.last = r.last.Clone() // the next rows take its memory
	}
	r.rows = r.rows[:0]
	r.arena.Reset()
	r.bytes = 0
	return cmp.Or(r.ctx.Err(), err)
}
