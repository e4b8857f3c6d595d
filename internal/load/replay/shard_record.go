package replay

import (
	"cmp"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodbstreams/types"
	json "github.com/go-json-experiment/json/v1"
)

// encodeRecord returns a record as Lambda would have delivered it, so that both give the same row.
func encodeRecord(record types.Record, streamARN string) []byte {
	change := cmp.Or(record.Dynamodb, new(types.StreamRecord))
	var seconds *int64
	if at := change.ApproximateCreationDateTime; at != nil {
		seconds = new(at.Unix())
	}
	fields := map[string]any{
		"ApproximateCreationDateTime": seconds,
		"SequenceNumber":              change.SequenceNumber,
		"Keys":                        nil,
		"OldImage":                    nil,
	}
	if change.Keys != nil {
		fields["Keys"] = encodeAttributes(change.Keys)
	}
	if change.OldImage != nil {
		fields["OldImage"] = encodeAttributes(change.OldImage)
	}
	encoded, _ := json.Marshal(map[string]any{ // of types that always encode
		"eventID":        record.EventID,
		"eventName":      record.EventName,
		"awsRegion":      record.AwsRegion,
		"eventSourceARN": streamARN,
		"userIdentity":   record.UserIdentity,
		"dynamodb":       fields,
	})
	return encoded
}

func encodeAttributes(attributes map[string]types.AttributeValue) map[string]any {
	members := make(map[string]any, len(attributes))
	for name, value := range attributes {
		members[name] = encodeValue(value)
	}
	return members
}

// encodeValue returns a value that encoding/json writes as DynamoDB JSON.
//
// Maps and lists are not left to attributevalue, which writes a map's members
// in random order. Replaying a batch again must give the same bytes, because a
// file is named by its content.
func encodeValue(value types.AttributeValue) any {
	switch value := value.(type) {
	case *types.AttributeValueMemberM:
		return map[string]any{"M": encodeAttributes(value.Value)}
	case *types.AttributeValueMemberL:
		elements := make([]any, len(value.Value))
		for i, element := range value.Value {
			elements[i] = encodeValue(element)
		}
		return map[string]any{"L": elements}
	}
	// A type that is newer than the SDK becomes a value without a type, which sends the record to quarantine.
	unknown := json.RawMessage("{}")
	converted, err := attributevalue.FromDynamoDBStreams(value)
	if err != nil {
		return unknown
	}
	text, err := attributevalue.MarshalJSON(converted)
	if err != nil {
		return unknown
	}
	return json.RawMessage(text)
}
