package tablewrite

import (
	"bytes"
	"maps"
	"reflect"
	"slices"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"ttlarchive/internal/item"
)

// Attributes is an item in the SDK's types.
type Attributes = map[string]types.AttributeValue

// ToAttributes converts an item to the SDK's types. It goes through DynamoDB
// JSON, in which numbers are text, so no digit is lost.
func ToAttributes(image item.Value) (Attributes, error) {
	return attributevalue.UnmarshalMapJSON(image.AppendDynamoDB(nil))
}

// SameItem reports whether two items are equal. DynamoDB rewrites numbers and
// reorders sets, so both items are normalized first, in place.
func SameItem(a, b Attributes) bool {
	return maps.EqualFunc(a, b, func(a, b types.AttributeValue) bool {
		normalize(a)
		normalize(b)
		return reflect.DeepEqual(a, b)
	})
}

func normalize(v types.AttributeValue) {
	plain := func(number string) string {
		parsed, _ := item.ParseNumber([]byte(number))
		return string(parsed.AppendPlain(nil))
	}
	switch v := v.(type) {
	case *types.AttributeValueMemberN:
		v.Value = plain(v.Value)
	case *types.AttributeValueMemberB:
		v.Value = append([]byte{}, v.Value...)
	case *types.AttributeValueMemberNS:
		for i, number := range v.Value {
			v.Value[i] = plain(number)
		}
		slices.Sort(v.Value)
	case *types.AttributeValueMemberSS:
		slices.Sort(v.Value)
	case *types.AttributeValueMemberBS:
		slices.SortFunc(v.Value, bytes.Compare)
	case *types.AttributeValueMemberL:
		for _, member := range v.Value {
			normalize(member)
		}
	case *types.AttributeValueMemberM:
		for _, member := range v.Value {
			normalize(member)
		}
	}
}

// Units estimates what a write of the item costs the table itself: a unit for each KB begun.
func Units(image item.Value) int { return (Size(image) + 1023) / 1024 }

// Size estimates the bytes that DynamoDB counts for a value.
func Size(v item.Value) int {
	switch v.Type() {
	case item.S:
		return len(v.Text())
	case item.B:
		return len(v.Text()) * 3 / 4
	case item.N:
		number, _ := v.Number()
		return (number.Digits()+1)/2 + 1
	case item.BOOL, item.NULL:
		return 1
	default:
		total := 3
		for member := range v.Members() {
			total += len(member.Name()) + Size(member) + 1
		}
		return total
	}
}

// IsSigned reports whether the AWS Database Encryption SDK wrote the item.
func IsSigned(image item.Value) bool {
	return image.Member("aws_dbe_head") != nil || image.Member("aws_dbe_foot") != nil
}
