package audit

import (
	"cmp"
	"math"
	"slices"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/stream"
)

const (
	stepRepair = "an object of this day is missing or damaged: ttlarchive verify --repair brings it back"
	stepReplay = "run ttlarchive check --stack and ttlarchive replay, in case batches wait in the failure bucket. " +
		"A table's stream keeps a record for 24 hours, and Kinesis for its retention period: " +
		"see \"Reading the stream again\" in docs/guides/recovering.md. " +
		"After that, see \"Closing a gap\" in docs/guides/importing.md"
	stepAccepted = "none: a loss on this day has been accepted. " +
		"If an export has the items, see \"Closing a gap\" in docs/guides/importing.md"
	stepNew = "none, if the archive was not yet running in those hours. Otherwise " + stepReplay
)

// whyIncomparable says why the table's count and the archive's need not agree at all.
func (r *auditor) whyIncomparable(t *tally) string {
	switch {
	case r.global:
		return "it is a global table, whose stream shows a TTL deletion only in the Region that made it"
	case len(r.settings.Only) > 0:
		return "the setting Only leaves deletions out, and they are not counted"
	case len(r.settings.Skip) > 0:
		return "the setting Skip leaves deletions out, and they are not counted"
	case t.table == nil && !t.unfinished && r.table().Account != "":
		return "the table is in the account " + r.table().Account + ", and CloudWatch shows no metric of it here: " +
			"share that account's metrics by cross-account observability, unless nothing expired"
	case t.table == nil && !t.unfinished:
		return "CloudWatch has no metric for this day: nothing expired, the day is too old, " +
			"or the table's name or Region is wrong"
	}
	return ""
}

// whyUncounted names what may have taken deletions out of a day without counting them.
func (r *auditor) whyUncounted(day format.Day, record *ledger.Day) string {
	for _, key := range r.erasures.Keys() {
		header := r.erasures.Header(key)
		spansDay := header.Contain(day) && day <= format.Today(header.Moment)
		if spansDay && (!r.archive.HasLedger() || r.register[key].Uncounted) {
			return "an erasure that was made without a ledger may have removed rows, and did not count them"
		}
	}
	if r.expiredWithoutLedger(day, record) {
		return "retention may have deleted this day when there was no ledger to count its rows"
	}
	if retention := record.Retention; retention != nil {
		if deletedUnread(retention) {
			return "retention deleted objects of this day whose rows had not been counted"
		}
		if !retention.Done && slices.ContainsFunc(retention.Files, r.isListed) {
			return "retention is deleting this day"
		}
	}
	if record.Thinning != nil && record.Thinning.Uncounted {
		return "retention took rows or records of this day that had not been counted"
	}
	// The settings, or the table, may have changed since.
	if stored := record.Audit; stored != nil && Verdict(stored.Verdict) == Unknown && hadMetric(stored) {
		return "the maintainer could not compare this day when it was recent, as with Only, Skip or a global table"
	}
	return ""
}

func (r *auditor) expiredWithoutLedger(day format.Day, record *ledger.Day) bool {
	days := r.settings.Retention().Longest()
	if days == 0 {
		return false
	}
	if !r.archive.HasLedger() {
		return day <= r.today.LastExpired(days)
	}
	unrecorded := record.Retention == nil && record.Thinning == nil && len(record.Files) == 0 && !hasLostRows(record)
	return unrecorded && day <= format.Today(r.survey.Ledger.Created).LastExpired(days)
}

// judge gives the verdict on a day, from the differences that evenOut has left
// and the imported rows that stand in for its deletions.
func (r *auditor) judge(t *tally, differences ledger.Hours, standIns int64) Day {
	missing, shortHours := missingOf(differences)
	hasSurplus := differences.Total()+missing > 0
	missing = max(missing-standIns, t.knownMissing)
	day := Day{
		Day:         t.day,
		Archived:    t.archived.Total(),
		Erased:      t.erased.Total(),
		Quarantined: t.quarantined.Total(),
		Expired:     t.expired.Total(),
		Dropped:     t.dropped.Total(),
		Imported:    standIns,
		Verdict:     Unknown,
	}
	if t.table != nil {
		day.TableDeleted = new(t.table.Total())
	}
	switch {
	case t.incomparable != "":
		day.Reason = t.incomparable
	case t.unfinished:
		day.Reason = "today is not over"
	case missing > 0 && r.firstDay <= t.day && t.day < r.streamFrom:
		day.Reason = "the archive was not yet running: of that time it holds only what was imported"
	case missing > 0 && t.uncounted != "" && t.knownMissing == 0:
		day.Reason = t.uncounted
	case missing > 0 && t.mayLackNothing():
		day.Reason = "deletions came after a rule had taken others, and counts cannot tell new ones from copies"
	case missing > 0:
		day.Verdict = Short
		day.Missing = missing
		day.ShortHours = shortHours
		day.Reason = whyShort(t, hasSurplus)
		day.NextStep = r.stepForShort(t)
	case t.restsOnDoubt() && !t.knownWhole:
		day.Reason = "the numbers agree only if no deletion is counted twice, and for some that are gone " +
			"the ledger cannot tell"
	case standIns > 0:
		day.Verdict = Mended
		day.Reason = "imported rows stand in for the deletions that the stream did not bring"
	case hasSurplus:
		day.Verdict = Surplus
		day.Reason = "the archive has more than DynamoDB counted: it may hold another table's rows, " +
			"or the metric may be inexact"
	default:
		day.Verdict = Complete
		if accounted := t.accounted(); accounted.Total() != t.table.Total() && t.doubtful.Total() == 0 {
			day.Reason = "a neighboring day makes up the difference, which comes from the clocks"
		}
	}
	if day.Verdict != Unknown {
		day.Expired -= t.expiredTwice()
	}
	if t.damaged {
		day.NextStep = stepRepair
	}
	return day
}

