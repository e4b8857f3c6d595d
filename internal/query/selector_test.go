package query_test

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
	"ttlarchive/internal/query"
)

var noon = time.Date(2026, 11, 2, 12, 0, 0, 0, time.UTC)

// order has a String partition key and a Number sort key. Its Email was excluded.
func order() *format.Row {
	return &format.Row{
		Layout: &format.Layout{Keys: format.Keys{
			Partition: format.Key{Name: "PK", Type: item.S}, Sort: format.Key{Name: "SK", Type: item.N},
		}},
		PK: []byte("USER#ann#7"), SK: []byte("10"), DeletedAt: item.TimeOf(noon), ExpiresAt: item.NoTime,
		Item: []byte(`{"PK":"USER#ann#7","SK":10,"Code":"007","Tags":["vip","new"],"Street":"Straße",` +
			`"Friends":{"bob":true},"Note":"ask joanna","Payload":"{\"to\":[\"cy\"]}"}`),
		ItemTypes: []byte(`{"Tags":"SS"}`),
		Excluded:  []string{"Email"},
	}
}

type narrowing func(*query.Selector)

func selector(narrowings ...narrowing) *query.Selector {
	s := new(query.Selector)
	for _, narrow := range narrowings {
		narrow(s)
	}
	return s
}

func keys(keys ...query.Key) narrowing { return func(s *query.Selector) { s.Keys(keys) } }

func prefixes(part query.Part, prefixes ...string) narrowing {
	return func(s *query.Selector) { s.Prefixes(part, prefixes...) }
}

func where(t *testing.T, path string, values ...string) narrowing {
	field := query.Field{Of: query.OfAttribute, Path: itemtest.Path(t, path)}
	return func(s *query.Selector) { s.Where(field, values...) }
}

func TestSelectorJudgesARow(t *testing.T) {
	const pk = "USER#ann#7"
	for _, c := range []struct {
		name     string
		selector *query.Selector
		want     query.Verdict
	}{
		{"no term selects all", selector(), query.Yes},
		{"no key selects nothing", selector(keys()), query.No},
		{"a partition", selector(keys(query.Key{PK: "x"}, query.Key{PK: pk})), query.Yes},
		{"a Number key by value", selector(keys(query.Key{PK: pk, SK: new("1e1")})), query.Yes},
		{"halves of two keys", selector(keys(query.Key{PK: pk, SK: new("9")}, query.Key{PK: "x", SK: new("10")})),
			query.No},
		{"keys are not run together", selector(keys(query.Key{PK: pk + "1", SK: new("0")})), query.No},
		{"one of two prefixes", selector(prefixes(query.OfKeyPrefix, "X", "USER#a")), query.Yes},
		{"a prefix longer than the key", selector(prefixes(query.OfKeyPrefix, pk+"#")), query.No},
		{"the other key's prefix", selector(prefixes(query.OfSortKeyPrefix, "USER")), query.No},
		{"a String by its text", selector(where(t, "Code", "007")), query.Yes},
		{"a String is no Number", selector(where(t, "Code", "7")), query.No},
		{"a member of a set", selector(where(t, "Tags", "old", "new")), query.Yes},
		{"an absent attribute", selector(where(t, "Phone", "1")), query.No},
		{"an excluded attribute", selector(where(t, "Email.host", "a")), query.Unknown},
		{"unknown and yes", selector(where(t, "Email", "a"), where(t, "Code", "007")), query.Unknown},
		{"unknown and no", selector(where(t, "Email", "a"), where(t, "Code", "8")), query.No},
	} {
		if got := c.selector.Test(new(query.Candidate).Stored(order())); got != c.want {
			t.Errorf("%s: the verdict is %d, want %d", c.name, got, c.want)
		}
	}
}

func TestWithoutItsItemARowShowsOnlyItsKeys(t *testing.T) {
	keysOnly := order()
	keysOnly.Item = nil
	damaged := order()
	damaged.Item = []byte(`{"Code":`)
	for _, c := range []struct {
		row         *format.Row
		path, value string
		want        query.Verdict
	}{
		{keysOnly, "SK", "10.0", query.Yes},
		{keysOnly, "SK", "11", query.No},
		{keysOnly, "Code", "007", query.Unknown},
		{damaged, "Code", "007", query.Unknown},
	} {
		if got := selector(where(t, c.path, c.value)).Test(new(query.Candidate).Stored(c.row)); got != c.want {
			t.Errorf("%s=%s in the item %q: the verdict is %d, want %d", c.path, c.value, c.row.Item, got, c.want)
		}
	}
}

