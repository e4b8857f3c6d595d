// Package suggest proposes typed columns for the attributes that items have.
//
// A proposed type holds every number that was seen with all its digits: double
// is never proposed, and numbers that no decimal can hold get string.
//
// ForRecords and ForArchive propose one set of columns, and KindsOfRecords and KindsOfArchive
// one for each kind of item. They only read, and their memory is bounded whatever the items hold.
package suggest

import (
	"cmp"
	"slices"
	"strings"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

const (
	// maxPaths bounds memory where items use data as attribute names.
	maxPaths = 10_000
	// maxDepth is how far into nested maps attributes are looked for.
	maxDepth = 3
	// maxSpecBytes leaves space for the other settings in Lambda's 4 KB of variables.
	maxSpecBytes = 2000
	// minShare of the items must have an attribute for it to be worth a column.
	minShare = 0.01
)

// Survey gathers what is needed from one item after another.
type Survey struct {
	items int
	paths int
	root  attribute

	pathLimit int // in place of maxPaths, if set
}

// attribute is what was seen at one path.
type attribute struct {
	members map[string]*attribute

	values                   int // that are not NULL
	numbers, booleans, texts int // texts counts all that fit a string
	times, lists             int
	whole, scale             int // the most digits before and after the point
	beyondBigint             bool
}

// Add counts an item's attributes, apart from those that have built-in columns.
func (s *Survey) Add(image item.Value, builtIn ...string) {
	if image != nil {
		s.items++
		s.addMembers(&s.root, image, 1, builtIn)
	}
}

func (s *Survey) addMembers(parent *attribute, value item.Value, depth int, ignored []string) {
	for member := range value.Members() {
		name := member.Name()
		a := parent.members[string(name)]
		if a == nil {
			if s.paths == cmp.Or(s.pathLimit, maxPaths) || len(name) == 0 || slices.Contains(ignored, string(name)) {
				continue
			}
			if parent.members == nil {
				parent.members = map[string]*attribute{}
			}
			a = new(attribute)
			parent.members[string(name)] = a
			s.paths++
		}
		a.add(member)
		if member.Type() == item.M && depth < maxDepth {
			s.addMembers(a, member, depth+1, nil)
		}
	}
}

func (a *attribute) add(value item.Value) {
	if kind := value.Type(); kind == item.NULL || kind == item.Absent {
		return
	}
	a.values++
	count := func(n *int, kind format.Kind) {
		if (format.Type{Kind: kind}).Fits(value) {
			*n++
		}
	}
	count(&a.texts, format.String)
	count(&a.booleans, format.Boolean)
	count(&a.lists, format.Strings)
	n, isNumber := value.Number()
	if isNumber {
		a.numbers++
		a.whole = max(a.whole, n.Whole())
		a.scale = max(a.scale, n.Scale())
		a.beyondBigint = a.beyondBigint || !format.Type{Kind: format.Bigint}.Fits(value)
	}
	if !isNumber || InThisCentury(n.Epoch(n.EpochUnit())) {
		count(&a.times, format.Timestamp)
	}
}

// choose returns the best type for the attribute, and how many values fit it.
func (a *attribute) choose(name string) (format.Type, int) {
	// A few stray values of another type become cast errors, and stay in item.
	mostly := func(n int) bool { return n*10 >= a.values*9 }
	switch {
	case a.times == a.values && (a.numbers == 0 || NamesTime(name)):
		return format.Type{Kind: format.Timestamp}, a.times
	case mostly(a.numbers) && !a.beyondBigint:
		return format.Type{Kind: format.Bigint}, a.numbers
	case mostly(a.numbers) && a.whole+a.scale <= format.MaxPrecision:
		// A column cannot be retyped, so allow for larger values.
		precision := format.MaxPrecision
		if a.whole+a.scale <= 14 {
			precision = 18
		}
		return format.Type{Kind: format.Decimal, Precision: precision, Scale: a.scale}, a.numbers
	case mostly(a.booleans):
		return format.Type{Kind: format.Boolean}, a.booleans
	case a.lists > a.texts:
		return format.Type{Kind: format.Strings}, a.lists
	}
	return format.Type{Kind: format.String}, a.texts
}

// InThisCentury tells a time from the small numbers that also fit a timestamp.
func InThisCentury(at item.Time) bool {
	const year2000, year2100 = 946684800_000, 4102444800_000
	return year2000 <= at && at < year2100
}

var timeWords = []string{"time", "date", "epoch", "expir", "created", "updated", "modified", "seen", "since", "until"}

// NamesTime keeps ten-digit ids and phone numbers from being taken for epochs.
func NamesTime(name string) bool {
	lower := strings.ToLower(name)
	return strings.HasSuffix(name, "At") || strings.HasSuffix(lower, "_at") || lower == "ts" || lower == "ttl" ||
		slices.ContainsFunc(timeWords, func(word string) bool { return strings.Contains(lower, word) })
}

// Proposal is a column, and how it suits the items.
type Proposal struct {
	format.Column
	Occurs int `json:"occurs"` // items that have a value
	Fits   int `json:"fits"`   // those whose value fits the type
}

// Result is what a survey proposes.
type Result struct {
	Items     int        `json:"items"`
	Columns   string     `json:"columns"` // the value for the setting
	Proposals []Proposal `json:"attributes"`
	LeftOut   int        `json:"left_out"` // attributes that are rare, or past the setting's length
}

// Result proposes columns, the most frequent first. It reuses no name of used
// for another type, since the archive would refuse that.
func (s *Survey) Result(used format.Columns) Result {
	candidates := s.root.candidates(nil)
	slices.SortFunc(candidates, func(a, b Proposal) int {
		return cmp.Or(cmp.Compare(b.Occurs, a.Occurs), cmp.Compare(a.Path.String(), b.Path.String()))
	})
	result := Result{Items: s.items, Proposals: []Proposal{}}
	var chosen format.Columns
	for _, p := range candidates {
		if float64(p.Occurs) < minShare*float64(s.items) || len(result.Columns) > maxSpecBytes-len(p.Path.String()) {
			result.LeftOut++
			continue
		}
		p.Name = chosen.Union(used).FreeName(p.Path)
		for _, column := range used {
			if column.Type == p.Type && column.Path.String() == p.Path.String() && chosen.Index(column.Name) < 0 {
				p.Name = column.Name
			}
		}
		chosen = append(chosen, p.Column)
		result.Proposals = append(result.Proposals, p)
		result.Columns = chosen.Spec()
	}
	return result
}

func (a *attribute) candidates(names []string) (found []Proposal) {
	for name, member := range a.members {
		path := append(slices.Clip(names), name)
		if columnType, fits := member.choose(name); fits*2 > member.values {
			column := format.Column{Type: columnType, Path: item.NewPath(path...)}
			found = append(found, Proposal{Column: column, Occurs: member.values, Fits: fits})
		}
		found = append(found, member.candidates(path)...)
	}
	return found
}
