package backfill

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"ttlarchive/internal/aws/tablesurvey"
	"ttlarchive/internal/ui"
)

func (t *tally) warnOfCopies(ctx context.Context) {
	for _, index := range t.indexes {
		ui.From(ctx).Warn("the index " + index.name + " holds the TTL attribute, so updates use its capacity too")
	}
	for _, region := range tablesurvey.OtherRegions(t.table, t.request.AWS.Region) {
		ui.From(ctx).Warn("the replica in " + region + " repeats each update, and its stream's readers get it. " +
			"An update can undo a write or a delete made there at the same moment: " +
			"run this in the Region where the application writes")
	}
}

func warnOfReaders(ctx context.Context, config aws.Config, table *types.TableDescription) {
	streamARN := tablesurvey.Stream(table)
	if streamARN == "" {
		return
	}
	functions, err := tablesurvey.Readers(ctx, config, streamARN)
	if err != nil {
		ui.From(ctx).Warn(fmt.Sprintf("every reader of the table's stream gets each update. "+
			"They could not be listed, which needs lambda:ListEventSourceMappings: %v", err))
		return
	}
	for _, function := range slices.DeleteFunc(functions, tablesurvey.IsArchiver) {
		ui.From(ctx).Warn("the function " + function + " reads the table's stream, " +
			"which gets a MODIFY for each update, and a REMOVE for each expiry")
	}
}

func warnOfKinesis(ctx context.Context, config aws.Config, table string) {
	streamARN, err := tablesurvey.KinesisStream(ctx, config, table)
	if err != nil {
		ui.From(ctx).Warn(fmt.Sprintf("if the table writes to Kinesis, each update goes there too. "+
			"That could not be looked up: %v", err))
	} else if streamARN != "" {
		ui.From(ctx).Warn("each update also goes to the Kinesis stream " + streamARN)
	}
}
