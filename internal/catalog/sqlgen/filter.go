package sqlgen

import (
	"slices"
	"strconv"
	"strings"

	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// pathTest is a leaf of a filter: it holds if any value at the path passes.
type pathTest struct {
	path   query.Path
	passes func(attribute) string
	// onKey, if set, is the same test on a column of strings, in a form by which engines skip files.
	onKey func(column string) string

	acceptsNull bool // which an excluded element of a list leaves in its place
	// A test of members is unknown if one was excluded: always for all of them, and for one unless it passes.
	readsOneMember, readsAllMembers bool
}

// leaf follows Candidate.anyAt in package query. See condition for negated.
func (w *sqlWriter) leaf(test pathTest, negated bool) string {
	w.checkSteps(test.path, len(test.path))
	steps := stepPatterns(test.path)
	withMembers := append(slices.Clip(steps), anyName)
	column, kind := w.keyColumn(test.path[0].Name)

	var holds string
	if kind == item.S && len(test.path) == 1 && test.onKey != nil {
		holds = test.onKey(column)
	} else {
		holds = w.anyAt(w.keyOrTopLevel(test.path[0].Name), test.path[1:], func(a attribute) string {
			if !test.acceptsNull {
				return test.passes(a)
			}
			return allOf(test.passes(a), anyOf(a.value+" <> "+taggedNull, "NOT "+w.wasExcluded(steps)))
		})
	}
	switch {
	case !negated && test.readsAllMembers:
		return allOf(holds, "NOT "+w.wasExcluded(withMembers))
	case !negated:
		return holds
	case column != "":
		return call("coalesce", anyOf(holds, column+" IS NULL AND item IS NULL"), "false")
	case test.readsOneMember || test.readsAllMembers:
		steps = withMembers
	}
	return anyOf(call("coalesce", holds, "false"), "item IS NULL", w.wasExcluded(steps))
}

// comparisons tests one operand, and holds if any of the comparisons does. A function comes alone.
func (w *sqlWriter) comparisons(choices []query.Comparison) pathTest {
	first := choices[0]
	operand := first.Operand
	if first.Operator == query.StartsWith {
		return w.beginsWith(operand.Path, first.Constant.Text)
	}
	if first.Operator == query.Includes {
		return w.contains(operand.Path, first.Constant)
	}
	test := w.operandTest(operand, func(compare comparer) string {
		var tests []string
		for _, choice := range choices {
			tests = append(tests, compare(choice.Operator, choice.Constant))
		}
		return anyOf(tests...)
	})
	test.acceptsNull = slices.ContainsFunc(choices, func(c query.Comparison) bool {
		return c.Constant.Type == item.NULL
	})
	return test
}

func (w *sqlWriter) between(between query.Between) pathTest {
	return w.operandTest(between.Operand, func(compare comparer) string {
		return allOf(compare(query.GreaterOrEqual, between.Low), compare(query.LessOrEqual, between.High))
	})
}

// comparer compares one value with a constant.
type comparer func(query.Operator, query.Constant) string

func (w *sqlWriter) operandTest(operand query.Operand, test func(comparer) string) pathTest {
	if operand.Size {
		return pathTest{path: operand.Path, readsAllMembers: true, passes: func(a attribute) string {
			return w.let(w.size(a), func(size string) string { return test(w.sizeComparer(size)) })
		}}
	}
	return pathTest{
		path:   operand.Path,
		passes: func(a attribute) string { return test(w.valueComparer(a)) },
		onKey:  func(column string) string { return test(w.keyComparer(column)) },
	}
}

func (w *sqlWriter) valueComparer(a attribute) comparer {
	return func(operator query.Operator, constant query.Constant) string {
		compared := a.value + " " + string(operator) + " "
		switch constant.Type {
		case item.N:
			return w.compareNumber(a.value, operator, constant.Text)
		case item.S:
			return allOf(compared+w.text(":"+constant.Text), w.hasType(a, item.S))
		case item.BOOL, item.NULL:
			return allOf(compared+w.text(constant.Text+":"), w.hasType(a, constant.Type))
		default:
			return w.refuse("SQL cannot compare a whole list, map or set as DynamoDB does" + refusalAdvice)
		}
	}
}

func (w *sqlWriter) keyComparer(column string) comparer {
	return func(operator query.Operator, constant query.Constant) string {
		if constant.Type != item.S {
			return "false"
		}
		return column + " " + string(operator) + " " + w.text(constant.Text)
	}
}

func (w *sqlWriter) sizeComparer(size string) comparer {
	return func(operator query.Operator, constant query.Constant) string {
		if constant.Type != item.N {
			return "false"
		}
		if _, err := strconv.ParseInt(constant.Text, 10, 32); err == nil {
			return size + " " + string(operator) + " " + constant.Text
		}
		return w.compareNumber("(CAST("+size+" AS varchar) || ':')", operator, constant.Text)
	}
}

// size is NULL for a value that has none. The tag of a string takes one character.
func (w *sqlWriter) size(a attribute) string {
	return when(
		w.hasType(a, item.B), "CAST(floor((length(rtrim("+a.value+", '=')) - 1) * 0.75) AS bigint)",
		startsWith(a.value, ":"), w.utf16Length(a.value)+" - 1",
		w.matches(a.value, `^[\[{]`), w.jsonSize(a.value))
}

func (w *sqlWriter) beginsWith(path query.Path, prefix string) pathTest {
	return pathTest{
		path: path,
		passes: func(a attribute) string {
			return allOf(call("starts_with", a.value, w.text(":"+prefix)), w.hasType(a, item.S))
		},
		onKey: func(column string) string { return w.prefixRange(column, prefix) },
	}
}

func (w *sqlWriter) contains(path query.Path, part query.Constant) pathTest {
	passes := func(a attribute) string {
		cases := []string{startsWith(a.value, "["), w.anyElement(a, func(element attribute) string {
			return w.valueComparer(element)(query.Equal, part)
		})}
		if part.Type == item.S {
			cases = append(cases, w.hasType(a, item.S),
				"strpos(substr("+a.value+", 2), "+w.text(part.Text)+") > 0")
		}
		return when(cases...)
	}
	return pathTest{path: path, passes: passes, readsOneMember: true, readsAllMembers: part.Type == item.NULL}
}

func exists(test query.Exists) pathTest {
	return pathTest{path: test.Path, acceptsNull: true, passes: func(a attribute) string {
		return a.value + " IS NOT NULL"
	}}
}

func (w *sqlWriter) typeTest(test query.HasType) pathTest {
	return pathTest{path: test.Path, acceptsNull: test.Type == item.NULL, passes: func(a attribute) string {
		return w.hasType(a, test.Type)
	}}
}

// sameOperand returns the choices if all compare one operand, as those of IN do. One walk then serves them all.
func sameOperand(choices query.Or) []query.Comparison {
	var all []query.Comparison
	for _, choice := range choices {
		comparison, isComparison := choice.(query.Comparison)
		if !isComparison || comparison.Operator.IsFunction() {
			return nil
		}
		all = append(all, comparison)
		first := all[0].Operand
		if comparison.Operand.Size != first.Size || !slices.Equal(comparison.Operand.Path, first.Path) {
			return nil
		}
	}
	return all
}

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
