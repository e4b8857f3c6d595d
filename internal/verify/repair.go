package verify

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// RepairOptions says what to repair, and from where.
type RepairOptions struct {
	Options
	// Replica is a copy of the archive, or nil. The bucket's versions are always tried.
	Replica store.Store
	// UndoRewrites also brings back the rows and attributes that a rewrite took, as far as the settings now keep them.
	UndoRewrites bool
	// Write makes the repairs. Otherwise they are only previewed.
	Write bool
}

// Repaired is an object that was brought back, or would be.
type Repaired struct {
	URL  string      `json:"object"`
	Day  *format.Day `json:"dt"`
	Rows int64       `json:"rows"` // before erasures, and 0 if that is not known
	From string      `json:"from"`
}

// Repairs is what Repair has done.
type Repairs struct {
	*Report
	// Archive is open with the settings that it has now.
	Archive *archive.Archive
	// Unmerged holds the days whose rows show as they should only after a compaction.
	Unmerged []format.Day
}

// repairer is one call of Repair.
type repairer struct {
	RepairOptions
	archive *archive.Archive
	// sources are the stores of copies, the bucket's own versions first.
	sources  []store.Store
	erasures *archive.Erasures
	// trustsReplica means that the archive has lost the records by which it could doubt the replica's erasures.
	trustsReplica bool

	mu       sync.Mutex
	repaired []Repaired
	// lost is what only the versions show to be missing.
	lost []*store.Problem
	// arriving holds the copies that a preview would have brought back, and unsound the days that still lack a file.
	arriving  map[format.Day][]archive.Copy
	unsound   map[format.Day]bool
	unmerged  map[format.Day]bool
	rewritten int64
	gone      int // expired files without a copy
}

// Repair is the rule run backwards: it brings back whatever a copy holds that the archive does not account
// for. The records of the decisions come first, so that nothing returns which was removed on purpose:
// the settings, the ledger and the markers. Then come the files that the ledger names, and then all other rows.
//
// The report has the problems that are left, or in a preview those that there are.
func Repair(ctx context.Context, a *archive.Archive, options RepairOptions) (_ Repairs, err error) {
	r := &repairer{
		RepairOptions: options,
		archive:       a,
		sources:       []store.Store{a.Store().Noncurrent()},
		arriving:      map[format.Day][]archive.Copy{},
		unsound:       map[format.Day]bool{},
		unmerged:      map[format.Day]bool{},
	}
	if options.Replica != nil {
		r.sources = append(r.sources, options.Replica, options.Replica.Noncurrent())
	}
	var report *Report
	if options.Write {
		report, err = r.repair(ctx)
	} else {
		report, err = r.preview(ctx)
	}
	if err != nil {
		return Repairs{}, err
	}
	slices.SortStableFunc(r.repaired, func(a, b Repaired) int { return strings.Compare(a.URL, b.URL) })
	report.Repaired = r.repaired
	report.Rewritten = r.rewritten
	report.ExpiredForGood = r.gone
	return Repairs{Report: report, Archive: r.archive, Unmerged: slices.Sorted(maps.Keys(r.unmerged))}, nil
}

func (r *repairer) repair(ctx context.Context) (report *Report, _ error) {
	if err := r.recoverSettings(ctx); err != nil {
		return nil, err
	}
	if r.archive.SettingsLost() != nil {
		return checkCurrent(ctx, r.archive, r.Options)
	}
	if err := r.archive.MendFormat(ctx); err != nil {
		return nil, err
	}
	// A stack's archive of format 1 still takes back whole objects. Only writing a file anew is refused.
	if err := r.archive.BeginWriting(ctx); err != nil && !errors.Is(err, archive.ErrRedeployFirst) {
		return nil, err
	}
	err := r.archive.KeepProgress(ctx, func() error {
		before, err := r.mend(ctx)
		if err != nil {
			return err
		}
		if err := r.listAll(ctx, before); err != nil {
			return err
		}
		report, err = r.verifyAgain(ctx, before)
		return err
	})
	return report, err
}

