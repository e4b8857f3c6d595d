package check

import (
	"strings"
	"testing"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

func TestStackComparesSettingsWithItems(t *testing.T) {
	const items = `{"Items":[{"ttl":{"N":"9999999999"},"Token":{"S":"secret"},"Lines":{"L":[{"M":{"price":{"N":"1"}}}]},
		"a":{"M":{}},"b":{"L":[]},"c":{"B":"AQ=="},"d":{"SS":["x"]},"e":{"NS":["1"]},"f":{"BS":["AQ=="]},
		"g":{"BOOL":false},"h":{"NULL":true},"<é>":{"S":""},"J":{"S":"{\"x\":\"secret\"}"}}]}`
	for _, c := range []struct{ settings, scan, remarks, says string }{
		{`"ttl_attribute":"ttl","exclude_attributes":"Token,Lines.0.price,a,b,h,<é>"`, items, "", "every path"},
		{`"ttl_attribute":"ttl","exclude_attributes":"token"`, items, "paths:advice", `nearest is "Token"`},
		{
			`"ttl_attribute":"ttl","columns":"price:bigint","skip":"x=1"`, items, "paths:advice paths:advice",
			`"Lines.*.price"`,
		},
		{`"ttl_attribute":"ttl","exclude_attributes":"Lines.*.price","columns":"J.x:string"`, items, "", "every path"},
		{`"ttl_attribute":"ttl","exclude_attributes":"J.x"`, items, "paths:advice", `exclude "J" as a whole`},
		{`"ttl_attribute":"ttl","only":"x=1"`, `{"Items":[]}`, "paths:advice", "no item was found"},
		{`"ttl_attribute":"ttl","only":"x=1"`, "", "items:unknown paths:unknown", "dynamodb:Scan"},
		{
			`"ttl_attribute":""`, items, "settings:finding",
			`needs "ttl": deploy with that, then run ttlarchive compact --rewrite`,
		},
	} {
		archive := store.Dir(t.TempDir())
		manifest := `{"format":1,"settings":{"partition_key":"PK",` + c.settings + `}}`
		if err := archive.Swap(t.Context(), format.ManifestKey, []byte(manifest), ""); err != nil {
			t.Fatal(err)
		}
		stack := Stack{
			Table: "Orders", MappingID: "m1", Function: "f", Archive: archive, Failures: store.Dir(t.TempDir()),
		}
		r := checker(t, replies{"Scan": c.scan}).Stack(t.Context(), stack)
		text := r.String()
		if remarks(r) != c.remarks || !strings.Contains(text, c.says) ||
			strings.Contains(text, "secret") {
			t.Errorf("%s: want %q and %q, got\n%v", c.settings, c.remarks, c.says, r)
		}
	}
}
