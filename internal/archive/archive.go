// Package archive opens an archive, lists and reads its data files, and
// replaces them. It works in bounded memory and without locks.
//
// One rule makes that safe. A file is deleted only after its rows are stored,
// and read back, in a file whose name sorts later. So a reader that lists in
// order sees each row at least once, and shows it once.
package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"ttlarchive/internal/archive/keyindex"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

const (
	// requestsInFlight hides a store's latency when files are many and small.
	requestsInFlight = 64
	// fetchedBytes bounds what has been fetched and not yet decoded.
	fetchedBytes = 32 << 20
	// maxDecoders bounds the row groups that are decoded at a time.
	maxDecoders = 4
)

// Limits are the sizes that an archive works to. Tests lower them, so that a
// few rows act like many.
type Limits struct {
	// FullBytes is the size from which a file is left alone.
	FullBytes int64
	// TargetBytes is the size at which an output ends, after its row group.
	TargetBytes int64
	// UnitFiles and UnitBytes cap the inputs of one unit of work.
	UnitFiles int
	UnitBytes int64
	// SortBytes is the memory for rows that wait to be sorted. As much again
	// may be on its way to the disk.
	SortBytes int
	// SpillBytes bounds the rows that merges keep in temporary files. With one
	// output beside them, that is under half of the maintainer's 2 GB of /tmp.
	SpillBytes int64
	// ComparedRows is how many rows one Comparison keeps in memory, in 16 bytes each.
	ComparedRows int64
	// DaysAtOnce is how many days a job works on at a time.
	DaysAtOnce int
}

// DefaultLimits make files of 128 to 256 MB.
var DefaultLimits = Limits{
	FullBytes:    128e6,
	TargetBytes:  245e6,
	UnitFiles:    10_000,
	UnitBytes:    256e6,
	SortBytes:    40 << 20,
	SpillBytes:   700e6,
	ComparedRows: 4_000_000,
	DaysAtOnce:   requestsInFlight,
}

// Archive is an open archive. It may be used concurrently.
type Archive struct {
	// Manifest is archive.json as it was when the archive was opened.
	Manifest *Manifest
	Limits   Limits
	// State is the progress of jobs.
	State *state.Cache
	// Index says which merged files cannot hold a partition key.
	Index *keyindex.Index

	options    []Option
	iceberg    Table // or nil
	store      store.Store
	noncurrent bool // store holds versions; see Versions
	*shared
}

// shared is what an archive has in common with the view of its versions.
type shared struct {
	fetching *semaphore.Weighted // in bytes
	decoding *semaphore.Weighted // in row groups
	merging  *semaphore.Weighted // in mergeSlots

	ledger     atomic.Pointer[ledger.Ledger] // an empty one in format 1
	hasLedger  atomic.Bool
	raisedTo3  atomic.Bool
	declared   atomic.Pointer[format.Columns] // as last read from archive.json
	markers    atomic.Pointer[marker.Set]     // as last read
	holds      atomic.Pointer[marker.Holds]   // likewise
	registered atomic.Bool                    // the index of markers has been brought up to date
	advances   atomic.Int64
}

// An Option is a part of opening an archive. It runs last, and so may use the archive.
type Option func(context.Context, *Archive) error

// WithLimits takes the place of DefaultLimits, unless the limits are zero.
func WithLimits(limits Limits) Option {
	return func(_ context.Context, a *Archive) error {
		a.Limits = cmp.Or(limits, a.Limits)
		return nil
	}
}

// WithTable gives the archive its publisher. Without one, an archive that has an Iceberg table can only be read.
func WithTable(newTable func(context.Context, *Archive) (Table, error)) Option {
	return func(ctx context.Context, a *Archive) (err error) {
		a.iceberg, err = newTable(ctx, a)
		return err
	}
}

// Open reads archive.json. The archive need not exist yet: see MustExist.
func Open(ctx context.Context, s store.Store, options ...Option) (*Archive, error) {
	a, err := openStored(ctx, s)
	if err != nil {
		return nil, err
	}
	return a, a.apply(ctx, options)
}

