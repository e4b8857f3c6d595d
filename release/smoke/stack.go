package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
)

// fixtures has the templates of what the checks need beside the product. Everything is created through a stack, so
// that CloudFormation's own list says what is ours to remove.
//
//go:embed fixtures/*.yaml
var fixtures embed.FS

// stackLimit bounds the creation or the deletion of a stack.
const stackLimit = 45 * time.Minute

type stack struct {
	name, region string
	config       aws.Config
	outputs      map[string]string
}

// newStack names a stack, and notes it for the clean-up before anything can create it.
func (s *session) newStack(region, suffix string) *stack {
	st := &stack{name: s.name + suffix, region: region, config: s.config.Copy()}
	st.config.Region = region
	s.stacks = append(s.stacks, st)
	return st
}

// createFixture creates a stack from a template in fixtures/.
func (s *session) createFixture(
	ctx context.Context, region, fixture string, parameters ...types.Parameter,
) (*stack, error) {
	body, err := fixtures.ReadFile("fixtures/" + fixture + ".yaml")
	if err != nil {
		return nil, err
	}
	st := s.newStack(region, "-"+fixture)
	// If Ctrl-C cut this request short, the stack could appear after the clean-up has looked for it.
	_, err = st.cloudFormation().CreateStack(context.WithoutCancel(ctx), &cloudformation.CreateStackInput{
		StackName:    &st.name,
		TemplateBody: new(string(body)),
		Parameters:   parameters,
		Capabilities: []types.Capability{types.CapabilityCapabilityIam},
	})
	if err != nil {
		return nil, err
	}
	return st, st.awaitCreation(ctx)
}

// deploy deploys the product, with parameters of the form Name=value.
func (s *session) deploy(ctx context.Context, region string, parameters ...string) (*stack, error) {
	code, err := s.createCodeBucket(ctx, region)
	if err != nil {
		return nil, err
	}
	st := s.newStack(region, "")
	return st, s.deployAs(ctx, st, code, parameters...)
}

// build builds the functions, once for all the stacks.
func (r *runner) build(ctx context.Context) error {
	say("\n== Building the functions")
	// The user's samconfig.toml may name a real table or bucket, so SAM gets an empty one.
	if err := os.WriteFile(r.samConfig(), []byte("version = 0.1\n"), 0o600); err != nil {
		return err
	}
	_, err := execute(ctx, nil, "sam", "build", "--config-file", r.samConfig(), "--template-file", r.template,
		"--build-dir", filepath.Join(r.dir, "build"))
	return err
}

func (r *runner) samConfig() string { return filepath.Join(r.dir, "samconfig.toml") }

// createCodeBucket returns a bucket for the functions' code. The one that SAM would make outlives the stack.
func (s *session) createCodeBucket(ctx context.Context, region string) (string, error) {
	code, err := s.createFixture(ctx, region, "code")
	if err != nil {
		return "", err
	}
	return code.outputs["Bucket"], nil
}

// deployAs deploys the product as st. It stops the maintainer, which would merge or replay what a check looks at.
func (s *session) deployAs(ctx context.Context, st *stack, codeBucket string, parameters ...string) error {
	say("  deploying the stack %s in %s", st.name, st.region)
	args := []string{
		"deploy", "--config-file", s.samConfig(), "--template-file", filepath.Join(s.dir, "build", "template.yaml"),
		"--stack-name", st.name, "--region", st.region, "--s3-bucket", codeBucket,
		"--capabilities", "CAPABILITY_IAM", "--no-confirm-changeset",
	}
	if len(parameters) > 0 {
		args = append(args, "--parameter-overrides")
		args = append(args, parameters...)
	}
	if _, err := execute(ctx, nil, "sam", args...); err != nil {
		return errors.Join(err, st.firstFailure(ctx))
	}
	if err := st.awaitCreation(ctx); err != nil {
		return err
	}
	return st.throttle(ctx, "MaintainerFunction")
}

