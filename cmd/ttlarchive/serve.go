package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"

	"github.com/spf13/cobra"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/serve"
	"ttlarchive/internal/store"
)

const (
	tokenVariable = "TTL_ARCHIVE_TOKEN"
	// serveMemory leaves room in a container of 256 MB.
	serveMemory = 200 << 20
)

func (a *app) serve() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Let a DynamoDB client read the archive",
		Long: `Answer GetItem, BatchGetItem, Query and DescribeTable from the archive, until
SIGTERM or Ctrl-C. With --table, live and archived items come together.

It prints the endpoint URL to give an AWS SDK. The URL's path is a secret, which
is random unless TTL_ARCHIVE_TOKEN sets it. GET /health needs no secret.`,
		Example: `  ttlarchive serve --archive ./archive
  ttlarchive serve --stack shop --table Shop --listen 127.0.0.1:8000`,
		Args: noArgs,
	}
	var options serve.Options
	flags := cmd.Flags()
	listen := flags.String("listen", "127.0.0.1:0", "the loopback `address` to listen on; port 0 is any free one")
	flags.StringVar(&options.Table, "table", "", "also read the live table with this `name` or ARN, whose items win")
	flags.BoolVar(&options.Partial, "partial", false, partialHelp)
	flags.BoolVar(&options.KeysAreNotReused, "keys-are-not-reused", false,
		"allow --table without Deletes=all: no key is written again after it has expired")
	asJSON := jsonFlag(cmd)

	cmd.RunE = verb(func(ctx context.Context, _ []string) error {
		if flags.Changed("table") && options.Table == "" { // an unset shell variable must not hide the live items
			return usagef("--table is empty: name the live table, or leave the flag out")
		}
		return a.runServe(ctx, options, *listen, *asJSON)
	})
	return cmd
}

func (a *app) runServe(ctx context.Context, options serve.Options, listen string, asJSON bool) error {
	address, err := serve.ParseAddress(listen)
	if err != nil {
		return usagef("--listen: %w", err)
	}
	token, given := os.LookupEnv(tokenVariable)
	if !given {
		token = rand.Text()
	}
	if err := serve.CheckToken(token); err != nil {
		return usagef("%s: %w", tokenVariable, err)
	}
	limitMemory(serveMemory)
	if options.Archive, err = a.openToServe(ctx); err != nil {
		return err
	}
	if options.Table != "" {
		if options.AWS, err = a.awsConfig(ctx); err != nil {
			return err
		}
	}
	handler, err := serve.New(ctx, options)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address.String())
	if err != nil {
		return fmt.Errorf("%w: name another port in --listen", err)
	}
	defer listener.Close()
	if err := a.Result(asJSON, endpoint{URL: fmt.Sprintf("http://%v/%s", listener.Addr(), token)}); err != nil {
		return err
	}
	return serve.NewServer(handler, token, a.Problem).Serve(ctx, listener)
}

// openToServe also takes an empty directory, which is yet to be filled. A mistyped place must not pass for one.
func (a *app) openToServe(ctx context.Context) (*archive.Archive, error) {
	opened, err := a.openArchive(ctx)
	if err != nil {
		return nil, err
	}
	if !store.InS3(opened.Store()) {
		if entries, err := os.ReadDir(opened.Store().URL("")); err == nil && len(entries) == 0 {
			return opened, nil
		}
	}
	return opened, opened.MustExist(ctx)
}

type endpoint struct {
	URL string `json:"endpoint"`
}

func (e endpoint) String() string { return e.URL }
