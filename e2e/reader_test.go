//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
)

var readerBootstrap = shared(func() (string, error) { return buildFunction("ReaderFunction") })

// readerReply has what a response or an error of the reader function can hold.
type readerReply struct {
	Item                    readerItem
	Items                   []readerItem
	Responses               map[string][]readerItem
	ErrorType, ErrorMessage string
}

type readerItem struct{ Place struct{ S string } }

func (f function) read(t *testing.T, operation string, request row) readerReply {
	t.Helper()
	reply, _ := f.invoke(t, jsonFile(t, row{"operation": operation, "request": request}))
	return decode[readerReply](t, reply)
}

// The archive has something in each folder that the reader looks into, so that all of its rights are judged.
func TestReaderFunctionAnswersFromTheArchiveAndTheTable(t *testing.T) {
	table := bucketName()
	callDynamoDB(t, "CreateTable", row{
		"TableName": table, "BillingMode": "PAY_PER_REQUEST",
		"AttributeDefinitions": []row{
			{"AttributeName": "PK", "AttributeType": "S"}, {"AttributeName": "SK", "AttributeType": "S"},
		},
		"KeySchema": []row{{"AttributeName": "PK", "KeyType": "HASH"}, {"AttributeName": "SK", "KeyType": "RANGE"}},
	})
	const customer = "private-customer"
	key := func(order string) row { return row{"PK": row{"S": customer}, "SK": row{"S": order}} }
	for _, order := range []string{"b", "c"} {
		live := key(order)
		live["Place"] = row{"S": order + " live"}
		callDynamoDB(t, "PutItem", row{"TableName": table, "Item": live})
	}
	s := newStack(t, map[string]string{"TableName": table, "PartitionKey": "PK", "SortKey": "SK", "Deletes": "all"})
	archiver := startArchiver(t, s.environment()...)
	deliver := func(record string) {
		archiver.mustInvoke(t, jsonFile(t, row{"Records": []row{decode[row](t, []byte(record))}}))
	}
	day := format.Today(time.Now()) - 5
	removalOf := func(order, place string) string {
		keys := fmt.Sprintf(`"PK":{"S":%q},"SK":{"S":%q}`, customer, order)
		return archivetest.Removal(day, `"Keys":{`+keys+`},"OldImage":{`+keys+`,"Place":{"S":"`+place+`"}}`)
	}
	for _, order := range []string{"a", "b", "d", "e"} {
		deliver(removalOf(order, order+" archived"))
	}
	ttlarchive(t, "compact", "--archive", s.url)
	ttlarchive(t, "erase", "--archive", s.url, "--where", "Place=e archived", "--yes")
	manyKeys := []string{"erase", "--archive", s.url, "--yes"} // too many for the index of markers to hold
	for i := range 500 {
		manyKeys = append(manyKeys, "--pk", fmt.Sprint("stranger-", i))
	}
	ttlarchive(t, manyKeys...)
	// No sweep has seen these two, so the reader needs the markers and their tombstones.
	deliver(removalOf("e", "e archived"))
	deliver(removalOf("d", "d archived"))
	deliver(archivetest.Removal(day, `"Keys":{"PK":{"S":"other"},"SK":{"S":"a"}},"OldImage":{"PK":{"X":"other"}}`))

	reader := startFunction(t, readerBootstrap(t), "ARCHIVE_URL="+s.url,
		"LIVE_TABLE=arn:aws:dynamodb:"+region+":123456789012:table/"+table)
	expect := func(reply readerReply, items []readerItem, want ...string) {
		t.Helper()
		var got []string
		for _, item := range items {
			got = append(got, item.Place.S)
		}
		if !slices.Equal(got, want) || reply.ErrorType != "" {
			t.Errorf("got %+v, want %q", reply, want)
		}
	}
	query := row{
		"TableName": table, "KeyConditionExpression": "PK = :pk",
		"ExpressionAttributeValues": row{":pk": row{"S": customer}},
	}
	reply := reader.read(t, "Query", query)
	expect(reply, reply.Items, "a archived", "b live", "c live", "d archived")
	reply = reader.read(t, "GetItem", row{"TableName": table, "Key": key("a")})
	expect(reply, []readerItem{reply.Item}, "a archived")
	reply = reader.read(t, "BatchGetItem", row{"RequestItems": row{table: row{"Keys": []row{key("b"), key("e")}}}})
	expect(reply, reply.Responses[table], "b live")

	// DynamoDB's message for this mistake quotes both bounds.
	query["KeyConditionExpression"] = "PK = :pk AND SK BETWEEN :pk AND :a"
	query["ExpressionAttributeValues"] = row{":pk": row{"S": customer}, ":a": row{"S": "a"}}
	reply = reader.read(t, "Query", query)
	if reply.ErrorType != "ValidationException" || !strings.Contains(reply.ErrorMessage, customer) {
		t.Errorf("got %+v, want a ValidationException with the bounds", reply)
	}
	reader.read(t, "DescribeTable", row{"TableName": table}) // By its end, the one before has logged all that it will.
	if strings.Contains(reader.log(), customer) {
		t.Error("the function has logged a key")
	}
}

// sam local invoke gives the function the variables that the template resolves to.
func TestReaderFunctionAnswersItsSampleUnderSamLocal(t *testing.T) {
	stack := translateTemplate(t).with(t, stackValues("Reader=on"))
	env := []string{"AWS_SAM_LOCAL=true"}
	for name, value := range cfnAs[map[string]any](t, stack.property("ReaderFunction", "Environment.Variables")) {
		env = append(env, name+"="+cfnAs[string](t, value))
	}
	event := filepath.Join(checkout, "cmd", "reader", "event.json")
	empty := startFunction(t, readerBootstrap(t), append(env, "TMPDIR="+t.TempDir())...)
	if reply := empty.mustInvoke(t, event); strings.TrimSpace(string(reply)) != "{}" {
		t.Errorf("with no archive, got %s, want no item", reply)
	}

	local := t.TempDir()
	ingest(t, local, sample("ttl.json"))
	filled := startFunction(t, readerBootstrap(t), append(env, "LOCAL_ARCHIVE_URL="+local)...)
	if reply := filled.mustInvoke(t, event); !strings.Contains(string(reply), `"UserID":{"S":"U001"}`) {
		t.Errorf("got %s, want the first item of ttl.json", reply)
	}
}
