package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/aws/aws-lambda-go/cfn"
	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/aws/backoff"
)

const (
	maxReplyBytes    = 4096 // CloudFormation's limit
	maxReplyAttempts = 10
)

// reply sends the response to a presigned URL. Whoever has that URL can answer
// for the resource, so no error holds it.
func (h *handler) reply(ctx context.Context, presigned string, response *cfn.Response) (err error) {
	body := encode(*response)
	for attempt := range backoff.Attempts(ctx, backoff.Steady(h.timing.pause)) {
		err = h.put(ctx, presigned, body)
		if err == nil {
			return nil
		}
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
		h.log.WarnContext(ctx, "the reply did not arrive", "attempt", attempt, "error", err)
		if attempt == maxReplyAttempts {
			break
		}
	}
	return fmt.Errorf("reply to CloudFormation: %w", err)
}

func (h *handler) put(ctx context.Context, presigned string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, h.timing.attempt)
	defer cancel()
	// The signature allows no Content-Type.
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, presigned, bytes.NewReader(body))
	if err != nil {
		return err
	}
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		return fmt.Errorf("HTTP status %d", answer.StatusCode)
	}
	return nil
}

// encode cuts the middle out of a reason that is too long, since a message
// starts with the place and ends with the next step.
func encode(response cfn.Response) []byte {
	reason := []rune(response.Reason)
	keep := len(reason) / 2
	for {
		body, _ := json.Marshal(response) // strings always encode
		if len(body) <= maxReplyBytes || keep == 0 {
			return body
		}
		keep = keep * 3 / 4
		response.Reason = string(reason[:keep]) + " ... " + string(reason[len(reason)-keep:])
	}
}
