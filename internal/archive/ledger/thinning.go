package ledger

import (
	"slices"
	"time"

	"ttlarchive/internal/format"
)

// Thinning is what retention has taken out of a day row by row, while other rows stayed. Those can be
// most of a table's rows, so it has counts, and no fingerprints. Each of its fields only grows.
type Thinning struct {
	// By holds each pair of settings that has taken any.
	By []Thinned `json:"by"`
	// Dropped counts a deletion each time that it was taken, as it is again after a repair or a late copy.
	Dropped Counts `json:"dropped,omitempty"`
	// Peak is the most deletions that the day was seen to have, stored or erased. It bounds how many are gone.
	Peak Counts `json:"peak,omitempty"`
	// Uncounted means that more was taken, from the quarantine or from a file whose rows had not been counted.
	Uncounted bool `json:"uncounted,omitzero"`
}

// Thinned is the settings by which rows were taken, and when that last happened.
type Thinned struct {
	At    time.Time `json:"at"`
	Days  int       `json:"retention_days"`
	Rules string    `json:"retention_rules"`
}

// ThinRows records that a replacement has left out some rows. Others holds the files with the day's other rows.
func (d *Day) ThinRows(by Thinned, dropped Counts, others []File) {
	total := Counts{}
	peak := Counts{}
	total.addAll(dropped)
	peak.addAll(dropped)
	if d.Thinning != nil {
		total.addAll(d.Thinning.Dropped)
	}
	for _, file := range others {
		peak.addAll(file.Counts)
	}
	for cause, counts := range d.Removed {
		if cause.isFinal() {
			peak.addAll(counts)
		}
	}
	d.takeThinning(&Thinning{By: []Thinned{by}, Dropped: total, Peak: peak})
}

// ThinUncounted is ThinRows for deletions that may be copies of others, and so cannot be counted.
func (d *Day) ThinUncounted(by Thinned) {
	d.takeThinning(&Thinning{By: []Thinned{by}, Uncounted: true})
}

// HasCounted reports whether the record counts the rows of a file, stored or expired.
func (d *Day) HasCounted(name string) bool {
	_, listed := d.File(name)
	expired, _ := d.Retention.File(name)
	return listed || expired.Counts != nil
}

// takeThinning raises each field to that of other, which may be nil.
func (d *Day) takeThinning(other *Thinning) {
	if other == nil {
		return
	}
	var t Thinning
	if d.Thinning != nil {
		t = *d.Thinning
		t.By = slices.Clone(t.By)
	}
	for _, by := range other.By {
		isSame := func(known Thinned) bool { return known.Days == by.Days && known.Rules == by.Rules }
		i := slices.IndexFunc(t.By, isSame)
		if i < 0 {
			t.By = append(t.By, by)
		} else if by.At.After(t.By[i].At) {
			t.By[i] = by
		}
	}
	t.Dropped = greater(t.Dropped, other.Dropped)
	t.Peak = greater(t.Peak, other.Peak)
	t.Uncounted = t.Uncounted || other.Uncounted
	d.Thinning = &t
}

func (c Counts) addAll(other Counts) {
	for reason := range other {
		for hour, n := range other.Of(reason) {
			c.add([]byte(reason), hour, n)
		}
	}
}

// greater returns the greater count for each reason and hour.
func greater(a, b Counts) Counts {
	c := map[format.Reason]*Hours{}
	for _, source := range []Counts{a, b} {
		for reason := range source {
			hours := a.Of(reason)
			for hour, n := range b.Of(reason) {
				hours[hour] = max(hours[hour], n)
			}
			c[reason] = &hours
		}
	}
	return c
}
