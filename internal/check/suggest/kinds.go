package suggest

import (
	"cmp"
	"maps"
	"slices"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// These bound memory where nearly every item is a kind of its own.
const (
	maxKinds        = 256
	maxPathsPerKind = 1000
	maxNameBytes    = 1024
)

// Kinds is a Survey for each kind of item in a table. It counts exactly while there
// are at most maxKinds. Beyond that it forgets the rarest, so that a frequent kind
// shows however late it comes.
type Kinds struct {
	By Grouping

	items    int
	byFilter map[string]*kindSurvey
	nested   []*item.Item // for JSON in strings, by step of the path
}

type kindSurvey struct {
	Label
	survey Survey
}

// Add counts an item under its kind. The keys and the TTL attribute get no column.
func (k *Kinds) Add(image item.Value, keys format.Keys, ttlAttribute string) {
	if image == nil {
		return
	}
	k.items++
	label, labelled := k.labelOf(image, keys)
	if !labelled {
		return
	}
	kind := k.byFilter[label.Filter]
	if kind == nil {
		k.makeRoom()
		kind = &kindSurvey{Label: label, survey: Survey{pathLimit: maxPathsPerKind}}
		k.byFilter[label.Filter] = kind
	}
	kind.survey.Add(image, keys.Partition.Name, keys.Sort.Name, ttlAttribute)
}

func (k *Kinds) makeRoom() {
	if k.byFilter == nil {
		k.byFilter = map[string]*kindSurvey{}
	}
	if len(k.byFilter) < maxKinds {
		return
	}
	for _, rare := range k.byFrequency()[maxKinds/2:] {
		delete(k.byFilter, rare.Filter)
	}
}

func (k *Kinds) byFrequency() []*kindSurvey {
	return slices.SortedFunc(maps.Values(k.byFilter), func(a, b *kindSurvey) int {
		return cmp.Or(cmp.Compare(b.survey.items, a.survey.items), cmp.Compare(a.Filter, b.Filter))
	})
}

// Kind is one kind of item, with the columns that suit it.
type Kind struct {
	Label
	Result
	// WithoutColumn names the top-level attributes for which no column is proposed.
	WithoutColumn []string `json:"without_column"`
}

// KindsResult lists the kinds, the most frequent first.
type KindsResult struct {
	Items int    `json:"items"`
	Kinds []Kind `json:"kinds"`
	// OtherItems are counted under no kind. If there are any, a kind's count may be too low.
	OtherItems int `json:"other_items"`
}

// Result is Survey.Result for each kind.
func (k *Kinds) Result() KindsResult {
	result := KindsResult{Items: k.items, Kinds: []Kind{}, OtherItems: k.items}
	for _, seen := range k.byFrequency() {
		kind := Kind{Label: seen.Label, Result: seen.survey.Result(nil)} // a view starts with no typed column
		kind.WithoutColumn = seen.survey.namesWithout(kind.Proposals)
		result.Kinds = append(result.Kinds, kind)
		result.OtherItems -= kind.Items
	}
	return result
}

func (s *Survey) namesWithout(proposals []Proposal) []string {
	proposed := map[string]bool{}
	for _, p := range proposals {
		proposed[p.Path.Names()[0]] = true
	}
	names := []string{}
	for name := range s.root.members {
		if !proposed[name] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
