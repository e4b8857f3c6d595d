// Package verify names each object of an archive that is missing, or is not as
// it should be. It can bring such objects back, or record that they are lost.
package verify

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// resumeWithin is how long an interrupted run's findings are trusted.
const resumeWithin = 24 * time.Hour

// Options says what to verify.
type Options struct {
	Days format.Days `json:"days"`
	// Projected is the days that Athena can see.
	Projected format.Days `json:"projected"`
	// Quick compares the listing with the ledger, and reads no data file.
	Quick bool `json:"quick"`
	// Versions has a quick check look into the versions that no earlier one has, as a full one does.
	Versions bool `json:"-"`
	// JobID is the same for all the calls of Run that make up one delegated job, and otherwise empty.
	JobID string `json:"-"`
	// OnFile, if set, is called after each data file, with how many there are.
	OnFile func(files int) `json:"-"`
}

// Report is what Run found.
type Report struct {
	Files    int              `json:"files"`
	Rows     int64            `json:"rows"` // copies included
	Bytes    int64            `json:"bytes"`
	Problems []*store.Problem `json:"problems"`
	// Lacking lists, by day, the typed columns that a file of that day lacks.
	// Queries read them as null, so that is no fault.
	Lacking map[format.Day][]string `json:"days_lacking_columns"`
	// Resumed counts the objects that an interrupted run had already found sound.
	Resumed int64 `json:"resumed_objects,omitempty"`
	// Missing repeats the files among the Problems that the ledger has and the archive lacks.
	Missing        []FileNote     `json:"missing"`
	AcceptedLosses []AcceptedLoss `json:"accepted_losses,omitempty"`
	Repaired       []Repaired     `json:"repaired,omitempty"`

	// Rewritten counts the rows that a repair could bring back, or complete, by undoing a rewrite.
	Rewritten int64 `json:"rewritten_rows,omitempty"`
	// ExpiredForGood counts the files that retention deleted, which the setting would now keep, and that have no copy.
	ExpiredForGood int `json:"expired_for_good,omitempty"`
	// VersionsDenied means that the bucket's versions could not be listed.
	VersionsDenied bool `json:"versions_denied,omitempty"`

	// What Repair and AcceptLoss act on.
	missing, damaged []ledger.File
	foreign          []archive.File // listed, but with another archive's field ids
	// These hold keys: of markers, tombstones and quarantine objects, and of the ledger's own objects.
	damagedObjects, deletedObjects, ledgerObjects []string
	lostDays                                      []format.Day
	rootLost                                      bool
	tableDamage                                   []*store.Problem
}

// Losses returns the problems of what is missing or damaged, as opposed to misplaced.
func (r *Report) Losses() []*store.Problem {
	return slices.DeleteFunc(slices.Clone(r.Problems), func(problem *store.Problem) bool {
		_, damaged := errors.AsType[damageError](problem)
		return !damaged && !errors.Is(problem, archive.ErrMissing)
	})
}

// sound is the progress of an object that has passed.
type sound struct {
	Verified   time.Time `json:"verified"`
	Size       int64     `json:"size"`
	Tag        string    `json:"tag"`
	ForeignIDs bool      `json:"foreign_ids,omitzero"`
	Rows       int64     `json:"rows,omitzero"`
	Lacking    []string  `json:"lacking,omitempty"`
	JobID      string    `json:"job,omitempty"`
}

type verifier struct {
	archive  *archive.Archive
	options  Options
	versions versionCheck
	columns  format.Columns
	started  time.Time
	passed   *archive.Progress[sound]
	files    int
	missing  map[string]bool
	register map[string]ledger.Erasure
	resumed  atomic.Int64

	mu     sync.Mutex
	report Report
}

// Run verifies an archive. Its error is a failure of the store. If it is cut
// short, the next run within a day reads only what is left, or has changed.
func Run(ctx context.Context, a *archive.Archive, options Options) (*Report, error) {
	return check(ctx, a, options, checkVersions)
}

// check is Run, with another way to look into the versions of data files and quarantine objects.
func check(ctx context.Context, a *archive.Archive, options Options, versions versionCheck) (*Report, error) {
	s, err := a.Manifest.Parse()
	if err != nil {
		return nil, err
	}
	v := &verifier{
		archive:  a,
		options:  options,
		versions: versions,
		columns:  s.Columns,
		started:  time.Now(),
		missing:  map[string]bool{},
		report:   Report{Problems: []*store.Problem{}, Missing: []FileNote{}, Lacking: map[format.Day][]string{}},
	}
	if err := a.KeepProgress(ctx, func() error { return v.run(ctx) }); err != nil {
		return nil, err
	}
	v.report.Resumed = v.resumed.Load()
	store.SortProblems(v.report.Problems)
	return &v.report, nil
}

func (v *verifier) run(ctx context.Context) error {
	survey, err := v.archive.Survey(ctx, v.options.Days)
	if err != nil {
		return err
	}
	if problem := v.archive.SettingsLost(); problem != nil {
		v.report.Problems = append(v.report.Problems, problem)
	}
	v.compareWithLedger(survey)
	if err := v.checkTable(ctx); err != nil {
		return err
	}
	for _, key := range survey.Strays {
		if athenaReads.MatchString(key) {
			v.fail(key, errStray)
		}
	}
	if err := v.checkRegister(ctx); err != nil {
		return err
	}
	if !v.options.Quick {
		return v.readAll(ctx, survey)
	}
	for _, file := range survey.Files() {
		v.countUnread(file, survey.Ledger.Day(file.Day))
	}
	if !v.options.Versions {
		return nil
	}
	if err := v.openProgress(ctx, "verify-versions"); err != nil {
		return err
	}
	return v.checkWhatWasDeleted(ctx, survey)
}

