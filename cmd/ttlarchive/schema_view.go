package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"ttlarchive/internal/catalog"
	"ttlarchive/internal/catalog/sqlgen"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
)

// viewFlags are those of schema --view.
type viewFlags struct {
	cmd              *cobra.Command
	name             string
	filters, columns []string
}

func addViewFlags(cmd *cobra.Command) *viewFlags {
	v := &viewFlags{cmd: cmd}
	flags := cmd.Flags()
	flags.StringVar(&v.name, "view", "", "print a view with this `name`, of one kind of item")
	flags.StringArrayVar(&v.filters, "filter", nil, "the `condition` on the view's items, as for find")
	flags.StringArrayVar(&v.columns, "columns", nil, "the view's typed columns, as a `list` of path:type[:name]")
	return v
}

func (v *viewFlags) given() bool {
	return v.cmd.Flag("view").Changed || v.filters != nil || v.columns != nil
}

func (v *viewFlags) parse(files []string) (*sqlgen.TypedView, error) {
	if !v.cmd.Flag("view").Changed {
		return nil, usagef("--filter and --columns go with --view")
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
