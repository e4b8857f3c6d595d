package alarm

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
)

// Metric is one of CloudWatch's, with the statistic that counts. Each has one dimension.
type Metric struct {
	Namespace, Name, Dimension string
	Statistic                  types.Statistic
}

// The metrics of AWS that are read without an alarm too.
var (
	Invocations      = ofFunction("Invocations", types.StatisticSum)
	Errors           = ofFunction("Errors", types.StatisticSum)
	Throttles        = ofFunction("Throttles", types.StatisticSum)
	DeliveryFailures = ofFunction("DestinationDeliveryFailures", types.StatisticSum)
	IteratorAge      = ofFunction("IteratorAge", types.StatisticMaximum) // in milliseconds
	TTLDeletions     = Metric{"AWS/DynamoDB", "TimeToLiveDeletedItemCount", "TableName", types.StatisticSum}
)

func ofFunction(name string, statistic types.Statistic) Metric {
	return Metric{"AWS/Lambda", name, "FunctionName", statistic}
}

// CloudWatch is the part of *cloudwatch.Client that Read needs. A metric has
// the same price by GetMetricData, but no free tier there.
type CloudWatch interface {
	GetMetricStatistics(
		context.Context, *cloudwatch.GetMetricStatisticsInput, ...func(*cloudwatch.Options),
	) (*cloudwatch.GetMetricStatisticsOutput, error)
}

// Point is a metric's value for the period that starts At.
type Point struct {
	At    time.Time
	Value float64
}

// Read returns the sums or the maxima of a function, table or the like, the oldest
// first. A period without data has no point.
func (m Metric) Read(
	ctx context.Context, client CloudWatch, of string, start, end time.Time, period time.Duration,
) ([]Point, error) {
	reply, err := client.GetMetricStatistics(ctx, &cloudwatch.GetMetricStatisticsInput{
		Namespace:  &m.Namespace,
		MetricName: &m.Name,
		Dimensions: []types.Dimension{{Name: &m.Dimension, Value: &of}},
		Statistics: []types.Statistic{m.Statistic},
		StartTime:  &start,
		EndTime:    &end,
		Period:     new(int32(period / time.Second)),
	})
	if err != nil {
		return nil, err
	}
	var points []Point
	for _, point := range reply.Datapoints {
		value := point.Sum
		if m.Statistic == types.StatisticMaximum {
			value = point.Maximum
		}
		points = append(points, Point{aws.ToTime(point.Timestamp), aws.ToFloat64(value)})
	}
	slices.SortFunc(points, func(a, b Point) int { return a.At.Compare(b.At) })
	return points, nil
}
