package main

import (
	"fmt"
	"sync/atomic"

	"github.com/spf13/cobra"

	"ttlarchive/internal/ui"
)

// The help of flags that several verbs define. With the same words, a flag has one row in the manual.
const (
	jsonHelp      = "print JSON, one object a line"
	plainHelp     = "read items as plain JSON, in which sets become lists and binaries become strings"
	partialHelp   = "accept items that the archive keeps without some attributes"
	referenceHelp = "`text` to keep in the clear, such as a case number; never the selected value"
	filterHelp    = "a PartiQL `condition` on the item, such as \"Type = 'order' AND Total >= 100\""
)

// jsonFlag adds --json to a verb.
func jsonFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, jsonHelp) }

// yesFlag adds --yes to a verb that previews without it, and --dry-run, which every verb that writes takes.
func yesFlag(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVar(yes, "yes", false, "go ahead, and do not just preview")
	dryRun := new(bool)
	dryRunFlag(cmd, dryRun)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *dryRun && *yes {
			return usagef("give --yes or --dry-run, not both")
		}
		return nil
	}
}

// dryRunFlag adds --dry-run to a verb that writes.
func dryRunFlag(cmd *cobra.Command, dryRun *bool) {
	cmd.Flags().BoolVar(dryRun, "dry-run", false, "say what would be done, and change nothing")
}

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
