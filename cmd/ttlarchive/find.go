package main

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/catalog/sqlgen"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings/pathcheck"
	"ttlarchive/internal/ui"
	"ttlarchive/internal/ui/display"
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
	flags := addFindFlags(cmd)
	selection := a.addSelection(cmd)

	cmd.RunE = verb(func(ctx context.Context, _ []string) error {
		if err := cmp.Or(flags.checkOutput(), flags.checkValues(cmd)); err != nil {
			return err
		}
		return a.runFind(ctx, flags, selection)
	})
	return cmd
}

// findFlags are the flags of find, other than those that select rows.
type findFlags struct {
	asJSON, asDynamoDB, asCSV, asSQL bool
	latest, count                    bool
	fields                           []string
	limit                            int64
	order, dialect                   string
}

func addFindFlags(cmd *cobra.Command) *findFlags {
	f := new(findFlags)
	flags := cmd.Flags()
	flags.BoolVar(&f.asJSON, "json", false, jsonHelp)
	flags.BoolVar(&f.asDynamoDB, "dynamodb-json", false, `print one {"Item":…} a line, with DynamoDB's types`)
	flags.BoolVar(&f.asCSV, "csv", false, "print CSV with a header")
	flags.StringArrayVar(&f.fields, "fields", nil,
		"print only this `list` of columns and attributes, such as pk,deleted_at,item.Total; item.* is every attribute")
	flags.Int64Var(&f.limit, "limit", 0, "stop after this many `rows`")
	flags.BoolVar(&f.latest, "latest", false, "print only each key's most recent selected row")
	flags.StringVar(&f.order, "order", "",
		"sort across days by this `field`: key or time (default: by day, then by key)")
	completeWith(cmd, "order", string(archive.ByKey), string(archive.ByTime))
	flags.BoolVar(&f.count, "count", false, "print only how many rows there are")
	flags.BoolVar(&f.asSQL, "sql", false, "print a query for these rows, and not the rows")
	flags.StringVar(&f.dialect, "dialect", "", "the query `engine` for --sql: athena or duckdb (default athena)")
	completeWith(cmd, "dialect", "athena", "duckdb")
	return f
}

// checkOutput refuses flags that contradict each other.
func (f *findFlags) checkOutput() error {
	hasFields := len(f.fields) > 0
	switch {
	case f.asJSON && f.asDynamoDB:
		return usagef("give --json or --dynamodb-json, not both")
	case f.asCSV && (f.asJSON || f.asDynamoDB):
		return usagef("give only one of --csv, --json and --dynamodb-json")
	case hasFields && f.asDynamoDB:
		return usagef("--dynamodb-json prints whole items: leave out --fields, or use --json")
	case f.count && f.asDynamoDB:
		return usagef("give --count or --dynamodb-json, not both")
	case f.count && (f.asCSV || hasFields):
		return usagef("--count prints a number and no rows: leave out --csv and --fields")
	case f.asSQL && (f.asJSON || f.asDynamoDB):
		return usagef("--sql prints a query and no rows: leave out --json and --dynamodb-json")
	case f.asSQL && (f.asCSV || hasFields):
		return usagef("--sql prints a query and no rows: leave out --csv and --fields")
	}
	return nil
}

func (f *findFlags) checkValues(cmd *cobra.Command) error {
	order := archive.Order(f.order)
	switch {
	case cmd.Flag("order").Changed && order != archive.ByKey && order != archive.ByTime:
		return usagef("--order takes key or time")
	case cmd.Flag("limit").Changed && f.limit < 1:
		return usagef("--limit must be 1 or more")
	case cmd.Flag("dialect").Changed && !f.asSQL:
		return usagef("--dialect goes with --sql")
	}
	return checkDialect(f.dialect)
}

func (f *findFlags) search(files *archive.Archive) archive.Search {
	switch {
	case f.count && f.latest:
		return files.LatestKeys
	case f.count:
		return files.Find
	}
	return files.Sorted(archive.Order(f.order), f.latest)
}

