package ledger_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

var histories = flag.Int("histories", 60, "how many histories the model test runs")

// Three days share a part.
var modelDays = []format.Day{someDay, someDay + 1, someDay + 2, someDay + 40}

func TestTheLedgerAgreesWithItsModel(t *testing.T) {
	for seed := range *histories {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t, uint64(seed))
			for range 30 {
				w.step()
			}
			w.repair()
		})
	}
}

// fate is what has become of a file or a quarantine object.
type fate string

const (
	present fate = "present"
	retired fate = "retired"
	expired fate = "expired"
	lost    fate = "lost"
	back    fate = "back" // a quarantine object, of which the record then says nothing
)

// truth is the oracle of one day.
type truth struct {
	files      map[string]fate
	quarantine map[string]fate
	removed    map[int]ledger.Cause // by row
	forgotten  int                  // counted rows whose fingerprints were given up
	standings  map[ledger.CopyID]ledger.Standing
	rewrite    int64 // its FilterRevision, or 0
	lossy      bool
}

func newTruth() *truth {
	return &truth{
		files:      map[string]fate{},
		quarantine: map[string]fate{},
		removed:    map[int]ledger.Cause{},
		standings:  map[ledger.CopyID]ledger.Standing{},
	}
}

func with(fates map[string]fate, want fate) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(fates)) {
		if fates[name] == want {
			names = append(names, name)
		}
	}
	return names
}

type world struct {
	t        *testing.T
	random   *rand.Rand
	stored   *storetest.Versioned
	days     map[format.Day]*truth
	finished map[string]bool // by marker
	backups  []*storetest.Memory
	// harmed means that a mishap has not been repaired yet.
	harmed bool
	serial int
	log    []string
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		t:        t,
		random:   rand.New(rand.NewPCG(seed, 0)),
		stored:   new(storetest.Versioned),
		days:     map[format.Day]*truth{},
		finished: map[string]bool{},
	}
	for _, day := range modelDays {
		w.days[day] = newTruth()
	}
	w.must(ledger.Create(t.Context(), w.stored))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("\n" + strings.Join(w.log, "\n"))
		}
	})
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	archivetest.Must(w.t, err)
}

func (w *world) logf(text string, day format.Day, names ...string) {
	w.log = append(w.log, fmt.Sprint(text, " ", day, " ", names))
}

func (w *world) next() int {
	w.serial++
	return w.serial
}

func pick[T any](w *world, from []T) T { return from[w.random.IntN(len(from))] }

func (w *world) some(names []string) []string {
	return slices.DeleteFunc(names, func(string) bool { return w.random.IntN(3) == 0 })
}

func (w *world) step() {
	switch n := w.random.IntN(20); {
	case n < 12:
		w.work()
		w.backups = append(w.backups, w.stored.Memory.Clone())
	case n < 16:
		w.mishap()
	case n < 19:
		w.repair()
	default:
		w.repair()
		w.giveUp()
	}
	if !w.harmed {
		w.compare()
	}
}

// task is what a job does to the ledger. It is run again until it succeeds.
type task func(context.Context, *ledger.Ledger) error

