package suggest

import (
	"fmt"
	"testing"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/query/partiql"
)

func imageOf(t *testing.T, plain string) item.Value {
	t.Helper()
	image := new(item.Item)
	if err := image.DecodePlain([]byte(plain), nil); err != nil {
		t.Fatal(err)
	}
	return image.Root()
}

func TestEachKindsFilterSelectsItsItems(t *testing.T) {
	values := []string{`"a"`, `"a"`, `"it's"`, `"A#1"`, `"A#2#3"`, `"#"`, `""`, `"7"`, `7`, `7.0`, `true`, `null`,
		`[1]`, `["x"]`, `{"0":"x"}`, `{"k":1}`, `"{\"k\":1}"`, `"[\"x\"]"`}
	for _, name := range []string{"Type", "not", "size", "odd name", "0"} {
		images := []item.Value{imageOf(t, `{"other":1}`)}
		for _, value := range values {
			images = append(images, imageOf(t, fmt.Sprintf(`{%q:%s}`, name, value)))
		}
		var keys format.Keys
		keys.Sort.Name = name
		groupings := []Grouping{
			{Path: item.NewPath(name)}, {Path: item.NewPath(name, "k")}, {PrefixOf: SortKey},
			{Path: item.NewPath(name, "00")}, // a name, and not a position
		}
		for _, by := range groupings {
			kinds := Kinds{By: by}
			for _, image := range images {
				kinds.Add(image, keys, "")
			}
			for _, kind := range kinds.Result().Kinds {
				if selected := countSelected(t, kind.Filter, images); selected != kind.Items {
					t.Errorf("%s selects %d items, and its kind has %d", kind.Filter, selected, kind.Items)
				}
			}
		}
	}
}

func countSelected(t *testing.T, filter string, images []item.Value) (selected int) {
	t.Helper()
	condition, err := partiql.Parse(filter)
	if err != nil {
		t.Fatal(err)
	}
	for _, image := range images {
		if condition.Test(new(query.Candidate).Decoded(new(format.Row), query.Known{Image: image})) == query.Yes {
			selected++
		}
	}
	return selected
}

func TestAFrequentKindShowsAfterManyRareOnes(t *testing.T) {
	kinds := Kinds{By: Grouping{Path: item.NewPath("Type")}}
	for i := range 20_000 {
		kinds.Add(imageOf(t, fmt.Sprintf(`{"Type":"rare%d"}`, i)), format.Keys{}, "")
		if i >= 19_000 {
			kinds.Add(imageOf(t, `{"Type":"usual"}`), format.Keys{}, "")
		}
		if len(kinds.byFilter) > maxKinds {
			t.Fatalf("%d kinds are in memory", len(kinds.byFilter))
		}
	}
	result := kinds.Result()
	first := result.Kinds[0]
	if *first.Name != "usual" || first.Items < 999 || result.OtherItems < 20_000-maxKinds {
		t.Errorf("first comes %s with %d items, and %d are of no kind", first.Filter, first.Items, result.OtherItems)
	}
}
