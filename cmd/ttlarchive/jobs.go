package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/ui"
)

// jobsListed is how many jobs count as recent.
const jobsListed = 50

func (a *app) jobs() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "jobs",
		Short: "List a stack's jobs, or wait for or stop one",
		Long: `List the last 50 jobs of a stack's workers, the newest first. A job is started
by compact, erase or verify with --remote, or by the stack's maintainer.

--wait prints a job's result and exits as the command that started it would.
--stop keeps what the job has done, so the same command does only what is left.`,
		Example: `  ttlarchive jobs --stack sessions
  ttlarchive jobs --stack sessions --wait compact-3f9a1c07b2de-1
  ttlarchive jobs --stack sessions --stop compact-3f9a1c07b2de-1`,
		Args: noArgs,
	}
	wait := cmd.Flags().String("wait", "", "wait for the job with this `name`, and print its result")
	stop := cmd.Flags().String("stop", "", "stop the job with this `name`")
	var dryRun bool
	dryRunFlag(cmd, &dryRun)
	asJSON := jsonFlag(cmd)

	cmd.RunE = verb(func(ctx context.Context, _ []string) error {
		switch {
		case cmd.Flag("wait").Changed && cmd.Flag("stop").Changed:
			return usagef("give --wait or --stop, not both")
		case cmp.Or(*wait, *stop) == "" && (cmd.Flag("wait").Changed || cmd.Flag("stop").Changed):
			return usagef("the job's name is empty: without --wait and --stop, the names are listed")
		}
		return a.runJobs(ctx, *wait, *stop, dryRun, *asJSON)
	})
	return cmd
}

func (a *app) runJobs(ctx context.Context, wait, stop string, dryRun, asJSON bool) error {
	client, err := a.jobClient(ctx)
	if err != nil {
		return err
	}
	name := cmp.Or(wait, stop)
	if name == "" {
		return a.listJobs(ctx, client, asJSON)
	}
	job, err := client.Describe(ctx, name)
	if err != nil {
		return err
	}
	if stop != "" && dryRun && job.Running() {
		a.Sayf("this was a dry run, so the job %s still runs", job.Name)
		return ui.PrintList(a.Printer, asJSON, []stepfn.Job{job}, jobTable)
	}
	if stop != "" {
		return a.stopJob(ctx, client, job, asJSON)
	}
	outcome, err := a.waitForJob(ctx, client, job)
	if err != nil {
		return err
	}
	return a.printOutcome(ctx, outcome, asJSON)
}

func (a *app) listJobs(ctx context.Context, client *stepfn.Client, asJSON bool) error {
	jobs, err := client.List(ctx, jobsListed)
	if err != nil {
		return err
	}
	if len(jobs) == 0 {
		a.Sayf("there are no jobs")
		return nil
	}
	return ui.PrintList(a.Printer, asJSON, jobs, jobTable)
}

func (a *app) stopJob(ctx context.Context, client *stepfn.Client, job stepfn.Job, asJSON bool) error {
	if !job.Running() {
		a.Sayf("the job %s has ended already", job.Name)
		return ui.PrintList(a.Printer, asJSON, []stepfn.Job{job}, jobTable)
	}
	if err := client.Stop(ctx, job); err != nil {
		return fmt.Errorf("%w\n%s shows whether the job still runs", err, a.jobsCommand())
	}
	a.Sayf("stopped the job %s. What it did stays, and units that have begun may still finish. "+
		"The command that started it does the rest, if it is run again", job.Name)
	job, err := client.Describe(ctx, job.Name)
	if err != nil {
		return err
	}
	return ui.PrintList(a.Printer, asJSON, []stepfn.Job{job}, jobTable)
}

// printOutcome prints what the command that started a job would have printed.
func (a *app) printOutcome(ctx context.Context, outcome stepfn.Outcome, asJSON bool) error {
	switch {
	case outcome.Compact != nil:
		return a.printCompaction(compaction{*outcome.Compact}, asJSON, outcome.Err())
	case outcome.Erase != nil:
		return a.printErasure(newReceipt(outcome.Erase.Final(), true), asJSON, outcome.Err())
	case outcome.Verify != nil && outcome.Err() == nil:
		opened, err := a.openExisting(ctx)
		if err != nil {
			return err
		}
		return a.printVerification(verification{Report: outcome.Verify}, opened, asJSON)
	}
	return fmt.Errorf("%s\nThe job is not done: run the command that started it again to finish",
		cmp.Or(outcome.Error, "this release does not know the job's result"))
}

func jobTable(jobs []stepfn.Job) string {
	var table ui.Table
	table.Add("NAME", "STATUS", "STARTED", "TOOK")
	for _, job := range jobs {
		took := "-"
		if job.Ended != nil {
			took = job.Ended.Sub(job.Started).Round(time.Second).String()
		}
		table.Add(job.Name, job.Status, job.Started.Format(time.RFC3339), took)
	}
	return table.String()
}
