package sqlgen

import (
	"fmt"
	"regexp"
	"strconv"

	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// Both engines round the numbers in JSON to doubles, and neither tells the string "7" from the
// number 7 as it extracts it. So a statement first tags the item: a string or a name "a"
// becomes ":a", and any other scalar becomes a string such as "1.50:", "true:" or "null:".
// A value is then such a text, or the JSON of a map or a list, or NULL if it is missing.
const (
	taggedItem = "archive_item"
	jsonString = `"([^"\\]*(?:\\.[^"\\]*)*)"`
	taggedNull = "'null:'"
)

// The longest paths. The time that Athena takes to plan a statement multiplies with each step.
const (
	maxAthenaSteps = 6
	maxDuckDBSteps = 12
)

func (w *sqlWriter) tag(json string) string {
	return w.replaceAll(json, jsonString+`|([-+.\w]+)`, `"$2:$1"`)
}

// attribute is the SQL for a value in an item, and for what item_types says of it.
type attribute struct {
	value string
	types string // the part of item_types at the same path, as JSON
	// parentTypes is set for an element, whose parent may be a set of binaries.
	parentTypes string
}

func (w *sqlWriter) topLevel(names ...string) attribute {
	w.readsItem = true
	return w.member(attribute{value: taggedItem, types: "item_types"}, names...)
}

// keyColumn returns the column and the type of the key attribute with a name, or no column.
func (w *sqlWriter) keyColumn(name string) (column string, kind item.Type) {
	switch {
	case name == w.keys.Partition.Name && w.keys.Partition.Type != item.Absent:
		return "pk", w.keys.Partition.Type
	case name == w.keys.Sort.Name && w.keys.Sort.Type != item.Absent:
		return "sk", w.keys.Sort.Type
	}
	return "", item.Absent
}

// keyOrTopLevel reads a key from its column, since a row has its keys even if it has no image.
func (w *sqlWriter) keyOrTopLevel(name string) attribute {
	const noTypes = "CAST(NULL AS json)"
	switch column, kind := w.keyColumn(name); kind {
	case item.S:
		return attribute{value: "':' || " + column, types: noTypes}
	case item.N:
		return attribute{value: column + " || ':'", types: noTypes}
	case item.B:
		return attribute{value: "':' || " + column, types: `'"B"'`}
	default:
		return w.topLevel(name)
	}
}

// bind lets body use the attribute's value many times.
func (w *sqlWriter) bind(a attribute, body func(attribute) string) string {
	return w.let(a.value, func(value string) string {
		a.value = value
		return body(a)
	})
}

// typeTag is B, SS, NS or BS for a value of that type, and some other text for any other.
func (w *sqlWriter) typeTag(types string) string {
	return call("coalesce", w.jsonScalar(types, "'$'"), "''")
}

func (w *sqlWriter) isSet(a attribute) string { return w.typeTag(a.types) + " IN ('SS', 'NS', 'BS')" }

func (w *sqlWriter) hasType(a attribute, kind item.Type) string {
	binary := w.typeTag(a.types) + " = 'B'"
	if a.parentTypes != "" {
		binary = anyOf(binary, w.typeTag(a.parentTypes)+" = 'BS'")
	}
	switch kind {
	case item.S:
		return allOf(startsWith(a.value, ":"), "NOT "+binary)
	case item.B:
		return allOf(startsWith(a.value, ":"), binary)
	case item.N:
		return w.matches(a.value, `^[-0-9]`)
	case item.BOOL:
		return a.value + " IN ('true:', 'false:')"
	case item.NULL:
		return a.value + " = " + taggedNull
	case item.M:
		return startsWith(a.value, "{")
	case item.L:
		return allOf(startsWith(a.value, "["), "NOT "+w.isSet(a))
	default:
		return allOf(startsWith(a.value, "["), w.typeTag(a.types)+" = "+literal(kind.String()))
	}
}

// container is the JSON of a map, a list or a set, and NULL for any other value. With
// intoStrings, it is also the tagged JSON that a string holds.
func (w *sqlWriter) container(a attribute, intoStrings bool) attribute {
	a.value = w.let(a.value, func(value string) string {
		cases := []string{w.matches(value, `^[\[{]`), value}
		if intoStrings {
			text := "substr(" + value + ", 2)"
			cases = append(cases, w.matches(value, `^:\s*[\[{]`)+" AND "+w.isJSON(text), "ltrim("+w.tag(text)+
				", ' ' || chr(9) || chr(10) || chr(13))")
		}
		return when(cases...)
	})
	return a
}

// member steps from a container into a map, and with further names into the maps within it.
func (w *sqlWriter) member(parent attribute, names ...string) attribute {
	return attribute{
		value: w.jsonText(parent.value, w.namePath(":", names...)),
		types: call("json_extract", parent.types, w.namePath("", names...)),
	}
}

// element steps from a container into a list. A set has no positions.
func (w *sqlWriter) element(parent attribute, index int) attribute {
	return attribute{
		value: when("NOT "+w.isSet(parent), w.jsonText(parent.value, fmt.Sprintf("'$[%d]'", index))),
		types: call("json_extract", parent.types, w.namePath("", strconv.Itoa(index))),
	}
}

// position reads a name in a setting's path as a position in a list.
func position(name string) (index int, isPosition bool) {
	n, err := strconv.ParseUint(name, 10, 31)
	return int(n), err == nil && strconv.FormatUint(n, 10) == name
}

// child takes a step of a setting's path, where a number is both a name and a position.
func (w *sqlWriter) child(parent attribute, name string) attribute {
	index, isPosition := position(name)
	if !isPosition {
		return w.member(parent, name)
	}
	return attribute{
		value: w.bind(parent, func(parent attribute) string {
			return call("coalesce", w.member(parent, name).value, w.element(parent, index).value)
		}),
		types: call("json_extract", parent.types, w.namePath("", name)),
	}
}

// eachElement makes an array of what body gives for each element of a container that is a list or a set.
func (w *sqlWriter) eachElement(parent attribute, body func(attribute) string) string {
	return w.bind(parent, func(parent attribute) string {
		return w.jsonElements(parent.value, parent.types+" IS NOT NULL AND NOT "+w.isSet(parent),
			func(element, path string) string {
				types := call("json_extract", parent.types, path)
				return body(attribute{value: element, types: types, parentTypes: parent.types})
			})
	})
}

func (w *sqlWriter) anyElement(parent attribute, test func(attribute) string) string {
	return call("contains", w.eachElement(parent, test), "true")
}

// anyAt is true if a value that the steps lead to passes a test, and otherwise false or NULL.
//
// Each [*] makes one flat array of all the elements so far. Lambdas within lambdas would be
// simpler, but the time that Athena takes to plan them multiplies with each level.
func (w *sqlWriter) anyAt(a attribute, steps query.Path, test func(attribute) string) string {
	runs := splitAtAnyElement(steps)
	last := len(runs) - 1
	if last == 0 {
		return w.bind(w.follow(a, steps), test)
	}
	elementsAt := func(a attribute, run query.Path) string {
		return w.eachElement(w.container(w.follow(a, run), true), w.pack)
	}
	elements := elementsAt(a, runs[0])
	for _, run := range runs[1:last] {
		elements = call("flatten", w.transform(elements, func(packed string) string {
			return elementsAt(unpack(packed), run)
		}))
	}
	verdicts := w.transform(elements, func(packed string) string {
		return w.bind(w.follow(unpack(packed), runs[last]), test)
	})
	return call("contains", verdicts, "true")
}

func splitAtAnyElement(steps query.Path) []query.Path {
	runs := []query.Path{nil}
	for _, step := range steps {
		if step.Kind == query.AnyElement {
			runs = append(runs, nil)
		} else {
			runs[len(runs)-1] = append(runs[len(runs)-1], step)
		}
	}
	return runs
}

// follow takes steps by name and by position.
func (w *sqlWriter) follow(a attribute, steps query.Path) attribute {
	for _, step := range steps {
		switch {
		case step.Kind == query.ByName:
			a = w.member(w.container(a, true), step.Name)
		case step.Name != "":
			a = w.child(w.container(a, true), step.Name)
		default:
			a = w.element(w.container(a, true), step.Index)
		}
	}
	return a
}

// pack makes one array of an element's three parts, which unpack reads.
func (w *sqlWriter) pack(element attribute) string {
	asText := func(json string) string {
		return w.choose("json_format(json_extract("+json+", '$'))", "CAST("+json+" AS varchar)")
	}
	return "ARRAY[" + element.value + ", " + asText(element.types) + ", " + asText(element.parentTypes) + "]"
}

func unpack(packed string) attribute {
	return attribute{value: packed + "[1]", types: packed + "[2]", parentTypes: packed + "[3]"}
}

// checkSteps refuses a path that is too long.
func (w *sqlWriter) checkSteps(path fmt.Stringer, steps int) {
	switch {
	case steps > maxDuckDBSteps:
		w.refuse(fmt.Sprintf("the path %q has more than the %d steps that SQL can follow: "+
			"shorten it, or use find without --sql", path, maxDuckDBSteps))
	case steps > maxAthenaSteps && !w.duckDB:
		w.refuse(fmt.Sprintf("the path %q has more than the %d steps that Athena can plan in good time: "+
			"shorten it, or use --dialect duckdb, or find without --sql", path, maxAthenaSteps))
	}
}

// namePattern matches a name as excluded_attributes writes it.
func namePattern(name string) string { return regexp.QuoteMeta(item.NewPath(name).String()) }

// stepPatterns returns, for each step, a pattern for the names in an excluded path that the step may pick.
func stepPatterns(path query.Path) []string {
	patterns := make([]string, len(path))
	for i, step := range path {
		switch step.Kind {
		case query.ByName:
			patterns[i] = namePattern(step.Name)
		case query.ByIndex:
			patterns[i] = `(\*|\+?0*` + strconv.Itoa(step.Index) + `)`
		case query.AnyElement:
			patterns[i] = `(\*|[-+]?[0-9]+)`
		}
	}
	return patterns
}

// settingPatterns is stepPatterns for a path as settings write it.
func settingPatterns(path item.Path) []string {
	names := path.Names()
	patterns := make([]string, len(names))
	for i, name := range names {
		patterns[i] = namePattern(name)
		if _, isPosition := position(name); i > 0 && isPosition {
			patterns[i] = `(\*|` + name + `)`
		}
		if path.SpreadsAt(i) {
			patterns[i] = `(\*|0|[1-9][0-9]*)`
		}
	}
	return patterns
}

// anyName matches one name of an excluded path.
const anyName = `([^.\\]|\\.)+`

// wasExcluded is true if the steps lead to or into a path that was removed from the row, and otherwise false.
func (w *sqlWriter) wasExcluded(steps []string) string {
	rest := ""
	for i := len(steps) - 1; i > 0; i-- {
		rest = `(\.` + steps[i] + rest + `)?`
	}
	matching := w.transform("excluded_attributes", func(path string) string {
		return w.matches(path, `(?s)^`+steps[0]+rest+`\z`)
	})
	return "coalesce(contains(" + matching + ", true), false)"
}
