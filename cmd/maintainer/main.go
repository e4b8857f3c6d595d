// Command maintainer is the Lambda function that looks after the archive every
// hour. It takes its settings from archive.json, and logs one line a run.
// Under Monitoring=essential it also looks for faults, and fails if it finds one.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"strconv"
	"time"

	"ttlarchive/internal/compact"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodbstreams"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	lambdaservice "github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sfn"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/check"
	"ttlarchive/internal/ingest/metrics"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/maintain/watch"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/store"
	"ttlarchive/internal/verify/audit"
)

func main() {
	debug.SetMemoryLimit(maintain.SoftMemoryLimit)
	log := slog.New(slog.NewJSONHandler(os.Stdout, nil))
	lambda.Start(func(ctx context.Context) error {
		stack := metrics.Stack(os.Getenv)
		var maintainer *maintain.Maintainer
		cfg, err := loadConfig(ctx)
		if err == nil {
			maintainer, err = connect(cfg)
		}
		if err != nil {
			logRun(ctx, log, stack, maintain.Report{}, err)
			return err
		}
		report, err := maintainer.Run(ctx)
		if !metrics.Essential(os.Getenv) {
			logRun(ctx, log, stack, report, err)
			return err
		}
		faults, failure := newWatcher(cfg, maintainer.Archive).Judge(ctx, time.Now(), report, err)
		logRun(ctx, log, stack, report, failure)
		logFaults(ctx, log, faults)
		return faults
	})
}

func loadConfig(ctx context.Context) (aws.Config, error) {
	if os.Getenv("AWS_SAM_LOCAL") == "true" {
		return aws.Config{}, errors.New("under sam local the buckets' names are made up " +
			"and the credentials are real: run ttlarchive replay or compact instead")
	}
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return aws.Config{}, fmt.Errorf("configure the AWS SDK: %w", err)
	}
	return cfg, nil
}

func newWatcher(cfg aws.Config, archive store.Store) *watch.Watcher {
	return &watch.Watcher{
		Lambda:           lambdaservice.NewFromConfig(cfg),
		CloudWatch:       cloudwatch.NewFromConfig(cfg),
		Logs:             cloudwatchlogs.NewFromConfig(cfg),
		Archive:          archive,
		Table:            os.Getenv("TABLE_NAME"),
		MappingID:        os.Getenv("MAPPING_ID"),
		ArchiverFunction: os.Getenv("ARCHIVER_FUNCTION"),
		CatalogFunction:  os.Getenv("CATALOG_FUNCTION"),
		ArchiverLogGroup: os.Getenv("ARCHIVER_LOG_GROUP"),
	}
}

func connect(cfg aws.Config) (*maintain.Maintainer, error) {
	open := func(variable string) (store.Store, error) {
		opened, err := store.Open(os.Getenv(variable),
			func() (*s3.Client, error) { return store.NewS3Client(cfg), nil })
		if err != nil {
			return nil, fmt.Errorf("setting %s: %w", variable, err)
		}
		return opened, nil
	}
	archive, archiveErr := open("ARCHIVE_URL")
	failures, failuresErr := open("FAILURE_URL")
	s, err := settings.FromEnvironment(os.Getenv)
	if err != nil {
		return nil, err
	}
	undoDays, err := strconv.Atoi(cmp.Or(os.Getenv("UNDO_DAYS"), "0"))
	if err != nil {
		return nil, fmt.Errorf("setting UNDO_DAYS: it is not a number of days: %w", err)
	}
	m := &maintain.Maintainer{
		RetentionDays:  s.RetentionDays,
		RetentionRules: s.RetentionRules,
		UndoDays:       undoDays,
		Archive:        archive,
		Failures:       failures,
		Streams:        dynamodbstreams.NewFromConfig(cfg),
		Kinesis:        kinesis.NewFromConfig(cfg),
		Glue:           glue.NewFromConfig(cfg),
		Audit: audit.Options{
			CloudWatch: cloudwatch.NewFromConfig(cfg),
			DynamoDB:   dynamodb.NewFromConfig(cfg),
			StreamARN:  os.Getenv("STREAM_ARN"),
		},
		DeploySettled: func(ctx context.Context, stack string) (bool, error) {
			return catalog.DeploySettled(ctx, cloudformation.NewFromConfig(cfg), stack)
		},
		CheckStream: func(ctx context.Context) (string, error) {
			return check.Stream(ctx, cfg, os.Getenv("TABLE_NAME"), os.Getenv("STREAM_ARN"))
		},
		IsGlobal: func(ctx context.Context) (bool, error) {
			table := livetable.OfStream(os.Getenv("TABLE_NAME"), os.Getenv("STREAM_ARN"))
			return livetable.LookUpGlobal(ctx, dynamodb.NewFromConfig(cfg), table.String())
		},
		TidyJobs: func(ctx context.Context) error { return stepfn.Tidy(ctx, archive, time.Now()) },
	}
	if machine := os.Getenv("STATE_MACHINE_ARN"); machine != "" {
		m.Workers = workers{&stepfn.Client{
			Worker:        stepfn.Worker{Archive: archive, Glue: m.Glue},
			StepFunctions: sfn.NewFromConfig(cfg),
			StateMachine:  machine,
		}}
	}
	return m, errors.Join(archiveErr, failuresErr)
}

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
