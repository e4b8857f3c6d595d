package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/load/importer"
	"ttlarchive/internal/stream"
	"ttlarchive/internal/stream/ion"
	"ttlarchive/internal/ui"
	"ttlarchive/internal/ui/display"
)

func (a *app) importItems() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import SOURCE...",
		Short: "Archive items: a table's export, a scan or another archive",
		Long: `Archive items that have no stream record, with the reason "imported", or copy
the rows and the quarantine of another archive. For stream records, such as a
Lambda event or a failure object, use ttlarchive ingest.

A SOURCE is a full or incremental DynamoDB export, an archive, or files of items:
{"Item":...} lines, the output of scan or query, or bare items, one a line or in
an array. It may be a file, a directory, an s3:// object or prefix, or - for stdin.
If the items lie inside other JSON, --path says where.

Only items whose TTL has passed are taken, unless --all is given. With --stack,
those that DynamoDB is going to delete are left to the stream.

Each deletion keeps one row, with the best evidence: the stream, then an incremental
export, then the later export. So importing again is harmless.`,
		Example: `  ttlarchive import s3://my-bucket/exports --archive ./history --partition-key SessionID --dry-run
  ttlarchive import s3://my-bucket/exports --stack sessions --absent-from Sessions --from 2026-11-24
  ttlarchive import s3://rescue-bucket --stack sessions
  ttlarchive import items.jsonl --plain --archive ./history --partition-key SessionID`,
		Args: func(_ *cobra.Command, names []string) error {
			if len(names) == 0 {
				return errors.New("no source is named: give an export's folder, files of items, or - for stdin")
			}
			return nil
		},
	}
	var options importer.Options
	settings := addIngestFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&options.Plain, "plain", false, plainHelp)
	path := flags.String("path", "", "the `path` at which the items lie in each JSON value, such as records.*.data")
	flags.BoolVar(&options.All, "all", false, "also take items whose TTL has not passed, or that have none")
	flags.String("from", "",
		"the first `time` of expiry: a UTC day, a time in RFC 3339, or an age such as 3h or 7d")
	flags.String("to", "", "the last `time` of expiry, included")
	flags.StringVar(&options.AbsentFrom, "absent-from", "", "skip items whose keys this `table` still holds")
	includeLive := flags.Bool("include-live", false,
		"with --stack, also take the items that DynamoDB is going to delete")
	flags.BoolVar(&options.Replace, "replace", false,
		"take an item in place of an imported row that differs, where nothing tells which is later")
	dryRunFlag(cmd, &options.DryRun)
	asJSON := jsonFlag(cmd)

	cmd.RunE = verb(func(ctx context.Context, names []string) (err error) {
		options.Sources = names
		options.Finder = a.finder()
		options.Overrides = settings.overrides()
		options.AnyTable = *settings.anyTable
		options.Ion = ion.ToJSON
		options.Now = time.Now()
		options.From, options.To, err = dayFlags{cmd: cmd}.ends()
		if err != nil {
			return err
		}
		if flags.Changed("path") {
			parsed, err := item.ParsePath(*path)
			if err != nil {
				return usagef("--path: %w", err)
			}
			options.Path = &parsed
		}
		switch absentFrom := flags.Changed("absent-from"); {
		case absentFrom && options.AbsentFrom == "": // an unset shell variable must not archive live items
			return usagef("--absent-from is empty: name a table, or leave the flag out")
		case absentFrom && *includeLive:
			return usagef("give --absent-from or --include-live, not both")
		case absentFrom:
			options.AWS, err = a.awsConfig(ctx)
		case a.stack.Changed && !a.archive.Changed && !*includeLive:
			err = a.nameStreamTable(ctx, &options)
		}
		if err != nil {
			return err
		}
		return a.runImport(ctx, options, *asJSON)
	})
	return cmd
}

// nameStreamTable names the table whose stream the stack reads.
func (a *app) nameStreamTable(ctx context.Context, options *importer.Options) error {
	name, err := a.stackOutput(ctx, "TableName")
	if err != nil {
		return err
	}
	streamARN, err := a.stackOutput(ctx, "StreamArn")
	if err != nil {
		return err
	}
	options.StreamTable = livetable.OfStream(name, streamARN).String()
	options.AWS, err = a.awsConfig(ctx)
	return err
}

func (a *app) runImport(ctx context.Context, options importer.Options, asJSON bool) error {
	opened, err := a.openArchive(ctx)
	if err != nil {
		return err
	}
	if opened.MustExist(ctx) == nil { // a new archive is not raised
		defer a.sayIfRaised(opened, opened.HasLedger())
	}
	bar := display.NewBar(a.Printer, "files", -1)
	badItems := newBadRecords(bar, options.DryRun)
	result, sourceErr := importer.Run(ui.With(ctx, badItems), opened, options)
	bar.Finish()
	if result == nil || result.Records == 0 && sourceErr != nil {
		if _, misplaced := errors.AsType[*stream.PathError](sourceErr); misplaced {
			return usagef("%w", sourceErr)
		}
		return sourceErr
	}
	if result.Archived > 0 && !options.DryRun {
		a.widenCatalog(ctx, opened, result.Manifest)
	}
	badItems.finish()
	if err := a.Result(asJSON, result); err != nil {
		return err
	}
	for _, warning := range result.Warnings {
		a.Warn(warning)
	}
	if options.DryRun {
		a.Sayf("this was a dry run: nothing was stored")
	}
	bad := result.Quarantined - result.CopiedQuarantine
	switch damaged := ui.Count(bad, "item"); {
	case bad > 0 && options.DryRun:
		return errors.Join(sourceErr, fmt.Errorf("%s would go to quarantine", damaged))
	case bad > 0:
		return errors.Join(sourceErr, fmt.Errorf(
			"%s could not be archived, and %s has each with its cause: fix the item in its file and import that again",
			damaged, opened.Store().URL(format.QuarantinePrefix)))
	}
	return sourceErr
}
