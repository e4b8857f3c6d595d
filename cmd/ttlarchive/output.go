package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"ttlarchive/internal/ui/escape"
)

// say writes a line to stderr. File names and the like may hold anything, so
// it is made safe for a terminal.
func (a *app) say(format string, args ...any) {
	line := appendPrintable([]byte("ttlarchive: "), fmt.Appendf(nil, format, args...), '\n')
	_, _ = a.stderr.Write(append(line, '\n')) // there is nowhere left to report a failure
}

// appendPrintable appends text, made safe for a terminal. The character allowed is not escaped.
func appendPrintable(dst, text []byte, allowed rune) []byte {
	return escape.AppendPrintable(dst, text, allowed)
}

const noneAllowed = escape.NoneAllowed

// jsonFlag adds --json to a verb.
func jsonFlag(cmd *cobra.Command, help string) *bool { return cmd.Flags().Bool("json", false, help) }

// result prints a verb's outcome: as one JSON object, or else as its text.
func (a *app) result(asJSON bool, outcome fmt.Stringer) error {
	if !asJSON {
		return a.println([]byte(outcome.String()))
	}
	text, err := json.Marshal(outcome)
	if err != nil {
		return err
	}
	return a.println(text)
}

// printJSONLines prints one JSON object a line.
func printJSONLines[T any](a *app, values []T) error {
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
	_, err := a.stdout.Write(append(appendPrintable(nil, text, '\n'), '\n'))
	return err
}

// byteSize formats a size in powers of 1,000.
func byteSize(bytes int64) string {
	size := float64(bytes)
	unit := 0
	for ; size >= 1000; unit++ {
		size /= 1000
	}
	return fmt.Sprintf("%.*f %s", min(unit, 1), size, []string{"B", "kB", "MB", "GB", "TB", "PB", "EB"}[unit])
}
