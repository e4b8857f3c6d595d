package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/stats"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/ui"
	"ttlarchive/internal/ui/display"
)

// barWidth is that of the busiest day's bar.
const barWidth = 20

func (a *app) stats() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stats",
		Short: "Show deletions, files, bytes and expiry lag by day",
		Long: `Show for each day how many deletions it has, each counted once, how many of
them were imported, in how many files and bytes, and how long expired items
waited for DynamoDB to delete them: the median, and the 99th percentile.`,
		Example: `  ttlarchive stats --archive ./archive
  ttlarchive stats --stack sessions --from 7d --json`,
		Args: noArgs,
	}
	dayFlags := addDayFlags(cmd)
	asJSON := jsonFlag(cmd)

	cmd.RunE = verb(func(ctx context.Context, _ []string) error {
		days, err := dayFlags.days()
		if err != nil {
			return err
		}
		return a.runStats(ctx, days, *asJSON)
	})
	return cmd
}

func (a *app) runStats(ctx context.Context, days format.Days, asJSON bool) error {
	opened, err := a.openExisting(ctx)
	if err != nil {
		return err
	}
	bar := display.NewBar(a.Printer, "days", -1)
	damage := &damage{Reporter: bar}
	q := archive.Query{Selector: query.Selector{Days: days}, SkipDamaged: true}
	found, err := stats.Of(ui.With(ctx, damage), opened, q)
	bar.Finish()
	if err != nil {
		return err
	}
	return cmp.Or(ui.PrintList(a.Printer, asJSON, found, a.statsTable), damage.err())
}

func (a *app) statsTable(days []stats.Day) string {
	var total stats.Day
	busiest := int64(1)
	for _, day := range days {
		total.Deletions += day.Deletions
		total.Imported += day.Imported
		total.Files += day.Files
		total.Bytes += day.Bytes
		busiest = max(busiest, day.Deletions)
	}
	bars := display.IsTerminal(a.Stdout)
	table := ui.Table{AlignRight: true}
	table.Add("DAY", "DELETIONS", "IMPORTED", "FILES", "BYTES", "LAG P50", "LAG P99")
	for _, day := range days {
		table.Add(day.Day.String(), ui.Number(day.Deletions), ui.Number(day.Imported), ui.Number(day.Files),
			ui.Size(day.Bytes), lag(day.MedianLag), lag(day.P99Lag))
		if bars {
			table.Annotate(strings.Repeat("█", int((day.Deletions*barWidth+busiest-1)/busiest)))
		}
	}
	table.Add("total", ui.Number(total.Deletions), ui.Number(total.Imported), ui.Number(total.Files),
		ui.Size(total.Bytes))
	return table.String()
}

// lag spells seconds in their two largest units.
func lag(seconds *int64) string {
	if seconds == nil {
		return "-"
	}
	switch s := *seconds; {
	case s >= 24*3600:
		return fmt.Sprintf("%dd%02dh", s/(24*3600), s/3600%24)
	case s >= 3600:
		return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
	case s >= 60:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	default:
		return fmt.Sprintf("%ds", s)
	}
}
