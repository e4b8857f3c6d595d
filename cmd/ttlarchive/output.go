package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	json "github.com/go-json-experiment/json/v1"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"ttlarchive/internal/ui"
)

// jsonFlag adds --json to a verb.
func jsonFlag(cmd *cobra.Command, help string) *bool { return cmd.Flags().Bool("json", false, help) }

// result prints a verb's outcome: as one JSON object, or else as its text.
func (a *app) result(asJSON bool, outcome fmt.Stringer) error {
	if asJSON {
		return printJSONLines(a, outcome)
	}
	return a.println([]byte(outcome.String()))
}

// printList prints one JSON object a line, or else the text for them all.
func printList[T any](a *app, asJSON bool, values []T, text func([]T) string) error {
	if asJSON {
		return printJSONLines(a, values...)
	}
	return a.println([]byte(text(values)))
}

func printJSONLines[T any](a *app, values ...T) error {
	for _, value := range values {
		line, err := json.Marshal(value)
		if err != nil {
			return err
		}
		if err := a.println(line); err != nil {
			return err
		}
	}
	return nil
}

// println writes text to stdout, made safe for a terminal.
func (a *app) println(text []byte) error {
	_, err := a.stdout.Write(append(ui.AppendPrintable(nil, text, '\n'), '\n'))
	return err
}

// say writes a line to stderr. File names and the like may hold anything, so
// it is made safe for a terminal.
func (a *app) say(format string, args ...any) {
	line := ui.AppendPrintable([]byte("ttlarchive: "), fmt.Appendf(nil, format, args...), '\n')
	_, _ = a.stderr.Write(append(line, '\n')) // there is nowhere left to report a failure
}

func (a *app) warn(format string, args ...any) { a.say("warning: "+format, args...) }

// Step, Warn and Problem make the app the ui.Reporter of work that shows no bar.
func (a *app) Step(int)            {}
func (a *app) Warn(message string) { a.warn("%s", message) }
func (a *app) Problem(err error)   { a.say("%v", err) }

func isTerminal(w io.Writer) bool {
	file, isFile := w.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// progress is the ui.Reporter of work that shows a bar. That is only a display, so its errors do not matter.
type progress struct {
	*progressbar.ProgressBar
	app   *app
	mu    sync.Mutex
	total int64
}

// progress returns a bar that shows only on a terminal, and leaves no trace
// once it is finished. A total of -1 is unknown.
func (a *app) progress(label string, total int64, options ...progressbar.Option) *progress {
	bar := progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(a.stderr),
		progressbar.OptionSetVisibility(isTerminal(a.stderr)),
		progressbar.OptionSetDescription(ui.Printable(label)),
		progressbar.OptionThrottle(200*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionShowCount(),
		progressbar.OptionClearOnFinish(),
	)...)
	return &progress{ProgressBar: bar, app: a, total: total}
}

func (p *progress) Step(total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.total != int64(total) {
		p.total = int64(total)
		p.ChangeMax(total)
	}
	_ = p.Add(1)
}

func (p *progress) Warn(message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.Clear()
	p.app.Warn(message)
}

func (p *progress) Problem(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.Clear()
	p.app.Problem(err)
}

// clear makes room for a line. The next step draws the bar again.
func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.Clear()
}

func (p *progress) finish() { _ = p.Finish() }

// damage is a reporter that counts the files which a reader had to pass over.
type damage struct {
	ui.Reporter
	files atomic.Int64
}

func (d *damage) Problem(err error) {
	d.files.Add(1)
	d.Reporter.Problem(err)
}

func (d *damage) err() error {
	if d.files.Load() == 0 {
		return nil
	}
	return fmt.Errorf("%s could not be found or read, so rows may be missing: run ttlarchive verify",
		ui.Count(d.files.Load(), "file"))
}
