package tablesurvey

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
)

// Readers returns the Lambda functions that read a stream. Other kinds of reader cannot be listed.
func Readers(ctx context.Context, config aws.Config, streamARN string) (functions []string, _ error) {
	input := &lambda.ListEventSourceMappingsInput{EventSourceArn: &streamARN}
	pages := lambda.NewListEventSourceMappingsPaginator(lambda.NewFromConfig(config), input)
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, mapping := range page.EventSourceMappings {
			if aws.ToString(mapping.State) != "Disabled" {
				_, name, _ := strings.Cut(aws.ToString(mapping.FunctionArn), ":function:")
				functions = append(functions, name)
			}
		}
	}
	return functions, nil
}

// IsArchiver goes by the name, which CloudFormation makes of a function's stack and its logical id.
func IsArchiver(function string) bool { return strings.Contains(function, "-ArchiverFunction-") }

// Stream returns the ARN of the stream, or "" if the stream is off.
// LatestStreamArn alone does not tell, since it still names the last stream then.
func Stream(table *types.TableDescription) string {
	if table.StreamSpecification == nil || !aws.ToBool(table.StreamSpecification.StreamEnabled) {
		return ""
	}
	return aws.ToString(table.LatestStreamArn)
}

// KinesisStream returns the Kinesis stream that a table writes to, or "". A table has at most one.
func KinesisStream(ctx context.Context, config aws.Config, table string) (string, error) {
	input := &dynamodb.DescribeKinesisStreamingDestinationInput{TableName: &table}
	reply, err := dynamodb.NewFromConfig(config).DescribeKinesisStreamingDestination(ctx, input)
	if err != nil {
		return "", err
	}
	for _, destination := range reply.KinesisDataStreamDestinations {
		status := destination.DestinationStatus
		if status == types.DestinationStatusActive || status == types.DestinationStatusUpdating {
			return aws.ToString(destination.StreamArn), nil
		}
	}
	return "", nil
}
