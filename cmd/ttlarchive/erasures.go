package main

import (
	"cmp"
	"context"
	"path"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ttlarchive/internal/erase"
	"ttlarchive/internal/ui"
)

func (a *app) erasures() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erasures",
		Short: "List the erasures, with their references and counts",
		Long: `List every erasure, the oldest first: its moment, the reference that was given
to erase, how many rows it has removed, whether it is finished, and what it has
left. No erased value is stored, so none is shown.`,
		Example: `  ttlarchive erasures --archive ./archive
  ttlarchive erasures --stack sessions --json`,
		Args: noArgs,
	}
	asJSON := jsonFlag(cmd)

	cmd.RunE = verb(func(ctx context.Context, _ []string) error {
		return a.runErasures(ctx, *asJSON)
	})
	return cmd
}

func (a *app) runErasures(ctx context.Context, asJSON bool) error {
	opened, err := a.openExisting(ctx)
	if err != nil {
		return err
	}
	entries, err := erase.Register(ctx, opened)
	if err != nil {
		return err
	}
	if len(entries) == 0 {
		a.Sayf("there are no erasures")
		return nil
	}
	if !opened.HasLedger() {
		a.Warnf("this archive has format 1, which does not record what an erasure removed, or its end")
	}
	return ui.PrintList(a.Printer, asJSON, entries, registerTable)
}

func registerTable(entries []erase.Entry) string {
	var table ui.Table
	table.Add("MOMENT", "MARKER", "ROWS", "RECORDS", "FINISHED", "LEFT", "REFERENCE")
	for _, e := range entries {
		finished := "no"
		if e.Finished {
			finished = "yes"
		}
		table.Add(e.Moment.Format(time.RFC3339), path.Base(e.Marker),
			ui.NumberOrDash(e.Rows), ui.NumberOrDash(e.Records), finished, leftBy(e), e.Reference)
	}
	return table.String()
}

// leftBy says "nothing" only if everything was counted.
func leftBy(e erase.Entry) string {
	var parts []string
	add := func(count *int64, what string) {
		if count != nil && *count > 0 {
			parts = append(parts, ui.NumberOrDash(count)+" "+what)
		}
	}
	if e.Redacted != nil {
		parts = append(parts, "the redacted rows")
	}
	add(e.Held, "held")
	add(e.Mentioned, "mentioned")
	add(e.Untested, "untested")
	add(e.Unsearched, "unsearched")
	switch {
	case e.Untested == nil:
		parts = append(parts, "not counted")
	case e.Mentioned == nil:
		parts = append(parts, "mentions not counted")
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing")
}
