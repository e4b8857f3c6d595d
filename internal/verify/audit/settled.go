package audit

import (
	"context"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
)

const (
	// A day has settled at settleHour on the second day after it. By then its
	// failed batches have been replayed, and the next day is whole.
	settleDays = 2
	settleHour = 2 * time.Hour

	auditedDays = 14
	alarmedDays = 7
	// A day may lack one deletion in tolerance without an alarm, since nothing
	// says that the metric is exact.
	tolerance = 1000
)

// outcome is what the archive's state keeps of a day, so that most runs need nothing else.
type outcome struct {
	// Round is the day of the audit, taken to begin at settleHour.
	Round format.Day `json:"round"`
	Short bool       `json:"short,omitzero"`
	// Alarming is the number of missing deletions, if they call for an alarm.
	Alarming int64 `json:"alarming,omitzero"`
}

// Settled audits each of the last 14 days once it has settled, and a short one again
// once a day. It keeps the results in the ledger. It returns the deletions that are
// missing from the last 7 days and call for an alarm: with an error, as far as is known.
func Settled(ctx context.Context, a *archive.Archive, options Options) (missing int64, err error) {
	options = options.withDefaults(a)
	if !a.HasLedger() || options.Table == "" || a.Manifest.FirstDay == nil {
		return 0, nil
	}
	outcomes := state.NewTable[outcome](a.State, "audit", options.Table)
	if err := a.State.Load(ctx, state.NoDay); err != nil {
		return 0, err
	}
	today := format.Today(options.Now)
	round := roundOf(options.Now)
	var due []format.Day
	for _, day := range settledDays(a, options.Now) {
		last, audited := outcomes.Get(state.NoDay, day.String())
		if !audited || last.Short && last.Round < round {
			due = append(due, day)
		}
	}
	if len(due) > 0 {
		err = a.KeepProgress(ctx, func() error { return auditDue(ctx, a, options, due, outcomes) })
	}
	for day := today - alarmedDays; day < today; day++ {
		last, _ := outcomes.Get(state.NoDay, day.String())
		// If another job has read the ledger, an accepted loss need not wait for the next round.
		if !hasLostRows(a.Ledger().Cached(day)) {
			missing += last.Alarming
		}
	}
	return missing, err
}

func roundOf(now time.Time) format.Day { return format.Today(now.Add(-settleHour)) }

// settledDays returns those of the last 14 days that have settled.
func settledDays(a *archive.Archive, now time.Time) (days []format.Day) {
	for day := max(format.Today(now)-auditedDays, *a.Manifest.FirstDay); day <= roundOf(now)-settleDays; day++ {
		days = append(days, day)
	}
	return days
}

// auditDue stores each day's result before it counts the next, so that a run that is cut short gets somewhere.
func auditDue(
	ctx context.Context, a *archive.Archive, options Options, due []format.Day, outcomes state.Table[outcome],
) error {
	used, err := hasHadRows(ctx, a)
	if !used {
		return err
	}
	var recent []string
	today := format.Today(options.Now)
	for day := today - auditedDays; day <= today; day++ {
		recent = append(recent, day.String())
	}
	outcomes.Retain(format.Days{}, map[format.Day][]string{state.NoDay: recent})

	return auditEach(ctx, a, options, due, func(r *auditor, result Day) error {
		if err := r.store(ctx, result); err != nil {
			return err
		}
		outcomes.Set(state.NoDay, result.Day.String(), outcome{
			Round:    roundOf(r.Now),
			Short:    result.Verdict == Short,
			Alarming: r.alarming(result),
		})
		return nil
	})
}

// auditEach audits some days in order, and shows use each result before it counts the next.
func auditEach(
	ctx context.Context, a *archive.Archive, options Options, due []format.Day, use func(*auditor, Day) error,
) error {
	options.Days = format.Days{From: &due[0], To: &due[len(due)-1]}
	r, err := begin(ctx, a, options)
	if err != nil {
		return err
	}
	for _, day := range due {
		days, err := r.audit(ctx, day, day)
		if err != nil {
			return err
		}
		if err := use(r, days[0]); err != nil {
			return err
		}
	}
	return nil
}

// hasHadRows asks the ledger too, so that an archive whose files are all gone is still audited.
func hasHadRows(ctx context.Context, a *archive.Archive) (bool, error) {
	for _, err := range a.Store().List(ctx, format.DataPrefix+format.PartitionColumn+"=") {
		return err == nil, err
	}
	snapshot, err := a.Ledger().Read(ctx, format.Days{})
	if err != nil {
		return false, err
	}
	return len(snapshot.Days) > 0, nil
}

func (r *auditor) store(ctx context.Context, result Day) error {
	stored := &ledger.Audit{
		At:      r.Now.UTC().Truncate(time.Second),
		Missing: result.Missing,
		Verdict: string(result.Verdict),
	}
	if table := r.tallies[result.Day].table; table != nil {
		stored.TableDeleted = *table
	}
	return r.archive.Ledger().Update(ctx, result.Day, func(record *ledger.Day) error {
		record.Audit = stored
		return nil
	})
}

func (r *auditor) alarming(result Day) int64 {
	if result.Verdict != Short || isTolerable(result.Missing, *result.TableDeleted) {
		return 0
	}
	if r.tallies[result.Day].lossAccepted || r.isStartingDay(result.Day) {
		return 0
	}
	return result.Missing
}

func isTolerable(missing, deleted int64) bool { return missing*tolerance <= deleted }

// Standing is how the settled days stand.
type Standing struct {
	// Compared and Uncompared count those of the last 14 days.
	Compared, Uncompared int
	// Short holds the ones that call for an alarm, and Missing is what they lack.
	Short   []format.Day
	Missing int64
	// Earlier holds the days before those that were short when the maintainer last audited them.
	Earlier []format.Day
}

// Recent takes the maintainer's verdicts from a snapshot of the whole ledger, and writes nothing. It audits only
// the days that have no verdict yet, and the short ones, which may have been mended since.
func Recent(ctx context.Context, a *archive.Archive, snapshot *ledger.Snapshot, options Options) (Standing, error) {
	options = options.withDefaults(a)
	standing := Standing{Earlier: shortBefore(snapshot, format.Today(options.Now)-auditedDays)}
	if a.Manifest.FirstDay == nil {
		return standing, nil
	}
	var due []format.Day
	for _, day := range settledDays(a, options.Now) {
		if stored := snapshot.Day(day).Audit; stored == nil || Verdict(stored.Verdict) == Short {
			due = append(due, day)
		} else {
			standing.count(Verdict(stored.Verdict))
		}
	}
	if len(due) == 0 {
		return standing, nil
	}
	err := auditEach(ctx, a, options, due, func(r *auditor, result Day) error {
		standing.count(result.Verdict)
		if missing := r.alarming(result); missing > 0 {
			standing.Short = append(standing.Short, result.Day)
			standing.Missing += missing
		}
		return nil
	})
	if err != nil {
		return Standing{}, err
	}
	return standing, nil
}

func (s *Standing) count(verdict Verdict) {
	if verdict == Unknown {
		s.Uncompared++
	} else {
		s.Compared++
	}
}

// shortBefore leaves out the days on which the stack was starting.
func shortBefore(snapshot *ledger.Snapshot, end format.Day) (days []format.Day) {
	for _, day := range snapshot.SortedDays() {
		record := snapshot.Day(day)
		if day >= end || day <= format.Today(snapshot.Created) || record.Audit == nil || hasLostRows(record) {
			continue
		}
		if !isTolerable(record.Audit.Missing, record.Audit.TableDeleted.Total()) {
			days = append(days, day)
		}
	}
	return days
}
