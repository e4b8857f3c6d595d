package serve

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/aws/tablewrite"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// liveTable is the table beside the archive. The zero liveTable holds nothing.
//
// It is asked for whole items, with no filter: a live item hides an archived one even if the filter rejects it.
// It is asked first, because items move from it to the archive.
type liveTable struct{ *livetable.Table }

func newLiveTable(table *livetable.Table) liveTable {
	table.Client = dynamodb.New(table.Client.Options(), func(options *dynamodb.Options) {
		options.Retryer = readRetryer{options.Retryer}
	})
	return liveTable{table}
}

// readRetryer also asks again for a reply that was cut short, which the SDK does not.
type readRetryer struct{ aws.Retryer }

func (r readRetryer) IsErrorRetryable(err error) bool {
	return errors.Is(err, io.ErrUnexpectedEOF) || r.Retryer.IsErrorRetryable(err)
}

// liveItems is the table's answer for some keys.
type liveItems struct {
	byKey       map[livetable.Key]item.Value
	unprocessed map[livetable.Key]bool
	units       float64
}

func (t liveTable) get(ctx context.Context, l *lookup) (liveItems, error) {
	if t.Table == nil {
		return liveItems{}, nil
	}
	key, err := livetable.ToAttributes(l.keys[0].Item(t.Keys))
	if err != nil {
		return liveItems{}, errKeyValue
	}
	reply, err := t.Client.GetItem(ctx, &dynamodb.GetItemInput{
		TableName:              &t.Name,
		Key:                    key,
		ConsistentRead:         &l.consistent,
		ReturnConsumedCapacity: types.ReturnConsumedCapacityTotal,
	})
	if err != nil {
		return liveItems{}, liveError("GetItem", err)
	}
	image, err := fromSDK(reply.Item)
	return liveItems{byKey: map[livetable.Key]item.Value{l.keys[0]: image}, units: unitsOf(reply.ConsumedCapacity)}, err
}

func (t liveTable) batchGet(ctx context.Context, l *lookup) (liveItems, error) {
	found := liveItems{byKey: map[livetable.Key]item.Value{}, unprocessed: map[livetable.Key]bool{}}
	if t.Table == nil {
		return found, nil
	}
	wanted := types.KeysAndAttributes{ConsistentRead: &l.consistent}
	for _, key := range l.keys {
		converted, err := livetable.ToAttributes(key.Item(t.Keys))
		if err != nil {
			return found, errKeyValue
		}
		wanted.Keys = append(wanted.Keys, converted)
	}
	reply, err := t.Client.BatchGetItem(ctx, &dynamodb.BatchGetItemInput{
		RequestItems:           map[string]types.KeysAndAttributes{t.Name: wanted},
		ReturnConsumedCapacity: types.ReturnConsumedCapacityTotal,
	})
	if err != nil {
		return found, liveError("BatchGetItem", err)
	}
	// There is one table, which the reply may call by its name where the request gave its ARN.
	for _, items := range reply.Responses {
		images, err := allFromSDK(items)
		if err != nil {
			return found, err
		}
		for _, image := range images {
			found.byKey[livetable.KeyOfItem(image, t.Keys)] = image
		}
	}
	for _, left := range reply.UnprocessedKeys {
		keys, err := allFromSDK(left.Keys)
		if err != nil {
			return found, err
		}
		for _, key := range keys {
			found.unprocessed[livetable.KeyOfItem(key, t.Keys)] = true
		}
	}
	for _, consumed := range reply.ConsumedCapacity {
		found.units += unitsOf(&consumed)
	}
	return found, nil
}

// livePage is one page of the table's answer to a Query. It has the limits of the merged page, so one is enough.
type livePage struct {
	items []item.Value
	end   item.Value // its LastEvaluatedKey, or nil
	units float64
}

