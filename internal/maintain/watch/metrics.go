package watch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"

	"ttlarchive/internal/maintain"
)

// CloudWatch is the part of *cloudwatch.Client that a Watcher needs. A metric has
// the same price by GetMetricData, but no free tier there.
type CloudWatch interface {
	GetMetricStatistics(
		context.Context, *cloudwatch.GetMetricStatisticsInput, ...func(*cloudwatch.Options),
	) (*cloudwatch.GetMetricStatisticsOutput, error)
}

const (
	// step is the period of a series.
	step = 5 * time.Minute
	// lookBack finds a fault that came and went between runs, even if a run was missed.
	lookBack = 2*time.Hour + 15*time.Minute
	// unreadFor is how long the archiver may go uninvoked while items expire.
	unreadFor = 3 * time.Hour
	// deliveryTime is ample for a deletion to reach the archiver.
	deliveryTime = time.Hour
)

// checkArchiver reads what Lambda reports of the archiver.
func (l *look) checkArchiver(ctx context.Context) error {
	function := l.ArchiverFunction
	refusals, refusalsErr := l.read(ctx, lambdaMetric(function, "DestinationDeliveryFailures"), lookBack)
	if n := refusals.sum(); n > 0 {
		l.found(failureWriteFailed, "writes that the failure bucket refused: %.0f", n)
		l.found(recordsDropped, "Lambda drops a batch that the failure bucket refuses")
	}

	errs, errsErr := l.read(ctx, lambdaMetric(function, "Errors"), lookBack)
	throttles, throttlesErr := l.read(ctx, lambdaMetric(function, "Throttles"), lookBack)
	if errs.plus(throttles).breaches(1, 3, 5) {
		l.found(archiverFailing, "%s had %.0f errors and %.0f throttles", function, errs.sum(), throttles.sum())
	}

	age := lambdaMetric(function, "IteratorAge")
	age.statistic = types.StatisticMaximum
	ages, agesErr := l.read(ctx, age, lookBack+time.Hour)
	if ages.peaks(15*time.Minute).breaches(float64(time.Hour.Milliseconds()), 5, 5) {
		behind := time.Duration(slices.Max(ages)) * time.Millisecond
		l.found(fallingBehind, "%s was up to %v behind the stream", function, behind.Round(time.Minute))
	}
	return errors.Join(refusalsErr, errsErr, throttlesErr, agesErr)
}

// checkPolling finds a mapping that looks well but delivers nothing. Each
// request is paid for, so it stops at the first answer that clears the mapping.
func (l *look) checkPolling(ctx context.Context, r maintain.Report) error {
	// A stream that the table no longer writes to has nothing to deliver, which is no fault of the mapping.
	if l.foreignTable || r.StreamBroken != "" {
		return nil
	}
	invocations, err := l.read(ctx, lambdaMetric(l.ArchiverFunction, "Invocations"), unreadFor)
	if err != nil || invocations.sum() > 0 {
		return err
	}
	ttl := metric{"AWS/DynamoDB", "TimeToLiveDeletedItemCount", "TableName", l.Table, types.StatisticSum}
	deletions, err := l.read(ctx, ttl, unreadFor)
	overdue := deletions.before(deliveryTime).sum()
	if err != nil || overdue == 0 {
		return err
	}
	throttles, err := l.read(ctx, lambdaMetric(l.ArchiverFunction, "Throttles"), unreadFor)
	if err != nil || throttles.sum() > 0 {
		return err
	}
	// What expired before the stack was made may be in no stream. The maintainer is younger than the mapping.
	runs, err := l.read(ctx, lambdaMetric(l.MaintainerFunction, "Invocations"), 24*time.Hour)
	if err != nil || runs.before(unreadFor).sum() == 0 {
		return err
	}
	l.found(streamUnread, "TTL deleted %.0f items, but %s has not been invoked for three hours",
		overdue, l.ArchiverFunction)
	return nil
}

type metric struct {
	namespace, name, dimension, value string
	statistic                         types.Statistic
}

func lambdaMetric(function, name string) metric {
	return metric{"AWS/Lambda", name, "FunctionName", function, types.StatisticSum}
}

// read returns a metric's last span. With an error it is all zeros.
func (l *look) read(ctx context.Context, m metric, span time.Duration) (series, error) {
	values := make(series, span/step)
	start := l.now.Add(-span)
	reply, err := l.CloudWatch.GetMetricStatistics(ctx, &cloudwatch.GetMetricStatisticsInput{
		Namespace:  &m.namespace,
		MetricName: &m.name,
		Dimensions: []types.Dimension{{Name: &m.dimension, Value: &m.value}},
		Statistics: []types.Statistic{m.statistic},
		StartTime:  &start,
		EndTime:    &l.now,
		Period:     new(int32(step / time.Second)),
	})
	if err != nil {
		return values, fmt.Errorf("read the metric %s of %s: %w", m.name, m.value, err)
	}
	for _, point := range reply.Datapoints {
		value := point.Sum
		if m.statistic == types.StatisticMaximum {
			value = point.Maximum
		}
		if i := int(aws.ToTime(point.Timestamp).Sub(start) / step); i >= 0 && i < len(values) {
			values[i] = aws.ToFloat64(value)
		}
	}
	return values, nil
}
