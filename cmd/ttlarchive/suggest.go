package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ttlarchive/internal/check/suggest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/stream"
	"ttlarchive/internal/ui"
)

// kindFlags are --by and --by-prefix.
type kindFlags struct{ cmd *cobra.Command }

func addKindFlags(cmd *cobra.Command) kindFlags {
	cmd.Flags().String("by", "", "with --suggest, list the kinds of item by the value at this `path`")
	cmd.Flags().String("by-prefix", "",
		"with --suggest, list the kinds of item by this `key` up to its first #: pk or sk")
	completeWith(cmd, "by-prefix", string(suggest.PartitionKey), string(suggest.SortKey))
	return kindFlags{cmd}
}

func (f kindFlags) given() bool { return f.cmd.Flag("by").Changed || f.cmd.Flag("by-prefix").Changed }

func (f kindFlags) grouping() (suggest.Grouping, error) {
	byPath := f.cmd.Flag("by")
	byPrefix := f.cmd.Flag("by-prefix")
	key := suggest.Key(byPrefix.Value.String())
	switch {
	case byPath.Changed && byPrefix.Changed:
		return suggest.Grouping{}, usagef("give --by or --by-prefix, not both")
	case byPrefix.Changed && key != suggest.PartitionKey && key != suggest.SortKey:
		return suggest.Grouping{}, usagef("--by-prefix takes pk or sk")
	case byPrefix.Changed:
		return suggest.Grouping{PrefixOf: key}, nil
	}
	path, err := item.ParsePath(byPath.Value.String())
	if err != nil {
		return suggest.Grouping{}, usagef("--by: %w", err)
	}
	return suggest.Grouping{Path: path}, nil
}

// suggest reads the files or, if there are none, the archive.
func (a *app) suggest(ctx context.Context, kinds kindFlags, files []string, days format.Days, asJSON bool) error {
	damage := &damage{Reporter: a}
	ctx = ui.With(ctx, damage)
	if kinds.given() {
		result, err := a.findKinds(ctx, kinds, files, days)
		if err != nil {
			return err
		}
		return cmp.Or(a.printKinds(result, asJSON), damage.err())
	}
	result, err := a.findColumns(ctx, files, days)
	if err != nil {
		return err
	}
	return cmp.Or(a.printSuggestion(result, asJSON), damage.err())
}

func (a *app) recordsOf(ctx context.Context, files []string) func(visit func(*stream.Record)) error {
	return func(visit func(*stream.Record)) error {
		return a.readInputs(ctx, files, func(_ string, record *stream.Record) error {
			visit(record)
			return nil
		})
	}
}

func (a *app) findColumns(ctx context.Context, files []string, days format.Days) (suggest.Result, error) {
	if len(files) > 0 {
		return suggest.ForRecords(a.recordsOf(ctx, files))
	}
	opened, err := a.openExisting(ctx)
	if err != nil {
		return suggest.Result{}, err
	}
	return suggest.ForArchive(ctx, opened, days)
}

func (a *app) printSuggestion(result suggest.Result, asJSON bool) error {
	if result.LeftOut > 0 {
		a.Sayf("left out %s: rare, or past the length that the setting may have",
			ui.Count(result.LeftOut, "attribute"))
	}
	return a.Result(asJSON, suggestion{result})
}

type suggestion struct{ suggest.Result }

func (s suggestion) String() string {
	return fmt.Sprintf("%s\nColumns, from %s:\n%s", attributeTable(s.Result), ui.Count(s.Items, "item"), s.Columns)
}

func attributeTable(s suggest.Result) string {
	var table ui.Table
	table.Add("ATTRIBUTE", "TYPE", "COLUMN", "OCCURS", "FITS")
	for _, p := range s.Proposals {
		table.Add(p.Path.String(), p.Type.String(), p.Name, share(p.Occurs, s.Items), share(p.Fits, p.Occurs))
	}
	return table.String() + "\n"
}

// share rounds down, so that 100% means every one.
func share(part, whole int) string { return fmt.Sprintf("%d (%d%%)", part, part*100/whole) }

func (a *app) printKinds(result suggest.KindsResult, asJSON bool) error {
	if result.OtherItems > 0 {
		a.Warnf("no listed kind counts %s, so a kind may be missing or its count too low. There are too many "+
			"kinds, or their values are too long: try another --by or --by-prefix",
			ui.Count(result.OtherItems, "item"))
	}
	if len(result.Kinds) == 1 && strings.HasSuffix(result.Kinds[0].Filter, " IS MISSING") {
		a.Warnf("no item has that attribute: check the spelling and the case")
	}
	return a.Result(asJSON, kindList{result})
}

func (a *app) findKinds(
	ctx context.Context, flags kindFlags, files []string, days format.Days,
) (suggest.KindsResult, error) {
	by, err := flags.grouping()
	if err != nil {
		return suggest.KindsResult{}, err
	}
	if len(files) > 0 {
		return suggest.KindsOfRecords(by, a.recordsOf(ctx, files))
	}
	opened, err := a.openExisting(ctx)
	if err != nil {
		return suggest.KindsResult{}, err
	}
	declared, err := opened.Manifest.Parse()
	if err != nil {
		return suggest.KindsResult{}, err
	}
	if by.PrefixOf == "" && slices.ContainsFunc(declared.Exclude, by.Path.Within) {
		return suggest.KindsResult{}, usagef("ExcludeAttributes cuts that attribute: use another --by, or --by-prefix")
	}
	return suggest.KindsOfArchive(ctx, by, opened, days)
}

type kindList struct{ suggest.KindsResult }

func (l kindList) String() string {
	var text strings.Builder
	for _, kind := range l.Kinds {
		fmt.Fprintf(&text, "%s: %s\n", ui.Printable(kind.Filter), ui.Count(kind.Items, "item"))
		flags := "--filter " + ui.ShellQuote(kind.Filter)
		if len(kind.Proposals) > 0 {
			flags += " --columns " + ui.ShellQuote(kind.Columns)
			for line := range strings.Lines(attributeTable(kind.Result)) {
				text.WriteString("  " + line)
			}
		}
		if len(kind.WithoutColumn) > 0 {
			fmt.Fprintf(&text, "  Without a column: %s\n", ui.Printable(strings.Join(kind.WithoutColumn, ", ")))
		}
		fmt.Fprintf(&text, "  %s\n\n", ui.Printable(flags))
	}
	return fmt.Sprintf("%s%s in %s", &text, ui.Count(len(l.Kinds), "kind"), ui.Count(l.Items, "item"))
}
