package item

import (
	"encoding/binary"
	"math"
	"strconv"
	"strings"
	"time"
)

// Time is milliseconds since 1970 in UTC, within the years 1 to 9999, or NoTime.
type Time int64

// NoTime stands for null, and sorts before every time.
const NoTime Time = math.MinInt64

const (
	firstTime Time = -62135596800000
	lastTime  Time = 253402300799999
)

// TimeOf converts a standard time, rounding down.
func TimeOf(t time.Time) Time { return inRange(t.UnixMilli()) }

func inRange(millis int64) Time {
	if t := Time(millis); firstTime <= t && t <= lastTime {
		return t
	}
	return NoTime
}

// AppendRFC3339 appends a time that is not NoTime, with a fraction only if it has one.
func (t Time) AppendRFC3339(dst []byte) []byte {
	const dayMillis, year10000 = 24 * 60 * 60 * 1000, 253402300800_000
	if t < 0 || t >= year10000 {
		return time.UnixMilli(int64(t)).UTC().AppendFormat(dst, time.RFC3339Nano)
	}
	// A printed row has three times, and AppendFormat would take longer than all the rest of it.
	year, month, day := dateOf(uint32(uint64(t) / dayMillis))
	clock := uint32(uint64(t) % dayMillis)
	second, millis := clock/1000, clock%1000
	start := len(dst)
	dst = append(dst, "0000-00-00T00:00:00.000"...)
	text := dst[start : start+23]
	putTwoDigits(text[0:], year/100)
	putTwoDigits(text[2:], year%100)
	putTwoDigits(text[5:], month)
	putTwoDigits(text[8:], day)
	putTwoDigits(text[11:], second/3600)
	putTwoDigits(text[14:], second/60%60)
	putTwoDigits(text[17:], second%60)
	if millis == 0 {
		return append(dst[:len(dst)-len(".000")], 'Z')
	}
	text[20] += byte(millis / 100)
	putTwoDigits(text[21:], millis%100)
	return append(trimZeros(dst), 'Z')
}

// dateOf returns the date so many days after 1970-01-01, by the algorithm of Neri and Schneider.
// It counts from the March of year 0, so that a leap day ends its year.
func dateOf(days uint32) (year, month, day uint32) {
	const daysBefore1970, daysIn400Years, daysIn4Years = 719468, 146097, 1461
	quarterDays := 4*(days+daysBefore1970) + 3
	ofCentury := quarterDays%daysIn400Years | 3
	year = quarterDays/daysIn400Years*100 + ofCentury/daysIn4Years
	monthAndDay := 2141*(ofCentury%daysIn4Years/4) + 197913
	month, day = monthAndDay>>16, monthAndDay&0xffff/2141+1
	if month > 12 {
		return year + 1, month - 12, day
	}
	return year, month, day
}

func putTwoDigits(dst []byte, n uint32) {
	tens := n * 103 >> 10 // n / 10, for n below 100
	binary.LittleEndian.PutUint16(dst, uint16(tens|(n-10*tens)<<8)|'0'<<8|'0')
}

// Unit is what an epoch counts, as the power of ten that turns it into milliseconds.
type Unit int

// The units in which epochs are met.
const (
	Seconds      Unit = 3
	Milliseconds Unit = 0
	Microseconds Unit = -3
	Nanoseconds  Unit = -6
)

// EpochUnit tells an epoch's unit by its size, which is right for every time
// from March 1973 to the year 5138.
func (n Number) EpochUnit() Unit {
	switch whole := n.Whole(); {
	case whole <= 11:
		return Seconds
	case whole <= 14:
		return Milliseconds
	}
	return Microseconds
}

// Epoch reads the number as a time since 1970, rounding down.
func (n Number) Epoch(unit Unit) Time {
	millis, ok := n.Int64(int(unit))
	if !ok {
		return NoTime
	}
	return inRange(millis)
}

// WholeSeconds reads the form that nearly every epoch has, up to eleven
// digits, at a fraction of the cost of ParseNumber and Epoch.
func WholeSeconds(text []byte) (t Time, ok bool) {
	for _, c := range text {
		if c-'0' > 9 {
			return NoTime, false
		}
		t = t*10 + Time(c-'0')
	}
	return t * 1000, 0 < len(text) && len(text) <= 11
}

var isoLayouts = []string{
	time.RFC3339,
	"2006-01-02T15:04:05",
	time.DateOnly,
	"2006-01-02T15:04:05Z0700",
	"2006-01-02T15:04:05Z07",
	"2006-01-02T15:04Z07:00",
	"2006-01-02T15:04",
	"20060102T150405Z0700",
}

// ParseISO8601 reads a date, or a date and a time joined by T or a space,
// rounding down to the millisecond. With no offset it is UTC.
func ParseISO8601(text string) (t Time, ok bool) {
	if len(text) < len(time.DateOnly) || len(text) > 40 || text[0]-'0' > 9 {
		return NoTime, false // spares most strings the failed attempts
	}
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range isoLayouts {
		if parsed, err := time.Parse(layout, text); err == nil {
			t = TimeOf(parsed)
			return t, t != NoTime
		}
	}
	return NoTime, false
}

// Expiry reads a TTL as DynamoDB does. It returns NoTime for anything but a Number of seconds.
func (v Value) Expiry() Time {
	number, isNumber := v.Number()
	if !isNumber {
		return NoTime
	}
	return number.Epoch(Seconds)
}

// ParseLifetime reads up to 65535 days or hours, such as 400d or 12h. It refuses minutes,
// because someone who means six months by 6m would have the items expire at once.
func ParseLifetime(text string) (_ time.Duration, ok bool) {
	last := max(len(text)-1, 0)
	unit := map[string]time.Duration{"d": 24 * time.Hour, "h": time.Hour}[text[last:]]
	count, err := strconv.ParseUint(text[:last], 10, 16)
	return time.Duration(count) * unit, err == nil && unit != 0
}
