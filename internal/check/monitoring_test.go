package check

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/smithy-go/encoding/cbor"

	"ttlarchive/internal/check/checktest"
	"ttlarchive/internal/store"
)

func TestMaintainerAndAlarms(t *testing.T) {
	type monitoring = checktest.Monitoring
	for name, c := range map[string]struct {
		change        func(*monitoring)
		remarks, says string
	}{
		"sound": {func(*monitoring) {}, "", "20 minutes ago"},
		"silent": {
			func(m *monitoring) { m.LastRun = m.LastRun.Add(-3 * time.Hour) }, "maintainer:finding", "3 hours ago",
		},
		"never ran":      {func(m *monitoring) { m.LastRun = time.Time{} }, "maintainer:finding", "#maintainersilent"},
		"new":            {func(m *monitoring) { m.LastRun, m.Created = time.Time{}, time.Now() }, "", "yet to come"},
		"failed":         {func(m *monitoring) { m.LastFailure = m.LastRun }, "maintainer:finding", "failed or found"},
		"failed earlier": {func(m *monitoring) { m.LastFailure = m.LastRun.Add(-time.Hour) }, "", "its last run"},
		"alarm on":       {func(m *monitoring) { m.AlarmState = "ALARM" }, "alarms:finding", "#missingfiles"},
		"undecided":      {func(m *monitoring) { m.AlarmState = "INSUFFICIENT_DATA" }, "alarms:unknown", "not judged"},
		"alarm deleted":  {func(m *monitoring) { m.AlarmState = "" }, "alarms:finding", "was deleted"},
		"no action":      {func(m *monitoring) { m.Actions = nil }, "notify:finding", "AlarmEmail"},
		"disabled":       {func(m *monitoring) { m.ActionsEnabled = false }, "notify:finding", checktest.Alarm},
		"topic gone":     {func(m *monitoring) { m.TopicGone = true }, "notify:finding", checktest.Topic},
		"AWS's key":      {func(m *monitoring) { m.TopicKey = "alias/aws/sns" }, "notify:finding", "key of your own"},
		"own key":        {func(m *monitoring) { m.TopicKey = "alias/alarms" }, "", "reaches somebody"},
		"unconfirmed": {
			func(m *monitoring) { m.Confirmed = 0 },
			"notify:finding", "no confirmed subscription",
		},
		"a function beside a dead topic": {func(m *monitoring) {
			m.TopicGone = true
			m.Actions = append(m.Actions, "arn:aws:lambda:us-east-1:123456789012:function:page")
		}, "", "reaches somebody"},
	} {
		m := checktest.Healthy()
		c.change(m)
		r := checkStackOn(t, monitoredChecker(t, nil, m), "s1")
		well := c.remarks == ""
		if remarks(r) != c.remarks || !strings.Contains(r.String(), c.says) ||
			(r.Verdict == OK) != well || (r.Err() == nil) != well {
			t.Errorf("%s: want %q and %q, got %s and\n%v", name, c.remarks, c.says, r.Verdict, r)
		}
		if slices.Equal(r.State.AlarmsOn, []string{"MissingFiles"}) != (m.AlarmState == "ALARM") {
			t.Errorf("%s: the alarms %q are on", name, r.State.AlarmsOn)
		}
	}
}

func TestAFailedLookUpIsNotOKAndBlamesIAMOnlyIfDenied(t *testing.T) {
	const expired = `{"__type":"ExpiredTokenException"}`
	for operation, c := range map[string]struct{ denied, failed, right string }{
		"DescribeTable":      {"", notFound, "dynamodb:DescribeTable"},
		"DescribeTimeToLive": {"", expired, "dynamodb:DescribeTimeToLive"},
		"Scan":               {"", expired, "dynamodb:Scan"},
		"m1":                 {"", expired, "lambda:GetEventSourceMapping"},
		"DescribeAlarms":     {cborRefusal("AccessDenied"), cborRefusal("Throttling"), "cloudwatch:DescribeAlarms"},
		"GetMetricStatistics": {
			cborRefusal("AccessDenied"), cborRefusal("Throttling"), "cloudwatch:GetMetricStatistics",
		},
		"ListStackResources": {refusal("AccessDenied"), refusal("Throttling"), "cloudformation:ListStackResources"},
		"GetTopicAttributes": {
			refusal("AuthorizationError"), refusal("InternalError"), "sns:GetTopicAttributes",
		},
	} {
		for answer, blamed := range map[string]bool{c.denied: true, c.failed: false} {
			r := checkStackOn(t, checker(t, replies{operation: answer}), "s1")
			if r.Verdict == OK || r.Err() == nil || strings.Contains(r.String(), c.right) != blamed {
				t.Errorf("%s answers %q: got %s and\n%v", operation, answer, r.Verdict, r)
			}
		}
	}
}

func cborRefusal(code string) string {
	return string(cbor.Encode(cbor.Map{"__type": cbor.String(code)}))
}

func TestIcebergUnderARegisteredLocationIsNamed(t *testing.T) {
	open := func(_ context.Context, url string) (store.Store, error) {
		if url == "ArchiveUrl" {
			return fittingArchive(t), nil
		}
		return store.Dir(t.TempDir()), nil
	}
	for pair, named := range map[[2]string]bool{
		{"on", "registered"}: true, {"on", "on"}: false, {"off", "registered"}: false,
	} {
		described := types.Stack{StackName: new("orders"), Parameters: []types.Parameter{
			{ParameterKey: new("Iceberg"), ParameterValue: &pair[0]},
			{ParameterKey: new("LakeFormation"), ParameterValue: &pair[1]},
		}}
		for _, name := range stackOutputs {
			described.Outputs = append(described.Outputs, types.Output{OutputKey: &name, OutputValue: &name})
		}
		s, err := OpenStack(t.Context(), described, open)
		if err != nil {
			t.Fatal(err)
		}
		if r := checker(t, nil).Stack(t.Context(), s); strings.Contains(remarks(r), "iceberg:advice") != named {
			t.Errorf("%q: got\n%v", pair, r)
		}
	}
}
