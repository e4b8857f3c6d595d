package main

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
)

var auditCheck = check{
	name:            "audit",
	claim:           "TimeToLiveDeletedItemCount counts exactly the deletions in the stream, as audit expects.",
	creates:         "a product stack with its table",
	minutes:         55,
	cents:           5,
	centsPerTTLHour: 2,
	run:             checkAudit,
}

// An auditedDay is a line of audit --json.
type auditedDay struct {
	Day          string `json:"dt"`
	TableDeleted int    `json:"table_deleted"`
	Archived     int    `json:"archived"`
	Verdict      string `json:"verdict"`
}

func checkAudit(ctx context.Context, s *session) error {
	st, err := s.deploy(ctx, s.config.Region)
	if err != nil {
		return err
	}
	start := time.Now()
	keys := makeKeys("expired", 200)
	if err := s.expire(ctx, st.table(), keys); err != nil {
		return err
	}
	if err := pause(ctx, "the rows and the metric to arrive", 30*time.Minute); err != nil {
		return err
	}
	rows, err := s.find(ctx, st.flags()...)
	if err != nil {
		return err
	}
	if err := eachOnce("the archive", rows, keys); err != nil {
		return err
	}
	counted, err := countedMinutes(ctx, st, start.Add(-time.Hour), time.Now())
	if err != nil {
		return err
	}
	saw("the stream has %d TTL deletions, and the metric counts %d", len(rows), len(counted))
	if len(counted) == 0 {
		return errors.New("CloudWatch has no point of the metric yet")
	}
	if len(counted) != len(rows) {
		return contradictionf("the metric counts %d of %d deletions", len(counted), len(rows))
	}
	least, most := metricDelays(rows, counted)
	saw("the metric's minute is %.0f to %.0f minutes after the stream's", least.Minutes(), most.Minutes())
	return compareAudit(ctx, s, st, len(rows))
}

// countedMinutes returns, in order, the minute in which the metric counts each deletion.
func countedMinutes(ctx context.Context, st *stack, from, to time.Time) ([]time.Time, error) {
	// The minutes of the longest wait fit in one page.
	reply, err := cloudwatch.NewFromConfig(st.config).GetMetricData(ctx, &cloudwatch.GetMetricDataInput{
		StartTime: &from,
		EndTime:   &to,
		MetricDataQueries: []types.MetricDataQuery{{
			Id: new("deleted"),
			MetricStat: &types.MetricStat{
				Metric: &types.Metric{
					Namespace:  new("AWS/DynamoDB"),
					MetricName: new("TimeToLiveDeletedItemCount"),
					Dimensions: []types.Dimension{{Name: new("TableName"), Value: new(st.outputs["TableName"])}},
				},
				Period: new(int32(60)),
				Stat:   new("Sum"),
			},
		}},
	})
	if err != nil {
		return nil, err
	}
	var minutes []time.Time
	for _, result := range reply.MetricDataResults {
		if result.StatusCode != types.StatusCodeComplete {
			return nil, errors.New("CloudWatch's answer has the status " + string(result.StatusCode))
		}
		for i, minute := range result.Timestamps {
			for range int(math.Round(result.Values[i])) {
				minutes = append(minutes, minute)
			}
		}
	}
	slices.SortFunc(minutes, time.Time.Compare)
	return minutes, nil
}

// metricDelays pairs the nth deletion of the stream with the nth of the metric.
func metricDelays(rows []row, counted []time.Time) (least, most time.Duration) {
	slices.SortFunc(rows, func(a, b row) int { return a.DeletedAt.Compare(b.DeletedAt) })
	delays := make([]time.Duration, len(rows))
	for i, r := range rows {
		delays[i] = counted[i].Sub(r.DeletedAt.Truncate(time.Minute))
	}
	return slices.Min(delays), slices.Max(delays)
}

// compareAudit goes by audit's counts, because its verdict on today is always unknown.
func compareAudit(ctx context.Context, s *session, st *stack, deletions int) error {
	lines, auditErr := s.command(ctx, st, nil, "audit", "--json")
	days, err := decodeLines[auditedDay](lines)
	if err != nil || len(days) == 0 && auditErr != nil {
		return errors.Join(err, auditErr)
	}
	var counted, archived int
	for _, day := range days {
		if day.TableDeleted+day.Archived > 0 {
			saw("audit has %d counted and %d archived on %s: %s", day.TableDeleted, day.Archived, day.Day, day.Verdict)
		}
		if day.Verdict == "short" || day.Verdict == "surplus" {
			return contradictionf("audit calls %s %s", day.Day, day.Verdict)
		}
		counted += day.TableDeleted
		archived += day.Archived
	}
	if counted != deletions || archived != deletions {
		return contradictionf("audit has %d counted and %d archived, of %d deletions", counted, archived, deletions)
	}
	return auditErr
}
