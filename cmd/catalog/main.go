// Command catalog is the stack's custom resource. It owns archive.json, the
// Glue table and the view.
//
// It answers every request before its deadline. A change that it refuses
// touches nothing, a rollback is never refused, and Delete always succeeds.
// Delete leaves S3 alone, except to empty the unused bucket of a stack whose
// creation is rolling back.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/glue"

	"ttlarchive/internal/catalog"
	"ttlarchive/internal/store"
)

func main() {
	h := &handler{
		connect: connect,
		log:     slog.New(slog.NewJSONHandler(os.Stdout, nil)),
		timing:  lambdaTiming,
		local:   os.Getenv("AWS_SAM_LOCAL") == "true",
	}
	lambda.Start(h.handle)
}

// connect runs inside the handler: a function that failed to start could not reply.
func connect(ctx context.Context) (*catalog.Resource, error) {
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("configure the AWS SDK: %w", err)
	}
	return &catalog.Resource{
		S3:         store.NewS3Client(cfg),
		Glue:       glue.NewFromConfig(cfg),
		Stacks:     cloudformation.NewFromConfig(cfg),
		Tables:     dynamodb.NewFromConfig(cfg),
		GrantDelay: 90 * time.Second,
		Pause:      2 * time.Second,
	}, nil
}
