package watch

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"ttlarchive/internal/aws/livetable"
)

// Lambda is the part of *lambda.Client that a Watcher needs.
type Lambda interface {
	GetEventSourceMapping(
		context.Context, *lambda.GetEventSourceMappingInput, ...func(*lambda.Options),
	) (*lambda.GetEventSourceMappingOutput, error)
}

// checkMapping stands in for the mapping's opt-in metrics, by looking for what
// stops its polls or makes it drop records.
func (l *look) checkMapping(ctx context.Context) error {
	mapping, err := l.Lambda.GetEventSourceMapping(ctx, &lambda.GetEventSourceMappingInput{UUID: &l.MappingID})
	if _, gone := errors.AsType[*types.ResourceNotFoundException](err); gone {
		l.found(streamUnread, "the mapping %s was deleted", l.MappingID)
		return nil
	}
	if err != nil {
		return fmt.Errorf("look at the mapping %s: %w", l.MappingID, err)
	}

	tableAccount := livetable.AccountOf(aws.ToString(mapping.EventSourceArn))
	l.foreignTable = tableAccount != livetable.AccountOf(aws.ToString(mapping.FunctionArn))

	state := aws.ToString(mapping.State)
	result := aws.ToString(mapping.LastProcessingResult)
	// A failed call was polled for, and the archiver's metrics say whether such calls go on.
	cannotPoll := strings.HasPrefix(result, "PROBLEM") && !strings.Contains(result, "Function call failed")
	// A deploy passes through other states, and a poll can fail once.
	if state == "Disabled" || (state != "Enabled" || cannotPoll) && l.recurs(ctx, streamUnread) {
		l.found(streamUnread, "the mapping %s is %s, and its last result was %q", l.MappingID, state, result)
	}

	destinations := mapping.DestinationConfig
	if destinations == nil || destinations.OnFailure == nil || aws.ToString(destinations.OnFailure.Destination) == "" {
		l.found(recordsDropped, "the mapping %s has no on-failure destination, "+
			"so Lambda drops each batch that it gives up on", l.MappingID)
	}
	return nil
}
