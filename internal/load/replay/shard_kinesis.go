package replay

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"golang.org/x/time/rate"

	"ttlarchive/internal/ingest"
	"ttlarchive/internal/stream"
)

// Kinesis is the part of the Kinesis client that replay uses.
type Kinesis interface {
	GetShardIterator(
		context.Context, *kinesis.GetShardIteratorInput, ...func(*kinesis.Options),
	) (*kinesis.GetShardIteratorOutput, error)
	GetRecords(
		context.Context, *kinesis.GetRecordsInput, ...func(*kinesis.Options),
	) (*kinesis.GetRecordsOutput, error)
}

// All the readers of a shard share five calls and 2 MB a second, and one full page
// of 10 MB would stop them all for five seconds.
const (
	kinesisCallsPerSecond = 1
	kinesisPageRecords    = 2000
	kinesisAttempts       = 10
)

// outwaitThrottling lets the SDK back off for longer than another reader's full page blocks the shard.
func outwaitThrottling(o *kinesis.Options) { o.RetryMaxAttempts = kinesisAttempts }

var errNoTable = errors.New("the archive names no table, so its records cannot be told from others in the " +
	"Kinesis stream: replay into the archive of the stack whose failure this is")

// readKinesisGap is readGap for a batch from Kinesis. The range holds all that the mapping's
// filter left out too: other writes, other tables, and other programs' messages.
func (r *Replayer) readKinesisGap(ctx context.Context, batch stream.Batch, owner stream.Owner, run *ingest.Run) error {
	table := r.intake.Options.Table
	if table == "" {
		return errNoTable
	}
	client, err := r.Kinesis()
	if err != nil {
		return explain(err, batch)
	}
	var sawOthers, othersAtEnd bool
	visit := func(number string, record *stream.Record) error {
		if !record.IsOf(table) {
			sawOthers = true
		}
		atEnd := number == batch.StartSequenceNumber || number == batch.EndSequenceNumber
		if atEnd && (!record.IsOf(table) || record.Event != stream.Remove) {
			othersAtEnd = true
		}
		return run.AddShared(record)
	}
	if err := r.readShard(ctx, batch, kinesisShard{client, batch, visit}); err != nil {
		return err
	}
	// Another table's stack may have written this object, and would lose its records with it.
	if owner != stream.ThisTable && sawOthers && othersAtEnd {
		return fmt.Errorf("its range does not start and end with deletions from %q, so it may be another table's. "+
			"The records of %[1]q in that range are archived. Check --failures, and if the object is this stack's, "+
			"move it away", table)
	}
	return nil
}

// kinesisShard is a shard of a Kinesis data stream. It is named by its ARN, since it may be in another account.
// A batch never spans shards, and a shard that resharding has closed can be read until its records expire.
type kinesisShard struct {
	client Kinesis
	batch  stream.Batch
	visit  func(sequenceNumber string, record *stream.Record) error
}

func (kinesisShard) pace() *rate.Limiter {
	return rate.NewLimiter(kinesisCallsPerSecond, 2) // the iterator and the first page need not wait
}

func (s kinesisShard) iterator(ctx context.Context, from position) (*string, error) {
	input := &kinesis.GetShardIteratorInput{
		StreamARN: &s.batch.StreamARN, ShardId: &s.batch.ShardID, ShardIteratorType: types.ShardIteratorTypeTrimHorizon,
	}
	if from == batchStart {
		input.ShardIteratorType = types.ShardIteratorTypeAtSequenceNumber
		input.StartingSequenceNumber = &s.batch.StartSequenceNumber
	}
	start, err := s.client.GetShardIterator(ctx, input, outwaitThrottling)
	if _, refused := errors.AsType[*types.InvalidArgumentException](err); refused && from == batchStart {
		return nil, errPositionGone
	}
	if err != nil {
		return nil, kinesisError(err)
	}
	return start.ShardIterator, nil
}

func (s kinesisShard) page(ctx context.Context, iterator *string) ([]shardRecord, *string, error) {
	page, err := s.client.GetRecords(ctx, &kinesis.GetRecordsInput{
		StreamARN: &s.batch.StreamARN, ShardIterator: iterator, Limit: aws.Int32(kinesisPageRecords),
	}, outwaitThrottling)
	if err != nil {
		return nil, nil, kinesisError(err)
	}
	if behind := page.MillisBehindLatest; len(page.Records) == 0 && behind != nil && *behind == 0 {
		return nil, nil, nil // there is nothing newer
	}
	records := make([]shardRecord, len(page.Records))
	for i, record := range page.Records {
		number := aws.ToString(record.SequenceNumber)
		records[i] = shardRecord{number: number, deliver: func() error {
			return stream.DecodeKinesisData(record.Data, func(r *stream.Record) error { return s.visit(number, r) })
		}}
	}
	return records, page.NextShardIterator, nil
}

func kinesisError(err error) error {
	if _, gone := errors.AsType[*types.ResourceNotFoundException](err); gone {
		return errNoShard
	}
	return err
}
