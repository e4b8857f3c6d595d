// Package tablewrite sends conditional writes to a live table: within a rate, through throttling and lost replies,
// and with a list of what was written. No error holds an item's key or value.
package tablewrite

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"

	"ttlarchive/internal/aws/backoff"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/ui"
)

const (
	// MaxFailures is how often one write may fail with a transient error. Throttling does not count.
	MaxFailures  = 12
	replyTimeout = 30 * time.Second
	// stopGrace is how long a stopped write waits for its reply.
	stopGrace = time.Second
)

// A pause is random, up to a bound that doubles from the first to the longest. Tests shorten them.
var (
	FirstPause   = 50 * time.Millisecond
	LongestPause = 10 * time.Second
)

var errThrottled = errors.New("the table is throttling, so this slows down; --rate leaves capacity for other writers")

// Writer is the state that concurrent writes to one table share.
type Writer struct {
	table     *livetable.Table
	pace      *Pace
	throttled sync.Once
	// unexplained counts the rejections of unknown cause since the table last accepted a write.
	unexplained atomic.Int64
}

// New returns a writer that takes its write units from pace.
func New(table *livetable.Table, pace *Pace) *Writer { return &Writer{table: table, pace: pace} }

// Result is what became of a write. The zero value, with no error, means that the table took it.
type Result struct {
	ConditionFailed bool
	// Live is the item that failed the condition, if it exists and the write is Uncertain.
	Live livetable.Attributes
	// Rejected is why the table will not take this item.
	Rejected string
	// Uncertain means that an attempt failed in such a way that it may have been applied. It is valid with an error.
	Uncertain bool
}

// Put sends a PutItem that costs so many units. An error ends the run.
func (w *Writer) Put(ctx context.Context, input *dynamodb.PutItemInput, units int) (Result, error) {
	return w.write(ctx, "PutItem", units, func(ctx context.Context, uncertain bool) error {
		if uncertain && input.ConditionExpression != nil {
			input.ReturnValuesOnConditionCheckFailure = types.ReturnValuesOnConditionCheckFailureAllOld
		}
		_, err := w.table.Client.PutItem(ctx, input, sendOnce)
		return err
	})
}

// Update sends an UpdateItem that costs so many units. It calls before, if that is not nil, once: when the rate
// allows the first attempt. An error ends the run.
func (w *Writer) Update(
	ctx context.Context, input *dynamodb.UpdateItemInput, units int, before func() error,
) (Result, error) {
	return w.write(ctx, "UpdateItem", units, func(ctx context.Context, uncertain bool) error {
		if before != nil {
			if err := before(); err != nil {
				return unsentError{err}
			}
			before = nil
		}
		if uncertain {
			input.ReturnValuesOnConditionCheckFailure = types.ReturnValuesOnConditionCheckFailureAllOld
		}
		_, err := w.table.Client.UpdateItem(ctx, input, sendOnce)
		return err
	})
}

// unsentError is a failure on our side, which another attempt would not mend.
type unsentError struct{ error }

func sendOnce(options *dynamodb.Options) {
	options.Retryer = aws.NopRetryer{}
	options.HTTPClient = singleWrite{options.HTTPClient}
}

// singleWrite shows net/http that a body is in memory. Otherwise that sends the headers in a packet of their own,
// and takes a buffer of 32 KB for each request.
type singleWrite struct{ dynamodb.HTTPClient }

func (c singleWrite) Do(request *http.Request) (*http.Response, error) {
	body := make([]byte, request.ContentLength)
	if _, err := io.ReadFull(request.Body, body); err != nil {
		return nil, err
	}
	request.Body = io.NopCloser(bytes.NewReader(body))
	return c.HTTPClient.Do(request)
}

type sender func(ctx context.Context, uncertain bool) error

// write does its own retrying, because the SDK gives up during long throttling,
// and would not tell us that an earlier attempt may have succeeded.
func (w *Writer) write(ctx context.Context, action string, units int, send sender) (Result, error) {
	var result Result
	failures := 0
	for range backoff.Attempts(ctx, backoff.Doubling(FirstPause, LongestPause)) {
		if err := w.pace.Wait(ctx, units); err != nil {
			return result, err
		}
		err := attempt(ctx, send, result.Uncertain)
		if unsent, is := errors.AsType[unsentError](err); is {
			return result, unsent.error
		}
		live, conditionFailed := errors.AsType[*types.ConditionalCheckFailedException](err)
		reply, replied := errors.AsType[smithy.APIError](err)
		switch {
		case err == nil:
			w.unexplained.Store(0)
			return Result{}, nil
		case conditionFailed:
			w.unexplained.Store(0)
			result.ConditionFailed = true
			result.Live = live.Item
			return result, nil
		case replied && rejectionCause(reply) == unexplained && w.unexplained.Add(1) > MaxUnexplained:
			return result, w.writeError(action, reply)
		case replied && rejectionCause(reply) != "":
			result.Rejected = rejectionCause(reply)
			return result, nil
		case IsThrottle(err):
			w.throttled.Do(func() { ui.From(ctx).Problem(errThrottled) })
			w.pace.Throttled()
			continue
		case replied && !isTransient(reply, err):
			return result, w.writeError(action, reply)
		}
		result.Uncertain = true
		failures++
		if failures > MaxFailures && replied {
			return result, w.writeError(action, reply)
		}
		if failures > MaxFailures {
			return result, fmt.Errorf("the table %q does not answer: %w", w.table.Name, err)
		}
	}
	return result, ctx.Err()
}

// attempt outlasts ctx for a moment, so that a write that was already sent is counted.
func attempt(ctx context.Context, send sender, uncertain bool) error {
	requestCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), replyTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })
	defer stop()
	return send(requestCtx, uncertain)
}

// IsThrottle reports whether the table refused a request for want of capacity.
func IsThrottle(err error) bool {
	return retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool()
}

func isTransient(reply smithy.APIError, err error) bool {
	code := reply.ErrorCode()
	return code == "TransactionConflictException" || code == "ReplicatedWriteConflictException" ||
		retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
}
