package watch

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	logtypes "github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs/types"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	lambdatypes "github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"ttlarchive/internal/maintain"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// stack answers for AWS. The zero stack is well and quiet.
type stack struct {
	// metrics has, by "<whose> <name>", the values of the last five-minute steps, the newest first.
	metrics       map[string][]float64
	state, result string
	noDestination bool
	logged        map[string][]string // by filter pattern
}

func (s stack) GetMetricStatistics(
	_ context.Context, in *cloudwatch.GetMetricStatisticsInput, _ ...func(*cloudwatch.Options),
) (*cloudwatch.GetMetricStatisticsOutput, error) {
	out := new(cloudwatch.GetMetricStatisticsOutput)
	for i, value := range s.metrics[*in.Dimensions[0].Value+" "+*in.MetricName] {
		if at := in.EndTime.Add(-time.Duration(i+1) * step); !at.Before(*in.StartTime) {
			out.Datapoints = append(out.Datapoints, types.Datapoint{Timestamp: &at, Sum: &value, Maximum: &value})
		}
	}
	return out, nil
}

func (s stack) GetEventSourceMapping(
	context.Context, *lambda.GetEventSourceMappingInput, ...func(*lambda.Options),
) (*lambda.GetEventSourceMappingOutput, error) {
	if s.state == "deleted" {
		return nil, new(lambdatypes.ResourceNotFoundException)
	}
	out := &lambda.GetEventSourceMappingOutput{State: new(cmp.Or(s.state, "Enabled")), LastProcessingResult: &s.result}
	if !s.noDestination {
		out.DestinationConfig = &lambdatypes.DestinationConfig{
			OnFailure: &lambdatypes.OnFailure{Destination: new("failures")},
		}
	}
	return out, nil
}

func (s stack) FilterLogEvents(
	_ context.Context, in *cloudwatchlogs.FilterLogEventsInput, _ ...func(*cloudwatchlogs.Options),
) (*cloudwatchlogs.FilterLogEventsOutput, error) {
	out := new(cloudwatchlogs.FilterLogEventsOutput)
	for _, line := range s.logged[*in.FilterPattern] {
		out.Events = append(out.Events, logtypes.FilteredLogEvent{Message: &line})
	}
	return out, nil
}

func (s stack) watcher(t *testing.T) *Watcher {
	return &Watcher{
		Lambda: s, CloudWatch: s, Logs: s, Archive: archiveOf(t, map[string]string{dataFile: "rows"}),
		Table: "table", ArchiverFunction: "archiver", CatalogFunction: "catalog",
	}
}

var faultName = regexp.MustCompile(`(?m)^\w+`)

// judge returns the names of the faults that a run finds, so long after noon.
func judge(t *testing.T, w *Watcher, after time.Duration, report maintain.Report, runErr error) string {
	t.Helper()
	faults, failure := w.Judge(t.Context(), noon.Add(after), report, runErr)
	if runErr == nil && failure != nil {
		t.Errorf("the watch failed: %v", failure)
	}
	if faults == nil {
		return ""
	}
	return strings.Join(faultName.FindAllString(faults.Error(), -1), " ")
}

// lasting returns a value for each step of a span.
func lasting(span time.Duration, value float64) []float64 {
	return slices.Repeat([]float64{value}, int(span/step))
}

func TestMetricsShowAFaultAtItsAlarmsThreshold(t *testing.T) {
	type metrics = map[string][]float64
	const hourBehind = 3_600_000
	expiries := lasting(2*time.Hour, 1)
	const deleted, deployed = "table TimeToLiveDeletedItemCount", "catalog Invocations"
	for name, c := range map[string]struct {
		metrics metrics
		want    string
	}{
		"quiet":              {nil, ""},
		"two bad steps":      {metrics{"archiver Errors": {9, 0, 0, 0, 9}}, ""},
		"three of six steps": {metrics{"archiver Errors": {1, 0, 1, 0, 0, 1}}, ""},
		"three of five steps": {metrics{"archiver Errors": {1, 0, 1}, "archiver Throttles": {4: 1}},
			"ArchiverFailing"},
		"between two runs": {metrics{"archiver Errors": {20: 1, 1, 1}}, "ArchiverFailing"},
		"long ago":         {metrics{"archiver Errors": {30: 1, 1, 1}}, ""},
		"a refused batch": {metrics{"archiver DestinationDeliveryFailures": {1}},
			"FailureWriteFailed RecordsDropped"},
		"not quite an hour":  {metrics{"archiver IteratorAge": lasting(2*time.Hour, hourBehind-1)}, ""},
		"behind for a while": {metrics{"archiver IteratorAge": lasting(time.Hour, hourBehind)}, ""},
		"behind for too long": {metrics{"archiver IteratorAge": lasting(75*time.Minute, hourBehind)},
			"FallingBehind"},
		"expiries and no batch": {metrics{deleted: expiries}, "StreamUnread"},
		"expiries and a batch":  {metrics{deleted: expiries, "archiver Invocations": {30: 1}}, ""},
		"expiries on their way": {metrics{deleted: lasting(time.Hour, 1)}, ""},
		"a new stream":          {metrics{deleted: expiries, deployed: {35: 1}}, ""},
		"an old deploy":         {metrics{deleted: expiries, deployed: {36: 1}}, "StreamUnread"},
	} {
		if got := judge(t, stack{metrics: c.metrics}.watcher(t), 0, maintain.Report{}, nil); got != c.want {
			t.Errorf("%s: the faults are %q, want %q", name, got, c.want)
		}
	}
}

