package main

import (
	"fmt"
	"sync/atomic"

	"github.com/spf13/cobra"

	"ttlarchive/internal/ui"
)

// jsonFlag adds --json to a verb.
func jsonFlag(cmd *cobra.Command, help string) *bool { return cmd.Flags().Bool("json", false, help) }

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
