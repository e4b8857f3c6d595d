package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sfn"
	"github.com/aws/aws-sdk-go-v2/service/sfn/types"
)

var jobsCheck = check{
	name:    "jobs",
	claim:   "The state machine and the worker have the rights to compact, erase and verify, and to stop a job.",
	creates: "a product stack with its table, and four jobs",
	minutes: 30,
	cents:   15,
	run:     checkJobs,
}

// jobs is the state machine of a stack.
type jobs struct {
	*session
	stack  *stack
	client *sfn.Client
}

func checkJobs(ctx context.Context, s *session) error {
	// With one worker and a unit for each day, a job lasts long enough to be stopped.
	st, err := s.deploy(ctx, s.config.Region, "MaxWorkers=1")
	if err != nil {
		return err
	}
	j := jobs{session: s, stack: st, client: sfn.NewFromConfig(st.config)}
	defer j.stopAll(context.WithoutCancel(ctx))

	const batches, records, days = 2, 300, 30
	for seed := 1; seed <= batches; seed++ {
		events, err := s.generate(ctx, records, seed, time.Now().AddDate(0, 0, -days), days)
		if err != nil {
			return err
		}
		if _, err := s.command(ctx, st, events, "ingest", "-"); err != nil {
			return err
		}
	}
	before, err := s.find(ctx, st.flags()...)
	if err != nil {
		return err
	}
	if len(before) != batches*records {
		return fmt.Errorf("ingest stored %d of %d rows", len(before), batches*records)
	}

	erased := before[0].PK
	for _, args := range [][]string{{"compact"}, {"erase", "--pk", erased, "--yes"}, {"verify"}} {
		if err := j.runRemotely(ctx, args); err != nil {
			return err
		}
	}
	files, err := st.listObjects(ctx, st.bucket("ArchiveUrl"), "data/")
	if err != nil {
		return err
	}
	after, err := s.find(ctx, st.flags()...)
	if err != nil {
		return err
	}
	saw("the archive has %d rows in %d files", len(after), len(files))
	want := slices.DeleteFunc(before, func(r row) bool { return r.PK == erased })
	if !slices.Equal(after, want) || len(files) != days {
		return contradictionf("the jobs left %d rows in %d files, not the expected %d in %d",
			len(after), len(files), len(want), days)
	}
	return j.checkStop(ctx)
}

// runRemotely wants a command to start a job, and the job and all of its units to succeed.
func (j jobs) runRemotely(ctx context.Context, args []string) error {
	earlier, err := j.executions(ctx, "")
	if err != nil {
		return err
	}
	say("  running %s --remote", args[0])
	_, commandErr := j.command(ctx, j.stack, nil, append(args, "--remote")...)
	// The list of executions is eventually consistent.
	var job types.ExecutionListItem
	err = waitFor(ctx, "the job to be listed as ended", 2*time.Minute, func() (bool, error) {
		all, err := j.executions(ctx, "")
		if err != nil || len(all) == len(earlier) {
			return false, err
		}
		job = all[0] // The newest comes first.
		return job.Status != types.ExecutionStatusRunning, nil
	})
	if err != nil {
		return errors.Join(err, commandErr)
	}
	units, err := j.units(ctx, job)
	if err != nil {
		return err
	}
	saw("the job %s is %s, and its units are %v", *job.Name, job.Status, units)
	if job.Status != types.ExecutionStatusSucceeded || commandErr != nil {
		return errors.Join(contradictionf("%s --remote failed, and its job is %s", args[0], job.Status), commandErr)
	}
	if units[types.ExecutionStatusSucceeded] == 0 || len(units) > 1 {
		return contradictionf("the units of %s --remote are %v", args[0], units)
	}
	return nil
}

// checkStop stops a job while a unit runs. The state machine's role has to stop that unit.
func (j jobs) checkStop(ctx context.Context) error {
	background, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = j.command(background, j.stack, nil, "compact", "--rewrite", "--remote") // It fails when the job stops.
	}()
	defer func() {
		cancel()
		<-ended
	}()

	var job types.ExecutionListItem
	hasRunningUnit := func() (bool, error) {
		running, err := j.executions(ctx, types.ExecutionStatusRunning)
		if err != nil || len(running) == 0 {
			return false, err
		}
		job = running[0]
		units, err := j.units(ctx, job)
		return units[types.ExecutionStatusRunning] > 0, err
	}
	if err := waitFor(ctx, "a unit to run", 5*time.Minute, hasRunningUnit); err != nil {
		return err
	}
	// A unit whose worker is throttled retries for over an hour, so it cannot end by itself.
	if err := j.stack.throttle(ctx, "WorkerFunction"); err != nil {
		return err
	}
	if err := pause(ctx, "the throttle to hold a unit", time.Minute); err != nil {
		return err
	}
	if err := waitFor(ctx, "a unit to be held", time.Minute, hasRunningUnit); err != nil {
		return err
	}

	if _, err := j.command(ctx, j.stack, nil, "jobs", "--stop", *job.Name); err != nil {
		return err
	}
	var units map[types.ExecutionStatus]int
	err := waitFor(ctx, "the job and its units to stop", 10*time.Minute, func() (bool, error) {
		running, err := j.executions(ctx, types.ExecutionStatusRunning)
		if err != nil {
			return false, err
		}
		units, err = j.units(ctx, job)
		return err == nil && len(running) == 0 && units[types.ExecutionStatusRunning] == 0, err
	})
	saw("after jobs --stop, the units are %v", units)
	if errors.Is(err, errGaveUp) {
		return contradiction("the job or one of its units still runs 10 minutes after jobs --stop")
	}
	return err
}

// executions lists the jobs that have a status, or all of them.
func (j jobs) executions(ctx context.Context, status types.ExecutionStatus) ([]types.ExecutionListItem, error) {
	reply, err := j.client.ListExecutions(ctx, &sfn.ListExecutionsInput{
		StateMachineArn: new(j.stack.outputs["StateMachineArn"]),
		StatusFilter:    status,
	})
	if err != nil {
		return nil, err
	}
	return reply.Executions, nil
}

// units counts a job's child executions by status. Those of a check fit in one page.
func (j jobs) units(ctx context.Context, job types.ExecutionListItem) (map[types.ExecutionStatus]int, error) {
	runs, err := j.client.ListMapRuns(ctx, &sfn.ListMapRunsInput{ExecutionArn: job.ExecutionArn})
	if err != nil {
		return nil, err
	}
	counts := map[types.ExecutionStatus]int{}
	for _, run := range runs.MapRuns {
		reply, err := j.client.ListExecutions(ctx, &sfn.ListExecutionsInput{MapRunArn: run.MapRunArn})
		if err != nil {
			return nil, err
		}
		for _, unit := range reply.Executions {
			counts[unit.Status]++
		}
	}
	return counts, nil
}

// stopAll stops the running jobs, which would hold up the deletion of the state machine.
// If it cannot, and that deletion fails, the clean-up names the stack.
func (j jobs) stopAll(ctx context.Context) {
	running, _ := j.executions(ctx, types.ExecutionStatusRunning)
	for _, job := range running {
		_, _ = j.client.StopExecution(ctx, &sfn.StopExecutionInput{ExecutionArn: job.ExecutionArn})
	}
}
