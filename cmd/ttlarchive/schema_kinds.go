package main

import (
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

// suggestKinds reads the files or, if there are none, the archive.
func (a *app) suggestKinds(ctx context.Context, flags kindFlags, files []string, days format.Days, asJSON bool) error {
	by, err := flags.grouping()
	if err != nil {
		return err
	}
	damage := damage{app: a}
	var result suggest.KindsResult
	if len(files) > 0 {
		result, err = suggest.KindsOfRecords(by, func(visit func(*stream.Record)) error {
			return a.readInputs(ctx, files, func(_ string, record *stream.Record) error {
				visit(record)
				return nil
			})
		})
	} else {
		result, err = a.kindsOfArchive(ctx, by, days, &damage)
	}
	if err != nil {
		return err
	}
	if result.OtherItems > 0 {
		a.warn("no listed kind counts %s, so a kind may be missing or its count too low. There are too many "+
			"kinds, or their values are too long: try another --by or --by-prefix",
			ui.Count(result.OtherItems, "item"))
	}
	if len(result.Kinds) == 1 && strings.HasSuffix(result.Kinds[0].Filter, " IS MISSING") {
		a.warn("no item has that attribute: check the spelling and the case")
	}
	if err := a.result(asJSON, kindList{result}); err != nil {
		return err
	}
	return damage.err()
}

func (a *app) kindsOfArchive(
	ctx context.Context, by suggest.Grouping, days format.Days, damage *damage,
) (suggest.KindsResult, error) {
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
	return suggest.KindsOfArchive(ctx, by, opened, days, damage.report)
}

type kindList struct{ suggest.KindsResult }

func (l kindList) String() string {
	var text strings.Builder
	for _, kind := range l.Kinds {
		fmt.Fprintf(&text, "%s: %s\n", ui.Printable(kind.Filter), ui.Count(kind.Items, "item"))
		flags := "--filter " + shellWord(kind.Filter)
		if len(kind.Proposals) > 0 {
			flags += " --columns " + shellWord(kind.Columns)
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

// shellWord quotes text for a POSIX shell. Double quotes read better around a filter's strings.
func shellWord(text string) string {
	if strings.Contains(text, "'") && !strings.ContainsAny(text, "\"$`\\!") {
		return `"` + text + `"`
	}
	return ui.ShellQuote(text)
}
