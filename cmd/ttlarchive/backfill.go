package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/backfill"
	"ttlarchive/internal/check"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/ui"
	"ttlarchive/internal/ui/display"
)

// backfillMemory leaves room for the program itself within 200 MB.
const backfillMemory = 128 << 20

type backfillFlags struct {
	request        backfill.Request // what the flags set directly
	source, after  string
	filters        []string
	undo           string
	withoutArchive bool
	yes            bool
	asJSON         *bool
}

func (a *app) backfill() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backfill",
		Short: "Give a table's items a TTL that works",
		Long: `Set each item's TTL to a time in the item plus --after. Without --yes, only print
a preview from a sample.

It leaves alone an item whose TTL works or is 0 or less, and a signed item. It
changes an item only if that is still as it was read, so your application can go
on writing. It refuses unless the stack is healthy and would keep the items.

A run that was cut short is finished by running it again.`,
		Example: `  ttlarchive backfill --stack orders --from-attribute CreatedAt --after 400d --filter "Type = 'order'"
  ttlarchive backfill --table Orders --from-attribute ExpiresAt --after 0d`,
		Args: noArgs,
	}
	var f backfillFlags
	flags := cmd.Flags()
	flags.StringVar(&f.request.Table, "table", "", "the `name` or ARN of the table, in place of --stack")
	flags.StringVar(&f.request.TTLAttribute, "ttl-attribute", "",
		"the `name` of the attribute to set (default: the stack's, or else the table's)")
	flags.StringVar(&f.source, "from-attribute", "", "the `path` of a time in each item (required)")
	flags.StringVar(&f.after, "after", "",
		"the `span` from --from-attribute to the expiry, such as 400d, 12h or 0d (required)")
	flags.StringArrayVar(&f.filters, "filter", nil, filterHelp)
	flags.BoolVar(&f.request.Partial, "partial", false, partialHelp)
	flags.BoolVar(&f.withoutArchive, "without-archive", false, "go ahead even if the items will expire unarchived")
	flags.IntVar(&f.request.Rate, "rate", 0,
		"the most write `units`, and read units, to use in a second (default: a quarter of a provisioned table's)")
	flags.StringVar(&f.request.WrittenFile, "written", "",
		"add each key and its old value to this `file`, before the update")
	flags.StringVar(&f.undo, "undo", "", "put back the old values from this `file` of --written")
	yesFlag(cmd, &f.yes)
	f.asJSON = jsonFlag(cmd)

	cmd.RunE = verb(func(ctx context.Context, _ []string) error {
		if err := a.checkBackfillFlags(cmd, &f); err != nil {
			return err
		}
		limitMemory(backfillMemory)
		return a.runBackfill(ctx, &f)
	})
	return cmd
}

// checkBackfillFlags also puts what they say into the request.
func (a *app) checkBackfillFlags(cmd *cobra.Command, f *backfillFlags) (err error) {
	if err := checkWriteFlags(cmd, f.request.Rate, f.request.WrittenFile); err != nil {
		return err
	}
	switch {
	case cmd.Flag("table").Changed == a.stack.Changed, !a.stack.Changed && f.request.Table == "", a.archive.Changed:
		return usagef("give either --stack or --table")
	case cmd.Flag("undo").Changed && f.undo == "":
		return usagef("--undo needs the file that --written made")
	case f.undo != "":
		return refuseOtherFlags(cmd, "undo",
			"table", "ttl-attribute", "without-archive", "rate", "yes", "dry-run", "json")
	case f.source == "" || f.after == "":
		return usagef("say when items expire with both --from-attribute and --after")
	}
	f.request.Source, err = item.ParsePath(f.source)
	if err != nil {
		return usagef("--from-attribute: %w", err)
	}
	after, ok := item.ParseLifetime(f.after)
	if !ok {
		return usagef("--after: give 0 to 65535 days or hours, such as 400d or 12h")
	}
	f.request.After = after
	var selector query.Selector
	if err := addFilters(&selector, f.filters); err != nil {
		return err
	}
	if f.filters != nil {
		f.request.Filter = selector.Others
		f.request.FilterText = f.filters
	}
	return nil
}

