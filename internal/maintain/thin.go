package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

// Retain deletes a day once no row of it is to stay. Until then, Thin takes out the rows that the rule drops.
// A day's stage is how many of the periods have ended for it. An object is read once at each stage.

const kindRetention = "retention"

// Thinned is what Thin has done.
type Thinned struct {
	Problems []*store.Problem
	// Rows counts what days have lost to a period while a longer one runs.
	Rows int64
	// Expired holds the day of each object that has lost all but what is held.
	Expired []format.Day
	// Days holds, for each period, the days that have lost rows to it. Left holds those that are not finished.
	Days map[int][]format.Day
	Left []format.Day
}

// Add implements job.Report.
func (t *Thinned) Add(other Thinned) {
	t.Rows += other.Rows
	t.Expired = append(t.Expired, other.Expired...)
	if t.Days == nil {
		t.Days = map[int][]format.Day{}
	}
	for period, days := range other.Days {
		t.Days[period] = append(t.Days[period], days...)
	}
}

// mostDays is the most days that one period has taken rows from, with those that it has yet to get to.
// Like the days that Retain deletes, that is one a day while the settings stay as they are.
func (t *Thinned) mostDays(today format.Day) (most int) {
	for period, taken := range t.Days {
		days := slices.DeleteFunc(slices.Clone(t.Left), func(day format.Day) bool {
			return !rule.Expires(day, today, period)
		})
		most = max(most, countDays(append(days, taken...)))
	}
	return most
}

func countDays(days []format.Day) int { return len(slices.Compact(slices.Sorted(slices.Values(days)))) }

// reading is when an object was last read: at which stage, and under which holds, if those kept any of it.
type reading struct {
	Stage int    `json:"stage"`
	Holds string `json:"holds,omitempty"`
}

// thinning is one call of Thin.
type thinning struct {
	archive  *archive.Archive
	given    settings.Retention
	stored   *settings.Settings
	today    format.Day
	erasures *archive.Erasures
	holds    *marker.Holds
	// periods has those of both sources of the settings, each once.
	periods []int
	// scope is all that the work on an object depends on, besides its stage.
	scope          string
	files, records state.Table[reading]
}

func (r *run) retention() settings.Retention {
	return settings.Retention{Days: r.RetentionDays, Rules: r.RetentionRules}
}

func (r *run) thin(ctx context.Context) error {
	done, err := Thin(ctx, r.archive, r.retention(), r.ownDays())
	expired := &r.report.Expired
	expired.Objects += len(done.Expired)
	expired.Days = max(expired.Days+countDays(done.Expired), done.mostDays(format.Today(time.Now())))
	r.report.ExpiredRows += done.Rows
	r.noteDamaged(done.Problems)
	return err
}

// Thin takes the rows and records that have outlived their kind's retention out of some days.
// If archive.json and given disagree on a row, the longer counts. Its report counts even with an error.
func Thin(ctx context.Context, a *archive.Archive, given settings.Retention, days format.Days) (Thinned, error) {
	stored, err := a.Manifest.Parse()
	if err != nil {
		return Thinned{}, err
	}
	hasRules := given.Rules != nil || stored.RetentionRules != nil
	if !hasRules && given.Days == 0 {
		return Thinned{}, nil
	}
	holds, err := a.ListHolds(ctx)
	isAlike := !hasRules && (holds.IDs() == nil || holds.Lost() != nil) // all rows of a day go, or all stay
	if err != nil || isAlike {
		return Thinned{}, err
	}
	if err := a.MustHaveHolds(holds); err != nil {
		return Thinned{}, err
	}
	t := &thinning{archive: a, given: given, stored: stored, today: format.Today(time.Now()), holds: holds}
	t.periods = slices.Concat(given.Periods(), stored.Retention().Periods())
	slices.Sort(t.periods)
	t.periods = slices.Compact(t.periods)
	t.scope = fmt.Sprintln(given, stored.Retention())
	t.files = state.NewTable[reading](a.State, "thinned files", t.scope)
	t.records = state.NewTable[reading](a.State, "thinned records", t.scope)

	phases := []job.Phase[Thinned]{{Name: "quarantine", Step: t.thinQuarantine}}
	due, err := t.list(ctx, days, nil)
	if len(due) > 0 && err == nil {
		// Only then can the ledger count the rows that go, each once.
		days = format.Days{From: &due[0].Day, To: &due[len(due)-1].Day}
		_, err = compact.Run(ctx, a, compact.Options{Days: days})
		phases = append(phases,
			job.Phase[Thinned]{Name: kindRetention, List: t.list, Plan: t.plan, Run: t.run, End: endThinning})
	}
	done, runErr := job.Run(ctx, job.Job[Thinned]{Archive: a, Days: days, Phases: phases})
	return done, errors.Join(err, runErr)
}

func (t *thinning) hasExpired(day format.Day) bool { return rule.Expires(day, t.today, t.periods...) }

// stage is 0 too for a day that is for Retain to delete.
func (t *thinning) stage(day format.Day) (ended int) {
	if t.hasExpired(day) && !t.holds.Reach(day) {
		return 0
	}
	for _, days := range t.periods {
		if rule.Expires(day, t.today, days) {
			ended++
		}
	}
	return ended
}

