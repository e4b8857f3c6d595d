// Package ingest is the one way from stream records to the archive. The
// function, the ingest command and replay all go through it.
//
// Every record ends up in exactly one count of the Summary. The counts are
// durable, and the records may be acknowledged, only if Finish returns nil.
package ingest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/filter"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/settings/pathcheck"
	"ttlarchive/internal/sink"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream"
	"ttlarchive/internal/ui"
)

// Options are checks and hooks for callers that can read the archive, which the function cannot.
type Options struct {
	// OneTable stops at a record that names another table than Table, or, if
	// that is empty, than the first record archived.
	OneTable bool
	Table    string
	// Shared says that Batch gets the events of a Kinesis stream, of which only Table's records are wanted.
	Shared bool
	// Range, if set, selects the deletions to keep by their day and time.
	Range  *query.Selector
	Erased ErasureTest
	// Prepare is called before objects are written, with the table as far as
	// it is known and the days of their rows.
	Prepare func(ctx context.Context, table string, days []format.Day) error
	// Divert, if set, takes each row in place of the archive, and may not keep it.
	Divert func(*format.Row) error
	// Paths, if set, is shown every deleted item whole, before any filter or exclusion.
	Paths *pathcheck.SettingsSurvey
	// Sample, if set, is filled with the first rows.
	Sample *Sample
}

// An ErasureTest reports whether a row is erased, and so skipped, or else which paths are erased from it.
type ErasureTest func(*query.Candidate) (erased bool, without []item.Path, _ error)

// A sample ends at whichever of these it reaches first.
const (
	sampleRows  = 10
	sampleBytes = 1 << 20
)

// Sample is the first rows of a run.
type Sample struct {
	Rows  []jsontext.Value
	Items []*string // of each row, as JSON text, or nil
	size  int
}

func (s *Sample) add(row *format.Row) {
	if len(s.Rows) >= sampleRows || s.size >= sampleBytes {
		return
	}
	var text *string
	if row.Item != nil {
		text = new(string(row.Item))
	}
	s.Rows = append(s.Rows, row.AppendJSON(nil, nil))
	s.Items = append(s.Items, text)
	s.size += len(row.Item)
}

// Ingester archives records by one set of settings. It may be used concurrently.
type Ingester struct {
	store    store.Store
	settings *settings.Settings
	options  Options
}

// New returns an Ingester that writes to an archive.
func New(archive store.Store, s *settings.Settings, options Options) *Ingester {
	return &Ingester{store: archive, settings: s, options: options}
}

var errWindowed = errors.New(
	"the event comes from a mapping with tumbling windows, which this function does not keep state for: " +
		"set the mapping's TumblingWindowInSeconds to 0")

// Batch archives one event as Lambda delivers it, in as little memory as it can.
func (in *Ingester) Batch(ctx context.Context, payload []byte) (Summary, error) {
	run := in.start(ctx, sink.Foreground)
	decode, add := stream.Decode, run.Add
	if in.options.Shared {
		decode, add = stream.DecodeShared, run.AddShared
	}
	contents, err := decode(payload, add)
	switch {
	case err != nil:
		err = fmt.Errorf("read the event: %w", err)
	case contents.Gaps != nil:
		err = contents.Gaps[0]
	case contents.Windowed:
		err = errWindowed
	}
	summary, writeErr := run.Finish()
	if writeErr != nil {
		return summary, writeErr
	}
	return summary, err
}

// Run archives a series of records. It is for one goroutine.
type Run struct {
	// Source names the file that the next records are from.
	Source string

	reporter ui.Reporter
	options  Options
	table    string
	builder  *Builder
	sink     *sink.Sink
	summary  Summary
	ttl      ttlWatch
}

// Start begins a run. Finish must be called, even after an error.
func (in *Ingester) Start(ctx context.Context) *Run {
	if runtime.GOMAXPROCS(0) == 1 { // a second batch would take memory, and save no time
		return in.start(ctx, sink.Foreground)
	}
	return in.start(ctx, sink.Background)
}

func (in *Ingester) start(ctx context.Context, mode sink.Mode) *Run {
	r := &Run{options: in.options, table: in.options.Table, builder: NewBuilder(in.settings)}
	r.reporter = ui.From(ctx)
	r.ttl.settings = in.settings
	var prepare sink.Prepare
	if in.options.Prepare != nil {
		prepare = func(ctx context.Context, days []format.Day) error { return in.options.Prepare(ctx, r.table, days) }
	}
	r.sink = sink.New(ctx, in.store, mode, prepare)
	return r
}

