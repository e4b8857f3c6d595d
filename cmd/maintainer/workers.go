package main

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"

	"ttlarchive/internal/compact"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/stepfn"
)

// workers implements maintain.Workers. Its task is that of a plain compact --remote,
// so neither starts a job while the other's runs.
type workers struct{ client *stepfn.Client }

func wholeCompaction() stepfn.Task { return stepfn.Task{Compact: &compact.Options{}} }

func (w workers) LastJob(ctx context.Context) (maintain.WorkersJob, error) {
	job, err := w.client.Last(ctx, wholeCompaction())
	return maintain.WorkersJob{
		Name:      job.Name,
		Running:   job.Running(),
		Succeeded: job.Succeeded(),
		Failed:    job.Failed(),
		Ended:     aws.ToTime(job.Ended),
	}, err
}

func (w workers) StartJob(ctx context.Context) (string, error) {
	job, _, err := w.client.Start(ctx, wholeCompaction())
	return job.Name, err
}
