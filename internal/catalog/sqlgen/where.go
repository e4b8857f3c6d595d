package sqlgen

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// refusalAdvice ends the refusal of a selector.
const refusalAdvice = ": run find without --sql, or pipe its --json into find --keys - --sql to select those keys"

// source returns a FROM clause, with its WHERE, for the selected rows of a view. It applies no
// function to dt or pk, so that engines can skip files by them. Call it after writing
// the statement's other expressions, since it adds taggedItem only if one needs it.
func (w *sqlWriter) source(view string, selector *query.Selector) string {
	var all []string
	if selector.Days.From != nil {
		all = append(all, "dt >= "+literal(selector.Days.From.String()))
	}
	if selector.Days.To != nil {
		all = append(all, "dt <= "+literal(selector.Days.To.String()))
	}
	all = append(all, w.conjuncts(selector.Tree())...)
	if w.readsItem {
		view = "(SELECT *, " + w.tag("item") + " AS " + taggedItem + " FROM " + view + ") tagged"
	}
	if all == nil {
		return view
	}
	return view + "\nWHERE " + strings.Join(all, "\n  AND ")
}

// conjuncts returns the conditions that must all hold, one for each line of the WHERE clause.
func (w *sqlWriter) conjuncts(tree query.And) []string {
	var all []string
	for _, condition := range tree {
		switch c := condition.(type) {
		case query.And:
			all = append(all, w.conjuncts(c)...)
		case query.Term:
			all = append(all, w.term(c)...)
		case query.Period:
			all = append(all, w.period(c)...)
		case query.Reasons:
			all = append(all, inList("reason", mapped(c, func(r format.Reason) string { return literal(string(r)) })))
		default:
			all = append(all, w.condition(c, false))
		}
	}
	return all
}

// condition writes a filter. The result is true exactly where query's verdict is Yes.
//
// Under an odd number of NOTs, negated is set. The result is then false exactly where the
// verdict is No, so that the NOT leaves out the rows whose verdict is Unknown.
func (w *sqlWriter) condition(condition query.Condition, negated bool) string {
	part := func(c query.Condition) string { return w.condition(c, negated) }
	switch c := condition.(type) {
	case query.And:
		return allOf(mapped(c, part)...)
	case query.Or:
		if choices := sameOperand(c); choices != nil {
			return w.leaf(w.comparisons(choices), negated)
		}
		return anyOf(mapped(c, part)...)
	case query.Not:
		return "NOT coalesce(" + w.condition(c.Condition, !negated) + ", false)"
	case query.Comparison:
		return w.leaf(w.comparisons([]query.Comparison{c}), negated)
	case query.Pair:
		return w.refuse("SQL cannot compare two attributes as DynamoDB does. If one is meant as a string, " +
			"put it in 'single quotes'. If not" + refusalAdvice)
	case query.Between:
		return w.leaf(w.between(c), negated)
	case query.Exists:
		return w.leaf(exists(c), negated)
	case query.HasType:
		return w.leaf(w.typeTest(c), negated)
	case *query.Mentions:
		return w.refuse("SQL cannot search every depth of an item as --mentions does" + refusalAdvice)
	}
	return w.refuse("SQL cannot say a part of this selection" + refusalAdvice)
}

func mapped[Value comparable](values []Value, write func(Value) string) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = write(value)
	}
	return texts
}

func (w *sqlWriter) period(period query.Period) []string {
	timestamp := func(t item.Time) string {
		text := time.UnixMilli(int64(t)).UTC().Format("2006-01-02 15:04:05.000")
		return w.choose("TIMESTAMP '"+text+"'", "TIMESTAMPTZ '"+text+"+00'")
	}
	var ends []string
	if period.From != item.NoTime {
		ends = append(ends, rowTime+" >= "+timestamp(period.From))
	}
	if period.To != item.NoTime {
		ends = append(ends, rowTime+" <= "+timestamp(period.To))
	}
	if ends == nil {
		return []string{rowTime + " IS NOT NULL"}
	}
	return ends
}

// term returns conditions that must all hold.
func (w *sqlWriter) term(term query.Term) []string {
	anyValue := func(test func(value string) string) []string {
		return []string{anyOf(mapped(term.Values, test)...)}
	}
	switch term.Field.Of {
	case query.OfKey:
		return w.keyConditions(term.Keys)
	case query.OfSortKey:
		return []string{inList("sk", mapped(term.Values, func(value string) string {
			return w.keyValue(w.keys.Sort.Type, value)
		}))}
	case query.OfKeyPrefix:
		return anyValue(func(prefix string) string { return w.prefixRange("pk", prefix) })
	case query.OfSortKeyPrefix:
		return anyValue(func(prefix string) string { return w.prefixRange("sk", prefix) })
	case query.OfAttribute:
		return anyValue(func(value string) string {
			var tests []string
			for path := range term.Field.Paths() {
				tests = append(tests, w.attributeIs(path, value))
			}
			return anyOf(tests...)
		})
	case query.OfAnywhere:
		return []string{w.refuse("SQL cannot search every depth of an item as --anywhere does" + refusalAdvice)}
	default:
		return []string{w.refuse("SQL cannot say a part of this selection" + refusalAdvice)}
	}
}

