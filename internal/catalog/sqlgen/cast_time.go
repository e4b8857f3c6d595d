package sqlgen

import (
	"fmt"
	"strings"
)

// The first and the last millisecond of the years 1 to 9999.
const (
	firstMillis = "-62135596800000"
	lastMillis  = "253402300799999"
)

// castTime reads a tagged value as a timestamp column does.
func (w *sqlWriter) castTime(value string) string {
	millis := when(startsWith(value, ":"), w.isoMillis(value), w.epochMillis(value))
	return w.let(millis, func(millis string) string {
		return when(millis+" BETWEEN "+firstMillis+" AND "+lastMillis, w.timestamp(millis))
	})
}

// epochMillis tells the unit of an epoch by its digits, and rounds down.
func (w *sqlWriter) epochMillis(value string) string {
	negative := startsWith(value, "-")
	return w.withNumber(value, func(digits, scale string) string {
		beforeYear10000 := scale + " = 15 AND NOT " + negative + " AND substr(" + digits + ", 1, 15) <= " +
			literal(lastMillis)
		shift := when(scale+" <= 11", "3", scale+" <= 14 OR "+beforeYear10000, "0", scale+" <= 17", "-3",
			scale+" <= 19", "-6")
		width := when(scale+" < -3", "0", scale+" + "+shift)
		return w.let(width, func(width string) string {
			whole := "try_cast('0' || rpad(" + digits + ", " + width + ", '0') AS bigint)"
			return when(negative, "-"+whole+" - "+when("length("+digits+") > "+width, "1", "0"), whole)
		})
	})
}

// These follow the layouts of item.ParseISO8601, on a tagged string.
const (
	isoCompact = `^:(\d{4})(\d\d)(\d\d)[T ](\d\d)(\d\d)(\d\d(?:[.,]\d+)?(?:Z|[-+]\d{4}))\z`
	isoHours   = `[-+]([01]\d|2[0-4])`
	isoMinutes = `([0-5]\d|60)`
	isoValid   = `^:\d{4}-\d\d-\d\d([T ]([01]?\d|2[0-3]):[0-5]\d` +
		`(:[0-5]\d([.,]\d+)?(Z|` + isoHours + `(:?` + isoMinutes + `)?)?|Z|` + isoHours + `:` + isoMinutes + `)?)?\z`
	isoMaxBytes = 40
)

func (w *sqlWriter) isoMillis(value string) string {
	return w.let(w.replaceAll(value, isoCompact, ":$1-$2-$3T$4:$5:$6"), func(text string) string {
		clock := "substr(" + text + ", 13)"
		part := func(pattern string) string { return call("regexp_extract", clock, literal(pattern), "1") }
		number := func(digits string) string { return "coalesce(try_cast(" + digits + " AS bigint), 0)" }
		offset := "(" + number(part(`[-+](\d\d)`)) + " * 60 + " + number(part(`[-+]\d\d:?(\d\d)`)) + ")"
		terms := []string{
			"date_diff('day', DATE '1970-01-01', try_cast(substr(" + text + ", 2, 10) AS date)) * 86400000",
			number(part(`^(\d+)`)) + " * 3600000",
			number(part(`^\d+:(\d+)`)) + " * 60000",
			number(part(`^\d+:\d+:(\d+)`)) + " * 1000",
			number("rpad(" + part(`[.,](\d+)`) + ", 3, '0')"),
			offset + " * " + when("strpos("+clock+", '-') > 0", "60000", "-60000"),
		}
		valid := fmt.Sprintf("length(%s) - 1 <= %d AND %s", value, isoMaxBytes, w.matches(text, isoValid))
		return when(valid, strings.Join(terms, " + "))
	})
}
