package display

import (
	"bufio"
	"cmp"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/rivo/uniseg"

	"ttlarchive/internal/format"
	"ttlarchive/internal/ui"
)

const (
	// The first page is held back to measure the columns: up to pageRows rows,
	// or those that have come when a Flush finds it older than pageWait.
	pageRows = 100
	pageWait = time.Second

	bufferBytes = 64 << 10

	gap = "  "
	// legibleWidth is what a column keeps for as long as another can give way.
	legibleWidth = 8
	// maxCellBytes is more than any terminal shows of a cell, unless its characters have no width.
	maxCellBytes = 8 << 10
)

// style is the escape sequence that starts a colour.
type style string

const (
	plain style = ""
	bold  style = "\x1b[1m"
	faint style = "\x1b[2m"
	cyan  style = "\x1b[36m"
	reset       = "\x1b[0m"
)

type table struct {
	out      *bufio.Writer
	terminal Terminal
	fields   *fieldReader
	columns  []column

	page    [][]string // the rows that are not yet printed
	started time.Time  // when the first row came
	widths  []int      // nil until the first page is printed
}

type column struct {
	title    string
	style    style
	widest   int
	hidden   bool // until a row has a value in it
	isNested bool // some value is a map or a list
	isTime   bool
}

// Table prints aligned columns that fit the terminal, and cuts the values that do
// not. If a later row changes the columns' widths, the header is printed again.
// Nil fields mean what they do for Text.
func Table(out io.Writer, fields *Fields, terminal Terminal) Writer {
	shown := cmp.Or(fields, Columns("deleted_at", "reason", "pk", "sk", "item"))
	t := &table{out: bufio.NewWriterSize(out, bufferBytes), terminal: terminal, fields: shown.newReader()}
	for _, field := range t.fields.list {
		title := ui.Printable(field.name)
		c := column{
			title:  title,
			widest: uniseg.StringWidth(title),
			hidden: fields == nil && field.name == "sk",
			isTime: field.isTime(),
		}
		if field.isKey() {
			c.style = cyan
		} else if c.isTime {
			c.style = faint
		}
		t.columns = append(t.columns, c)
	}
	return t
}

func (t *table) Write(row *format.Row) error {
	values, err := t.fields.read(row)
	if err != nil {
		return err
	}
	cells := make([]string, len(values))
	for i, value := range values {
		text, width := cut(string(value.appendPrintable(nil)), t.terminal.Width)
		cells[i] = text
		c := &t.columns[i]
		c.widest = max(c.widest, width)
		c.hidden = c.hidden && value.isNull()
		c.isNested = c.isNested || value.isNested()
	}
	if t.started.IsZero() {
		t.started = time.Now()
	}
	t.page = append(t.page, cells)
	if t.widths == nil && len(t.page) < pageRows {
		return nil
	}
	return t.printPage()
}

func (t *table) Flush() error {
	if time.Since(t.started) < pageWait {
		return nil
	}
	return t.printPage()
}

func (t *table) Close() error { return t.printPage() }

func (t *table) printPage() error {
	if len(t.page) == 0 {
		return nil
	}
	widths := t.fit()
	aligned := t.alignsWith(widths)
	t.widths = widths
	if !aligned {
		titles := make([]string, len(t.columns))
		for i, c := range t.columns {
			titles[i] = c.title
		}
		t.printLine(titles, true)
	}
	for _, cells := range t.page {
		t.printLine(cells, false)
	}
	t.page = t.page[:0]
	return t.out.Flush()
}

// alignsWith reports whether columns of these widths start where those on the screen do.
func (t *table) alignsWith(widths []int) bool {
	last := len(widths) - 1
	return t.widths != nil && slices.Equal(t.widths[:last], widths[:last])
}

// fit returns each column's width. Maps and lists give way first, and times last.
func (t *table) fit() []int {
	widths := make([]int, len(t.columns))
	excess := -len(gap) - t.terminal.Width
	for i, c := range t.columns {
		if !c.hidden {
			widths[i] = c.widest
			excess += len(gap) + c.widest
		}
	}
	narrow := func(least int, gives func(column) bool) {
		for ; excess > 0; excess-- {
			widest := -1
			for i, c := range t.columns {
				if gives(c) && widths[i] > least && (widest < 0 || widths[i] > widths[widest]) {
					widest = i
				}
			}
			if widest < 0 {
				return
			}
			widths[widest]--
		}
	}
	narrow(legibleWidth, func(c column) bool { return c.isNested })
	narrow(legibleWidth, func(c column) bool { return !c.isTime })
	narrow(1, func(column) bool { return true })
	return widths
}

func (t *table) printLine(cells []string, isHeader bool) {
	line := t.out.AvailableBuffer()
	padding := 0
	for i, c := range t.columns {
		if c.hidden {
			continue
		}
		text, width := cut(cells[i], t.widths[i])
		if isHeader {
			c.style = bold
		}
		if t.terminal.Colour && c.style != plain {
			text = string(c.style) + text + reset
		}
		line = append(line, strings.Repeat(" ", padding)...)
		line = append(line, text...)
		padding = t.widths[i] - width + len(gap)
	}
	_, _ = t.out.Write(append(line, '\n')) // the buffer keeps an error for Flush
}

// cut returns text, or its start and an ellipsis, in at most limit display cells, and how many it takes.
func cut(text string, limit int) (string, int) {
	var width, keptBytes, keptWidth int
	for clusters := uniseg.NewGraphemes(text); clusters.Next(); {
		_, end := clusters.Positions()
		width += clusters.Width()
		if width > limit || end > maxCellBytes {
			return text[:keptBytes] + "…", keptWidth + 1
		}
		if width < limit {
			keptBytes = end
			keptWidth = width
		}
	}
	return text, width
}