func (w *sqlWriter) keyConditions(keys []query.Key) []string {
	var partitions, whole, pairs []string
	for _, key := range keys {
		pk := w.keyValue(w.keys.Partition.Type, key.PK)
		partitions = append(partitions, pk)
		if key.SK == nil {
			whole = append(whole, pk)
		} else {
			pairs = append(pairs, "("+pk+", "+w.keyValue(w.keys.Sort.Type, *key.SK)+")")
		}
	}
	all := []string{inList("pk", partitions)}
	if pairs == nil {
		return all
	}
	pairMatches := inList("(pk, sk)", pairs)
	if w.duckDB { // it takes two rows for equal if both have a null in the same place
		pairMatches = "sk IS NOT NULL AND " + pairMatches
	}
	if whole == nil {
		return append(all, pairMatches)
	}
	return append(all, anyOf(inList("pk", whole), pairMatches))
}

func inList(column string, values []string) string {
	if len(values) == 0 {
		return "false"
	}
	return column + " IN (" + strings.Join(slices.Compact(slices.Sorted(slices.Values(values))), ", ") + ")"
}

// keyValue formats a value as the column of a key of that type holds it.
func (w *sqlWriter) keyValue(kind item.Type, value string) string {
	if kind == item.N {
		value = cmp.Or(item.NewLiteral(value).Number, value)
	}
	return w.exactText(value)
}

// prefixRange tests for a prefix by the range of texts that have it.
func (w *sqlWriter) prefixRange(column, prefix string) string {
	from := column + " >= " + w.text(prefix)
	runes := []rune(strings.TrimRight(prefix, string(unicode.MaxRune)))
	if len(runes) == 0 {
		return from
	}
	last := len(runes) - 1
	runes[last]++
	for !utf8.ValidRune(runes[last]) { // a surrogate
		runes[last]++
	}
	return allOf(from, column+" < "+w.text(string(runes)))
}

// anyFrom follows a path from one of its steps on, as item.Value.Each does, and tests each value that it reaches.
func (w *sqlWriter) anyFrom(a attribute, path item.Path, next int, test func(attribute) string) string {
	names := path.Names()
	if next == len(names) {
		return w.bind(a, test)
	}
	rest := func(a attribute) string { return w.anyFrom(a, path, next+1, test) }
	parent := w.container(a, false)
	if !path.SpreadsAt(next) {
		return rest(w.child(parent, names[next]))
	}
	return w.bind(parent, func(parent attribute) string {
		return anyOf(w.anyElement(parent, rest), rest(w.member(parent, names[next])))
	})
}

// attributeIs tests the attribute at a path as find --where does. A set matches if any member does.
func (w *sqlWriter) attributeIs(path item.Path, value string) string {
	names := path.Names()
	if column, kind := w.keyColumn(names[0]); column != "" && len(names) == 1 {
		return column + " = " + w.keyValue(kind, value)
	}
	// The names before the first position take one step together.
	leading := 1
	for ; leading < len(names); leading++ {
		if _, isPosition := position(names[leading]); isPosition || path.SpreadsAt(leading) {
			break
		}
	}
	w.checkSteps(path, 1+len(names)-leading)
	wanted := item.NewLiteral(value)
	equals := func(scalar string) string {
		tests := []string{scalar + " = " + w.exactText(":"+wanted.Text)}
		switch {
		case wanted.Number != "":
			tests = append(tests, w.compareNumber(scalar, query.Equal, wanted.Number))
		case wanted.Text == "true" || wanted.Text == "false":
			tests = append(tests, scalar+" = "+literal(wanted.Text+":"))
		case wanted.Text == "null":
			tests = append(tests, allOf(scalar+" = "+taggedNull, "NOT "+w.wasExcluded(settingPatterns(path))))
		}
		return anyOf(tests...)
	}
	return w.anyFrom(w.topLevel(names[:leading]...), path, leading, func(a attribute) string {
		scalars := when(startsWith(a.value, "[")+" AND "+w.isSet(a), w.jsonTexts(a.value), "ARRAY["+a.value+"]")
		return call("contains", w.transform(scalars, equals), "true")
	})
}
