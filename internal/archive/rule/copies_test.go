package rule_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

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