// expiredTwice counts the doubtful expired deletions that go beyond what the day can have had.
func (t *tally) expiredTwice() int64 {
	if t.table == nil {
		return 0
	}
	accounted := t.accounted()
	doubtful := overlap(t.doubtful, t.expired)
	beyond := accounted.Total() - (t.table.Total() - t.knownMissing)
	return min(max(beyond, 0), doubtful.Total())
}

// whyShort explains a shortfall that the day's totals do not show.
func whyShort(t *tally, hasSurplus bool) string {
	switch {
	case t.knownMissing > 0:
		return "the maintainer found this day short, and retention has deleted the rows that could show otherwise"
	case t.storedAgain > 0:
		return "deletions stored after retention deleted this day are taken to be copies of the expired ones"
	case hasSurplus:
		return "the archive has more than DynamoDB counted in other hours, which makes up for nothing"
	}
	return ""
}

func (r *auditor) stepForShort(t *tally) string {
	switch {
	case t.lossAccepted:
		return stepAccepted
	case t.day < r.firstDay || r.isStartingDay(t.day):
		return stepNew
	}
	return stepReplay
}

// isStartingDay reports whether a new stack saw only part of a day. Its mapping
// starts 24 hours back, so those are the day of the deploy and the day before.
// Kinesis may reach further back, and then it is the day of its oldest record.
func (r *auditor) isStartingDay(day format.Day) bool {
	if !r.archive.HasLedger() {
		return false
	}
	created := format.Today(r.survey.Ledger.Created)
	if r.streamFrom < created-1 {
		return stream.IsKinesis(r.StreamARN) && day == r.streamFrom
	}
	return day == created-1 || day == created
}

const (
	hoursInDay = len(ledger.Hours{})
	lastHour   = hoursInDay - 1
	// clockMinutes is how far the metric's clock and the stream's are taken to differ at most.
	clockMinutes = 5
)

// differences is positive in an hour with a surplus, negative in one with a shortfall, and 0 if there is no telling.
func (t *tally) differences() (differences ledger.Hours) {
	if t.table == nil || t.incomparable != "" {
		return differences
	}
	for hour, accounted := range t.accounted() {
		differences[hour] = accounted - t.table[hour]
		if differences[hour] > 0 { // what may be counted twice makes up for nothing
			differences[hour] = max(differences[hour]-t.doubtful[hour], 0)
		}
	}
	if t.unfinished { // both counts lag behind, and only the first hour bears on yesterday
		return ledger.Hours{differences[0]}
	}
	return differences
}

// offset lets a surplus make up at most limit of a shortfall, and returns how much it has.
func offset(a, b *int64, limit int64) int64 {
	if *a > *b {
		a, b = b, a
	}
	moved := max(min(-*a, *b, limit), 0)
	*a += moved
	*b -= moved
	return moved
}

// evenOut returns the differences of consecutive days, less what the clocks explain. The metric and the
// stream do not share a clock, so they can put one deletion in neighboring hours. The nearest hours go first.
func evenOut(tallies []*tally) []ledger.Hours {
	days := make([]ledger.Hours, len(tallies))
	for i, t := range tallies {
		days[i] = t.differences()
		for hour := range lastHour {
			offset(&days[i][hour], &days[i][hour+1], math.MaxInt64)
		}
		if i > 0 {
			offset(&days[i-1][lastHour], &days[i][0], math.MaxInt64)
		}
	}
	for i, t := range tallies {
		t.evenOutBusyHours(&days[i])
	}
	return days
}

// evenOutBusyHours moves a surplus through the busy hours of its own day. With a steady
// rate, each of those gains as many deletions at one end as it loses at the other.
func (t *tally) evenOutBusyHours(differences *ledger.Hours) {
	var room ledger.Hours // what can pass through each hour
	for hour, deletions := range overlap(t.accounted(), *cmp.Or(t.table, new(ledger.Hours))) {
		room[hour] = (deletions*clockMinutes + 59) / 60
	}
	for distance := 2; distance < hoursInDay; distance++ {
		for first := 0; first+distance < hoursInDay; first++ {
			between := room[first+1 : first+distance]
			moved := offset(&differences[first], &differences[first+distance], slices.Min(between))
			for i := range between {
				between[i] -= moved
			}
		}
	}
}

// missingOf adds up the shortfalls, and names their hours.
func missingOf(differences ledger.Hours) (missing int64, hours []int) {
	for hour, difference := range differences {
		if difference < 0 {
			missing -= difference
			hours = append(hours, hour)
		}
	}
	return missing, hours
}

// restsOnDoubt reports whether an hour is short without the deletions that may be counted twice.
func (t *tally) restsOnDoubt() bool {
	for hour, accounted := range t.accounted() {
		if t.doubtful[hour] > 0 && accounted-t.doubtful[hour] < t.table[hour] {
			return true
		}
	}
	return false
}
