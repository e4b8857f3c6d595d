// Package ui is all printing for people: words, sizes and tables, and the one way in which a job reports while it
// runs. It keeps users' text from acting on what shows it: a terminal must not obey it, nor a spreadsheet run it.
//
// The archiver links this package, so what needs a terminal's libraries is in display.
package ui

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// Count puts a number before a noun, which gets an s unless the number is 1.
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Number formats a number in decimal.
func Number[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// NumberOrDash formats a number that may be unknown.
func NumberOrDash(n *int64) string {
	if n == nil {
		return "-"
	}
	return Number(*n)
}

// TimeOrDash formats a time that may be unknown.
func TimeOrDash(at *time.Time) string {
	if at == nil {
		return "-"
	}
	return at.Format(time.RFC3339)
}

// Size formats bytes in powers of 1,000.
func Size(bytes int64) string {
	size := float64(bytes)
	unit := 0
	for ; size >= 1000; unit++ {
		size /= 1000
	}
	return fmt.Sprintf("%.*f %s", min(unit, 1), size, []string{"B", "kB", "MB", "GB", "TB", "PB", "EB"}[unit])
}

// Dollars formats an amount of money.
func Dollars(amount float64) string {
	if amount < 0.01 {
		return "under $0.01"
	}
	return fmt.Sprintf("$%.2f", amount)
}

var plainWord = regexp.MustCompile(`^[\w.:/-]+$`)

// ShellQuote makes text one word for a POSIX shell, in the way that reads best.
func ShellQuote(text string) string {
	switch {
	case plainWord.MatchString(text):
		return text
	case strings.Contains(text, "'") && !strings.ContainsAny(text, "\"$`\\!"):
		return `"` + text + `"`
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Table is text in columns. Its zero value is empty, and aligns to the left.
type Table struct {
	AlignRight bool
	lines      []string
}

// Add appends a line, whose cells may hold anything.
func (t *Table) Add(cells ...string) {
	var printable []string
	for _, cell := range cells {
		printable = append(printable, Printable(cell))
	}
	if t.AlignRight {
		printable = append(printable, "") // only a cell that ends in a tab is aligned
	}
	t.lines = append(t.lines, strings.Join(printable, "\t"))
}

// Annotate puts text after the last line's cells, outside the columns.
func (t *Table) Annotate(text string) { t.lines[len(t.lines)-1] += "  " + Printable(text) }

// String has no line feed at its end.
func (t *Table) String() string {
	var flags uint
	if t.AlignRight {
		flags = tabwriter.AlignRight
	}
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', flags)
	for _, line := range t.lines {
		fmt.Fprintln(columns, line)
	}
	_ = columns.Flush() // into memory
	return strings.TrimSuffix(text.String(), "\n")
}
