package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
)

var rollbackCheck = check{
	name:    "rollback",
	claim:   "A first deploy that fails late rolls back and leaves nothing, and the next one of that name works.",
	creates: "a product stack that fails, and then one with its table",
	minutes: 25,
	cents:   5,
	run:     checkRollback,
}

func checkRollback(ctx context.Context, s *session) error {
	code, err := s.createCodeBucket(ctx, s.config.Region)
	if err != nil {
		return err
	}
	// The mapping is created after the catalog has written to the bucket, so its failure is the hardest to undo.
	missingStream := arn.ARN{
		Partition: s.partition,
		Service:   "dynamodb",
		Region:    s.config.Region,
		AccountID: s.account,
		Resource:  "table/" + s.name + "-missing/stream/2026-01-01T00:00:00.000",
	}
	st := s.newStack(s.config.Region, "")
	err = s.deployAs(ctx, st, code, "StreamArn="+missingStream.String(),
		"PartitionKey="+partitionKey, "TtlAttribute="+ttlAttribute, "Deletes=ttl")
	if err == nil {
		return errors.New("the deploy with a stream that does not exist succeeded, so nothing rolled back")
	}
	failure, ok := errors.AsType[resourceFailure](err)
	if !ok || failure.logicalID != "ArchiverMapping" {
		return fmt.Errorf("the deploy failed before it came to the mapping: %w", err)
	}
	saw("%v", failure)
	if err := checkRolledBack(ctx, st); err != nil {
		return err
	}

	// This is what docs/guides/deploying.md advises.
	if err := s.removeStack(ctx, st); err != nil {
		return err
	}
	err = s.deployAs(ctx, st, code)
	if failure, ok := errors.AsType[resourceFailure](err); ok {
		return contradictionf("in the second deploy, %v", failure)
	}
	if err == nil {
		saw("the second deploy is complete")
	}
	return err
}

func checkRolledBack(ctx context.Context, st *stack) error {
	state, err := st.awaitStack(ctx)
	if err != nil {
		return err
	}
	resources, err := st.resources(ctx, st.name)
	if err != nil {
		return err
	}
	var kept []string
	for _, r := range resources {
		kept = append(kept, *r.LogicalResourceId)
	}
	saw("the stack is in %s, with %d resources left", state.StackStatus, len(kept))
	if state.StackStatus != types.StackStatusRollbackComplete || len(kept) > 0 {
		return contradictionf("the rollback ended in %s, and kept [%s]", state.StackStatus, strings.Join(kept, ", "))
	}
	return nil
}
