// Package stepfntest is a fake of Step Functions that has one state machine, the
// template's. It runs the steps of each execution on a stepfn.Worker, in process.
package stepfntest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sfn"
	"github.com/aws/aws-sdk-go-v2/service/sfn/types"

	"ttlarchive/internal/catalog"
	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/store"
)

// StateMachine is the ARN of the fake's state machine.
const StateMachine = "arn:aws:states:us-east-1:123456789012:stateMachine:jobs"

const executionPrefix = "arn:aws:states:us-east-1:123456789012:execution:jobs:"

// Fake implements stepfn.StepFunctions and http.Handler.
type Fake struct {
	worker  stepfn.Worker
	ctx     context.Context
	running sync.WaitGroup

	mu         sync.Mutex
	executions []*execution // the newest first
	beforeStep Hook
	looks      int
}

// Hook is called before a step. If it returns an error, the step fails, as if its worker had been killed.
type Hook func(context.Context, stepfn.Request) error

type execution struct {
	sfn.DescribeExecutionOutput
	cancel context.CancelFunc
	ended  chan struct{}
}

// New returns a fake whose executions are stopped when the test ends.
func New(t testing.TB, archive store.Store) *Fake {
	f := &Fake{worker: stepfn.Worker{Archive: archive}, ctx: t.Context()}
	t.Cleanup(f.running.Wait)
	return f
}

// UseGlue gives the workers a catalog. Call it before Client, and before any job starts.
func (f *Fake) UseGlue(glue catalog.Glue) { f.worker.Glue = glue }

// Client returns a client of the fake.
func (f *Fake) Client() *stepfn.Client {
	return &stepfn.Client{Worker: f.worker, StepFunctions: f, StateMachine: StateMachine}
}

// BeforeStep sets the hook, which may be nil.
func (f *Fake) BeforeStep(hook Hook) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.beforeStep = hook
}

// HoldUnits keeps each unit from starting until release is called.
func (f *Fake) HoldUnits() (release func()) {
	released := make(chan struct{})
	f.BeforeStep(func(ctx context.Context, request stepfn.Request) error {
		if request.Step == stepfn.StepUnit {
			select {
			case <-released:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	})
	return func() { close(released) }
}

// Fail makes every step of a kind fail.
func (f *Fake) Fail(step stepfn.Step) {
	f.BeforeStep(func(_ context.Context, request stepfn.Request) error {
		if request.Step == step {
			return errors.New("killed")
		}
		return nil
	})
}

// Looks counts the calls of DescribeExecution that have found an execution.
func (f *Fake) Looks() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.looks
}

func (f *Fake) find(arn string) *execution {
	i := slices.IndexFunc(f.executions, func(e *execution) bool { return *e.ExecutionArn == arn })
	if i < 0 {
		return nil
	}
	return f.executions[i]
}

// StartExecution refuses a name that was used before.
func (f *Fake) StartExecution(
	_ context.Context, input *sfn.StartExecutionInput, _ ...func(*sfn.Options),
) (*sfn.StartExecutionOutput, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	arn := executionPrefix + aws.ToString(input.Name)
	if f.find(arn) != nil {
		return nil, &types.ExecutionAlreadyExists{Message: &arn}
	}
	ctx, cancel := context.WithCancel(f.ctx)
	e := &execution{cancel: cancel, ended: make(chan struct{})}
	e.DescribeExecutionOutput = sfn.DescribeExecutionOutput{
		ExecutionArn: &arn, Name: input.Name, Input: input.Input,
		Status: types.ExecutionStatusRunning, StartDate: new(time.Now()),
	}
	f.executions = slices.Insert(f.executions, 0, e)
	f.running.Go(func() {
		defer close(e.ended)
		defer cancel()
		status := types.ExecutionStatusFailed
		if f.execute(ctx, aws.ToString(input.Input)) {
			status = types.ExecutionStatusSucceeded
		}
		f.end(e, status)
	})
	return &sfn.StartExecutionOutput{ExecutionArn: &arn, StartDate: e.StartDate}, nil
}

func (f *Fake) end(e *execution, status types.ExecutionStatus) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if e.Status == types.ExecutionStatusRunning {
		e.Status = status
		e.StopDate = new(time.Now())
	}
}

// execute follows the template's definition, with one worker and no retries.
func (f *Fake) execute(ctx context.Context, input string) (succeeded bool) {
	var state stepfn.Request
	err := json.Unmarshal([]byte(input), &state)
	for err == nil && state.Step != "" {
		state, err = f.step(ctx, state)
		if err == nil && state.Step == stepfn.StepPlan {
			f.runUnits(ctx, state)
		}
	}
	return err == nil && !state.Failed
}

// runUnits drops every error, as the definition does. The next plan misses the receipts.
func (f *Fake) runUnits(ctx context.Context, next stepfn.Request) {
	// The reply names the plan only if the archive is in S3.
	key := fmt.Sprintf("state/jobs/%s/%06d/plan.json", next.Job, next.Round-1)
	plan, _, _ := f.worker.Archive.Get(ctx, key)
	var units []stepfn.Request
	_ = json.Unmarshal(plan, &units)
	for _, unit := range units {
		_, _ = f.step(ctx, unit)
	}
}

func (f *Fake) step(ctx context.Context, request stepfn.Request) (stepfn.Request, error) {
	f.mu.Lock()
	hook := f.beforeStep
	f.mu.Unlock()
	err := ctx.Err()
	if err == nil && hook != nil {
		err = hook(ctx, request)
	}
	if err != nil {
		return stepfn.Request{}, err
	}
	return f.worker.Handle(ctx, request)
}

// DescribeExecution implements stepfn.StepFunctions.
func (f *Fake) DescribeExecution(
	_ context.Context, input *sfn.DescribeExecutionInput, _ ...func(*sfn.Options),
) (*sfn.DescribeExecutionOutput, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	e := f.find(aws.ToString(input.ExecutionArn))
	if e == nil {
		return nil, &types.ExecutionDoesNotExist{Message: input.ExecutionArn}
	}
	f.looks++
	return new(e.DescribeExecutionOutput), nil
}

// StopExecution returns once the step that was running has ended.
func (f *Fake) StopExecution(
	_ context.Context, input *sfn.StopExecutionInput, _ ...func(*sfn.Options),
) (*sfn.StopExecutionOutput, error) {
	f.mu.Lock()
	e := f.find(aws.ToString(input.ExecutionArn))
	f.mu.Unlock()
	if e == nil {
		return nil, &types.ExecutionDoesNotExist{Message: input.ExecutionArn}
	}
	f.end(e, types.ExecutionStatusAborted)
	e.cancel()
	<-e.ended
	return &sfn.StopExecutionOutput{StopDate: e.StopDate}, nil
}

// ListExecutions returns all executions in one page, the newest first.
func (f *Fake) ListExecutions(
	_ context.Context, input *sfn.ListExecutionsInput, _ ...func(*sfn.Options),
) (*sfn.ListExecutionsOutput, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	page := new(sfn.ListExecutionsOutput)
	for _, e := range f.executions {
		if input.StatusFilter == "" || input.StatusFilter == e.Status {
			page.Executions = append(page.Executions, types.ExecutionListItem{
				ExecutionArn: e.ExecutionArn, Name: e.Name, Status: e.Status,
				StartDate: e.StartDate, StopDate: e.StopDate,
			})
		}
	}
	return page, nil
}
