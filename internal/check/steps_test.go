package check

import (
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

const ttlIsOff = `{"TimeToLiveDescription":{"TimeToLiveStatus":"DISABLED"}}`

// standIns note each call, with a bar after each argument. Only describe-table answers.
const standIns = `exec 3>&1
note() { printf '%s|' "$@" >&3; echo >&3; }
aws() { note aws "$@"; if [ "$2" = describe-table ]; then echo "$ANSWER"; fi; }
sam() { note sam "$@"; }
ttlarchive() { note ttlarchive "$@"; }
`

// runPrinted runs the indented lines of a report in a shell, and returns the calls that they make.
func runPrinted(t *testing.T, r *Report, streamARN string) ([]string, error) {
	t.Helper()
	commands := regexp.MustCompile(`(?m)^ .*$`).FindAllString(r.String(), -1)
	shell := exec.CommandContext(t.Context(), "sh", "-c", standIns+strings.Join(commands, "\n"))
	shell.Env = []string{"ANSWER=" + streamARN, "PATH=" + t.TempDir()}
	out, err := shell.Output()
	return strings.Split(strings.TrimSpace(string(out)), "\n"), err
}

// checkTable checks a busy table, unless the changes say otherwise.
func checkTable(t *testing.T, changes replies, attribute string) *Report {
	t.Helper()
	answers := replies{"GetMetricStatistics": dailyExpiries(2e6)}
	maps.Copy(answers, changes)
	c := checker(t, answers)
	c.TTLAttribute = attribute
	r, err := c.Table(t.Context(), "Orders")
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestThePrintedStepsRunInTheSafeOrder(t *testing.T) {
	const (
		orders    = "|--table-name|Orders|--region|us-east-1|"
		streamOff = "aws|dynamodb|update-table" + orders + "--stream-specification|StreamEnabled=false|"
		streamOn  = "aws|dynamodb|update-table" + orders +
			"--stream-specification|StreamEnabled=true,StreamViewType=NEW_AND_OLD_IMAGES|"
		wait    = "aws|dynamodb|wait|table-exists" + orders
		lookUp  = "aws|dynamodb|describe-table" + orders + "--query|Table.LatestStreamArn|--output|text|"
		build   = "sam|build|"
		stack   = "sam|deploy|--stack-name|ttl-archive-Orders|--config-env|ttl-archive-Orders|--region|us-east-1|"
		options = "|--capabilities|CAPABILITY_IAM|--resolve-s3|--parameter-overrides|"
		deploy  = stack + "--no-confirm-changeset|--save-params" + options
		guided  = stack + "--guided" + options
		verify  = "ttlarchive|check|--stack|ttl-archive-Orders|--region|us-east-1|"
		ttlOn   = "aws|dynamodb|update-time-to-live" + orders + "--time-to-live-specification|"
	)
	for name, c := range map[string]struct {
		replies
		attribute string
		want      []string
	}{
		"TTL is on": {
			nil, "", []string{build, deploy + "StreamArn=s1|PartitionKey=PK|TtlAttribute=ttl|Deletes=ttl|", verify},
		},
		"nothing is on": {replies{"DescribeTimeToLive": ttlIsOff, "DescribeTable": describe("", "")}, "it's $due, ok",
			[]string{
				streamOn, wait, build, lookUp,
				deploy + `StreamArn=s2|PartitionKey=PK|TtlAttribute="it's $due, ok"|Deletes=ttl|Monitoring=essential|`,
				verify, ttlOn + `{"Enabled":true,"AttributeName":"it's $due, ok"}|`,
			}},
		"no attribute is named": {replies{"DescribeTimeToLive": ttlIsOff}, "", []string{
			build, guided + "StreamArn=s1|PartitionKey=PK|Deletes=ttl|Monitoring=essential|", verify,
		}},
		"a name that SAM must ask for": {replies{"DescribeTimeToLive": ttlIsOff}, "a\n\u009b", []string{
			build, guided + "StreamArn=s1|PartitionKey=PK|Deletes=ttl|Monitoring=essential|", verify,
			ttlOn + `{"Enabled":true,"AttributeName":"a\n\u009b"}|`,
		}},
		"keys only": {replies{"DescribeTable": describe("KEYS_ONLY", "")}, "", []string{
			streamOff, wait, streamOn, wait, build, lookUp,
			deploy + "StreamArn=s2|PartitionKey=PK|TtlAttribute=ttl|Deletes=ttl|", verify,
		}},
	} {
		calls, err := runPrinted(t, checkTable(t, c.replies, c.attribute), "s2")
		if got, want := strings.Join(calls, "\n"), strings.Join(c.want, "\n"); got != want || err != nil {
			t.Errorf("%s: got %v and\n%s\nwant\n%s", name, err, got, want)
		}
	}
}

func TestNothingIsDeployedWithoutAStreamARN(t *testing.T) {
	calls, err := runPrinted(t, checkTable(t, replies{"DescribeTable": describe("", "")}, ""), "")
	if err == nil || strings.Contains(strings.Join(calls, ""), "sam|deploy") {
		t.Errorf("got %v and %q", err, calls)
	}
}

func TestEachTableGetsAValidStackNameOfItsOwn(t *testing.T) {
	valid := regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]{0,63}$`)
	seen := map[string]bool{}
	long := strings.Repeat("x", 254)
	for _, table := range []string{"orders", "Orders", "a-b", "a_b", "a.b", "2026", long + "1", long + "2"} {
		name := stackName(livetable.Ref{Name: table})
		if !valid.MatchString(name) || seen[name] || name == table {
			t.Errorf("%s gets %s", table, name)
		}
		seen[name] = true
	}
}

func TestEstimateOfWhatExpiresAtOnce(t *testing.T) {
	now := time.Now()
	items := fmt.Sprintf(`{"Items":[{"due":{"N":"%d"}},{"due":{"N":"%d"}},{"due":{"N":"%d"}},{}]`,
		now.AddDate(0, 0, -1).Unix(), now.AddDate(0, 0, 1).Unix(), now.AddDate(-6, 0, 0).Unix())
	endless := items + `,"LastEvaluatedKey":{"PK":{"S":"a"}}}`
	for _, c := range []struct{ page, itemCount, says, estimate string }{
		{items + "}", "0", "10 of the table's 40 items", "10"},
		{endless, "8000", "about 2000 of the table's 8000 items (20 of 80 sampled)", "2000"},
		{endless, "0", "no current count", "null"},
	} {
		r := checkTable(t, replies{
			"DescribeTimeToLive": ttlIsOff, "Scan": c.page,
			"DescribeTable": describe("OLD_IMAGE", `,"ItemCount":`+c.itemCount),
		}, "due")
		estimate, err := json.Marshal(r.ExpiredEstimate)
		if err != nil || string(estimate) != c.estimate || !strings.Contains(r.String(), c.says) {
			t.Errorf("want %s and %q, got %s and\n%v", c.estimate, c.says, estimate, r)
		}
	}
}

func TestAnotherAttributeThanTheTablesIsAFinding(t *testing.T) {
	r := checkTable(t, nil, "other")
	if remarks(r) != "ttl:finding" || !strings.Contains(r.String(), "TtlAttribute=ttl") {
		t.Errorf("got\n%v", r)
	}
}

func TestAStackSaysWhetherTTLCanBeTurnedOn(t *testing.T) {
	for name, c := range map[string]struct {
		replies
		ready bool
	}{
		"sound":    {replies{}, true},
		"starting": {replies{"m1": `{"State":"Creating","EventSourceArn":"s1"}`}, false},
		"replaced": {replies{"m1": `{"State":"Enabled","EventSourceArn":"s0"}`}, false},
	} {
		archive := store.Dir(t.TempDir())
		stored := `{"format":1,"settings":{"partition_key":"PK","ttl_attribute":"due"}}`
		if err := archive.Swap(t.Context(), format.ManifestKey, []byte(stored), ""); err != nil {
			t.Fatal(err)
		}
		c.replies["DescribeTimeToLive"] = ttlIsOff
		r := checker(t, c.replies).Stack(t.Context(), Stack{
			Table: "Orders", MappingID: "m1", Function: "f", Archive: archive, Failures: store.Dir(t.TempDir()),
		})
		calls, err := runPrinted(t, r, "")
		turnedOn := strings.HasSuffix(calls[0], `|{"Enabled":true,"AttributeName":"due"}|`)
		passed := r.Count(Finding) == 0
		if err != nil || turnedOn != c.ready || passed != c.ready || strings.Contains(remarks(r), "settings") {
			t.Errorf("%s: got %v, %q and\n%v", name, err, calls, r)
		}
	}
}

func TestAnAttributeThatNoItemHasGetsTheNearSpelling(t *testing.T) {
	const due = `{"N":"9999999999"}`
	for name, c := range map[string]struct {
		items string
		named bool
	}{
		"another case":    {`{"ttl":` + due + `},{}`, true},
		"nothing like it": {`{"Total":` + due + `}`, false},
		"only in a map":   {`{"meta":{"M":{"ttl":` + due + `}}}`, false},
		"some have it":    {`{"ttl":` + due + `},{"TTL":` + due + `}`, false},
		"it is NULL":      {`{"ttl":` + due + `,"TTL":{"NULL":true}}`, false},
	} {
		r := checkTable(t, replies{"DescribeTimeToLive": ttlIsOff, "Scan": `{"Items":[` + c.items + `]}`}, "TTL")
		want := "ttl:finding items:advice expired:advice monitoring:advice"
		if c.named {
			want = "ttl:finding items:advice items:advice expired:advice monitoring:advice"
		}
		if remarks(r) != want || strings.Contains(r.String(), `has "TTL", but some have "ttl"`) != c.named {
			t.Errorf("%s: want %q, got\n%v", name, want, r)
		}
	}
}
