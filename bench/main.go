//go:build unix

// Bench measures the archiver beside other ways of doing its job.
//
//	go run ./bench [-scale 0.1] [suite…]
//
// Every figure comes from a process of its own, on generated events, and counts
// only if the rows written are the records given.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

// A suite prints one table.
type suite struct {
	name, about string
	run         func(context.Context, *session) error
}

var suites = []suite{
	{"function", "the built function beside its peers, for each batch", functionSuite},
	{"ingest", "ttlarchive ingest beside its peers, from start to exit", ingestSuite},
	{"compact", "ttlarchive compact beside DuckDB, on one day in a directory", compactSuite},
	{"import", "ttlarchive import beside DuckDB, on the data files of an export", importSuite},
	{"read", "find and stats beside DuckDB, on a compacted year in a directory", readSuite},
	{"backfill", "ttlarchive backfill beside boto3, on a loopback table that answers in 10 ms", backfillSuite},
	{"serve", "ttlarchive serve, on a year in a loopback bucket that answers in 25 ms", serveSuite},
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if len(os.Args) > 1 && os.Args[1] == launcherFlag {
		err = launch(ctx, os.Args[2:])
	} else {
		err = runSuites(ctx, os.Args[1:])
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runSuites(ctx context.Context, args []string) error {
	s := new(session)
	chosen := s.parseArguments(args)
	dir, err := os.MkdirTemp("", "ttlarchive-bench-")
	if err != nil {
		return err
	}
	defer discard(dir)
	s.dir = dir
	s.inputs = cmp.Or(s.inputs, dir)
	s.ttlarchive, err = s.build(ctx, "cmd/ttlarchive")
	if err != nil {
		return err
	}

	fmt.Printf("%s %s/%s, %d cores, scale %g. CPU is user plus system time; MB is 1,000,000 bytes.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), s.scale)
	for _, suite := range chosen {
		fmt.Printf("\n%s: %s\n\n", suite.name, suite.about)
		if err := suite.run(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", suite.name, err)
		}
	}
	return nil
}

// parseArguments exits with status 2 on wrong usage.
func (s *session) parseArguments(args []string) (chosen []suite) {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.Float64Var(&s.scale, "scale", 1, "multiplies repeats and file sizes: try 0.1 for a quick look")
	flags.IntVar(&s.runs, "runs", 3, "how often compact, import and read do each piece of work")
	flags.TextVar(&s.only, "only", regexp.MustCompile(""), "a regular expression that picks among their work")
	flags.StringVar(&s.inputs, "keep", "", "a directory that keeps their inputs, for the next run or a profiler")
	flags.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: go run ./bench [-scale N] [suite…]")
		for _, s := range suites {
			fmt.Fprintf(os.Stderr, "  %-10s%s\n", s.name, s.about)
		}
		flags.PrintDefaults()
	}
	refuse := func(problem string) {
		fmt.Fprintln(os.Stderr, "bench:", problem)
		flags.Usage()
		os.Exit(2)
	}
	_ = flags.Parse(args) // It exits on an error.
	if s.scale <= 0 || s.runs <= 0 {
		refuse("-scale and -runs must be above 0")
	}
	for _, name := range flags.Args() {
		i := slices.IndexFunc(suites, func(s suite) bool { return s.name == name })
		if i < 0 {
			refuse(fmt.Sprintf("no suite is named %q", name))
		}
		chosen = append(chosen, suites[i])
	}
	if chosen == nil {
		return suites
	}
	return chosen
}

// A session is what a suite works with.
type session struct {
	dir        string // For scratch files.
	inputs     string // For what takes long to generate.
	scale      float64
	runs       int
	only       regexp.Regexp
	ttlarchive string // The built command.
}

func (s *session) scaled(n int) int { return max(1, int(float64(n)*s.scale)) }

// printHead starts a Markdown table, as docs/performance.md has them.
func printHead(titles ...string) {
	printRow(titles...)
	fmt.Printf("|%s\n", strings.Repeat("---|", len(titles)))
}

func printRow(cells ...string) { fmt.Printf("| %s |\n", strings.Join(cells, " | ")) }

const megabyte = 1_000_000

func megabytes(n int64) string { return fmt.Sprintf("%.0f MB", float64(n)/megabyte) }

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

// discard removes scratch files, and says so if gigabytes may be left behind.
func discard(paths ...string) {
	for _, path := range paths {
		if err := os.RemoveAll(path); err != nil {
			fmt.Fprintln(os.Stderr, "bench:", err)
		}
	}
}
