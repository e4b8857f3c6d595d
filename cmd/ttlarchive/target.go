package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/catalog/iceberg"
	"ttlarchive/internal/store"
)

// target is what a verb works on, by the flags that all verbs have.
type target struct {
	archive, stack *pflag.Flag
	region         string
	profile        *pflag.Flag

	aws     *aws.Config
	outputs map[string]string      // of the stack
	stores  map[string]store.Store // by URL: those that a test has opened already
}

func (t *target) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.String("archive", "", "the archive's `URL`: a directory or s3://bucket[/prefix] (default $TTL_ARCHIVE)")
	flags.String("stack", "", "work on the archive of the deployed stack with this `name`")
	t.archive, t.stack = flags.Lookup("archive"), flags.Lookup("stack")
	flags.StringVar(&t.region, "region", "", "the AWS `Region` (default $AWS_REGION, or the profile's)")
	// The flag of the same name that generate has takes the place of this one.
	flags.String("profile", "", "the `name` of the AWS profile to use (default $AWS_PROFILE)")
	t.profile = flags.Lookup("profile")
}

// awsConfig is loaded on first use, so that a directory needs no AWS set-up.
func (t *target) awsConfig(ctx context.Context) (aws.Config, error) {
	if t.aws != nil {
		return *t.aws, nil
	}
	profile := t.profile.Value.String()
	if t.profile.Changed && profile == "" { // an unset shell variable must not mean another account
		return aws.Config{}, usagef("--profile is empty: name an AWS profile, or leave the flag out")
	}
	loaded, err := config.LoadDefaultConfig(ctx, config.WithRegion(t.region), config.WithSharedConfigProfile(profile))
	if _, unknown := errors.AsType[config.SharedConfigProfileNotExistError](err); unknown && t.profile.Changed {
		return loaded, usagef("--profile: there is no AWS profile %q: aws configure list-profiles names them", profile)
	}
	if err != nil {
		return loaded, fmt.Errorf("load the AWS configuration: %w", err)
	}
	if loaded.Region == "" {
		return loaded, usagef("no AWS Region is set: pass --region, or set AWS_REGION")
	}
	t.aws = &loaded
	return loaded, nil
}

// openStore opens a directory or a place in S3.
func (t *target) openStore(ctx context.Context, url string) (store.Store, error) {
	if opened, found := t.stores[url]; found {
		return opened, nil
	}
	return store.Open(url, func() (*s3.Client, error) {
		loaded, err := t.awsConfig(ctx)
		return store.NewS3Client(loaded), err
	})
}

// archiveStore returns the place that the flags name for the archive.
func (t *target) archiveStore(ctx context.Context) (store.Store, error) {
	url := os.Getenv("TTL_ARCHIVE")
	switch {
	case t.archive.Changed && t.stack.Changed:
		return nil, usagef("give --archive or --stack, not both")
	case t.archive.Changed: // even if empty: an unset shell variable must not mean another archive
		url = t.archive.Value.String()
	case t.stack.Changed:
		var err error
		url, err = t.stackOutput(ctx, "ArchiveUrl")
		if err != nil {
			return nil, err
		}
	}
	if url == "" {
		return nil, usagef("no archive is named: pass --archive or --stack, or set TTL_ARCHIVE")
	}
	return t.openStore(ctx, url)
}

// openArchive opens the archive, which need not exist yet.
func (t *target) openArchive(ctx context.Context) (*archive.Archive, error) {
	stored, err := t.archiveStore(ctx)
	if err != nil {
		return nil, err
	}
	return archive.Open(ctx, stored, iceberg.With(t.icebergCatalog))
}

// openExisting opens an archive that must exist.
func (t *target) openExisting(ctx context.Context) (*archive.Archive, error) {
	opened, err := t.openArchive(ctx)
	if err != nil {
		return nil, err
	}
	return opened, opened.MustExist(ctx)
}
