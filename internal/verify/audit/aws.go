package audit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	cloudwatchtypes "github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/smithy-go"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/aws/denial"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ui"
)

const metricName = "TimeToLiveDeletedItemCount"

// CloudWatch is the part of *cloudwatch.Client that an audit needs.
type CloudWatch interface {
	GetMetricData(
		context.Context, *cloudwatch.GetMetricDataInput, ...func(*cloudwatch.Options),
	) (*cloudwatch.GetMetricDataOutput, error)
}

// DynamoDB is the part of *dynamodb.Client that an audit needs.
type DynamoDB interface {
	DescribeTable(
		context.Context, *dynamodb.DescribeTableInput, ...func(*dynamodb.Options),
	) (*dynamodb.DescribeTableOutput, error)
}

// readMetric returns the hourly sums of the days that have a point. One reply can
// hold more hours than CloudWatch keeps. If another account does not share its metrics, there are none.
func readMetric(ctx context.Context, o Options, from, to format.Day) (map[format.Day]*ledger.Hours, error) {
	table := o.table()
	var account *string
	if table.Account != "" {
		account = &table.Account
	}
	pages := cloudwatch.NewGetMetricDataPaginator(o.CloudWatch, &cloudwatch.GetMetricDataInput{
		StartTime: new(from.Start()),
		EndTime:   new((to + 1).Start()),
		MetricDataQueries: []cloudwatchtypes.MetricDataQuery{{
			Id:        new("deleted"),
			AccountId: account,
			MetricStat: &cloudwatchtypes.MetricStat{
				Metric: &cloudwatchtypes.Metric{
					Namespace:  new("AWS/DynamoDB"),
					MetricName: new(metricName),
					Dimensions: []cloudwatchtypes.Dimension{{Name: new("TableName"), Value: &table.Name}},
				},
				Period: new(int32(time.Hour / time.Second)),
				Stat:   new("Sum"),
			},
		}},
	})
	sums := map[format.Day]*ledger.Hours{}
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err == nil {
			err = addPage(sums, page)
		}
		if account != nil && isNotShared(err) {
			ui.From(ctx).Warn(fmt.Sprintf("the metrics of the account %s cannot be read here: %v", *account, err))
			return nil, nil
		}
		if err != nil {
			doing := fmt.Sprintf("read %s of the table %q", metricName, table)
			return nil, denial.Wrap(err, doing, "cloudwatch:GetMetricData")
		}
	}
	return sums, nil
}

var errForbidden = fmt.Errorf("CloudWatch's answer has the status %q", cloudwatchtypes.StatusCodeForbidden)

// isNotShared tells CloudWatch's ways of refusing another account's metric from a failure that may pass.
func isNotShared(err error) bool {
	refusal, refused := errors.AsType[smithy.APIError](err)
	return errors.Is(err, errForbidden) || livetable.IsDeniedOrGone(err) ||
		refused && strings.HasPrefix(refusal.ErrorCode(), "Validation")
}

func addPage(sums map[format.Day]*ledger.Hours, page *cloudwatch.GetMetricDataOutput) error {
	for _, result := range page.MetricDataResults {
		// CloudWatch reports some failures inside a reply that succeeds.
		if result.StatusCode == cloudwatchtypes.StatusCodeForbidden {
			return errForbidden
		}
		continued := result.StatusCode == cloudwatchtypes.StatusCodePartialData && page.NextToken != nil
		if result.StatusCode != cloudwatchtypes.StatusCodeComplete && !continued {
			return fmt.Errorf("CloudWatch's answer has the status %q", result.StatusCode)
		}
		if len(result.Values) != len(result.Timestamps) {
			return errors.New("CloudWatch's answer does not have a value for each time")
		}
		for i, at := range result.Timestamps {
			day := format.Today(at)
			if sums[day] == nil {
				sums[day] = new(ledger.Hours)
			}
			sums[day][at.UTC().Hour()] += int64(math.Round(result.Values[i]))
		}
	}
	return nil
}

// isGlobal reports whether the table has a replica in another Region.
func isGlobal(ctx context.Context, o Options) (bool, error) {
	global, err := livetable.LookUpGlobal(ctx, o.DynamoDB, o.Table)
	if livetable.IsDeniedOrGone(err) {
		ui.From(ctx).Warn(fmt.Sprintf(
			"the table %q could not be described, so it is taken not to be a global table: %v",
			o.Table, errors.Unwrap(err)))
		return false, nil
	}
	return global, err
}
