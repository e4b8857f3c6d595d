package livetable

import (
	"errors"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// Attributes is an item in the SDK's types.
type Attributes = map[string]types.AttributeValue

// ToAttributes converts an item to the SDK's types. It goes through DynamoDB
// JSON, in which numbers are text, so no digit is lost.
func ToAttributes(image item.Value) (Attributes, error) {
	return attributevalue.UnmarshalMapJSON(image.AppendDynamoDB(nil))
}

// FromAttributes is the inverse of ToAttributes. It returns nil for no attributes. Its error quotes no value.
func FromAttributes(values Attributes) (item.Value, error) {
	if len(values) == 0 {
		return nil, nil
	}
	text, err := attributevalue.MarshalMapJSON(values)
	if err != nil {
		return nil, errors.New("a value has no type that DynamoDB JSON knows")
	}
	return item.ParseDynamoDB(text)
}

// Key is an item's key, as the columns pk and sk give it.
type Key struct{ PK, SK string }

// KeyOf returns a row's key.
func KeyOf(row *format.Row) Key { return Key{PK: string(row.PK), SK: string(row.SK)} }

// KeyOfItem returns an item's key as a row holds it.
func KeyOfItem(image item.Value, keys format.Keys) Key {
	key := Key{PK: string(image.Member(keys.Partition.Name).AppendCanonical(nil))}
	if keys.Sort.Name != "" {
		key.SK = string(image.Member(keys.Sort.Name).AppendCanonical(nil))
	}
	return key
}

// Item is the inverse of KeyOfItem.
func (k Key) Item(keys format.Keys) item.Value {
	return item.Keys(
		item.Scalar{Name: keys.Partition.Name, Type: keys.Partition.Type, Text: []byte(k.PK)},
		item.Scalar{Name: keys.Sort.Name, Type: keys.Sort.Type, Text: []byte(k.SK)},
	)
}
