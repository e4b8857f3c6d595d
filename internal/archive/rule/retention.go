package rule

import (
	"time"

	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
)

// pastThinning is a retention that has taken rows from a day, as of some later day.
type pastThinning struct {
	settings.Retention
	on format.Day
}

// thinningsOf returns those that may have taken rows from a deleted source.
func (d *Day) thinningsOf(predates func(time.Time) bool) (found []pastThinning) {
	if d.Record.Thinning == nil {
		return nil
	}
	for _, by := range d.Record.Thinning.By {
		// Rules that cannot be read explain nothing, so that their rows count as lost.
		if rules, err := settings.ParseRules(by.Rules); err == nil && predates(by.At) {
			found = append(found, pastThinning{settings.Retention{Days: by.Days, Rules: rules}, format.Today(by.At)})
		}
	}
	return found
}

// isDue reports whether a row has outlived what archive.json gives its kind.
func (d *Day) isDue(c *query.Candidate) bool {
	return Expires(d.Day, d.Today, d.Settings.Retention().DaysOf(c))
}

// thins reports whether the source is being thinned, and both sources of the settings let a row go.
func (r *Rule) thins(c *query.Candidate) bool {
	given := r.source.Thinning
	return given != nil && r.day.isDue(c) && Expires(r.day.Day, r.day.Today, given.DaysOf(c))
}

// wasThinned reports whether retention explains why a row of a deleted source is gone, though others stay.
func (r *Rule) wasThinned(c *query.Candidate) bool {
	for _, past := range r.thinnings {
		if Expires(r.day.Day, past.on, past.DaysOf(c)) {
			return true
		}
	}
	return r.gone && r.day.isDue(c)
}
