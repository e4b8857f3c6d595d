// Command ttlarchive fills, reads and looks after an archive of expired
// DynamoDB items.
//
// Results go to stdout and everything else to stderr. It exits 0 for success,
// 1 for a failure or a finding, and 2 for wrong usage or a bad setting.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
)

const (
	exitFailure = 1
	exitUsage   = 2

	// gcPercent is high, because most of the heap is rows that soon die, and the limits below bound it anyway.
	gcPercent = 400
	// Near these limits the collector works harder, instead of letting the heap
	// grow. Merging holds about twice as many rows as ingesting does.
	mergeMemory  = 320 << 20
	ingestMemory = 200 << 20

	// interruptGrace is how long a verb has to report what it did after Ctrl-C.
	interruptGrace = 3 * time.Second
)

func main() {
	limitMemory(mergeMemory)
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		stop()
		time.Sleep(interruptGrace) // a read of stdin cannot be cancelled; stopping dead is safe too
		fmt.Fprintln(os.Stderr, "ttlarchive: interrupted before it could report. What it stored stays; "+
			"the rest is not done: run the command again to finish")
		os.Exit(exitFailure)
	})
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// limitMemory sets the runtime's soft limit, unless the user has.
func limitMemory(bytes int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(bytes)
	}
}

// app is what every verb shares.
type app struct {
	stdin io.Reader
	ui.Printer
	target
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, Printer: ui.Printer{Stdout: stdout, Stderr: stderr}}
	return a.execute(ctx, args)
}

// root returns the command, with all of its verbs.
func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "ttlarchive",
		Short: "Keep and query the items that DynamoDB's TTL deletes",
		Long: `Keep and query the items that DynamoDB's TTL deletes.

An archive is a directory or s3://bucket[/prefix], and holds one table's items
as Parquet. A stack is the deployed SAM template that fills an archive from a
table's stream. AWS credentials and the Region are found as the AWS CLI finds them.`,
		Example: `  ttlarchive check --table Orders
  ttlarchive generate | ttlarchive ingest - --archive ./archive
  ttlarchive find --archive ./archive --where UserID=U001`,
		Version:       ui.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	a.addFlags(root)
	addGroup(root, "Most people need only these:", a.check(), a.find(), a.restore(), a.serve())
	addGroup(root, "Bring items in:", a.backfill(), a.generate(), a.importItems(), a.ingest())
	addGroup(root, "Forget or keep for the law:", a.erase(), a.erasures(), a.hold())
	addGroup(root, "Learn about an archive or a stack:", a.jobs(), a.policy(), a.schema(), a.stats())
	addGroup(root, "Do by hand what a stack does by itself:", a.audit(), a.compact(), a.replay(), a.verify())
	return root
}

// execute runs one command line, and returns its exit code.
func (a *app) execute(ctx context.Context, args []string) int {
	root := a.root()
	root.SetArgs(args)
	root.SetIn(a.stdin)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	checkUsage(root)
	if len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd) {
		registerChoices(root)
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if ctx.Err() != nil {
		a.Sayf("%s", interruption(err))
		return exitFailure
	}
	a.Sayf("%v", err)
	if _, badSetting := errors.AsType[*settings.Error](err); badSetting {
		return exitUsage
	}
	_, ran := errors.AsType[verbError](err)
	if ran && !ui.IsUsage(err) && !errors.Is(err, store.ErrBadURL) {
		return exitFailure
	}
	fmt.Fprint(a.Stderr, usageHint(cmd))
	return exitUsage
}

// addGroup adds verbs that the help lists together, under a title.
func addGroup(root *cobra.Command, title string, verbs ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range verbs {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// choicesNote is the annotation of a flag that lists its values.
const choicesNote = "choices"

// completeWith gives the values that a shell offers for a flag.
func completeWith(cmd *cobra.Command, flag string, choices ...string) {
	cobra.CheckErr(cmd.Flags().SetAnnotation(flag, choicesNote, choices))
}

// registerChoices is only for a shell's request, because cobra keeps what is registered until the process ends.
func registerChoices(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if choices := flag.Annotations[choicesNote]; choices != nil {
				complete := cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
				cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag.Name, complete))
			}
		})
	}
}

// interruption is what a verb says after Ctrl-C. A verb that changes anything
// ends its error with a line on what it did, and what it left.
func interruption(err error) string {
	lines := strings.Split(err.Error(), "\n")
	lines = slices.DeleteFunc(lines, func(line string) bool {
		return strings.Contains(line, context.Canceled.Error()) || strings.Contains(line, "signal received")
	})
	if len(lines) == 0 {
		return "interrupted. Nothing was changed, and the result is not complete: run the command again"
	}
	return "interrupted\n" + strings.Join(lines, "\n")
}

// verbError marks an error of a verb's work. Any other comes from cobra, and
// is about the command line.
type verbError struct{ error }

func (e verbError) Unwrap() error { return e.error }

// verb adapts a verb's work to cobra.
func verb(work func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := work(cmd.Context(), args); err != nil {
			return verbError{err}
		}
		return nil
	}
}

func usagef(format string, args ...any) error { return ui.Usagef(format, args...) }
