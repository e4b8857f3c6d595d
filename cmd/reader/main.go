// Command reader is the Lambda function that answers an application's GetItem, BatchGetItem, Query and
// DescribeTable, as ttlarchive serve does. It only reads, and logs no key or value.
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/serve"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

// itemBytes leaves room for the unprocessed keys in the 6 MB that Lambda lets a reply have.
const itemBytes = 4 << 20

func main() {
	// Lambda's library logs the message of every error, and that may quote the request.
	log.SetOutput(io.Discard)
	lambda.Start(&handler{
		connect: func(ctx context.Context) (*serve.Handler, error) { return connect(ctx, os.Getenv) },
		log:     slog.New(slog.NewJSONHandler(os.Stdout, nil)),
	})
}

func connect(ctx context.Context, getenv func(string) string) (*serve.Handler, error) {
	variable := "ARCHIVE_URL"
	url := getenv(variable)
	table := getenv("LIVE_TABLE")
	// Under sam local invoke, the names of the bucket and the table are made up while the credentials are real.
	isLocal := getenv("AWS_SAM_LOCAL") == "true"
	if isLocal {
		variable = "LOCAL_ARCHIVE_URL"
		url = cmp.Or(getenv(variable), filepath.Join(os.TempDir(), "ttlarchive"))
		table = ""
	}
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("configure the AWS SDK: %w", err)
	}
	stored, err := store.Open(url, func() (*s3.Client, error) { return store.NewS3Client(cfg), nil })
	if err != nil {
		return nil, fmt.Errorf("setting %s: %w", variable, err)
	}
	opened, err := archive.Open(ctx, stored)
	if err != nil {
		return nil, err
	}
	if !isLocal && !opened.Manifest.Stored() { // the stack writes it before it makes this function
		return nil, serve.ErrArchiveGone
	}
	return serve.New(ctx, serve.Options{
		Archive:          opened,
		Table:            table,
		AWS:              cfg,
		Partial:          getenv("PARTIAL") == settings.On,
		KeysAreNotReused: getenv("KEYS_ARE_NOT_REUSED") == settings.On,
		BatchBytes:       itemBytes,
	})
}