// work runs a task for each day at once, in two processes, with faults.
func (w *world) work() {
	processes := make([]*ledger.Ledger, 2)
	contexts := make([]context.Context, len(modelDays))
	var cancel context.CancelFunc
	for i := range contexts {
		contexts[i] = w.t.Context()
	}
	contexts[w.random.IntN(len(contexts))], cancel = context.WithCancel(w.t.Context())
	defer cancel()
	var requests atomic.Int64
	cancelAt := w.random.Int64N(40)
	failAt := w.random.Int64N(40)
	hook := func(storetest.Op, string) error {
		switch requests.Add(1) {
		case cancelAt:
			cancel()
		case failAt:
			return storetest.ErrStaged
		}
		return nil
	}
	for i := range processes {
		processes[i] = ledger.Open(storetest.Hooked{Store: w.stored, Before: hook, After: hook})
	}
	tasks := make([]task, len(modelDays))
	for i, day := range modelDays {
		tasks[i] = w.plan(day)
	}
	var running sync.WaitGroup
	for i, run := range tasks {
		l := pick(w, processes)
		if run == nil {
			continue
		}
		running.Go(func() {
			err := errors.Join(run(contexts[i], l), l.Flush(contexts[i]))
			if errors.Is(err, context.Canceled) && contexts[i].Err() == nil {
				w.t.Errorf("a caller that was not cancelled gets %v", err)
			}
			for errors.Is(err, context.Canceled) || errors.Is(err, storetest.ErrStaged) {
				err = errors.Join(run(w.t.Context(), l), l.Flush(w.t.Context()))
			}
			if err != nil {
				w.t.Error(err)
			}
		})
	}
	running.Wait()
}

// plan changes the oracle, and returns the task that tells the ledger, or nil.
func (w *world) plan(day format.Day) task {
	l := ledger.Open(w.stored)
	seen, err := l.ReadDay(w.t.Context(), day)
	w.must(err)
	if l.Writable(day) != nil {
		if err := l.Update(w.t.Context(), day, func(*ledger.Day) error { return nil }); err == nil {
			w.t.Error("Update takes a day that is not Writable")
		}
		return nil
	}
	var change func(*ledger.Day)
	switch w.random.IntN(12) {
	case 0, 1:
		return w.remove(day)
	case 2:
		return w.rule(day)
	case 3:
		change = w.expire(day)
	case 4, 5:
		change = w.bringBack(day, seen)
	case 6, 7:
		change = w.lose(day, seen)
	case 8:
		change = w.rewrite(day, seen)
	default:
		change = w.merge(day)
	}
	return func(ctx context.Context, l *ledger.Ledger) error {
		return l.Update(ctx, day, func(record *ledger.Day) error {
			change(record)
			return nil
		})
	}
}

func (w *world) merge(day format.Day) func(*ledger.Day) {
	truth := w.days[day]
	inputs := w.some(with(truth.files, present))
	output := fileOf(day, w.next())
	lossy := w.random.IntN(8) == 0
	for _, name := range inputs {
		truth.files[name] = retired
		truth.lossy = truth.lossy || lossy
	}
	truth.files[output.Name] = present
	w.logf("merge into "+output.Name, day, inputs...)
	return func(record *ledger.Day) {
		if err := record.Replace(inputs, []ledger.File{output}); err != nil {
			w.t.Error(err)
		}
		if lossy {
			record.NoteLossy()
		}
	}
}

func (w *world) quarantineKey(day format.Day) string {
	return fmt.Sprintf("%s%d.json", day.Folder(format.QuarantinePrefix), w.next())
}

func (w *world) expire(day format.Day) func(*ledger.Day) {
	truth := w.days[day]
	var listed []ledger.File
	for _, name := range with(truth.files, present) {
		truth.files[name] = expired
		listed = append(listed, ledger.File{Name: name})
	}
	keys := append(with(truth.quarantine, back), w.quarantineKey(day))
	for _, key := range keys {
		truth.quarantine[key] = expired
	}
	w.logf("expire", day, keys...)
	return func(record *ledger.Day) {
		record.Expire(listed, keys, time.Now())
		record.FinishExpiry()
	}
}

// bringBack undoes some retention that the record knows of, and has lost files return.
func (w *world) bringBack(day format.Day, seen *ledger.Day) func(*ledger.Day) {
	truth := w.days[day]
	files := slices.DeleteFunc(w.some(with(truth.files, lost)), func(name string) bool {
		_, listed := seen.File(name) // then no job would adopt it
		return listed
	})
	var objects []string
	if !w.harmed { // a repair catches up first
		files = append(files, w.some(with(truth.files, expired))...)
		objects = w.some(with(truth.quarantine, expired))
	}
	for _, name := range files {
		truth.files[name] = present
	}
	for _, key := range objects {
		truth.quarantine[key] = back
	}
	w.logf("bring back", day, slices.Concat(files, objects)...)
	return func(record *ledger.Day) {
		for _, name := range files {
			record.Adopt(ledger.File{Name: name}, seen)
		}
		for _, key := range objects {
			record.Retention.Forget(key)
		}
	}
}

