package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// A runner holds what all the checks of one run share.
type runner struct {
	ttlarchive, template string // Paths.
	secondRegion         string
	ttlWait              time.Duration

	config    aws.Config
	account   string
	partition string

	prefix string // Starts the name of every stack.
	dir    string // For temporary files.
}

// A session is the run of one check, and remembers what that has to remove.
type session struct {
	*runner
	name   string
	stacks []*stack
	left   []string // What could not be removed.
}

// randomPrefix is random so that no stack of that name is anyone else's.
func randomPrefix() string {
	return "ttlarchive-smoke-" + strings.ToLower(rand.Text()[:8])
}

func say(format string, args ...any) {
	_, _ = fmt.Fprintf(os.Stderr, format+"\n", args...) // The clean-up must go on without a terminal too.
}

// saw reports an observation.
func saw(format string, args ...any) {
	say("  saw: "+format, args...)
}

var errInterrupted = errors.New("the run was interrupted")

// run runs the checks, prints the verdicts, and returns the exit code.
func (r *runner) run(ctx context.Context, chosen []check) int {
	var err error
	r.dir, err = os.MkdirTemp("", "ttlarchive-smoke-")
	if err != nil {
		say("smoke-aws: %v. Nothing was created.", err)
		return exitFailure
	}
	defer func() { _ = os.RemoveAll(r.dir) }() // It holds only made-up data and built code.
	if err := r.build(ctx); err != nil {
		say("smoke-aws: %v\nNothing was created.", err)
		return failureCode(ctx)
	}

	var lines, left []string
	allConfirmed := true
	for _, c := range chosen {
		s := &session{runner: r, name: r.prefix + "-" + c.name}
		line, outcome := s.settle(ctx, c)
		lines = append(lines, line)
		left = append(left, s.left...)
		allConfirmed = allConfirmed && outcome == confirmed
	}

	say("\n== Verdicts\n%s\n", strings.Join(lines, "\n"))
	if len(left) > 0 {
		say("These are left in the account %s. Delete them yourself:\n  %s", r.account, strings.Join(left, "\n  "))
		return exitFailure
	}
	say("Every stack, table and bucket that the checks created is removed.")
	if !allConfirmed {
		return failureCode(ctx)
	}
	return 0
}

func failureCode(ctx context.Context) int {
	if ctx.Err() != nil {
		return exitInterrupted
	}
	return exitFailure
}

// settle runs one check, and cleans up after it.
func (s *session) settle(ctx context.Context, c check) (line string, outcome verdict) {
	defer s.cleanUp(context.WithoutCancel(ctx))

	var err error
	if ctx.Err() == nil {
		say("\n== %s: %s", c.name, c.claim)
		err = c.run(ctx, s)
	}
	// A command that Ctrl-C has ended can look like a contradiction.
	if ctx.Err() != nil {
		err = errInterrupted
	}
	outcome = verdictOf(err)
	detail := c.claim
	if err != nil {
		detail = err.Error()
	}
	line = fmt.Sprintf("%s: %s: %s", c.name, outcome, detail)
	say("%s", line)
	return line, outcome
}
