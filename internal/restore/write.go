package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"ttlarchive/internal/aws/backoff"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/ui"
)

const (
	writers = 32
	// maxFailures is how often one put may fail with a transient error. Throttling does not count.
	maxFailures  = 12
	replyTimeout = 30 * time.Second
	// stopGrace is how long a stopped restore waits for the replies to its puts.
	stopGrace = time.Second
)

// A pause is random, up to a bound that doubles from the first to the longest.
var (
	firstPause   = 50 * time.Millisecond
	longestPause = 10 * time.Second
)

var errThrottled = errors.New("the table is throttling, so this slows down; --rate leaves capacity for other writers")

// Outcome counts what became of the items.
type Outcome struct {
	Restored int64 `json:"restored"`
	Skipped  int64 `json:"skipped"` // the table already had the key
	Rejected int64 `json:"rejected"`
}

// Rejection is an item that was not taken. As JSON it is a line for --keys that picks the same row.
type Rejection struct {
	PK    string  `json:"pk"`
	SK    *string `json:"sk"`
	Cause string  `json:"rejected"`
	query.RowID
}

// writer is the state that the concurrent puts share.
type writer struct {
	*Job
	use       func(Rejection) error
	reporter  ui.Reporter
	throttled sync.Once
	limiter   *rate.Limiter
	mu        sync.Mutex
	outcome   Outcome
	// unexplained counts the rejections of unknown cause since the table last accepted a put.
	unexplained atomic.Int64
}

// write puts the items. The outcome is valid even if there is an error.
func (j *Job) write(ctx context.Context, use func(Rejection) error) (Outcome, error) {
	w := &writer{Job: j, use: use, reporter: ui.From(ctx)}
	w.limiter = rate.NewLimiter(rate.Limit(j.Rate), max(j.Rate/10, 1))
	puts, ctx := errgroup.WithContext(ctx)
	puts.SetLimit(writers)

	// Requests outlast ctx for a moment, so that the puts already sent are counted.
	requestCtx, cancelRequests := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelRequests()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancelRequests) })
	defer stop()

	var image item.Item
	err := j.rows(ctx, func(row *format.Row, stale string) error {
		key := Rejection{PK: string(row.PK), RowID: query.IDOf(row)}
		if row.SK != nil {
			key.SK = new(string(row.SK))
		}
		if cause := cmp.Or(stale, j.decode(row, &image)); cause != "" { // archived since the plan was made
			return w.reject(key, "one of the rows with "+cause)
		}
		removeReplicaAttributes(&image)
		values, err := toAttributes(image.Root())
		if err != nil { // it may quote a value, so it is not passed on
			return w.reject(key, "one of the rows with "+undecodable)
		}
		input := j.putInput(values, image.Root().Member(j.table.ttlAttribute))
		units := writeUnits(image.Root())
		puts.Go(func() error { return w.put(ctx, requestCtx, key, input, units) })
		return ctx.Err()
	})
	err = cmp.Or(puts.Wait(), err)
	return w.outcome, err
}

func (j *Job) putInput(values attributes, oldTTL item.Value) *dynamodb.PutItemInput {
	if j.TTL.changes(oldTTL) {
		delete(values, j.table.ttlAttribute)
		if number := j.TTL.replacement(oldTTL); number != "" {
			values[j.table.ttlAttribute] = &types.AttributeValueMemberN{Value: number}
		}
	}
	input := &dynamodb.PutItemInput{TableName: &j.table.Name, Item: values}
	if !j.Overwrite {
		input.ConditionExpression = new("attribute_not_exists(#key)") // the name itself may be a reserved word
		input.ExpressionAttributeNames = map[string]string{"#key": j.table.Keys.Partition.Name}
	}
	return input
}

// put writes one item. It does its own retrying, because the SDK gives up during
// long throttling, and would not tell us that an earlier attempt may have succeeded.
func (w *writer) put(ctx, requestCtx context.Context, key Rejection, input *dynamodb.PutItemInput, units int) error {
	failures := 0
	for range backoff.Attempts(ctx, backoff.Doubling(firstPause, longestPause)) {
		if err := w.waitForUnits(ctx, units); err != nil {
			return w.giveUp(key, failures, err)
		}
		err := w.putOnce(requestCtx, input)
		live, exists := errors.AsType[*types.ConditionalCheckFailedException](err)
		reply, replied := errors.AsType[smithy.APIError](err)
		if err == nil || exists {
			w.unexplained.Store(0)
		}
		switch {
		case err == nil, exists && sameItem(live.Item, input.Item):
			return w.restored(key)
		case exists:
			return w.count(&w.outcome.Skipped, nil)
		case replied && rejectionCause(reply) == unexplained:
			if w.unexplained.Add(1) > maxUnexplained {
				return w.table.writeError(reply)
			}
			return w.reject(key, unexplained)
		case replied && rejectionCause(reply) != "":
			return w.reject(key, rejectionCause(reply))
		case retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool():
			w.throttled.Do(func() { w.reporter.Problem(errThrottled) })
		case replied && (!isTransient(reply, err) || failures == maxFailures):
			return w.giveUp(key, failures, w.table.writeError(reply))
		case failures == maxFailures:
			return w.giveUp(key, failures, fmt.Errorf("the table %q does not answer: %w", w.table.Name, err))
		default:
			failures++
			if !w.Overwrite {
				// The put may have succeeded. If the key now exists, its item shows whether we wrote it.
				input.ReturnValuesOnConditionCheckFailure = types.ReturnValuesOnConditionCheckFailureAllOld
			}
		}
	}
	return w.giveUp(key, failures, ctx.Err())
}

func (w *writer) putOnce(ctx context.Context, input *dynamodb.PutItemInput) error {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	_, err := w.table.Client.PutItem(ctx, input, func(o *dynamodb.Options) { o.Retryer = aws.NopRetryer{} })
	return err
}

// waitForUnits obeys the rate limit. It waits in parts, as an item may need more than a burst.
func (w *writer) waitForUnits(ctx context.Context, units int) error {
	for ; w.Rate > 0 && units > 0; units -= w.limiter.Burst() {
		if err := w.limiter.WaitN(ctx, min(units, w.limiter.Burst())); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func isTransient(reply smithy.APIError, err error) bool {
	code := reply.ErrorCode()
	return code == "TransactionConflictException" || code == "ReplicatedWriteConflictException" ||
		retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
}

func (w *writer) restored(key Rejection) error {
	listErr := w.list(key, false)
	return cmp.Or(listErr, w.count(&w.outcome.Restored, nil))
}

// giveUp ends a put with err. An attempt that failed may still have written the item. The next run
// would skip it, so this is the only chance to list it.
func (w *writer) giveUp(key Rejection, failures int, err error) error {
	if failures == 0 {
		return err
	}
	return cmp.Or(w.list(key, true), err)
}

func (w *writer) list(key Rejection, unconfirmed bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.written.add(key, unconfirmed)
}

func (w *writer) reject(key Rejection, cause string) error {
	key.Cause = cause
	return w.count(&w.outcome.Rejected, &key)
}

func (w *writer) count(counter *int64, rejected *Rejection) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	*counter++
	w.reporter.Step(int(w.Plan.Items))
	if rejected == nil {
		return nil
	}
	return w.use(*rejected)
}