func (w *world) lose(day format.Day, seen *ledger.Day) func(*ledger.Day) {
	truth := w.days[day]
	var missing []ledger.File
	for _, name := range w.some(with(truth.files, present)) {
		if entry, listed := seen.File(name); listed {
			truth.files[name] = lost
			missing = append(missing, entry)
			w.logf("lose", day, name)
		}
	}
	key := w.quarantineKey(day)
	truth.quarantine[key] = lost
	return func(record *ledger.Day) {
		for _, entry := range missing {
			record.AcceptLoss(entry, time.Now())
		}
		record.AcceptLostObject(key, time.Now())
	}
}

func (w *world) rewrite(day format.Day, seen *ledger.Day) func(*ledger.Day) {
	truth := w.days[day]
	var decision *ledger.Rewritten
	if seen.Rewrite == nil || seen.Rewrite.FilterRevision != truth.rewrite || w.random.IntN(2) == 0 {
		truth.rewrite = int64(w.next())
		decision = &ledger.Rewritten{At: time.Unix(truth.rewrite, 0), FilterRevision: truth.rewrite}
	} else {
		truth.rewrite = 0
	}
	w.logf(fmt.Sprint("rewrite ", truth.rewrite), day)
	return func(record *ledger.Day) { record.Rewrite = decision }
}

func (w *world) remove(day format.Day) task {
	truth := w.days[day]
	marker := markerKey(w.random.IntN(3))
	cause := ledger.ErasedRow(marker)
	removals := new(ledger.Removals)
	if !w.harmed { // without its fingerprint, a row counts again
		for row := range truth.removed {
			removals.Note(cause, rowOf(day, row))
		}
	}
	for range 1 + w.random.IntN(3) {
		row := w.next()
		truth.removed[row] = cause
		removals.Note(cause, rowOf(day, row))
		removals.Note(cause, rowOf(day, row))
	}
	finish := w.random.IntN(3) == 0
	w.finished[marker] = w.finished[marker] || finish
	w.logf("remove", day, marker)
	return func(ctx context.Context, l *ledger.Ledger) error {
		if err := l.RecordRemovals(ctx, removals); err != nil || !finish {
			return err
		}
		return l.MarkFinished(ctx, []string{marker})
	}
}

// rule lets one of two copies beat the other.
func (w *world) rule(day format.Day) task {
	pair := byte(w.random.IntN(2))
	side := byte(w.random.IntN(2))
	winner := ledger.CopyID{pair, side}
	loser := ledger.CopyID{pair, 1 - side}
	if w.harmed && len(w.days[day].standings) > 0 {
		return nil // a ruling that repeats what an older object says leaves no trace
	}
	delete(w.days[day].standings, winner)
	w.days[day].standings[loser] = ledger.Standing{Verdict: ledger.Outdated}
	rulings := ledger.Rulings{}
	rulings.Note(day, winner, ledger.Standing{})
	rulings.Note(day, loser, ledger.Standing{Verdict: ledger.Outdated})
	w.logf("rule", day)
	return func(ctx context.Context, l *ledger.Ledger) error { return l.RecordRulings(ctx, day, rulings) }
}

