package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/spf13/cobra"

	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/load"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/settings/pathcheck"
	"ttlarchive/internal/stream"
	"ttlarchive/internal/ui"
)

// quarantinedNamed is how many bad records are named one by one.
const quarantinedNamed = 10

func (a *app) ingest() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ingest FILE...",
		Short: "Archive stream records: Lambda events or failure objects",
		Long: `Archive the deletions in event files, through the same code as the function.
For items that have no stream record, such as an export or a scan, use
ttlarchive import.

A file holds Lambda events (one, many, or one a line), bare records, arrays of
records, the output of get-records, Kinesis records or Lambda's failure objects.
Records may be flat, or as Java and .NET serialize them, and may be inside
EventBridge events, SQS or SNS messages, or Firehose's error output.

A file may be gzip, UTF-8 or UTF-16. FILE may also be a directory, an s3://
object or prefix, or - for stdin. Ingesting the same records again is harmless.

The archive remembers its settings. A flag replaces one, and '' clears it.`,
		Example: `  ttlarchive ingest events/ttl.json --archive ./archive
  ttlarchive generate | ttlarchive ingest - --stack sessions
  ttlarchive ingest events/ttl.json --archive ./archive --to 2026-12-01T09:29:59.999Z --dry-run
  ttlarchive ingest day1.json.gz --archive s3://my-bucket/orders --partition-key PK --columns UserID:string`,
		Args: func(_ *cobra.Command, names []string) error {
			if len(names) == 0 {
				return errors.New("no input is named: give one or more files, or - for stdin")
			}
			return nil
		},
	}
	request := ingestRequest{flags: addIngestFlags(cmd)}
	timeFlags := addTimeFlags(cmd)
	cmd.Flags().BoolVar(&request.plain, "plain", false, plainHelp)
	dryRunFlag(cmd, &request.dryRun)
	asJSON := jsonFlag(cmd)

	cmd.RunE = verb(func(ctx context.Context, names []string) error {
		if err := timeFlags.narrow(&request.times); err != nil {
			return err
		}
		request.asJSON = *asJSON
		limitMemory(ingestMemory)
		return a.runIngest(ctx, names, &request)
	})
	return cmd
}

// ingestRequest is what the flags of ingest ask for.
type ingestRequest struct {
	flags  ingestFlags
	times  query.Selector // --from and --to
	plain  bool
	dryRun bool
	asJSON bool
}

// ingestFlags are the settings, and --any-table.
type ingestFlags struct {
	cmd      *cobra.Command
	anyTable *bool
}

func addIngestFlags(cmd *cobra.Command) ingestFlags {
	for _, field := range settings.Fields {
		if help := field.Help; field.Flag != "" {
			if field.Default != "" {
				help += " (default " + field.Default + ")"
			}
			cmd.Flags().String(field.Flag, "", help)
		}
	}
	completeWith(cmd, settings.DeletesField.Flag, string(settings.DeletesTTL), string(settings.DeletesInferred),
		string(settings.DeletesAll))
	completeWith(cmd, settings.Iceberg.Flag, settings.On, settings.Off)
	return ingestFlags{
		cmd,
		cmd.Flags().Bool("any-table", false, "accept input from a table other than the archive's"),
	}
}

// overrides returns the settings that the flags give.
func (f ingestFlags) overrides() load.Overrides {
	overrides := load.Overrides{}
	for _, field := range settings.Fields {
		if flag := f.cmd.Flag(field.Flag); flag != nil && flag.Changed {
			overrides[field] = flag.Value.String()
		}
	}
	return overrides
}

func (a *app) runIngest(ctx context.Context, names []string, request *ingestRequest) error {
	opened, err := a.openArchive(ctx)
	if err != nil {
		return err
	}
	intake, err := load.NewIntake(ctx, opened, request.flags.overrides())
	if err != nil {
		return err
	}
	if request.dryRun {
		intake.DryRun()
	}
	intake.Options.OneTable = !*request.flags.anyTable
	intake.Options.Range = &request.times
	intake.Options.Paths = pathcheck.ForSettings(intake.Settings)
	bad := newBadRecords(a, request.dryRun)
	run := intake.Ingester().Start(ui.With(ctx, bad))
	readErr := a.readInputs(ctx, names, func(file string, record *stream.Record) error {
		run.Source = file
		if request.plain {
			record = record.WithTypes()
		} else if record.IsPlain() {
			record.Fault = stream.CausePlain
		}
		return run.Add(record)
	})
	summary, err := run.Finish()
	if readErr != nil && ctx.Err() != nil {
		err = readErr
	}
	if err == nil && summary.Records > 0 {
		err = intake.Prepare(ctx, "", nil) // the settings count even if every record was skipped
	}
	if err == nil {
		err = intake.CountErased(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w\nNot every record is stored. Run the command again: repeats are harmless", err)
	}
	if summary.Archived > 0 && !request.dryRun {
		a.widenCatalog(ctx, opened, intake.Manifest())
	}
	bad.finish()
	if summary.Records > 0 {
		if err := a.Result(request.asJSON, summary); err != nil {
			return err
		}
	}
	for _, warning := range append(summary.Warnings(), intake.Options.Paths.Warnings()...) {
		a.Warn(warning)
	}
	if request.plain && summary.Archived > 0 {
		a.Warn(stream.PlainWarning)
	}
	if request.dryRun {
		a.Sayf("this was a dry run: nothing was stored")
	}
	if summary.Quarantined > 0 && request.dryRun {
		return errors.Join(readErr, fmt.Errorf("%s would go to quarantine: fix the record or the setting first",
			ui.Count(summary.Quarantined, "record")))
	}
	if summary.Quarantined > 0 {
		return errors.Join(readErr, fmt.Errorf("%s could not be archived, and %s has each with its cause: "+
			"fix the record and ingest it, or fix the setting and run ttlarchive replay",
			ui.Count(summary.Quarantined, "record"), opened.Store().URL(format.QuarantinePrefix)))
	}
	return readErr
}

// badRecords is a reporter that names the first records that go to quarantine, and counts the rest.
type badRecords struct {
	ui.Reporter
	fate  string
	count atomic.Int64
}

func newBadRecords(out ui.Reporter, dryRun bool) *badRecords {
	if dryRun {
		return &badRecords{Reporter: out, fate: "would be quarantined"}
	}
	return &badRecords{Reporter: out, fate: "quarantined"}
}

func (b *badRecords) Problem(err error) {
	bad, isRecord := errors.AsType[*ingest.BadRecord](err)
	switch {
	case !isRecord:
		b.Reporter.Problem(err)
	case b.count.Add(1) <= quarantinedNamed:
		b.Reporter.Problem(fmt.Errorf("%s: %v: %s: %s", bad.Source, bad.Record.Place(), b.fate, bad.Cause))
	}
}

func (b *badRecords) finish() {
	if more := b.count.Load() - quarantinedNamed; more > 0 {
		b.Reporter.Problem(fmt.Errorf("and %d more %s", more, b.fate))
	}
}
