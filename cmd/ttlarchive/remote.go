package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/sfn"
	"github.com/spf13/cobra"

	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/ui"
	"ttlarchive/internal/ui/display"
)

func remoteFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("remote", false, "run as a job on the stack's workers; needs --stack")
}

// jobClient returns the client for the jobs of the stack that --stack names.
func (t *target) jobClient(ctx context.Context) (*stepfn.Client, error) {
	if !t.stack.Changed {
		return nil, usagef("jobs run on the workers of a deployed stack: name it with --stack")
	}
	stored, err := t.archiveStore(ctx)
	if err != nil {
		return nil, err
	}
	machine := t.outputs["StateMachineArn"]
	if machine == "" {
		return nil, fmt.Errorf(
			"the stack %q has no workers: deploy it again from this release, with MaxWorkers above 0",
			t.stack.Value)
	}
	config, err := t.awsConfig(ctx)
	return &stepfn.Client{
		Worker:        stepfn.Worker{Archive: stored, Glue: glue.NewFromConfig(config)},
		StepFunctions: sfn.NewFromConfig(config),
		StateMachine:  machine,
	}, err
}

// jobClientIf returns nil without --remote.
func (t *target) jobClientIf(ctx context.Context, isRemote bool) (client *stepfn.Client, err error) {
	if isRemote {
		client, err = t.jobClient(ctx)
	}
	return client, err
}

// advisedError ends with the next step, so a verb must not add its own "run the command again".
type advisedError struct{ error }

func (e advisedError) Unwrap() error { return e.error }

func isAdvised(err error) bool {
	_, advised := errors.AsType[advisedError](err)
	return advised
}

// runJob has the stack's workers do a task. Its error means that there is no outcome.
func (a *app) runJob(ctx context.Context, client *stepfn.Client, task stepfn.Task) (stepfn.Outcome, error) {
	estimate, outcome, err := client.Estimate(ctx, task)
	if err != nil {
		return stepfn.Outcome{}, fmt.Errorf("plan the job: %w", err)
	}
	if outcome != nil {
		return *outcome, nil
	}
	a.Sayf("%s", describeEstimate(estimate))
	job, started, err := client.Start(ctx, task)
	switch {
	case err != nil:
		return stepfn.Outcome{}, advisedError{fmt.Errorf(
			"%w\nThe job may not have started: %s shows whether it has. If not, run the command again",
			err, a.jobsCommand())}
	case started:
		a.Sayf("started the job %s", job.Name)
	case task.Erase != nil: // its marker is older, and so it leaves the rows that were deleted since
		return stepfn.Outcome{}, advisedError{fmt.Errorf(
			"the job %s is running for the same selection, but only for what was deleted before it began\n"+
				"Wait for it with %s --wait %[1]s, and then run this command again", job.Name, a.jobsCommand())}
	default:
		a.Sayf("the job %s is already doing this, so no other was started: waiting for it", job.Name)
	}
	return a.waitForJob(ctx, client, job)
}

func describeEstimate(e stepfn.Estimate) string {
	text := fmt.Sprintf("the job starts with %s: %s, %s. Estimated cost: %s",
		ui.Count(e.Tasks, "unit"), ui.Count(e.Files, "file"), ui.Size(e.Bytes), ui.Dollars(e.Dollars))
	if most := ui.Dollars(e.MostDollars); most != ui.Dollars(e.Dollars) {
		text += ", or up to " + most + " with the work that can follow"
	}
	return text
}

// waitForJob shows a line for each round of a job, and on a terminal a bar for its units.
func (a *app) waitForJob(ctx context.Context, client *stepfn.Client, job stepfn.Job) (stepfn.Outcome, error) {
	round := -1
	bar := display.NewBar(a.Printer, "units", -1)
	outcome, err := client.Wait(ctx, job, func(p stepfn.Progress) {
		if p.Round != round {
			round = p.Round
			bar.Finish()
			a.Sayf("round %d: %s, of %d that are due (%s)",
				round+1, ui.Count(p.Planned, "unit"), p.Due.Tasks, ui.Size(p.Due.Bytes))
			bar = display.NewBar(a.Printer, "units", int64(p.Planned))
		}
		bar.Set(p.Done)
	})
	bar.Finish()
	if _, ended := errors.AsType[stepfn.NoOutcomeError](err); ended {
		return outcome, advisedError{fmt.Errorf(
			"%w\nWhat it did stays: run the command that started it again to finish", err)}
	}
	if err != nil {
		return outcome, advisedError{fmt.Errorf("%w\nThe job %s goes on without this command.\n"+
			"To wait for it: %s --wait %[2]s\nTo stop it:     %[3]s --stop %[2]s", err, job.Name, a.jobsCommand())}
	}
	return outcome, nil
}

// jobsCommand is the verb jobs, with the flags that lead to this stack.
func (t *target) jobsCommand() string {
	command := "ttlarchive jobs --stack " + ui.ShellQuote(t.stack.Value.String())
	if t.region != "" {
		command += " --region " + ui.ShellQuote(t.region)
	}
	if t.profile.Changed {
		command += " --profile " + ui.ShellQuote(t.profile.Value.String())
	}
	return command
}
