package stepfn_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sfn"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/format"
	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/stepfn/stepfntest"
	"ttlarchive/internal/store/storetest"
)

// clientFixture has four days, each of which needs one merge.
type clientFixture struct {
	*testing.T
	stored *storetest.Memory
	fake   *stepfntest.Fake
	client *stepfn.Client
	task   stepfn.Task
	keys   []string
}

func newClientFixture(t *testing.T) *clientFixture {
	f := &clientFixture{T: t, stored: new(storetest.Memory), task: stepfn.Task{Compact: &compact.Options{}}}
	for i := range 8 {
		f.keys = append(f.keys, archivetest.Feed(t, f.stored, format.Day(20_000+i/2), i, i+1)...)
	}
	f.fake = stepfntest.New(t, f.stored)
	f.client = f.fake.Client()
	return f
}

func (f *clientFixture) start(client *stepfn.Client, wantStarted bool, wantSuffix string) stepfn.Job {
	f.Helper()
	job, started, err := client.Start(f.Context(), f.task)
	if err != nil || started != wantStarted || !strings.HasSuffix(job.Name, wantSuffix) {
		f.Fatalf("got %q, started %v and %v; want %q, started %v", job.Name, started, err, wantSuffix, wantStarted)
	}
	return job
}

func (f *clientFixture) expectMerges(job stepfn.Job, want int) {
	f.Helper()
	outcome, err := f.client.Wait(f.Context(), job, nil)
	archivetest.Must(f, errors.Join(err, outcome.Err()))
	if got := len(outcome.Compact.Steps); got != want {
		f.Errorf("got %d merges, want %d", got, want)
	}
	archivetest.ExpectOnce(f, f.stored, f.keys)
	if left := archivetest.Keys(f, f.stored, "state/jobs/"); len(left) != 1 {
		f.Errorf("got %q, want only the outcome", left)
	}
}

// overtaken lets a rival start just before its own request arrives.
type overtaken struct {
	stepfn.StepFunctions
	rival func()
}

func (o overtaken) StartExecution(
	ctx context.Context, input *sfn.StartExecutionInput, _ ...func(*sfn.Options),
) (*sfn.StartExecutionOutput, error) {
	o.rival()
	return o.StepFunctions.StartExecution(ctx, input)
}

func TestLoserOfTwoStartsGetsTheWinnersJob(t *testing.T) {
	f := newClientFixture(t)
	release := f.fake.HoldUnits()
	loser := f.fake.Client()
	loser.StepFunctions = overtaken{f.fake, func() { f.start(f.client, true, "-1") }}
	job := f.start(loser, false, "-1")
	release()
	f.expectMerges(job, 4)
}

func TestOnlyTheSameWorkSharesAJob(t *testing.T) {
	f := newClientFixture(t)
	f.fake.HoldUnits()
	first := f.start(f.client, true, "-1")
	f.start(f.client, false, first.Name)
	f.task = stepfn.Task{Compact: &compact.Options{Days: format.OneDay(20_000)}}
	f.start(f.client, true, "-1")
}

// unlisted is a listing that lags behind every execution.
type unlisted struct{ stepfn.StepFunctions }

func (unlisted) ListExecutions(
	context.Context, *sfn.ListExecutionsInput, ...func(*sfn.Options),
) (*sfn.ListExecutionsOutput, error) {
	return new(sfn.ListExecutionsOutput), nil
}

func TestStartSkipsNamesThatTheListingLacks(t *testing.T) {
	f := newClientFixture(t)
	f.fake.HoldUnits()
	f.client.StepFunctions = unlisted{f.fake}
	archivetest.Must(t, f.client.Stop(t.Context(), f.start(f.client, true, "-1")))
	f.start(f.client, true, "-2")
	f.start(f.client, false, "-2")
}

func TestRunAfterAStopDoesWhatIsLeft(t *testing.T) {
	f := newClientFixture(t)
	halfway := make(chan struct{})
	var units atomic.Int32
	f.fake.BeforeStep(func(ctx context.Context, request stepfn.Request) error {
		if request.Step == stepfn.StepUnit && units.Add(1) == 2 {
			close(halfway)
			<-ctx.Done()
		}
		return ctx.Err()
	})
	job := f.start(f.client, true, "-1")
	<-halfway
	archivetest.Must(t, f.client.Stop(t.Context(), job))
	_, err := f.client.Wait(t.Context(), job, nil)
	if _, ended := errors.AsType[stepfn.NoOutcomeError](err); !ended || !strings.Contains(err.Error(), "stopped") {
		t.Errorf("got %v, want to hear that it was stopped", err)
	}
	f.expectMerges(f.start(f.client, true, "-2"), 3)
}

func TestJobOutlivesWhoeverWaits(t *testing.T) {
	f := newClientFixture(t)
	release := f.fake.HoldUnits()
	job := f.start(f.client, true, "-1")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := f.client.Wait(ctx, job, func(stepfn.Progress) { cancel() })
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the context's error", err)
	}
	release()
	f.expectMerges(job, 4)
}
