package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings/pathcheck"
	"ttlarchive/internal/ui"
)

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
