package check

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	cfntypes "github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"ttlarchive/internal/aws/denial"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/catalog"
)

const (
	tablesAtOnce = 8
	// tablesPerSecond stays below DynamoDB's quota of 10 calls to DescribeTimeToLive a second.
	tablesPerSecond = 8
)

// All checks every table of the Region that has TTL on or a stack, and the tables in other
// accounts that a stack here archives. It reads no item. A look-up that fails for one table
// is a problem of that table, and only a list that cannot be read is an error.
func (c Checker) All(ctx context.Context, open Opener) (Overview, error) {
	c.SampleSize = 0
	stacksOf, err := c.listStacks(ctx)
	if err != nil {
		return nil, denial.Wrap(err, "list the stacks in "+c.AWS.Region, "cloudformation:ListStacks and DescribeStacks")
	}
	tables, err := c.listTables(ctx)
	if err != nil {
		return nil, denial.Wrap(err, "list the tables in "+c.AWS.Region, "dynamodb:ListTables")
	}
	tables = slices.AppendSeq(tables, maps.Keys(stacksOf))
	slices.Sort(tables)
	tables = slices.Compact(tables)

	overview := make(Overview, len(tables))
	pace := rate.NewLimiter(tablesPerSecond, 1)
	var group errgroup.Group
	group.SetLimit(tablesAtOnce)
	for i, table := range tables {
		group.Go(func() error {
			if err := pace.Wait(ctx); err != nil {
				return err
			}
			if stacks := stacksOf[table]; len(stacks) > 0 {
				overview[i] = c.checkArchived(ctx, table, stacks, open)
			} else {
				overview[i] = c.checkUnarchived(ctx, table)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(overview, func(h *Health) bool { return h == nil }), nil
}

func (c Checker) listTables(ctx context.Context) (names []string, _ error) {
	pages := dynamodb.NewListTablesPaginator(dynamodb.NewFromConfig(c.AWS), &dynamodb.ListTablesInput{})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		names = append(names, page.TableNames...)
	}
	return names, nil
}

// listStacks returns the archivers' stacks by their table's name, or its ARN if it is in another account.
// It knows them by their outputs, which every release has had, whatever deployed it.
func (c Checker) listStacks(ctx context.Context) (map[string][]cfntypes.Stack, error) {
	stacksOf := map[string][]cfntypes.Stack{}
	client := cloudformation.NewFromConfig(c.AWS)
	pages := cloudformation.NewDescribeStacksPaginator(client, &cloudformation.DescribeStacksInput{})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, described := range page.Stacks {
			outputs := catalog.Outputs(described)
			if lackingOutput(outputs) != "" {
				continue
			}
			table := livetable.OfStream(outputs["TableName"], outputs["StreamArn"]).
				From(livetable.AccountOf(aws.ToString(described.StackId))).String()
			stacksOf[table] = append(stacksOf[table], described)
		}
	}
	return stacksOf, nil
}

// checkArchived wants every stack sound, since Only and Skip may share a table's items out among them.
func (c Checker) checkArchived(ctx context.Context, table string, stacks []cfntypes.Stack, open Opener) *Health {
	slices.SortFunc(stacks, func(a, b cfntypes.Stack) int { return strings.Compare(*a.StackName, *b.StackName) })
	c.table = livetable.ParseRef(table)
	health := newHealth(table)
	for _, listed := range stacks {
		r := &Report{}
		if stack, err := OpenStack(ctx, listed, open); err != nil {
			r.add("settings", Finding, "not checked: %v", err)
			r.conclude()
		} else {
			r = c.Stack(ctx, stack)
		}
		health.add(listed.StackName, r)
	}
	return health
}

// checkUnarchived returns nil for a table whose items do not expire.
func (c Checker) checkUnarchived(ctx context.Context, table string) *Health {
	r := &Report{}
	input := &dynamodb.DescribeTimeToLiveInput{TableName: &table}
	reply, err := dynamodb.NewFromConfig(c.AWS).DescribeTimeToLive(ctx, input)
	_, deleted := errors.AsType[*types.ResourceNotFoundException](err)
	switch {
	case deleted:
		return nil
	case err != nil:
		r.lookUpFailed("ttl", Finding, "dynamodb:DescribeTimeToLive", err)
	case reply.TimeToLiveDescription == nil ||
		reply.TimeToLiveDescription.TimeToLiveStatus == types.TimeToLiveStatusDisabled:
		return nil
	default: // while TTL is being switched off, items still expire
		r.add("stack", Finding, "no stack in this account and Region archives it, so what expires is lost: "+
			"run ttlarchive check%s%s", flagWithValue("--table", table), c.regionFlag())
	}
	r.conclude()
	health := newHealth(table)
	health.add(nil, r)
	return health
}
