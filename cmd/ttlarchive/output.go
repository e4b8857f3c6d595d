package main

import (
	"fmt"
	"sync/atomic"

	"github.com/spf13/cobra"

	"ttlarchive/internal/ui"
)

// jsonFlag adds --json to a verb.
func jsonFlag(cmd *cobra.Command, help string) *bool { return cmd.Flags().Bool("json", false, help) }

// yesFlag adds --yes to a verb that previews without it, and --dry-run, which every verb that writes takes.
func yesFlag(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVar(yes, "yes", false, "go ahead, and do not just preview")
	cmd.Flags().Bool("dry-run", false, "only print a preview, as without --yes")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if dryRun, err := cmd.Flags().GetBool("dry-run"); err != nil || !dryRun || !*yes {
			return err
		}
		return usagef("give --yes or --dry-run, not both")
	}
}

// dryRunFlag adds --dry-run to a verb that goes ahead without it.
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
