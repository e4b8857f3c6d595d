package livetable

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"

	"ttlarchive/internal/aws/backoff"
	"ttlarchive/internal/item"
)

const (
	// BatchKeys is the most keys that BatchGetItem takes.
	BatchKeys = 100

	firstPause   = 20 * time.Millisecond
	longestPause = 5 * time.Second
)

// ErrLookUpDenied is the error of Holds for a caller who may not read the table.
var ErrLookUpDenied = errors.New("that needs dynamodb:BatchGetItem on it")

// Holds returns those of up to BatchKeys distinct keys that the table has, each with its expiry or item.NoTime.
// It reads consistently, and asks again for keys that a busy table leaves unprocessed, until ctx ends.
// Its error quotes no key.
func (t *Table) Holds(ctx context.Context, keys []Key) (map[Key]item.Time, error) {
	wanted, err := t.request(keys)
	if err != nil {
		return nil, lookUpError(err)
	}
	held := map[Key]item.Time{}
	for range backoff.Attempts(ctx, backoff.Doubling(firstPause, longestPause)) {
		input := &dynamodb.BatchGetItemInput{RequestItems: map[string]types.KeysAndAttributes{t.Name: wanted}}
		reply, err := t.Client.BatchGetItem(ctx, input)
		if err != nil {
			return nil, lookUpError(err)
		}
		// There is one table, which the reply may call by its name where the request gave its ARN.
		for _, items := range reply.Responses {
			for _, found := range items {
				image, err := FromAttributes(found)
				if err != nil {
					return nil, fmt.Errorf("the table sent an item that cannot be read: %w", err)
				}
				held[KeyOfItem(image, t.Keys)] = image.Member(t.ExpiresBy).Expiry()
			}
		}
		wanted.Keys = nil
		for _, left := range reply.UnprocessedKeys {
			wanted.Keys = left.Keys
		}
		if len(wanted.Keys) == 0 {
			return held, nil
		}
	}
	return nil, lookUpError(ctx.Err())
}

// lookUpError leaves out the SDK's own message, which may quote a key.
func lookUpError(err error) error {
	reply, replied := errors.AsType[smithy.APIError](err)
	switch {
	case !replied:
		return errors.New("the table did not answer for every key")
	case reply.ErrorCode() == "AccessDeniedException":
		return ErrLookUpDenied
	}
	return errors.New("DynamoDB answered " + reply.ErrorCode())
}

func (t *Table) request(keys []Key) (types.KeysAndAttributes, error) {
	wanted := types.KeysAndAttributes{
		ConsistentRead:           new(true),
		ProjectionExpression:     new("#pk"),
		ExpressionAttributeNames: map[string]string{"#pk": t.Keys.Partition.Name},
	}
	if t.Keys.Sort.Name != "" {
		wanted.ProjectionExpression = new("#pk, #sk")
		wanted.ExpressionAttributeNames["#sk"] = t.Keys.Sort.Name
	}
	if t.ExpiresBy != "" && t.ExpiresBy != t.Keys.Partition.Name && t.ExpiresBy != t.Keys.Sort.Name {
		*wanted.ProjectionExpression += ", #ttl"
		wanted.ExpressionAttributeNames["#ttl"] = t.ExpiresBy
	}
	for _, key := range keys {
		values, err := ToAttributes(key.Item(t.Keys))
		if err != nil {
			return wanted, err
		}
		wanted.Keys = append(wanted.Keys, values)
	}
	return wanted, nil
}
