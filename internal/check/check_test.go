package check

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/smithy-go/encoding/cbor"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/check/checktest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
	"ttlarchive/internal/verify"
	"ttlarchive/internal/verify/audit"
)

// replies holds an answer for each operation. One that has none is denied. An answer
// for "Operation subject" goes first, where the subject is a table or the start of a page.
type replies map[string]string

func describe(view, more string) string {
	return `{"Table":{"KeySchema":[{"AttributeName":"PK","KeyType":"HASH"}],"LatestStreamArn":"s1",
		"StreamSpecification":{"StreamEnabled":` + fmt.Sprint(view != "") + `,"StreamViewType":"` + view + `"}` +
		more + `}}`
}

func checker(t *testing.T, changes replies) Checker {
	return monitoredChecker(t, changes, checktest.Healthy())
}

// monitoredChecker lets the changes go before the monitoring.
func monitoredChecker(t *testing.T, changes replies, monitoring *checktest.Monitoring) Checker {
	answers := replies{
		"DescribeTable":         describe("OLD_IMAGE", ""),
		"DescribeTimeToLive":    `{"TimeToLiveDescription":{"TimeToLiveStatus":"ENABLED","AttributeName":"ttl"}}`,
		"Scan":                  `{"Items":[]}`,
		"event-source-mappings": `{"EventSourceMappings":[]}`,
		"m1":                    `{"State":"Enabled","EventSourceArn":"s1","LastProcessingResult":"OK"}`,
		"GetCallerIdentity": "<GetCallerIdentityResponse><GetCallerIdentityResult><Account>" + ownAccount +
			"</Account></GetCallerIdentityResult></GetCallerIdentityResponse>",
	}
	maps.Copy(answers, changes)
	answer := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
		operation = cmp.Or(operation, r.PostFormValue("Action"), path.Base(r.URL.Path))
		var request struct{ TableName, ExclusiveStartTableName string }
		_ = json.NewDecoder(r.Body).Decode(&request) // not every request is JSON
		subject := cmp.Or(request.TableName, request.ExclusiveStartTableName, r.PostFormValue("NextToken"))
		answer, specific := answers[operation+" "+subject]
		if !specific {
			answer = answers[operation]
		}
		if answer == "" {
			answer = `{"__type":"AccessDeniedException"}`
		}
		w.Header().Set("Smithy-Protocol", r.Header.Get("Smithy-Protocol"))
		if strings.Contains(answer, "__type") || strings.Contains(answer, "<Error>") {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(w, answer)
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one fails the call
		r.Body = io.NopCloser(bytes.NewReader(body))
		form, _ := url.ParseQuery(string(body)) // what is no form has no values
		if _, changed := changes[cmp.Or(form.Get("Action"), path.Base(r.URL.Path))]; changed {
			answer.ServeHTTP(w, r)
		} else {
			monitoring.Before(answer).ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	config := aws.Config{
		Region: "us-east-1", BaseEndpoint: &server.URL,
		Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""), RetryMaxAttempts: 1,
	}
	recent := func(ctx context.Context, a *archive.Archive, survey *archive.Survey, s Stack) (Audit, error) {
		standing, err := audit.Recent(ctx, a, survey.Ledger, audit.Options{
			CloudWatch: cloudwatch.NewFromConfig(config), DynamoDB: dynamodb.NewFromConfig(config), Table: s.Table,
		})
		return Audit(standing), err
	}
	return Checker{SampleSize: 1000, AWS: config, Jobs: Jobs{Losses: verify.Losses, Audit: recent}}
}

// remarks lists the lines that are not OK.
func remarks(r *Report) string {
	var found []string
	for _, line := range r.Lines {
		if line.Status != OK {
			found = append(found, line.Check+":"+string(line.Status))
		}
	}
	return strings.Join(found, " ")
}

const replicated = `,"Replicas":[{"RegionName":"eu-west-1"}]`

func TestTable(t *testing.T) {
	const plain = "StreamArn=s1 PartitionKey=PK TtlAttribute=ttl Deletes=ttl"
	const noStream = "PartitionKey=PK TtlAttribute=ttl Deletes=ttl"
	encrypted := describe("OLD_IMAGE", `,"SSEDescription":{"KMSMasterKeyArn":"k1"}`)
	key := func(manager, state string) replies {
		return replies{
			"DescribeTable": encrypted,
			"DescribeKey":   `{"KeyMetadata":{"KeyManager":"` + manager + `","KeyState":"` + state + `"}}`,
		}
	}
	for name, c := range map[string]struct {
		replies
		remarks, parameters string
	}{
		"sound":      {nil, "", plain},
		"no stream":  {replies{"DescribeTable": describe("", "")}, "stream:finding", noStream},
		"keys only":  {replies{"DescribeTable": describe("KEYS_ONLY", "")}, "stream:finding", noStream},
		"TTL denied": {replies{"DescribeTimeToLive": ""}, "ttl:finding", "StreamArn=s1 PartitionKey=PK Deletes=ttl"},
		"global": {
			replies{"DescribeTable": describe("OLD_IMAGE", replicated)}, "global:advice",
			"StreamArn=s1 PartitionKey=PK TtlAttribute=ttl Deletes=inferred",
		},
		"own key":      {key("CUSTOMER", "Enabled"), "", plain + " TableKmsKeyArn=k1"},
		"disabled key": {key("CUSTOMER", "Disabled"), "encryption:finding", plain + " TableKmsKeyArn=k1"},
		"AWS's key":    {key("AWS", "Enabled"), "", plain},
		"two readers": {
			replies{"event-source-mappings": `{"EventSourceMappings":[{},{}]}`},
			"readers:advice kinesis:unknown", plain,
		},
		"one reader": {
			replies{"event-source-mappings": `{"EventSourceMappings":[{},{"State":"Disabled"}]}`}, "", plain,
		},
		"optional look-ups denied": {
			replies{"DescribeTable": encrypted, "Scan": "", "event-source-mappings": ""},
			"readers:unknown encryption:unknown items:unknown", plain + " TableKmsKeyArn=k1",
		},
	} {
		r := checkTable(t, c.replies, "")
		var words []string
		for _, p := range r.Parameters {
			words = append(words, p.argument())
		}
		if remarks(r) != c.remarks || strings.Join(words, " ") != c.parameters {
			t.Errorf("%s: want %q and %q, got\n%v", name, c.remarks, c.parameters, r)
		}
	}
}

func TestSampleOfLargeItemsStopsAtTwentyPages(t *testing.T) {
	endless := replies{"Scan": `{"Items":[{}],"LastEvaluatedKey":{"PK":{"S":"a"}}}`}
	s, err := checker(t, endless).sampleTTL(t.Context(), "Orders", "ttl")
	if err != nil || *s != (Sample{Items: 20, Missing: 20}) {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestStack(t *testing.T) {
	const gone = `{"__type":"ResourceNotFoundException"}`
	for name, c := range map[string]struct {
		replies
		remarks, says string
	}{
		"sound": {nil, "", "fit the table"},
		"disabled": {
			replies{"m1": `{"State":"Disabled","EventSourceArn":"s1"}`}, "mapping:finding", "--enabled --uuid m1",
		},
		"failing": {
			replies{"m1": `{"State":"Enabled","EventSourceArn":"s1","LastProcessingResult":"PROBLEM: x"}`},
			"mapping:finding", "log of f",
		},
		"deleted":    {replies{"m1": gone}, "mapping:finding", "was deleted"},
		"denied":     {replies{"m1": ""}, "mapping:finding", "lambda:GetEventSourceMapping"},
		"replaced":   {replies{"m1": `{"State":"Enabled","EventSourceArn":"s0"}`}, "source:finding", "StreamArn=s1"},
		"stream off": {replies{"DescribeTable": describe("", "")}, "stream:finding source:finding", "was switched off"},
		"table gone": {replies{"DescribeTable": gone}, "table:finding source:finding", "is gone"},
		"now global": {
			replies{"DescribeTable": describe("OLD_IMAGE", replicated)}, "global:advice settings:finding",
			`needs "inferred"`,
		},
	} {
		archive, err := store.Open(t.TempDir(), nil)
		failures, err2 := store.Open(t.TempDir(), nil)
		if err := cmp.Or(err, err2); err != nil {
			t.Fatal(err)
		}
		const manifest = `{"format":1,"settings":{"partition_key":"PK","ttl_attribute":"ttl"}}`
		if err := archive.Swap(t.Context(), format.ManifestKey, []byte(manifest), ""); err != nil {
			t.Fatal(err)
		}
		r := checker(t, c.replies).Stack(t.Context(), Stack{
			Table: "Orders", MappingID: "m1", Function: "f", Archive: archive, Failures: failures,
		})
		if remarks(r) != c.remarks || !strings.Contains(r.String(), c.says) {
			t.Errorf("%s: want %q and %q, got\n%v", name, c.remarks, c.says, r)
		}
	}
}

func TestParametersReachSAMQuoted(t *testing.T) {
	for value, want := range map[string]string{
		"ttl": `K=ttl`, "expires at": `K="expires at"`, `it's "$HOME" *`: `K="it's \"$HOME\" *"`,
	} {
		got, err := exec.Command("sh", "-c", `printf '%s\n' `+Parameter{"K", value}.argument()).Output()
		if err != nil || !slices.Equal(got, []byte(want+"\n")) {
			t.Errorf("%s: got %s, %v; want %s", value, got, err, want)
		}
	}
}

func TestLagIsTheLatestIteratorAge(t *testing.T) {
	point := func(second uint64, age time.Duration) cbor.Value {
		return cbor.Map{
			"Timestamp": &cbor.Tag{ID: 1, Value: cbor.Uint(second)}, "Maximum": cbor.Float64(age.Milliseconds()),
		}
	}
	for want, points := range map[string]cbor.List{
		"advice no batch":       {},
		"ok 5m0s behind":        {point(600, 5*time.Minute), point(300, 3*time.Hour)},
		"finding 3h0m0s behind": {point(300, 5*time.Minute), point(600, 3*time.Hour)},
	} {
		var r Report
		checker(t, replies{
			"GetMetricStatistics": string(cbor.Encode(cbor.Map{"Datapoints": points})),
		}).checkLag(t.Context(), &r, "f")
		if got := string(r.Lines[0].Status) + " " + r.Lines[0].Message; !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
