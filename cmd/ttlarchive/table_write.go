package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

// checkWriteFlags checks --rate and --written, which restore and backfill share.
func checkWriteFlags(cmd *cobra.Command, rate int, written string) error {
	switch {
	case cmd.Flag("rate").Changed && rate < 1:
		return usagef("--rate must be 1 or more")
	case cmd.Flag("written").Changed && (written == "" || written == "-"):
		return usagef("--written needs the name of a file")
	}
	return nil
}

// stoppedWriting ends an error with a line that says what was done, and what to run.
func stoppedWriting(ctx context.Context, err error, done string) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return fmt.Errorf("%s. Run the same command again", done)
	}
	return fmt.Errorf("%w\n%s. Deal with the cause above, then run the command again", err, done)
}