func (v *verifier) checkTable(ctx context.Context) error {
	damage, foreign, err := v.archive.CheckTable(ctx)
	v.report.tableDamage = damage
	v.report.Problems = slices.Concat(v.report.Problems, damage, foreign)
	return err
}

func (v *verifier) openProgress(ctx context.Context, name string) (err error) {
	v.passed, err = archive.OpenProgress[sound](ctx, v.archive, name, v.columns.Spec())
	if err == nil {
		v.passed.Optional.Store(true) // the right to read is enough to verify
	}
	return err
}

func (v *verifier) readAll(ctx context.Context, survey *archive.Survey) error {
	if err := v.openProgress(ctx, "verify"); err != nil {
		return err
	}
	if err := v.verifyData(ctx, survey); err != nil {
		return err
	}
	if err := v.verifyQuarantine(ctx); err != nil {
		return err
	}
	if err := v.verifyMarkers(ctx); err != nil {
		return err
	}
	if err := v.checkWhatWasDeleted(ctx, survey); err != nil {
		return err
	}
	v.passed.Finish()
	return nil
}

// recall returns what is known of an object that has passed, and has not changed since.
func (v *verifier) recall(object store.Object) (sound, bool) {
	passed, found := v.passed.Get(object.Key)
	unchanged := found && passed.Size == object.Size && passed.Tag == object.Tag
	return passed, unchanged && v.started.Sub(passed.Verified) < resumeWithin
}

// isDue reports whether an object has yet to be read, and counts it if not.
func (v *verifier) isDue(object store.Object) bool {
	found, passed := v.recall(object)
	if passed && (found.JobID == "" || found.JobID != v.options.JobID) {
		v.resumed.Add(1)
	}
	return !passed
}

func (v *verifier) pass(object store.Object, found sound) {
	found.Verified = time.Now().UTC()
	found.Size = object.Size
	found.Tag = object.Tag
	found.JobID = v.options.JobID
	v.passed.Set(object.Key, found)
}

func (v *verifier) fail(key string, cause error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.report.Problems = append(v.report.Problems, &store.Problem{URL: v.archive.Store().URL(key), Cause: cause})
}

// athenaReads matches what lies in a day's folder and has no hidden name.
var athenaReads = regexp.MustCompile(`^data/dt=([^/]+)(/[^/_.][^/]*)+$`)

var errStray = errors.New("it is no data file of this archive, yet lies where Athena reads every file: move it away")

func (v *verifier) verifyData(ctx context.Context, survey *archive.Survey) error {
	for _, file := range survey.Files() {
		if v.isDue(file.Object) {
			v.files++
		}
	}
	days, err := v.archive.RunJob(ctx, v, survey.Days, nil)
	if err != nil {
		return err
	}
	for _, day := range days {
		for _, file := range day.Files {
			v.countFile(file, day.Problems[file.Key()], survey.Ledger.Day(file.Day))
		}
		if day.Relisted {
			if err := v.surveyAgain(ctx, day.Day.Day); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v *verifier) countFile(file archive.File, problem *store.Problem, record *ledger.Day) {
	v.report.Files++
	v.report.Bytes += file.Size
	if problem != nil {
		v.failFile(file, record, problem.Cause)
		return
	}
	v.checkProjection(file)
	passed, _ := v.recall(file.Object)
	v.report.Rows += passed.Rows
	if _, listed := record.File(file.Name()); listed && passed.ForeignIDs {
		v.report.foreign = append(v.report.foreign, file)
		if v.archive.WantsTable() {
			v.fail(file.Key(), errForeignIDs)
		}
	}
	if len(passed.Lacking) > 0 {
		lacking := slices.Concat(v.report.Lacking[file.Day], passed.Lacking)
		slices.Sort(lacking)
		v.report.Lacking[file.Day] = slices.Compact(lacking)
	}
}

var errForeignIDs = errors.New("its columns have another archive's field ids, so the Iceberg table shows their " +
	"values under other names: ttlarchive verify --repair writes it anew")

// damageError is the cause of a Problem that a good copy of the file would end.
type damageError struct{ cause error }

// The same batch gives the same name, and mends the file. Any other gives a new file beside it.
func (e damageError) Error() string {
	return e.cause.Error() + ": run verify --repair, or put back a good copy, or ingest its events again; " +
		"if verify still names it after that, move it out of the archive and keep it, " +
		"and run verify --accept-loss"
}

func (v *verifier) failFile(file archive.File, record *ledger.Day, cause error) {
	if !archive.IsDamage(&store.Problem{Cause: cause}) {
		v.fail(file.Key(), cause) // it gives its own next step
		return
	}
	entry, _ := record.File(file.Name())
	entry.Name = file.Name()
	v.report.damaged = append(v.report.damaged, entry)
	v.fail(file.Key(), damageError{withRows(cause, record, file)})
}

func (v *verifier) checkProjection(file archive.File) {
	if file.Day != format.Undated && !v.options.Projected.Contain(file.Day) {
		v.fail(file.Key(), v.unprojected(file.Day))
	}
}

func (v *verifier) unprojected(day format.Day) error {
	projected := v.options.Projected
	if projected.To != nil && day > *projected.To {
		return errors.New("its day lies past tomorrow, so Athena does not show its rows yet")
	}
	return fmt.Errorf("its day lies before %v, where the projected range starts, so Athena does not show its rows: "+
		"the stack's maintainer widens the range within the hour; without a stack, lower first_day in archive.json",
		projected.From)
}
