package verify

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
	"ttlarchive/internal/sink"
	"ttlarchive/internal/store"
)

// bringBackRows brings back the files that the ledger names, and then what else the copies hold.
func (r *repairer) bringBackRows(ctx context.Context, before *Report) (err error) {
	a := r.archive
	r.erasures, err = a.Erasures(ctx)
	if err != nil {
		return err
	}
	places := []*archive.Archive{a.Versions()}
	if r.Replica != nil {
		places = append(places, a.Replica(r.Replica), a.Replica(r.Replica).Versions())
	}
	listings := make([]archive.Listing, len(places))
	copies := map[string][]archive.Copy{}
	for i, place := range places {
		listings[i], err = place.List(ctx, r.Days)
		if err != nil {
			return err
		}
		for _, file := range listings[i].Files() {
			copies[file.Name()] = append(copies[file.Name()], archive.Copy{In: place, File: file})
		}
	}
	if err := r.bringBackFiles(ctx, before, copies); err != nil {
		return err
	}
	for i, place := range places {
		if err := r.bringBackUnaccounted(ctx, place, listings[i]); err != nil {
			return err
		}
		if err := r.bringBackRecords(ctx, place.Store()); err != nil {
			return err
		}
	}
	return nil
}

// bringBackFiles brings back the files that are missing or damaged, those whose loss was
// accepted, and those that retention has deleted from days that the setting now keeps.
func (r *repairer) bringBackFiles(ctx context.Context, before *Report, copies map[string][]archive.Copy) error {
	survey, err := r.archive.Survey(ctx, r.Days)
	if err != nil {
		return err
	}
	wanted := map[string]ledger.File{}
	required := map[string]bool{}
	for _, entry := range slices.Concat(before.missing, before.damaged) {
		wanted[entry.Name] = entry
		required[entry.Name] = true
	}
	for day, record := range survey.Ledger.Days {
		for _, loss := range record.Losses {
			if loss.File != nil && !r.staysExpired(day, record) {
				wanted[loss.File.Name] = *loss.File
			}
		}
		if record.Retention == nil || r.staysExpired(day, record) {
			continue
		}
		for _, entry := range record.Retention.Files {
			wanted[entry.Name] = entry
			if copies[entry.Name] == nil {
				r.gone++
			}
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(r.archive.Limits.DaysAtOnce)
	for name, entry := range wanted {
		group.Go(func() error {
			found, err := r.bringBackFile(ctx, entry, copies[name])
			if !found && required[name] {
				r.locked(func() { r.unsound[archive.FileOf(entry).Day] = true })
			}
			return err
		})
	}
	return group.Wait()
}

func (r *repairer) staysExpired(day format.Day, record *ledger.Day) bool {
	s, err := r.archive.Manifest.Parse()
	return err == nil && record.Retention != nil &&
		rule.Expires(day, format.Today(time.Now()), s.Retention().Longest())
}

// bringBackFile uses the first copy that is sound.
func (r *repairer) bringBackFile(
	ctx context.Context, entry ledger.File, copies []archive.Copy,
) (found bool, err error) {
	for _, c := range copies {
		if r.Write {
			err = r.archive.BringBack(ctx, c, r.erasures)
		} else {
			err = archive.CheckCopy(ctx, c)
		}
		if _, bad := errors.AsType[*store.Problem](err); bad || errors.Is(err, store.ErrNotFound) {
			continue
		}
		if err != nil {
			return false, err
		}
		r.note(entry.Name, entry.Rows, c.In.Store().URL(c.Key()))
		r.noteArriving(c)
		return true, nil
	}
	return false, nil
}

func (r *repairer) noteArriving(c archive.Copy) {
	if !r.Write {
		r.locked(func() { r.arriving[c.Day] = append(r.arriving[c.Day], c) })
	}
}

func (r *repairer) arrivingOn(day format.Day) (copies []archive.Copy) {
	r.locked(func() { copies = slices.Clone(r.arriving[day]) })
	return copies
}

// rowRepair is the job that reads the copies in one place, and brings back the rows that are unaccounted for.
type rowRepair struct {
	*repairer
	place *archive.Archive
	// settled holds the names of the files that need not be read.
	settled map[string]bool
}

// nothing is the report of a rowRepair, which keeps its findings in the repairer.
type nothing struct{}

func (*nothing) Add(nothing) {}

func (r *repairer) bringBackUnaccounted(ctx context.Context, place *archive.Archive, copies archive.Listing) error {
	survey, err := r.archive.Survey(ctx, r.Days)
	if err != nil {
		return err
	}
	j := &rowRepair{repairer: r, place: place, settled: map[string]bool{}}
	for _, file := range survey.Files() {
		j.settled[file.Name()] = true
	}
	for _, day := range copies.Days {
		record := survey.Ledger.Day(day.Day)
		expired := r.staysExpired(day.Day, record) && !r.erasures.Holds().Reach(day.Day)
		for _, c := range r.arriving[day.Day] {
			j.settled[c.Name()] = true
		}
		for _, file := range day.Files {
			if expired || !r.unsound[day.Day] && rule.Absorbed(record, file.Name()) {
				j.settled[file.Name()] = true
			}
		}
	}
	list := func(context.Context, format.Days, *nothing) ([]archive.Day, error) { return copies.Days, nil }
	phase := job.Phase[nothing]{Name: kindRepair, In: place, List: list, Plan: j.plan, Run: j.run}
	_, err = job.Run(ctx, job.Job[nothing]{Archive: r.archive, Phases: []job.Phase[nothing]{phase}, Preview: !r.Write})
	return err
}

const kindRepair = "repair"

// plan takes one copy of each name. If that is damaged, the next plan takes another.
func (j *rowRepair) plan(_ context.Context, day *job.Day) ([]job.Task, error) {
	read := map[string]bool{}
	for _, file := range day.Usable(func(file archive.File) bool { return day.Has(kindRepair, file) }) {
		read[file.Name()] = true
	}
	due := day.Usable(func(file archive.File) bool { return !j.settled[file.Name()] && !read[file.Name()] })
	due = slices.CompactFunc(due, func(a, b archive.File) bool { return a.Name() == b.Name() })
	slices.SortStableFunc(due, func(a, b archive.File) int { return a.Stored.Compare(b.Stored) })
	return job.Split(j.archive, kindRepair, due), nil
}

func (j *rowRepair) run(ctx context.Context, task job.Task) (result job.Result[nothing], _ error) {
	account, err := j.archive.Account(ctx, j.place, task.Files, j.arrivingOn(task.Day))
	if err == nil && j.Write {
		err = j.archive.Recover(ctx, account, j.erasures, j.UndoRewrites)
	}
	if err != nil {
		return result, err
	}
	for _, gap := range account.Gaps {
		j.noteGap(gap)
	}
	if !j.UndoRewrites {
		j.locked(func() { j.rewritten += account.Rewritten })
	}
	result.Problems = account.Problems
	return result, nil
}

func (j *rowRepair) noteGap(gap archive.Gap) {
	rows := gap.Wanted(j.UndoRewrites)
	if rows == 0 {
		return
	}
	j.note(gap.Name(), rows, j.place.Store().URL(gap.Key()))
	j.noteArriving(archive.Copy{In: j.place, File: gap.File})
	if gap.Lost > 0 {
		j.noteLost(gap.Name(), errUnmerged(gap.Lost))
	}
	if gap.Lesser { // readers show the copy that lacks an attribute, until both are merged
		j.locked(func() { j.unmerged[gap.Day] = true })
	}
}

func (r *repairer) noteLost(key string, cause error) {
	problem := &store.Problem{URL: r.archive.Store().URL(key), Cause: cause}
	r.locked(func() { r.lost = append(r.lost, problem) })
}

// bringBackRecords puts the records that nothing accounts for back in quarantine.
func (r *repairer) bringBackRecords(ctx context.Context, in store.Store) error {
	a := r.archive
	snapshot, err := a.Ledger().Read(ctx, r.Days)
	if err != nil {
		return err
	}
	done := map[string]bool{}
	isDue := func(object store.Object) bool {
		day, _ := format.DayOfKey(object.Key)
		return !r.staysExpired(day, snapshot.Day(day)) || r.erasures.Holds().Reach(day)
	}
	q := quarantineAccount{archive: a, days: r.Days, ledger: snapshot, isDue: isDue, arriving: r.arrivingOn}
	return q.each(ctx, in, func(deleted deletedRecords) error {
		if done[deleted.key] {
			return nil
		}
		done[deleted.key] = true
		records := slices.Concat(deleted.lost, deleted.expired)
		if r.UndoRewrites {
			records = append(records, deleted.rewritten...)
		}
		if len(deleted.lost) > 0 {
			r.noteLost(deleted.key, errRecordsDeleted(len(deleted.lost)))
		}
		if len(records) > 0 {
			if err := sink.PutQuarantine(ctx, a.Store(), deleted.day, records); err != nil {
				return err
			}
			r.note(deleted.key, int64(len(records)), in.URL(deleted.version.Key))
		}
		if record := snapshot.Day(deleted.day); record.Retention == nil || r.staysExpired(deleted.day, record) {
			return nil
		}
		return a.Ledger().Update(ctx, deleted.day, func(record *ledger.Day) error {
			record.Retention.Forget(deleted.key)
			return nil
		})
	})
}
