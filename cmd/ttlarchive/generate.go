package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"ttlarchive/internal/format"
	"ttlarchive/internal/stream/generate"
)

func (a *app) generate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "generate",
		Short: "Write sample stream events, to pipe into ingest",
		Long: `Write realistic Lambda events of TTL deletions, one event a line.

The same seed and days always give the same events. They name no table, and
their items have the key SessionID and the TTL attribute ExpiresAt.

Profiles:
  sessions  5 to 8 flat attributes, some 300 bytes
  orders    nested lists, maps, sets and decimals, some 2 KB
  large     50 to 350 KB of text and binary`,
		Example: `  ttlarchive generate | ttlarchive ingest - --archive ./archive
  ttlarchive generate --profile orders --records 100000 --from 2026-11-01 --days 30 > orders.json`,
		Args: noArgs,
	}
	var options generate.Options
	flags := cmd.Flags()
	flags.StringVar(&options.Profile, "profile", generate.Profiles[0],
		"the `kind` of item: "+strings.Join(generate.Profiles, ", "))
	flags.IntVar(&options.Records, "records", 1000, "the `number` of records")
	flags.Uint64Var(&options.Seed, "seed", 1, "the `number` that seeds the items")
	from := flags.String("from", "2026-12-01", "the first `day` of deletion, in UTC, or 1d for yesterday")
	days := flags.Int("days", 1, "the `number` of days that the deletions are spread over")
	completeWith(cmd, "profile", generate.Profiles...)

	cmd.RunE = verb(func(ctx context.Context, _ []string) error {
		if a.archive.Changed || a.stack.Changed {
			return usagef("generate only writes to stdout: pipe it into ttlarchive ingest")
		}
		first, err := parseDayOrAge(*from)
		if err != nil {
			return usagef("--from: %w", err)
		}
		if *days < 1 || *days > 36500 {
			return usagef("--days must be from 1 to 36500")
		}
		end := first + format.Day(*days)
		options.Start = first.Start()
		options.Span = end.Start().Sub(first.Start())
		events, err := generate.Events(options)
		if err != nil {
			return usagef("%w", err)
		}
		for event := range events {
			if _, err := a.Stdout.Write(append(event, '\n')); err != nil || ctx.Err() != nil {
				return cmp.Or(err, ctx.Err())
			}
		}
		return nil
	})
	return cmd
}
