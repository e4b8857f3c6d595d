package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"ttlarchive/internal/aws/livetable"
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
	case s.cmd.Flag("rate").Changed && request.Rate < 1:
		return request, usagef("--rate must be 1 or more")
	case s.cmd.Flag("written").Changed && (request.WrittenFile == "" || request.WrittenFile == "-"):
		return request, usagef("--written needs the name of a file")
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
	if err == nil && request.TTLAttribute == "" && livetable.ParseRef(request.Table).IsElsewhere(ctx, request.AWS) {
		a.Warnf("the table is in another account, so its TTL attribute is taken to be the archive's. " +
			"If it is another, name it with --ttl-attribute")
	}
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
		err := a.Result(asJSON, restorePreview{Plan: job.Plan, options: request.Options, times: s.inWords()})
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
	summary := restoreSummary{result}
	printErr := a.Result(asJSON, summary)
	switch {
	case err != nil:
		if options.Overwrite {
			a.Warnf("with --overwrite another run starts from the first key, " +
				"and undoes what has been written to those items since")
		}
		done := fmt.Sprintf("The restore is unfinished: %v, %d still to do", summary, result.Left)
		return stoppedWriting(ctx, err, done)
	case result.Rejected > 0:
		return fmt.Errorf("%s rejected, %d restored, %d skipped: "+
			"stdout has a line with the cause for each rejected item. "+
			"Deal with the causes, then run the command again with those lines as --keys",
			ui.Count(result.Rejected, "item"), result.Restored, result.Skipped)
	case printErr != nil:
		return fmt.Errorf("%w\nThe restore is finished, and need not be run again: %v", printErr, summary)
	}
	return nil
}

// stoppedBeforeWriting returns the verb's error for a restore that wrote nothing, or nil if err is nil.
func stoppedBeforeWriting(ctx context.Context, err error) error {
	if _, misused := errors.AsType[restore.UsageError](err); misused {
		return usageError{err}
	}
	if _, misused := errors.AsType[usageError](err); misused || err == nil {
		return err
	}
	return stoppedWriting(ctx, err, "Nothing was written")
}

// stoppedWriting ends an error with a line that says what was done, and what to run.
func stoppedWriting(ctx context.Context, err error, done string) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return fmt.Errorf("%s. Run the same command again", done)
	}
	return fmt.Errorf("%w\n%s. Deal with the cause above, then run the command again", err, done)
}

type restorePreview struct {
	restore.Plan
	options restore.Options
	times   string // what --from and --to select, if either is given
}

func (p restorePreview) String() string {
	if p.times == "" {
		return p.describePlan()
	}
	return p.describePlan() + "\n" + p.times
}

func (p restorePreview) describePlan() string {
	if p.Items == 0 && len(p.Refused) > 0 {
		return "Every selected row is refused."
	}
	if p.Items == 0 {
		return "Nothing was written, and there is nothing to restore."
	}
	lead := "With --yes, this would restore"
	if len(p.Refused) > 0 {
		lead = "Without the refused rows, this would restore"
	}
	days := fmt.Sprintf("from %v to %v", p.FirstDay, p.LastDay)
	if *p.FirstDay == *p.LastDay {
		days = fmt.Sprintf("on %v", p.FirstDay)
	}
	text := fmt.Sprintf(`Nothing was written. %s to %s:
  %s, deleted %s
  about %s, and more for any indexes
  the TTL attribute %q %s
  %s`,
		lead, p.Table,
		ui.Count(p.Items, "item"), days,
		ui.Count(p.WriteUnits, "write unit"),
		p.TTLAttribute, describeTTL(p.options.TTL),
		p.describeExisting())
	if p.ReplicaItems > 0 {
		text += "\n  the aws:rep:* attributes of an old global table are left out of " +
			ui.Count(p.ReplicaItems, "item")
	}
	return text
}

func describeTTL(ttl restore.TTL) string {
	const day = 24 * time.Hour
	switch {
	case ttl.Keep:
		return "is kept as it was"
	case ttl.Extend%day != 0:
		return "is each item's own, plus " + ui.Count(int64(ttl.Extend/time.Hour), "hour")
	case ttl.Extend > 0:
		return "is each item's own, plus " + ui.Count(int64(ttl.Extend/day), "day")
	case !ttl.Until.IsZero():
		return "is set to " + ttl.Until.Format(time.RFC3339)
	}
	return "is removed"
}

func (p restorePreview) describeExisting() string {
	text := "items that are in the table are skipped"
	if p.options.Overwrite {
		text = "items that are in the table are overwritten"
	}
	switch {
	case p.InTable == nil:
		return text
	case p.InTableEstimated:
		return fmt.Sprintf("%s: about %d of the %d, an estimate from %d keys",
			text, *p.InTable, p.Items, restore.SampleKeys)
	}
	return fmt.Sprintf("%s: %d of the %d", text, *p.InTable, p.Items)
}

type restoreSummary struct{ restore.Result }

func (s restoreSummary) String() string {
	return fmt.Sprintf("%s restored, %d skipped as already in the table, %d rejected",
		ui.Count(s.Restored, "item"), s.Skipped, s.Rejected)
}
