// Command worker is the Lambda function that the state machine calls: to plan a
// round of a job, to run one unit, and to finish. It logs one line a step.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"ttlarchive/internal/maintain"
	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/store"
)

// errStep is all that an execution learns of a failure. The cause can quote a
// damaged item, and an execution's history cannot be erased.
var errStep = errors.New("the step failed: see the worker's log, or ttlarchive jobs --wait")

func main() {
	debug.SetMemoryLimit(maintain.SoftMemoryLimit)
	log := slog.New(slog.NewJSONHandler(os.Stdout, nil))
	lambda.Start(handler(sync.OnceValues(connect), log))
}

func handler(
	connect func() (*stepfn.Worker, error), log *slog.Logger,
) func(context.Context, stepfn.Request) (stepfn.Request, error) {
	return func(ctx context.Context, request stepfn.Request) (stepfn.Request, error) {
		reply, err := handle(ctx, connect, request)
		if err != nil {
			log.ErrorContext(ctx, "step failed", "request", request, "error", err.Error())
			return stepfn.Request{}, errStep
		}
		log.InfoContext(ctx, "step done", "request", request)
		return reply, nil
	}
}

func handle(
	ctx context.Context, connect func() (*stepfn.Worker, error), request stepfn.Request,
) (_ stepfn.Request, err error) {
	defer func() {
		if cause := recover(); cause != nil { // Lambda would hand it to the execution
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	worker, err := connect()
	if err != nil {
		return stepfn.Request{}, err
	}
	return worker.Handle(ctx, request)
}

func connect() (*stepfn.Worker, error) {
	if os.Getenv("AWS_SAM_LOCAL") == "true" {
		return nil, errors.New("under sam local the bucket's name is made up and the credentials are real: " +
			"run the command without --remote instead")
	}
	cfg, err := config.LoadDefaultConfig(context.Background())
	if err != nil {
		return nil, fmt.Errorf("configure the AWS SDK: %w", err)
	}
	archive, err := store.Open(os.Getenv("ARCHIVE_URL"),
		func() (*s3.Client, error) { return store.NewS3Client(cfg), nil })
	if err != nil {
		return nil, fmt.Errorf("setting ARCHIVE_URL: %w", err)
	}
	return &stepfn.Worker{Archive: archive, Glue: glue.NewFromConfig(cfg)}, nil
}
