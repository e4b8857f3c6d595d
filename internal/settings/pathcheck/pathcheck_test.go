package pathcheck

import (
	"fmt"
	"strings"
	"testing"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
	"ttlarchive/internal/settings"
)

const order = `{"id":{"S":"1"},"Password":{"S":"x"},"user_name":{"S":"x"},"Gone":{"NULL":true},"a.b":{"S":"x"},
	"Payload":{"S":"{}"},"payment":{"M":{"card":{"S":"x"}}},"odd\u001b":{"M":{"pin":{"N":"1"}}},
	"Lines":{"L":[{"M":{"sku":{"S":"x"}}},{"M":{"price":{"N":"1"}}}]}}`

func TestNearPath(t *testing.T) {
	for typed, want := range map[string]string{
		"payment.card":   "met",
		"Gone":           "met",
		"Lines.1.price":  "met",
		"password":       `is "Password"`,
		"Pasword":        `is "Password"`,
		"Passwrod":       `is "Password"`,
		"userName":       `is "user_name"`,
		"paymnet.crad":   `is "payment.card"`,
		"card":           `is "payment.card"`,
		"user.Password":  `is "Password"`,
		"a.b":            `is "a\.b"`,
		"pin":            `is "odd\x1b.pin"`,
		"Lines.price":    `"Lines.1.price", which is in just one element of the list "Lines"`,
		"Lines.*.price":  `"Lines.1.price"`,
		"Lines[1].price": "met",
		"Lines.7.sku":    `"Lines.0.sku"`,
		"price":          `"Lines.1.price"`,
		"Payload.total":  `"Payload" has the type S`,
		"ip":             "nothing near",
		"Weight":         "nothing near",
		"payment.iban":   "nothing near",
		"0":              "nothing near",
	} {
		path, err := item.ParsePath(typed)
		if err != nil {
			t.Fatal(err)
		}
		survey := New(path)
		survey.Add(itemtest.Decode(t, order).Root())
		got := "met"
		for _, unmet := range survey.Unmet() {
			got = "nothing near"
			if unmet.Near != nil {
				got = unmet.Near.String()
			}
		}
		if !strings.Contains(got, want) || (got == "met") != (want == "met") {
			t.Errorf("%s: got %s, want %s", typed, got, want)
		}
	}
}

func TestLateItemMeetsAPathBeyondTheBounds(t *testing.T) {
	survey := New(item.NewPath("rare"))
	survey.Add(nil)
	if survey.Unmet() != nil {
		t.Error("a path is unmet before any item was seen")
	}
	for i := range maxWalkedItems + 1 {
		survey.Add(itemtest.Decode(t, fmt.Sprintf(`{"a%d":{"N":"1"},"b%[1]d":{"N":"1"}}`, i)).Root())
	}
	if len(survey.Unmet()) != 1 || len(survey.attributes) != maxAttributes {
		t.Errorf("got %v, with %d attributes in memory", survey.Unmet(), len(survey.attributes))
	}
	survey.Add(itemtest.Decode(t, `{"rare":{"N":"1"}}`).Root())
	if survey.Unmet() != nil {
		t.Errorf("got %v, though the last item has the path", survey.Unmet())
	}
}

func TestEachSettingIsNamedOnce(t *testing.T) {
	s, err := settings.Parse(settings.Text{
		ExcludeAttributes: "Password,Payload.pin", Columns: "kind:string", Only: "kind=a,kind=b,id=1", Skip: "kind=c",
	})
	if err != nil {
		t.Fatal(err)
	}
	survey := ForSettings(s)
	survey.Add(itemtest.Decode(t, order).Root())
	got := survey.Warnings()
	want := []string{`exclude "Payload" as a whole`, `Columns names "kind"`, `Only names "kind"`, `Skip names "kind"`}
	if len(got) != len(want) {
		t.Fatalf("got %q", got)
	}
	for i := range want {
		if !strings.Contains(got[i], want[i]) {
			t.Errorf("got %q, want %q", got[i], want[i])
		}
	}
}

func TestStarsAndStringsCountOnlyWhereTheyWork(t *testing.T) {
	const mixed = `{"Doc":{"M":{"pin":{"N":"1"}}},"Lines":{"L":[{"M":{"note":{"S":"{\"to\":1}"}}}]}}`
	const encoded = `{"Doc":{"S":"{\"pin\":1,\"total\":2}"}}`
	for text, want := range map[settings.Text]string{
		{ExcludeAttributes: "Lines.*.price"}:                          "",
		{Columns: "Lines.*.sku:array<string>,Doc.total:bigint"}:       "",
		{ExcludeAttributes: "Lines.price"}:                            `nearest is "Lines.*.price"`,
		{ExcludeAttributes: "Doc.pin"}:                                `(in 1 of 3 read)`,
		{ExcludeAttributes: "Lines.*.note.to"}:                        `exclude "Lines.*.note" as a whole`,
		{ExcludeAttributes: "Doc.total", Columns: "Doc.total:bigint"}: `exclude "Doc" as a whole`,
		{Columns: "Doc.totl:bigint"}:                                  `nearest is "Doc.total"`,
		{Columns: "Lines.sku:string"}:                                 `list, for a column of the type array<string>`,
		{Columns: "Lines.*.price:bigint"}:                             "declare it as array<string>",
		{Columns: "Password.x:string"}:                                "strings that hold JSON",
		{Only: "Lines.price=1"}:                                       `nearest is "Lines.*.price"`,
		{Only: "Lines.*.price=1", Skip: "Lines[*].price=1"}:           "",
		{Skip: "Doc.total=2", Columns: "Doc.total:bigint"}:            `Skip names "Doc.total"`,
	} {
		s, err := settings.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		survey := ForSettings(s)
		for _, image := range []string{order, mixed, encoded} {
			if !survey.Settled() { // as check does
				survey.Add(itemtest.Decode(t, image).Root())
			}
		}
		got := survey.Warnings()
		if len(got) != min(len(want), 1) || !strings.Contains(strings.Join(got, ""), want) {
			t.Errorf("%+v: got %q, want %q", text, got, want)
		}
	}
}
