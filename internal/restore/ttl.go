package restore

import (
	"errors"
	"math/big"
	"strconv"
	"strings"
	"time"

	"ttlarchive/internal/item"
)

// TTL says what becomes of the TTL attribute. At most one field is set, and the zero TTL removes it.
type TTL struct {
	Keep   bool
	Until  time.Time
	Extend time.Duration // added to each item's own expiry
}

// ParseTTL reads keep, remove, days or hours from now, or the same after a plus sign.
func ParseTTL(text string, now time.Time) (TTL, error) {
	if text == "keep" || text == "remove" {
		return TTL{Keep: text == "keep"}, nil
	}
	text, extends := strings.CutPrefix(text, "+")
	span, ok := item.ParseLifetime(text)
	if !ok || span == 0 {
		return TTL{}, errors.New("give 1 to 65535 days or hours from now, such as 30d or 12h, " +
			"or from each item's own expiry, such as +400d, or remove, or keep")
	}
	if extends {
		return TTL{Extend: span}, nil
	}
	return TTL{Until: now.Add(span).Truncate(time.Second).UTC()}, nil
}

// fromOwn reports whether an item's new expiry follows from its old one.
func (t TTL) fromOwn() bool { return t.Keep || t.Extend > 0 }

// changes reports whether an item with this value, which may be nil, gets another or loses it.
func (t TTL) changes(old item.Value) bool {
	switch {
	case t.Keep:
		return false
	case t.Extend > 0:
		return old.Expiry() != item.NoTime
	}
	return old != nil || !t.Until.IsZero()
}

// replacement returns the Number that takes the place of a value that changes. It is empty if none does.
func (t TTL) replacement(old item.Value) string {
	switch {
	case t.Extend > 0:
		number, _ := old.Number()
		sum, _ := new(big.Rat).SetString(string(number.AppendPlain(nil)))
		sum.Add(sum, big.NewRat(int64(t.Extend/time.Second), 1))
		return sum.FloatString(number.Scale())
	case !t.Until.IsZero():
		return strconv.FormatInt(t.Until.Unix(), 10)
	}
	return ""
}
