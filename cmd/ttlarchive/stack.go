package main

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/aws-sdk-go-v2/service/glue"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/check"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// describeStack returns the stack that --stack names.
func (t *target) describeStack(ctx context.Context) (types.Stack, error) {
	stack := t.stack.Value.String()
	if stack == "" {
		return types.Stack{}, usagef("--stack is empty: give the name that sam deploy was given")
	}
	config, err := t.awsConfig(ctx)
	if err != nil {
		return types.Stack{}, err
	}
	input := &cloudformation.DescribeStacksInput{StackName: &stack}
	reply, err := cloudformation.NewFromConfig(config).DescribeStacks(ctx, input)
	if catalog.IsUnknownStack(err) || err == nil && len(reply.Stacks) == 0 {
		return types.Stack{}, fmt.Errorf("there is no stack %q in %s: "+
			"check its name, or pass its --region or --profile", stack, config.Region)
	}
	if err != nil {
		return types.Stack{}, fmt.Errorf("read the stack %q in %s (--region names another Region): %w",
			stack, config.Region, err)
	}
	return reply.Stacks[0], nil
}

// openStack finds the parts of the stack that --stack names.
func (t *target) openStack(ctx context.Context) (check.Stack, error) {
	described, err := t.describeStack(ctx)
	if err != nil {
		return check.Stack{}, err
	}
	return check.OpenStack(ctx, described, t.openStore)
}

// stackOutput returns an output of the stack that --stack names.
func (t *target) stackOutput(ctx context.Context, name string) (string, error) {
	if t.outputs == nil {
		described, err := t.describeStack(ctx)
		if err != nil {
			return "", err
		}
		t.outputs = catalog.Outputs(described)
	}
	if t.outputs[name] == "" {
		return "", catalog.NoOutput(t.stack.Value.String(), name)
	}
	return t.outputs[name], nil
}

// catalogOf returns a client for the Glue table that shows the archive, or nil
// if none does. A copy of a stack's archive in a directory has none.
func (t *target) catalogOf(ctx context.Context, archive store.Store, m *archive.Manifest) (catalog.Glue, error) {
	if m.Database == "" || m.FirstDay == nil || !store.InS3(archive) {
		return nil, nil
	}
	config, err := t.awsConfig(ctx)
	return glue.NewFromConfig(config), err
}

// widenCatalog lets Athena see rows from outside the range that it projects.
// The rows are safe either way, so a failure is only a warning.
func (a *app) widenCatalog(ctx context.Context, opened *archive.Archive, m *archive.Manifest) {
	client, err := a.catalogOf(ctx, opened.Store(), m)
	if client != nil && err == nil {
		err = a.showStoredDays(ctx, client, opened, m)
	}
	if err != nil {
		a.Warnf("Athena may not show the days back to %v, or past tomorrow, until the stack's maintainer next runs: %v",
			m.FirstDay, err)
	}
}

func (a *app) showStoredDays(
	ctx context.Context, client catalog.Glue, opened *archive.Archive, m *archive.Manifest,
) error {
	ahead, err := opened.List(ctx, format.Days{From: new(format.Today(time.Now()))})
	if err != nil {
		return err
	}
	widened, err := catalog.ShowDays(ctx, client, m, opened.Store().URL(""), ahead.Days)
	if widened {
		a.Sayf("Athena now shows the days from %v on", m.FirstDay)
	}
	return err
}
