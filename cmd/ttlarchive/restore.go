package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"ttlarchive/internal/format"
	"ttlarchive/internal/restore"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/settings/pathcheck"
	"ttlarchive/internal/ui"
	"ttlarchive/internal/ui/display"
)

func (a *app) restore() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore",
		Short: "Put archived items back into a table",
		Long: `Put each key's most recent selected row back into a table. Without --yes, only
print a preview. Every row is checked before the first write.

A line of --keys that comes from find --json selects that very row. A line with
only a key selects all the rows of the key.

An item that is in the table is skipped, so a run that was cut short is finished
by running it again. One that the table rejects is printed as a line for --keys.`,
		Example: `  ttlarchive restore --archive ./archive --table Sessions --ttl 30d --from 2026-12-01
  ttlarchive restore --stack orders --table Orders --ttl remove --keys keys.txt --rate 500 --yes
  ttlarchive restore --stack orders --table Orders --ttl +400d --written written.jsonl --yes`,
		Args: noArgs,
	}
	var flags restoreFlags
	flags.add(cmd)
	selection := a.addSelection(cmd)
	selection.linesPickRows = true

	cmd.RunE = verb(func(ctx context.Context, _ []string) error {
		request, err := a.restoreRequest(ctx, &flags, selection)
		if err != nil {
			return stoppedBeforeWriting(ctx, err)
		}
		return a.runRestore(ctx, request, selection, *flags.asJSON)
	})
	return cmd
}

// restoreFlags are the flags of restore, other than those that select rows.
type restoreFlags struct {
	request restore.Request // what the flags set directly
	ttl     string
	asJSON  *bool
}

func (f *restoreFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.request.Table, "table", "", "the `name` or ARN of the table to write to (required)")
	flags.StringVar(&f.request.TTLAttribute, "ttl-attribute", "",
		"the `name` of the attribute that --ttl acts on (default: the table's, or else the archive's)")
	flags.StringVar(&f.ttl, "ttl", "",
		"the items' new `expiry`: 30d or 12h from now, +400d after their own, remove, or keep (required)")
	flags.StringVar(&f.request.WrittenFile, "written", "",
		"add a line for --keys to this `file` for each item that is put")
	flags.BoolVar(&f.request.Overwrite, "overwrite", false,
		"replace items that are in the table, which are otherwise skipped")
	flags.BoolVar(&f.request.Partial, "partial", false, partialHelp)
	flags.IntVar(&f.request.Rate, "rate", 0,
		"the most write `units` to use in a second (default: as many as the table takes)")
	yesFlag(cmd, &f.request.Write)
	f.asJSON = jsonFlag(cmd)
}

// restoreRequest checks the flags, and opens the archive.
func (a *app) restoreRequest(ctx context.Context, flags *restoreFlags, s *selection) (restore.Request, error) {
	request := flags.request
	ttl, err := restore.ParseTTL(flags.ttl, time.Now())
	switch {
	case request.Table == "":
		return request, usagef("name the table to write to with --table, even with --stack")
	case flags.ttl == "":
		return request, usagef("--ttl is required, as an item that is put back with its old TTL expires again: %w", err)
	case err != nil:
		return request, usagef("--ttl: %w", err)
	}
	if err := checkWriteFlags(s.cmd, request.Rate, request.WrittenFile); err != nil {
		return request, err
	}
	request.TTL = ttl
	request.KeysFile = s.keys
	if request.Selector, err = s.selector(); err != nil {
		return request, err
	}
	request.Archive, err = a.openFor(ctx, s, &request.Selector)
	if err != nil {
		return request, err
	}
	archived, err := request.Archive.Manifest.Parse()
	if err != nil {
		return request, err
	}
	skipsApplication := s.reasons != nil && !slices.Contains(s.reasons, string(format.ReasonApplication))
	if skipsApplication && archived.Deletes == settings.DeletesAll {
		a.Warnf("--reason also restores an item that your application deleted after it had expired once. " +
			"To leave those out, filter the output of find --latest --json by reason, and pass it to --keys")
	}
	request.ArchivedTTLAttribute = archived.Text.TTLAttribute
	request.AWS, err = a.awsConfig(ctx)
	return request, err
}

func (a *app) runRestore(ctx context.Context, request restore.Request, s *selection, asJSON bool) error {
	paths := pathcheck.ForSelector(&request.Selector)
	bar := display.NewBar(a.Printer, "items checked", -1)
	job, err := restore.Prepare(ui.With(ctx, bar), request)
	bar.Finish()
	if err != nil {
		return stoppedBeforeWriting(ctx, err)
	}
	if refusal := paths.Refusal(); refusal != nil && request.Write {
		return usagef("%w. Nothing was written", refusal)
	}
	a.warnOfSlips(paths)
	a.warnOfRefusal(paths)
	if job.Plan.Items == 0 && len(job.Plan.Refused) == 0 {
		a.Sayf("no rows match")
		a.explainEmpty(s, &request.Selector)
	}
	a.warnOfUnmetKeys(&request.Selector)
	if !request.Write {
		err := a.Result(asJSON, job.Preview(s.inWords()))
		return stoppedBeforeWriting(ctx, cmp.Or(job.Plan.Refusal(), err))
	}

	bar = display.NewBar(a.Printer, "items", job.Plan.Items)
	result, err := job.Write(ui.With(ctx, bar), func(rejected restore.Rejection) error {
		bar.Clear()
		return ui.PrintJSONLines(a.Printer, rejected)
	})
	bar.Finish()
	if result == nil {
		return stoppedBeforeWriting(ctx, err)
	}
	return a.printRestored(ctx, request.Options, *result, asJSON, err)
}

// printRestored prints what was written, and returns the verb's error.
func (a *app) printRestored(
	ctx context.Context, options restore.Options, result restore.Result, asJSON bool, err error,
) error {
	printErr := a.Result(asJSON, result)
	switch {
	case err != nil:
		if options.Overwrite {
			a.Warnf("with --overwrite another run starts from the first key, " +
				"and undoes what has been written to those items since")
		}
		done := fmt.Sprintf("The restore is unfinished: %v, %d still to do", result, result.Left)
		return stoppedWriting(ctx, err, done)
	case result.Rejected > 0:
		return fmt.Errorf("%s rejected, %d restored, %d skipped: "+
			"stdout has a line with the cause for each rejected item. "+
			"Deal with the causes, then run the command again with those lines as --keys",
			ui.Count(result.Rejected, "item"), result.Restored, result.Skipped)
	case printErr != nil:
		return fmt.Errorf("%w\nThe restore is finished, and need not be run again: %v", printErr, result)
	}
	return nil
}

// stoppedBeforeWriting returns the verb's error for a restore that wrote nothing, or nil if err is nil.
func stoppedBeforeWriting(ctx context.Context, err error) error {
	if err == nil || ui.IsUsage(err) {
		return err
	}
	return stoppedWriting(ctx, err, "Nothing was written")
}
