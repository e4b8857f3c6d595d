// Package load is the way into an archive for those who can read it: ingest, replay and import.
package load

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

// maxDeletionDelay is how many days after its expiry an item may have been deleted,
// for a marker that has no tombstones to say which lives it has ended.
const maxDeletionDelay = 7

// Overrides replace some of the stored settings, as flags do.
type Overrides map[*settings.Field]string

// Intake is ingest for those who, unlike the function, can read the archive. It
// follows archive.json and the erasures, and keeps archive.json ahead of the rows.
// It stores nothing until there is something to describe.
type Intake struct {
	Settings *settings.Settings // the stored ones, with the overrides
	Options  ingest.Options
	Holds    *marker.Holds

	archive    *archive.Archive
	store      store.Store
	erased     ledger.Removals
	tombstones marker.Tombstones
	overrides  Overrides
	dryRun     bool

	mu     sync.Mutex
	latest *archive.Manifest
	saved  bool
}

// NewIntake returns the way into the archive, if the overrides may replace its settings.
func NewIntake(ctx context.Context, a *archive.Archive, overrides Overrides) (*Intake, error) {
	if err := a.MustHaveSettings(); err != nil {
		return nil, err
	}
	in := &Intake{archive: a, store: a.Store(), overrides: overrides, latest: archive.NewManifest()}
	if a.Manifest.Stored() {
		in.latest = new(*a.Manifest)
	}
	s, err := in.override(ctx, in.latest)
	if err != nil {
		return nil, err
	}
	in.Settings = s
	in.Options = ingest.Options{OneTable: true, Table: in.latest.Table, Prepare: in.Prepare}
	markers, err := a.Erasures(ctx)
	if err != nil {
		return nil, err
	}
	in.Holds = markers.Holds()
	if !markers.Empty() {
		all := markers.Pending(marker.Checked{})
		guessing := markers.Only(func(m *marker.Marker) bool { return !m.ByExpiry })
		firstDays := firstDaysOf(markers.Set)
		in.Options.Erased = func(c *query.Candidate) (bool, []item.Path, error) {
			finding, err := all.Test(ctx, c)
			in.tombstones.Note(finding, c.Row)
			without := finding.Without
			if err == nil && finding.Outcome != marker.Erased {
				finding, err = testDeletedLater(ctx, guessing, c, firstDays)
			}
			if finding.Outcome == marker.Erased {
				in.erased.Note(ledger.ErasedRecord(finding.By.Key()), c.Row)
			}
			return finding.Outcome == marker.Erased, without, err
		}
	}
	return in, nil
}

// firstDaysOf returns the distinct days on which markers without ByExpiry start.
func firstDaysOf(markers *marker.Set) (days []format.Day) {
	for _, key := range markers.Keys() {
		if header := markers.Header(key); header.From != nil && !header.ByExpiry {
			days = append(days, *header.From)
		}
	}
	slices.Sort(days)
	return slices.Compact(days)
}

// testDeletedLater tests an imported item as if it had been deleted on each of these days that follows its expiry
// closely. Its row would lie in the day of the expiry, but an erasure of it names the day of the deletion.
func testDeletedLater(
	ctx context.Context, markers *marker.Filter, c *query.Candidate, days []format.Day,
) (finding marker.Finding, err error) {
	row := c.Row
	if format.Reason(row.Reason) != format.ReasonImported || row.DeletedAt != item.NoTime {
		return finding, nil
	}
	defer func() { row.DeletedAt = item.NoTime }()
	expired := row.Day()
	for _, day := range days {
		if day <= expired || day > expired+maxDeletionDelay {
			continue
		}
		row.DeletedAt = item.TimeOf(day.Start())
		finding, err = markers.Test(ctx, c)
		if err != nil || finding.Outcome == marker.Erased {
			break
		}
	}
	return finding, err
}

// DryRun makes the intake do all its work, and store nothing.
func (in *Intake) DryRun() {
	in.dryRun = true
	in.store = discarding{in.store}
}

// discarding is a store that drops new objects.
type discarding struct{ store.Store }

func (discarding) Create(context.Context, string, store.Body) error { return nil }

// CountErased counts in the ledger the records that were skipped as erased, so
// that an audit does not miss them, and stores their tombstones.
func (in *Intake) CountErased(ctx context.Context) error {
	if in.dryRun {
		return nil
	}
	if err := in.PutTombstones(ctx); err != nil {
		return err
	}
	return in.archive.RecordRemovals(ctx, &in.erased)
}

// PutTombstones keeps out for good the lives of the records that were skipped as erased.
func (in *Intake) PutTombstones(ctx context.Context) error { return in.tombstones.Put(ctx, in.store) }

// Store is where the intake writes: the archive, or nowhere in a dry run.
func (in *Intake) Store() store.Store { return in.store }

// Ingester returns an ingester with the options as they are now.
func (in *Intake) Ingester() *ingest.Ingester { return ingest.New(in.store, in.Settings, in.Options) }

func (in *Intake) override(ctx context.Context, m *archive.Manifest) (*settings.Settings, error) {
	text := m.Settings
	for field, value := range in.overrides {
		*field.In(&text) = value
	}
	s, err := settings.Parse(text)
	if err != nil {
		return nil, err
	}
	for _, field := range settings.Fields {
		stored := cmp.Or(*field.In(&m.Settings), field.Default) // an earlier release knew fewer settings
		if m.Stack != "" && *field.In(&s.Text) != stored {
			return nil, field.Errorf("a stack owns this archive and has it set to %q: "+
				"leave the flag out, or deploy the stack with the new value", stored)
		}
	}
	return s, m.Apply(ctx, in.store, s)
}

// Manifest is archive.json as it was last read or written.
func (in *Intake) Manifest() *archive.Manifest {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.latest
}

// Prepare stores the settings, the table and a first day that covers these days.
func (in *Intake) Prepare(ctx context.Context, table string, days []format.Day) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	uncovered := slices.ContainsFunc(days, func(day format.Day) bool { return !in.latest.Covers(day) })
	if in.dryRun || in.saved && !uncovered && (table == "" || in.latest.Table != "") {
		return nil
	}
	m, err := in.archive.UpdateManifest(ctx, func(m *archive.Manifest) error {
		m.Cover(days...)
		if m.Table == "" {
			m.Table = table
		}
		_, err := in.override(ctx, m)
		return err
	})
	if err != nil {
		return err
	}
	in.latest = m
	in.saved = true
	return nil
}