func (t *thinning) isStale(day format.Day, last reading) bool {
	isReleased := last.Holds != "" && last.Holds != t.holds.Digest()
	return t.stage(day) > 0 && (last.Stage < t.stage(day) || isReleased)
}

func (t *thinning) readingOf(day format.Day, object archive.Thinned) reading {
	now := reading{Stage: t.stage(day)}
	if object.Held {
		now.Holds = cmp.Or(t.holds.Digest(), "placed since")
	}
	return now
}

func (t *thinning) reportOf(day format.Day, object archive.Thinned) Thinned {
	if object.Rows > 0 && t.hasExpired(day) {
		return Thinned{Expired: []format.Day{day}}
	}
	report := Thinned{Rows: object.Rows, Days: map[int][]format.Day{}}
	for _, period := range object.Periods {
		report.Days[period] = []format.Day{day}
	}
	return report
}

func (t *thinning) isDue(file archive.File) bool {
	last, _ := t.files.Get(file.Day, file.Name())
	return t.isStale(file.Day, last)
}

func (t *thinning) list(ctx context.Context, days format.Days, _ *Thinned) ([]archive.Day, error) {
	listing, err := t.archive.List(ctx, days)
	if err != nil {
		return nil, err
	}
	inputs := func(day format.Day) string { return fmt.Sprintln(t.scope, t.holds.Digest(), t.stage(day)) }
	quiet, changed, err := job.ChangedDays(ctx, t.archive, kindRetention, listing.Days, inputs)
	if err != nil {
		return nil, err
	}
	for _, day := range changed {
		t.files.Retain(format.OneDay(day.Day), map[format.Day][]string{day.Day: archive.Names(day.Files)})
	}
	due := quiet.Due(changed, func(day archive.Day) bool { return slices.ContainsFunc(day.Files, t.isDue) })
	if len(due) > 0 {
		t.erasures, err = t.archive.TrackErasures(ctx)
	}
	return due, err
}

// plan leaves a file that has come since the compaction to the next run.
func (t *thinning) plan(ctx context.Context, day *job.Day) (tasks []job.Task, _ error) {
	record, err := t.archive.Ledger().Recent(ctx, day.Day)
	if err != nil {
		return nil, err
	}
	for _, file := range day.Usable(t.isDue) {
		_, listed := record.File(file.Name())
		_, expiring := record.Retention.File(file.Name()) // a new hold has stopped its delete
		if (listed || expiring) && !day.Has(kindRetention, file) && !day.Made(file) {
			tasks = append(tasks, job.Task{Kind: kindRetention, Day: day.Day, Files: []archive.File{file}})
		}
	}
	return tasks, nil
}

func (t *thinning) run(ctx context.Context, task job.Task) (result job.Result[Thinned], _ error) {
	replaced, err := t.archive.Replace(ctx, archive.Replacement{
		Day:          task.Day,
		Inputs:       task.Files,
		Reason:       task.Kind,
		Erasures:     t.erasures,
		Columns:      t.stored.Columns,
		Thinning:     &t.given,
		OnlyIfErased: true,
	})
	result.Change = replaced.Change
	if err != nil || len(replaced.Problems) > 0 {
		return result, err
	}
	for _, file := range replaced.Apply(slices.Clone(task.Files)) {
		t.files.Set(task.Day, file.Name(), t.readingOf(task.Day, replaced.Thinned))
	}
	result.Report = t.reportOf(task.Day, replaced.Thinned)
	return result, nil
}

func endThinning(day *job.Day, done *Thinned) {
	done.Problems = append(done.Problems, day.Problems.Sorted()...)
	if !day.Finished {
		done.Left = append(done.Left, day.Day)
	}
}

func (t *thinning) thinQuarantine(ctx context.Context, done *Thinned) error {
	a := t.archive
	objects, err := store.Collect(a.Store().List(ctx, format.QuarantinePrefix))
	if err != nil {
		return err
	}
	listed := map[format.Day][]string{}
	for _, object := range objects {
		if day, ours := format.ParseQuarantineKey(object.Key); ours && t.stage(day) > 0 {
			listed[day] = append(listed[day], object.Key)
		}
	}
	if err := a.State.Load(ctx, slices.Collect(maps.Keys(listed))...); err != nil {
		return err
	}
	t.records.Retain(format.Days{}, listed)
	due := slices.DeleteFunc(objects, func(object store.Object) bool {
		day, ours := format.ParseQuarantineKey(object.Key)
		last, _ := t.records.Get(day, object.Key)
		return !ours || !t.isStale(day, last)
	})
	var mu sync.Mutex
	return store.ReadEach(ctx, a.Store(), due, func(ctx context.Context, object store.Content) error {
		if errors.Is(object.Err, store.ErrUnreadable) { // replay reports it
			return nil
		}
		if object.Err != nil {
			return object.Err
		}
		rest, thinned, err := a.ThinQuarantine(ctx, object, t.given)
		if err != nil {
			return err
		}
		day := state.DayOf(object.Key)
		if rest != "" {
			t.records.Set(day, rest, t.readingOf(day, thinned))
		}
		mu.Lock()
		defer mu.Unlock()
		done.Add(t.reportOf(day, thinned))
		return nil
	})
}
