// Package tablesurvey tells, without reading all of a table, what it holds, what that costs, and who reads its stream.
package tablesurvey

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/item"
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

	Attribute string      // if it is set, no other is read
	Done      func() bool // if it is set, it can end the sample early
}

// Items passes items to visit until it has read Size of them. It takes a page of each segment in turn. It also
// bounds the number of pages, because a large item costs its whole size even if only one attribute is asked for.
func (s Sampler) Items(ctx context.Context, visit func(item.Value)) (wholeTable bool, _ error) {
	request := dynamodb.ScanInput{TableName: &s.Table, TotalSegments: new(int32(segments))}
	if s.Attribute != "" {
		request.ProjectionExpression = new("#ttl")
		request.ExpressionAttributeNames = map[string]string{"#ttl": s.Attribute}
	}
	var queue []dynamodb.ScanInput
	for segment := range int32(segments) {
		request.Segment = &segment
		queue = append(queue, request)
	}
	itemsLeft := s.Size
	for range segments + s.Size/pageSize {
		if len(queue) == 0 || itemsLeft <= 0 || s.Done != nil && s.Done() {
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
			image, err := decodeSorted(attributes)
			if err != nil {
				return false, err
			}
			visit(image)
		}
		itemsLeft -= len(page.Items)
		if len(page.LastEvaluatedKey) > 0 {
			input.ExclusiveStartKey = page.LastEvaluatedKey
			queue = append(queue, input)
		}
	}
	return len(queue) == 0, nil
}

// Scale returns how many of the table's items each sampled item stands for.
// DynamoDB counts items about every six hours, so that of a young table is not known, and is given as 1.
func Scale(described *types.TableDescription, sampled int, wholeTable bool) (scale float64, known bool) {
	counted := aws.ToInt64(described.ItemCount)
	if wholeTable || sampled == 0 || counted < int64(sampled) {
		return 1, wholeTable
	}
	return float64(counted) / float64(sampled), true
}

// decodeSorted is livetable.FromAttributes with the attributes in the order of their names.
// In the SDK's random order, the advice could differ between runs.
func decodeSorted(attributes livetable.Attributes) (item.Value, error) {
	text, err := attributevalue.MarshalMapJSON(attributes)
	if err != nil {
		return nil, err
	}
	sorted := jsontext.Value(text)
	if err := sorted.Canonicalize(); err != nil { // numbers are strings in DynamoDB JSON, so none is rounded
		return nil, errors.New("the table sent an item that is not valid JSON")
	}
	return item.ParseDynamoDB(sorted)
}
