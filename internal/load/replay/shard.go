package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/smithy-go"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"ttlarchive/internal/ingest"
	"ttlarchive/internal/stream"
)

// shard is the shard of a failed batch, in DynamoDB Streams or in Kinesis.
type shard interface {
	// pace returns a limit of requests that leaves room for the shard's other readers.
	pace() *rate.Limiter
	iterator(ctx context.Context, from position) (*string, error)
	// page returns no next iterator at the shard's end.
	page(ctx context.Context, iterator *string) (records []shardRecord, next *string, err error)
}

type shardRecord struct {
	number  string
	deliver func() error
}

// position is where reading starts.
type position uint8

const (
	batchStart position = iota
	oldestRecord
)

// The search gives up after maxEmptyPages in a row. It cannot stop at the first,
// because a quiet period shows as many empty pages, and an open shard has no end.
const maxEmptyPages = 300

// Why a shard does not give a whole batch.
var (
	errPositionGone = errors.New("the shard does not have that position")
	errNoShard      = errors.New("the shard was not found")
	errTrimmed      = errors.New("the stream has dropped the start of that batch")
)

type shardID struct{ streamARN, shard string }

// shardReader is shared by all the failure objects of one shard. Replay must not get the
// event source mapping throttled, so a shard has one reader at a time, which is paced.
type shardReader struct {
	turn *semaphore.Weighted
	pace *rate.Limiter
}

func (r *Replayer) readerOf(batch stream.Batch, from shard) *shardReader {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shards == nil {
		r.shards = map[shardID]*shardReader{}
	}
	id := shardID{batch.StreamARN, batch.ShardID}
	if r.shards[id] == nil {
		r.shards[id] = &shardReader{turn: semaphore.NewWeighted(1), pace: from.pace()}
	}
	return r.shards[id]
}

// wait returns when the next request may be sent.
func (s *shardReader) wait(ctx context.Context) error {
	if s.pace.Wait(ctx) != nil {
		<-ctx.Done() // Wait fails just before the deadline, but the caller must get the context's error
		return ctx.Err()
	}
	return nil
}

// readGap adds every record in the range of a failed batch to the run, and
// returns nil only if it saw the whole range.
func (r *Replayer) readGap(ctx context.Context, batch stream.Batch, owner stream.Owner, run *ingest.Run) error {
	hasRange := batch.ShardID != "" && batch.StartSequenceNumber != "" && batch.EndSequenceNumber != ""
	switch {
	case hasRange && batch.FromKinesis():
		return r.readKinesisGap(ctx, batch, owner, run)
	case !hasRange || !strings.Contains(batch.StreamARN, ":dynamodb:"):
		return errors.New("it names no range of a DynamoDB or Kinesis stream in which to find the rest")
	}
	client, err := r.Streams()
	if err != nil {
		return explain(err, batch)
	}
	return r.readShard(ctx, batch, dynamoDBShard{client, batch, run.Add})
}

func (r *Replayer) readShard(ctx context.Context, batch stream.Batch, from shard) error {
	reader := r.readerOf(batch, from)
	err := reader.readRange(ctx, from, batch, batchStart)
	if errors.Is(err, errPositionGone) {
		err = cmp.Or(reader.readRange(ctx, from, batch, oldestRecord), errTrimmed)
	}
	if err != nil {
		return explain(err, batch)
	}
	return nil
}

// explain adds what the owner can do about a batch that could not be read.
func explain(err error, batch stream.Batch) error {
	trimmed := fmt.Errorf("%w, as it does after %s. What could be found is archived; "+
		"the rest is lost unless the table has a backup. Move this object away to end the alarm",
		errTrimmed, batch.Retention())
	if errors.Is(err, errNoShard) { // the wrong account or Region gets the same answer as a stream that is gone
		return fmt.Errorf("%w: if the account or Region is not the table's, replay with the right ones. Otherwise %w",
			err, trimmed)
	}
	if errors.Is(err, errTrimmed) {
		return trimmed
	}
	if _, quotesReply := errors.AsType[*smithy.DeserializationError](err); quotesReply {
		err = errors.New("its reply broke off or could not be decoded")
	}
	return fmt.Errorf("the rest could not be read from the stream, which keeps them for %s after %q: %w",
		batch.Retention(), batch.FirstArrival, err)
}

func (s *shardReader) readRange(ctx context.Context, from shard, batch stream.Batch, start position) error {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)
	if err := s.wait(ctx); err != nil {
		return err
	}
	iterator, err := from.iterator(ctx, start)
	if err != nil {
		return err
	}
	sawFirst := false
	emptyPages := 0
	for iterator != nil && emptyPages < maxEmptyPages {
		if err := s.wait(ctx); err != nil {
			return err
		}
		var records []shardRecord
		records, iterator, err = from.page(ctx, iterator)
		if err != nil {
			return err
		}
		for _, record := range records {
			toStart := compareSequence(record.number, batch.StartSequenceNumber)
			toEnd := compareSequence(record.number, batch.EndSequenceNumber)
			if toStart == 0 {
				sawFirst = true
			}
			if toStart >= 0 && toEnd <= 0 {
				if err := record.deliver(); err != nil {
					return err
				}
			}
			if toEnd >= 0 {
				if !sawFirst {
					return errTrimmed
				}
				return nil
			}
		}
		if len(records) == 0 {
			emptyPages++
		} else {
			emptyPages = 0
		}
	}
	if start == oldestRecord || iterator == nil && !sawFirst {
		return errTrimmed
	}
	return errors.New("the shard's records end before the batch does")
}

func compareSequence(a, b string) int {
	a = strings.TrimLeft(a, "0")
	b = strings.TrimLeft(b, "0")
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
