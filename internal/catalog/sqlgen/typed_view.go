package sqlgen

import (
	"fmt"
	"regexp"
	"strings"

	"ttlarchive/internal/catalog"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
)

// TypedView is a view of one kind of item, whose typed columns are computed from item.
type TypedView struct {
	Name     string
	Selector *query.Selector
	Columns  format.Columns
}

var viewName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,254}$`)

// SQL returns the statement that creates the view. An error names what SQL cannot say.
func (v *TypedView) SQL(target Target) (string, error) {
	switch {
	case !viewName.MatchString(v.Name):
		return "", fmt.Errorf("%q is no name for a view: start with a letter from a to z, "+
			"and go on with such letters, digits and underscores", v.Name)
	case target.Names.Reserves(v.Name):
		return "", fmt.Errorf("the name %s is taken by the archive itself, or kept for another in its database: "+
			"choose another, such as orders", v.Name)
	}
	w := target.writer()
	columns := []string{"dt, pk, sk, reason, deleted_at, expires_at, event_id"}
	for _, column := range v.Columns {
		columns = append(columns, w.column(column)+" AS "+catalog.Identifier(column.Name))
	}
	columns = append(columns, "item")
	from := w.source(target.qualify(target.Names.View()), v.Selector)
	if w.refusal != nil {
		return "", w.refusal
	}
	return fmt.Sprintf("CREATE OR REPLACE VIEW %s AS\nSELECT %s\nFROM %s;",
		target.qualify(catalog.Identifier(v.Name)), strings.Join(columns, ",\n  "), from), nil
}
