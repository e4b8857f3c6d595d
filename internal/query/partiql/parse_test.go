package partiql_test

import (
	"errors"
	"strings"
	"testing"

	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/query/partiql"
)

var order = &format.Row{
	Layout: new(format.Layout),
	Item: []byte(`{"Type":"order","Total":1E2,"Big":12345678901234567890123456789012345678,"SK":"ORDER#1","size":3,` +
		`"Tags":["vip","é"],"Scores":[1,2.0],"Raw":"AQI=","Paid":true,"Gone":null,"odd \"name":{"city":"it's"},` +
		`"Lines":[{"sku":"A-1","qty":1},{"sku":"B-2","qty":9}],"Payload":"{\"a\":[{\"b\":\"[7]\"}]}","Text":"[no",` +
		`"Word":"é𝄞","Limit":100,"Later":"+w==","Empty":[],"Nothing":{},"Same":{"city":"it's"}}`),
	ItemTypes: []byte(`{"Tags":"SS","Scores":"NS","Raw":"B","Later":"B"}`),
}

func verdict(t *testing.T, text string, row *format.Row) query.Verdict {
	t.Helper()
	condition, err := partiql.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return condition.Test(new(query.Candidate).Stored(row))
}

var holding = []string{
	`Type = 'order' AND Total >= 100 AND NOT begins_with(SK, 'DRAFT#')`,
	`Lines[*].sku IN ['X', 'B-2'] and contains(Tags, 'vip') And size(Lines) BETWEEN 2 AND 5`,
	`"odd ""name".city = 'it''s'`, `"odd ""name"['city'] <> 'x'`, `"odd name".city IS MISSING`,
	`Total = 100.0`, `99.99 < Total`, `Total != 1`, `Total IN (1, 1e2)`, `Total NOT BETWEEN -5 AND .5`,
	`Big > 12345678901234567890123456789012345677`, `Type NOT IN ['a']`, `Type > 'Order'`,
	`Paid = TRUE`, `Paid <> false`, `Gone IS NULL`, `Gone IS NOT MISSING`, `Gone = NULL`, `Type IS NOT NULL`,
	`contains(Type, 'rde')`, `contains(Scores, 2)`, `Tags[*] = 'é'`, `Lines[1].qty = 9`,
	`size = 3`, `size(Raw) = 2`, `size(Tags[*]) = 1`, `size("odd ""name") = 1`,
	`attribute_type(Tags, 'SS')`, `exists(Raw)`, `attribute_not_exists(x)`,
	`Payload.a[0].b[*] = 7`, `begins_with(Payload, '{')`,
	`Type = 'x' AND Paid = false OR Total = 100`, `NOT (Type = 'x' OR Absent = 1)`, `NOT NOT Paid = true`,
	`Total <> '100'`, `Absent <> 1`, `Gone <> 'x'`, `Type <> null`, `Tags[*] <> 'x'`, `size(Total) <> 1`,
	`size(Word) = 3`, `true = Paid`, `Paid IS BOOL`, `Type is string`, `Total IS NUMBER`, `Raw IS BINARY`,
	`Lines IS LIST`, `Same IS MAP`, `Tags IS NOT LIST`,
	`attribute_exists(Raw) = true`, `exists(x) = FALSE`, `contains(Tags, 'vip') <> false`, `missing(Raw) != true`,
	"-- a note\nType = /* 'x' OR\n */ 'order' -- OR it's", `Type <> '-- /*'`,
	`Tags = <<'é', 'vip'>>`, `Scores = <<2, 1.0>>`, `Empty = []`, `Nothing = {}`, `Tags <> ['vip', 'é']`,
	`Lines = [{'qty': 1, 'sku': 'A-1'}, {'sku': 'B-2', 'qty': 9.0}]`, `contains(Lines, {'sku': 'B-2', 'qty': 9})`,
	`Empty IN [1, []]`, `Total BETWEEN 100 AND 100`,
	`Total = Limit`, `Total <> Type`, `Total <> Absent`, `Absent <> Absent`, `Lines[0].qty < Lines[1].qty`,
	`Same = "odd ""name"`, `Tags = Tags`, `Raw < Later`, `size(Lines) = size(Tags)`, `size > size(Lines)`,
	`5 BETWEEN size AND Total`, `Total IN [size, Limit]`, `Payload.a[0].b[0] < Lines[*].qty`,
}

func TestConditions(t *testing.T) {
	for _, text := range holding {
		if verdict(t, text, order) != query.Yes {
			t.Errorf("%s does not hold", text)
		}
	}
	for _, text := range []string{
		`Total = '100'`, `Total <> 100`, `Tags[*] <> 'vip'`, `Absent IS NULL`, `type = 'order'`, `Raw = 'AQI='`,
		`Big = 12345678901234567890123456789012345679`, `Tags = 'vip'`, `Tags[0] = 'vip'`, `contains(Tags, 'vi')`,
		`Lines[*].qty BETWEEN 2 AND 8`, `Lines.sku = 'A-1'`, `Lines[2] IS NOT MISSING`, `size(Total) >= 0`,
		`begins_with(Total, '1')`, `contains(Type, 1)`, `Text[*] IS NOT MISSING`,
		`Type = 'x' AND (Paid = false OR Total = 100)`, `NOT Paid = true AND Total = 100`,
		`size(Word) = 6`, `Type IS BOOL`, `exists(Raw) = false`, `Tags = <<'vip'>>`, `Tags = <<'vip', 'é', 'x'>>`,
		`Lines = [{'sku': 'B-2', 'qty': 9}, {'qty': 1, 'sku': 'A-1'}]`, `Lines[0] = {'sku': 'A-1'}`, `Empty = {}`,
		`Nothing = {'a': 1}`, `Empty = [1]`, `Absent = Absent`, `Total < Type`, `Paid <= Paid`, `Lines >= Lines`,
	} {
		if verdict(t, text, order) != query.No {
			t.Errorf("%s is not false", text)
		}
	}
}

