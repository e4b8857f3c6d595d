package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// A check tests one claim about AWS.
type check struct {
	name, claim string
	// What the user is told beforehand. The figures are estimates.
	creates         string
	minutes, cents  int
	centsPerTTLHour int // Not zero if the check waits for TTL.
	twoRegions      bool
	// run returns nil if the claim is confirmed, and a contradiction if it is false. Any other error leaves it open.
	run func(context.Context, *session) error
}

// cost returns the estimate in cents, if the check waits that long for TTL.
func (c check) cost(ttlWait time.Duration) int {
	return c.cents + c.centsPerTTLHour*int(math.Ceil(ttlWait.Hours()))
}

// checks has those that wait for TTL last.
var checks = []check{
	athenaCheck,
	lakeFormationCheck,
	bucketKeyCheck,
	jobsCheck,
	rollbackCheck,
	failuresCheck,
	exportCheck,
	kinesisCheck,
	auditCheck,
	globalTableCheck,
}

// choose returns the named checks, or all of them if none is named.
func choose(names []string) ([]check, error) {
	if len(names) == 0 {
		return checks, nil
	}
	var known []string
	var chosen []check
	for _, c := range checks {
		known = append(known, c.name)
		if slices.Contains(names, c.name) {
			chosen = append(chosen, c)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no check %q. Choose from %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

type verdict string

const (
	confirmed    verdict = "confirmed"
	contradicted verdict = "contradicted"
	notSettled   verdict = "not settled"
)

// A contradiction is something that a check saw, and that its claim rules out.
type contradiction string

func (c contradiction) Error() string { return string(c) }

func contradictionf(format string, args ...any) error {
	return contradiction(fmt.Sprintf(format, args...))
}

func verdictOf(err error) verdict {
	if err == nil {
		return confirmed
	}
	if _, ok := errors.AsType[contradiction](err); ok {
		return contradicted
	}
	return notSettled
}
