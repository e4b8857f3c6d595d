package backfill

import (
	"context"

	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings/pathcheck"
	"ttlarchive/internal/ui"
)

// spelling looks in a sample for slips in the paths that the user typed. One in the filter can make every item
// expire: type <> 'user' holds for all items if the attribute is named Type.
type spelling struct {
	selector query.Selector
	filter   *pathcheck.Selection
	source   *pathcheck.Survey
}

func (r *Request) watchSpelling() *spelling {
	s := &spelling{source: pathcheck.New(r.Source)}
	if r.Filter != nil {
		s.selector.Filter(r.Filter)
	}
	s.filter = pathcheck.ForSelector(&s.selector)
	return s
}

func (s *spelling) add(image item.Value) {
	s.selector.Test(candidate(image))
	s.source.Add(image)
}

func (s *spelling) warn(ctx context.Context) {
	for _, warning := range s.filter.Warnings() {
		ui.From(ctx).Warn(warning)
	}
	for _, unmet := range s.source.Unmet() {
		if unmet.Near != nil {
			ui.From(ctx).Warn("no sampled item has an attribute " + pathcheck.Quote(unmet.Path) + ". " +
				unmet.Near.String())
		}
	}
}
