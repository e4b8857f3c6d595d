package sqlgen

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"ttlarchive/internal/catalog"
	"ttlarchive/internal/format"
)

// sqlWriter builds the expressions of one statement, in either engine's dialect.
type sqlWriter struct {
	duckDB bool // or else Athena
	keys   format.Keys

	variables   int   // of lambdas, so far
	readsItem   bool  // whether an expression needs taggedItem
	needsMacros bool  // whether one needs duckDBMacros
	refusal     error // the first thing that SQL cannot say
}

func (w *sqlWriter) refuse(message string) string {
	if w.refusal == nil {
		w.refusal = errors.New(message)
	}
	return "false"
}

func (w *sqlWriter) choose(athena, duckDB string) string {
	if w.duckDB {
		return duckDB
	}
	return athena
}

func literal(text string) string { return catalog.Literal(text) }

func startsWith(text, prefix string) string { return call("starts_with", text, literal(prefix)) }

func call(function string, args ...string) string {
	return function + "(" + strings.Join(args, ", ") + ")"
}

// when takes conditions and their results in turn, and then perhaps a result for all other cases.
// Unlike AND, it keeps an engine from computing a result where that would be an error.
func when(parts ...string) string {
	words := []string{"CASE"}
	for ; len(parts) > 1; parts = parts[2:] {
		words = append(words, "WHEN", parts[0], "THEN", parts[1])
	}
	if len(parts) == 1 {
		words = append(words, "ELSE", parts[0])
	}
	return strings.Join(words, " ") + " END"
}

func allOf(conditions ...string) string { return joined(conditions, " AND ", "true") }
func anyOf(conditions ...string) string { return joined(conditions, " OR ", "false") }

func joined(conditions []string, operator, ifNone string) string {
	switch len(conditions) {
	case 0:
		return ifNone
	case 1:
		return conditions[0]
	}
	return "(" + strings.Join(conditions, operator) + ")"
}

// text is literal, with escapes for whatever a terminal would not show as itself.
func (w *sqlWriter) text(text string) string {
	if !utf8.ValidString(text) {
		return w.refuse("SQL cannot hold a prefix or a filter that is not UTF-8: correct it, or use find without --sql")
	}
	if !strings.ContainsFunc(text, isUnprintable) {
		return literal(text)
	}
	if w.duckDB {
		return duckDBEscaped(text)
	}
	var escaped []byte
	for _, r := range text {
		if unicode.IsPrint(r) && r != '\\' {
			escaped = utf8.AppendRune(escaped, r)
		} else {
			escaped = fmt.Appendf(escaped, `\+%06X`, r)
		}
	}
	return "U&" + literal(string(escaped))
}

func isUnprintable(r rune) bool { return !unicode.IsPrint(r) }

// duckDBEscaped uses chr, because DuckDB has no Unicode escapes.
func duckDBEscaped(text string) string {
	var parts []string
	for {
		at := strings.IndexFunc(text, isUnprintable)
		if at < 0 {
			return call("concat", append(parts, literal(text))...)
		}
		r, size := utf8.DecodeRuneInString(text[at:])
		parts = append(parts, literal(text[:at]), fmt.Sprintf("chr(%d)", r))
		text = text[at+size:]
	}
}

// exactText is text for a test of equality, which bytes that are not UTF-8 simply fail.
func (w *sqlWriter) exactText(text string) string {
	if !utf8.ValidString(text) {
		return "CAST(NULL AS varchar)"
	}
	return w.text(text)
}

func (w *sqlWriter) matches(text, pattern string) string {
	return call(w.choose("regexp_like", "regexp_matches"), text, w.text(pattern))
}

var groupReference = regexp.MustCompile(`\$([0-9])`)

// replaceAll replaces each match. The replacement names a group as $1.
func (w *sqlWriter) replaceAll(text, pattern, replacement string) string {
	if w.duckDB {
		replacement = groupReference.ReplaceAllString(replacement, `\$1`)
		return call("regexp_replace", text, literal(pattern), literal(replacement), "'g'")
	}
	return call("regexp_replace", text, literal(pattern), literal(replacement))
}

func (w *sqlWriter) variable() string {
	w.variables++
	return "v" + strconv.Itoa(w.variables)
}

func (w *sqlWriter) lambda(body func(variable string) string) string {
	variable := w.variable()
	return w.choose(variable+" -> ", "lambda "+variable+": ") + body(variable)
}

func (w *sqlWriter) transform(array string, body func(element string) string) string {
	return call(w.choose("transform", "list_transform"), array, w.lambda(body))
}

func (w *sqlWriter) filter(array string, body func(element string) string) string {
	return call(w.choose("filter", "list_filter"), array, w.lambda(body))
}

