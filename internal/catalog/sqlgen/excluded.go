package sqlgen

import (
	"regexp"
	"strconv"

	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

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
func settingPatterns(names []string) []string {
	patterns := make([]string, len(names))
	for i, name := range names {
		patterns[i] = namePattern(name)
		if _, isPosition := position(name); i > 0 && isPosition {
			patterns[i] = `(\*|` + name + `)`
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
