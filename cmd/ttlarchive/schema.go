package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"ttlarchive/internal/catalog"
	"ttlarchive/internal/check/suggest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/stream"
	"ttlarchive/internal/ui"
)

func (a *app) schema() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "schema [--suggest [FILE...]]",
		Short: "Print the SQL for the table and the view, or suggest typed columns",
		Long: `Print the SQL that defines the table deletions_raw, which has the stored rows,
and the view deletions, which shows each deletion once. A stack needs neither:
it keeps its own, and its TablePrefix goes before both names. With --view, print
a further view, of the items that pass --filter, with the typed columns of
--columns taken from item.

With --dialect iceberg, print the location of the Iceberg table's current
metadata file, for a reader without a catalog. It changes with every merge.

With --suggest, read the archive or the deletions in event files, and print a
value for the setting Columns, last. No suggested type loses a digit that was
seen. Keys and the TTL attribute are left out, since they have columns already.`,
		Example: `  ttlarchive schema --archive ./archive --dialect duckdb | duckdb archive.db
  ttlarchive schema --archive s3://my-bucket/orders --dialect athena
  ttlarchive schema --suggest events/ttl.json`,
	}
	dialect := cmd.Flags().String("dialect", "",
		"the query `engine`: athena, duckdb or iceberg (default: athena for S3, else duckdb)")
	completeWith(cmd, "dialect", "athena", "duckdb", icebergDialect)
	suggesting := cmd.Flags().Bool("suggest", false, "suggest typed columns")
	kinds := addKindFlags(cmd)
	days := addDayFlags(cmd)
	asJSON := jsonFlag(cmd, "print the suggestion as one JSON object")
	view := addViewFlags(cmd)

	cmd.RunE = verb(func(ctx context.Context, files []string) error {
		picked, err := days.days()
		bounded := picked != format.Days{}
		switch {
		case err != nil:
			return err
		case view.given():
			return a.printView(ctx, view, *dialect, files)
		case *suggesting && *dialect != "":
			return usagef("give --suggest or --dialect, not both")
		case len(files) > 0 && bounded:
			return usagef("--from and --to pick days of an archive, not of files")
		case kinds.given() && !*suggesting:
			return usagef("--by and --by-prefix go with --suggest")
		case kinds.given():
			return a.suggestKinds(ctx, kinds, files, picked, *asJSON)
		case *suggesting && len(files) > 0:
			return a.suggestForFiles(ctx, files, *asJSON)
		case *suggesting:
			return a.suggestForArchive(ctx, picked, *asJSON)
		case len(files) > 0 || bounded || *asJSON:
			return usagef("files, --from, --to and --json go with --suggest")
		case *dialect == icebergDialect:
			return a.printMetadataLocation(ctx)
		case *dialect != "" && *dialect != "athena" && *dialect != "duckdb":
			return usagef("--dialect %q is none of athena, duckdb and iceberg", *dialect)
		}
		return a.printSchema(ctx, catalog.Dialect(*dialect))
	})
	return cmd
}

func (a *app) printSchema(ctx context.Context, dialect catalog.Dialect) error {
	opened, err := a.openExisting(ctx)
	if err != nil {
		return err
	}
	schema, err := catalog.SchemaOf(ctx, opened, dialect)
	if err != nil {
		return err
	}
	if schema.Placeholder != "" {
		a.say("Athena reads only S3: copy the archive there, and put its place for %s", schema.Placeholder)
	}
	_, err = io.WriteString(a.stdout, schema.SQL)
	return err
}

func (a *app) suggestForFiles(ctx context.Context, files []string, asJSON bool) error {
	result, err := suggest.ForRecords(func(visit func(*stream.Record)) error {
		return a.readInputs(ctx, files, func(_ string, record *stream.Record) error {
			visit(record)
			return nil
		})
	})
	if err != nil {
		return err
	}
	return a.printSuggestion(result, asJSON)
}

func (a *app) suggestForArchive(ctx context.Context, days format.Days, asJSON bool) error {
	opened, err := a.openExisting(ctx)
	if err != nil {
		return err
	}
	damage := damage{app: a}
	result, err := suggest.ForArchive(ctx, opened, days, damage.report)
	if err != nil {
		return err
	}
	if err := a.printSuggestion(result, asJSON); err != nil {
		return err
	}
	return damage.err()
}

func (a *app) printSuggestion(result suggest.Result, asJSON bool) error {
	if result.LeftOut > 0 {
		a.say("left out %s: rare, or past the length that the setting may have",
			ui.Count(result.LeftOut, "attribute"))
	}
	return a.result(asJSON, suggestion{result})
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