var plainName = regexp.MustCompile(`^\w+(\[1\])?$`)

// let gives an expression a name, so that body can use it many times without repeating it.
func (w *sqlWriter) let(expression string, body func(name string) string) string {
	if plainName.MatchString(expression) {
		return body(expression)
	}
	return w.transform("ARRAY["+expression+"]", body) + "[1]"
}

var (
	jsonPathEscaper    = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	jsonPointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")
)

// namePath is the JSON path through members of objects, with a prefix before each name.
func (w *sqlWriter) namePath(prefix string, names ...string) string {
	var path strings.Builder
	path.WriteString(w.choose("$", ""))
	for _, name := range names {
		name = prefix + name
		path.WriteString(w.choose(`["`+jsonPathEscaper.Replace(name)+`"]`, "/"+jsonPointerEscaper.Replace(name)))
	}
	return w.text(path.String())
}

// jsonScalar reads a JSON string. For anything else, its result depends on the engine.
func (w *sqlWriter) jsonScalar(json, path string) string {
	return call(w.choose("json_extract_scalar", "json_extract_string"), json, path)
}

// jsonText reads a JSON string as its text, and an object or an array as JSON.
func (w *sqlWriter) jsonText(json, path string) string {
	if w.duckDB {
		return w.jsonScalar(json, path)
	}
	return w.let(json, func(json string) string {
		return call("coalesce", w.jsonScalar(json, path), call("json_format", call("json_extract", json, path)))
	})
}

// isJSON reports whether text is JSON by the standard. DuckDB alone would also take NaN and a last comma.
func (w *sqlWriter) isJSON(text string) string {
	if !w.duckDB {
		return "try(json_parse(" + text + ")) IS NOT NULL"
	}
	outsideStrings := w.replaceAll(text, jsonString, `""`)
	return "json_valid(" + text + ") AND NOT " + w.matches(outsideStrings, `(?i),\s*[\]}]|nan|inf`)
}

// jsonSize counts the members of an object or an array.
func (w *sqlWriter) jsonSize(json string) string {
	return w.choose(call("json_size", json, "'$'"),
		call("greatest", call("json_array_length", json), call("len", call("json_keys", json))))
}

// utf16Length counts twice each character that takes two code units.
func (w *sqlWriter) utf16Length(text string) string {
	return call("length", w.replaceAll(text, `[\x{10000}-\x{10FFFF}]`, ".."))
}

// jsonElements makes an array of what body gives for each element of a JSON array, which it gets as jsonText does.
// Where needsPath is false, the path to the element may be null. The array may end with the result for a null.
func (w *sqlWriter) jsonElements(json, needsPath string, body func(element, path string) string) string {
	element := w.variable()
	ordinal := w.variable()
	if w.duckDB {
		return call("list_transform", w.jsonScalar(json, "'$[*]'"),
			"lambda "+element+", "+ordinal+": "+body(element, w.pathToElement(ordinal)))
	}
	// Athena refuses a sequence of over 10,000, so it counts only where it must.
	positions := call("sequence", "1", when(needsPath, call("greatest", w.jsonSize(json), "1"), "1"))
	path := w.pathToElement(ordinal)
	return call("zip_with", w.jsonTexts(json), positions, "("+element+", "+ordinal+") -> "+body(element, path))
}

// pathToElement is the JSON path to an element, or to its entry in item_types. The ordinal counts from 1.
func (w *sqlWriter) pathToElement(ordinal string) string {
	return w.choose("CAST('$[' || CAST("+ordinal+" - 1 AS varchar) || ']' AS varchar)", "'/' || ("+ordinal+" - 1)")
}

// jsonTexts makes an array of the elements of a JSON array, as jsonText gives them.
func (w *sqlWriter) jsonTexts(json string) string {
	if w.duckDB {
		return w.jsonScalar(json, "'$[*]'")
	}
	return w.transform("try_cast(json_extract("+json+", '$') AS array(json))", func(element string) string {
		return w.jsonText(element, "'$'")
	})
}

// timestamp converts milliseconds since 1970 to the type of deleted_at, whatever the session's time zone.
func (w *sqlWriter) timestamp(millis string) string {
	if w.duckDB {
		return "CAST(CAST(epoch_ms(" + millis + ") AS varchar) || '+00' AS timestamptz)"
	}
	// Athena adds only amounts that fit in 32 bits.
	day := call("date_add", "'day'", millis+" / 86400000", "TIMESTAMP '1970-01-01 00:00:00.000'")
	return call("date_add", "'millisecond'", millis+" % 86400000", day)
}
