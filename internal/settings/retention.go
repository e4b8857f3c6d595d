package settings

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

const maxRetentionDays = 999_999

// Retention is RetentionDays and RetentionRules together. A number of days that is 0 means for ever.
type Retention struct {
	Days  int
	Rules Rules
}

// Retention returns for how long the settings keep rows.
func (s *Settings) Retention() Retention {
	return Retention{Days: s.RetentionDays, Rules: s.RetentionRules}
}

// Rules is the setting RetentionRules.
type Rules []RetentionRule

// RetentionRule says for how many days the rows that match it are kept.
type RetentionRule struct {
	Match item.Match
	Days  int

	text      string
	condition query.Condition
}

// ParseRules parses a list of path=value:days.
func ParseRules(list string) (Rules, error) { return parseList(list, parseRule) }

func parseRule(text string) (RetentionRule, error) {
	pieces := item.Split(text, ':') // the value may have colons too
	last := len(pieces) - 1
	days, err := strconv.Atoi(strings.TrimSpace(pieces[last]))
	if last == 0 || err != nil || days < 0 || days > maxRetentionDays {
		return RetentionRule{}, fmt.Errorf("%q does not end in a colon and a number of days from 0 (keep for ever) "+
			"to %d", text, maxRetentionDays)
	}
	match, err := item.ParseMatch(strings.Join(pieces[:last], ":"))
	if err != nil {
		return RetentionRule{}, err
	}
	return RetentionRule{Match: match, Days: days, text: text, condition: query.AnyOf(match)}, nil
}

// String returns the rules as they were typed.
func (r Rules) String() string {
	texts := make([]string, len(r))
	for i, rule := range r {
		texts[i] = rule.text
	}
	return strings.Join(texts, ",")
}

// DaysOf returns for how long a row is kept: by the longest rule that it matches, or else for Days.
// A test that cannot be made counts whichever way keeps it longer.
func (r Retention) DaysOf(c *query.Candidate) int {
	days := 1 // the least that there is
	matched := false
	for _, rule := range r.Rules {
		verdict := rule.condition.Test(c)
		if verdict != query.No {
			days = longer(days, rule.Days)
		}
		matched = matched || verdict == query.Yes
	}
	if matched {
		return days
	}
	return longer(days, r.Days)
}

// Periods returns every number of days for which a row can be kept.
func (r Retention) Periods() []int {
	periods := []int{r.Days}
	for _, rule := range r.Rules {
		periods = append(periods, rule.Days)
	}
	return periods
}

// Longest returns the days after which no row is left, whatever its kind.
func (r Retention) Longest() int {
	periods := r.Periods()
	return longer(slices.Min(periods), slices.Max(periods))
}

func longer(a, b int) int {
	if a == 0 || b == 0 {
		return 0
	}
	return max(a, b)
}
