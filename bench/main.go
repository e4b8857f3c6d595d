//go:build unix

// Bench measures the archiver beside other ways of doing its job.
//
//	go run ./bench [-scale 0.1] [suite…]
//
// Every figure comes from a process of its own, on generated events, and counts
// only if the rows written are the records given. A missed target is printed as
// such; only a wrong result or a failure makes the exit status 1.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
)

// A suite prints one table.
type suite struct {
	name, about string
	run         func(context.Context, *session) error
}

var suites = []suite{
	{"speed", "the built function and ttlarchive ingest, beside their peers", speedSuite},
	{"lambda", "the built function's size, and its memory over many batches", lambdaSuite},
	{"ingest", "ttlarchive ingest, on gigabytes of sessions and on two cores", ingestSuite},
	{"import", "ttlarchive import, from a full export of a year's sessions to a directory", importSuite},
	{"worst", "the batches and records that take the most memory", worstSuite},
	{"start", "a new process under the Runtime Interface Emulator, on ten records", startSuite},
	{"compact", "ttlarchive compact, on one day in a directory", compactSuite},
}

// roles are what this program does as its own child, named by the first argument.
var roles = map[string]func(ctx context.Context, args []string) error{
	launcherRole: launch,
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	run, args := runSuites, os.Args[1:]
	if len(args) > 0 && roles[args[0]] != nil {
		run, args = roles[args[0]], args[1:]
	}
	err := run(ctx, args)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runSuites(ctx context.Context, args []string) error {
	chosen, scale := parseArguments(args)
	dir, err := os.MkdirTemp("", "ttlarchive-bench-")
	if err != nil {
		return err
	}
	defer discard(dir)

	fmt.Printf("%s %s/%s, %d cores, scale %g. CPU is user plus system time; MB is 1,000,000 bytes.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), scale)
	for _, suite := range chosen {
		fmt.Printf("\n%s: %s\n\n", suite.name, suite.about)
		s := &session{dir: dir, scale: scale, table: tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)}
		if err := suite.run(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", suite.name, err)
		}
		if err := s.table.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// parseArguments exits with status 2 on wrong usage.
func parseArguments(args []string) (chosen []suite, scale float64) {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.Float64Var(&scale, "scale", 1, "multiplies repeats and file sizes: try 0.1 for a quick look")
	flags.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: go run ./bench [-scale N] [suite…]")
		for _, s := range suites {
			fmt.Fprintf(os.Stderr, "  %-8s%s\n", s.name, s.about)
		}
		flags.PrintDefaults()
	}
	refuse := func(problem string) {
		fmt.Fprintln(os.Stderr, "bench:", problem)
		flags.Usage()
		os.Exit(2)
	}
	_ = flags.Parse(args) // It exits on an error.
	if scale <= 0 {
		refuse("-scale must be above 0")
	}
	for _, name := range flags.Args() {
		i := slices.IndexFunc(suites, func(s suite) bool { return s.name == name })
		if i < 0 {
			refuse(fmt.Sprintf("no suite is named %q", name))
		}
		chosen = append(chosen, suites[i])
	}
	if chosen == nil {
		return suites, scale
	}
	return chosen, scale
}

// A session is what a suite works with.
type session struct {
	dir   string // For scratch files.
	scale float64
	table *tabwriter.Writer
}

func (s *session) scaled(n int) int { return max(1, int(float64(n)*s.scale)) }

func (s *session) row(cells ...string) { fmt.Fprintln(s.table, strings.Join(cells, "\t")) }

const megabyte = 1_000_000

func megabytes(n int64) string { return fmt.Sprintf("%.1f MB", float64(n)/megabyte) }

// atMost shows a size beside its target.
func atMost(n, target int64) string {
	return fmt.Sprintf("%s (at most %d MB: %s)", megabytes(n), target/megabyte, verdict(n <= target))
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

// discard removes scratch files, and says so if gigabytes may be left behind.
func discard(paths ...string) {
	for _, path := range paths {
		if err := os.RemoveAll(path); err != nil {
			fmt.Fprintln(os.Stderr, "bench:", err)
		}
	}
}
