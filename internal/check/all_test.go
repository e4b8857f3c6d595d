package check

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/store"
)

// stackXML has no outputs but those that every stack has: none of a dashboard.
func stackXML(name, table, stream, mapping string) string {
	var outputs strings.Builder
	for key, value := range map[string]string{
		"TableName": table, "StreamArn": stream, "MappingId": mapping,
		"ArchiverFunctionName": "f", "ArchiveUrl": "archive", "FailureUrl": "failures",
	} {
		fmt.Fprintf(&outputs, "<member><OutputKey>%s</OutputKey><OutputValue>%s</OutputValue></member>", key, value)
	}
	return fmt.Sprintf("<member><StackName>%s</StackName><StackId>arn:aws:cloudformation:us-east-1:%s:stack/%[1]s/1"+
		"</StackId><Outputs>%[3]s</Outputs></member>", name, ownAccount, outputs.String())
}

func stacksPage(members ...string) string {
	return "<DescribeStacksResponse><DescribeStacksResult>" + strings.Join(members, "") +
		"</DescribeStacksResult></DescribeStacksResponse>"
}

// refusal is an error of CloudFormation or SNS.
func refusal(code string) string {
	return "<ErrorResponse><Error><Code>" + code + "</Code></Error></ErrorResponse>"
}

func checkAll(t *testing.T, answers replies) (Overview, error) {
	t.Helper()
	stores := map[string]store.Store{"archive": fittingArchive(t), "failures": store.Dir(t.TempDir())}
	return checker(t, answers).All(t.Context(), func(_ context.Context, url string) (store.Store, error) {
		return stores[url], nil
	})
}

func TestAllTables(t *testing.T) {
	const otherStream = otherTable + "/stream/1"
	overview, err := checkAll(t, replies{
		"ListTables":        `{"TableNames":["Denied","Dropped","Orders"],"LastEvaluatedTableName":"Orders"}`,
		"ListTables Orders": `{"TableNames":["Plain","Sound","Twice"]}`,
		"DescribeStacks": stacksPage("<Stacks>", stackXML("sound", "Sound", "s1", "m1"),
			stackXML("b", "Twice", "s1", "deleted"), stackXML("app", "Orders", "", ""),
			"</Stacks><NextToken>more</NextToken>"),
		"DescribeStacks more": stacksPage("<Stacks>", stackXML("a", "Twice", "s1", "m1"),
			stackXML("remote", "Orders", otherStream, "m2"), stackXML("left", "Gone", "s1", "m1"), "</Stacks>"),
		"DescribeTimeToLive Denied":   "",
		"DescribeTimeToLive Dropped":  notFound,
		"DescribeTimeToLive Plain":    ttlIsOff,
		"DescribeTable Gone":          notFound,
		"DescribeTable " + otherTable: withStream(otherStream),
		"m2":                          mappingOf(otherStream, ""),
		"deleted":                     notFound,
		"Scan":                        `{"Items":[{"ttl":{"S":"a finding, if it were read"}}]}`,
	})
	want := []string{
		`{"table":"Denied","stack":null,"ok":false,"stacks":[]`,
		`{"table":"Gone","stack":"left","ok":false,"stacks":["left"]`,
		`{"table":"Orders","stack":null,"ok":false,"stacks":[]`,
		`{"table":"Sound","stack":"sound","ok":true,"stacks":["sound"]`,
		`{"table":"Twice","stack":"b","ok":false,"stacks":["a","b"]`,
		`{"table":"` + otherTable + `","stack":"remote","ok":false,"stacks":["remote"]`,
	}
	if err != nil || len(overview) != len(want) {
		t.Fatalf("got %v and\n%v", err, overview)
	}
	for i, health := range overview {
		if got, err := json.Marshal(health); err != nil || !strings.HasPrefix(string(got), want[i]) {
			t.Errorf("got %s and %v, want %s", got, err, want[i])
		}
	}
	for _, part := range []string{"Denied: ttl: not checked", "check --table Orders", "Twice, stack b: mapping"} {
		if !strings.Contains(overview.String(), part) {
			t.Errorf("%q is missing in\n%v", part, overview)
		}
	}
	if got := fmt.Sprint(overview.Err()); got != "5 of 6 tables may lose items" {
		t.Errorf("got %s", got)
	}
}

func TestAListThatCannotBeReadIsAnError(t *testing.T) {
	for right, answers := range map[string]replies{
		"dynamodb:ListTables":       {"DescribeStacks": stacksPage()},
		"cloudformation:ListStacks": {"DescribeStacks": refusal("AccessDenied")},
	} {
		if _, err := checkAll(t, answers); err == nil || !strings.Contains(err.Error(), right) {
			t.Errorf("%s: got %v", right, err)
		}
	}
}

func TestAListThatFailsOtherwiseBlamesNoRight(t *testing.T) {
	_, err := checkAll(t, replies{"DescribeStacks": refusal("ExpiredToken")})
	if err == nil || strings.Contains(err.Error(), "needs") {
		t.Errorf("got %v", err)
	}
}

func TestATableThatCouldNotBeLookedAtIsNotOK(t *testing.T) {
	overview, err := checkAll(t, replies{
		"ListTables":     `{"TableNames":["Orders"]}`,
		"DescribeStacks": stacksPage("<Stacks>", stackXML("orders", "Orders", "s1", "m1"), "</Stacks>"),
		"DescribeAlarms": "",
	})
	if err != nil {
		t.Fatal(err)
	}
	health := overview[0]
	lastRun := health.States[0].MaintainerLastRun.Format(time.RFC3339)
	shown := strings.Contains(overview.String(), lastRun)
	if health.OK || health.Verdict != Unknown || overview.Err() == nil || !shown {
		t.Errorf("got %v and\n%v", overview.Err(), overview)
	}
}
