package replay

import (
	"cmp"
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodbstreams"
	"github.com/aws/aws-sdk-go-v2/service/dynamodbstreams/types"
	"golang.org/x/time/rate"

	"ttlarchive/internal/stream"
)

// Streams is the part of the DynamoDB Streams client that replay uses.
type Streams interface {
	GetShardIterator(
		context.Context, *dynamodbstreams.GetShardIteratorInput, ...func(*dynamodbstreams.Options),
	) (*dynamodbstreams.GetShardIteratorOutput, error)
	GetRecords(
		context.Context, *dynamodbstreams.GetRecordsInput, ...func(*dynamodbstreams.Options),
	) (*dynamodbstreams.GetRecordsOutput, error)
}

// A pacer is a Streams client that sets its own limit of requests a second to a
// shard. Tests use it to run without waiting.
type pacer interface{ Pace() rate.Limit }

// dynamoDBShard is a shard of a table's own stream.
type dynamoDBShard struct {
	client Streams
	batch  stream.Batch
	visit  func(*stream.Record) error
}

// The event source mapping reads the shard too, four times a second, and replay is no faster.
func (s dynamoDBShard) pace() *rate.Limiter {
	pace := rate.NewLimiter(4, 4)
	if own, ok := s.client.(pacer); ok {
		pace.SetLimit(own.Pace())
	}
	return pace
}

func (s dynamoDBShard) iterator(ctx context.Context, from position) (*string, error) {
	input := &dynamodbstreams.GetShardIteratorInput{
		StreamArn: &s.batch.StreamARN, ShardId: &s.batch.ShardID, ShardIteratorType: types.ShardIteratorTypeTrimHorizon,
	}
	if from == batchStart {
		input.ShardIteratorType = types.ShardIteratorTypeAtSequenceNumber
		input.SequenceNumber = &s.batch.StartSequenceNumber
	}
	start, err := s.client.GetShardIterator(ctx, input)
	if err != nil {
		return nil, dynamoDBError(err)
	}
	return start.ShardIterator, nil
}

func (s dynamoDBShard) page(ctx context.Context, iterator *string) ([]shardRecord, *string, error) {
	page, err := s.client.GetRecords(ctx, &dynamodbstreams.GetRecordsInput{ShardIterator: iterator})
	if err != nil {
		return nil, nil, dynamoDBError(err)
	}
	records := make([]shardRecord, len(page.Records))
	for i, record := range page.Records {
		records[i].number = aws.ToString(cmp.Or(record.Dynamodb, new(types.StreamRecord)).SequenceNumber)
		records[i].deliver = func() error {
			_, err := stream.Decode(encodeRecord(record, s.batch.StreamARN), s.visit)
			return err
		}
	}
	return records, page.NextShardIterator, nil
}

func dynamoDBError(err error) error {
	if _, trimmed := errors.AsType[*types.TrimmedDataAccessException](err); trimmed {
		return errPositionGone
	}
	if _, gone := errors.AsType[*types.ResourceNotFoundException](err); gone {
		return errNoShard
	}
	return err
}
