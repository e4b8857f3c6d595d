package item

import (
	"math"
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
	moment := time.UnixMilli(int64(t)).UTC()
	year, month, day := moment.Date()
	if t < 0 || year > 9999 {
		return moment.AppendFormat(dst, time.RFC3339Nano)
	}
	// A printed row has three times, and this takes a third of the time of AppendFormat.
	second, millis := uint(t/1000%(24*60*60)), uint(t%1000)
	start := len(dst)
	dst = append(dst, "0000-00-00T00:00:00.000"...)
	text := dst[start:]
	putTwoDigits(text[0:], uint(year)/100)
	putTwoDigits(text[2:], uint(year)%100)
	putTwoDigits(text[5:], uint(month))
	putTwoDigits(text[8:], uint(day))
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

func putTwoDigits(dst []byte, n uint) {
	dst[1] = '0' + byte(n%10)
	dst[0] = '0' + byte(n/10)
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
