// Command smoke settles, in a real AWS account, what no stand-in can. Each check deploys stacks of its own, says what
// it saw, and removes them again. make smoke-aws runs it, and docs/guides/smoke-aws.md describes it.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"golang.org/x/term"
)

const (
	exitFailure     = 1 // A check is not confirmed, something is left in the account, or nothing was started.
	exitUsage       = 2
	exitInterrupted = 130
)

const (
	defaultWait = 2 * time.Hour
	// longestWait stays within the seven days for which the Kinesis stream of a check keeps its records.
	longestWait = 6 * 24 * time.Hour
)

func main() {
	r := &runner{prefix: randomPrefix()}
	flag.StringVar(&r.ttlarchive, "ttlarchive", "build/ttlarchive", "the `path` of the command line")
	flag.StringVar(&r.template, "template", "template.yaml", "the `path` of the template")
	flag.StringVar(&r.secondRegion, "second-region", "us-west-2", "the `Region` of the global table's replica")
	flag.DurationVar(&r.ttlWait, "wait", defaultWait, "how long each check waits for TTL to delete its items")
	flag.Usage = usage
	flag.Parse()

	chosen, err := choose(flag.Args())
	if err != nil {
		exit(exitUsage, err)
	}
	if r.ttlWait <= 0 || r.ttlWait > longestWait {
		exit(exitUsage, fmt.Errorf("-wait is %s. Give more than 0 and at most %.0fh", r.ttlWait, longestWait.Hours()))
	}
	err = r.connect(chosen)
	if err == nil {
		err = r.confirm(chosen)
	}
	if err != nil {
		exit(exitFailure, err)
	}

	// A closed pipe, such as that of a tee which Ctrl-C has ended, must not cut the clean-up short.
	signal.Ignore(syscall.SIGPIPE)
	// Nor must a second Ctrl-C, so these stay caught until the end.
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	os.Exit(r.run(ctx, chosen))
}

func usage() {
	fmt.Fprint(os.Stderr, "Usage: smoke [flags] [check ...]\n\nWithout a name, all of these checks run:\n")
	for _, c := range checks {
		fmt.Fprintf(os.Stderr, "  %-13s %s\n", c.name, c.claim)
	}
	fmt.Fprintln(os.Stderr, "\nFlags:")
	flag.PrintDefaults()
}

func exit(code int, err error) {
	fmt.Fprintf(os.Stderr, "smoke-aws: %v. Nothing was created.\n", err)
	os.Exit(code)
}

// connect checks what the run needs, and finds the account and the Region.
func (r *runner) connect(chosen []check) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return errors.New("this needs a terminal, to ask before it spends money")
	}
	if _, err := exec.LookPath("sam"); err != nil {
		return errors.New("sam is not on PATH. Install the AWS SAM CLI")
	}
	if _, err := exec.LookPath(r.ttlarchive); err != nil {
		return fmt.Errorf("-ttlarchive: %w. Run make build", err)
	}
	ctx := context.Background()
	var err error
	r.config, err = config.LoadDefaultConfig(ctx, config.WithRetryMaxAttempts(10))
	if err != nil {
		return fmt.Errorf("read the AWS configuration: %w", err)
	}
	if r.config.Region == "" {
		return errors.New("no Region is set. Set AWS_REGION")
	}
	for _, c := range chosen {
		if c.twoRegions && r.secondRegion == r.config.Region {
			return fmt.Errorf("%s needs two Regions, and both are %s. Set -second-region", c.name, r.secondRegion)
		}
	}
	identity, err := sts.NewFromConfig(r.config).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return fmt.Errorf("find the account of your credentials: %w", err)
	}
	caller, err := arn.Parse(*identity.Arn)
	if err != nil {
		return fmt.Errorf("read the ARN of your credentials: %w", err)
	}
	r.account = caller.AccountID
	r.partition = caller.Partition
	return nil
}

// confirm says what the checks create and cost, and returns an error unless the user agrees.
func (r *runner) confirm(chosen []check) error {
	say("These checks run one after another in the account %s, Region %s.", r.account, r.config.Region)
	say("A \"product stack\" is %s, with a bucket for its code. Each stack's name starts with %s.",
		r.template, r.prefix)
	cents := 0
	for _, c := range chosen {
		cost := c.cost(r.ttlWait)
		say("\n%s: %s", c.name, c.claim)
		say("  Creates %s.", c.creates)
		if c.twoRegions {
			say("  The second Region is %s.", r.secondRegion)
		}
		if c.centsPerTTLHour > 0 {
			say("  Waits up to %s for TTL, which can take days.", r.ttlWait)
		}
		say("  Takes about %d minutes of its own, and costs roughly $%.2f.", c.minutes, float64(cost)/100)
		cents += cost
	}
	say("\nEach check removes what it created, also after a failure or Ctrl-C.")
	say("AWS charges roughly $%.2f in all. Type yes to start:", float64(cents)/100)
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // What is read before an error is the answer.
	if strings.TrimSpace(answer) != "yes" {
		return errors.New("the answer was not yes")
	}
	return nil
}
