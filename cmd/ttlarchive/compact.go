package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/ui"
	"ttlarchive/internal/ui/display"
)

func (a *app) compact() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compact",
		Short: "Merge small files into large, sorted ones",
		Long: `Merge each day's small files into sorted ones of up to 256 MB, without duplicate
rows and with a bloom filter on pk. A stack's maintainer does this every hour.
It takes no lock: it may be interrupted, or run beside any other command.

With --rewrite, write every file again with the current settings, which fills
new typed columns for old days. If those settings would drop stored rows or
attributes, it only prints a preview, unless you give --yes.

With --iceberg on, this and every later compaction keeps an Iceberg table over
the merged files. --iceberg off removes the table, and no row.`,
		Example: `  ttlarchive compact --archive ./archive
  ttlarchive compact --archive ./archive --from 2026-12-01 --dry-run
  ttlarchive compact --stack sessions --rewrite --remote`,
		Args: noArgs,
	}
	dayFlags := addDayFlags(cmd)
	var options compact.Options
	dryRunFlag(cmd, &options.DryRun)
	cmd.Flags().BoolVar(&options.Rewrite, "rewrite", false, "write every file again, with the current settings")
	cmd.Flags().BoolVar(&options.AllowLoss, "yes", false,
		"let --rewrite permanently drop what the current exclusions and filters leave out")
	wantsTable := cmd.Flags().String(settings.Iceberg.Flag, "", settings.Iceberg.Help+" (the archive remembers it)")
	completeWith(cmd, settings.Iceberg.Flag, settings.On, settings.Off)
	isRemote := remoteFlag(cmd)
	asJSON := jsonFlag(cmd)

	cmd.RunE = verb(func(ctx context.Context, _ []string) (err error) {
		if options.AllowLoss && !options.Rewrite {
			return usagef("--yes goes with --rewrite: merging alone drops nothing but duplicates")
		}
		setsTable := cmd.Flags().Changed(settings.Iceberg.Flag)
		if setsTable && *wantsTable != settings.On && *wantsTable != settings.Off {
			return usagef("--iceberg %q is neither on nor off", *wantsTable)
		}
		options.Days, err = dayFlags.days()
		if err != nil {
			return err
		}
		client, err := a.jobClientIf(ctx, *isRemote)
		if err != nil {
			return err
		}
		opened, err := a.openExisting(ctx)
		if err != nil {
			return err
		}
		hadTable := hasTable(ctx, opened)
		if setsTable {
			opened, err = a.setIceberg(ctx, opened, *wantsTable, options.DryRun)
			if err != nil {
				return err
			}
		}
		if client != nil {
			return a.compactRemotely(ctx, client, opened, options, *asJSON)
		}
		defer a.sayIfRaised(opened, opened.HasLedger())
		bar := display.NewBar(a.Printer, "days", -1)
		report, err := maintain.Compact(ui.With(ctx, bar), opened, options)
		bar.Finish()
		if err == nil && !report.Preview {
			a.sayOfTable(ctx, opened, hadTable)
		}
		return a.printCompaction(compaction{report}, *asJSON, err)
	})
	return cmd
}

func (a *app) compactRemotely(
	ctx context.Context, client *stepfn.Client, opened *archive.Archive, options compact.Options, asJSON bool,
) error {
	outcome, err := a.runJob(ctx, client, stepfn.CompactTask(opened, options))
	switch {
	case isAdvised(err):
		return err
	case err != nil:
		return a.printCompaction(compaction{}, false, err)
	}
	return a.printOutcome(ctx, outcome, asJSON)
}

func (a *app) sayIfRaised(opened *archive.Archive, hadLedger bool) {
	switch {
	case opened.RaisedToFormat3():
		a.Sayf("the archive now has format 3. Earlier releases will refuse it")
	case !hadLedger && opened.HasLedger():
		a.Sayf("the archive now has format 2, with a ledger of its files. Earlier releases will refuse it")
	}
}

func (a *app) printCompaction(done compaction, asJSON bool, err error) error {
	for _, problem := range done.Problems {
		a.Sayf("%v", problem)
	}
	switch {
	case errors.Is(err, archive.ErrRedeployFirst):
		err = fmt.Errorf("%w. Nothing was changed", err)
	case err != nil:
		err = fmt.Errorf("%w\n%s", err, done.unfinished())
	case len(done.Problems) > 0:
		err = fmt.Errorf("%s done. %s could not be merged, and nothing of them was deleted: run ttlarchive verify",
			ui.Count(done.merges(), "merge"), ui.Count(len(done.Problems), "file"))
	}
	if err != nil && len(done.Steps) == 0 && !asJSON {
		return err
	}
	return cmp.Or(a.Result(asJSON, done), err)
}

type compaction struct{ compact.Report }

func (c compaction) merges() int {
	if c.Preview {
		return 0
	}
	return len(c.Steps)
}

func (c compaction) unfinished() string {
	return fmt.Sprintf("%s done, and the rest is not. Every row is still stored: run the command again to finish",
		ui.Count(c.merges(), "merge"))
}

func (c compaction) String() string {
	var text strings.Builder
	for _, step := range c.Steps {
		fmt.Fprintf(&text, "%v  %s: %s (%s)",
			step.Day, step.Reason, ui.Count(step.Inputs, "file"), ui.Size(step.InputBytes))
		if !c.Preview {
			fmt.Fprintf(&text, " into %d (%s), %s, %s dropped", step.Outputs, ui.Size(step.OutputBytes),
				ui.Count(step.Rows, "row"), ui.Count(step.Duplicates, "duplicate"))
		}
		text.WriteByte('\n')
	}
	if c.Held > 0 {
		fmt.Fprintf(&text, "A hold keeps %s whole: rewrite again after its release.\n", ui.Count(c.Held, "row"))
	}
	return text.String() + c.summary()
}

func (c compaction) summary() string {
	merges := ui.Count(len(c.Steps), "merge")
	lossy := c.Dropped+c.Redacted > 0
	loss := fmt.Sprintf("%s, and attributes of %s", ui.Count(c.Dropped, "row"),
		ui.Count(c.Redacted, "more row"))
	switch {
	case len(c.Steps) == 0:
		return "Nothing to merge."
	case c.Preview && lossy:
		return "Nothing was changed. Today's exclusions and filters would drop " + loss +
			", for good. To go ahead, give --yes and no --dry-run."
	case c.Preview:
		return "Nothing was changed: " + merges + " planned. " +
			"The files that they make may then merge with others of their size."
	case lossy:
		return merges + " done. Today's exclusions and filters dropped " + loss + "."
	}
	return merges + " done."
}
