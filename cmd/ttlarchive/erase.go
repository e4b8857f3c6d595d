package main

import (
	"cmp"
	"context"
	"slices"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/item"
	"ttlarchive/internal/settings/pathcheck"
	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/ui"
	"ttlarchive/internal/ui/display"
)

func (a *app) erase() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase",
		Short: "Remove items from the archive permanently",
		Long: `Remove the selected items permanently from the data files, the quarantine, the
failure bucket and noncurrent S3 versions. Without --yes, only print a preview.

A marker that holds hashes of the values keeps the rows from coming back. It
covers what was deleted up to now: an item that is still in the table will be
archived when it expires, so delete it there first. --filter and --mentions
erase what matches now, and stop no other row that arrives later.`,
		Example: `  ttlarchive erase --archive ./archive --where UserID=U001
  ttlarchive erase --archive ./archive --pk sess-1001 --yes
  ttlarchive erase --archive ./archive --anywhere ann@example.com --ignore-case
  ttlarchive erase --archive ./archive --where Gift.To=ann@example.com --redact Gift
  ttlarchive erase --stack sessions --keys keys.txt --yes`,
		Args: noArgs,
	}
	selection := a.addErasable(cmd)
	selection.addConditionFlags()
	addFailuresFlag(cmd)
	reference := cmd.Flags().String("reference", "", referenceHelp)
	redact := cmd.Flags().StringArray("redact", nil,
		"remove only these `paths`, separated by commas, and keep the selected rows")
	yes := new(bool)
	yesFlag(cmd, yes)
	isRemote := remoteFlag(cmd)
	asJSON := jsonFlag(cmd)

	cmd.RunE = verb(func(ctx context.Context, _ []string) error {
		picked, err := selection.selector()
		if err != nil {
			return err
		}
		if picked.Terms == nil && picked.IsHashable() && !cmd.Flag("keys").Changed {
			return usagef("nothing is selected: give --pk, --keys, a prefix, --where, --anywhere, " +
				"--mentions or --filter. For whole days, there is the setting RetentionDays")
		}
		if err := checkReference(*reference); err != nil {
			return err
		}
		redacted, err := parseRedacted(*redact)
		if err != nil {
			return err
		}
		client, err := a.jobClientIf(ctx, *isRemote)
		if err != nil {
			return err
		}
		opened, err := a.openFor(ctx, selection, &picked)
		if err != nil {
			return err
		}
		if err := refuseImpossible(ctx, opened, &picked, "erasure"); err != nil {
			return err
		}
		failures, err := a.openFailures(ctx, cmd)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(slices.Concat(selection.keyPrefixes, selection.sortKeyPrefixes), endsWithinAName) {
			a.Warnf("a prefix ends in a letter or a digit, so it also matches longer names: " +
				"TENANT#1 matches TENANT#10, and TENANT#1# does not")
		}
		paths := pathcheck.ForSelector(&picked)
		request := erase.Request{
			Selector: picked, Reference: *reference, Moment: time.Now(), Failures: failures, Preview: !*yes,
			Named: selection.namedRows(), Redact: redacted,
		}
		defer a.sayIfRaised(opened, opened.HasLedger())
		if client != nil && request.Preview && !picked.IsHashable() {
			a.Sayf("This preview runs here, as --filter and --mentions cannot be hashed for the workers")
		} else if client != nil {
			done, err := a.eraseRemotely(ctx, client, opened, request)
			return a.printErasure(newReceipt(done, failures != nil), *asJSON, err)
		}
		bar := display.NewBar(a.Printer, "days", -1)
		done, err := erase.Run(ui.With(ctx, bar), opened, request)
		bar.Finish()
		shown := newReceipt(done, failures != nil)
		shown.explain = func() { // only a selector that has seen the rows knows what it has missed
			if done.MatchedNothing() && len(done.Problems) == 0 {
				a.explainEmpty(selection, &picked)
			}
			if !done.Resumed { // otherwise the earlier run has met some of the keys
				a.warnOfUnmetKeys(&picked)
				a.warnOfSlips(paths)
			}
			if done.Preview {
				a.warnOfRefusal(paths)
			}
		}
		return a.printErasure(shown, *asJSON, err)
	})
	return cmd
}

// parseRedacted refuses an empty list, which must never come to mean whole rows.
func parseRedacted(lists []string) (paths []item.Path, _ error) {
	for _, list := range lists {
		for _, text := range item.Split(list, ',') {
			path, err := item.ParsePath(text)
			if err != nil {
				return nil, usagef("--redact: %w", err)
			}
			paths = append(paths, path)
		}
	}
	return paths, nil
}

// eraseRemotely is erase.Run, with the data files left to the stack's workers.
func (a *app) eraseRemotely(
	ctx context.Context, client *stepfn.Client, opened *archive.Archive, request erase.Request,
) (erase.Receipt, error) {
	begun, err := erase.Begin(ctx, opened, request)
	if err != nil {
		return begun.Report.Final(), err
	}
	outcome, err := a.runJob(ctx, client, stepfn.Task{Erase: begun})
	report := cmp.Or(outcome.Erase, &begun.Report)
	if err := cmp.Or(err, outcome.Err()); err != nil {
		return report.Final(), err
	}
	return begun.End(ctx, *report)
}

func endsWithinAName(prefix string) bool {
	last, _ := utf8.DecodeLastRuneInString(prefix)
	return unicode.IsLetter(last) || unicode.IsDigit(last)
}
