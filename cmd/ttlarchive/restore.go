package main

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/format"
	"ttlarchive/internal/restore"
	"ttlarchive/internal/settings"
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
		printer := a.newRestorePrinter(&request, selection, *flags.asJSON)
		result, err := restore.Restore(ctx, request, printer.progress())
		printer.bar.finish()
		if result == nil {
			return stoppedBeforeWriting(ctx, err)
		}
		return printer.printResult(ctx, *result, err)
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
	flags.BoolVar(&f.request.Overwrite, "overwrite", false, "replace items that are in the table")
	flags.BoolVar(&f.request.Partial, "partial", false, "accept items that lack excluded attributes")
	flags.IntVar(&f.request.Rate, "rate", 0,
		"the most write `units` to use in a second (default: as many as the table takes)")
	flags.BoolVar(&f.request.Write, "yes", false, "write, and do not just preview")
	f.asJSON = jsonFlag(cmd, "print the preview or the outcome as one JSON object")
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
	request.Archive, err = a.openFor(ctx, s)
	if err != nil {
		return request, err
	}
	archived, err := request.Archive.Manifest.Parse()
	if err != nil {
		return request, err
	}
	skipsApplication := s.reasons != nil && !slices.Contains(s.reasons, string(format.ReasonApplication))
	if skipsApplication && archived.Deletes == settings.DeletesAll {
		a.warn("--reason also restores an item that your application deleted after it had expired once. " +
			"To leave those out, filter the output of find --latest --json by reason, and pass it to --keys")
	}
	request.ArchivedTTLAttribute = archived.Text.TTLAttribute
	request.AWS, err = a.awsConfig(ctx)
	if err == nil && request.TTLAttribute == "" && livetable.ParseRef(request.Table).IsElsewhere(ctx, request.AWS) {
		a.warn("the table is in another account, so its TTL attribute is taken to be the archive's. " +
			"If it is another, name it with --ttl-attribute")
	}
	return request, err
}
