package sqlgen

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ttlarchive/internal/catalog"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// TypedView is a view of one kind of item, whose typed columns are computed from item.
type TypedView struct {
	Name     string
	Selector *query.Selector
	Columns  format.Columns
	// Each, if set, is the path of a list or a set. The view has a row for each of its elements,
	// and a column whose path goes on from it with a * shows that element.
	Each *item.Path
}

var viewName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

// SQL returns the statements that create the view. An error names what SQL cannot say.
func (v *TypedView) SQL(target Target) (string, error) {
	switch {
	case !viewName.MatchString(v.Name) || len(v.Name) > 255:
		return "", fmt.Errorf("%q is no name for a view: start with a letter from a to z, "+
			"and go on with such letters, digits and underscores", v.Name)
	case target.Names.Reserves(v.Name):
		return "", fmt.Errorf("the name %s is taken by the archive itself, or kept for another in its database: "+
			"choose another, such as orders", v.Name)
	}
	w := &viewWriter{sqlWriter: target.writer()}
	columns := []string{"dt, pk, sk, reason, deleted_at, expires_at, event_id"}
	if v.Each != nil {
		if err := w.unnest(*v.Each); err != nil {
			return "", err
		}
		columns = append(columns, "archive_ordinal - 1 AS archive_index")
	}
	for _, column := range v.Columns {
		columns = append(columns, w.viewColumn(column)+" AS "+catalog.Identifier(column.Name))
	}
	columns = append(columns, "item")
	with, from := w.chain(w.source(target.qualify(target.Names.View()), v.Selector))
	if w.refusal != nil {
		return "", w.refusal
	}
	sql := fmt.Sprintf("CREATE OR REPLACE VIEW %s AS\n%sSELECT %s\nFROM %s;",
		target.qualify(catalog.Identifier(v.Name)), with, strings.Join(columns, ",\n  "), from)
	if w.needsMacros {
		sql = duckDBMacros + sql
	}
	return sql, nil
}

// viewWriter builds the columns of a view, and the stages that they read from.
type viewWriter struct {
	*sqlWriter
	stages []stage
	// quoted is the attributes whose numbers DuckDB must read as text.
	quoted []string
	// extracted is the columns of the last stage: values that a cast uses more than once.
	extracted []string

	elementPath  []string // the path of the view's elements, with its *, or nil
	opensElement bool     // whether a column reads a member of the element
}

// stage is a query in the WITH clause, which adds columns to the one before.
type stage struct {
	name    string
	columns []string
	join    string
}

// chain returns the WITH clause of the stages, and what to select from. There is none without a stage.
func (w *viewWriter) chain(source string) (with, from string) {
	stages := w.stages
	if w.quoted != nil {
		// DuckDB would round a number as it parses it. No string can hold this pattern, since its quotes are escaped.
		pattern := `("(?:` + strings.Join(w.quoted, "|") + `)":)(-?\d[^,}]*)`
		quote := w.replaceAll("item", pattern, `$1"$2"`) + " AS archive_quoted"
		stages = slices.Insert(stages, 0, stage{name: "numbers_as_text", columns: []string{quote}})
	}
	if w.opensElement {
		members := w.container(attribute{value: "archive_element"}, true).value + " AS archive_members"
		stages = append(stages, stage{name: "opened", columns: []string{members}})
	}
	if w.extracted != nil {
		stages = append(stages, stage{name: "extracted", columns: w.extracted})
	}
	if stages == nil {
		return "", source
	}
	from = strings.ReplaceAll(source, "\n", "\n  ")
	var queries []string
	for _, s := range stages {
		columns := strings.Join(append([]string{"*"}, s.columns...), ",\n    ")
		queries = append(queries, s.name+" AS (\n  SELECT "+columns+"\n  FROM "+from+s.join+"\n)")
		from = s.name
	}
	return "WITH " + strings.Join(queries, ", ") + "\n", from
}

