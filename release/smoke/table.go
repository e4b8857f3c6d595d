package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

// Every table of the checks has these attributes, as the product stack's own table does.
const (
	partitionKey = "SessionID"
	ttlAttribute = "ExpiresAt"
)

// deliveryLimit is how long a deletion may take to reach the archive. The mapping gathers a batch for five minutes.
const deliveryLimit = 20 * time.Minute

type table struct {
	name   string
	client *dynamodb.Client
}

func (st *stack) table() table {
	return table{name: st.outputs["TableName"], client: dynamodb.NewFromConfig(st.config)}
}

func makeKeys(prefix string, count int) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprintf("%s-%04d", prefix, i)
	}
	return keys
}

func keyOf(key string) map[string]types.AttributeValue {
	return map[string]types.AttributeValue{partitionKey: &types.AttributeValueMemberS{Value: key}}
}

func (t table) put(ctx context.Context, expiresAt time.Time, keys ...string) error {
	for _, key := range keys {
		item := keyOf(key)
		item[ttlAttribute] = &types.AttributeValueMemberN{Value: fmt.Sprint(expiresAt.Unix())}
		if _, err := t.client.PutItem(ctx, &dynamodb.PutItemInput{TableName: &t.name, Item: item}); err != nil {
			return err
		}
	}
	return nil
}

func (t table) delete(ctx context.Context, keys ...string) error {
	for _, key := range keys {
		input := &dynamodb.DeleteItemInput{TableName: &t.name, Key: keyOf(key)}
		if _, err := t.client.DeleteItem(ctx, input); err != nil {
			return err
		}
	}
	return nil
}

// putAndDelete is an application's delete of an item that has not expired.
func (t table) putAndDelete(ctx context.Context, key string) error {
	if err := t.put(ctx, time.Now().AddDate(1, 0, 0), key); err != nil {
		return err
	}
	return t.delete(ctx, key)
}

// expirySoon is far enough ahead for an item to have reached every replica first.
func expirySoon() time.Time { return time.Now().Add(2 * time.Minute) }

// byApplication is the key of the one item that expire deletes itself.
const byApplication = "deleted-by-application"

// expire lets TTL delete an item for each key, beside one delete that must not be taken for TTL's.
func (s *session) expire(ctx context.Context, t table, keys []string) error {
	if err := t.putAndDelete(ctx, byApplication); err != nil {
		return err
	}
	if err := t.put(ctx, expirySoon(), keys...); err != nil {
		return err
	}
	return s.awaitTTL(ctx, t)
}

// awaitTTL waits until the tables are empty. An expired item shows in a scan until TTL deletes it.
func (s *session) awaitTTL(ctx context.Context, tables ...table) error {
	start := time.Now()
	var remaining int32
	err := waitFor(ctx, "TTL to delete the items", s.ttlWait, func() (bool, error) {
		remaining = 0
		for _, t := range tables {
			// The items of a check fit in one page.
			reply, err := t.client.Scan(ctx, &dynamodb.ScanInput{
				TableName:      &t.name,
				Select:         types.SelectCount,
				ConsistentRead: new(true),
			})
			if err != nil {
				return false, err
			}
			remaining = max(remaining, reply.Count)
		}
		return remaining == 0, nil
	})
	if errors.Is(err, errGaveUp) {
		return fmt.Errorf("%w. %d are left. Run the check again with a longer -wait", err, remaining)
	}
	if err == nil {
		saw("TTL deleted the last item within %s", time.Since(start).Round(time.Minute))
	}
	return err
}

// awaitRows returns the archive's rows once there are that many, or else those that arrived in time.
func (s *session) awaitRows(ctx context.Context, st *stack, count int) ([]row, error) {
	say("  waiting up to %s for %d rows in %s", deliveryLimit, count, st.region)
	const batchWindow = 5 * time.Minute
	complete := false
	for waited := time.Duration(0); ; waited += batchWindow {
		rows, err := s.find(ctx, st.flags()...)
		if err != nil || complete || waited >= deliveryLimit {
			return rows, err
		}
		// One more batch is awaited, which would bring any row too many.
		complete = len(rows) >= count
		if err := sleep(ctx, batchWindow); err != nil {
			return nil, err
		}
	}
}

// eachOnce returns a contradiction unless the rows are one for each key, and no others.
func eachOnce(where string, rows []row, keys []string) error {
	counts := map[string]int{}
	for _, r := range rows {
		counts[r.PK]++
	}
	for _, key := range keys {
		if counts[key] != 1 {
			return contradictionf("%s has %d rows for %s, and %d in all for %d items",
				where, counts[key], key, len(rows), len(keys))
		}
	}
	if len(rows) != len(keys) {
		return contradictionf("%s has %d rows for %d items", where, len(rows), len(keys))
	}
	return nil
}
