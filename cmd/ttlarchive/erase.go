package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings/pathcheck"
	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/ui"
	"ttlarchive/internal/ui/display"
)

// maxReferenceBytes leaves room for a link to a ticket.
const maxReferenceBytes = 500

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
		if len(*reference) > maxReferenceBytes || !utf8.ValidString(*reference) {
			return usagef("--reference must be UTF-8 text of at most %d bytes", maxReferenceBytes)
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
		if err := refuseImpossible(ctx, opened, &picked); err != nil {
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

// refuseImpossible keeps an erasure that could never match from being recorded as finished.
func refuseImpossible(ctx context.Context, opened *archive.Archive, picked *query.Selector) error {
	keys, err := archive.StoredKeys(ctx, opened.Store())
	if err != nil {
		return err
	}
	if err := picked.CheckPossible(keys); err != nil {
		return usagef("this erasure cannot match: %w. Nothing was changed", err)
	}
	return nil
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

func (a *app) printErasure(done receipt, asJSON bool, err error) error {
	switch {
	case errors.Is(err, erase.ErrUnnamedRows):
		return usagef("%w. An erasure takes every row of a key: look at them with find --pk, and add --whole-keys "+
			"if they may go too. Or narrow the erasure with --from, --to or --where. Nothing was changed", err)
	case errors.Is(err, pathcheck.ErrMisspelled), errors.Is(err, erase.ErrNotRedactable):
		return usagef("%w. Nothing was changed", err)
	case errors.Is(err, archive.ErrRedeployFirst), errors.Is(err, archive.ErrStackTooOld),
		errors.Is(err, archive.ErrHoldLost):
		return fmt.Errorf("%w. Nothing was changed", err)
	case errors.Is(err, erase.ErrUnlistable):
		return fmt.Errorf("%w\nNo row was erased. Mend that or move it away, and run the command again", err)
	case isAdvised(err) && done.Preview:
		return fmt.Errorf("%w\nThis is a preview, so nothing was changed", err)
	case isAdvised(err):
		return fmt.Errorf("%w\nThe marker is stored, so the erasure is in force and cannot be undone: "+
			"no command shows %s. Athena shows them until they are removed", err, whatGoes(done.Receipt))
	case err != nil:
		return fmt.Errorf("%w\n%s", err, unfinishedErasure(done.Receipt))
	}
	if done.MatchedNothing() {
		a.Warnf("nothing matches. Unless it was erased before, check the spelling and the case of each " +
			"name and value")
	}
	if done.explain != nil {
		done.explain()
	}
	return errors.Join(a.Result(asJSON, done), shortfall(done.Receipt))
}

func endsWithinAName(prefix string) bool {
	last, _ := utf8.DecodeLastRuneInString(prefix)
	return unicode.IsLetter(last) || unicode.IsDigit(last)
}

func whatGoes(r erase.Receipt) string {
	if r.Redacted != nil {
		return "its attributes"
	}
	return "its rows"
}

func unfinishedErasure(r erase.Receipt) string {
	switch {
	case r.Preview:
		return "Nothing was changed, and the preview is not complete: run the command again"
	case r.Marker == "":
		return "No row was removed, and the marker may not be stored: run the command again"
	case r.Redacted != nil:
		return "The erasure is in force and cannot be undone: no command shows its attributes. " +
			"Some may still be stored, where Athena shows them: run the command again to remove them"
	}
	return fmt.Sprintf("The erasure is in force and cannot be undone: no command shows its rows, and %s removed. "+
		"Others may still be stored, where Athena shows them: run the command again to remove them",
		ui.Count(r.Rows, "row"))
}

var whyUnopened = fmt.Sprintf("damaged, opens to over %d MiB, or is packed with other than gzip, zlib or ZSTD",
	query.MaxOpenedBytes>>20)

func shortfall(r erase.Receipt) (err error) {
	if r.Untested > 0 {
		err = fmt.Errorf(
			"%s could not be tested, as what the selector asks about was excluded from them or is unreadable: "+
				"erase those by key, or with --where if their pk is null",
			ui.Count(r.Untested, "row"),
		)
	}
	if r.Unsearched > 0 {
		err = errors.Join(err, fmt.Errorf("%s could not be searched, for a binary that is %s: find, with the "+
			"same selection, names those outside the quarantine and the failure bucket. "+
			"Look at them, and erase by key those that must go",
			ui.Count(r.Unsearched, "row"), whyUnopened))
	}
	if r.Untested > 0 && r.Redacted != nil {
		err = fmt.Errorf("%w. Or a path of --redact leads into a set, a binary or a string of JSON: "+
			"redact that as a whole", err)
	}
	if r.Later > 0 {
		err = errors.Join(err, fmt.Errorf("%s arrived during the erasure, dated after it, and stayed: "+
			"delete such items from the table, and run the command again", ui.Count(r.Later, "matching row")))
	}
	if r.Held > 0 {
		err = errors.Join(err, fmt.Errorf("a hold keeps %s, so the erasure cannot finish: see ttlarchive hold --list. "+
			"After the release, the maintainer or ttlarchive compact finishes it", ui.Count(r.Held, "selected row")))
	}
	if len(r.Problems) > 0 {
		err = errors.Join(err, fmt.Errorf("%s could not be read or removed, and may hold such rows",
			ui.Count(len(r.Problems), "object")))
	}
	return err
}

type receipt struct {
	erase.Receipt
	NotCovered []string `json:"not_covered"`
	// explain, if set, says on stderr which parts of the selector no row has met.
	explain func()
}

func newReceipt(r erase.Receipt, sweptFailures bool) receipt {
	notCovered := []string{
		"items still in the table, its backups and its stream; they are archived if they expire later",
		"results that Athena has saved, and anything else that was copied out of the archive",
		"replicas of the buckets",
		"values that are encrypted, or compressed in a way that the binary's first bytes do not name",
		"objects under Object Lock, and anything that could not be parsed: each such one is listed as a problem",
		"batches on their way now, which Athena shows until the next compaction",
	}
	if r.Listed {
		notCovered = append(notCovered, "other rows that arrive later: --filter and --mentions erase only what "+
			"matches now, and do not stop them")
	}
	if !sweptFailures {
		unswept := "the failure bucket, as neither --failures nor --stack names it"
		if !r.Listed {
			unswept += "; a stack's maintainer sweeps it within the hour"
		}
		notCovered = append(notCovered, unswept)
	}
	return receipt{Receipt: r, NotCovered: notCovered}
}

func (r receipt) String() string {
	var text strings.Builder
	only := ""
	if r.Redacted != nil {
		names := make([]string, len(r.Redacted))
		for i, path := range r.Redacted {
			names[i] = pathcheck.Quote(path)
		}
		only = " only " + strings.Join(names, ", ") + " from"
	}
	if r.Preview {
		fmt.Fprintf(&text, "Nothing was changed. With --yes, this would erase%s:\n", only)
	} else {
		fmt.Fprintf(&text, "Erased%s what was deleted up to %s:\n", cmp.Or(only, ", of"), r.Moment.Format(time.RFC3339))
	}
	fmt.Fprintf(&text, "  %s in %s\n", ui.Count(r.Rows, "row"), ui.Count(r.Files, "file"))
	fmt.Fprintf(&text, "  %s in %s\n", ui.Count(r.QuarantineRecords, "record"),
		ui.Count(r.QuarantineObjects, "quarantine object"))
	fmt.Fprintf(&text, "  %s in %s\n", ui.Count(r.FailureRecords, "record"),
		ui.Count(r.FailureObjects, "failure object"))
	if r.Preview {
		fmt.Fprintf(&text, "  %s, and any that replacing the above leaves\n",
			ui.Count(r.Versions, "noncurrent version"))
	} else {
		fmt.Fprintf(&text, "  %s\nMarker: %s\n", ui.Count(r.Versions, "noncurrent version"), r.Marker)
	}
	r.writeFound(&text)
	if r.Resumed {
		text.WriteString("This finishes a run that was cut short. What that run removed is not counted here.\n")
	}
	if r.Untested > 0 {
		fmt.Fprintf(&text, "Could not be tested: %s\n", ui.Count(r.Untested, "row"))
	}
	if r.Unsearched > 0 {
		fmt.Fprintf(&text, "With a binary that could not be opened, and so kept: %s\n", ui.Count(r.Unsearched, "row"))
	}
	if r.Mentions > 0 {
		fmt.Fprintf(&text, "Only inside longer text, and so kept: %s. Read them with find --mentions and the same "+
			"flags, and erase them with erase --mentions\n", ui.Count(r.Mentions, "row"))
	}
	if r.MentionsUncounted {
		text.WriteString("Rows that hold the value only inside longer text are kept, and were not all counted. " +
			"Read them with find --mentions and the same selection\n")
	}
	if r.Later > 0 {
		fmt.Fprintf(&text, "Selected, but newer than the erasure and so kept: %s\n", ui.Count(r.Later, "row"))
	}
	if r.Held > 0 {
		fmt.Fprintf(&text, "Selected, but held and so kept: %s\n", ui.Count(r.Held, "row"))
	}
	for _, problem := range r.Problems {
		fmt.Fprintf(&text, "Problem: %s\n", ui.Printable(problem.Error()))
	}
	return text.String() + "Not covered:\n  " + strings.Join(r.NotCovered, "\n  ")
}

// maxPlacesShown keeps a preview to a screen.
const maxPlacesShown = 30

func (r receipt) writeFound(text *strings.Builder) {
	if len(r.Found) == 0 || len(r.Found) == 1 && r.Found[0].String() == "" {
		return
	}
	text.WriteString("Found:\n")
	for _, found := range r.Found[:min(len(r.Found), maxPlacesShown)] {
		place := cmp.Or(found.String(), "with keys of no kind")
		fmt.Fprintf(text, "  %s: %s\n", ui.Count(found.Rows, "row"), ui.Printable(place))
	}
	if more := len(r.Found) - maxPlacesShown; more > 0 {
		fmt.Fprintf(text, "  and in %s, which --json lists\n", ui.Count(more, "more place"))
	}
	if r.FoundPartial {
		text.WriteString("  and in files that were not read again: narrow the preview with --from and --to\n")
	}
}