func (t liveTable) query(ctx context.Context, p *page) (found livePage, err error) {
	if t.Table == nil {
		return found, nil
	}
	condition, values := keyCondition(p)
	input := &dynamodb.QueryInput{
		TableName:                &t.Name,
		KeyConditionExpression:   &condition,
		ExpressionAttributeNames: map[string]string{"#pk": t.Keys.Partition.Name},
		Limit:                    p.Limit,
		ScanIndexForward:         p.ScanIndexForward,
		ConsistentRead:           &p.ConsistentRead,
		ReturnConsumedCapacity:   types.ReturnConsumedCapacityTotal,
	}
	if len(values) > 1 {
		input.ExpressionAttributeNames["#sk"] = t.Keys.Sort.Name
	}
	input.ExpressionAttributeValues, err = livetable.ToAttributes(item.Keys(values...))
	if err == nil && p.keys.After != nil {
		start := livetable.Key{PK: string(p.keys.PK), SK: string(p.keys.After)}
		input.ExclusiveStartKey, err = livetable.ToAttributes(start.Item(t.Keys))
	}
	if err != nil {
		return found, errKeyValue
	}
	reply, err := t.Client.Query(ctx, input)
	if err != nil {
		return found, liveError("Query", err)
	}
	found.units = unitsOf(reply.ConsumedCapacity)
	if found.items, err = allFromSDK(reply.Items); err != nil {
		return found, err
	}
	found.end, err = fromSDK(reply.LastEvaluatedKey)
	return found, err
}

// keyCondition writes a page's key condition anew, since DynamoDB refuses the placeholders that only a filter uses.
func keyCondition(p *page) (text string, values []item.Scalar) {
	keys := p.keys
	values = []item.Scalar{scalar(":pk", keys.Keys.Partition, string(keys.PK))}
	value := func(name string, key []byte) string {
		values = append(values, scalar(name, keys.Keys.Sort, string(key)))
		return name
	}
	text = "#pk = :pk"
	switch from, to := keys.From, keys.To; {
	case keys.Prefix != nil:
		text += " AND begins_with(#sk, " + value(":prefix", keys.Prefix) + ")"
	case from.Key != nil && to.Key != nil:
		text += " AND #sk BETWEEN " + value(":from", from.Key) + " AND " + value(":to", to.Key)
	case from.Exclusive:
		text += " AND #sk > " + value(":from", from.Key)
	case from.Key != nil:
		text += " AND #sk >= " + value(":from", from.Key)
	case to.Exclusive:
		text += " AND #sk < " + value(":to", to.Key)
	case to.Key != nil:
		text += " AND #sk <= " + value(":to", to.Key)
	}
	return text, values
}

var errKeyValue = invalidf(invalidValues + "a key's value is not of its type")

// fromSDK returns nil for no attributes.
func fromSDK(values livetable.Attributes) (item.Value, error) {
	image, err := livetable.FromAttributes(values)
	if err != nil {
		return nil, internal("an item of the live table cannot be decoded")
	}
	return image, nil
}

func allFromSDK(items []livetable.Attributes) (images []item.Value, err error) {
	images = make([]item.Value, len(items))
	for i, values := range items {
		if images[i], err = fromSDK(values); err != nil {
			return nil, err
		}
	}
	return images, nil
}

func unitsOf(consumed *types.ConsumedCapacity) float64 {
	if consumed == nil {
		return 0
	}
	return aws.ToFloat64(consumed.CapacityUnits)
}

// liveError passes on what the caller can act on.
// From the rest it leaves out DynamoDB's message, which may quote a key.
func liveError(operation string, err error) error {
	reply, replied := errors.AsType[smithy.APIError](err)
	switch {
	case !replied:
		return fmt.Errorf("ask the live table: %w", err)
	case tablewrite.IsThrottle(err), reply.ErrorCode() == "ValidationException":
		return refusal(reply.ErrorCode(), reply.ErrorMessage())
	case livetable.IsDeniedOrGone(err):
		return fmt.Errorf("the live table answered %s: check that it exists, and that dynamodb:%s is allowed on it",
			reply.ErrorCode(), operation)
	}
	return fmt.Errorf("the live table answered %s with %s", operation, reply.ErrorCode())
}

func scalar(name string, key format.Key, text string) item.Scalar {
	return item.Scalar{Name: name, Type: key.Type, Text: []byte(text)}
}
