package erase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
	"ttlarchive/internal/store"
)

const (
	kindVersions = "versions"
	// kindGuardedVersions is for a day whose current files could not all be read.
	kindGuardedVersions = "versions of an incomplete day"
)

var errOnlyCopy = errors.New("this version holds an erased row, but was kept, because its file or the ledger is " +
	"missing or damaged, and a repair needs it: run ttlarchive verify --repair, which then deletes it")

func (s *sweep) listVersions(ctx context.Context, days format.Days, report *Report) ([]archive.Day, error) {
	s.unsound = slices.Clone(report.Unsound)
	listing, err := s.list(ctx, s.archive.Versions(), kindVersions, days, report)
	return listing.Days, err
}

func (s *sweep) planVersions(ctx context.Context, day *job.Day) ([]job.Task, error) {
	if slices.Contains(s.unsound, day.Day) {
		return s.plan(ctx, day, kindGuardedVersions)
	}
	return s.plan(ctx, day, kindVersions)
}

func endVersions(day *job.Day, report *Report) {
	report.Problems = append(report.Problems, day.Problems.Sorted()...)
	report.Relisted = report.Relisted || day.Relisted
}

// sweepVersions reads some noncurrent versions of data files, and deletes each that holds an erased row.
func (s *sweep) sweepVersions(ctx context.Context, task job.Task) (result job.Result[Report], _ error) {
	erasures, err := s.markersFor(ctx, task.Day)
	if err != nil {
		return result, err
	}
	v := &versionSweep{sweep: s, erasures: erasures, guarded: task.Kind == kindGuardedVersions}
	// This is read at the first match, and so after the listing of versions. A file
	// that was deleted before that listing is therefore not taken for replaced.
	v.current = sync.OnceValues(func() (*currentFiles, error) { return s.survey(ctx, task.Day) })
	var mu sync.Mutex
	result.Problems, err = archive.EachFile(ctx, task.Files, func(ctx context.Context, version archive.File) error {
		done, err := v.sweepVersion(ctx, version)
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		done.left.Mentions = 0 // its file has the same rows
		result.Report.leave(version.Key(), asCopies(done.left))
		result.Report.Add(Report{Removed: done.buried, Waiting: done.waiting})
		if done.deleted {
			result.Removed = append(result.Removed, version)
			result.Report.Versions++
			result.Report.Removed = true
			result.Report.Unchecked = result.Report.Unchecked || done.keptRest
		}
		return nil
	})
	return result, err
}

// versionSweep is one task of sweepVersions.
type versionSweep struct {
	*sweep
	erasures *archive.Erasures
	guarded  bool
	current  func() (*currentFiles, error)
}

// sweptVersion is what has become of a version.
type sweptVersion struct {
	deleted, keptRest, buried bool
	left                      marker.Tally
	waiting                   []string
}

func (v *versionSweep) sweepVersion(ctx context.Context, version archive.File) (sweptVersion, error) {
	found, err := v.searchVersion(ctx, version)
	switch {
	case archive.IsDamage(err):
		return sweptVersion{deleted: true}, v.destroyDamaged(ctx, version, err)
	case err != nil:
		return sweptVersion{}, err
	case found.all.Changed() == 0:
		buried, err := found.pass(ctx)
		return sweptVersion{left: found.own, buried: buried, waiting: found.waiting}, err
	}
	hasOtherRows := found.rows > found.all.Erased
	absorbed, err := v.mayDestroy(version, hasOtherRows)
	if err != nil {
		return sweptVersion{}, err
	}
	done := sweptVersion{deleted: true, keptRest: hasOtherRows && !absorbed}
	return done, v.remover.destroyVersion(ctx, version, v.erasures, absorbed)
}

// searchVersion reads a version, unless this process has just read that file. A name fixes its content.
func (v *versionSweep) searchVersion(ctx context.Context, version archive.File) (*search, error) {
	known, _ := v.replaced.LoadAndDelete(version.Name())
	if found, isKnown := known.(*search); isKnown {
		return found, nil
	}
	found := v.search(v.erasures, v.erasures.Versions, version.Day, version.Name())
	return found, found.scan(ctx, v.archive.Versions(), version)
}

// mayDestroy returns an error for a version that a repair will need by its name, and
// otherwise whether its other rows are stored elsewhere.
func (v *versionSweep) mayDestroy(version archive.File, hasOtherRows bool) (absorbed bool, _ error) {
	current, err := v.current()
	if err != nil {
		return false, err
	}
	_, listed := current.record.File(version.Name())
	// A file of the same name holds the erased row too. It is still there only if it is damaged, or in a preview.
	_, exists := current.files[version.Name()]
	if exists && !v.guarded && !v.remover.isReal() {
		return true, nil
	}
	if hasOtherRows && (listed || exists) || current.ledgerLost {
		return false, v.problem(version, errOnlyCopy)
	}
	return rule.Absorbed(current.record, version.Name()) && !v.guarded && !current.mayLack, nil
}

// destroyDamaged deletes a version that cannot be read, and so may hold an erased
// row, if the file that it should be is stored: as a repair leaves it, or merged.
func (v *versionSweep) destroyDamaged(ctx context.Context, version archive.File, damage error) error {
	current, err := v.current()
	if err != nil {
		return err
	}
	stored := current.record.IsRetired(version.Name())
	if file, exists := current.files[version.Name()]; exists {
		stored = archive.CheckCopy(ctx, archive.Copy{In: v.archive, File: file}) == nil
	}
	if !stored || v.guarded || current.mayLack {
		return v.problem(version, fmt.Errorf("%w. This noncurrent version may hold erased rows. Once verify finds no "+
			"problem, delete it with aws s3api delete-object --version-id", errors.Unwrap(damage)))
	}
	return v.remover.destroyVersion(ctx, version, v.erasures, true)
}

func (v *versionSweep) problem(version archive.File, cause error) error {
	return &store.Problem{URL: v.archive.Versions().Store().URL(version.Key()), Cause: cause}
}

// currentFiles is what a day holds, and must hold.
type currentFiles struct {
	files      map[string]archive.File // by name
	record     *ledger.Day
	ledgerLost bool
	// mayLack means that a file is gone, or may be. Any version can then be the
	// last copy of a row, since it may have been merged into that file.
	mayLack bool
}

func (s *sweep) survey(ctx context.Context, day format.Day) (*currentFiles, error) {
	survey, err := s.archive.Survey(ctx, format.OneDay(day))
	if err != nil {
		return nil, err
	}
	current := &currentFiles{files: map[string]archive.File{}, record: survey.Ledger.Day(day)}
	current.ledgerLost = survey.Ledger.RootLost || current.record.Lost
	current.mayLack = current.ledgerLost || len(survey.Missing) > 0
	for _, file := range survey.Files() {
		current.files[file.Name()] = file
	}
	return current, nil
}
