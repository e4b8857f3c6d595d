package main

import (
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"ttlarchive/internal/catalog"
	"ttlarchive/internal/catalog/sqlgen"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

func (a *app) schema() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "schema [--suggest [FILE...]]",
		Short: "Print the SQL for the table and the view, or suggest typed columns",
		Long: `Print the SQL that defines the table deletions_raw, which has the stored rows,
and the view deletions, which shows each deletion once. A stack needs neither:
it keeps its own, and its TablePrefix goes before both names. With --view, print
a further view, of the items that pass --filter, with the typed columns of
--columns taken from item. With --each, it has a row for each element of a list.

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
	suggesting := cmd.Flags().Bool("suggest", false,
		"suggest typed columns, from the named event files or else the archive")
	kinds := addKindFlags(cmd)
	days := addDayFlags(cmd)
	asJSON := jsonFlag(cmd)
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
		case *suggesting:
			return a.suggest(ctx, kinds, files, picked, *asJSON)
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
		a.Sayf("Athena reads only S3: copy the archive there, and put its place for %s", schema.Placeholder)
	}
	_, err = io.WriteString(a.Stdout, schema.SQL)
	return err
}

// viewFlags are those of schema --view.
type viewFlags struct {
	cmd              *cobra.Command
	name, each       string
	filters, columns []string
}

func addViewFlags(cmd *cobra.Command) *viewFlags {
	v := &viewFlags{cmd: cmd}
	flags := cmd.Flags()
	flags.StringVar(&v.name, "view", "", "print a view with this `name`, of one kind of item")
	flags.StringArrayVar(&v.filters, "filter", nil, filterHelp)
	flags.StringArrayVar(&v.columns, "columns", nil, "the view's typed columns, as a `list` of path:type[:name]")
	flags.StringVar(&v.each, "each", "", "give the view a row for each element of the list at this `path`")
	return v
}

func (v *viewFlags) given() bool {
	return v.cmd.Flag("view").Changed || v.cmd.Flag("each").Changed || v.filters != nil || v.columns != nil
}

func (v *viewFlags) parse(files []string) (*sqlgen.TypedView, error) {
	if !v.cmd.Flag("view").Changed {
		return nil, usagef("--filter, --columns and --each go with --view")
	}
	for _, other := range []string{"suggest", "from", "to", "json"} {
		if v.cmd.Flag(other).Changed {
			return nil, usagef("give --view or --%s, not both", other)
		}
	}
	if len(files) > 0 {
		return nil, usagef("--view describes an archive, and reads no event files")
	}
	view := &sqlgen.TypedView{Name: v.name, Selector: new(query.Selector)}
	if err := addFilters(view.Selector, v.filters); err != nil {
		return nil, err
	}
	if v.cmd.Flag("each").Changed {
		path, err := item.ParsePath(v.each)
		if err != nil {
			return nil, usagef("--each: %w", err)
		}
		view.Each = &path
	}
	if v.columns == nil {
		return view, nil
	}
	var err error
	view.Columns, err = format.ParseColumns(strings.Join(v.columns, ","))
	if err != nil {
		return nil, usagef("--columns: %w", err)
	}
	return view, nil
}

func (a *app) printView(ctx context.Context, flags *viewFlags, dialect string, files []string) error {
	if err := checkDialect(dialect); err != nil {
		return err
	}
	view, err := flags.parse(files)
	if err != nil {
		return err
	}
	opened, err := a.openExisting(ctx)
	if err != nil {
		return err
	}
	return a.printSQL(ctx, opened, view.Selector, catalog.Dialect(dialect).OrDefault(opened), view.SQL)
}