// mishap deletes, damages or puts back one object, one folder or the whole ledger.
func (w *world) mishap() {
	ctx := w.t.Context()
	one := pick(w, append(keysOf(w.t, w.stored), registerKey))
	prefix := pick(w, []string{"ledger/", "ledger/months/", "ledger/removed/", one})
	kind := pick(w, []string{"delete", "damage", "put back", "put back"})
	w.log = append(w.log, kind+" "+prefix)
	w.harmed = true
	for _, key := range keysOf(w.t, w.stored) {
		switch {
		case !strings.HasPrefix(key, prefix):
		case kind == "damage":
			put(w.t, w.stored, key, "junk")
		default:
			w.must(w.stored.Delete(ctx, key))
		}
	}
	if kind == "put back" && len(w.backups) > 0 {
		i := w.random.IntN(len(w.backups))
		w.log = append(w.log, fmt.Sprintf("  from %d rounds of work ago", len(w.backups)-1-i))
		for key, content := range contentsOf(w.t, w.backups[i]) {
			if strings.HasPrefix(key, prefix) {
				put(w.t, w.stored, key, content)
			}
		}
	}
}

// repair does what verify --repair does, and then expects a second one to have nothing to do.
func (w *world) repair() {
	w.log = append(w.log, "repair")
	ctx := w.t.Context()
	sources := []store.Store{w.stored.Noncurrent()}
	if w.harmed {
		before := contentsOf(w.t, w.stored)
		foreseen, err := ledger.Open(store.Overlay(w.stored)).CatchUp(ctx, sources, modelDays)
		w.must(err)
		if !maps.Equal(before, contentsOf(w.t, w.stored)) {
			w.t.Fatal("a preview has written")
		}
		changed, err := ledger.Open(w.stored).CatchUp(ctx, sources, modelDays)
		w.must(err)
		if !slices.Equal(changed, foreseen) {
			w.t.Errorf("the preview says %v, and %v changed", foreseen, changed)
		}
		w.acceptEmptyRecords()
		w.adopt()
		w.allowForUnknown()
		w.harmed = false
	}
	before := contentsOf(w.t, w.stored)
	changed, err := ledger.Open(w.stored).CatchUp(ctx, sources, modelDays)
	w.must(err)
	for key, content := range contentsOf(w.t, w.stored) {
		if content != before[key] || len(changed) > 0 {
			w.t.Fatalf("a healthy ledger has changed on %v, from\n%s to\n%s", changed, before[key], content)
		}
	}
	w.compare()
}

// acceptEmptyRecords covers a day that was begun over a damaged part, and of which no copy tells.
func (w *world) acceptEmptyRecords() {
	l := ledger.Open(w.stored)
	for _, day := range modelDays {
		w.must(l.Mend(w.t.Context(), day, func(record *ledger.Day) error {
			record.AcceptLostRecord(time.Now())
			return nil
		}))
	}
}

// allowForUnknown lets a repair count too few, and never too many, on a day whose fingerprints
// were given up. Nothing tells one that was stored during the mishap from one of those.
func (w *world) allowForUnknown() {
	for day, truth := range w.days {
		record, err := ledger.Open(w.stored).ReadDay(w.t.Context(), day)
		w.must(err)
		truth.forgotten = min(truth.forgotten, max(0, int(totalOf(record.Removed))-len(truth.removed)))
	}
}

func (w *world) adopt() {
	l := ledger.Open(w.stored)
	for day, truth := range w.days {
		before, err := l.ReadDay(w.t.Context(), day)
		w.must(err)
		w.must(l.Update(w.t.Context(), day, func(record *ledger.Day) error {
			for _, name := range with(truth.files, present) {
				record.Adopt(ledger.File{Name: name}, before)
			}
			return nil
		}))
	}
	w.must(l.Flush(w.t.Context()))
}

// giveUp loses the fingerprints with all their copies, and accepts that.
func (w *world) giveUp() {
	w.log = append(w.log, "give up")
	ctx := w.t.Context()
	w.backups = nil
	for _, s := range []store.Store{w.stored, w.stored.Noncurrent()} {
		for _, key := range keysOf(w.t, s) {
			if strings.HasPrefix(key, "ledger/removed/") {
				w.must(s.Delete(ctx, key))
			}
		}
	}
	var want []string
	for _, day := range modelDays {
		truth := w.days[day]
		truth.forgotten += len(truth.removed)
		clear(truth.removed)
		if truth.forgotten > 0 {
			want = append(want, removedKey(day))
		}
	}
	keys := check(w.t, w.stored)
	l := ledger.Open(w.stored)
	mended, err := l.RecoverObjects(ctx, keys, []store.Store{w.stored.Noncurrent()})
	w.must(err)
	if !slices.Equal(keys, want) || len(mended) > 0 {
		w.t.Fatalf("the check names %v and not %v, and %v are mended", keys, want, mended)
	}
	w.must(l.AcceptLostObjects(ctx, keys))
}

