// Package audit sets each day's archived TTL deletions beside DynamoDB's own
// count of them, the metric TimeToLiveDeletedItemCount.
//
// Run and Recent only read. Settled is for the maintainer, and keeps its results in the
// ledger. All may run beside any other job. Where the numbers cannot be
// compared, the verdict is Unknown: a failure is an error, and never a verdict.
package audit

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
)

const (
	// daysAtOnce hides a store's latency. Each day that is read may fill a sort buffer.
	daysAtOnce = 4
	// largeDayBytes is the size above which a day's merged files are not read.
	largeDayBytes = 2e9
)

// Options says what to audit.
type Options struct {
	CloudWatch CloudWatch
	DynamoDB   DynamoDB
	// Table defaults to the archive's. One in another account is named by its ARN.
	Table string
	// StreamARN is what the archive's stack reads. It tells which account the archive's table is in.
	StreamARN string
	// Days defaults to the archive's first day until today. Settled ignores it.
	Days format.Days
	// Now defaults to the clock's time.
	Now time.Time

	largeDayBytes int64 // tests lower it
}

func (o Options) withDefaults(a *archive.Archive) Options {
	o.Table = cmp.Or(o.Table, a.Manifest.Table)
	if o.Table != "" && o.Table == a.Manifest.Table {
		o.Table = livetable.OfStream(o.Table, o.StreamARN).From(livetable.AccountOf(a.Manifest.Stack)).String()
	}
	o.largeDayBytes = cmp.Or(o.largeDayBytes, largeDayBytes)
	if o.Now.IsZero() {
		o.Now = time.Now()
	}
	return o
}

func (o Options) table() livetable.Ref { return livetable.ParseRef(o.Table) }

// Verdict is the outcome for a day.
type Verdict string

// The verdicts.
const (
	Complete Verdict = "complete"
	Mended   Verdict = "mended" // whole only with imported rows
	Short    Verdict = "short"
	Surplus  Verdict = "surplus"
	Unknown  Verdict = "unknown"
)

// Day is the audit of one day. Its numbers count TTL deletions, each once.
type Day struct {
	Day format.Day `json:"dt"`
	// TableDeleted is DynamoDB's count, or nil if there is none.
	TableDeleted *int64 `json:"table_deleted"`
	Archived     int64  `json:"archived"`
	Erased       int64  `json:"erased"`
	Quarantined  int64  `json:"quarantined"`
	Expired      int64  `json:"expired"` // deleted by retention
	Dropped      int64  `json:"dropped"` // by compact --rewrite
	// Imported counts the imported rows that stand in for deletions of this day.
	Imported int64 `json:"imported"`
	// Missing is 0 unless the day is Short.
	Missing int64   `json:"missing"`
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason,omitempty"`
	// ShortHours are the UTC hours of a Short day in which DynamoDB counted more.
	ShortHours []int  `json:"short_hours,omitempty"`
	NextStep   string `json:"next_step,omitempty"`
}

// ErrNoTable means that neither the options nor the archive name a table.
var ErrNoTable = errors.New("the archive does not name its table")

// Run audits a range of days, up to today at the latest. It writes nothing.
func Run(ctx context.Context, a *archive.Archive, options Options) ([]Day, error) {
	options = options.withDefaults(a)
	if options.Table == "" {
		return nil, ErrNoTable
	}
	r, err := begin(ctx, a, options)
	if err != nil {
		return nil, err
	}
	return r.audit(ctx, r.from, r.to)
}

// auditor holds what is known of a range of days, and of the days around it.
type auditor struct {
	Options
	archive  *archive.Archive
	settings *settings.Settings
	// firstDay is the archive's, and from and to are the range's.
	today, firstDay, from, to format.Day
	// streamFrom is firstDay, or a later day if skipHistory has found imported history.
	streamFrom format.Day
	// readFrom is the first day that the fields below know of.
	readFrom format.Day

	global     bool
	metric     map[format.Day]*ledger.Hours
	quarantine map[format.Day]*quarantinedDay
	survey     *archive.Survey
	files      map[format.Day][]archive.File
	erasures   *archive.Erasures
	erasedAt   map[ledger.Cause]time.Time
	register   map[string]ledger.Erasure
	tallies    map[format.Day]*tally
}

