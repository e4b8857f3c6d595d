package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/spf13/cobra"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ui"
	"ttlarchive/internal/verify/audit"
)

func (a *app) audit() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Compare each day's archived deletions with DynamoDB's own count",
		Long: `Compare each day's archived TTL deletions with DynamoDB's own count of them, the
CloudWatch metric TimeToLiveDeletedItemCount. It only reads.

Deletions that were erased, quarantined, deleted by retention or dropped by a
rewrite are accounted for. A day is complete, mended, short, surplus or unknown,
and only a short day exits 1. On a mended day, imported rows fill a gap.
The metric has not been compared with a real table, and may not be exact.`,
		Example: `  ttlarchive audit --stack sessions
  ttlarchive audit --archive ./archive --table Sessions --from 2026-12-01 --json`,
		Args: noArgs,
	}
	dayFlags := addDayFlags(cmd)
	table := cmd.Flags().String("table", "", "the `name` or ARN of the table to compare with (default: the archive's)")
	asJSON := jsonFlag(cmd)

	cmd.RunE = verb(func(ctx context.Context, _ []string) error {
		days, err := dayFlags.days()
		if err != nil {
			return err
		}
		return a.runAudit(ctx, *table, days, *asJSON)
	})
	return cmd
}

func (a *app) runAudit(ctx context.Context, table string, days format.Days, asJSON bool) error {
	opened, err := a.openExisting(ctx)
	if err != nil {
		return err
	}
	config, err := a.awsConfig(ctx)
	if err != nil {
		return err
	}
	named, err := livetable.ParseRef(table).FromCaller(ctx, config)
	if err != nil {
		return err
	}
	streamARN := ""
	if table == "" || table == opened.Manifest.Table {
		streamARN = a.streamOf(ctx, config, opened.Manifest.Stack)
	}
	audited, err := audit.Run(ui.With(ctx, a), opened, audit.Options{
		CloudWatch: cloudwatch.NewFromConfig(config),
		DynamoDB:   dynamodb.NewFromConfig(config),
		Table:      named.String(),
		StreamARN:  streamARN,
		Days:       days,
	})
	if errors.Is(err, audit.ErrNoTable) {
		return usagef("%w: pass --table", err)
	}
	if err != nil {
		return err
	}
	if len(audited) == 0 {
		a.Sayf("there is no day to audit: the range ends before the archive's first day, or begins after today")
		return nil
	}
	return cmp.Or(ui.PrintList(a.Printer, asJSON, audited, audit.Table), audit.Shortfall(audited))
}

// streamOf returns the stream that an archive's stack reads, which alone tells the table's account.
// An archive outlives its stack, so a failure is only a warning.
func (a *app) streamOf(ctx context.Context, config aws.Config, stackID string) string {
	if a.stack.Changed {
		return a.outputs["StreamArn"] // read when the archive was opened
	}
	if livetable.AccountOf(stackID) == "" {
		return ""
	}
	input := &cloudformation.DescribeStacksInput{StackName: &stackID}
	reply, err := cloudformation.NewFromConfig(config).DescribeStacks(ctx, input)
	if err != nil {
		a.Warnf("the archive's stack could not be read, so its table is taken to be in your account. "+
			"If it is not, give its ARN as --table (%v)", err)
		return ""
	}
	return catalog.Outputs(reply.Stacks...)["StreamArn"]
}
