package check

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"ttlarchive/internal/item"
)

// printedBackfills runs a report's steps in a shell, and returns what follows --from-attribute in each backfill.
func printedBackfills(t *testing.T, r *Report) (arguments []string) {
	t.Helper()
	calls, err := runPrinted(t, r, "s2")
	if err != nil {
		t.Fatal(err)
	}
	const start = "ttlarchive|backfill|--stack|ttl-archive-Orders|--region|us-east-1|--from-attribute"
	for _, call := range calls {
		if rest, found := strings.CutPrefix(call, start); found {
			arguments = append(arguments, rest[1:])
		}
	}
	return arguments
}

func TestTheBackfillThatIsOffered(t *testing.T) {
	const created, updated = `"CreatedAt":{"S":"2020-01-01T00:00:00Z"}`, `"UpdatedAt":{"N":"1700000000000"}`
	for name, c := range map[string]struct{ items, attribute, want string }{
		"no TTL attribute yet": {`{` + created + `}`, "", "CreatedAt|--after|400d|"},
		"the latest time":      {`{` + created + `,` + updated + `}`, "ttl", "UpdatedAt|--after|400d|"},
		"the commonest time": {
			`{` + created + `,` + updated + `},{` + created + `}`, "ttl", "CreatedAt|--after|400d|",
		},
		"an id is no time": {`{"Phone":{"N":"2025550123"}}`, "ttl", ""},
		"milliseconds":     {`{"ttl":{"N":"1700000000000"},` + created + `}`, "ttl", "ttl|--after|0d|"},
		"text, and none": {
			`{"ttl":{"S":"1700000000"}},{` + created + `}`, "ttl", "ttl|--after|0d| CreatedAt|--after|400d|",
		},
		"never":           {`{"ttl":{"N":"0"},` + created + `},{"ttl":{"S":"-1"}}`, "ttl", ""},
		"a name to avoid": {`{"a\nb":{"S":"2020-01-01T00:00:00Z"}}`, "ttl", ""},
	} {
		r := checkTable(t, replies{"DescribeTimeToLive": ttlIsOff, "Scan": `{"Items":[` + c.items + `]}`}, c.attribute)
		if got := strings.Join(printedBackfills(t, r), " "); got != c.want || (r.Saving != nil) != (c.want != "") {
			t.Errorf("%s: want %q, got %q from\n%v", name, c.want, got, r)
		}
	}
}

func TestAnAttributesNameStaysTextInTheBackfill(t *testing.T) {
	for _, name := range []string{
		"made at", "it's $(echo x) `echo y`", `"q"; echo z`, "--yes", "a.b[0]", `a\b`, "*", " a ", "~", "née!",
	} {
		encoded, _ := json.Marshal(name)
		r := checkTable(t, replies{"Scan": fmt.Sprintf(`{"Items":[{%s:{"S":"2020-01-01"}}]}`, encoded)}, "")
		argument, whole := strings.CutSuffix(strings.Join(printedBackfills(t, r), ""), "|--after|400d|")
		path, err := item.ParsePath(argument)
		if !whole || err != nil || !slices.Equal(path.Names(), []string{name}) || path.HasStar() {
			t.Errorf("%q arrives as %q (%v) from\n%v", name, argument, err, r)
		}
	}
}

func TestATTLThatMeansNeverIsNoFinding(t *testing.T) {
	r := checkTable(t, replies{"Scan": `{"Items":[{"ttl":{"N":"0"}},{"ttl":{"N":"253402300799"}}]}`}, "")
	if remarks(r) != "items:advice" || r.Sample.Never != 10 {
		t.Errorf("got\n%v", r)
	}
}

func TestTheSavingIsForTheWholeTable(t *testing.T) {
	// Half of the items have a time, and 1,024 bytes.
	old := `{"at":{"S":"2020-01-01"},"x":{"S":"` + strings.Repeat("x", 1006) + `"}}`
	r := checkTable(t, replies{
		"Scan":          `{"Items":[` + old + `,{}],"LastEvaluatedKey":{"PK":{"S":"a"}}}`,
		"DescribeTable": describe("OLD_IMAGE", `,"ItemCount":209715200`), // so those take 100 GB
	}, "")
	if r.Saving == nil || math.Abs(r.Saving.Archive-2.30) > 0.001 ||
		!strings.Contains(r.String(), "$27.44 a month less") {
		t.Errorf("got\n%v", r)
	}
}
