package verify

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
)

// This file finds what was deleted and is in no list of files: markers, tombstones,
// quarantine objects, and data files that were never merged.

var (
	errMarkerDeleted = fmt.Errorf("%w, so the rows that it erased can come back: ttlarchive verify --repair "+
		"restores it, and --accept-loss makes its deletion final", archive.ErrMissing)
	errLedgerObject = fmt.Errorf("%w in whole or in part, or is not the ledger's: ttlarchive verify --repair mends "+
		"it, and --accept-loss starts it anew. Move away what ttlarchive did not write", archive.ErrMissing)
)

func errUnmerged(rows int64) error {
	return fmt.Errorf("%w: it was deleted before it was merged, with %s that no other file holds. "+
		"ttlarchive verify --repair brings it back", archive.ErrMissing, ui.Count(rows, "row"))
}

func errRecordsDeleted(records int) error {
	return fmt.Errorf("%w, with %s that the archive holds nowhere else: ttlarchive verify --repair brings it back, "+
		"and --accept-loss records that it was deleted on purpose", archive.ErrMissing, ui.Count(records, "record"))
}

// checkRegister names the markers that the ledger knows and the archive lacks.
func (v *verifier) checkRegister(ctx context.Context) (err error) {
	l := v.archive.Ledger()
	if l == nil {
		return nil
	}
	v.register, err = l.Erasures(ctx) // first, since a marker is stored before it is registered
	if err != nil || len(v.register) == 0 {
		return err
	}
	return v.noteDeletedMarkers(ctx, format.ErasurePrefix, slices.Sorted(maps.Keys(v.register)))
}

// noteDeletedMarkers reports those of some markers or tombstones that are not stored.
func (v *verifier) noteDeletedMarkers(ctx context.Context, prefix string, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	stored, err := keysIn(ctx, prefix, v.archive.Store())
	if err != nil {
		return err
	}
	for _, key := range keys {
		_, isStored := slices.BinarySearch(stored, key)
		if !isStored && v.register[key].Deleted.IsZero() && !slices.Contains(v.report.deletedObjects, key) {
			v.report.deletedObjects = append(v.report.deletedObjects, key)
			v.fail(key, errMarkerDeleted)
		}
	}
	return nil
}

