package query

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// End is one end of a range: a whole day, or a time within it. The zero End is open.
type End struct {
	Day  *format.Day
	Time *time.Time
}

var ago = regexp.MustCompile(`^([0-9]{1,5})([mhd])$`)

// ParseEnd reads a day, a time in RFC 3339, or minutes, hours or days before now.
func ParseEnd(text string, now time.Time) (End, error) {
	if day, err := format.ParseDay(text); err == nil {
		return End{Day: &day}, nil
	}
	t, err := time.Parse(time.RFC3339, text)
	if parts := ago.FindStringSubmatch(text); parts != nil {
		count, _ := strconv.Atoi(parts[1]) // it has at most five digits
		unit := map[string]time.Duration{"m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}[parts[2]]
		t = now.Add(-time.Duration(count) * unit)
	} else if err != nil || t.UTC().Year() < 1 || t.UTC().Year() > 9999 {
		return End{}, fmt.Errorf("%q is not a day such as 2026-12-25, a time with its zone such as "+
			"2026-12-25T09:30:00Z, or an age such as 90m, 3h or 7d", text)
	}
	return End{Day: new(format.Today(t)), Time: &t}, nil
}

// Between narrows the selection to a range, both ends included. It reports false
// if the range ends before it begins.
func (s *Selector) Between(from, to End) bool {
	s.Days = format.Days{From: from.Day, To: to.Day}
	period := Period{From: item.NoTime, To: item.NoTime}
	if from.Time != nil { // rows are stored to the millisecond
		period.From = item.TimeOf(from.Time.Add(time.Millisecond - 1))
	}
	if to.Time != nil {
		period.To = item.TimeOf(*to.Time)
	}
	if from.Time != nil || to.Time != nil {
		s.Others = slices.Insert(s.Others, 0, Condition(period)) // first, as the cheapest to test
	}
	if from.Time != nil && to.Time != nil {
		return !from.Time.After(*to.Time)
	}
	return from.Day == nil || to.Day == nil || *from.Day <= *to.Day
}
