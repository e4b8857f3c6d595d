package pathcheck

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// Selection finds the slips in a selector: paths that no item had, and comparisons whose types never agreed.
// It names paths and types, but never a value.
type Selection struct{ paths []*watchedPath }

type watchedPath struct {
	*query.Watch
	surveying sync.Mutex
	survey    Survey
}

// ForSelector watches the rows that a selector tests from now on, also through a later copy of it.
func ForSelector(selector *query.Selector) *Selection {
	s := new(Selection)
	for _, watch := range selector.Watch() {
		p := &watchedPath{Watch: watch}
		p.survey.unmet = []target{{path: watch.Path, reach: everyMember}}
		if watch.InFilter {
			p.survey.unmet[0].reach = intoStrings
		}
		watch.OnLacking = p.add
		s.paths = append(s.paths, p)
	}
	return s
}

func (p *watchedPath) add(image item.Value) {
	p.surveying.Lock()
	defer p.surveying.Unlock()
	p.survey.Add(image)
}

// AllMet reports whether each path has been in some item.
func (s *Selection) AllMet() bool {
	return !slices.ContainsFunc(s.paths, func(p *watchedPath) bool { return !p.Met() })
}

// Warnings describes each slip. Call it, and Refusal, after the last row was tested.
func (s *Selection) Warnings() []string {
	return s.each(func(p *watchedPath) string {
		if p.Unmet() {
			return p.absence()
		}
		return p.mismatch()
	})
}

// ErrMisspelled refuses a change whose selection most likely means another path.
var ErrMisspelled = errors.New("the selection looks misspelled")

// Refusal returns ErrMisspelled if no item had a path, and something else was probably meant.
func (s *Selection) Refusal() error {
	slips := s.each(func(p *watchedPath) string {
		if p.Unmet() && p.guess() != "" {
			return p.absence()
		}
		return ""
	})
	if slips == nil {
		return nil
	}
	return fmt.Errorf("%w: %s. Correct that test, or leave it out", ErrMisspelled, strings.Join(slips, "; "))
}

func (s *Selection) each(describe func(*watchedPath) string) (texts []string) {
	for _, p := range s.paths {
		if text := describe(p); text != "" && !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	return texts
}

func (p *watchedPath) absence() string {
	text := "no item that was tested has an attribute " + Quote(p.Path)
	if guess := p.guess(); guess != "" {
		return text + ". " + guess
	}
	return text
}

// guess says what may have been meant by a path that no item had.
func (p *watchedPath) guess() string {
	if p.MayBeString() {
		return "If it is a string, put it in 'single quotes'"
	}
	if unmet := p.survey.Unmet(); unmet != nil && unmet[0].Near != nil {
		return unmet[0].Near.String()
	}
	return ""
}

func (p *watchedPath) mismatch() string {
	kinds := p.WrongTypes()
	if kinds == nil {
		return ""
	}
	var found []string
	for _, kind := range kinds {
		found = append(found, query.TypeInWords(kind))
	}
	advice := "Write a number bare, and a string in 'single quotes'"
	if !p.InFilter {
		advice = "Give the path to a value within it"
	}
	return fmt.Sprintf("%s is compared with %s, but the types never agreed: "+
		"it was %s in the items that were tested. %s", Quote(p.Path), p.Wants, strings.Join(found, " or "), advice)
}
