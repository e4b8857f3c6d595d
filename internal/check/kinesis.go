package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	kinesistypes "github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	kmstypes "github.com/aws/aws-sdk-go-v2/service/kms/types"
	lambdatypes "github.com/aws/aws-sdk-go-v2/service/lambda/types"
	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/aws/tablesurvey"
	"ttlarchive/internal/ui"
)

var errDestinationHidden = errors.New("DynamoDB tells a table's Kinesis destination only to the table's own account")

// activeDestination is tablesurvey.KinesisStream for a table that may be in another account.
func activeDestination(ctx context.Context, config aws.Config, table livetable.Ref) (string, error) {
	streamARN, err := tablesurvey.KinesisStream(ctx, config, table.String())
	switch {
	case err == nil:
		return streamARN, nil
	case table.IsElsewhere(ctx, config):
		return "", errDestinationHidden
	}
	return "", fmt.Errorf("ask for the Kinesis destination of the table %s: %w", table, err)
}

// describeKinesis returns nil for a stream that is gone, or is being deleted.
func describeKinesis(
	ctx context.Context, config aws.Config, streamARN string,
) (*kinesistypes.StreamDescriptionSummary, error) {
	input := &kinesis.DescribeStreamSummaryInput{StreamARN: &streamARN}
	reply, err := kinesis.NewFromConfig(config).DescribeStreamSummary(ctx, input)
	if _, gone := errors.AsType[*kinesistypes.ResourceNotFoundException](err); gone {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("describe the Kinesis stream %s: %w", streamARN, err)
	}
	summary := reply.StreamDescriptionSummary
	if summary == nil || summary.StreamStatus == kinesistypes.StreamStatusDeleting {
		return nil, nil
	}
	return summary, nil
}

// checkDestination is checkSource's part for a Kinesis stream.
func checkDestination(ctx context.Context, config aws.Config, table livetable.Ref, streamARN string) (string, error) {
	summary, err := describeKinesis(ctx, config, streamARN)
	if err != nil {
		return "", err
	}
	if summary == nil {
		return fmt.Sprintf("the Kinesis stream %s is gone, so what expires now is lost: "+
			"make a new one the destination of the table %s, and deploy with its KinesisStreamArn",
			streamARN, table.Name), nil
	}
	switch active, err := activeDestination(ctx, config, table); {
	case err != nil || active == streamARN:
		return "", err
	case active == "":
		return fmt.Sprintf("the table %s has no active Kinesis destination, so what expires now is lost: run %s",
			table.Name, Checker{AWS: config}.enableDestinationCommand(table.Name, streamARN)), nil
	default:
		return fmt.Sprintf("the table %s now writes to another Kinesis stream: deploy with KinesisStreamArn=%s",
			table.Name, active), nil
	}
}

// passesTable reports whether a Kinesis mapping's filter lets the table's deletions through.
func passesTable(criteria *lambdatypes.FilterCriteria, table string) bool {
	if criteria == nil || len(criteria.Filters) == 0 {
		return true // the function skips what is not its own
	}
	allows := func(values []string, value string) bool { return values == nil || slices.Contains(values, value) }
	return slices.ContainsFunc(criteria.Filters, func(filter lambdatypes.Filter) bool {
		var pattern struct {
			Data *struct {
				EventName []string `json:"eventName"`
				TableName []string `json:"tableName"`
			} `json:"data"`
		}
		if err := json.Unmarshal([]byte(aws.ToString(filter.Pattern)), &pattern); err != nil || pattern.Data == nil {
			return false
		}
		return allows(pattern.Data.EventName, "REMOVE") && allows(pattern.Data.TableName, table)
	})
}

// offerKinesis is for a table whose stream has no room for another reader. It
// returns the Kinesis stream to read instead, and the key that a stack needs for it.
func (c Checker) offerKinesis(ctx context.Context, r *Report) (streamARN, keyARN string) {
	streamARN, err := activeDestination(ctx, c.AWS, c.table)
	if errors.Is(err, errDestinationHidden) {
		r.add("kinesis", Unknown, "not checked: %v, so run this there", err)
		return "", ""
	}
	if err != nil {
		r.lookUpFailed("kinesis", Unknown, "dynamodb:DescribeKinesisStreamingDestination", err)
		return "", ""
	}
	var summary *kinesistypes.StreamDescriptionSummary
	if streamARN != "" {
		summary, err = describeKinesis(ctx, c.AWS, streamARN)
	}
	switch {
	case err != nil:
		r.lookUpFailed("kinesis", Unknown, "kinesis:DescribeStreamSummary", err)
		return "", ""
	case summary == nil:
		r.add("kinesis", Advice, "a stack can read Kinesis instead: create a Kinesis data stream, run %s, "+
			"and run this again for the command that deploys with it",
			c.enableDestinationCommand(c.table.Name, "ARN"))
		return "", ""
	}
	r.add("kinesis", OK, "the table also writes to %s, so the command below reads that", streamARN)
	if summary.EncryptionType != kinesistypes.EncryptionTypeKms {
		return streamARN, ""
	}
	// Kinesis names the key as it was given, which may be by an alias.
	reply, err := kms.NewFromConfig(c.AWS).DescribeKey(ctx, &kms.DescribeKeyInput{KeyId: summary.KeyId})
	if err != nil {
		r.add("kinesis", Unknown, "its key %s could not be described: if that is your own, "+
			"add its ARN to the command as KinesisKmsKeyArn (%v)", aws.ToString(summary.KeyId), err)
	} else if reply.KeyMetadata.KeyManager != kmstypes.KeyManagerTypeAws {
		keyARN = aws.ToString(reply.KeyMetadata.Arn)
	}
	return streamARN, keyARN
}

func (c Checker) enableDestinationCommand(table, streamARN string) string {
	return c.tableCommand("enable-kinesis-streaming-destination", table) + " --stream-arn " + ui.ShellQuote(streamARN)
}
