package display

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"ttlarchive/internal/ui"
)

// Terminal is what a table is shown on.
type Terminal struct {
	Width  int // in display cells
	Colour bool
}

// IsTerminal reports whether w writes to a terminal.
func IsTerminal(w io.Writer) bool {
	file, isFile := w.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// TerminalOf describes the terminal that w writes to, if it is one.
func TerminalOf(w io.Writer) (_ Terminal, isOne bool) {
	file, isFile := w.(*os.File)
	if !isFile || !IsTerminal(file) {
		return Terminal{}, false
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil || width < 1 { // a serial line or a container may not know
		width = 80
	}
	return Terminal{Width: width, Colour: os.Getenv("NO_COLOR") == ""}, true
}

// Bar is the ui.Reporter of work that shows its progress. It shows only on a terminal, and leaves no
// trace once it is finished. It is only a display, so its errors do not matter.
type Bar struct {
	printer ui.Printer
	mu      sync.Mutex
	bar     *progressbar.ProgressBar
	total   int64
}

// NewBar returns a bar that counts steps. A total of -1 is unknown.
func NewBar(printer ui.Printer, label string, total int64) *Bar { return newBar(printer, label, total) }

// NewByteBar returns a bar that counts the bytes which are written to it.
func NewByteBar(printer ui.Printer, label string, total int64) *Bar {
	return newBar(printer, label, total, progressbar.OptionShowBytes(true))
}

func newBar(printer ui.Printer, label string, total int64, options ...progressbar.Option) *Bar {
	bar := progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(printer.Stderr),
		progressbar.OptionSetVisibility(IsTerminal(printer.Stderr)),
		progressbar.OptionSetDescription(ui.Printable(label)),
		progressbar.OptionThrottle(200*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionShowCount(),
		progressbar.OptionClearOnFinish(),
	)...)
	return &Bar{printer: printer, bar: bar, total: total}
}

func (b *Bar) Step(total int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.total != int64(total) {
		b.total = int64(total)
		b.bar.ChangeMax(total)
	}
	_ = b.bar.Add(1)
}

func (b *Bar) Warn(message string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_ = b.bar.Clear()
	b.printer.Warn(message)
}

func (b *Bar) Problem(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_ = b.bar.Clear()
	b.printer.Problem(err)
}

// Write counts bytes as done.
func (b *Bar) Write(p []byte) (int, error) { return b.bar.Write(p) }

// Set says how many steps are done.
func (b *Bar) Set(done int) { _ = b.bar.Set(done) }

// Clear makes room for a line. The next step draws the bar again.
func (b *Bar) Clear() {
	b.mu.Lock()
	defer b.mu.Unlock()
	_ = b.bar.Clear()
}

// Finish removes the bar.
func (b *Bar) Finish() { _ = b.bar.Finish() }
