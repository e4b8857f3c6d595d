package ion_test

import (
	"slices"
	"strings"
	"testing"

	"ttlarchive/internal/stream"
	"ttlarchive/internal/stream/ion"
)

// read returns each item of some Ion as DynamoDB JSON.
func read(text string) (items []string, err error) {
	options := stream.ItemOptions{PartitionKey: "id", Ion: ion.ToJSON}
	_, err = stream.ReadItems(strings.NewReader(text), options, func(record *stream.Record) error {
		items = append(items, record.Fault+string(record.OldImage.Root().AppendDynamoDB(nil)))
		return nil
	})
	return items, err
}

func TestEveryValueIsThatOfTheJSONExport(t *testing.T) {
	const digits = "12345678901234567890123456789012345678"
	for value, want := range map[string]string{
		`179d7`:                        `{"N":"1790000000"}`,
		`103.`:                         `{"N":"103"}`,
		`0.`:                           `{"N":"0"}`,
		`-8.5`:                         `{"N":"-8.5"}`,
		`6d-3`:                         `{"N":"0.006"}`,
		`7`:                            `{"N":"7"}`,
		digits + `.`:                   `{"N":"` + digits + `"}`,
		`""`:                           `{"S":""}`,
		`"é𝄞\"\\\n"`:                   `{"S":"é𝄞\"\\\n"}`,
		`"\xe9\u20ac\U0001d11e"`:       `{"S":"é€𝄞"}`,
		`"\ud834\udd1e\\ud834"`:        `{"S":"𝄞\\ud834"}`,
		`{{AQLI}}`:                     `{"B":"AQLI"}`,
		`{{}}`:                         `{"B":""}`,
		`false`:                        `{"BOOL":false}`,
		`null`:                         `{"NULL":true}`,
		`[]`:                           `{"L":[]}`,
		`{}`:                           `{"M":{}}`,
		`{'a é':[1.,{name:true}]}`:     `{"M":{"a é":{"L":[{"N":"1"},{"M":{"name":{"BOOL":true}}}]}}}`,
		`{'$10':1.,'null':2.}`:         `{"M":{"$10":{"N":"1"},"null":{"N":"2"}}}`,
		`$dynamodb_SS::["x","y"]`:      `{"SS":["x","y"]}`,
		`$dynamodb_NS::[1.5,2d1]`:      `{"NS":["1.5","20"]}`,
		`[$dynamodb_BS::[{{ aGk= }}]]`: `{"L":[{"BS":["aGk="]}]}`,
	} {
		line := `$ion_1_0 {Item:{id:"a",v:` + value + "}}\n"
		want = `{"id":{"S":"a"},"v":` + want + `}`
		if got, err := read(line + line); err != nil || !slices.Equal(got, []string{want, want}) {
			t.Errorf("%s: got %q, %v", value, got, err)
		}
	}
}

func TestBadIonEndsTheFileWithoutQuotingIt(t *testing.T) {
	for _, bad := range []string{
		`{Item:{id:"secret`, `{Item:{id:"b",v:1.`, `{Item:{id:"b"}`, `{Item:{id:"b",v:secret}}`, `{secret:1}`, `secret`,
		`{Item:{id:"b",v:1e0}}`, `{Item:{id:"b",v:secret::[]}}`, `{Item:{id:"b",v:$dynamodb_SS::[1.]}}`, `{Item:null}`,
		`{Item:{id:"b",v:"\ud834"}}`, `{Item:{id:"b",v:` + strings.Repeat("[", 1000),
	} {
		got, err := read(`$ion_1_0 {Item:{id:"a"}}` + "\n" + bad)
		if len(got) != 1 || err == nil || !strings.HasPrefix(err.Error(), "line 2") ||
			strings.Contains(err.Error(), "secret") {
			t.Errorf("%.40s: got %q, %v", bad, got, err)
		}
	}
}
