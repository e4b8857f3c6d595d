package pathcheck

import (
	"fmt"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/settings"
)

// hazard watches an entry that can fail on some items, even if it works on others.
type hazard struct {
	path item.Path
	// column is one whose type holds a single value, though its path has a *. It is nil for an exclusion.
	column *format.Column
	items  int       // those on which the entry fails
	holder item.Path // the JSON string that an exclusion leads into
}

func hazardsOf(s *settings.Settings) []*hazard {
	var hazards []*hazard
	for _, path := range s.Exclude {
		if path.IsNested() {
			hazards = append(hazards, &hazard{path: path})
		}
	}
	for _, column := range s.Columns {
		if column.Path.HasStar() && column.Type.Kind != format.Strings {
			hazards = append(hazards, &hazard{path: column.Path, column: &column})
		}
	}
	return hazards
}

func (h *hazard) look(walker *item.Walker, image item.Value) {
	stringAt := 0
	spread := walker.Walk(image, h.path, func(found item.Found) { stringAt = max(stringAt, found.StringAt) })
	switch {
	case h.column != nil && spread:
		h.items++
	case h.column == nil && stringAt > 0:
		if h.items == 0 {
			h.holder = item.NewPath(h.path.Names()[:stringAt]...)
		}
		h.items++
	}
}

func (h *hazard) field() *settings.Field {
	if h.column != nil {
		return settings.Columns
	}
	return settings.ExcludeAttributes
}

func (h *hazard) warning(read int) string {
	lead := fmt.Sprintf("%s names %s", h.field().Parameter, Quote(h.path))
	if h.column != nil {
		return fmt.Sprintf("%s, where * means every element of a list (in %d of %d read), "+
			"but a %v holds one value, so the column %s is null: declare it as %v, under a new name",
			lead, h.items, read, h.column.Type, h.column.Name, format.Type{Kind: format.Strings})
	}
	return fmt.Sprintf("%s, which lies inside a string of JSON (in %d of %d read). "+
		"An exclusion does not edit strings, so that value is stored: exclude %s as a whole",
		lead, h.items, read, Quote(h.holder))
}
