package stepfn

import (
	"context"

	"ttlarchive/internal/job"
)

// Prices in dollars in us-east-1, as docs/cost.md assumes them.
const (
	dollarsPerGBSecond   = 0.0000166667 // on x86-64
	dollarsPerInvocation = 0.0000002
	dollarsPerTransition = 0.000025
	dollarsPerPut        = 0.000005
	dollarsPerGet        = 0.0000004
)

// The worker as the template has it, and what a unit takes whatever its size.
const (
	workerMB = 1024
	// Lambda gives a function a whole core at 1,769 MB.
	workerCores       = workerMB / 1769.0
	secondsPerRequest = 0.025

	transitionsPerUnit = 4 // its start, its two states and its end
	putsPerUnit        = 4
	getsPerUnit        = 10
)

// pass is what one kind of unit takes for a file of measuredBytes, which is 1.85 million generated sessions.
// Each was measured once, on the built worker and a bucket on loopback. To check the CPU, time a preview of
// erase --where, verify, and compact --rewrite on such a file.
type pass struct{ cpuSeconds, gets float64 }

const measuredBytes = 245e6

var (
	scanning  = pass{cpuSeconds: 3.6, gets: 202}
	verifying = pass{cpuSeconds: 4.0, gets: 391}
	replacing = pass{cpuSeconds: 13.6, gets: 784}
)

// load is a job.Load that can be priced.
type load job.Load

func (l load) gets(p pass) float64 {
	return float64(l.Tasks*getsPerUnit+l.Files) + float64(l.Bytes)/measuredBytes*p.gets
}

// seconds is the workers' time in all. It errs on the long side, as if no request overlapped with anything.
func (l load) seconds(p pass) float64 {
	requests := l.gets(p) + float64(l.Tasks*putsPerUnit)
	return float64(l.Bytes)/measuredBytes*p.cpuSeconds/workerCores + requests*secondsPerRequest
}

func (l load) dollars(p pass) float64 {
	const (
		perSecond = workerMB / 1024.0 * dollarsPerGBSecond
		perUnit   = dollarsPerInvocation + transitionsPerUnit*dollarsPerTransition + putsPerUnit*dollarsPerPut
	)
	return l.seconds(p)*perSecond + float64(l.Tasks)*perUnit + l.gets(p)*dollarsPerGet
}

// Estimate is the work that a job starts with, and what the job will cost.
type Estimate struct {
	job.Load
	// Dollars is for that work. MostDollars adds what it can lead to: an erasure
	// replaces each file in which it finds a match, and merged files are merged again.
	Dollars, MostDollars float64
}

// Estimate returns the work that a task starts with. It plans the first round, and stores nothing of it.
// If there is no work, it returns the task's outcome, and no job is needed.
func (c *Client) Estimate(ctx context.Context, task Task) (Estimate, *Outcome, error) {
	a, err := c.open(ctx)
	if err != nil {
		return Estimate{}, nil, err
	}
	round, outcome, err := c.planRound(ctx, a, task, nil, nil)
	return estimateOf(task, round.Due), outcome, err
}

func estimateOf(task Task, work job.Load) Estimate {
	due := load(work)
	scan := due.dollars(scanning)
	replace := due.dollars(replacing)
	switch {
	case task.Verify != nil:
		return Estimate{Load: work, Dollars: due.dollars(verifying), MostDollars: due.dollars(verifying)}
	case task.Erase != nil && !task.Erase.Report.Preview:
		// The version that a replacement leaves is scanned too.
		return Estimate{Load: work, Dollars: scan, MostDollars: scan + replace + scan}
	case task.Compact != nil && !task.Compact.DryRun:
		return Estimate{Load: work, Dollars: replace, MostDollars: 2 * replace}
	}
	return Estimate{Load: work, Dollars: scan, MostDollars: scan}
}
