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
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
)

// This file finds what was deleted and is in no list of files: markers, tombstones,
// quarantine objects, and data files that were never merged.

var (
	errMarkerDeleted = fmt.Errorf("%w, so the rows that it erased can come back: ttlarchive verify --repair "+
		"restores it, and --accept-loss makes its deletion final", archive.ErrMissing)
	errHoldDeleted = fmt.Errorf("%w, so its rows may not be safe: ttlarchive verify --repair restores it",
		archive.ErrMissing)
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

// checkRegister names the markers and holds that the ledger knows and the archive lacks.
func (v *inspection) checkRegister(ctx context.Context) (err error) {
	v.register, err = v.archive.Ledger().Erasures(ctx) // first, since a marker is stored before it is registered
	if err != nil {
		return err
	}
	v.holds, err = v.archive.Holds(ctx)
	if err != nil {
		return err
	}
	for _, key := range v.holds.Lost() {
		v.report.deletedObjects = append(v.report.deletedObjects, key)
		v.fail(key, archive.ErrHoldLost)
	}
	markers := slices.DeleteFunc(slices.Sorted(maps.Keys(v.register)), isHold)
	return v.noteDeletedMarkers(ctx, format.ErasurePrefix, markers)
}

func isHold(key string) bool { return strings.HasPrefix(key, format.HoldPrefix) }

// decisionPrefixes are the folders of what is stored like a marker. Holds come first, since they win.
func decisionPrefixes(a *archive.Archive) []string {
	if a.Manifest.Format < format.LatestVersion {
		return []string{format.ErasurePrefix, format.TombstonePrefix}
	}
	return []string{format.HoldPrefix, format.ErasurePrefix, format.TombstonePrefix}
}

// noteDeletedMarkers reports those of some markers or tombstones that are not stored.
func (v *inspection) noteDeletedMarkers(ctx context.Context, prefix string, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	stored, err := keysIn(ctx, prefix, v.archive.Store())
	if err != nil {
		return err
	}
	for _, key := range keys {
		_, isStored := slices.BinarySearch(stored, key)
		isKnownHold := isHold(key) && v.holds.Find(marker.IDOf(key)) != nil
		isAccepted := !v.register[key].Deleted.IsZero()
		if isStored || isKnownHold || isAccepted || slices.Contains(v.report.deletedObjects, key) {
			continue
		}
		v.report.deletedObjects = append(v.report.deletedObjects, key)
		if isHold(key) {
			v.fail(key, errHoldDeleted)
		} else {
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
	if err != nil || len(keys) == 0 || prefix != format.TombstonePrefix {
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
func (v *inspection) checkWhatWasDeleted(ctx context.Context, survey *archive.Survey) (err error) {
	if v.archive.HasLedger() {
		v.report.ledgerObjects, err = v.archive.Ledger().CheckObjects(ctx, survey.Ledger)
		if err != nil {
			return err
		}
	}
	for _, key := range v.report.ledgerObjects {
		v.fail(key, errLedgerObject)
	}
	for _, prefix := range decisionPrefixes(v.archive) {
		keys, err := markersIn(ctx, v.archive, prefix, v.archive.Store().Noncurrent())
		if store.IsDenied(err) {
			v.report.VersionsDenied = true
			return nil
		}
		if err := cmp.Or(err, v.noteDeletedMarkers(ctx, prefix, keys)); err != nil {
			return err
		}
	}
	return nil
}

const kindUnmerged = "unmerged"

// listUnmerged returns the versions of the data files that the ledger has never heard of. A day
// that has a loss already is left out, since its versions would only repeat that.
func (v *verifier) listUnmerged(ctx context.Context, days format.Days, t *Tally) (due []archive.Day, _ error) {
	survey, err := v.surveyOnce(ctx)
	if err != nil {
		return nil, err
	}
	listing, err := v.archive.Versions().List(ctx, days)
	if err != nil {
		return nil, err
	}
	v.current = map[string]bool{}
	for _, file := range survey.Files() {
		v.current[file.Name()] = true
	}
	unknown := map[format.Day][]string{}
	for _, day := range listing.Days {
		for _, version := range archive.Pick(day.Files, v.isUnmerged) {
			unknown[day.Day] = append(unknown[day.Day], version.Key())
		}
		if unknown[day.Day] != nil && !slices.Contains(t.Unsound, day.Day) {
			due = append(due, day)
		}
	}
	err = v.archive.State.Load(ctx, archive.Dates(due)...)
	v.accounted(kindUnmerged).Retain(days, unknown)
	return due, err
}

func (v *verifier) isUnmerged(version archive.File) bool {
	record := v.survey.Ledger.Day(version.Day)
	_, mustExist := record.File(version.Name())
	return !v.current[version.Name()] && !mustExist && !record.NameUsed(version.Name())
}

// accounted holds the tags of the versions that have passed a quick check. That lasts: if
// the file that holds their rows is deleted later, that file is found in its turn.
func (v *verifier) accounted(kind string) state.Table[string] {
	return state.NewTable[string](v.archive.State, "accounted "+kind, "")
}

func (v *verifier) hasAccountedFor(kind string, version store.Object) bool {
	tag, found := v.accounted(kind).Get(state.DayOf(version.Key), version.Key)
	return v.options.Quick && found && tag == version.Tag
}

func (v *verifier) noteAccountedFor(kind string, version store.Object) {
	if v.options.Quick {
		v.accounted(kind).Set(state.DayOf(version.Key), version.Key, version.Tag)
	}
}

// planUnmerged puts files of about the same time together, since they are compared with the same few merged files.
func (v *verifier) planUnmerged(_ context.Context, day *job.Day) ([]job.Task, error) {
	due := day.Usable(func(version archive.File) bool {
		isDone := day.Has(kindUnmerged, version) || v.hasAccountedFor(kindUnmerged, version.Object)
		return !isDone && v.isUnmerged(version)
	})
	slices.SortStableFunc(due, func(a, b archive.File) int { return a.Stored.Compare(b.Stored) })
	return job.Split(v.archive, kindUnmerged, due), nil
}

// countLost finds the rows that only some versions have. One that cannot be read shows nothing.
func (v *verifier) countLost(ctx context.Context, task job.Task) (result job.Result[Tally], _ error) {
	account, err := v.archive.Account(ctx, v.archive.Versions(), task.Files, nil)
	if err != nil {
		return result, err
	}
	hasLost := map[string]bool{}
	for _, gap := range account.Gaps {
		if gap.Lost > 0 {
			hasLost[gap.Key()] = true
			result.Report.Unmerged = append(result.Report.Unmerged, ledger.File{Name: gap.Name(), Rows: gap.Lost})
		}
	}
	for _, version := range task.Files {
		problem := account.Problems[version.Key()]
		mayBeReadLater := problem != nil && !archive.IsDamage(problem)
		if !hasLost[version.Key()] && !mayBeReadLater {
			v.noteAccountedFor(kindUnmerged, version.Object)
		}
	}
	return result, nil
}

func (v *inspection) noteUnmerged(entries []ledger.File) {
	slices.SortFunc(entries, func(a, b ledger.File) int { return cmp.Compare(a.Name, b.Name) })
	for _, entry := range slices.CompactFunc(entries, func(a, b ledger.File) bool { return a.Name == b.Name }) {
		v.report.Missing = append(v.report.Missing, noteOf(v.archive, entry))
		v.fail(entry.Name, errUnmerged(entry.Rows))
	}
}

// checkDeletedRecords looks for records that only a version of the quarantine holds.
func (v *verifier) checkDeletedRecords(ctx context.Context, t *Tally) error {
	const kind = "records"
	i := v.inspect(t)
	i.noteUnmerged(t.Unmerged)
	survey, err := v.surveyOnce(ctx)
	if err != nil {
		return err
	}
	listed := map[format.Day][]string{}
	isDue := func(version store.Object) bool {
		day := state.DayOf(version.Key)
		listed[day] = append(listed[day], version.Key)
		_ = v.archive.State.Load(ctx, day) // without it, the version is only read again
		return !v.hasAccountedFor(kind, version) && !slices.Contains(t.Unsound, day)
	}
	q := quarantineAccount{archive: v.archive, days: v.options.Days, ledger: survey.Ledger, isDue: isDue}
	err = q.each(ctx, store.VersionsOf(v.archive.Store()), func(deleted deletedRecords) error {
		if len(deleted.lost) == 0 {
			v.noteAccountedFor(kind, deleted.version)
		} else if !slices.Contains(t.deletedObjects, deleted.key) {
			t.deletedObjects = append(t.deletedObjects, deleted.key)
			i.fail(deleted.key, errRecordsDeleted(len(deleted.lost)))
		}
		return nil
	})
	if err == nil {
		v.accounted(kind).Retain(v.options.Days, listed)
	}
	return err
}
