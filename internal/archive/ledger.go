package archive

import (
	"context"
	"fmt"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// Ledger returns the archive's ledger, or nil if the archive has format 1.
func (a *Archive) Ledger() *ledger.Ledger { return a.ledger.Load() }

func (a *Archive) useLedger() { a.ledger.CompareAndSwap(nil, ledger.Open(a.store)) }

// CanRaise reports whether the archive has format 1, and no stack's functions rely on that.
func (a *Archive) CanRaise() bool {
	return a.Ledger() == nil && a.Manifest.Stored() && a.Manifest.Stack == ""
}

// Raise gives an archive of format 1 a ledger, and so makes it format 2. There is
// no way back. Call AdoptAll next; compaction finishes what that leaves.
func (a *Archive) Raise(ctx context.Context) error {
	if err := ledger.Create(ctx, a.store); err != nil {
		return err
	}
	markers, err := a.loadMarkers(ctx)
	if err != nil {
		return err
	}
	if err := ledger.Open(a.store).MarkUncounted(ctx, markers.Keys()); err != nil {
		return err
	}
	_, err = UpdateManifest(ctx, a.store, func(m *Manifest) error {
		if m.Stack != a.Manifest.Stack {
			return fmt.Errorf("a stack has just taken over %s: run this again", a.store.URL(""))
		}
		m.Format = format.Version
		return nil
	})
	if err != nil {
		return err
	}
	a.useLedger()
	return nil
}

// AdoptAll takes the merged files of some days into the ledger, and rewrites none. It passes over
// damaged files, which are for verify to report. It returns the days with one that compaction must write anew.
func (a *Archive) AdoptAll(ctx context.Context, days format.Days) (unlisted []format.Day, _ error) {
	err := a.KeepProgress(ctx, func() error {
		if _, err := a.Ledger().Read(ctx, days); err != nil {
			return err
		}
		listing, err := a.List(ctx, days)
		if err != nil {
			return err
		}
		results, err := a.RunJob(ctx, a.NewReconciler(), listing.Days, nil)
		for _, day := range results {
			if len(a.NewReconciler().Plan(day.usable())) > 0 && len(day.Problems) == 0 {
				unlisted = append(unlisted, day.Day.Day)
			}
		}
		return err
	})
	return unlisted, err
}

// KindReconcile is the kind of a Reconciler's units.
const KindReconcile Kind = "reconcile"

// Reconciler is the job for the merged files that the ledger does not know. Such
// a file is new, older than the ledger, or left by a crash. It is never a problem.
type Reconciler struct {
	archive *Archive
	seen    *Progress[bool]
}

// NewReconciler returns a Reconciler that plans by the ledger as it was last read.
func (a *Archive) NewReconciler() *Reconciler {
	return &Reconciler{archive: a, seen: NewProgress[bool]()}
}

// Plan implements Job.
func (r *Reconciler) Plan(day Day) []Unit {
	if r.archive.Ledger() == nil {
		return nil
	}
	record := r.archive.Ledger().Cached(day.Day)
	return r.archive.Limits.Units(KindReconcile, Pick(day.Files, func(file File) bool {
		_, listed := record.File(file.Name())
		_, seen := r.seen.Get(file.Name())
		return file.Generation > 0 && !listed && !seen && !record.IsRetired(file.Name())
	}))
}

// Run implements Job. It adopts the files.
func (r *Reconciler) Run(ctx context.Context, unit Unit) (Result, error) {
	a := r.archive
	before, err := a.Ledger().ReadDay(ctx, unit.Day)
	if err != nil {
		return Result{}, err
	}
	if err := a.Ledger().Writable(unit.Day); err != nil {
		return Result{}, err
	}
	result, err := EachFile(ctx, unit.Inputs, func(ctx context.Context, file File) error {
		return a.adopt(ctx, file, before)
	})
	if err != nil {
		return result, err
	}
	return result, a.Publish(ctx, unit.Day)
}

// Name implements PortableJob.
func (r *Reconciler) Name() string { return "reconcile" }

// Record implements PortableJob.
func (r *Reconciler) Record(receipt Receipt) {
	if receipt.Ending != Done {
		return
	}
	for _, file := range receipt.Unit.Inputs {
		r.seen.Set(file.Name(), true)
	}
}

// describe reads a whole file, and returns its entry for the ledger.
func (a *Archive) describe(ctx context.Context, file File) (ledger.File, error) {
	entry, _, err := a.inspect(ctx, file)
	return entry, err
}

func (a *Archive) inspect(ctx context.Context, file File) (entry ledger.File, opened *format.File, _ error) {
	entry = ledger.File{Name: file.Name(), Size: file.Size}
	options := &ReadOptions{Thorough: true, groupsAhead: groupsAhead, OnOpen: func(_ File, content *format.File) error {
		entry.Format = content.Version()
		opened = content
		return nil
	}}
	err := a.eachStoredRow(ctx, file, options, entry.Count)
	return entry, opened, err
}

// adopt reads a file, and lists it in the ledger. It leaves out one with another archive's
// field ids, whose values Iceberg would show in the wrong columns. Compaction writes that anew.
func (a *Archive) adopt(ctx context.Context, file File, before *ledger.Day) error {
	entry, content, err := a.inspect(ctx, file)
	if err != nil || a.Ledger() == nil {
		return err
	}
	if ours, err := a.HasOurFieldIDs(ctx, content); !ours {
		return err
	}
	err = a.Ledger().Update(ctx, file.Day, func(record *ledger.Day) error {
		record.Adopt(entry, before)
		return nil
	})
	if err == nil {
		a.Advance()
	}
	return err
}

// FileOf returns the file that an entry of the ledger describes.
func FileOf(entry ledger.File) File {
	name, _ := format.ParseDataKey(entry.Name)
	return File{Object: store.Object{Key: entry.Name, Size: entry.Size}, DataName: name}
}

func namesOf(files []File) []string {
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = file.Name()
	}
	return names
}

// RecordRemovals counts in the ledger the deletions that were erased outside a
// replacement. Call it before the last copy of them is deleted.
func (a *Archive) RecordRemovals(ctx context.Context, removals *ledger.Removals) error {
	if a.Ledger() == nil {
		return nil
	}
	return a.Ledger().RecordRemovals(ctx, removals)
}