// keysIn returns the sorted keys of the JSON objects under a prefix, in stores of current objects or of versions.
func keysIn(ctx context.Context, prefix string, sources ...store.Store) (keys []string, _ error) {
	for _, source := range sources {
		for object, err := range source.List(ctx, prefix) {
			if err != nil {
				return nil, err
			}
			if key, _ := store.SplitVersionKey(object.Key); strings.HasSuffix(key, ".json") {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), nil
}

// markersIn returns the markers or tombstones in some stores, but for tombstones whose loss was accepted.
func markersIn(ctx context.Context, a *archive.Archive, prefix string, sources ...store.Store) ([]string, error) {
	keys, err := keysIn(ctx, prefix, sources...)
	if err != nil || len(keys) == 0 || prefix != format.TombstonePrefix || a.Ledger() == nil {
		return keys, err
	}
	snapshot, err := a.Ledger().Read(ctx, format.Days{})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(keys, func(key string) bool {
		day, _ := format.DayOfKey(key)
		return snapshot.Day(day).LossAccepted(key)
	}), nil
}

// checkWhatWasDeleted reads the ledger's own objects, and looks into the bucket's versions.
func (v *verifier) checkWhatWasDeleted(ctx context.Context, survey *archive.Survey) (err error) {
	if l := v.archive.Ledger(); l != nil {
		v.report.ledgerObjects, err = l.CheckObjects(ctx, survey.Ledger)
		if err != nil {
			return err
		}
	}
	for _, key := range v.report.ledgerObjects {
		v.fail(key, errLedgerObject)
	}
	for _, prefix := range []string{format.ErasurePrefix, format.TombstonePrefix} {
		keys, err := markersIn(ctx, v.archive, prefix, v.archive.Store().Noncurrent())
		if store.IsDenied(err) {
			v.report.VersionsDenied = true
			return nil
		}
		if err := cmp.Or(err, v.noteDeletedMarkers(ctx, prefix, keys)); err != nil {
			return err
		}
	}
	return v.versions(ctx, v, survey)
}

// versionCheck looks for rows and records that only a version holds.
type versionCheck func(context.Context, *verifier, *archive.Survey) error

// skipVersions is for a repair, which reads the versions itself.
func skipVersions(context.Context, *verifier, *archive.Survey) error { return nil }

func checkVersions(ctx context.Context, v *verifier, survey *archive.Survey) error {
	// Without these, what was removed on purpose would look lost. A repair restores them first.
	if v.archive.SettingsLost() != nil || v.report.rootLost || v.report.damagedObjects != nil {
		return nil
	}
	listed := map[string]bool{}
	if err := v.checkUnmerged(ctx, survey, listed); err != nil {
		return err
	}
	isDue := func(version store.Object) bool {
		listed[version.Key] = true
		day, _ := format.DayOfKey(version.Key)
		return !v.hasAccountedFor(version) && !v.isUnsound(day)
	}
	q := quarantineAccount{archive: v.archive, days: v.options.Days, ledger: survey.Ledger, isDue: isDue}
	err := q.each(ctx, store.VersionsOf(v.archive.Store()), func(deleted deletedRecords) error {
		if len(deleted.lost) == 0 {
			v.pass(deleted.version, sound{})
		} else if !slices.Contains(v.report.deletedObjects, deleted.key) {
			v.report.deletedObjects = append(v.report.deletedObjects, deleted.key)
			v.fail(deleted.key, errRecordsDeleted(len(deleted.lost)))
		}
		return nil
	})
	if err == nil && v.options.Quick {
		v.passed.DeleteFunc(func(key string) bool { return !listed[key] })
	}
	return err
}

// hasAccountedFor reports whether a version has passed. That lasts: if the file
// that holds its rows is deleted later, that file is found in its turn.
func (v *verifier) hasAccountedFor(version store.Object) bool {
	passed, found := v.passed.Get(version.Key)
	return found && passed.Tag == version.Tag
}

// isUnsound reports whether a day has a loss already, which its versions would only repeat.
func (v *verifier) isUnsound(day format.Day) bool {
	isOfDay := func(entry ledger.File) bool { return archive.FileOf(entry).Day == day }
	r := &v.report
	return slices.Contains(r.lostDays, day) || slices.ContainsFunc(r.missing, isOfDay) ||
		slices.ContainsFunc(r.damaged, isOfDay)
}

const kindUnmerged archive.Kind = "unmerged"

// unmergedJob reads the versions of the data files that the ledger has never heard of.
type unmergedJob struct {
	*verifier
	// lost holds, by key, how many rows only that version has.
	lost *archive.Progress[int64]
}

func (v *verifier) checkUnmerged(ctx context.Context, survey *archive.Survey, listed map[string]bool) error {
	versions := v.archive.Versions()
	listing, err := versions.List(ctx, v.options.Days)
	if err != nil {
		return err
	}
	current := map[string]bool{}
	for _, file := range survey.Files() {
		current[file.Name()] = true
	}
	var days []archive.Day
	for _, day := range listing.Days {
		record := survey.Ledger.Day(day.Day)
		day.Files = archive.Pick(day.Files, func(version archive.File) bool {
			listed[version.Key()] = true
			name := version.Name()
			_, mustExist := record.File(name)
			return !current[name] && !mustExist && !record.NameUsed(name) && !v.hasAccountedFor(version.Object)
		})
		if len(day.Files) > 0 && !v.isUnsound(day.Day) {
			days = append(days, day)
		}
	}
	job := &unmergedJob{verifier: v, lost: archive.NewProgress[int64]()}
	if _, err := versions.RunJob(ctx, job, days, nil); err != nil {
		return err
	}
	for _, key := range job.lost.Keys() {
		rows, _ := job.lost.Get(key)
		name, _ := store.SplitVersionKey(key)
		if rows > 0 && !v.missing[name] {
			v.missing[name] = true
			v.report.Missing = append(v.report.Missing, noteOf(v.archive, ledger.File{Name: name, Rows: rows}))
			v.fail(name, errUnmerged(rows))
		}
	}
	return nil
}

// Name implements archive.PortableJob.
func (j *unmergedJob) Name() string { return string(kindUnmerged) }

// Plan implements archive.Job. Files of about the same time are compared with the same few merged files.
func (j *unmergedJob) Plan(day archive.Day) []archive.Unit {
	due := archive.Pick(day.Files, func(version archive.File) bool {
		_, read := j.lost.Get(version.Key())
		return !read
	})
	slices.SortStableFunc(due, func(a, b archive.File) int { return a.Stored.Compare(b.Stored) })
	return j.archive.Limits.Units(kindUnmerged, due)
}

// Run implements archive.Job.
func (j *unmergedJob) Run(ctx context.Context, unit archive.Unit) (archive.Result, error) {
	return countLost(ctx, j.archive, unit)
}

// Record implements archive.PortableJob.
func (j *unmergedJob) Record(receipt archive.Receipt) {
	if receipt.Ending != archive.Done {
		return
	}
	for _, version := range receipt.Unit.Inputs {
		lost := receipt.Result.Found[version.Key()].Rows
		j.lost.Set(version.Key(), lost)
		if lost == 0 {
			j.pass(version.Object, sound{})
		}
	}
}

// countLost gives, as each version's Rows, those that are lost. One that cannot be read shows nothing.
func countLost(ctx context.Context, a *archive.Archive, unit archive.Unit) (archive.Result, error) {
	account, err := a.Account(ctx, a.Versions(), unit.Inputs, nil)
	if err != nil {
		return archive.Result{}, err
	}
	found := map[string]archive.Finding{}
	for _, gap := range account.Gaps {
		found[gap.Key()] = archive.Finding{Rows: gap.Lost}
	}
	return archive.Result{Found: found}, nil
}
