package stepfn

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sfn"
	"github.com/aws/aws-sdk-go-v2/service/sfn/types"
	"github.com/go-json-experiment/json"
)

// StepFunctions is the part of *sfn.Client that a Client calls.
type StepFunctions interface {
	sfn.ListExecutionsAPIClient
	StartExecution(context.Context, *sfn.StartExecutionInput, ...func(*sfn.Options)) (*sfn.StartExecutionOutput, error)
	DescribeExecution(
		context.Context, *sfn.DescribeExecutionInput, ...func(*sfn.Options),
	) (*sfn.DescribeExecutionOutput, error)
	StopExecution(context.Context, *sfn.StopExecutionInput, ...func(*sfn.Options)) (*sfn.StopExecutionOutput, error)
}

// Client starts and follows the jobs of one stack.
type Client struct {
	// Worker has the archive. The client uses it to plan, and never to run a unit.
	Worker
	StepFunctions StepFunctions
	StateMachine  string // its ARN
}

// Job is an execution of the state machine.
type Job struct {
	// Name is the verb, a digest of the work, and the number of the attempt.
	Name    string     `json:"name"`
	Status  string     `json:"status"` // running, succeeded, failed, timed_out or aborted
	Started time.Time  `json:"started"`
	Ended   *time.Time `json:"ended"`

	folder folder // unless it comes from a listing
}

func newJob(name *string, status types.ExecutionStatus, started, ended *time.Time) Job {
	job := Job{Name: aws.ToString(name), Status: strings.ToLower(string(status)), Started: aws.ToTime(started).UTC()}
	if ended != nil && !job.Running() {
		job.Ended = new(ended.UTC())
	}
	return job
}

// Running reports whether the job has yet to end.
func (j Job) Running() bool { return j.is(types.ExecutionStatusRunning) }

// Succeeded reports whether the job has got to its end. Its outcome may still hold findings.
func (j Job) Succeeded() bool { return j.is(types.ExecutionStatusSucceeded) }

// Failed reports whether the job has failed or timed out. One that was stopped has not.
func (j Job) Failed() bool {
	return j.is(types.ExecutionStatusFailed) || j.is(types.ExecutionStatusTimedOut)
}

func (j Job) is(status types.ExecutionStatus) bool {
	return strings.EqualFold(j.Status, string(status))
}

// maxNameRaces bounds the names that are tried after those that a listing shows.
const maxNameRaces = 20

// Start starts a job, unless one for the same work is running. Then it returns that one.
//
// The job's name follows from the work, so that of two who start it at once,
// Step Functions refuses one. A name stays taken for 90 days, and so it ends in a number.
func (c *Client) Start(ctx context.Context, task Task) (job Job, started bool, _ error) {
	work := task.work()
	last, attempt, err := c.lastAttempt(ctx, work)
	if err != nil {
		return Job{}, false, err
	}
	if last.Running() { // or was: a listing can lag
		attempt--
	}
	own := newFolder(time.Now())
	if err := c.storeTask(ctx, own, task); err != nil {
		return Job{}, false, err
	}
	for range maxNameRaces {
		attempt++
		job, err = c.startAs(ctx, work+"-"+strconv.Itoa(attempt), own)
		switch {
		case err != nil: // it may have started all the same, and then needs its task
			return Job{}, false, err
		case job.folder == own:
			return job, true, nil
		case job.Running():
			return job, false, own.cleanUp(ctx, c.Archive)
		}
	}
	return Job{}, false, fmt.Errorf("the names up to %s are all taken: run the command again", job.Name)
}

func (c *Client) storeTask(ctx context.Context, job folder, task Task) error {
	if task.Erase != nil {
		if err := task.Erase.StorePreview(ctx, job.prefix()); err != nil {
			return err
		}
	}
	return putJSON(ctx, putOnce, c.Archive, job.task(), task)
}

// startAs returns the job that has a name, which is a new one if the name was free.
func (c *Client) startAs(ctx context.Context, name string, own folder) (Job, error) {
	job, err := c.Describe(ctx, name)
	if !errors.Is(err, ErrNoJob) {
		return job, err
	}
	input, err := encode(Request{Step: StepPlan, Job: string(own)})
	if err != nil {
		return Job{}, err
	}
	reply, err := c.StepFunctions.StartExecution(ctx, &sfn.StartExecutionInput{
		StateMachineArn: &c.StateMachine, Name: &name, Input: new(string(input)),
	})
	if _, taken := errors.AsType[*types.ExecutionAlreadyExists](err); taken {
		return c.Describe(ctx, name)
	}
	if err != nil {
		return Job{}, fmt.Errorf("start the job %s: %w", name, err)
	}
	job = newJob(&name, types.ExecutionStatusRunning, reply.StartDate, nil)
	job.folder = own
	return job, nil
}

// Last returns the latest job for the same work as a task. It has no name if there is none.
func (c *Client) Last(ctx context.Context, task Task) (Job, error) {
	job, _, err := c.lastAttempt(ctx, task.work())
	return job, err
}

// lastAttempt returns the latest job for some work, and its number, which is 0 if there is none.
func (c *Client) lastAttempt(ctx context.Context, work string) (last Job, attempt int, _ error) {
	for job, err := range c.jobs(ctx) {
		if err != nil {
			return Job{}, 0, err
		}
		suffix, same := strings.CutPrefix(job.Name, work+"-")
		if n, err := strconv.Atoi(suffix); same && err == nil {
			return job, n, nil
		}
	}
	return Job{}, 0, nil
}

// List returns the latest jobs, the newest first.
func (c *Client) List(ctx context.Context, limit int) ([]Job, error) {
	var jobs []Job
	for job, err := range c.jobs(ctx) {
		if err != nil {
			return nil, err
		}
		if len(jobs) == limit {
			break
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// jobs yields the jobs, the newest first.
func (c *Client) jobs(ctx context.Context) iter.Seq2[Job, error] {
	return func(yield func(Job, error) bool) {
		input := &sfn.ListExecutionsInput{StateMachineArn: &c.StateMachine}
		for pages := sfn.NewListExecutionsPaginator(c.StepFunctions, input); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				yield(Job{}, fmt.Errorf("list the jobs: %w", err))
				return
			}
			for _, e := range page.Executions {
				if !yield(newJob(e.Name, e.Status, e.StartDate, e.StopDate), nil) {
					return
				}
			}
		}
	}
}

// ErrNoJob means that no job has a name.
var ErrNoJob = errors.New("there is no such job")

// Describe returns the job with a name.
func (c *Client) Describe(ctx context.Context, name string) (Job, error) {
	e, err := c.StepFunctions.DescribeExecution(ctx, &sfn.DescribeExecutionInput{ExecutionArn: c.arnOf(name)})
	_, unknown := errors.AsType[*types.ExecutionDoesNotExist](err)
	_, malformed := errors.AsType[*types.InvalidArn](err)
	if unknown || malformed {
		return Job{}, fmt.Errorf("%q: %w: ttlarchive jobs lists them", name, ErrNoJob)
	}
	if err != nil {
		return Job{}, fmt.Errorf("look up the job %q: %w", name, err)
	}
	job := newJob(e.Name, e.Status, e.StartDate, e.StopDate)
	var input Request
	_ = json.Unmarshal([]byte(aws.ToString(e.Input)), &input) // folder.check refuses what is not ours
	job.folder = folder(input.Job)
	return job, nil
}

func (c *Client) arnOf(name string) *string {
	return new(strings.Replace(c.StateMachine, ":stateMachine:", ":execution:", 1) + ":" + name)
}
