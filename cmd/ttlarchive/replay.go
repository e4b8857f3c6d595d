package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/dynamodbstreams"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/spf13/cobra"

	"ttlarchive/internal/format"
	"ttlarchive/internal/load/replay"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
)

func (a *app) replay() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay",
		Short: "Archive the records that wait in the failure bucket and the quarantine",
		Long: `Archive the batches that Lambda gave up on, and try the quarantine again.

An object is deleted once every record in it is archived, skipped or erased. If
a failure object lacks records, they are read from the stream, which keeps them
for 24 hours, or in Kinesis for its retention period. A stack's maintainer does
all this every hour; running it beside that, or twice, is harmless.`,
		Example: `  ttlarchive replay --stack sessions
  ttlarchive replay --archive ./archive --failures ./failures
  ttlarchive replay --archive ./archive --partition-key SessionID`,
		Args: noArgs,
	}
	addFailuresFlag(cmd)
	flags := addIngestFlags(cmd)
	var dryRun bool
	dryRunFlag(cmd, &dryRun)
	asJSON := jsonFlag(cmd)

	cmd.RunE = verb(func(ctx context.Context, _ []string) error {
		return a.runReplay(ctx, flags, dryRun, *asJSON)
	})
	return cmd
}

func (a *app) runReplay(ctx context.Context, flags ingestFlags, dryRun, asJSON bool) error {
	failures, err := a.openFailures(ctx, flags.cmd)
	if err != nil {
		return err
	}
	open := a.openArchive
	if failures == nil { // only failure objects can start an archive
		open = a.openExisting
	}
	opened, err := open(ctx)
	if err != nil {
		return err
	}
	streams := sync.OnceValues(func() (replay.Streams, error) {
		config, err := a.awsConfig(ctx)
		return dynamodbstreams.NewFromConfig(config), err
	})
	kinesisStreams := sync.OnceValues(func() (replay.Kinesis, error) {
		config, err := a.awsConfig(ctx)
		return kinesis.NewFromConfig(config), err
	})
	replayer, err := replay.New(ctx, opened, replay.Options{
		Overrides: flags.overrides(), AnyTable: *flags.anyTable, DryRun: dryRun,
		Streams: streams, Kinesis: kinesisStreams,
	})
	if err != nil {
		return err
	}
	if !opened.Manifest.Stored() {
		a.Warnf("the archive has no archive.json, so the flags and the defaults decide what is kept")
	}
	err = replayer.All(ctx, failures)
	report := replayer.Report()
	if dryRun {
		a.Sayf("this was a dry run, so nothing is stored or deleted")
	} else if report.Archived > 0 {
		a.widenCatalog(ctx, opened, replayer.Manifest())
	}
	if err != nil && !dryRun {
		err = fmt.Errorf("%w\n%s recovered, and the rest is not. It stays where it was: run the command again "+
			"to finish", err, ui.Count(report.Recovered, "object"))
	}
	return errors.Join(a.Result(asJSON, report), a.replayFindings(report, opened.Store()), err)
}

func (a *app) replayFindings(report replay.Report, archive store.Store) (err error) {
	for _, warning := range report.Warnings() {
		a.Warn(warning)
	}
	for _, problem := range report.Stuck {
		a.Sayf("%v", problem)
	}
	if len(report.Stuck) > 0 {
		err = fmt.Errorf("%s could not be replayed, and nothing of them was deleted",
			ui.Count(len(report.Stuck), "object"))
	}
	if n := report.Quarantined + report.StillQuarantined; n > 0 {
		err = errors.Join(err, fmt.Errorf("%s could not be archived: %s has each with its cause",
			ui.Count(n, "record"), archive.URL(format.QuarantinePrefix)))
	}
	return err
}

func addFailuresFlag(cmd *cobra.Command) {
	cmd.Flags().String("failures", "",
		"the failure bucket's `URL`, or a directory of its objects (default: that of --stack)")
}

// openFailures returns the failure bucket, or nil if none is named.
func (t *target) openFailures(ctx context.Context, cmd *cobra.Command) (store.Store, error) {
	flag := cmd.Flag("failures")
	url := flag.Value.String()
	if !flag.Changed {
		if !t.stack.Changed {
			return nil, nil
		}
		var err error
		if url, err = t.stackOutput(ctx, "FailureUrl"); err != nil {
			return nil, err
		}
	}
	failures, err := t.openStore(ctx, url)
	if err == nil && !store.InS3(failures) {
		if info, statErr := os.Stat(url); statErr != nil || !info.IsDir() {
			return nil, fmt.Errorf("--failures: there is no directory %s", url)
		}
	}
	return failures, err
}
