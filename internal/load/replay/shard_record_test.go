package replay

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodbstreams"
	"github.com/aws/aws-sdk-go-v2/service/dynamodbstreams/types"

	"ttlarchive/internal/load/replay/replaytest"
)

func TestARecordFromTheStreamKeepsItsValuesAndHasOneEncoding(t *testing.T) {
	const members = `"a":{"B":""},"b":{"BS":["","AQ=="]},"c":{"L":[]},"d":{"M":{}},"e":{"N":"1.50E2"},` +
		`"f":{"NS":["12345678901234567890123456789012345678"]},"g":{"BOOL":false},"h":{"NULL":true},"i":{"S":""}`
	const image = `{"list":{"L":[{"M":{` + members + `}}]}}`
	const want = `"OldImage":{"list":{"L":[{"M":{` + members + `}}]},"new":{}}`

	shard := &replaytest.Shard{Records: []replaytest.Record{{Keys: "{}", Image: image}}}
	page, err := shard.Client("").GetRecords(t.Context(), &dynamodbstreams.GetRecordsInput{ShardIterator: new("0 0")})
	if err != nil {
		t.Fatal(err)
	}
	page.Records[0].Dynamodb.OldImage["new"] = &types.UnknownUnionMember{Tag: "FUTURE"}
	for range 10 { // a map's order differs each time
		if got := string(encodeRecord(page.Records[0], replaytest.StreamARN)); !strings.Contains(got, want) {
			t.Fatalf("got %s, want it to hold %s", got, want)
		}
	}
}
