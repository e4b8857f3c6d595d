package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/smithy-go"
)

// cleanUp removes the session's stacks. The last goes first, since it may use the others.
func (s *session) cleanUp(ctx context.Context) {
	if len(s.stacks) > 0 {
		say("  removing what the check created, which takes some minutes and cannot be interrupted")
	}
	for _, st := range slices.Backward(s.stacks) {
		if err := s.removeStack(ctx, st); err != nil {
			s.noteLeft(st, "the stack "+st.name+", and any table or bucket that it lists,", err)
		}
	}
}

func (s *session) noteLeft(st *stack, what string, cause error) {
	s.left = append(s.left, fmt.Sprintf("%s in %s: %v", what, st.region, cause))
}

// removeStack deletes a stack, and the tables and buckets that it retains.
func (s *session) removeStack(ctx context.Context, st *stack) error {
	state, err := st.describe(ctx, st.name)
	if isMissing(err) {
		return nil
	}
	if err != nil {
		return err
	}
	id := *state.StackId
	first := st.deleteStack(ctx, id)
	if first != nil && !errors.Is(first, errDeleteFailed) {
		return first
	}
	if err := s.removeRetained(ctx, st, id); err != nil {
		return err
	}
	if first != nil {
		// A bucket that was not empty may have been in the way.
		return st.deleteStack(ctx, id)
	}
	return nil
}

var errDeleteFailed = errors.New("CloudFormation could not delete it")

func (st *stack) deleteStack(ctx context.Context, id string) error {
	if _, err := st.cloudFormation().DeleteStack(ctx, &cloudformation.DeleteStackInput{StackName: &id}); err != nil {
		return err
	}
	return waitFor(ctx, "the deletion of "+st.name, stackLimit, func() (bool, error) {
		state, err := st.describe(ctx, id)
		if state.StackStatus == types.StackStatusDeleteFailed {
			return false, fmt.Errorf("%w: %s", errDeleteFailed, aws.ToString(state.StackStatusReason))
		}
		return state.StackStatus == types.StackStatusDeleteComplete, err
	})
}

// removeRetained deletes only what the stack lists as its own.
func (s *session) removeRetained(ctx context.Context, st *stack, id string) error {
	resources, err := st.resources(ctx, id)
	if err != nil {
		return err
	}
	for _, r := range resources {
		name := *r.PhysicalResourceId
		var err error
		switch *r.ResourceType {
		case "AWS::S3::Bucket":
			err = st.deleteBucket(ctx, name)
		case "AWS::DynamoDB::Table":
			err = st.deleteTable(ctx, name)
		case "AWS::S3::BucketPolicy": // It goes with its bucket.
		default:
			if r.ResourceStatus == types.ResourceStatusDeleteSkipped {
				err = errors.New("the stack retains it")
			}
		}
		if err != nil && !isMissing(err) {
			s.noteLeft(st, "the "+*r.ResourceType+" "+name, err)
		}
	}
	return nil
}

func (st *stack) deleteTable(ctx context.Context, name string) error {
	client := dynamodb.NewFromConfig(st.config)
	if _, err := client.DeleteTable(ctx, &dynamodb.DeleteTableInput{TableName: &name}); err != nil {
		return err
	}
	return waitFor(ctx, "the deletion of "+name, 10*time.Minute, func() (bool, error) {
		_, err := client.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &name})
		if isMissing(err) {
			return true, nil
		}
		return false, err
	})
}

// isMissing reports whether err says that a stack, a table or a bucket does not exist.
func isMissing(err error) bool {
	refusal, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return false
	}
	switch refusal.ErrorCode() {
	case "NoSuchBucket", "ResourceNotFoundException":
		return true
	case "ValidationError":
		return strings.Contains(refusal.ErrorMessage(), "does not exist")
	default:
		return false
	}
}