func TestAnywhereFindsOnlyWholeValues(t *testing.T) {
	for _, c := range []struct {
		value                           string
		ignoreCase, selected, mentioned bool
	}{
		{value: "ann", selected: true},
		{value: "ann#7", selected: true},
		{value: "bob", selected: true},
		{value: "vip", selected: true},
		{value: "cy", selected: true},
		{value: "10.0", selected: true},
		{value: "STRASSE", ignoreCase: true, selected: true},
		{value: "ANN"},
		{value: "USER#7"},
		{value: "joanna", mentioned: true},
		{value: "nn#7", mentioned: true},
	} {
		var s query.Selector
		s.Anywhere([]string{c.value}, c.ignoreCase)
		candidate := new(query.Candidate).Stored(order())
		selected := s.Test(candidate) == query.Yes
		mentioned := !selected && s.OnlyMentioned(candidate)
		if selected != c.selected || mentioned != c.mentioned {
			t.Errorf("%+v: selected is %t, and mentioned %t", c, selected, mentioned)
		}
	}
}

func TestRangeIncludesBothEnds(t *testing.T) {
	end := func(text string) query.End {
		if text == "" {
			return query.End{}
		}
		parsed, err := query.ParseEnd(text, noon.Add(90*time.Minute))
		if err != nil {
			t.Fatal(err)
		}
		return parsed
	}
	for _, c := range []struct{ from, to, want string }{
		{"2026-11-02", "2026-11-02", "within"},
		{"2026-11-02T12:00:00Z", "2026-11-02T13:00:00+01:00", "within"},
		{"2026-11-03T01:00:00+14:00", "2026-11-02", "within"},
		{"90m", "", "within"},
		{"1d", "1h", "within"},
		{"89m", "", "outside"},
		{"2026-11-02T12:00:00.0001Z", "", "outside"},
		{"", "2026-11-02T11:59:59.9999Z", "outside"},
		{"2026-11-03", "", "outside"},
		{"2026-11-03", "2026-11-02", "backwards"},
		{"1h", "90m", "backwards"},
	} {
		var s query.Selector
		got := "outside"
		if !s.Between(end(c.from), end(c.to)) {
			got = "backwards"
		} else if s.Days.Contain(format.Today(noon)) && s.Test(new(query.Candidate).Stored(order())) == query.Yes {
			got = "within"
		}
		if got != c.want {
			t.Errorf("noon and the range from %s to %s: got %s, want %s",
				cmp.Or(c.from, "the first"), cmp.Or(c.to, "the last"), got, c.want)
		}
	}
	for _, text := range []string{"", "2026-11-02T12:00:00", "2026-02-30", "-1h", "1w", "9999-12-31T23:00:00-05:00"} {
		if _, err := query.ParseEnd(text, noon); err == nil {
			t.Errorf("%q is taken for the end of a range", text)
		}
	}
}

// A reader skips the files whose keys are outside the bounds, so these must hold each way to store a key.
func TestBoundsHoldAKeyAsTextAndAsNumber(t *testing.T) {
	var got []string
	for _, key := range selector(keys(query.Key{PK: "b"}, query.Key{PK: "007"}, query.Key{PK: "7"})).Bounds().Keys {
		got = append(got, string(key))
	}
	if want := []string{"007", "7", "b"}; !slices.Equal(got, want) {
		t.Errorf("the bounds hold the keys %q, want %q", got, want)
	}
}

func TestOnlyATermOnAnAttributeNeedsTheItem(t *testing.T) {
	byKey := []narrowing{keys(query.Key{PK: "a"}), prefixes(query.OfSortKeyPrefix, "1")}
	if selector(byKey...).NeedsItem() || !selector(append(byKey, where(t, "Code", "7"))...).NeedsItem() {
		t.Error("want the item to be read for an attribute, and not for keys")
	}
}