func (a *Archive) apply(ctx context.Context, options []Option) error {
	a.options = options
	for _, option := range options {
		if err := option(ctx, a); err != nil {
			return err
		}
	}
	return nil
}

func openStored(ctx context.Context, s store.Store) (*Archive, error) {
	m, err := LoadManifest(ctx, s)
	if err != nil {
		return nil, err
	}
	a, err := open(ctx, s, m)
	if err != nil || m.Stored() || !a.HasLedger() && a.SettingsLost() == nil {
		return a, err
	}
	// Another process may have stored archive.json and the ledger between those two looks.
	m, err = LoadManifest(ctx, s)
	if err != nil || !m.Stored() {
		return a, err
	}
	return open(ctx, s, m)
}

func open(ctx context.Context, s store.Store, m *Manifest) (*Archive, error) {
	a := &Archive{
		Manifest: m,
		Limits:   DefaultLimits,
		store:    s,
		shared: &shared{
			fetching: semaphore.NewWeighted(fetchedBytes),
			decoding: semaphore.NewWeighted(int64(min(runtime.GOMAXPROCS(0), maxDecoders))),
			merging:  semaphore.NewWeighted(mergeSlots),
		},
	}
	a.declared.Store(new(m.Columns))
	a.ledger.Store(ledger.None())
	if m.Stored() {
		a.useCaches(m.Salt)
		if m.Format >= format.Version {
			a.useLedger()
		}
		return a, nil
	}
	hasLedger, err := ledger.Exists(ctx, s)
	if err != nil {
		return nil, err
	}
	lost, err := hadSettings(ctx, s, hasLedger)
	if lost {
		a.lockWrites(ErrMissing)
	}
	if hasLedger {
		a.useLedger()
	}
	a.useCaches("")
	return a, err
}

// useCaches opens what lies under state/. The salt tells this archive's from another's.
func (a *Archive) useCaches(salt string) {
	a.State = state.New(a.store, salt)
	a.Index = keyindex.New(a.store, salt)
}

// Reopen opens the archive again in a store, with the same options.
func (a *Archive) Reopen(ctx context.Context, s store.Store) (*Archive, error) {
	options := append(slices.Clip(a.options), WithLimits(a.Limits))
	again, err := Open(ctx, s, options...)
	if errors.Is(err, ErrSettingsDamaged) {
		return OpenDamaged(ctx, s, options...)
	}
	return again, err
}

// MustExist returns an error if nothing is stored, so that a mistyped name does
// not pass for an empty result. If only archive.json is missing, it takes the
// typed columns from a data file.
func (a *Archive) MustExist(ctx context.Context) error {
	if a.Manifest.Stored() {
		return nil
	}
	if a.HasLedger() || a.SettingsLost() != nil {
		return a.recoverColumns(ctx)
	}
	for _, prefix := range []string{format.DataPrefix, format.QuarantinePrefix} {
		for _, err := range a.store.List(ctx, prefix+format.PartitionColumn+"=") {
			if err != nil {
				return err
			}
			return a.recoverColumns(ctx)
		}
	}
	return fmt.Errorf("there is no archive at %s: check the name, or start one with ttlarchive ingest", a.store.URL(""))
}

func (a *Archive) recoverColumns(ctx context.Context) error {
	layout, err := storedLayout(ctx, a.store)
	if layout != nil {
		a.Manifest.Settings.Columns = layout.Columns.Spec()
		a.Manifest.Columns = layout.Columns
		a.declared.Store(&layout.Columns)
	}
	return err
}

// Store is where the archive lies.
func (a *Archive) Store() store.Store { return a.store }

// Versions returns the noncurrent versions of the data files, as an archive that
// can be listed and read. A File's Key is then that of the version.
func (a *Archive) Versions() *Archive {
	versions := *a
	versions.store = store.VersionsOf(a.store)
	versions.noncurrent = true
	return &versions
}
