package check

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/stream"
)

// Stream checks that the table's deletions still reach streamARN, which is a DynamoDB or a Kinesis
// stream. If they do not, it returns a message with the cause and the next step. The table is looked up
// in the stream's account. If that is another one, DynamoDB does not tell its Kinesis destination,
// so the table and the Kinesis stream need only exist.
func Stream(ctx context.Context, config aws.Config, table, streamARN string) (broken string, err error) {
	broken, err = checkSource(ctx, config, livetable.OfStream(table, streamARN), streamARN)
	if errors.Is(err, errDestinationHidden) {
		return "", nil
	}
	return broken, err
}

func checkSource(ctx context.Context, config aws.Config, table livetable.Ref, streamARN string) (string, error) {
	input := &dynamodb.DescribeTableInput{TableName: new(table.String())}
	reply, err := dynamodb.NewFromConfig(config).DescribeTable(ctx, input)
	if _, gone := errors.AsType[*types.ResourceNotFoundException](err); gone {
		return fmt.Sprintf("the table %s is gone: "+
			"deploy with the stream of the table that replaces it, or delete the stack", table.Name), nil
	}
	if err != nil {
		return "", fmt.Errorf("describe the table %s: %w", table, err)
	}
	if stream.IsKinesis(streamARN) {
		return checkDestination(ctx, config, table, streamARN)
	}
	switch current := currentStream(reply.Table); current {
	case "":
		return fmt.Sprintf("the stream of the table %s was switched off, so what expires now is lost: "+
			"switch it on with old images, and deploy with the new StreamArn", table.Name), nil
	case streamARN:
		return "", nil
	default:
		return fmt.Sprintf("the stream of the table %s was replaced, and the new one keeps records for only 24 hours: "+
			"deploy with StreamArn=%s", table.Name, current), nil
	}
}

// currentStream returns the ARN of the stream, or "" if the stream is off.
// LatestStreamArn alone does not tell, since it still names the last stream then.
func currentStream(table *types.TableDescription) string {
	if table.StreamSpecification == nil || !aws.ToBool(table.StreamSpecification.StreamEnabled) {
		return ""
	}
	return aws.ToString(table.LatestStreamArn)
}
