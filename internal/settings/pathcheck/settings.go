package pathcheck

import (
	"fmt"
	"slices"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/settings"
)

// SettingsSurvey is a Survey of the paths in ExcludeAttributes, Columns, Only, Skip and RetentionRules.
type SettingsSurvey struct {
	*Survey
	entries []entry
}

type entry struct {
	field  *settings.Field
	path   string
	reach  reach
	effect string // of the entry, if no item has the path
}

// ForSettings returns a survey of every path that the settings name. It must
// see items before anything is excluded from them, and those filtered out too.
func ForSettings(s *settings.Settings) *SettingsSurvey {
	var entries []entry
	survey := &Survey{hazards: hazardsOf(s)}
	add := func(field *settings.Field, path item.Path, r reach, effect string) {
		added := entry{field: field, path: path.String(), reach: r, effect: effect}
		if !slices.Contains(entries, added) {
			entries = append(entries, added)
			survey.unmet = append(survey.unmet, target{path: path, reach: r})
		}
	}
	for _, path := range s.ExcludeEntries {
		add(settings.ExcludeAttributes, path, everyElement, "it excludes nothing")
	}
	for _, column := range s.Columns {
		add(settings.Columns, column.Path, intoStrings, "its column is null")
	}
	for _, match := range s.Only {
		add(settings.Only, match.Path, everyMember, "that entry keeps nothing")
	}
	for _, match := range s.Skip {
		add(settings.Skip, match.Path, everyMember, "that entry skips nothing")
	}
	for _, rule := range s.RetentionRules {
		add(settings.RetentionRules, rule.Match.Path, everyMember, "that rule applies to nothing")
	}
	return &SettingsSurvey{Survey: survey, entries: entries}
}

// HasPaths reports whether the settings name any path.
func (s *SettingsSurvey) HasPaths() bool { return len(s.entries) > 0 }

// Warnings describes each entry whose path no item had, or that fails on some items.
func (s *SettingsSurvey) Warnings() []string {
	unmet := s.Unmet()
	var warnings []string
	for _, e := range s.entries {
		h := slices.IndexFunc(s.hazards, func(h *hazard) bool {
			return h.items > 0 && h.field() == e.field && h.path.String() == e.path
		})
		if h >= 0 {
			warnings = append(warnings, s.hazards[h].warning(s.Items()))
			continue
		}
		i := slices.IndexFunc(unmet, func(u Unmet) bool { return u.reach == e.reach && u.Path.String() == e.path })
		if i < 0 {
			continue
		}
		found := unmet[i]
		text := fmt.Sprintf("%s names %s, but no item has that path (%d read), so %s",
			e.field.Parameter, Quote(found.Path), s.Items(), e.effect)
		warnings = append(warnings, text+". "+advice(e.field, found.Near))
	}
	return warnings
}

func advice(field *settings.Field, near *Near) string {
	switch {
	case near == nil:
		return "Correct it, unless only other items have it"
	case field == settings.ExcludeAttributes && near.DeadEnd != item.Absent:
		return fmt.Sprintf("%v: exclude %s as a whole", near, Quote(near.Path))
	case field == settings.Columns && near.DeadEnd == item.Absent && near.List != nil:
		return fmt.Sprintf("%v, for a column of the type %v", near, format.Type{Kind: format.Strings})
	}
	return near.String()
}
