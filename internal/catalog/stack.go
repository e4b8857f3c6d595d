package catalog

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/smithy-go"
)

// StackDescriber is the part of *cloudformation.Client that tells a stack's status.
type StackDescriber interface {
	DescribeStacks(
		context.Context, *cloudformation.DescribeStacksInput, ...func(*cloudformation.Options),
	) (*cloudformation.DescribeStacksOutput, error)
}

// errArchiveInUse means that archive.json names another stack, which is not known to be deleted.
var errArchiveInUse = errors.New("the archive belongs to another stack")

// checkOwner returns errArchiveInUse unless stack may take over the archive from
// owner, the stack that archive.json names.
func (r *Resource) checkOwner(ctx context.Context, manifestURL, owner string, stack arn.ARN) error {
	// An id ends in /name/uuid, and no two live stacks of one account and Region share a name.
	if owner == "" || path.Dir(owner) == path.Dir(stack.String()) {
		return nil
	}
	status, err := r.stackStatus(ctx, owner, stack)
	if err != nil {
		// Removing the whole file would lose the salt and the types of old columns.
		return fmt.Errorf("%w: %s names %s, which may still exist (%w): choose another bucket or prefix; "+
			`or, if that stack is deleted, remove the line "stack" from that file and deploy again`,
			errArchiveInUse, manifestURL, owner, err)
	}
	if status != types.StackStatusDeleteComplete {
		return fmt.Errorf("%w: %s names %s, which exists (%s): choose another bucket or prefix, "+
			`or delete that stack first; if it has moved to another archive, remove the line "stack" from that file`,
			errArchiveInUse, manifestURL, owner, status)
	}
	return nil
}

// stackStatus returns the status of the stack with this id, looked up from the caller's account and Region.
func (r *Resource) stackStatus(ctx context.Context, id string, caller arn.ARN) (types.StackStatus, error) {
	stack, err := arn.Parse(id)
	if err != nil {
		return "", fmt.Errorf("read the stack's id: %w", err)
	}
	// CloudFormation would wrongly report a stack in another account or Region as not existing.
	if stack.Partition != caller.Partition || stack.AccountID != caller.AccountID || stack.Region != caller.Region {
		return "", errors.New("it is in another account or Region")
	}
	return statusOf(ctx, r.Stacks, id)
}

// DeploySettled reports whether a stack can no longer roll back to what it ran before.
func DeploySettled(ctx context.Context, stacks StackDescriber, id string) (bool, error) {
	status, err := statusOf(ctx, stacks, id)
	// A deploy that failed with rollback disabled can still be rolled back by hand.
	return err == nil && strings.HasSuffix(string(status), "_COMPLETE"), err
}

func statusOf(ctx context.Context, stacks StackDescriber, id string) (types.StackStatus, error) {
	stack, err := describeStack(ctx, stacks, id)
	return stack.StackStatus, err
}

func describeStack(ctx context.Context, stacks StackDescriber, id string) (types.Stack, error) {
	reply, err := stacks.DescribeStacks(ctx, &cloudformation.DescribeStacksInput{StackName: &id})
	if IsUnknownStack(err) { // CloudFormation forgets a deleted stack after 90 days.
		return types.Stack{StackStatus: types.StackStatusDeleteComplete}, nil
	}
	if err != nil {
		return types.Stack{}, err
	}
	if len(reply.Stacks) != 1 {
		return types.Stack{}, fmt.Errorf("DescribeStacks returned %d stacks", len(reply.Stacks))
	}
	return reply.Stacks[0], nil
}

// nameOf returns the name in a stack's id, which ends in /name/uuid.
func nameOf(stack arn.ARN) string { return path.Base(path.Dir(stack.Resource)) }

// IsUnknownStack reads the error's message, because CloudFormation has no code for a stack that does not exist.
func IsUnknownStack(err error) bool {
	refusal, ok := errors.AsType[smithy.APIError](err)
	return ok && refusal.ErrorCode() == "ValidationError" && strings.Contains(refusal.ErrorMessage(), "does not exist")
}

// isUndoingUpdate reports whether the stack is known to be rolling an update back.
func (r *Resource) isUndoingUpdate(ctx context.Context, stack arn.ARN) bool {
	status, err := r.stackStatus(ctx, stack.String(), stack)
	return err == nil && status == types.StackStatusUpdateRollbackInProgress
}

// isUndoingCreation reports whether the stack's first deploy is rolling back. A nested stack is then simply
// deleted, while its root rolls back its own creation, or cleans up after the update that added the stack.
func (r *Resource) isUndoingCreation(ctx context.Context, id arn.ARN) (bool, error) {
	stack, err := describeStack(ctx, r.Stacks, id.String())
	if stack.RootId == nil || stack.StackStatus != types.StackStatusDeleteInProgress {
		return stack.StackStatus == types.StackStatusRollbackInProgress, err
	}
	root, err := statusOf(ctx, r.Stacks, *stack.RootId)
	return root == types.StackStatusRollbackInProgress ||
		root == types.StackStatusUpdateRollbackCompleteCleanupInProgress, err
}

// Outputs returns the outputs of described stacks, by name.
func Outputs(stacks ...types.Stack) map[string]string {
	outputs := map[string]string{}
	for _, stack := range stacks {
		for _, output := range stack.Outputs {
			outputs[aws.ToString(output.OutputKey)] = aws.ToString(output.OutputValue)
		}
	}
	return outputs
}

// NoOutput is the error for a stack that lacks an output of the template.
func NoOutput(stack, output string) error {
	return fmt.Errorf("the stack %q has no output %s: "+
		"wait for its deploy to end, or check that it is an archiver's stack", stack, output)
}
