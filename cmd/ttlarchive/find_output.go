package main

import (
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"ttlarchive/internal/format"
	"ttlarchive/internal/ui/display"
)

// outputFlags say how find prints a row.
type outputFlags struct {
	asJSON, asDynamoDB, asCSV *bool
	fields                    *[]string
}

func addOutputFlags(cmd *cobra.Command) outputFlags {
	flags := cmd.Flags()
	return outputFlags{
		asJSON:     jsonFlag(cmd, "print one JSON object a line, with every column"),
		asDynamoDB: flags.Bool("dynamodb-json", false, `print one {"Item":…} a line, with DynamoDB's types`),
		asCSV:      flags.Bool("csv", false, "print CSV with a header, with every column"),
		fields: flags.StringArray("fields", nil,
			"print only this `list` of columns and attributes, such as pk,deleted_at,item.Total"),
	}
}

// check refuses flags that contradict each other.
func (o outputFlags) check(count, asSQL bool) error {
	hasFields := len(*o.fields) > 0
	switch {
	case *o.asJSON && *o.asDynamoDB:
		return usagef("give --json or --dynamodb-json, not both")
	case *o.asCSV && (*o.asJSON || *o.asDynamoDB):
		return usagef("give only one of --csv, --json and --dynamodb-json")
	case hasFields && *o.asDynamoDB:
		return usagef("--dynamodb-json prints whole items: leave out --fields, or use --json")
	case count && *o.asDynamoDB:
		return usagef("give --count or --dynamodb-json, not both")
	case count && (*o.asCSV || hasFields):
		return usagef("--count prints a number and no rows: leave out --csv and --fields")
	case asSQL && (*o.asJSON || *o.asDynamoDB):
		return usagef("--sql prints a query and no rows: leave out --json and --dynamodb-json")
	case asSQL && (*o.asCSV || hasFields):
		return usagef("--sql prints a query and no rows: leave out --csv and --fields")
	}
	return nil
}

func (o outputFlags) newPrinter(stdout io.Writer, declared format.Columns, count bool, limit int64) (*printer, error) {
	p := &printer{countOnly: count, needsItem: *o.asDynamoDB, limit: limit}
	if len(*o.fields) > 0 {
		var err error
		p.fields, err = display.ParseFields(strings.Join(*o.fields, ","), declared)
		if err != nil {
			return nil, usagef("--fields: %w", err)
		}
	}
	terminal, onTerminal := terminalOf(stdout)
	switch {
	case *o.asJSON:
		p.out = display.JSON(stdout, p.fields, declared)
	case *o.asDynamoDB:
		p.out = display.DynamoDB(stdout)
	case *o.asCSV:
		p.out = display.CSV(stdout, p.fields, declared)
	case onTerminal:
		p.out = display.Table(stdout, p.fields, terminal)
	default:
		p.out = display.Text(stdout, p.fields)
	}
	return p, nil
}

func terminalOf(w io.Writer) (_ display.Terminal, isOne bool) {
	file, isFile := w.(*os.File)
	if !isFile || !isTerminal(file) {
		return display.Terminal{}, false
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil || width < 1 { // a serial line or a container may not know
		width = 80
	}
	return display.Terminal{Width: width, Colour: os.Getenv("NO_COLOR") == ""}, true
}

// printer counts rows, and prints them up to a limit.
type printer struct {
	out                  display.Writer
	fields               *display.Fields // nil without --fields
	countOnly, needsItem bool
	rows, limit          int64
	imageless            int
}

var errLimit = errors.New("the limit is reached")

func (p *printer) print(row *format.Row) error {
	p.rows++
	if p.needsItem && row.Item == nil {
		p.imageless++
		return nil
	}
	if !p.countOnly {
		if err := p.out.Write(row); err != nil {
			return err
		}
	}
	if p.rows-int64(p.imageless) == p.limit {
		return errLimit
	}
	return nil
}
