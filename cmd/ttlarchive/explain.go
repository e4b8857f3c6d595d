package main

import (
	"slices"
	"strings"

	"ttlarchive/internal/query"
	"ttlarchive/internal/settings/pathcheck"
)

// warnOfSlips names each path that no row had, and each comparison whose types never agreed.
func (a *app) warnOfSlips(paths *pathcheck.Selection) {
	for _, slip := range paths.Warnings() {
		a.Warn(slip)
	}
}

// warnOfRefusal tells the reader of a preview that it will not be carried out.
func (a *app) warnOfRefusal(paths *pathcheck.Selection) {
	if paths.Refusal() != nil {
		a.Warnf("--yes would be refused, as %v", pathcheck.ErrMisspelled)
	}
}

// explainEmpty points out likely mistakes in a selection that matched nothing.
// Call it after every row has been tested. It names attributes, but never a value.
func (a *app) explainEmpty(s *selection, picked *query.Selector) {
	if slices.ContainsFunc(picked.Terms, query.Term.NoRowHadSortKey) {
		a.Sayf("no item has a sort key: leave out --sk")
	}

	var keys, whereValues []string
	for _, term := range picked.Terms {
		for _, key := range term.Keys {
			keys = append(keys, key.PK)
			if key.SK != nil {
				keys = append(keys, *key.SK)
			}
		}
	}
	if s.cmd.Flag("keys").Changed {
		a.explainWildcards("--keys", keys)
	}
	a.explainWildcards("--pk", s.partitionKeys)
	a.explainWildcards("--sk", s.sortKeys)
	for _, term := range picked.Terms {
		if term.Field.Of == query.OfAttribute {
			whereValues = append(whereValues, term.Values...)
			a.explainOperator(term.Field.Path.String(), term.Values[0])
		}
	}
	a.explainWildcards("--where", whereValues)
	if slices.ContainsFunc(slices.Concat(s.keyPrefixes, s.sortKeyPrefixes), endsInWildcard) {
		a.Sayf("* and %% are plain characters in a prefix: give only the text that the key starts with")
	}
}

func endsInWildcard(prefix string) bool {
	return strings.HasSuffix(prefix, "*") || strings.HasSuffix(prefix, "%")
}

func (a *app) explainWildcards(flag string, values []string) {
	for _, wildcard := range []string{"*", "%", "?"} {
		if slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, wildcard) }) {
			a.Sayf("%s is a plain character in %s, which matches whole values only. "+
				"For the start of a key there are --pk-prefix and --sk-prefix, and for other text find --filter",
				wildcard, flag)
			return
		}
	}
}

// explainOperator points out a comparison in --where, such as Total>=100 or Type!=order.
func (a *app) explainOperator(path, value string) {
	const operators = "<>!~^*="
	const message = `--where tests only for equality, so the %s is part of the %s "%s". For other comparisons ` +
		`there is find --filter`
	if last := path[len(path)-1:]; strings.Contains(operators, last) && !strings.HasSuffix(path, ".*") {
		a.Sayf(message, last, "name", path)
	} else if value != "" && strings.ContainsAny(value[:1], "<>~=") {
		a.Sayf(message, value[:1], "value looked for in", path)
	} else if strings.TrimSpace(value) != value {
		a.Sayf(`the spaces after the = are part of the value looked for in "%s"`, path)
	}
}
