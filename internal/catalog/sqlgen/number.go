package sqlgen

import (
	"strconv"
	"strings"

	"ttlarchive/internal/query"
)

// No SQL type holds every Number, so a tagged number is taken apart as text: it
// is 0.digits times ten to the power of its scale, with a sign.

// inRangeNumber matches the tagged numbers that item.ParseNumber accepts.
const inRangeNumber = `^-?[0-9.]+([eE][-+]?0*([0-9]{1,3}|1000))?:$`

// scaleBias gives every scale the same number of digits, so that scales compare as text.
const scaleBias = 5_000_000

// significantDigits has no zero at either end, and is empty for zero.
func (w *sqlWriter) significantDigits(number string) string {
	return w.replaceAll("replace("+number+", '.', '')", `^-?0*|0*([eE].*)?:$`, "")
}

// powerOfTen is the scale of a number that is not zero.
func powerOfTen(number string) string {
	return "(length(regexp_extract(" + number + ", '^-?[0-9]*'))" +
		" - length(regexp_extract(replace(" + number + ", '.', ''), '^-?0*'))" +
		" + coalesce(try_cast(regexp_extract(" + number + `, '[eE]\+?(-?[0-9]+)', 1) AS integer), 0))`
}

// compareNumber compares a tagged value with a plain decimal. It is NULL if the value is no number.
func (w *sqlWriter) compareNumber(value string, operator query.Operator, plain string) string {
	isZero := w.matches(value, `^-?[0.]+[eE:]`)
	isNegative := startsWith(value, "-")
	// Magnitudes order as text. Zero, and a number of the other sign, get the least of all.
	magnitude := "CAST(" + powerOfTen(value) + " + " + strconv.Itoa(scaleBias) + " AS varchar) || " +
		w.significantDigits(value)
	var left, right string
	switch unsigned, negative := strings.CutPrefix(plain, "-"); {
	case plain == "0":
		left = when(isZero, "0", isNegative, "-1", "1")
		right = "0"
	case negative:
		left = literal(magnitudeOf(unsigned))
		right = when(isZero+" OR NOT "+isNegative, "''", magnitude)
	default:
		left = when(isZero+" OR "+isNegative, "''", magnitude)
		right = literal(magnitudeOf(unsigned))
	}
	return when(w.matches(value, inRangeNumber), left+" "+string(operator)+" "+right)
}

func magnitudeOf(plain string) string {
	whole, fraction, _ := strings.Cut(plain, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	return strconv.Itoa(len(digits)-len(fraction)+scaleBias) + strings.TrimRight(digits, "0")
}
