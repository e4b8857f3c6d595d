package rule_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/settings"
)

const whole = `{"id":"a","ship":{"zip":"1","city":"x"},"lines":[{"sku":"s","n":1},{"sku":"t"}],"tags":["p"],"z":null}`

func copyWithout(t *testing.T, excluded []string) *format.Row {
	row := &format.Row{Item: []byte(whole), ItemTypes: []byte(`{"tags":"SS"}`)}
	_, err := rule.Remove(row, settingsOf(t, settings.Text{ExcludeAttributes: strings.Join(excluded, ",")}).Exclude)
	if err != nil {
		t.Fatal(err)
	}
	return row
}

func settingsOf(t *testing.T, text settings.Text) *settings.Settings {
	s, err := settings.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// The oracle goes value by value, and knows nothing of how paths overlap.
func TestCombineKeepsWhatEitherHasUnlessOneLacksItAndItIsStillExcluded(t *testing.T) {
	paths := []string{"ship", "ship.zip", "ship.city", "lines", "lines.0", "lines.*.sku", "lines.1.sku", "tags"}
	leaves := []string{"id", "ship.zip", "ship.city", "lines.0.sku", "lines.0.n", "lines.1.sku", "tags"}
	random := rand.New(rand.NewPCG(1, 2))
	some := func() []string {
		return slices.DeleteFunc(slices.Clone(paths), func(string) bool { return random.IntN(4) > 0 })
	}
	for range 2000 {
		first, second, now := some(), some(), some()
		day := &rule.Day{Settings: settingsOf(t, settings.Text{ExcludeAttributes: strings.Join(now, ",")})}
		row, lossy, err := day.Combine([]*format.Row{copyWithout(t, second), copyWithout(t, first)})
		var image item.Item
		if err := cmp.Or(err, image.DecodePlain(row.Item, row.ItemTypes)); err != nil {
			t.Fatal(err)
		}
		for _, leaf := range leaves {
			path, _ := item.ParsePath(leaf)
			a, b := path.WithinAny(first), path.WithinAny(second)
			givenUp := a != b && path.WithinAny(now)
			want := (!a || !b) && !givenUp
			has := image.Root().At(path) != nil
			if has != want || path.WithinAny(row.Excluded) == want || givenUp && !lossy {
				t.Fatalf("%q and %q under %q give %s, without %q: %s is wrong",
					first, second, now, row.Item, row.Excluded, leaf)
			}
		}
		// Two partial copies need not show the order of the attributes.
		isWhole := string(row.Item) == whole && string(row.ItemTypes) == `{"tags":"SS"}`
		if len(first) == 0 && row.Excluded == nil && !isWhole {
			t.Fatalf("%q and %q give %s and %s", first, second, row.Item, row.ItemTypes)
		}
	}
}

func TestCombinePrefersACopyWithAnItemAndOneThatIsNotOutdated(t *testing.T) {
	const old, stub = `{"id":"old"}`, `{"id":"a","z":1}`
	for _, c := range []struct {
		items         []string
		exclude, want string
		lossy         bool
	}{
		{items: []string{"", ""}},
		{items: []string{stub, ""}, exclude: "z", want: stub},
		{items: []string{"", stub}, want: stub},
		{items: []string{"", stub}, exclude: "z", want: `{"id":"a"}`, lossy: true},
		{items: []string{"", stub, ""}, exclude: "z", want: `{"id":"a"}`, lossy: true},
		{items: []string{stub, stub}, exclude: "z", want: stub},
		{items: []string{old, stub}, want: stub},
		{items: []string{old, old}, want: old},
	} {
		day := &rule.Day{Settings: settingsOf(t, settings.Text{ExcludeAttributes: c.exclude})}
		day.Superseded = func(row *format.Row) ledger.Verdict {
			if string(row.Item) == old {
				return ledger.Outdated
			}
			return ledger.Stands
		}
		copies := make([]*format.Row, len(c.items))
		for i, text := range c.items {
			copies[i] = &format.Row{}
			if text != "" {
				copies[i].Item = []byte(text)
			}
		}
		row, lossy, err := day.Combine(copies)
		if err != nil || string(row.Item) != c.want || lossy != c.lossy {
			t.Errorf("%+v gives %+v, %t, %v", c, row, lossy, err)
		}
	}
}

func TestCombineIsLosslessIfItOnlyFillsIn(t *testing.T) {
	day := &rule.Day{Settings: settingsOf(t, settings.Text{ExcludeAttributes: "ship"})}
	first := copyWithout(t, []string{"ship.zip", "ship", "tags"})
	row, lossy, err := day.Combine([]*format.Row{first, copyWithout(t, []string{"ship"})})
	if err != nil || lossy || !strings.Contains(string(row.Item), "tags") {
		t.Errorf("got %+v, %t, %v", row, lossy, err)
	}
}

func TestCombineRefusesADamagedCopy(t *testing.T) {
	for _, exclude := range []string{"", "tags"} {
		day := &rule.Day{Settings: settingsOf(t, settings.Text{ExcludeAttributes: exclude})}
		for damaged := range 2 {
			copies := []*format.Row{copyWithout(t, []string{"tags"}), copyWithout(t, nil)}
			copies[damaged].Item = []byte(`{"id":`)
			if _, _, err := day.Combine(copies); err == nil {
				t.Errorf("copy %d is damaged, and passes under %q", damaged, exclude)
			}
		}
	}
}

func TestRemoveNamesOnceEachPathThatItHasTakenOut(t *testing.T) {
	paths := settingsOf(t, settings.Text{ExcludeAttributes: "z,absent"}).Exclude
	for _, c := range []struct {
		row, want       format.Row
		removed, failed bool
	}{
		{},
		{row: format.Row{Item: []byte(`{"a": 1}`)}, want: format.Row{Item: []byte(`{"a": 1}`)}},
		{row: format.Row{Item: []byte(`{"z":`)}, want: format.Row{Item: []byte(`{"z":`)}, failed: true},
		{
			row:     format.Row{Item: []byte(`{"a":1,"z":1}`), Excluded: []string{"z"}},
			want:    format.Row{Item: []byte(`{"a":1}`), Excluded: []string{"z"}},
			removed: true,
		},
	} {
		removed, err := rule.Remove(&c.row, paths)
		isRight := string(c.row.Item) == string(c.want.Item) && slices.Equal(c.row.Excluded, c.want.Excluded)
		if !isRight || removed != c.removed || (err != nil) != c.failed {
			t.Errorf("got %s without %q, %t, %v, want %s", c.row.Item, c.row.Excluded, removed, err, c.want.Item)
		}
	}
}

func TestARowHoldsACopyFullyIfItLacksOnlyWhatThatLacksOrIsExcluded(t *testing.T) {
	day := &rule.Day{Settings: settingsOf(t, settings.Text{ExcludeAttributes: "tags"})}
	for _, c := range []struct {
		current, other []string
		want           bool
	}{
		{nil, []string{"ship"}, true},
		{[]string{"ship.zip", "tags"}, []string{"ship"}, true},
		{[]string{"ship"}, []string{"ship.zip"}, false},
		{[]string{"tags", "z"}, nil, false},
	} {
		if day.HoldsFully(c.current, c.other) != c.want {
			t.Errorf("%+v does not hold", c)
		}
	}
}

// Most copies are alike, and most rows lose nothing, so neither may cost a decoding.
func TestAnItemIsLeftUnreadUnlessSomethingMayChange(t *testing.T) {
	const unreadable = `{"id":`
	day := &rule.Day{Settings: settingsOf(t, settings.Text{ExcludeAttributes: "z"})}
	for _, other := range []*format.Row{{Item: []byte(unreadable), Excluded: []string{"z"}}, {}} {
		row := &format.Row{Item: []byte(unreadable), Excluded: []string{"z"}}
		_, removeErr := rule.Remove(row, nil)
		row, _, err := day.Combine([]*format.Row{row, other})
		if err := cmp.Or(removeErr, err); err != nil || !slices.Equal(row.Excluded, []string{"z"}) {
			t.Errorf("with %+v: got %+v, %v", other, row, err)
		}
	}
}

func TestCombineNamesNoPathWithinOneThatItHasNamed(t *testing.T) {
	day := &rule.Day{Settings: settingsOf(t, settings.Text{})}
	first, second := copyWithout(t, []string{"ship"}), copyWithout(t, []string{"ship"})
	second.Excluded = append(second.Excluded, "ship.zip")
	row, _, err := day.Combine([]*format.Row{first, second})
	if err != nil || !slices.Equal(row.Excluded, []string{"ship"}) {
		t.Errorf("got %+v, %v", row, err)
	}
}
