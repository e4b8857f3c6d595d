package erase

import (
	"context"
	"errors"
	"fmt"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

var errOnlyCopy = errors.New("this version holds an erased row, but was kept, because its file or the ledger is " +
	"missing or damaged, and a repair needs it: run ttlarchive verify --repair, which then deletes it")

// sweepVersions deletes the noncurrent versions of data files that hold an erased row.
func (s *sweeper) sweepVersions(ctx context.Context, days format.Days) error {
	job := s.newVersionJob(days)
	listing, err := job.versions.List(ctx, days)
	if err != nil {
		return err
	}
	s.forgetGone(s.erasures.Versions, listing, days)
	results, err := job.versions.RunJob(ctx, job, listing.Days, nil)
	s.report(archive.ProblemsOf(results)...)
	return err
}

// versionJob reads versions, and deletes each in which it finds a match.
type versionJob struct {
	*sweeper
	versions *archive.Archive
	days     format.Days

	surveying chan struct{} // a lock on surveyed
	surveyed  *currentFiles
}

func (s *sweeper) newVersionJob(days format.Days) *versionJob {
	return &versionJob{sweeper: s, versions: s.archive.Versions(), days: days, surveying: make(chan struct{}, 1)}
}

// Name implements archive.PortableJob.
func (j *versionJob) Name() string { return "versions" }

func (j *versionJob) target(version archive.File) target {
	return target{
		id:      version.Key(),
		days:    format.OneDay(version.Day),
		checked: j.erasures.Versions,
		name:    version.Name(),
	}
}

// Plan implements archive.Job.
func (j *versionJob) Plan(day archive.Day) []archive.Unit {
	due := archive.Pick(day.Files, func(version archive.File) bool { return !j.isDone(j.target(version)) })
	if j.incomplete[day.Day] {
		return j.units(kindGuardedVersions, due)
	}
	return j.units(kindVersions, due)
}

// Run implements archive.Job.
func (j *versionJob) Run(ctx context.Context, unit archive.Unit) (archive.Result, error) {
	return archive.Examine(ctx, unit.Inputs, func(ctx context.Context, version archive.File) (archive.Finding, error) {
		return j.sweepVersion(ctx, version, unit.Kind == kindGuardedVersions)
	})
}

// Record implements archive.PortableJob.
func (j *versionJob) Record(receipt archive.Receipt) {
	if receipt.Ending == archive.InputGone {
		// A worker may have deleted it, stored its tombstones, and been killed before it could say so.
		j.count(func(*Receipt) { j.anyErased = true })
	}
	for _, version := range receipt.Unit.Inputs {
		found, read := receipt.Result.Found[version.Key()]
		if !read {
			continue
		}
		t := j.target(version)
		j.markDone(t, found.Tally)
		if found.Deleted {
			j.count(func(r *Receipt) { r.Versions++ })
		} else {
			j.remember(t, found)
		}
	}
}

func (j *versionJob) sweepVersion(
	ctx context.Context, version archive.File, incompleteDay bool,
) (archive.Finding, error) {
	t := j.target(version)
	found, err := j.scan(ctx, j.versions, version, t)
	if archive.IsDamage(err) {
		return archive.Finding{Deleted: true}, j.sweepDamaged(ctx, version, incompleteDay, err)
	}
	if err != nil || found.tally.Erased == 0 {
		return j.finding(t, found.tally), err
	}
	keptRest, err := j.destroy(ctx, version, found.rows > found.tally.Erased, incompleteDay)
	if !keptRest {
		found.tally = marker.Tally{Erased: found.tally.Erased}
	}
	return archive.Finding{Deleted: true, Tally: found.tally}, err
}

// destroy deletes a version that holds an erased row, unless a repair will need it by its name.
func (j *versionJob) destroy(
	ctx context.Context, version archive.File, hasOtherRows, incompleteDay bool,
) (keptRest bool, _ error) {
	current, err := j.current(ctx)
	if err != nil {
		return false, err
	}
	record := current.ledger.Day(version.Day)
	_, listed := record.File(version.Name())
	// A file of the same name holds the erased row too. It is still there only if it is damaged.
	_, exists := current.files[version.Name()]
	switch {
	case j.dryRun && exists && !incompleteDay: // the file would be replaced first
		return false, nil
	case hasOtherRows && (listed || exists) || record.Lost || current.ledger.RootLost:
		return false, &store.Problem{URL: j.versions.Store().URL(version.Key()), Cause: errOnlyCopy}
	case j.dryRun:
		return false, nil
	case rule.Absorbed(record, version.Name()) && !incompleteDay && !current.mayLack(version.Day):
		return false, j.archive.DestroyAbsorbed(ctx, version)
	}
	return true, j.archive.DestroyVersion(ctx, version, j.erasures)
}

// sweepDamaged deletes a version that cannot be read, and so may hold an erased
// row, if the file that it should be is stored: as a repair leaves it, or merged.
func (j *versionJob) sweepDamaged(ctx context.Context, version archive.File, incompleteDay bool, damage error) error {
	current, err := j.current(ctx)
	if err != nil {
		return err
	}
	stored := current.ledger.Day(version.Day).IsRetired(version.Name())
	if file, exists := current.files[version.Name()]; exists {
		stored = archive.CheckCopy(ctx, archive.Copy{In: j.archive, File: file}) == nil
	}
	if !stored || incompleteDay || current.mayLack(version.Day) {
		cause := fmt.Errorf("%w. This noncurrent version may hold erased rows. Once verify finds no problem, "+
			"delete it with aws s3api delete-object --version-id", errors.Unwrap(damage))
		return &store.Problem{URL: j.versions.Store().URL(version.Key()), Cause: cause}
	}
	if j.dryRun {
		return nil
	}
	return j.archive.DestroyAbsorbed(ctx, version)
}

// currentFiles is what the archive holds, and must hold.
type currentFiles struct {
	files   map[string]archive.File // by name
	missing map[format.Day]bool
	ledger  *ledger.Snapshot
}

// mayLack reports whether a file of a day is gone, or may be. Any version of that
// day can then be the last copy of a row, since it may have been merged into that file.
func (c *currentFiles) mayLack(day format.Day) bool {
	return c.missing[day] || c.ledger.RootLost || c.ledger.Day(day).Lost
}

// current is read at the first match, and so after the listing of versions. A file
// that was deleted before that listing is therefore not taken for replaced.
func (j *versionJob) current(ctx context.Context) (*currentFiles, error) {
	select {
	case j.surveying <- struct{}{}:
		defer func() { <-j.surveying }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if j.surveyed != nil {
		return j.surveyed, nil
	}
	survey, err := j.archive.Survey(ctx, j.days)
	if err != nil {
		return nil, err
	}
	j.surveyed = &currentFiles{
		files:   map[string]archive.File{},
		missing: map[format.Day]bool{},
		ledger:  survey.Ledger,
	}
	for _, file := range survey.Files() {
		j.surveyed.files[file.Name()] = file
	}
	for _, entry := range survey.Missing {
		j.surveyed.missing[archive.FileOf(entry).Day] = true
	}
	return j.surveyed, nil
}