func (a *app) runBackfill(ctx context.Context, f *backfillFlags) (err error) {
	request := f.request
	request.Now = time.Now()
	if cache, err := os.UserCacheDir(); err == nil {
		request.ProgressDir = filepath.Join(cache, "ttlarchive", "backfill")
	}
	request.AWS, err = a.awsConfig(ctx)
	if err != nil {
		return err
	}
	var stack *check.Stack
	if a.stack.Changed {
		stack, err = a.useStack(ctx, &request)
		if err != nil {
			return err
		}
	}
	if f.undo != "" {
		return a.undoBackfill(ctx, request, f)
	}
	if f.withoutArchive {
		request.Stack = nil
	}
	if err := request.Resolve(ctx); err != nil {
		return err
	}
	var refusal error
	if !f.withoutArchive {
		refusal = checkArchived(ctx, request, stack)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case f.yes && refusal != nil:
		return fmt.Errorf("nothing was written, as %w", refusal)
	case f.yes:
		return a.writeBackfill(ctx, request, *f.asJSON)
	case refusal != nil:
		a.Warnf("--yes would be refused, as %v", refusal)
	}
	return a.previewBackfill(ctx, request, *f.asJSON)
}

// useStack takes the table and the settings from the stack that --stack names.
func (a *app) useStack(ctx context.Context, request *backfill.Request) (*check.Stack, error) {
	stack, err := a.openStack(ctx)
	if err != nil {
		return nil, err
	}
	table, err := livetable.OfStream(stack.Table, stack.StreamARN).FromCaller(ctx, request.AWS)
	if err != nil {
		return nil, err
	}
	request.Table = table.String()
	manifest, err := archive.LoadManifest(ctx, stack.Archive)
	if err != nil {
		return nil, err
	}
	if !manifest.Stored() {
		return nil, fmt.Errorf("the stack's archive has no settings: run ttlarchive check --stack %s", stack.Name)
	}
	request.Stack, err = manifest.Parse()
	if err != nil {
		return nil, err
	}
	request.TTLAttribute = cmp.Or(request.TTLAttribute, request.Stack.Text.TTLAttribute)
	return &stack, nil
}

// checkArchived returns an error unless a healthy stack archives the table. It samples no item, since
// TTLs that do not work are what a backfill mends. A TTL that is still off is no finding.
func checkArchived(ctx context.Context, request backfill.Request, stack *check.Stack) error {
	if stack == nil {
		return errors.New("the items may expire unarchived: name the table's stack with --stack " +
			"in place of --table, or give --without-archive")
	}
	report := check.Checker{AWS: request.AWS, Jobs: jobsForCheck(request.AWS)}.Stack(ctx, *stack)
	if report.Verdict == check.OK {
		return nil
	}
	lines := []string{"the stack is not known to be healthy. Act on these lines, or give --without-archive:"}
	for _, line := range report.Lines {
		if (line.Status == check.Finding || line.Status == check.Unknown) && line.Check != "ready" {
			lines = append(lines, fmt.Sprintf("  %s: %s", line.Check, line.Message))
		}
	}
	return errors.New(strings.Join(lines, "\n"))
}

func (a *app) writeBackfill(ctx context.Context, request backfill.Request, asJSON bool) error {
	bar := display.NewBar(a.Printer, "items", -1)
	report, err := backfill.Run(ui.With(ctx, bar), request)
	bar.Finish()
	if ui.IsUsage(err) {
		return err
	}
	printErr := a.Result(asJSON, report)
	if err != nil {
		return stoppedWriting(ctx, err, "The backfill is unfinished, with "+ui.Count(report.Updated, "item")+" updated")
	}
	return printErr
}

func (a *app) previewBackfill(ctx context.Context, request backfill.Request, asJSON bool) error {
	bar := display.NewBar(a.Printer, "items", -1)
	forecast, err := backfill.Preview(ui.With(ctx, bar), request)
	bar.Finish()
	if err != nil {
		return err
	}
	a.Sayf("this is a preview: nothing is written without --yes")
	if refusal := forecast.Refusal(); refusal != nil {
		a.Warnf("--yes would be refused, as %v", refusal)
	}
	return a.Result(asJSON, forecast)
}

func (a *app) undoBackfill(ctx context.Context, request backfill.Request, f *backfillFlags) error {
	undo, err := backfill.PrepareUndo(ctx, request, f.undo)
	if err != nil {
		return err
	}
	if !f.yes {
		a.Sayf("this is a preview: nothing is written without --yes")
		return a.Result(*f.asJSON, backfill.UndoPreview{UndoReport: undo.Report})
	}
	bar := display.NewBar(a.Printer, "items", undo.Report.Listed)
	err = undo.Run(ui.With(ctx, bar))
	bar.Finish()
	printErr := a.Result(*f.asJSON, undo.Report)
	if err != nil {
		return stoppedWriting(ctx, err, "The undo is unfinished")
	}
	return printErr
}
