package audit

import (
	"context"
	"errors"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	cloudwatchtypes "github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/smithy-go"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
)

// asked notes which table an audit looks at.
type asked struct {
	*fixture
	metric, described string
}

func (a *asked) GetMetricData(
	ctx context.Context, in *cloudwatch.GetMetricDataInput, _ ...func(*cloudwatch.Options),
) (*cloudwatch.GetMetricDataOutput, error) {
	query := in.MetricDataQueries[0]
	a.metric = aws.ToString(query.AccountId) + "/" + *query.MetricStat.Metric.Dimensions[0].Value
	return a.fixture.GetMetricData(ctx, in)
}

func (a *asked) DescribeTable(
	ctx context.Context, in *dynamodb.DescribeTableInput, _ ...func(*dynamodb.Options),
) (*dynamodb.DescribeTableOutput, error) {
	a.described = *in.TableName
	return a.fixture.DescribeTable(ctx, in)
}

func auditOn(f *fixture, stream string) (*asked, []Day, error) {
	f.changeManifest(func(m *archive.Manifest) { m.Stack = "arn:aws:cloudformation:us-east-1:111111111111:stack/s/1" })
	client := &asked{fixture: f}
	days, err := Run(f.t.Context(), f.open(), Options{
		CloudWatch: client, DynamoDB: client, StreamARN: stream, Days: format.OneDay(someDay), Now: f.now,
	})
	return client, days, err
}

const otherTable = "arn:aws:dynamodb:us-east-1:222222222222:table/Sessions"

func TestTheTableIsLookedUpInItsStreamsAccount(t *testing.T) {
	for stream, want := range map[string]string{
		"arn:aws:dynamodb:us-east-1:111111111111:table/Sessions/stream/1": "/Sessions Sessions",
		"arn:aws:kinesis:us-east-1:222222222222:stream/changes":           "222222222222/Sessions " + otherTable,
		otherTable + "/stream/1":                                          "222222222222/Sessions " + otherTable,
	} {
		client, days, err := auditOn(withCounts(t, 5), stream)
		if got := client.metric + " " + client.described; err != nil || got != want || days[0].Verdict != Complete {
			t.Errorf("%s: asked for %q, and got %v and %v", stream, got, days, err)
		}
	}
}

func TestMetricsThatAnotherAccountDoesNotShareAreUnknown(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"empty":     func(f *fixture) { clear(f.points) },
		"Forbidden": func(f *fixture) { f.status = cloudwatchtypes.StatusCodeForbidden },
		"denied":    func(f *fixture) { f.metricErr = &smithy.GenericAPIError{Code: "AccessDenied"} },
		"invalid":   func(f *fixture) { f.metricErr = &smithy.GenericAPIError{Code: "ValidationError"} },
	} {
		f := withCounts(t, 5)
		change(f)
		_, days, err := auditOn(f, otherTable+"/stream/1")
		if err != nil || days[0].Verdict != Unknown {
			t.Fatalf("%s: got %v and %v", name, days, err)
		}
		f.expectText(days[0].Reason, "cross-account observability")
	}
	f := withCounts(t, 5)
	f.metricErr = errors.New("throttled")
	if _, days, err := auditOn(f, otherTable+"/stream/1"); err == nil {
		t.Errorf("a failure that may pass gave %v", days)
	}
}
