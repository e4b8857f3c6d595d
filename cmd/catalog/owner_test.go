package main

import (
	"context"
	"encoding/base64"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/smithy-go"

	"ttlarchive/internal/format"
)

// fakeStacks is CloudFormation. It knows only the stacks that have a status.
type fakeStacks struct {
	statuses map[string]types.StackStatus
	root     *string // of every other stack
	err      error
}

func (s *fakeStacks) DescribeStacks(
	_ context.Context, input *cloudformation.DescribeStacksInput, _ ...func(*cloudformation.Options),
) (*cloudformation.DescribeStacksOutput, error) {
	if s.err != nil {
		return nil, s.err
	}
	id := *input.StackName
	status, known := s.statuses[id]
	if !known {
		return nil, &smithy.GenericAPIError{Code: "ValidationError", Message: "Stack with id " + id + " does not exist"}
	}
	stack := types.Stack{StackStatus: status}
	if s.root != nil && *s.root != id {
		stack.RootId = s.root
	}
	return &cloudformation.DescribeStacksOutput{Stacks: []types.Stack{stack}}, nil
}

func TestASecondStackIsRefusedUntilTheFirstIsDeleted(t *testing.T) {
	second := changes{"Database": "second", "RetentionDays": "1"}
	for _, status := range []types.StackStatus{
		"CREATE_IN_PROGRESS", "UPDATE_COMPLETE", "ROLLBACK_COMPLETE", "DELETE_IN_PROGRESS", "DELETE_FAILED",
	} {
		f := newFixture(t)
		f.expect(create, nil)
		first := f.stack
		before := f.state()
		f.stacks.statuses[first] = status

		f.stack = stackARN + "two/1"
		f.expect(create, second, first, string(status), "delete that stack first")
		f.expect(update, second, first)
		f.stacks.statuses[f.stack] = types.StackStatusRollbackInProgress
		f.expect(remove, second)
		if after := f.state(); after != before || f.glue.Table("second", "deletions_raw") != nil {
			t.Errorf("%s: the second stack has a table, or the state went from\n%s\nto\n%s", status, before, after)
		}

		f.stacks.statuses[first] = types.StackStatusDeleteComplete
		f.stack = stackARN + "two/2"
		f.expect(create, second)
		if owner := f.manifest().Stack; owner != f.stack {
			t.Errorf("%s: the archive belongs to %s", status, owner)
		}
	}
}

func TestInDoubtASecondStackIsRefusedUntilTheOwnerIsRemoved(t *testing.T) {
	const first = stackARN + "one/1"
	for cause, c := range map[string]struct {
		owner string
		err   error
	}{
		"AccessDenied":    {first, &smithy.GenericAPIError{Code: "AccessDenied"}},
		"Throttling":      {first, &smithy.GenericAPIError{Code: "Throttling"}},
		"ValidationError": {first, &smithy.GenericAPIError{Code: "ValidationError", Message: "bad input"}},
		"another account": {strings.Replace(first, "123456789012", "210987654321", 1), nil},
		"or Region":       {strings.Replace(first, "us-east-1", "eu-west-1", 1), nil},
	} {
		f := newFixture(t)
		f.grantDelay = 0
		f.stack = c.owner
		f.expect(create, nil)
		salt := f.manifest().Salt
		f.stack = stackARN + "two/1"
		f.stacks.err = c.err
		f.expect(create, nil, cause, `remove the line "stack"`)

		content, version, err := f.archive.Get(t.Context(), format.ManifestKey)
		f.check(err)
		edited := regexp.MustCompile(`(?m)^ *"stack":.*\n`).ReplaceAll(content, nil)
		f.check(f.archive.Swap(t.Context(), format.ManifestKey, edited, version))
		f.expect(create, changes{"Database": "second"})
		if m := f.manifest(); m.Stack != f.stack || m.Salt != salt {
			t.Errorf("%s: archive.json is %+v", cause, m)
		}
	}
}

// An earlier version let a second stack take the archive of a live one.
func TestAStackThatLostItsArchiveCanStillRollBack(t *testing.T) {
	f := newFixture(t)
	f.expect(create, nil)
	f.stacks.statuses[f.stack] = types.StackStatusCreateComplete
	before := f.state()

	f.stack = stackARN + "earlier/1"
	f.stacks.statuses[f.stack] = types.StackStatusUpdateInProgress
	f.expect(update, changes{"Database": "earlier", "Deletes": "all"}, "another stack")
	f.stacks.statuses[f.stack] = types.StackStatusUpdateRollbackInProgress
	f.expect(update, changes{"Database": "earlier"})
	if after := f.state(); after != before {
		t.Errorf("the state went from\n%s\nto\n%s", before, after)
	}
}

func TestTheViewIsOwnedByTheAccount(t *testing.T) {
	f := newFixture(t)
	f.expect(create, nil)
	words := strings.Fields(*f.glue.Table("db", "deletions").ViewOriginalText) // /* Presto View: base64 */
	definition, err := base64.StdEncoding.DecodeString(words[3])
	f.check(err)
	if !strings.Contains(string(definition), `"owner":"123456789012","runAsInvoker":false`) {
		t.Errorf("the view is %s", definition)
	}
}
