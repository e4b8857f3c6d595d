// Package tablesurvey tells, without reading all of a table, what it holds, what that costs, and who reads its stream.
package tablesurvey

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/scan"
)

const (
	// segments spread the sample over the table, where one scan would stay with a few partition keys.
	segments = 10
	pageSize = 100
)

// Sampler reads a few of a table's items.
type Sampler struct {
	Client dynamodb.ScanAPIClient
	Table  string // or its ARN
	Size   int    // the most items to read
}

// Scan passes items to visit until it has read Size of them, or done returns
// true. It takes a page of each segment in turn. It also bounds the number of pages,
// because a large item costs its whole size even if only one attribute is asked for.
func (s Sampler) Scan(
	ctx context.Context,
	request dynamodb.ScanInput,
	visit func(map[string]types.AttributeValue) error,
	done func() bool,
) (wholeTable bool, err error) {
	var queue []dynamodb.ScanInput
	request.TableName = &s.Table
	request.TotalSegments = new(int32(segments))
	for segment := range int32(segments) {
		request.Segment = &segment
		queue = append(queue, request)
	}
	itemsLeft := s.Size
	for range segments + s.Size/pageSize {
		if len(queue) == 0 || itemsLeft <= 0 || done() {
			break
		}
		input := queue[0]
		queue = queue[1:]
		input.Limit = new(int32(min(pageSize, itemsLeft)))
		page, err := s.Client.Scan(ctx, &input)
		if err != nil {
			return false, err
		}
		for _, attributes := range page.Items {
			if err := visit(attributes); err != nil {
				return false, err
			}
		}
		itemsLeft -= len(page.Items)
		if len(page.LastEvaluatedKey) > 0 {
			input.ExclusiveStartKey = page.LastEvaluatedKey
			queue = append(queue, input)
		}
	}
	return len(queue) == 0, nil
}

// Items is Scan for whole items.
func (s Sampler) Items(ctx context.Context, visit func(item.Value), done func() bool) (wholeTable bool, err error) {
	decode := func(attributes map[string]types.AttributeValue) error {
		image, err := Decode(attributes)
		if err != nil {
			return err
		}
		visit(image)
		return nil
	}
	return s.Scan(ctx, dynamodb.ScanInput{}, decode, done)
}

// Never is the done of a sample that runs to its size.
func Never() bool { return false }

// Scale returns how many of the table's items each sampled item stands for.
// DynamoDB counts items about every six hours, so that of a young table is not known, and is given as 1.
func Scale(described *types.TableDescription, sampled int, wholeTable bool) (scale float64, known bool) {
	counted := aws.ToInt64(described.ItemCount)
	if wholeTable || sampled == 0 || counted < int64(sampled) {
		return 1, wholeTable
	}
	return float64(counted) / float64(sampled), true
}

// Decode converts an item from the SDK's types, by way of DynamoDB JSON.
func Decode(attributes map[string]types.AttributeValue) (item.Value, error) {
	text, err := sortedJSON(attributes)
	if err != nil {
		return nil, err
	}
	return DecodeJSON(text)
}

// DecodeJSON reads an item in DynamoDB JSON.
func DecodeJSON(text []byte) (item.Value, error) {
	var scanner scan.Scanner
	scanner.Reset(text, 0)
	var image item.Item
	if fault := image.Decode(&scanner); fault.Cause != "" {
		return nil, errors.New(fault.Cause)
	}
	return image.Root(), nil
}

// sortedJSON returns an item as DynamoDB JSON, with the attributes in the order of
// their names. In attributevalue's random order, the advice could differ between runs.
func sortedJSON(attributes map[string]types.AttributeValue) ([]byte, error) {
	text, err := attributevalue.MarshalMapJSON(attributes)
	if err != nil {
		return nil, err
	}
	var members map[string]any // numbers are strings in DynamoDB JSON, so none is rounded
	if err := json.Unmarshal(text, &members); err != nil {
		return nil, err
	}
	return json.Marshal(members)
}