// begin reads all that the days have in common.
func begin(ctx context.Context, a *archive.Archive, options Options) (_ *auditor, err error) {
	r := &auditor{Options: options, archive: a, today: format.Today(options.Now), tallies: map[format.Day]*tally{}}
	r.settings, err = a.Manifest.Parse()
	if err != nil {
		return nil, err
	}
	r.to = r.today
	if r.Days.To != nil {
		r.to = min(r.to, *r.Days.To)
	}
	around := format.Days{To: new(r.to + 1)}
	if r.Days.From != nil {
		around.From = new(max(*r.Days.From-1, format.Undated))
	}
	if err := r.readArchive(ctx, around); err != nil {
		return nil, err
	}
	r.firstDay = r.findFirstDay()
	r.streamFrom = r.firstDay
	r.from = r.firstDay
	if r.Days.From != nil {
		r.from = max(*r.Days.From, format.Undated+1)
	}
	if r.from > r.to {
		return r, nil
	}
	r.readFrom = max(r.from-1, format.Undated)
	r.metric, err = readMetric(ctx, r.Options, r.readFrom, r.to+1)
	if err != nil {
		return nil, err
	}
	r.global, err = isGlobal(ctx, options)
	return r, err
}

// reachBack reads what the days have in common again, if a day is earlier than those that were read.
func (r *auditor) reachBack(ctx context.Context, day format.Day) (err error) {
	if day >= r.readFrom {
		return nil
	}
	r.readFrom = max(day-(r.to-day), format.Undated) // twice as far, so that a long walk back reads seldom
	if err := r.readArchive(ctx, format.Days{From: new(r.readFrom), To: new(r.to + 1)}); err != nil {
		return err
	}
	r.metric, err = readMetric(ctx, r.Options, r.readFrom, r.to+1)
	return err
}

// readArchive reads the quarantine first. A record leaves it only once its row is
// stored or its erasure is counted, so in this order none is missed.
func (r *auditor) readArchive(ctx context.Context, days format.Days) (err error) {
	r.quarantine, err = readQuarantine(ctx, r.archive.Store(), r.settings, days)
	if err != nil {
		return err
	}
	r.erasures, err = r.archive.Erasures(ctx)
	if err != nil {
		return err
	}
	r.erasedAt = momentsOf(r.erasures)
	r.survey, err = r.archive.Survey(ctx, days)
	if err != nil {
		return err
	}
	r.files = map[format.Day][]archive.File{}
	for _, day := range r.survey.Days {
		r.files[day.Day] = day.Files
	}
	if !r.erasures.Empty() {
		r.register, err = r.archive.Ledger().Erasures(ctx)
	}
	return cmp.Or(err, r.archive.State.Load(ctx, archive.Dates(r.survey.Days)...))
}

// findFirstDay also asks the files and the ledger, since the archiver never updates archive.json.
func (r *auditor) findFirstDay() format.Day {
	known := archive.Manifest{FirstDay: r.archive.Manifest.FirstDay}
	known.Cover(r.today)
	known.Cover(r.survey.Ledger.SortedDays()...)
	for day := range r.files {
		known.Cover(day)
	}
	for day := range r.quarantine {
		known.Cover(day)
	}
	return max(*known.FirstDay, format.Undated+1)
}

// audit judges some of the range's days.
func (r *auditor) audit(ctx context.Context, from, to format.Day) ([]Day, error) {
	if from > to {
		return nil, nil
	}
	differences, err := r.differences(ctx, from, to)
	if err != nil {
		return nil, err
	}
	var standIns map[format.Day]int64
	if short := r.shortfalls(from, differences); len(short) > 0 {
		standIns, err = r.mend(ctx, short)
		if err != nil {
			return nil, err
		}
	}
	var days []Day
	for day := from; day <= to; day++ {
		days = append(days, r.judge(r.tallies[day], differences[day-from], standIns[day]))
	}
	return days, nil
}

// differences counts some days, and returns what evenOut leaves of the differences of each.
func (r *auditor) differences(ctx context.Context, from, to format.Day) ([]ledger.Hours, error) {
	if err := r.countDays(ctx, from, to); err != nil {
		return nil, err
	}
	// A day outside the range is counted only if it could even out a difference.
	first, last := from, to
	if first > format.Undated+1 && r.tallies[first].differences()[0] != 0 {
		first--
	}
	if last < r.today && r.tallies[last].differences()[lastHour] != 0 {
		last++
	}
	if err := r.countDays(ctx, first, last); err != nil {
		return nil, err
	}
	var tallies []*tally
	for day := first; day <= last; day++ {
		tallies = append(tallies, r.tallies[day])
	}
	return evenOut(tallies)[from-first : to-first+1], nil
}

// countDays makes the tallies that have not been made yet.
func (r *auditor) countDays(ctx context.Context, from, to format.Day) error {
	if err := r.reachBack(ctx, from); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(daysAtOnce)
	for day := from; day <= to; day++ {
		if r.tallies[day] == nil {
			t := &tally{day: day}
			r.tallies[day] = t
			group.Go(func() error { return r.count(ctx, t) })
		}
	}
	return group.Wait()
}
