package audit

import (
	"cmp"
	"math"
	"slices"

	"ttlarchive/internal/archive/ledger"
)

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
