package main

import (
	"cmp"
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/spf13/cobra"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/check"
	"ttlarchive/internal/ui"
	"ttlarchive/internal/verify"
	"ttlarchive/internal/verify/audit"
)

func (a *app) check() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check that a table or a stack is set up to lose no expired item",
		Long: `Check that a table or a stack is set up to lose no expired item. It only reads.

With --table, check TTL, the stream and a sample of the items, and print the
commands that set up a stack for it. With --stack, check the stack's table, its
settings, its mapping and its lag, the archive's newest row, missing files, short
days, the quarantine and unfinished erasures, the maintainer's last run, and the
alarms: which are on, and whether they reach anybody.
With --all, list every table of the Region that has TTL or a stack, with its
stack and its health. That reads no item. A table with no stack is a finding.

If TTL is off, turn it on last, when check --stack says that you can. Until the
stack is deployed, --ttl-attribute estimates how many items will then go at once.

It exits 1 for a finding. --stack and --all also do if a line is unknown.`,
		Example: `  ttlarchive check --table Orders
  ttlarchive check --table Orders --ttl-attribute ExpiresAt
  ttlarchive check --stack orders --json
  ttlarchive check --all`,
		Args: noArgs,
	}
	table := cmd.Flags().String("table", "", "the `name` or ARN of a table to archive")
	all := cmd.Flags().Bool("all", false, "check every table of the Region that has TTL or a stack")
	sample := cmd.Flags().Int("sample", 1000, "the most `items` to read; 0 reads none")
	ttlAttribute := cmd.Flags().String("ttl-attribute", "",
		"with --table, the `name` of the attribute that items will expire by once TTL is on")
	asJSON := jsonFlag(cmd)

	cmd.RunE = verb(func(ctx context.Context, _ []string) error {
		switch {
		case *all && (cmd.Flag("table").Changed || a.stack.Changed || a.archive.Changed):
			return usagef("--all checks every table, so it takes no --table, --stack or --archive")
		case *all && cmd.Flag("sample").Changed && *sample != 0:
			return usagef("--all reads no item: use --sample with --table or --stack")
		case !*all && (*table != "") == a.stack.Changed || a.archive.Changed:
			return usagef("give either --table or --stack, or else --all; ttlarchive verify checks an archive")
		case *ttlAttribute != "" && *table == "":
			return usagef("--ttl-attribute goes with --table; a stack is checked with its own TtlAttribute")
		case *sample < 0:
			return usagef("--sample is a number of items, from 0 up")
		}
		config, err := a.awsConfig(ctx)
		if err != nil {
			return err
		}
		checker := check.Checker{AWS: config, SampleSize: *sample, TTLAttribute: *ttlAttribute}
		checker.Jobs = jobsForCheck(config)
		if *all {
			return a.checkAll(ctx, checker, *asJSON)
		}
		return a.checkOne(ctx, checker, *table, *asJSON)
	})
	return cmd
}

// jobsForCheck lends check what verify and audit know.
func jobsForCheck(config aws.Config) check.Jobs {
	recent := func(ctx context.Context, a *archive.Archive, all *archive.Survey, s check.Stack) (check.Audit, error) {
		standing, err := audit.Recent(ctx, a, all.Ledger, audit.Options{
			CloudWatch: cloudwatch.NewFromConfig(config),
			DynamoDB:   dynamodb.NewFromConfig(config),
			Table:      s.Table,
			StreamARN:  s.StreamARN,
		})
		return check.Audit(standing), err
	}
	return check.Jobs{Losses: verify.Losses, Audit: recent}
}

// checkOne checks the table or, if that is empty, the stack.
func (a *app) checkOne(ctx context.Context, checker check.Checker, table string, asJSON bool) (err error) {
	var report *check.Report
	if table != "" {
		report, err = checker.Table(ctx, table)
	} else {
		report, err = a.checkStack(ctx, checker)
	}
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	if err := a.Result(asJSON, report); err != nil {
		return err
	}
	a.warnOfUnknown(report.Count(check.Unknown))
	return report.Err()
}

func (a *app) warnOfUnknown(checks int) {
	if checks > 0 {
		a.Warnf("%s could not be made", ui.Count(checks, "check"))
	}
}

func (a *app) checkAll(ctx context.Context, checker check.Checker, asJSON bool) error {
	overview, err := checker.All(ctx, a.openStore)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	if len(overview) == 0 {
		a.Sayf("no table in %s has TTL on (--region names another Region)", checker.AWS.Region)
		return nil
	}
	text := func([]*check.Health) string { return overview.String() }
	if err := ui.PrintList(a.Printer, asJSON, overview, text); err != nil {
		return err
	}
	a.warnOfUnknown(overview.Count(check.Unknown))
	return overview.Err()
}

func (a *app) checkStack(ctx context.Context, checker check.Checker) (*check.Report, error) {
	stack, err := a.openStack(ctx)
	if err != nil {
		return nil, err
	}
	return checker.Stack(ctx, stack), nil
}
