package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/catalog/sqlgen"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
)

func (a *app) find() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "find",
		Short: "Print archived items",
		Long: `Print archived items, each deletion once, by day and then by key.

A Number matches by value and anything else by its text: --pk 007 finds the
Number 7, but not the string 7. A line holds the time of deletion, the reason,
the keys and the item, separated by tabs. A terminal gets a table instead,
which is cut to its width.`,
		Example: `  ttlarchive find --archive ./archive --pk sess-1001
  ttlarchive find --archive ./archive --where UserID=U001 --from 2026-12-01 --json
  ttlarchive find --archive ./archive --fields pk,deleted_at,item.UserID --order time --csv`,
		Args: noArgs,
	}
	selection := a.addSelection(cmd)
	output := addOutputFlags(cmd)
	limit := cmd.Flags().Int64("limit", 0, "stop after this many `rows`")
	latest := cmd.Flags().Bool("latest", false, "keep only the most recent of each key's selected rows")
	orderName := cmd.Flags().String("order", "",
		"sort across days by this `field`: key or time (default: by day, then by key)")
	completeWith(cmd, "order", string(archive.ByKey), string(archive.ByTime))
	count := cmd.Flags().Bool("count", false, "print only how many rows there are")
	asSQL := cmd.Flags().Bool("sql", false, "print a query for these rows, and not the rows")
	dialect := cmd.Flags().String("dialect", "", "the query `engine` for --sql: athena or duckdb (default athena)")
	completeWith(cmd, "dialect", "athena", "duckdb")

	cmd.RunE = verb(func(ctx context.Context, _ []string) error {
		if err := output.check(*count, *asSQL); err != nil {
			return err
		}
		order := archive.Order(*orderName)
		switch {
		case cmd.Flag("order").Changed && order != archive.ByKey && order != archive.ByTime:
			return usagef("--order takes key or time")
		case cmd.Flag("limit").Changed && *limit < 1:
			return usagef("--limit must be 1 or more")
		case cmd.Flag("dialect").Changed && !*asSQL:
			return usagef("--dialect goes with --sql")
		}
		if err := checkDialect(*dialect); err != nil {
			return err
		}
		picked, err := selection.selector()
		if err != nil {
			return err
		}
		files, err := a.openFor(ctx, selection)
		if err != nil {
			return err
		}
		if *asSQL {
			asked := sqlgen.Query{Selector: &picked, Order: order, Latest: *latest, Count: *count, Limit: *limit}
			return a.printSQL(ctx, files, &picked, catalog.Dialect(*dialect), asked.SQL)
		}
		declared, err := files.Manifest.Parse()
		if err != nil {
			return err
		}
		p, err := output.newPrinter(a.stdout, declared.Columns, *count, *limit)
		if err != nil {
			return err
		}
		find := files.Sorted(order, *latest)
		if *count && *latest {
			find = files.Latest // a count needs no order, and so comes sooner
		} else if *count {
			find = files.Find
		}

		damage, untested := damage{app: a}, 0
		err = find(ctx, &archive.Query{
			Selector:     picked,
			WithoutItems: *count,
			OnProblem:    damage.report,
			OnUntested:   func() { untested++ },
			OnDay:        func(archive.Day, int) { _ = p.out.Flush() },
		}, p.print)
		limited := errors.Is(err, errLimit)
		if limited {
			err = nil
		}
		if err = cmp.Or(err, p.out.Close()); err != nil {
			return err
		}
		if !limited {
			a.warnOfUnmetKeys(&picked)
		}
		if untested > 0 {
			a.warn("left out %s", untestedRows(untested))
		}
		if p.imageless > 0 {
			a.warn("left out %s with no old image; --json shows their keys", ui.Count(p.imageless, "row"))
		}
		if absent := p.fields.NeverFound(); p.rows > 0 && len(absent) > 0 {
			a.warn("no printed row has %s: check the spelling and the case", strings.Join(absent, " or "))
		}
		if p.rows == 0 && !*count {
			a.say("no rows match")
		}
		if p.rows == 0 && damage.files == 0 {
			a.explainEmpty(selection, &picked)
		}
		if *count {
			return cmp.Or(a.result(*output.asJSON, rowCount{p.rows}), damage.err())
		}
		return damage.err()
	})
	return cmd
}

type rowCount struct {
	Count int64 `json:"count"`
}

func (c rowCount) String() string { return ui.Number(c.Count) }

func untestedRows(count int) string {
	return ui.Count(count, "row") +
		" that the selection cannot test, as an attribute was excluded or there is no old image"
}

// damage names the files that a verb had to pass over.
type damage struct {
	app   *app
	files int
}

func (d *damage) report(problem *store.Problem) {
	d.files++
	d.app.say("%v", problem)
}

func (d *damage) err() error {
	if d.files == 0 {
		return nil
	}
	return fmt.Errorf("%s could not be found or read, so rows may be missing: run ttlarchive verify",
		ui.Count(d.files, "file"))
}
