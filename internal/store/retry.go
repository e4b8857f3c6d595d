package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/retry"

	"ttlarchive/internal/aws/backoff"
)

// The SDK retries neither a stalled request, nor a body that breaks off, nor a
// conflict between conditional writes. So one loop here does all the retrying.
const (
	maxAttempts = 6
	// firstBackoff bounds the random pause after the first failure, and
	// firstStallTimeout how long the first attempt may go without moving a byte.
	// Both double with each attempt, so that a slow link gets through.
	firstBackoff      = 100 * time.Millisecond
	firstStallTimeout = 5 * time.Second
)

var (
	errStalled    = errors.New("the request stalled")
	errBrokenBody = errors.New("the reply broke off")
	errKeysFailed = errors.New("some of the keys were not deleted")
)

// A request calls progress whenever it has moved some bytes.
type request func(ctx context.Context, progress func()) error

// withRetries repeats send until it succeeds, fails for good or runs out of time.
func withRetries(ctx context.Context, send request) (err error) {
	for attempt := range backoff.Attempts(ctx, backoff.Doubling(firstBackoff, firstBackoff<<maxAttempts)) {
		err = watch(ctx, firstStallTimeout<<(attempt-1), send)
		if err == nil || !transient(err) {
			return err
		}
		if attempt == maxAttempts {
			return fmt.Errorf("gave up after %d attempts: %w", maxAttempts, err)
		}
	}
	return fmt.Errorf("%w while retrying: %w", ctx.Err(), err)
}

// watch abandons send once it has made no progress for stallTimeout, or
// for half of the time to the deadline, which leaves a retry the other half.
func watch(ctx context.Context, stallTimeout time.Duration, send request) error {
	if deadline, ok := ctx.Deadline(); ok {
		stallTimeout = min(stallTimeout, max(time.Until(deadline)/2, firstBackoff))
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer watchdog.Stop()

	err := send(ctx, func() { watchdog.Reset(stallTimeout) })
	if err != nil && errors.Is(context.Cause(ctx), errStalled) {
		return fmt.Errorf("%w for %v", errStalled, stallTimeout.Round(time.Millisecond))
	}
	return err
}

func transient(err error) bool {
	switch errorCode(err) {
	case "ConditionalRequestConflict", "OperationAborted", "InternalError":
		return true
	}
	return errors.Is(err, errStalled) || errors.Is(err, errBrokenBody) || errors.Is(err, errKeysFailed) ||
		errors.Is(err, io.ErrUnexpectedEOF) ||
		retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
}

// A watchedReader reports every read as progress.
type watchedReader struct {
	io.Reader
	progress func()
}

func (r watchedReader) Read(p []byte) (int, error) {
	defer r.progress()
	return r.Reader.Read(p)
}

// watchedReadSeeker keeps r seekable, which the SDK needs to sign a request.
func watchedReadSeeker(r io.ReadSeeker, progress func()) io.ReadSeeker {
	return struct {
		io.Reader
		io.Seeker
	}{watchedReader{r, progress}, r}
}