// preview takes the same steps on a view of the archive whose small objects change only in memory.
func (r *repairer) preview(ctx context.Context) (*Report, error) {
	if err := r.reopen(ctx, store.Overlay(r.archive.Unlocked())); err != nil {
		return nil, err
	}
	unmended, err := checkCurrent(ctx, r.archive, r.quickly())
	if err != nil {
		return nil, err
	}
	if err := r.recoverSettings(ctx); err != nil || r.archive.SettingsLost() != nil {
		return unmended, err
	}
	report, err := r.mend(ctx)
	if err != nil {
		return nil, err
	}
	report.Problems = store.Distinct(slices.Concat(report.Problems, unmended.Problems, r.lost))
	return report, nil
}

func (r *repairer) reopen(ctx context.Context, s store.Store) (err error) {
	r.archive, err = r.archive.Reopen(ctx, s)
	return err
}

// mend returns what was wrong once the records of the decisions were back.
func (r *repairer) mend(ctx context.Context) (*Report, error) {
	if err := r.checkReplica(ctx); err != nil {
		return nil, err
	}
	if err := r.recoverLedger(ctx); err != nil {
		return nil, err
	}
	if err := r.checkReplicasErasures(ctx); err != nil {
		return nil, err
	}
	if err := r.recoverMarkers(ctx); err != nil {
		return nil, err
	}
	options := r.Options
	options.Versions = true
	before, err := checkCurrent(ctx, r.archive, options)
	if err != nil {
		return nil, err
	}
	if err := r.bringBackObjects(ctx, before.damagedObjects); err != nil {
		return nil, err
	}
	if err := r.recoverLedgerObjects(ctx, before.ledgerObjects); err != nil {
		return nil, err
	}
	for _, problem := range before.tableDamage {
		r.repaired = append(r.repaired, Repaired{URL: problem.URL, From: fromLedger})
	}
	for _, file := range before.foreign {
		r.note(file.Name(), 0, fromItself)
	}
	return before, r.bringBackRows(ctx, before)
}

// The sources of a repair that are no copy.
const (
	fromLedger = "the ledger"
	fromItself = "its own rows"
)

// listAll takes every merged file into the ledger, and shows them in the Iceberg table.
func (r *repairer) listAll(ctx context.Context, before *Report) error {
	a := r.archive
	if !a.HasLedger() {
		return nil
	}
	for _, file := range before.foreign {
		request := archive.Replacement{Day: file.Day, Inputs: []archive.File{file}, Erasures: r.erasures}
		if _, err := a.Replace(ctx, request); err != nil {
			return err
		}
	}
	unlisted, err := a.AdoptAll(ctx, r.Days)
	if err != nil {
		return err
	}
	for _, day := range unlisted {
		r.unmerged[day] = true
	}
	_, err = a.SyncTable(ctx, archive.SyncOptions{AllDays: true, Rebuild: len(before.tableDamage) > 0})
	return err
}

// verifyAgain reads only what it must: each file that came back has been read back.
func (r *repairer) verifyAgain(ctx context.Context, before *Report) (*Report, error) {
	if len(r.repaired) == 0 {
		return before, nil
	}
	after, err := checkCurrent(ctx, r.archive, r.quickly())
	if err != nil {
		return nil, err
	}
	accountedFor := map[string]bool{} // repaired, or named by the quick check too
	for _, repaired := range r.repaired {
		accountedFor[repaired.URL] = true
	}
	for _, problem := range after.Problems {
		accountedFor[problem.URL] = true
	}
	for _, problem := range before.Problems {
		if !accountedFor[problem.URL] && !errors.Is(problem, archive.ErrMissing) {
			after.Problems = append(after.Problems, problem)
		}
	}
	store.SortProblems(after.Problems)
	after.Lacking = before.Lacking
	return after, nil
}

func (r *repairer) note(key string, rows int64, from string) {
	repaired := Repaired{URL: r.archive.Store().URL(key), Rows: rows, From: from}
	if day, dated := format.DayOfKey(key); dated {
		repaired.Day = &day
	}
	r.locked(func() { r.repaired = append(r.repaired, repaired) })
}

func (r *repairer) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}
