package backfill

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/smithy-go"

	"ttlarchive/internal/aws/backoff"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/aws/tablewrite"
)

// patientScanner does its own retrying, because the SDK gives up during long throttling.
type patientScanner struct {
	table  *livetable.Table
	failed func(error) // if it is set, it hears of each attempt that fails
}

func (s patientScanner) Scan(
	ctx context.Context, input *dynamodb.ScanInput, options ...func(*dynamodb.Options),
) (*dynamodb.ScanOutput, error) {
	options = append(options, func(o *dynamodb.Options) { o.Retryer = aws.NopRetryer{} })
	failures := 0
	for range backoff.Attempts(ctx, backoff.Doubling(tablewrite.FirstPause, tablewrite.LongestPause)) {
		page, err := s.table.Client.Scan(ctx, input, options...)
		if err == nil {
			return page, nil
		}
		if s.failed != nil {
			s.failed(err)
		}
		reply, replied := errors.AsType[smithy.APIError](err)
		transient := !replied || retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
		switch {
		case tablewrite.IsThrottle(err):
		case transient && failures < tablewrite.MaxFailures:
			failures++
		case replied: // its message may quote a key
			return nil, fmt.Errorf("scan the table %q, which needs dynamodb:Scan on it: DynamoDB answered %s",
				s.table.Name, reply.ErrorCode())
		default:
			return nil, fmt.Errorf("the table %q does not answer: %w", s.table.Name, err)
		}
	}
	return nil, ctx.Err()
}
