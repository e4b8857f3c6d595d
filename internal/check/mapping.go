package check

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	lambdatypes "github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"ttlarchive/internal/aws/alarm"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/aws/tablesurvey"
	"ttlarchive/internal/stream"
)

func (c Checker) checkMapping(ctx context.Context, r *Report, s Stack) {
	retention := stream.RetentionOf(s.StreamARN)
	input := &lambda.GetEventSourceMappingInput{UUID: &s.MappingID}
	mapping, err := lambda.NewFromConfig(c.AWS).GetEventSourceMapping(ctx, input)
	if _, gone := errors.AsType[*lambdatypes.ResourceNotFoundException](err); gone {
		r.add("mapping", Finding, "%s was deleted, so nothing is archived, and the stream keeps records only for %s: "+
			"rename ArchiverMapping in the template, and deploy", s.MappingID, retention)
		return
	}
	if err != nil {
		r.lookUpFailed("mapping", Finding, "lambda:GetEventSourceMapping", err)
		return
	}
	state := aws.ToString(mapping.State)
	result := aws.ToString(mapping.LastProcessingResult)
	switch {
	case state == "Creating" || state == "Enabling" || state == "Updating":
		r.add("mapping", Unknown, "%s: run this again in a minute", state)
	case state != "Enabled":
		r.add("mapping", Finding, "%s, and the stream keeps records only for %s: "+
			"run aws lambda update-event-source-mapping --enabled --uuid %s", state, retention, s.MappingID)
	case strings.HasPrefix(result, "PROBLEM"):
		r.add("mapping", Finding, "its last result was %q: "+
			"read the log of %s, and fix the cause within 12 hours", result, s.Function)
	case c.kinesis && !passesTable(mapping.FilterCriteria, s.Table):
		r.add("mapping", Finding, "its filter was changed, and may drop the deletions of %s: "+
			"give %s the FilterCriteria of the template again", s.Table, s.MappingID)
	default:
		r.add("mapping", OK, "enabled; its last result was %q", result)
	}
	streamARN := aws.ToString(mapping.EventSourceArn)
	broken, err := checkSource(ctx, c.AWS, c.table, streamARN)
	switch {
	case errors.Is(err, errDestinationHidden):
		r.add("source", Unknown, "the Kinesis stream exists, but %v. In %s, run %s, and see that it is ACTIVE",
			err, c.table.Account, c.tableCommand("describe-kinesis-streaming-destination", s.Table))
	case err != nil && c.kinesis:
		r.lookUpFailed("source", Finding,
			"dynamodb:DescribeTable, dynamodb:DescribeKinesisStreamingDestination and kinesis:DescribeStreamSummary",
			err)
	case err != nil:
		r.lookUpFailed("source", Finding, "dynamodb:DescribeTable", err)
	case broken != "":
		r.add("source", Finding, "%s", broken)
	case c.kinesis:
		r.add("source", OK, "the mapping reads %s, the table's active Kinesis destination", streamARN)
	default:
		r.add("source", OK, "the mapping reads the table's current stream")
	}
}

func (c Checker) checkLag(ctx context.Context, r *Report, function string) {
	now := time.Now()
	client := cloudwatch.NewFromConfig(c.AWS)
	ages, err := alarm.IteratorAge.Read(ctx, client, function, now.Add(-time.Hour), now, 5*time.Minute)
	if err != nil {
		r.lookUpFailed("lag", Unknown, "cloudwatch:GetMetricStatistics", err)
		return
	}
	if len(ages) == 0 {
		r.add("lag", Advice, "no batch in the last hour, as on a quiet table: "+
			"if items did expire, look at the Throttles of %s", function)
		return
	}
	latest := ages[len(ages)-1].Value
	age := time.Duration(latest/1000) * time.Second
	if alarm.FallingBehind.Breached(latest) {
		r.add("lag", Finding, "%v behind the stream, and Lambda gives up at 12 hours: "+
			"look at the log and the Throttles of %s", age, function)
	} else {
		r.add("lag", OK, "%v behind the stream", age)
	}
}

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
	switch current := tablesurvey.Stream(reply.Table); current {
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
