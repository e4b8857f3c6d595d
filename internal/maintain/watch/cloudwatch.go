package watch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/aws/alarm"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/maintain"
)

const (
	// step is the period of a series.
	step = 5 * time.Minute
	// lookBack finds a fault that came and went between runs, even if a run was missed.
	lookBack = 2*time.Hour + 15*time.Minute
	// deliveryTime is ample for a deletion to reach the archiver.
	deliveryTime = time.Hour
)

// checkArchiver reads what Lambda reports of the archiver.
func (l *look) checkArchiver(ctx context.Context) error {
	function := l.ArchiverFunction
	refusals, refusalsErr := l.read(ctx, alarm.DeliveryFailures, function, lookBack)
	if refusals.fires(alarm.FailureWriteFailed.Rule) {
		l.found(alarm.FailureWriteFailed, "writes that the failure bucket refused: %.0f", refusals.sum())
		l.found(alarm.RecordsDropped, "Lambda drops a batch that the failure bucket refuses")
	}

	errs, errsErr := l.read(ctx, alarm.Errors, function, lookBack)
	throttles, throttlesErr := l.read(ctx, alarm.Throttles, function, lookBack)
	if errs.plus(throttles).fires(alarm.ArchiverFailing.Rule) {
		l.found(alarm.ArchiverFailing, "%s had %.0f errors and %.0f throttles", function, errs.sum(), throttles.sum())
	}

	ages, agesErr := l.read(ctx, alarm.IteratorAge, function, lookBack+time.Hour)
	if ages.fires(alarm.FallingBehind.Rule) {
		behind := time.Duration(slices.Max(ages)) * time.Millisecond
		l.found(alarm.FallingBehind, "%s was up to %v behind the stream", function, behind.Round(time.Minute))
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
	unreadFor := alarm.StreamUnread.Window()
	invocations, err := l.read(ctx, alarm.Invocations, l.ArchiverFunction, unreadFor)
	if err != nil || invocations.sum() > 0 {
		return err
	}
	deletions, err := l.read(ctx, alarm.TTLDeletions, l.Table, unreadFor)
	overdue := deletions.before(deliveryTime).sum()
	if err != nil || overdue == 0 {
		return err
	}
	throttles, err := l.read(ctx, alarm.Throttles, l.ArchiverFunction, unreadFor)
	if err != nil || throttles.sum() > 0 {
		return err
	}
	// A deploy counts as a sign of life. What expired before it may be in no stream that the mapping reads.
	deploys, err := l.read(ctx, alarm.Invocations, l.CatalogFunction, unreadFor)
	if err != nil || deploys.sum() > 0 {
		return err
	}
	l.found(alarm.StreamUnread, "TTL deleted %.0f items, but %s has not been invoked for three hours",
		overdue, l.ArchiverFunction)
	return nil
}

// read returns the last span of a function's or a table's metric. With an error it is all zeros.
func (l *look) read(ctx context.Context, metric alarm.Metric, of string, span time.Duration) (series, error) {
	values := make(series, span/step)
	start := l.now.Add(-span)
	points, err := metric.Read(ctx, l.CloudWatch, of, start, l.now, step)
	if err != nil {
		return values, fmt.Errorf("read the metric %s of %s: %w", metric.Name, of, err)
	}
	for _, point := range points {
		if i := int(point.At.Sub(start) / step); i >= 0 && i < len(values) {
			values[i] = point.Value
		}
	}
	return values, nil
}

// series has a value for each step up to now, the oldest first. A step without data is 0.
type series []float64

func (s series) sum() (total float64) {
	for _, value := range s {
		total += value
	}
	return total
}

// plus adds a series of the same length.
func (s series) plus(other series) series {
	sums := slices.Clone(s)
	for i, value := range other {
		sums[i] += value
	}
	return sums
}

// before leaves out the last span.
func (s series) before(span time.Duration) series { return s[:len(s)-int(span/step)] }

// peaks returns the maximum of each longer period.
func (s series) peaks(period time.Duration) (peaks series) {
	for values := range slices.Chunk(s, int(period/step)) {
		peaks = append(peaks, slices.Max(values))
	}
	return peaks
}

// fires reports whether an alarm with the rule would have fired at any time.
func (s series) fires(rule alarm.Rule) bool {
	peaks := s.peaks(rule.Period)
	for start := range peaks {
		breaches := 0
		for _, value := range peaks[start:min(start+rule.Periods, len(peaks))] {
			if rule.Breached(value) {
				breaches++
			}
		}
		if breaches >= rule.Breaches {
			return true
		}
	}
	return false
}

// Logs is the part of *cloudwatchlogs.Client that a Watcher needs.
type Logs = cloudwatchlogs.FilterLogEventsAPIClient

// checkSkipping reads the archiver's log, since a skipped item leaves no other trace.
func (l *look) checkSkipping(ctx context.Context) error {
	many := int(alarm.SkippingEverything.Threshold)
	archived, err := l.countLogged(ctx, "archived", 1, func(s ingest.Summary) int { return s.Archived })
	if err != nil || archived > 0 {
		return err
	}
	skipped, err := l.countLogged(ctx, "skipped.filtered", many,
		func(s ingest.Summary) int { return s.Skipped.Filtered })
	if skipped >= many {
		l.found(alarm.SkippingEverything,
			"in 12 hours, Only or Skip left out at least %d items, and none was archived", skipped)
	}
	return err
}

// countLogged adds up a field of the archiver's recent lines, and stops once it has enough.
func (l *look) countLogged(
	ctx context.Context, field string, enough int, count func(ingest.Summary) int,
) (total int, err error) {
	pages := cloudwatchlogs.NewFilterLogEventsPaginator(l.Logs, &cloudwatchlogs.FilterLogEventsInput{
		LogGroupName:  &l.ArchiverLogGroup,
		FilterPattern: new(fmt.Sprintf("{ $.%s > 0 }", field)),
		StartTime:     new(l.now.Add(-alarm.SkippingEverything.Window()).UnixMilli()),
		EndTime:       new(l.now.UnixMilli()),
		Limit:         new(int32(enough)),
	})
	for total < enough && pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return 0, fmt.Errorf("search the log group %s: %w", l.ArchiverLogGroup, err)
		}
		for _, event := range page.Events {
			var batch ingest.Summary
			if err := json.Unmarshal([]byte(aws.ToString(event.Message)), &batch); err != nil {
				return 0, fmt.Errorf("read a line of the log group %s: %w", l.ArchiverLogGroup, err)
			}
			total += count(batch)
		}
	}
	return total, nil
}
