package stepfn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sfn"
	"github.com/aws/aws-sdk-go-v2/service/sfn/types"

	"ttlarchive/internal/store"
)

// A short job is seen to end soon, and a long one costs few requests.
const (
	firstPoll   = 200 * time.Millisecond
	slowestPoll = 10 * time.Second
)

// Progress is a job's Status, and how many units of the round have left a receipt.
type Progress struct {
	Status
	Done int
}

// NoOutcomeError means that a job has ended without an outcome, or that it is no longer kept.
type NoOutcomeError struct{ error }

func noOutcome(job Job, why string) error {
	return NoOutcomeError{fmt.Errorf("the job %s %s", job.Name, why)}
}

// Wait returns a job's outcome once it has ended. After any error but a
// NoOutcomeError, the job goes on and can be waited for again. show may be nil.
func (c *Client) Wait(ctx context.Context, job Job, show func(Progress)) (Outcome, error) {
	if err := job.folder.check(); err != nil {
		return Outcome{}, NoOutcomeError{fmt.Errorf("%s: %w", job.Name, err)}
	}
	for pause := firstPoll; job.Running(); pause = min(pause*5/4, slowestPoll) {
		if progress, known := c.progress(ctx, job.folder); known && show != nil {
			show(progress)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return Outcome{}, ctx.Err()
		}
		latest, err := c.Describe(ctx, job.Name)
		if err != nil && !errors.Is(err, ErrNoJob) { // a new execution can take a moment to show
			return Outcome{}, err
		}
		if err == nil {
			job = latest
		}
	}
	return c.outcome(ctx, job)
}

// progress is only for show, so a failure to read it is no error.
func (c *Client) progress(ctx context.Context, job folder) (Progress, bool) {
	status, err := getJSON[Status](ctx, c.Archive, job.status())
	if err != nil {
		return Progress{}, false
	}
	receipts, err := store.Collect(c.Archive.List(ctx, job.receipts(status.Round)))
	return Progress{Status: status, Done: len(receipts)}, err == nil
}

// outcome goes by what the job has stored, and not by the status of its execution.
func (c *Client) outcome(ctx context.Context, job Job) (Outcome, error) {
	outcome, err := getJSON[Outcome](ctx, c.Archive, job.folder.outcome())
	if !errors.Is(err, store.ErrNotFound) {
		return outcome, err
	}
	if time.Since(job.Started) > KeepOutcomes {
		return Outcome{}, noOutcome(job, "has the status "+job.Status+", and its result is no longer kept")
	}
	if job.is(types.ExecutionStatusAborted) {
		return Outcome{}, noOutcome(job, "was stopped")
	}
	cause, _, err := c.Archive.Get(ctx, job.folder.failure())
	if err != nil {
		cause = []byte("see the worker's log, and the execution in the Step Functions console")
	}
	return Outcome{}, noOutcome(job, fmt.Sprintf("has the status %s, and left no result: %s", job.Status, cause))
}

// Stop stops a job, and deletes its plans and receipts. What its units have done
// stays, and goes into the progress that the next run starts from.
func (c *Client) Stop(ctx context.Context, job Job) error {
	if err := job.folder.check(); err != nil {
		return fmt.Errorf("%s: %w", job.Name, err)
	}
	_, err := c.StepFunctions.StopExecution(ctx, &sfn.StopExecutionInput{ExecutionArn: c.arnOf(job.Name)})
	if err != nil {
		return fmt.Errorf("stop the job %s: %w", job.Name, err)
	}
	if err := c.keepProgress(ctx, job.folder); err != nil {
		return fmt.Errorf("the job %s is stopped, but the next run may repeat its last round: %w", job.Name, err)
	}
	return job.folder.cleanUp(ctx, c.Archive)
}

// keepProgress saves the progress that the last round's receipts show.
func (c *Client) keepProgress(ctx context.Context, job folder) error {
	status, err := getJSON[Status](ctx, c.Archive, job.status())
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	a, task, err := c.openJob(ctx, job)
	if err != nil || task.refusal(a) != nil {
		return err
	}
	_, receipts, err := c.readReceipts(ctx, job, status.Round)
	if err != nil {
		return err
	}
	for _, receipt := range receipts {
		a.State.Apply(receipt.Progress...)
	}
	return a.SaveProgress(ctx)
}