// unnest adds the stages that make a row of each element at a path.
func (w *viewWriter) unnest(path item.Path) error {
	names := path.Names()
	if len(names) > 1 && names[len(names)-1] == everyElement {
		names = names[:len(names)-1]
	}
	if slices.Contains(names[1:], everyElement) {
		return errors.New("--each takes the path of one list, and this one has a * within it: " +
			"name the outer list, and give the inner one a column of the type array<string>")
	}
	w.checkSteps(path, len(names))
	w.elementPath = append(slices.Clip(names), everyElement)
	list := w.topLevel(names[0])
	for _, name := range names[1:] {
		list = w.child(w.container(list, true), name)
	}
	w.stages = append(w.stages, stage{name: "lists", columns: []string{
		w.container(list, true).value + " AS archive_list",
		list.types + " AS archive_list_types",
	}})
	elements := w.jsonTexts("archive_list")
	if w.duckDB {
		w.stages = append(w.stages, stage{name: "elements", columns: []string{
			call("unnest", elements) + " AS archive_element",
			call("generate_subscripts", elements, "1") + " AS archive_ordinal",
		}})
		return nil
	}
	join := "\n  CROSS JOIN UNNEST(" + elements + ") WITH ORDINALITY AS element (archive_element, archive_ordinal)"
	w.stages = append(w.stages, stage{name: "elements", join: join})
	return nil
}

var plainAttribute = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// viewColumn writes the shortest form that is exact for every item.
func (w *viewWriter) viewColumn(column format.Column) string {
	if readings := column.Path.Readings(); len(readings) > 1 { // an attribute with that very name comes first
		spelled, literal := column, column
		spelled.Path = readings[0]
		literal.Path = readings[1]
		return call("coalesce", w.viewColumn(literal), w.viewColumn(spelled))
	}
	names := column.Path.Names()
	depth := len(w.elementPath)
	switch {
	case depth > 0 && len(names) >= depth && slices.Equal(names[:depth], w.elementPath):
		return w.elementColumn(column, names[depth:])
	case len(names) == 1 && plainAttribute.MatchString(names[0]) && column.Type.Kind != format.Strings:
		return w.plainColumn(column, names[0])
	}
	w.checkColumn(column, names[1:])
	return w.cell(w.topLevel(names[0]), names[1:], column.Type)
}

// elementColumn reads what the names lead to from the row's element.
func (w *viewWriter) elementColumn(column format.Column, names []string) string {
	w.checkColumn(column, names)
	if len(names) == 0 {
		return w.cast("archive_element", column.Type)
	}
	w.opensElement = true
	element := attribute{
		value: "archive_members",
		types: call("json_extract", "archive_list_types", w.pathToElement("archive_ordinal")),
	}
	if len(names) == 1 && names[0] != everyElement {
		return w.cast(w.extract(column, w.child(element, names[0]).value), column.Type)
	}
	return w.cellWithin(element, names, column.Type)
}

// extract gives a column's value a name in the last stage.
func (w *viewWriter) extract(column format.Column, value string) (name string) {
	name = fmt.Sprintf("archive_%s_%d", column.Name, len(w.extracted)+1) // a path may have two readings
	w.extracted = append(w.extracted, value+" AS "+name)
	return name
}

// plainColumn reads a top-level scalar with the engine's own JSON functions. A deeper path
// needs the long form, because any of its steps may go into a string that holds JSON.
func (w *viewWriter) plainColumn(column format.Column, name string) string {
	path := literal("$." + name)
	json := call("json_extract", "item", path)
	json = w.choose(call("json_format", json), "CAST("+json+" AS varchar)")
	if column.Type.Kind == format.Boolean {
		return "CASE " + json + " WHEN 'true' THEN true WHEN 'false' THEN false END"
	}
	isNumber := w.choose(w.matches(json, `^[-0-9]`),
		call("json_type", "item", path)+" IN ('BIGINT', 'UBIGINT', 'DOUBLE')")
	if column.Type.Kind == format.Double {
		return when(isNumber, "CAST("+w.jsonScalar("item", path)+" AS double)")
	}
	text := w.scalarAsWritten(name)
	switch column.Type.Kind {
	case format.String:
		return text
	case format.Timestamp:
		tagged := when(isNumber, text+" || ':'", startsWith(json, `"`), "':' || "+text)
		return w.castTime(w.extract(column, tagged))
	default:
		return w.exactNumber(w.extract(column, when(isNumber, text)), column.Type)
	}
}

// scalarAsWritten is the text of a top-level string, number or Boolean, and NULL for any other value.
func (w *viewWriter) scalarAsWritten(name string) string {
	path := literal("$." + name)
	if !w.duckDB {
		return w.jsonScalar("item", path)
	}
	if !slices.Contains(w.quoted, name) {
		w.quoted = append(w.quoted, name)
	}
	return w.jsonScalar(call("json_value", "archive_quoted", path), "'$'")
}
