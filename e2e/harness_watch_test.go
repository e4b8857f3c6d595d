//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	cloudwatchtypes "github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	logstypes "github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs/types"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	lambdatypes "github.com/aws/aws-sdk-go-v2/service/lambda/types"

	ingesting "ttlarchive/internal/ingest"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/maintain/watch"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

var stackCreated = time.Date(2026, 11, 2, 8, 17, 0, 0, time.UTC)

// sampleTime is in the middle of the minute that ends with this one.
func sampleTime(minute int) time.Time {
	return stackCreated.Add(time.Duration(minute)*time.Minute - 30*time.Second)
}

// essentialStack plays a scenario with Monitoring=essential. It serves the free metrics as they are. The custom ones
// it turns back into what they count: the archiver's log lines, and the report of the maintainer's jobs.
type essentialStack struct {
	scenario
	history history
	source  string // the ARN of the stream
	minute  int
	// requests counts those for metrics, which have a price.
	requests int
}

var runbookLink = regexp.MustCompile(`(?m)^(\w+): .+\. See docs/runbook\.md#(\w+)$`)

// play has the maintainer's own code judge each hourly run. It returns the metrics that alarms can read, and the
// sections of the runbook that the errors name.
func (s *essentialStack) play(t *testing.T) (free history, sections []string) {
	archive := new(storetest.Memory)
	check(t, archive.Create(t.Context(), "data/dt=2026-11-02/rows.parquet", strings.NewReader("rows")))
	watcher := &watch.Watcher{
		Lambda: s, CloudWatch: s, Logs: s, Archive: archive,
		Table: "Sessions", MappingID: "ArchiverMapping", ArchiverLogGroup: "ArchiverLogGroup",
		ArchiverFunction: "ArchiverFunction", CatalogFunction: "CatalogFunction",
	}
	free = maps.Clone(s.history)
	maps.DeleteFunc(free, func(id metricID, _ map[int]float64) bool { return !id.isFree() })
	failures := functionMetric("Maintainer", "Errors")
	free[failures] = map[int]float64{}

	for _, s.minute = range slices.Sorted(maps.Keys(s.history[functionMetric("Maintainer", "Invocations")])) {
		var runErr error
		if s.history[failures][s.minute] > 0 {
			runErr = errors.New("a job failed")
		}
		now := stackCreated.Add(time.Duration(s.minute) * time.Minute)
		faults, failure := watcher.Judge(t.Context(), now, s.report(), runErr)
		if (failure == nil) != (runErr == nil) {
			t.Errorf("minute %d: the run's failure is %v, want %v", s.minute, failure, runErr)
		}
		if faults == nil {
			continue
		}
		free[failures][s.minute] = 1
		for _, link := range runbookLink.FindAllStringSubmatch(faults.Error(), -1) {
			if link[2] == strings.ToLower(link[1]) && !slices.Contains(sections, link[1]) {
				sections = append(sections, link[1])
			}
		}
	}
	return free, sections
}

func (s *essentialStack) report() (r maintain.Report) {
	count := func(name string) int { return int(s.history[ownMetric(name)][s.minute]) }
	problems := func(name string) []*store.Problem {
		return slices.Repeat([]*store.Problem{{URL: "an object", Cause: errors.New("a cause")}}, count(name))
	}
	r.Replay.Stuck = problems("StuckObjects")
	r.QuarantineObjects = count("QuarantineObjects")
	r.StreamBroken = only(count("StreamBroken") > 0, "the stream was replaced")
	r.MissesExpiries = count("GlobalTable") > 0
	r.Expired.Days = count("ExpiredDays")
	r.Backlog = count("Backlog")
	r.Damaged = problems("DamagedFiles")
	r.Missing = problems("MissingFiles")
	r.Shortfall = int64(count("AuditShortfall"))
	return r
}

func (s *essentialStack) GetEventSourceMapping(
	context.Context, *lambda.GetEventSourceMappingInput, ...func(*lambda.Options),
) (*lambda.GetEventSourceMappingOutput, error) {
	m := mappingState{state: "Enabled", result: "OK", destination: "FailureBucket.Arn", source: s.source}
	if s.mapping != nil {
		s.mapping(s.minute, &m)
	}
	if m.deleted {
		return nil, &lambdatypes.ResourceNotFoundException{}
	}
	return &lambda.GetEventSourceMappingOutput{
		EventSourceArn:       &m.source,
		FunctionArn:          new("arn:aws:lambda:us-east-1:123456789012:function:ArchiverFunction"),
		State:                &m.state,
		LastProcessingResult: &m.result,
		DestinationConfig: &lambdatypes.DestinationConfig{
			OnFailure: &lambdatypes.OnFailure{Destination: &m.destination},
		},
	}, nil
}

func (s *essentialStack) GetMetricStatistics(
	_ context.Context, in *cloudwatch.GetMetricStatisticsInput, _ ...func(*cloudwatch.Options),
) (*cloudwatch.GetMetricStatisticsOutput, error) {
	s.requests++
	id := metricID{*in.Namespace, *in.MetricName, *in.Dimensions[0].Name, *in.Dimensions[0].Value}
	if !id.isFree() {
		return nil, fmt.Errorf("%v is not published in this mode", id)
	}
	period := time.Duration(*in.Period) * time.Second
	periods := map[time.Time][]float64{}
	for minute, value := range s.history[id] {
		if at := sampleTime(minute); !at.Before(*in.StartTime) && at.Before(*in.EndTime) {
			start := in.StartTime.Add(at.Sub(*in.StartTime).Truncate(period))
			periods[start] = append(periods[start], value)
		}
	}
	reply := new(cloudwatch.GetMetricStatisticsOutput)
	for start, values := range periods { // in no order, as CloudWatch gives them
		point := cloudwatchtypes.Datapoint{Timestamp: &start}
		if in.Statistics[0] == cloudwatchtypes.StatisticMaximum {
			point.Maximum = new(slices.Max(values))
		} else {
			point.Sum = new(0.0)
			for _, value := range values {
				*point.Sum += value
			}
		}
		reply.Datapoints = append(reply.Datapoints, point)
	}
	return reply, nil
}

// FilterLogEvents searches one minute for each page, so most pages are empty.
func (s *essentialStack) FilterLogEvents(
	_ context.Context, in *cloudwatchlogs.FilterLogEventsInput, _ ...func(*cloudwatchlogs.Options),
) (*cloudwatchlogs.FilterLogEventsOutput, error) {
	minute, err := strconv.Atoi(aws.ToString(in.NextToken))
	if err != nil { // the first page
		minute = int(time.UnixMilli(*in.StartTime).Sub(stackCreated)/time.Minute) + 1
	}
	line := ingesting.Summary{
		Archived: int(s.history[ownMetric("Archived")][minute]),
		Skipped:  ingesting.Skipped{Filtered: int(s.history[ownMetric("SkippedFiltered")][minute])},
	}
	field, known := map[string]int{
		"{ $.archived > 0 }":         line.Archived,
		"{ $.skipped.filtered > 0 }": line.Skipped.Filtered,
	}[*in.FilterPattern]
	if !known {
		return nil, fmt.Errorf("this test cannot apply the pattern %s", *in.FilterPattern)
	}
	reply := new(cloudwatchlogs.FilterLogEventsOutput)
	if sampleTime(minute+1).UnixMilli() <= *in.EndTime {
		reply.NextToken = new(strconv.Itoa(minute + 1))
	}
	text, err := json.Marshal(line)
	if field > 0 {
		reply.Events = []logstypes.FilteredLogEvent{{Message: new(string(text))}}
	}
	return reply, err
}
