package ui

import (
	"fmt"
	"io"

	json "github.com/go-json-experiment/json/v1"
)

// Printer prints a command's results to Stdout, and everything else to Stderr. File names and the like may
// hold anything, so both are made safe for a terminal. It is the Reporter of work that shows no bar.
type Printer struct{ Stdout, Stderr io.Writer }

// Result prints an outcome: as one JSON object, or else as its text.
func (p Printer) Result(asJSON bool, outcome fmt.Stringer) error {
	if asJSON {
		return PrintJSONLines(p, outcome)
	}
	return p.Println([]byte(outcome.String()))
}

// PrintList prints one JSON object a line, or else the text for them all.
func PrintList[T any](p Printer, asJSON bool, values []T, text func([]T) string) error {
	if asJSON {
		return PrintJSONLines(p, values...)
	}
	return p.Println([]byte(text(values)))
}

// PrintJSONLines prints one JSON object a line.
func PrintJSONLines[T any](p Printer, values ...T) error {
	for _, value := range values {
		line, err := json.Marshal(value)
		if err != nil {
			return err
		}
		if err := p.Println(line); err != nil {
			return err
		}
	}
	return nil
}

// Println writes text and a line break to Stdout.
func (p Printer) Println(text []byte) error {
	_, err := p.Stdout.Write(append(AppendPrintable(nil, text, '\n'), '\n'))
	return err
}

// Sayf writes a line to Stderr.
func (p Printer) Sayf(format string, args ...any) {
	line := AppendPrintable([]byte("ttlarchive: "), fmt.Appendf(nil, format, args...), '\n')
	_, _ = p.Stderr.Write(append(line, '\n')) // there is nowhere left to report a failure
}

// Warnf writes a warning to Stderr.
func (p Printer) Warnf(format string, args ...any) { p.Sayf("warning: "+format, args...) }

func (p Printer) Step(int)            {}
func (p Printer) Warn(message string) { p.Warnf("%s", message) }
func (p Printer) Problem(err error)   { p.Sayf("%v", err) }
