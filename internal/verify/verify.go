// Package verify names each object of an archive that is missing, or is not as
// it should be. It can bring such objects back, or record that they are lost.
package verify

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
	"ttlarchive/internal/store"
)

// resumeWithin is how long an interrupted run's findings are trusted.
const resumeWithin = 24 * time.Hour

// Options says what to verify.
type Options struct {
	Days format.Days `json:"days"`
	// Projected is the range of days that Athena can see, and Outlying the other days that it can.
	Projected format.Days  `json:"projected"`
	Outlying  []format.Day `json:"outlying"`
	// Quick compares the listing with the ledger, and reads no data file.
	Quick bool `json:"quick"`
	// Versions has a quick check look into the versions that no earlier one has, as a full one does.
	Versions bool `json:"-"`
}

// quickly returns the options of a check that reads no current file, and yet looks into the versions.
func (o Options) quickly() Options {
	o.Quick = true
	o.Versions = true
	return o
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

// Tally is a Report in the making.
type Tally struct {
	Report
	// Read holds what has been found in the files of the days that are under way, by key.
	Read map[string]finding `json:"read,omitempty"`
	// Flawed holds the files that the ledger has more to say about.
	Flawed []flawedFile `json:"flawed,omitempty"`
	// SeeVersions means that the versions can be judged, on all days but those that are Unsound.
	SeeVersions bool         `json:"see_versions,omitzero"`
	Unsound     []format.Day `json:"unsound,omitempty"`
	// Unmerged holds the deleted files with rows that no other has.
	Unmerged []ledger.File `json:"unmerged,omitempty"`
}

// Add implements job.Report.
func (t *Tally) Add(other Tally) {
	if t.Read == nil {
		t.Read = map[string]finding{}
	}
	maps.Copy(t.Read, other.Read)
	t.Unmerged = append(t.Unmerged, other.Unmerged...)
}

// Run verifies an archive. Its error is a failure of the store. If it is cut
// short, the next run within a day reads only what is left, or has changed.
func Run(ctx context.Context, a *archive.Archive, options Options) (*Report, error) {
	return run(ctx, a, options, (*verifier).phases)
}

// Losses is a quick Run on a survey of all the days. It returns what is missing or has changed.
func Losses(ctx context.Context, a *archive.Archive, survey *archive.Survey) ([]*store.Problem, error) {
	report, err := run(ctx, a, Options{Quick: true}, func(v *verifier) []job.Phase[Tally] {
		v.survey = survey
		return v.phases()
	})
	if err != nil {
		return nil, err
	}
	return report.Losses(), nil
}

// checkCurrent is Run for a repair, which reads the versions of rows and records itself.
func checkCurrent(ctx context.Context, a *archive.Archive, options Options) (*Report, error) {
	return run(ctx, a, options, func(v *verifier) []job.Phase[Tally] {
		return append(v.phasesOfCurrent(), job.Phase[Tally]{Name: "finish", Step: v.finish})
	})
}

func run(
	ctx context.Context, a *archive.Archive, options Options, phases func(*verifier) []job.Phase[Tally],
) (*Report, error) {
	v, err := newVerifier(a, options)
	if err != nil {
		return nil, err
	}
	tally, err := job.Run(ctx, v.jobOf(phases(v)))
	if err != nil {
		return nil, err
	}
	return &tally.Report, nil
}

// Job returns the job of Run.
func Job(a *archive.Archive, options Options) (job.Job[Tally], error) {
	v, err := newVerifier(a, options)
	if err != nil {
		return job.Job[Tally]{}, err
	}
	return v.jobOf(v.phases()), nil
}

// verifier is what the phases share.
type verifier struct {
	archive *archive.Archive
	options Options
	columns format.Columns
	started time.Time
	passed  state.Table[sound]

	// These are what this process has listed.
	dueFiles int
	survey   *archive.Survey
	current  map[string]bool // the names of the survey's files
}

func newVerifier(a *archive.Archive, options Options) (*verifier, error) {
	s, err := a.Manifest.Parse()
	if err != nil {
		return nil, err
	}
	passed := state.NewTable[sound](a.State, "verified", s.Columns.Spec())
	return &verifier{archive: a, options: options, columns: s.Columns, started: time.Now(), passed: passed}, nil
}

func (v *verifier) jobOf(phases []job.Phase[Tally]) job.Job[Tally] {
	start := Report{Problems: []*store.Problem{}, Missing: []FileNote{}, Lacking: map[format.Day][]string{}}
	return job.Job[Tally]{
		Archive: v.archive, Days: v.options.Days, Phases: phases, Start: Tally{Report: start}, ReadOnly: true,
	}
}

func (v *verifier) phasesOfCurrent() []job.Phase[Tally] {
	return []job.Phase[Tally]{
		{Name: "files", List: v.listFiles, Plan: v.planFiles, Run: v.readFiles, End: v.countDay},
		{Name: "objects", Step: v.checkObjects, NeedsAll: true},
	}
}

func (v *verifier) phases() []job.Phase[Tally] {
	return slices.Concat(
		v.phasesOfCurrent(),
		job.If(func(t *Tally) bool { return t.SeeVersions },
			job.Phase[Tally]{
				Name: "unmerged", In: v.archive.Versions(),
				List: v.listUnmerged, Plan: v.planUnmerged, Run: v.countLost,
			},
			job.Phase[Tally]{Name: "records", Step: v.checkDeletedRecords, NeedsAll: true}),
		[]job.Phase[Tally]{{Name: "finish", Step: v.finish}},
	)
}

// inspection is a verifier at work on a report.
type inspection struct {
	*verifier
	register map[string]ledger.Erasure
	holds    *marker.Holds

	mu     sync.Mutex
	report *Report
}

func (v *verifier) inspect(t *Tally) *inspection { return &inspection{verifier: v, report: &t.Report} }

// checkObjects compares the files with the ledger, and checks all that is no data file. It follows
// the reading of the files, so it also finds those that were deleted meanwhile.
func (v *verifier) checkObjects(ctx context.Context, t *Tally) error {
	survey, err := v.surveyOnce(ctx)
	if err != nil {
		return err
	}
	i := v.inspect(t)
	i.checkFiles(survey, t.Flawed)
	t.Flawed = nil
	if problem := v.archive.SettingsLost(); problem != nil {
		t.Problems = append(t.Problems, problem)
	}
	damage, foreign, err := v.archive.CheckTable(ctx)
	if err != nil {
		return err
	}
	t.tableDamage = damage
	t.Problems = slices.Concat(t.Problems, damage, foreign)
	if err := i.checkRegister(ctx); err != nil || v.options.Quick && !v.options.Versions {
		return err
	}
	if !v.options.Quick {
		if err := cmp.Or(i.verifyQuarantine(ctx), i.verifyMarkers(ctx)); err != nil {
			return err
		}
	}
	if err := i.checkWhatWasDeleted(ctx, survey); err != nil {
		return err
	}
	// Without these, what was removed on purpose would look lost. A repair restores them first.
	hasRecords := v.archive.SettingsLost() == nil && !t.rootLost && t.damagedObjects == nil
	t.SeeVersions = hasRecords && !t.VersionsDenied
	t.Unsound = slices.Clone(t.lostDays)
	for _, entry := range slices.Concat(t.missing, t.damaged) {
		t.Unsound = append(t.Unsound, archive.FileOf(entry).Day)
	}
	return nil
}

func (v *verifier) surveyOnce(ctx context.Context) (_ *archive.Survey, err error) {
	if v.survey == nil {
		v.survey, err = v.archive.Survey(ctx, v.options.Days)
	}
	return v.survey, err
}

func (v *verifier) finish(ctx context.Context, t *Tally) error {
	store.SortProblems(t.Problems)
	if v.options.Quick {
		return nil
	}
	if err := v.passed.Clear(ctx); !store.IsDenied(err) { // the next run starts afresh
		return err
	}
	return nil
}

// sound is the progress of an object that has passed.
type sound struct {
	finding
	Verified time.Time `json:"verified"`
	Size     int64     `json:"size"`
	Tag      string    `json:"tag"`
}

// recall returns what is known of an object that has passed, and has not changed since. Its day must be loaded.
func (v *verifier) recall(object store.Object) (finding, bool) {
	passed, found := v.passed.Get(state.DayOf(object.Key), object.Key)
	unchanged := found && passed.Size == object.Size && passed.Tag == object.Tag
	return passed.finding, unchanged && v.started.Sub(passed.Verified) < resumeWithin
}

func (v *verifier) pass(object store.Object, found finding) {
	passed := sound{finding: found, Verified: time.Now().UTC(), Size: object.Size, Tag: object.Tag}
	v.passed.Set(state.DayOf(object.Key), object.Key, passed)
}

func (v *inspection) fail(key string, cause error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.report.Problems = append(v.report.Problems, &store.Problem{URL: v.archive.Store().URL(key), Cause: cause})
}