func (a *app) runFind(ctx context.Context, flags *findFlags, s *selection) error {
	picked, err := s.selector()
	if err != nil {
		return err
	}
	files, err := a.openFor(ctx, s, &picked)
	if err != nil {
		return err
	}
	if flags.asSQL {
		asked := sqlgen.Query{
			Selector: &picked, Order: archive.Order(flags.order),
			Latest: flags.latest, Count: flags.count, Limit: flags.limit,
		}
		return a.printSQL(ctx, files, &picked, catalog.Dialect(flags.dialect), asked.SQL)
	}
	declared, err := files.Manifest.Parse()
	if err != nil {
		return err
	}
	fields, err := flags.parseFields(declared.Columns)
	if err != nil {
		return err
	}
	if fields.NeedsSurvey() {
		if err := flags.survey(ctx, files, picked, fields); err != nil {
			return err
		}
	}
	p := a.newRowPrinter(flags, fields, declared.Columns)

	paths := pathcheck.ForSelector(&picked)
	q := &archive.Query{Selector: picked, WithoutItems: flags.count, SkipDamaged: true}
	if !flags.asDynamoDB { // which passes over rows without an item
		q.First = flags.limit
	}
	if flags.count && !flags.latest && flags.limit == 0 {
		p.rows, err = files.Count(ui.With(ctx, p), q)
	} else {
		err = flags.search(files)(ui.With(ctx, p), q, p.print)
	}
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
	a.warnOfSlips(paths)
	if q.Untested > 0 {
		a.Warnf("left out %s", untestedRows(q.Untested))
	}
	for _, key := range q.Unsearched {
		a.Warnf("a row of --pk %q has a binary that is %s", key, whyUnopened)
	}
	if p.imageless > 0 {
		a.Warnf("left out %s with no old image; --json shows their keys", ui.Count(p.imageless, "row"))
	}
	if absent := p.fields.NeverFound(); p.rows > 0 && len(absent) > 0 {
		a.Warnf("no printed row has %s: check the spelling and the case", strings.Join(absent, " or "))
	}
	if p.rows == 0 && !flags.count {
		a.Sayf("no rows match")
	}
	if p.rows == 0 && len(q.Problems) == 0 {
		a.explainEmpty(s, &picked)
	}
	if flags.count {
		err = a.Result(flags.asJSON, rowCount{p.rows})
	}
	if err = cmp.Or(err, p.err()); err == nil && len(q.Unsearched) > 0 {
		return errUnsearched
	}
	return err
}

// errUnsearched keeps a search from passing for whole when a stored binary may hold the value.
var errUnsearched = errors.New("a binary could not be searched, so rows may be missing: " +
	"print each row that is named above with find --pk, and open its binary yourself")

type rowCount struct {
	Count int64 `json:"count"`
}

func (c rowCount) String() string { return ui.Number(c.Count) }

func untestedRows(count int) string {
	return ui.Count(count, "row") +
		" that the selection cannot test, as an attribute was excluded, or a binary cannot be opened, " +
		"or there is no old image"
}

// parseFields returns nil without --fields.
func (f *findFlags) parseFields(declared format.Columns) (*display.Fields, error) {
	if len(f.fields) == 0 {
		return nil, nil
	}
	fields, err := display.ParseFields(strings.Join(f.fields, ","), declared)
	if err != nil {
		return nil, usagef("--fields: %w", err)
	}
	return fields, nil
}

// survey reads the rows once before they are printed, since a header must name all of their attributes.
func (f *findFlags) survey(
	ctx context.Context, files *archive.Archive, picked query.Selector, fields *display.Fields,
) error {
	var rows int64
	q := &archive.Query{Selector: picked, First: f.limit, SkipDamaged: true} // the second reading reports damage
	err := f.search(files)(ui.Quiet(ctx), q, func(row *format.Row) error {
		rows++
		if err := fields.Survey(row); err != nil || rows != f.limit {
			return err
		}
		return errLimit
	})
	if err != nil && !errors.Is(err, errLimit) {
		return err
	}
	fields.Expand()
	return nil
}

func (a *app) newRowPrinter(flags *findFlags, fields *display.Fields, declared format.Columns) *rowPrinter {
	p := &rowPrinter{damage: damage{Reporter: a}, flags: flags, fields: fields}
	terminal, onTerminal := display.TerminalOf(a.Stdout)
	switch {
	case flags.asJSON:
		p.out = display.JSON(a.Stdout, p.fields, declared)
	case flags.asDynamoDB:
		p.out = display.DynamoDB(a.Stdout)
	case flags.asCSV:
		p.out = display.CSV(a.Stdout, p.fields, declared)
	case onTerminal:
		p.out = display.Table(a.Stdout, p.fields, terminal)
	default:
		p.out = display.Text(a.Stdout, p.fields)
	}
	return p
}

// rowPrinter counts rows, and prints them up to a limit.
type rowPrinter struct {
	damage
	stepping  sync.Mutex
	flags     *findFlags
	out       display.Writer
	fields    *display.Fields // nil without --fields
	rows      int64
	imageless int
}

// Step shows the rows of a day, as the next may be long in coming. The buffer keeps an error for Close.
func (p *rowPrinter) Step(int) {
	p.stepping.Lock()
	defer p.stepping.Unlock()
	_ = p.out.Flush()
}

var errLimit = errors.New("the limit is reached")

func (p *rowPrinter) print(row *format.Row) error {
	p.rows++
	if p.flags.asDynamoDB && row.Item == nil {
		p.imageless++
		return nil
	}
	if !p.flags.count {
		if err := p.out.Write(row); err != nil {
			return err
		}
	}
	if p.rows-int64(p.imageless) == p.flags.limit {
		return errLimit
	}
	return nil
}
