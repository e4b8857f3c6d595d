package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"ttlarchive/internal/catalog"
)

// timing divides the function's time between the work and the reply.
type timing struct {
	reserve time.Duration // kept back for the reply
	attempt time.Duration // for one attempt at the reply
	pause   time.Duration // between attempts
}

var lambdaTiming = timing{reserve: 30 * time.Second, attempt: 8 * time.Second, pause: 2 * time.Second}

type handler struct {
	connect func(context.Context) (*catalog.Resource, error)
	log     *slog.Logger
	timing  timing
	local   bool // under sam local invoke, where the credentials are real
}

// handle fails on AWS only if the reply could not be sent, so that Lambda tries again.
func (h *handler) handle(ctx context.Context, event cfn.Event) error {
	if h.local {
		return errors.New("under sam local this function does nothing, since it would change a real archive and " +
			"Glue database: to try settings, invoke ArchiverFunction or run ttlarchive ingest on a directory")
	}
	log := h.logOf(event)
	response := cfn.NewResponse(&event)
	response.Status = cfn.StatusSuccess
	// A new id would make CloudFormation delete the "old" resource, which is this one.
	response.PhysicalResourceID = cmp.Or(event.PhysicalResourceID, event.StackID+"/"+event.LogicalResourceID)

	err := h.serveBeforeDeadline(ctx, event)
	switch {
	case err == nil:
		log.InfoContext(ctx, "done")
	case event.RequestType == cfn.RequestDelete:
		log.WarnContext(ctx, "something was left in place", "error", err)
	default:
		log.ErrorContext(ctx, "failed", "error", err)
		response.Status = cfn.StatusFailed
		response.Reason = err.Error()
	}
	return h.reply(ctx, event.ResponseURL, response)
}

func (h *handler) logOf(event cfn.Event) *slog.Logger {
	return h.log.With("request_type", event.RequestType, "request_id", event.RequestID, "stack", event.StackID)
}

// serveBeforeDeadline returns with time left to reply, even if the work hangs or panics.
func (h *handler) serveBeforeDeadline(ctx context.Context, event cfn.Event) error {
	if deadline, ok := ctx.Deadline(); ok {
		reserve := min(h.timing.reserve, time.Until(deadline)/2)
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-reserve))
		defer cancel()
	}
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("the catalog function has a bug: %v", cause)
			}
		}()
		done <- h.serve(ctx, event)
	}()
	select {
	case err := <-done:
		if err == nil || ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
	}
	return errors.New("timed out waiting for S3, Glue or CloudFormation: deploy again")
}

func (h *handler) serve(ctx context.Context, event cfn.Event) error {
	resource, err := h.connect(ctx)
	if err != nil {
		return err
	}
	resource.Log = h.logOf(event)
	stack, err := arn.Parse(event.StackID)
	if err != nil {
		return fmt.Errorf("the request's StackId must be a stack's ARN: %w", err)
	}
	properties := catalog.PropertiesOf(event.ResourceProperties)
	if event.RequestType == cfn.RequestDelete {
		return resource.Delete(ctx, stack, properties)
	}
	if event.RequestType == cfn.RequestUpdate {
		properties.Old = new(catalog.PropertiesOf(event.OldResourceProperties))
	}
	return resource.Apply(ctx, stack, properties)
}
