package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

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
	return cmp.Or(ui.PrintList(a.Printer, asJSON, audited, auditTable), auditError(audited))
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

func auditError(days []audit.Day) error {
	var short, missing int64
	for _, day := range days {
		if day.Verdict == audit.Short {
			short++
			missing += day.Missing
		}
	}
	if short == 0 {
		return nil
	}
	return fmt.Errorf("the archive is short of %s, on %s",
		ui.Count(missing, "deletion"), ui.Count(short, "day"))
}

func auditTable(days []audit.Day) string {
	table := ui.Table{AlignRight: true}
	table.Add("DAY", "TABLE DELETED", "ARCHIVED", "ERASED", "QUARANTINED", "EXPIRED", "DROPPED", "IMPORTED",
		"MISSING", "VERDICT")
	for _, day := range days {
		table.Add(day.Day.String(), ui.NumberOrDash(day.TableDeleted), ui.Number(day.Archived), ui.Number(day.Erased),
			ui.Number(day.Quarantined), ui.Number(day.Expired), ui.Number(day.Dropped), ui.Number(day.Imported),
			ui.Number(day.Missing), string(day.Verdict))
	}
	notes := auditNotes(days)
	if len(notes) == 0 {
		return table.String()
	}
	return table.String() + "\n\n" + strings.Join(notes, "\n")
}

// auditNotes explains the verdicts, once for each run of days that have the same explanation.
func auditNotes(days []audit.Day) (notes []string) {
	for len(days) > 0 {
		note := auditNote(days[0])
		same := 1
		for same < len(days) && auditNote(days[same]) == note {
			same++
		}
		label := days[0].Day.String()
		if same > 1 {
			label += " to " + days[same-1].Day.String()
		}
		if note != "" {
			notes = append(notes, label+": "+note)
		}
		days = days[same:]
	}
	return notes
}

func auditNote(day audit.Day) string {
	var parts []string
	if day.Reason != "" {
		parts = append(parts, day.Reason)
	}
	if len(day.ShortHours) > 0 {
		parts = append(parts, "short in "+hourRanges(day.ShortHours)+" UTC")
	}
	if day.NextStep != "" {
		parts = append(parts, "next step: "+day.NextStep)
	}
	return strings.Join(parts, "; ")
}

// hourRanges formats sorted hours, such as 3, 4 and 9, as "03:00-05:00, 09:00-10:00".
func hourRanges(hours []int) string {
	var ranges []string
	for len(hours) > 0 {
		length := 1
		for length < len(hours) && hours[length] == hours[0]+length {
			length++
		}
		ranges = append(ranges, fmt.Sprintf("%02d:00-%02d:00", hours[0], hours[0]+length))
		hours = hours[length:]
	}
	return strings.Join(ranges, ", ")
}