// awaitCreation waits until the stack is complete, and reads its outputs.
func (st *stack) awaitCreation(ctx context.Context) error {
	state, err := st.awaitStack(ctx)
	if err != nil {
		return err
	}
	if state.StackStatus != types.StackStatusCreateComplete {
		return errors.Join(fmt.Errorf("the stack %s is in %s", st.name, state.StackStatus), st.firstFailure(ctx))
	}
	st.outputs = map[string]string{}
	for _, output := range state.Outputs {
		st.outputs[*output.OutputKey] = *output.OutputValue
	}
	return nil
}

// awaitStack waits until CloudFormation has stopped working on a stack.
func (st *stack) awaitStack(ctx context.Context) (state types.Stack, err error) {
	err = waitFor(ctx, "the stack "+st.name, stackLimit, func() (bool, error) {
		state, err = st.describe(ctx, st.name)
		return err == nil && !strings.HasSuffix(string(state.StackStatus), "_IN_PROGRESS"), err
	})
	return state, err
}

func (st *stack) cloudFormation() *cloudformation.Client {
	return cloudformation.NewFromConfig(st.config)
}

// describe finds a deleted stack only by its id.
func (st *stack) describe(ctx context.Context, nameOrID string) (types.Stack, error) {
	reply, err := st.cloudFormation().DescribeStacks(ctx, &cloudformation.DescribeStacksInput{StackName: &nameOrID})
	if err != nil {
		return types.Stack{}, err
	}
	return reply.Stacks[0], nil
}

// resources lists what the stack has created and not deleted.
func (st *stack) resources(ctx context.Context, nameOrID string) ([]types.StackResourceSummary, error) {
	var resources []types.StackResourceSummary
	pages := cloudformation.NewListStackResourcesPaginator(st.cloudFormation(),
		&cloudformation.ListStackResourcesInput{StackName: &nameOrID})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, r := range page.StackResourceSummaries {
			if aws.ToString(r.PhysicalResourceId) != "" && r.ResourceStatus != types.ResourceStatusDeleteComplete {
				resources = append(resources, r)
			}
		}
	}
	return resources, nil
}

// A resourceFailure is a resource that CloudFormation could not create.
type resourceFailure struct{ logicalID, reason string }

func (f resourceFailure) Error() string { return f.logicalID + " could not be created: " + f.reason }

// firstFailure returns the stack's earliest resourceFailure. It returns nil if there is none, or none can be read.
func (st *stack) firstFailure(ctx context.Context) error {
	var first error
	pages := cloudformation.NewDescribeStackEventsPaginator(st.cloudFormation(),
		&cloudformation.DescribeStackEventsInput{StackName: &st.name})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			break
		}
		for _, event := range page.StackEvents { // The newest comes first.
			if event.ResourceStatus == types.ResourceStatusCreateFailed {
				first = resourceFailure{aws.ToString(event.LogicalResourceId), aws.ToString(event.ResourceStatusReason)}
			}
		}
	}
	return first
}

// throttle keeps one of the stack's functions from running.
func (st *stack) throttle(ctx context.Context, logicalID string) error {
	resources, err := st.resources(ctx, st.name)
	if err != nil {
		return err
	}
	for _, r := range resources {
		if *r.LogicalResourceId == logicalID {
			_, err := lambda.NewFromConfig(st.config).PutFunctionConcurrency(ctx, &lambda.PutFunctionConcurrencyInput{
				FunctionName:                 r.PhysicalResourceId,
				ReservedConcurrentExecutions: new(int32(0)),
			})
			return err
		}
	}
	return fmt.Errorf("the stack %s has no %s", st.name, logicalID)
}

// errArchiver is wrapped if the function ran and failed.
var errArchiver = errors.New("the archiver failed")

// invokeArchiver hands the archiver an event, as the mapping would.
func (st *stack) invokeArchiver(ctx context.Context, event []byte) error {
	reply, err := lambda.NewFromConfig(st.config).Invoke(ctx, &lambda.InvokeInput{
		FunctionName: new(st.outputs["ArchiverFunctionName"]),
		Payload:      event,
	})
	if err != nil {
		return err
	}
	if reply.FunctionError != nil {
		return fmt.Errorf("%w: %s", errArchiver, reply.Payload)
	}
	return nil
}