func TestWhatWasExcludedIsUnknown(t *testing.T) {
	row := &format.Row{
		Layout:   new(format.Layout),
		Item:     []byte(`{"Type":"order","Lines":[{"sku":"A"}],"Pair":[null,2],"Address":{"city":"x"}}`),
		Excluded: []string{"Email", "Lines.*.price", "Pair.0", "Address.street"},
	}
	for text, want := range map[string]query.Verdict{
		`Email = 'a'`: query.Unknown, `Email IS MISSING`: query.Unknown, `NOT Email.x = 1`: query.Unknown,
		`Lines[0].price > 1`: query.Unknown, `Pair[0] IS NULL`: query.Unknown, `size(Address) = 1`: query.Unknown,
		`contains(Pair, 1)`: query.Unknown, `contains(Pair, 2)`: query.Yes, `Pair[*] = 2`: query.Yes,
		`Email = 'a' OR Type = 'order'`: query.Yes, `Email = 'a' AND Type = 'x'`: query.No,
		`Lines[*].sku = 'B'`: query.No, `size(Lines) = 1`: query.Yes,
		`Email <> 'a'`: query.Unknown, `Lines = [{'sku': 'A'}]`: query.Unknown, `Type <> Email`: query.Unknown,
		`contains(Lines, {'sku': 'A'})`: query.Unknown, `Address = Address`: query.Unknown,
		`Type = Absent`: query.No,
	} {
		if got := verdict(t, text, row); got != want {
			t.Errorf("%s gives %d, want %d", text, got, want)
		}
	}
}

func TestAMistakeIsPointedAt(t *testing.T) {
	for marked, cause := range map[string]string{
		`contains(Type, ‸order)`:                "single quotes",
		`a = [‸"order"]`:                        "single quotes",
		`‸'Type' = 'order'`:                     "two values",
		`a BETWEEN ‸10 AND 9`:                   "reversed",
		`a BETWEEN ‸'b' AND 'a'`:                "reversed",
		`a = <<1, ‸'b'>>`:                       "a set holds",
		`a = {'b': 1, ‸'b': 2}`:                 "twice",
		`a = <<1, ‸1.0>>`:                       "twice",
		`a < ‸[1]`:                              "have an order",
		`a ‸IS DATE`:                            "IS takes",
		`a = 1 ‸/* b`:                           "never closed",
		"a = " + strings.Repeat("[", 64) + "‸[": "nested",
		`Type = ‸'order`:                        "never closed",
		`Type =‸= 'a'`:                          "not expected",
		`Type = 'a' AND‸`:                       "ends too early",
		`‸`:                                     "ends too early",
		`Type ‸LIKE 'a%'`:                       "not expected",
		`é = 1 ‸x = 2`:                          "not expected",
		`(Total > 1‸`:                           "ends too early",
		`my‸-name = 1`:                          "double quotes",
		`a = 1 AND ‸starts_with(a,'b')`:         "the functions are",
		`a = 1 AND (b = 2 OR c > ‸)`:            "not expected",
		`Total >= ‸`:                            "ends too early",
		`a IN [1, ‸]`:                           "not expected",
		`a‸[-1] = 1`:                            "whole number",
		`a > ‸true`:                             "have an order",
		`a BETWEEN 1 AND ‸'b'`:                  "both",
		`a = ‸1e9999`:                           "range",
		strings.Repeat("(NOT ", 32) + "‸(a = 1": "nested",
		"‸" + strings.Repeat("a = 1 OR ", 1000): "longer",
	} {
		before, after, _ := strings.Cut(marked, "‸")
		_, err := partiql.Parse(before + after)
		mistake, ok := errors.AsType[*partiql.Error](err)
		if !ok || mistake.Offset != len(before) || !strings.Contains(mistake.Cause, cause) {
			t.Errorf("%.50s: got %v, want %q", marked, err, cause)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range holding {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		condition, err := partiql.Parse(text)
		if err != nil {
			if !strings.HasSuffix(err.Error(), "^") {
				t.Fatalf("no place in %v", err)
			}
			return
		}
		got := condition.Test(new(query.Candidate).Stored(order))
		negated, err := partiql.Parse("NOT (" + text + "\n)")
		if err == nil && (got == query.Unknown || negated.Test(new(query.Candidate).Stored(order)) == got) {
			t.Fatalf("%q gives %d, and so does its negation", text, got)
		}
	})
}