func TestAGlobalTableIsAFaultAtOnce(t *testing.T) {
	if got := judge(t, stack{}.watcher(t), 0, maintain.Report{MissesExpiries: true}, nil); got != "GlobalTable" {
		t.Errorf("the faults are %q", got)
	}
}

func TestWhatMayPassIsAFaultOnlyAtTheSecondRun(t *testing.T) {
	const skipped, archived = "{ $.skipped.filtered > 0 }", "{ $.archived > 0 }"
	five := `{"skipped":{"filtered":5}}`
	for _, c := range []struct {
		stack         stack
		first, second string
	}{
		{stack{state: "deleted"}, "StreamUnread", "StreamUnread"},
		{stack{state: "Disabled"}, "StreamUnread", "StreamUnread"},
		{stack{state: "Updating"}, "", "StreamUnread"},
		{stack{result: "PROBLEM: no access"}, "", "StreamUnread"},
		{stack{result: "PROBLEM: Function call failed"}, "", ""},
		{stack{noDestination: true}, "RecordsDropped", "RecordsDropped"},
		{stack{logged: map[string][]string{skipped: {five}}}, "", ""},
		{stack{logged: map[string][]string{skipped: {five, five}}}, "SkippingEverything", "SkippingEverything"},
		{stack{logged: map[string][]string{skipped: {five, five}, archived: {`{"archived":1}`}}}, "", ""},
	} {
		w := c.stack.watcher(t)
		first := judge(t, w, 0, maintain.Report{}, nil)
		second := judge(t, w, time.Hour, maintain.Report{}, nil)
		if first != c.first || second != c.second {
			t.Errorf("%+v: the faults are %q and then %q", c, first, second)
		}
	}
}

func TestRunsAreCountedWithinTheAlarmsWindow(t *testing.T) {
	failed := errors.New("a job failed")
	for _, c := range []struct {
		hours   []int // of the runs that saw it
		backlog int
		err     error
		want    string // of the last of them
	}{
		{[]int{0}, 0, failed, ""},
		{[]int{0, 0}, 0, failed, ""},
		{[]int{0, 2}, 0, failed, "MaintainerFailing"},
		{[]int{0, 3}, 0, failed, ""},
		{[]int{0, 1, 2, 3, 4}, 1, nil, ""},
		{[]int{0, 1, 2, 3, 4, 6}, 1, nil, "Backlog"},
		{[]int{0, 1, 2, 3, 4, 7}, 1, nil, ""},
	} {
		w := stack{}.watcher(t)
		var got string
		for _, hour := range c.hours {
			got = judge(t, w, time.Duration(hour)*time.Hour, maintain.Report{Backlog: c.backlog}, c.err)
		}
		if got != c.want {
			t.Errorf("%+v: the faults are %q", c, got)
		}
	}
}

// When the reply to a swap is lost, the SDK sends it again, and S3 answers that the object has changed.
func TestRunCountsOnceWhenAReplyIsLost(t *testing.T) {
	w := stack{}.watcher(t)
	lost := false
	w.Archive = storetest.Hooked{Store: w.Archive, After: func(op storetest.Op, _ string) error {
		if op != storetest.Swap || lost {
			return nil
		}
		lost = true
		return store.ErrChanged
	}}
	if got := judge(t, w, 0, maintain.Report{}, errors.New("a job failed")); got != "" || !lost {
		t.Errorf("one failed run gives the faults %q, and a reply was lost = %t", got, lost)
	}
}