func (w *world) compare() {
	ctx := w.t.Context()
	l := ledger.Open(w.stored)
	snapshot, err := l.Read(ctx, format.Days{})
	w.must(err)
	if keys := check(w.t, w.stored); len(keys) > 0 || snapshot.RootLost {
		w.t.Errorf("the check names %v, and the root is lost: %v", keys, snapshot.RootLost)
	}
	for day, truth := range w.days {
		w.compareRecord(snapshot.Day(day), truth)
		removed, err := l.ReadRemoved(ctx, day)
		w.must(err)
		for row, want := range truth.removed {
			if cause, _ := removed.CauseOf(rowOf(day, row)); cause != want {
				w.t.Errorf("row %d has the cause %q, want %q", row, cause, want)
			}
		}
		if cause, found := removed.CauseOf(rowOf(day, 0)); found {
			w.t.Errorf("a row that was never removed has the cause %q", cause)
		}
		standings, err := l.Standings(ctx, day)
		w.must(err)
		if !maps.Equal(standings, truth.standings) || len(standings) > 0 && !snapshot.Day(day).HasSuperseded {
			w.t.Errorf("%v has the standings %v, want %v", day, standings, truth.standings)
		}
	}
	erasures, err := l.Erasures(ctx)
	w.must(err)
	finished := map[string]bool{}
	for key, erasure := range erasures {
		finished[key] = !erasure.Finished.IsZero()
	}
	if !maps.Equal(finished, w.finished) {
		w.t.Errorf("the register has %v, want %v", finished, w.finished)
	}
	if w.t.Failed() {
		w.t.FailNow()
	}
}

func (w *world) compareRecord(record *ledger.Day, truth *truth) {
	got := map[fate][]string{retired: slices.Clone(record.Retired)}
	for _, file := range record.Files {
		got[present] = append(got[present], file.Name)
	}
	if r := record.Retention; r != nil {
		got[expired] = slices.Clone(r.Quarantine)
		for _, file := range r.Files {
			got[expired] = append(got[expired], file.Name)
		}
		if len(got[expired]) == 0 {
			w.t.Error("all is back, and the day still has retention")
		}
		// Retention takes all that a record lists, even one that is too old to know of a loss.
		got[expired] = slices.DeleteFunc(got[expired], func(name string) bool { return truth.files[name] == lost })
	}
	for _, loss := range record.Losses {
		if loss.Key() != "" {
			got[lost] = append(got[lost], loss.Key())
		}
	}
	for _, f := range []fate{present, retired, expired, lost} {
		want := slices.Concat(with(truth.files, f), with(truth.quarantine, f))
		slices.Sort(got[f])
		if !slices.Equal(got[f], want) {
			w.t.Errorf("%s are\n%v, want\n%v", f, got[f], want)
		}
	}
	if record.Lost || record.Lossless && truth.lossy {
		w.t.Errorf("lost is %v, and lossless is %v", record.Lost, record.Lossless)
	}
	var rewrite int64
	if record.Rewrite != nil {
		rewrite = record.Rewrite.FilterRevision
	}
	if rewrite != truth.rewrite {
		w.t.Errorf("the rewrite is %d, want %d", rewrite, truth.rewrite)
	}
	if got, want := totalOf(record.Removed), int64(len(truth.removed)+truth.forgotten); got != want {
		w.t.Errorf("%d rows count as removed, want %d", got, want)
	}
}
