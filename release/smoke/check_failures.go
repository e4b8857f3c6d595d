package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"
	json "github.com/go-json-experiment/json/v1"
)

var failuresCheck = check{
	name:    "failures",
	claim:   "The failure objects of a bisected batch hold all of its records, and replay archives them.",
	creates: "a product stack with its table",
	minutes: 30,
	cents:   5,
	run:     checkFailures,
}

// A failureObject is what Lambda writes when it gives up on a batch. It is read here without the product's decoder.
type failureObject struct {
	RequestContext struct {
		Condition              string
		ApproximateInvokeCount int
	}
	DDBStreamBatchInfo struct{ BatchSize int }
	Payload            json.RawMessage
}

// eventIDs returns the payload's form, and the id of each of its records.
func (o failureObject) eventIDs() (form string, ids []string) {
	form = "an object"
	payload := []byte(o.Payload)
	var text string
	if json.Unmarshal(payload, &text) == nil {
		form = "a string"
		payload = []byte(text)
	}
	var event struct{ Records []struct{ EventID string } }
	if json.Unmarshal(payload, &event) != nil {
		return "missing or not an event", nil
	}
	for _, record := range event.Records {
		ids = append(ids, record.EventID)
	}
	return form, ids
}

func checkFailures(ctx context.Context, s *session) error {
	// With Deletes=all, the check need not wait for TTL.
	st, err := s.deploy(ctx, s.config.Region, "Deletes=all")
	if err != nil {
		return err
	}
	if err := breakArchiver(ctx, st); err != nil {
		return err
	}
	// One key keeps the records in one shard. The mapping's filter drops the inserts between them.
	const deletions = 40
	for range deletions {
		if err := st.table().putAndDelete(ctx, "deleted"); err != nil {
			return err
		}
	}
	objects, err := awaitFailureObjects(ctx, st, deletions)
	if err != nil {
		return err
	}
	if !wasBisected(objects) {
		return errors.New("no failure object shows that Lambda tried twice, so none may be of a bisected batch")
	}

	if _, err := s.command(ctx, st, nil, "replay"); err != nil {
		return contradiction(err.Error())
	}
	rows, err := s.find(ctx, st.flags()...)
	if err != nil {
		return err
	}
	saw("after replay, the archive has %d rows", len(rows))
	if len(rows) != deletions {
		return contradictionf("replay archived %d of %d deletions", len(rows), deletions)
	}
	return nil
}

// breakArchiver makes every batch fail. The mapping still gives up by age, but after five minutes and not 12 hours.
func breakArchiver(ctx context.Context, st *stack) error {
	client := lambda.NewFromConfig(st.config)
	_, err := client.UpdateFunctionConfiguration(ctx, &lambda.UpdateFunctionConfigurationInput{
		FunctionName: new(st.outputs["ArchiverFunctionName"]),
		Environment:  &types.Environment{Variables: map[string]string{"DELETES": "invalid"}},
	})
	if err != nil {
		return err
	}
	mapping, err := client.UpdateEventSourceMapping(ctx, &lambda.UpdateEventSourceMappingInput{
		UUID:                           new(st.outputs["MappingId"]),
		MaximumBatchingWindowInSeconds: new(int32(30)),
		MaximumRecordAgeInSeconds:      new(int32(300)),
	})
	if err != nil {
		return err
	}
	if !aws.ToBool(mapping.BisectBatchOnFunctionError) {
		return errors.New("the mapping does not bisect")
	}
	// The old settings can outlast the state Updating, and the old window is five minutes long.
	return pause(ctx, "the function and the mapping to change", 6*time.Minute)
}

// awaitFailureObjects reads failure objects until they hold that many records, or until one lacks some of its own.
func awaitFailureObjects(ctx context.Context, st *stack, records int) (map[string]failureObject, error) {
	bucket := st.bucket("FailureUrl")
	objects := map[string]failureObject{}
	seen := map[string]bool{}
	err := waitFor(ctx, "the failure objects", 45*time.Minute, func() (bool, error) {
		keys, err := st.listObjects(ctx, bucket, "aws/lambda/")
		if err != nil {
			return false, err
		}
		var findings []error
		for _, key := range keys {
			if _, known := objects[key]; known {
				continue
			}
			content, err := st.readObject(ctx, bucket, key)
			if err != nil {
				return false, err
			}
			var object failureObject
			if err := json.Unmarshal(content, &object); err != nil {
				return false, contradictionf("%s is not a failure object: %v", key, err)
			}
			objects[key] = object
			form, ids := object.eventIDs()
			size := object.DDBStreamBatchInfo.BatchSize
			saw("%s after %d invocations: batchSize is %d, and the payload is %s, with %d records",
				object.RequestContext.Condition, object.RequestContext.ApproximateInvokeCount, size, form, len(ids))
			if len(ids) != size {
				findings = append(findings, contradictionf("a payload has %d records of a batch of %d", len(ids), size))
			}
			for _, id := range ids {
				seen[id] = true
			}
		}
		return len(seen) >= records, errors.Join(findings...)
	})
	if errors.Is(err, errGaveUp) {
		return nil, fmt.Errorf("%w. They hold %d of %d records", err, len(seen), records)
	}
	return objects, err
}

// wasBisected relies on the mapping splitting a batch after each failed invocation.
func wasBisected(objects map[string]failureObject) bool {
	for _, object := range objects {
		if object.RequestContext.ApproximateInvokeCount > 1 {
			return true
		}
	}
	return false
}
