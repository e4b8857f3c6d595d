package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
)

var globalTableCheck = check{
	name:  "global-table",
	claim: "With Deletes=inferred, a stack in either Region of a global table archives each expired item once.",
	creates: "a global table, and a product stack in each of its two Regions. " +
		"DynamoDB may add a service-linked role, which stays",
	minutes:         45,
	cents:           10,
	centsPerTTLHour: 4,
	twoRegions:      true,
	run:             checkGlobalTable,
}

func checkGlobalTable(ctx context.Context, s *session) error {
	source, err := s.createFixture(ctx, s.config.Region, "global",
		types.Parameter{ParameterKey: new("SecondRegion"), ParameterValue: &s.secondRegion})
	if err != nil {
		return err
	}
	var stacks []*stack
	var replicas []table
	for _, region := range []string{s.config.Region, s.secondRegion} {
		st, err := deployOnReplica(ctx, s, source.outputs["TableName"], region)
		if err != nil {
			return err
		}
		stacks = append(stacks, st)
		replicas = append(replicas, st.table())
	}

	// Which Region deletes an item may depend on where it was written.
	var keys []string
	for i, replica := range replicas {
		written := makeKeys(stacks[i].region, 25)
		if err := replica.put(ctx, expirySoon(), written...); err != nil {
			return err
		}
		keys = append(keys, written...)
	}
	if err := s.awaitTTL(ctx, replicas...); err != nil {
		return err
	}

	marks := map[string]int{} // In how many Regions the deletion of a key is marked as TTL's.
	var findings []error
	for _, st := range stacks {
		rows, err := s.awaitRows(ctx, st, len(keys))
		if err != nil {
			return err
		}
		marked := 0
		for _, r := range rows {
			if r.Reason == "ttl" {
				marked++
				marks[r.PK]++
			}
		}
		saw("in %s, %d deletions are marked as TTL's, and %d are inferred", st.region, marked, len(rows)-marked)
		findings = append(findings, eachOnce("the archive in "+st.region, rows, keys))
	}
	var items [3]int // By their number of marks.
	for _, key := range keys {
		items[min(marks[key], 2)]++
	}
	saw("%d items are marked in one Region, %d in both, and %d in neither", items[1], items[2], items[0])
	return errors.Join(findings...)
}

func deployOnReplica(ctx context.Context, s *session, tableName, region string) (*stack, error) {
	client := dynamodb.NewFromConfig(s.config, func(o *dynamodb.Options) { o.Region = region })
	reply, err := client.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &tableName})
	if err != nil {
		return nil, err
	}
	if reply.Table.LatestStreamArn == nil {
		return nil, fmt.Errorf("the replica in %s has no stream", region)
	}
	return s.deploy(ctx, region, "StreamArn="+*reply.Table.LatestStreamArn,
		"PartitionKey="+partitionKey, "TtlAttribute="+ttlAttribute, "Deletes=inferred")
}
