package replaytest

import (
	"fmt"
	"strconv"
	"strings"

	json "github.com/go-json-experiment/json/v1"
)

// StreamARN names the stream of every Shard.
const StreamARN = "arn:aws:dynamodb:us-east-1:123456789012:table/Sessions/stream/2026-11-02T08:15:00.000"

// Kind is what happened to an item.
type Kind int

// The kinds of record.
const (
	Expiry Kind = iota
	ApplicationDelete
	Insert
)

// Record is one change.
type Record struct {
	Position    int // in the shard, from 0
	Kind        Kind
	Day         int    // after 2026-12-01
	Keys, Image string // DynamoDB JSON
}

// Expired returns the expiry of an item whose key is called id.
func Expired(position int) Record {
	key := fmt.Sprintf(`"id":{"S":"item-%d"}`, position)
	return Record{Position: position, Keys: "{" + key + "}", Image: "{" + key + `,"token":{"S":"secret"}}`}
}

// EventID is the record's eventID.
func (r Record) EventID() string { return fmt.Sprintf("event-%03d", r.Position) }

// Sequence numbers gain a digit at position 3, so they do not sort as text.
func (r Record) sequence() string { return strconv.Itoa(700 + 100*r.Position) }

// encode writes the record as Lambda does, or else as the Streams API does.
func (r Record) encode(lambda bool) string {
	name := "REMOVE"
	image := "OldImage"
	identity := ""
	source := ""
	switch {
	case r.Kind == Insert:
		name = "INSERT"
		image = "NewImage"
	case r.Kind == Expiry && lambda:
		identity = `,"userIdentity":{"principalId":"dynamodb.amazonaws.com","type":"Service"}`
	case r.Kind == Expiry:
		identity = `,"userIdentity":{"PrincipalId":"dynamodb.amazonaws.com","Type":"Service"}`
	}
	if lambda {
		source = `,"eventSourceARN":"` + StreamARN + `"`
	}
	return fmt.Sprintf(`{"eventID":%q,"eventName":%q,"awsRegion":"us-east-1","dynamodb":`+
		`{"ApproximateCreationDateTime":%d,"Keys":%s,%q:%s,"SequenceNumber":%q}%s%s}`,
		r.EventID(), name, 1796116447+86400*r.Day, r.Keys, image, r.Image, r.sequence(), identity, source)
}

func list(records []Record, lambda bool) string {
	texts := make([]string, len(records))
	for i, record := range records {
		texts[i] = record.encode(lambda)
	}
	return `"Records":[` + strings.Join(texts, ",") + "]"
}

// Event is a batch as Lambda delivers it.
func Event(batch ...Record) []byte { return []byte("{" + list(batch, true) + "}") }

// Payload is how much of its batch a failure object holds, and in what form.
type Payload string

// The payloads. The first two are whole.
const (
	AsString Payload = "string"
	AsObject Payload = "object"
	Short    Payload = "short"
	Cut      Payload = "cut"
	Absent   Payload = "absent"
)

// Payloads lists them all.
var Payloads = []Payload{AsString, AsObject, Short, Cut, Absent}

// Whole reports whether the payload needs nothing from the stream.
func (p Payload) Whole() bool { return p == AsString || p == AsObject }

// Failure is the object that Lambda stores when it gives up on a batch.
func Failure(payload Payload, batch ...Record) []byte {
	object := fmt.Appendf(nil,
		`{"requestContext":{"condition":"RecordAgeExceeded"},"version":"1.0","DDBStreamBatchInfo":`+
			`{"shardId":"shardId-1","startSequenceNumber":%q,"endSequenceNumber":%q,"batchSize":%d,"streamArn":%q}`,
		batch[0].sequence(), batch[len(batch)-1].sequence(), len(batch), StreamARN)
	event := Event(batch...)
	switch payload {
	case Absent:
		return append(object, '}')
	case AsObject:
		return fmt.Appendf(object, `,"payload":%s}`, event)
	case Short:
		event = Event(batch[:len(batch)/2]...)
	case Cut:
		event = event[:len(event)*2/3]
	case AsString:
	}
	quoted, _ := json.Marshal(string(event)) // a string always encodes
	return fmt.Appendf(object, `,"payload":%s}`, quoted)
}
