// Package checktest stands in for what AWS tells of a stack's maintainer and alarms.
package checktest

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"time"

	"github.com/aws/smithy-go/encoding/cbor"
)

// The names of the stand-in's resources.
const (
	Maintainer = "maintainer"
	Alarm      = "orders-MissingFilesAlarm-1"
	Topic      = "arn:aws:sns:us-east-1:123456789012:alarms"
)

// Monitoring is a stack with a maintainer and one alarm.
type Monitoring struct {
	Created              time.Time
	LastRun, LastFailure time.Time // zero for none
	AlarmState           string    // empty if the alarm was deleted
	Actions              []string
	ActionsEnabled       bool
	TopicGone            bool
	TopicKey             string
	Confirmed            int // of the topic's subscriptions
}

// Healthy returns a stack of which nothing is wrong.
func Healthy() *Monitoring {
	now := time.Now().Truncate(time.Second)
	return &Monitoring{
		Created: now.AddDate(0, -1, 0), LastRun: now.Add(-20 * time.Minute),
		AlarmState: "OK", Actions: []string{Topic}, ActionsEnabled: true, Confirmed: 1,
	}
}

// Before answers the requests that it knows, and passes the others on.
func (m *Monitoring) Before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one fails the call
		r.Body = io.NopCloser(bytes.NewReader(body))
		form, _ := url.ParseQuery(string(body)) // what is no form has no values
		switch operation := cmp.Or(form.Get("Action"), path.Base(r.URL.Path)); {
		case operation == "ListStackResources":
			m.listResources(w)
		case operation == "GetTopicAttributes":
			m.describeTopic(w)
		case operation == "DescribeAlarms":
			m.describeAlarms(w)
		case operation == "GetMetricStatistics" && bytes.Contains(body, []byte("IteratorAge")):
			writePoint(w, "Maximum", time.Now())
		case operation == "GetMetricStatistics" && bytes.Contains(body, []byte("Invocations")):
			writePoint(w, "Sum", m.LastRun)
		case operation == "GetMetricStatistics" && bytes.Contains(body, []byte("Errors")):
			writePoint(w, "Sum", m.LastFailure)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (m *Monitoring) listResources(w io.Writer) {
	const member = "<member><LogicalResourceId>%s</LogicalResourceId><PhysicalResourceId>%s</PhysicalResourceId>" +
		"<ResourceType>%s</ResourceType><LastUpdatedTimestamp>%s</LastUpdatedTimestamp></member>"
	now := time.Now().UTC().Format(time.RFC3339)
	fmt.Fprint(w, "<Response><ListStackResourcesResult><StackResourceSummaries>")
	fmt.Fprintf(w, member, "MaintainerFunction", Maintainer, "AWS::Lambda::Function", now)
	fmt.Fprintf(w, member, "MissingFilesAlarm", Alarm, "AWS::CloudWatch::Alarm", m.Created.UTC().Format(time.RFC3339))
	fmt.Fprint(w, "</StackResourceSummaries></ListStackResourcesResult></Response>")
}

func (m *Monitoring) describeTopic(w http.ResponseWriter) {
	if m.TopicGone {
		http.Error(w, "<ErrorResponse><Error><Code>NotFound</Code></Error></ErrorResponse>", http.StatusNotFound)
		return
	}
	fmt.Fprintf(w, "<Response><GetTopicAttributesResult><Attributes>"+
		"<entry><key>SubscriptionsPending</key><value>1</value></entry>"+
		"<entry><key>SubscriptionsConfirmed</key><value>%d</value></entry>"+
		"<entry><key>KmsMasterKeyId</key><value>%s</value></entry>"+
		"</Attributes></GetTopicAttributesResult></Response>", m.Confirmed, m.TopicKey)
}

func (m *Monitoring) describeAlarms(w http.ResponseWriter) {
	var alarms, actions cbor.List
	for _, action := range m.Actions {
		actions = append(actions, cbor.String(action))
	}
	if m.AlarmState != "" {
		alarms = append(alarms, cbor.Map{
			"AlarmName": cbor.String(Alarm), "StateValue": cbor.String(m.AlarmState),
			"AlarmActions": actions, "ActionsEnabled": cbor.Bool(m.ActionsEnabled),
		})
	}
	writeCBOR(w, cbor.Map{"MetricAlarms": alarms})
}

func writePoint(w http.ResponseWriter, statistic string, at time.Time) {
	var points cbor.List
	if !at.IsZero() {
		stamp := &cbor.Tag{ID: 1, Value: cbor.Float64(at.Unix())}
		points = append(points, cbor.Map{"Timestamp": stamp, statistic: cbor.Float64(1)})
	}
	writeCBOR(w, cbor.Map{"Datapoints": points})
}

func writeCBOR(w http.ResponseWriter, reply cbor.Map) {
	w.Header().Set("Smithy-Protocol", "rpc-v2-cbor")
	_, _ = w.Write(cbor.Encode(reply)) // the client notices a failure
}
