package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamodbtypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	json "github.com/go-json-experiment/json/v1"
)

// A change is what DynamoDB writes to Kinesis. It is read here without the product's decoder.
type change struct {
	EventID      string
	EventName    string
	UserIdentity json.RawMessage
	DynamoDB     struct {
		ApproximateCreationDateTime json.Number
		Keys, OldImage              map[string]map[string]string
	}
}

func (c change) key() string { return c.DynamoDB.Keys[partitionKey]["S"] }

// createKinesisTable returns a stack whose table is writing its changes to Kinesis.
func (s *session) createKinesisTable(ctx context.Context) (*stack, error) {
	st, err := s.createFixture(ctx, s.config.Region, "kinesis")
	if err != nil {
		return nil, err
	}
	t := st.table()
	return st, waitFor(ctx, "the Kinesis destination", 10*time.Minute, func() (bool, error) {
		reply, err := t.client.DescribeKinesisStreamingDestination(ctx,
			&dynamodb.DescribeKinesisStreamingDestinationInput{TableName: &t.name})
		if err != nil {
			return false, err
		}
		destinations := reply.KinesisDataStreamDestinations
		return len(destinations) > 0 && destinations[0].DestinationStatus == dynamodbtypes.DestinationStatusActive, nil
	})
}

// readRemovals reads the stream's one shard from start to end, and returns its deletions by key.
func (st *stack) readRemovals(ctx context.Context) (map[string][]change, error) {
	client := kinesis.NewFromConfig(st.config)
	streamARN := st.outputs["StreamArn"]
	start, err := client.GetShardIterator(ctx, &kinesis.GetShardIteratorInput{
		StreamARN:         &streamARN,
		ShardId:           new("shardId-000000000000"),
		ShardIteratorType: types.ShardIteratorTypeTrimHorizon,
	})
	if err != nil {
		return nil, err
	}
	removals := map[string][]change{}
	iterator := start.ShardIterator
	for deadline := time.Now().Add(time.Hour); time.Now().Before(deadline); {
		page, err := client.GetRecords(ctx, &kinesis.GetRecordsInput{StreamARN: &streamARN, ShardIterator: iterator})
		if err != nil {
			return nil, err
		}
		for _, record := range page.Records {
			var c change
			if err := json.Unmarshal(record.Data, &c); err != nil {
				return nil, fmt.Errorf("read the Kinesis record %.200q: %w", record.Data, err)
			}
			if c.EventName == "REMOVE" {
				removals[c.key()] = append(removals[c.key()], c)
			}
		}
		if len(page.Records) == 0 && aws.ToInt64(page.MillisBehindLatest) == 0 {
			return removals, nil
		}
		iterator = page.NextShardIterator
		// The shard's readers share five calls a second.
		if err := sleep(ctx, time.Second/2); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("an hour was not enough to read the Kinesis stream")
}