// TableError stops a run at a record of another table.
type TableError struct {
	Place        stream.Place
	Found, Table string
}

func (e *TableError) Error() string {
	return fmt.Sprintf(
		"%v: this record is from the table %q, but the archive holds %q: use another archive, or pass --any-table",
		e.Place, e.Found, e.Table)
}

// BadRecord is the problem that the reporter hears of for each record that goes to quarantine.
type BadRecord struct {
	Source string
	Record *stream.Record // only until the reporter returns
	Cause  string
}

func (e *BadRecord) Error() string { return "a record is quarantined: " + e.Cause }

// Add archives, skips or quarantines a record. An error ends the run.
func (r *Run) Add(record *stream.Record) error {
	if r.options.OneTable && r.table != "" && record.Table != nil && string(record.Table) != r.table {
		return &TableError{Place: record.Place(), Found: string(record.Table), Table: r.table}
	}
	cause, err := r.Try(record)
	if cause == "" {
		return err
	}
	r.summary.Records++
	r.summary.Quarantined++
	r.reporter.Problem(&BadRecord{Source: r.Source, Record: record, Cause: cause})
	return r.sink.Quarantine(r.builder.row.Day(), r.builder.Quarantined(record, cause))
}

// AddShared is Add for a stream that others write to. It skips all but the records of Options.Table.
func (r *Run) AddShared(record *stream.Record) error {
	switch {
	case record.IsOf(r.options.Table):
		return r.Add(record)
	case record.Table != nil:
		r.summary.Skipped.OtherTable++
	default:
		r.summary.Skipped.Foreign++
	}
	r.summary.Records++
	return nil
}

// Try is Add for a record that is in quarantine already. If it still cannot
// become a row, Try returns the cause, and neither stores nor counts it.
func (r *Run) Try(record *stream.Record) (cause string, err error) {
	count, err := r.skipCounter(record)
	if err != nil {
		return "", err
	}
	if count != nil {
		r.summary.Records++
		*count++
		return "", nil
	}
	if r.builder.err != nil {
		return "", r.builder.err
	}
	if r.builder.cause != "" {
		return r.builder.cause, nil
	}
	r.ttl.archived(record, r.builder.row.ExpiresAt)
	row := r.builder.complete(record)
	if r.table == "" {
		r.table = string(record.Table)
	}
	r.summary.count(row)
	if r.options.Sample != nil {
		r.options.Sample.add(row)
	}
	if r.options.Divert != nil {
		return "", r.options.Divert(row)
	}
	return "", r.sink.Add(row)
}

// skipCounter returns the counter for a record that is to be skipped, or nil for one that is to be kept.
func (r *Run) skipCounter(record *stream.Record) (*int, error) {
	skipped := &r.summary.Skipped
	switch record.Event {
	case stream.Insert:
		return &skipped.Insert, nil
	case stream.Modify:
		return &skipped.Modify, nil
	case stream.Remove, stream.UnknownEvent:
	}
	if r.options.Paths != nil && record.Fault == "" {
		r.options.Paths.Add(record.OldImage.Root())
	}
	row := r.builder.Identify(record)
	switch {
	case r.outOfRange(record, row):
		return &skipped.OutOfRange, nil
	case !r.builder.wanted:
		r.ttl.skipped(record)
		return &skipped.ApplicationDelete, nil
	case !r.builder.kept:
		return &skipped.Filtered, nil
	case r.options.Erased == nil:
		return nil, nil
	}
	row.EventID = r.builder.eventID(record)
	erased, without, err := r.options.Erased(r.builder.candidate.Decoded(row, filter.OfRecord(record)))
	r.builder.without = slices.Concat(r.builder.without, without)
	if err != nil || !erased {
		return nil, err
	}
	return &skipped.Erased, nil
}

// outOfRange reports whether a record is known to lie outside Options.Range.
func (r *Run) outOfRange(record *stream.Record, row *format.Row) bool {
	selector := r.options.Range
	if selector == nil || record.Fault != "" && record.Time == item.NoTime {
		return false
	}
	candidate := r.builder.candidate.Decoded(row, filter.OfRecord(record))
	return !selector.Days.Contain(row.Day()) || selector.Test(candidate) == query.No
}

// Finish makes everything added so far durable.
func (r *Run) Finish() (Summary, error) {
	totals, err := r.sink.Close()
	r.summary.Files = int(totals.Files)
	r.summary.Bytes = totals.Bytes
	r.summary.WrongTTL = r.ttl.result()
	return r.summary, err
}
