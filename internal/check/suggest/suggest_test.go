package suggest_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"ttlarchive/internal/check/suggest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

func decode(t *testing.T, plain string) item.Value {
	t.Helper()
	var it item.Item
	if err := it.DecodePlain([]byte(plain), nil); err != nil {
		t.Fatal(err)
	}
	return it.Root()
}

func survey(t *testing.T, used string, items ...string) suggest.Result {
	t.Helper()
	var s suggest.Survey
	for _, plain := range items {
		s.Add(decode(t, plain), "id")
	}
	var columns format.Columns
	if used != "" {
		columns, _ = format.ParseColumns(used)
	}
	return s.Result(columns)
}

func TestProposals(t *testing.T) {
	for _, c := range []struct{ items, used, want string }{
		{items: `{"id":"a","n":1} {"n":-2}`, want: "n:bigint"},
		{items: `{"n":1.5} {"n":20.25}`, want: "n:decimal(18,2)"},
		{items: `{"n":9223372036854775808}`, want: "n:decimal(38,0)"},
		{items: `{"n":1E+30} {"n":1E-30}`, want: "n:string"},
		{items: `{"n":1} {"n":"x"}`, want: "n:string"},
		{items: `{"CreatedAt":1796112000,"phone":2125550100}`, want: "CreatedAt:timestamp,phone:bigint"},
		{items: `{"CreatedAt":1796112000.1234}`, want: "CreatedAt:timestamp"},
		{items: `{"a":"2026-12-01T09:00:00Z","b":"2026-12-01T09:00:00.123456Z"}`, want: "a:timestamp,b:timestamp"},
		{
			items: `{"ok":true,"tags":["a"],"lines":[{"a":1}],"order":{"total":2},"gone":null}`,
			want:  "ok:boolean,order.total:bigint,tags:array<string>",
		},
		{
			items: `{"reason":"x","a.b":1,"größe":1}`,
			want:  `a\.b:bigint,größe:bigint:attr_gr_e,reason:string:attr_reason`,
		},
		{items: `{"n":1,"m":1}`, used: "n:string,m:bigint:old", want: "m:bigint:old,n:bigint:attr_n"},
	} {
		got := survey(t, c.used, strings.Fields(c.items)...).Columns
		if _, err := format.ParseColumns(got); got != c.want || err != nil {
			t.Errorf("%s: got %s (%v), want %s", c.items, got, err, c.want)
		}
	}
}

func TestNoProposalLosesDigits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		items := make([]string, 1+random.IntN(20))
		spread := 1 + random.IntN(40)
		for i := range items {
			items[i] = fmt.Sprintf(`{"time":%dE%d}`, random.Int64()>>random.IntN(63), random.IntN(spread)-spread/2)
		}
		proposal := survey(t, "", items...).Proposals[0]
		for _, plain := range items {
			if proposal.Type.Kind == format.Double || !proposal.Type.Fits(decode(t, plain).At(proposal.Path)) {
				t.Fatalf("%v does not hold %s", proposal.Type, plain)
			}
		}
		if proposal.Fits != len(items) || proposal.Occurs != len(items) {
			t.Fatalf("counted %d of %d, for %d items", proposal.Fits, proposal.Occurs, len(items))
		}
	}
}
