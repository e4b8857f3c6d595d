package sqlgen

import (
	"fmt"
	"strings"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// everyElement is the name in a column's path that stands for each element of a list.
const everyElement = "*"

// maxStars bounds the lambdas within lambdas, which Athena is slow to plan.
const maxStars = 2

// checkColumn refuses a column that a view cannot compute. The names are those that it has to follow.
func (w *sqlWriter) checkColumn(column format.Column, names []string) {
	w.checkSteps(column.Path, len(column.Path.Names()))
	stars := 0
	for _, name := range names {
		if name == everyElement {
			stars++
		}
	}
	if stars > maxStars {
		w.refuse(fmt.Sprintf("the column %s has more than the %d * that a view can follow: "+
			"put a position for one, or add the column to the setting Columns", column.Name, maxStars))
	}
	if stars > 0 && column.Type.Kind != format.Strings {
		w.refuse(fmt.Sprintf("the column %s has a * in its path, and so many values: "+
			"give it the type array<string>, put a position for the *, or name the list in --each", column.Name))
	}
}

// cell computes what a typed column would hold: NULL where the value does not fit.
func (w *sqlWriter) cell(a attribute, names []string, t format.Type) string {
	if len(names) == 0 {
		return w.let(a.value, func(value string) string { return w.cast(value, t) })
	}
	return w.cellWithin(w.container(a, true), names, t)
}

func (w *sqlWriter) cellWithin(parent attribute, names []string, t format.Type) string {
	if names[0] != everyElement {
		return w.cell(w.child(parent, names[0]), names[1:], t)
	}
	return w.bind(parent, func(parent attribute) string {
		present := w.filter(w.valuesInList(parent, names[1:]), func(value string) string {
			return value + " <> " + taggedNull
		})
		return when(w.hasType(parent, item.L), w.stringArray(present),
			w.cell(w.member(parent, everyElement), names[1:], t))
	})
}

// valuesInList makes one array of the values that the names lead to from each element of a list.
func (w *sqlWriter) valuesInList(list attribute, names []string) string {
	return call("flatten", w.eachElement(list, func(element attribute) string { return w.values(element, names) }))
}

func (w *sqlWriter) values(a attribute, names []string) string {
	if len(names) == 0 {
		return "ARRAY[" + a.value + "]"
	}
	parent := w.container(a, true)
	if names[0] != everyElement {
		return w.values(w.child(parent, names[0]), names[1:])
	}
	return w.bind(parent, func(parent attribute) string {
		return when(w.hasType(parent, item.L), w.valuesInList(parent, names[1:]),
			w.values(w.member(parent, everyElement), names[1:]))
	})
}

// cast converts a tagged value.
func (w *sqlWriter) cast(value string, t format.Type) string {
	switch t.Kind {
	case format.String:
		return w.scalarText(value)
	case format.Boolean:
		return when(value+" = 'true:'", "true", value+" = 'false:'", "false")
	case format.Strings:
		return when(startsWith(value, "["), w.stringArray(w.jsonTexts(value)))
	case format.Timestamp:
		return w.castTime(value)
	case format.Double:
		double := "try_cast(rtrim(" + value + ", ':') AS double)"
		isFinite := call(w.choose("is_finite", "isfinite"), double)
		return when(w.matches(value, inRangeNumber)+" AND "+isFinite, double)
	default:
		number := when(w.matches(value, inRangeNumber), "rtrim("+value+", ':')")
		return w.let(number, func(number string) string { return w.exactNumber(number, t) })
	}
}

// duckDBMacros write a number without its exponent, with which DuckDB's own cast can go wrong.
const duckDBMacros = `-- A cast would round. These give NULL for a number that would lose a digit.
CREATE OR REPLACE MACRO archive_point(digits, whole) AS
  '0' || rpad(digits, greatest(whole, 0), '0') || '.' || repeat('0', -whole) || substr(digits, greatest(whole, 0) + 1);
CREATE OR REPLACE MACRO archive_plain(n) AS CASE WHEN n NOT ILIKE '%e%' THEN n
  ELSE regexp_extract(n, '^-?') || archive_point(regexp_replace(n, '[-.]|[eE].*', '', 'g'),
    CAST(length(regexp_extract(n, '\d+')) AS integer) + try_cast(regexp_extract(n, '[eE](.*)', 1) AS integer)) END;
CREATE OR REPLACE MACRO archive_exact(n, scale) AS
  CASE WHEN length(rtrim(split_part(archive_plain(n), '.', 2), '0')) <= scale THEN archive_plain(n) END;
`

// exactNumber converts the text of a number to a bigint or a decimal, if no digit is lost.
// An engine's own cast would round instead.
func (w *sqlWriter) exactNumber(number string, t format.Type) string {
	if w.duckDB {
		w.needsMacros = true
		return fmt.Sprintf("try_cast(archive_exact(%s, %d) AS %s)", number, t.Scale, t)
	}
	cast := "try_cast(" + number + " AS " + t.String() + ")"
	if t.Kind == format.Bigint { // which takes no point and no exponent
		cast = "try_cast(try_cast(" + number + " AS decimal(19,0)) AS bigint)"
	}
	digits := func(text string) string { return call("trim", w.replaceAll(text, `[-.]|[eE].*`, ""), "'0'") }
	return when(digits(number)+"\n    = "+digits("CAST("+cast+" AS varchar)"), cast)
}

// scalarText is the text of a string, a binary, a number or a Boolean.
func (w *sqlWriter) scalarText(value string) string {
	return when(startsWith(value, ":"), "substr("+value+", 2)", w.matches(value, `^[-0-9tf]`), "rtrim("+value+", ':')")
}

// stringArray converts an array of tagged values, and is NULL if one has no text.
func (w *sqlWriter) stringArray(values string) string {
	return w.let(w.transform(values, w.scalarText), func(texts string) string {
		lacking := w.transform(texts, func(text string) string { return text + " IS NULL" })
		return when("NOT contains("+lacking+", true)", texts)
	})
}

// withNumber gives body the significant digits and the scale of a value, and is NULL if it is no number.
func (w *sqlWriter) withNumber(value string, body func(digits, scale string) string) string {
	return when(w.matches(value, inRangeNumber), w.let(w.significantDigits(value), func(digits string) string {
		scale := "CAST(" + when(digits+" = ''", "0", powerOfTen(value)) + " AS integer)"
		return w.let(scale, func(scale string) string { return body(digits, scale) })
	}))
}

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
