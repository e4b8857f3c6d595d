package check

import (
	"maps"
	"strings"
	"testing"

	"github.com/aws/smithy-go/encoding/cbor"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

const (
	ownAccount, otherAccount = "111111111111", "222222222222"

	ownTable     = "arn:aws:dynamodb:us-east-1:" + ownAccount + ":table/Orders"
	otherTable   = "arn:aws:dynamodb:us-east-1:" + otherAccount + ":table/Orders"
	ownKinesis   = "arn:aws:kinesis:us-east-1:" + ownAccount + ":stream/changes"
	otherKinesis = "arn:aws:kinesis:us-east-1:" + otherAccount + ":stream/changes"

	destinations = "DescribeKinesisStreamingDestination"
	notFound     = `{"__type":"ResourceNotFoundException"}`
	activeStream = `{"StreamDescriptionSummary":{"StreamStatus":"ACTIVE"}}`
)

func destination(stream, status string) string {
	return `{"KinesisDataStreamDestinations":[{"StreamArn":"old","DestinationStatus":"DISABLED"},
		{"StreamArn":"` + stream + `","DestinationStatus":"` + status + `"}]}`
}

func withStream(stream string) string {
	return strings.Replace(describe("OLD_IMAGE", ""), "s1", stream, 1)
}

func mappingOf(stream, more string) string {
	return `{"State":"Enabled","EventSourceArn":"` + stream + `"` + more + `}`
}

func dailyExpiries(sums ...float64) string {
	var points cbor.List
	for _, sum := range sums {
		points = append(points, cbor.Map{"Sum": cbor.Float64(sum)})
	}
	return string(cbor.Encode(cbor.Map{"Datapoints": points}))
}

func fittingArchive(t *testing.T) store.Store {
	t.Helper()
	archive := store.Dir(t.TempDir())
	const manifest = `{"format":1,"settings":{"partition_key":"PK","ttl_attribute":"ttl"}}`
	if err := archive.Swap(t.Context(), format.ManifestKey, []byte(manifest), ""); err != nil {
		t.Fatal(err)
	}
	return archive
}

func checkStackOn(t *testing.T, c Checker, stream string) *Report {
	t.Helper()
	return c.Stack(t.Context(), Stack{
		Table: "Orders", StreamARN: stream, MappingID: "m1", Function: "f",
		Archive: fittingArchive(t), Failures: store.Dir(t.TempDir()),
	})
}

// The table's own stream is off throughout.
func TestAKinesisSource(t *testing.T) {
	filtered := func(table string) string {
		return mappingOf(ownKinesis, `,"FilterCriteria":{"Filters":[
			{"Pattern":"{\"data\":{\"eventName\":[\"REMOVE\"],\"tableName\":[\"`+table+`\"]}}"}]}`)
	}
	for name, c := range map[string]struct {
		replies
		remarks, says string
	}{
		"sound":    {nil, "", "active Kinesis destination"},
		"updating": {replies{destinations: destination(ownKinesis, "UPDATING")}, "", "active Kinesis destination"},
		"disabled": {
			replies{destinations: destination(ownKinesis, "DISABLED")}, "source:finding",
			"enable-kinesis-streaming-destination --table-name Orders --region us-east-1 --stream-arn " + ownKinesis,
		},
		"moved":         {replies{destinations: destination("k2", "ACTIVE")}, "source:finding", "KinesisStreamArn=k2"},
		"stream gone":   {replies{"DescribeStreamSummary": notFound}, "source:finding", "changes is gone"},
		"denied":        {replies{destinations: ""}, "source:finding", "dynamodb:" + destinations},
		"stream denied": {replies{"DescribeStreamSummary": ""}, "source:finding", "kinesis:DescribeStreamSummary"},
		"mapping off": {replies{"m1": strings.Replace(filtered("Orders"), "Enabled", "Disabled", 1)},
			"mapping:finding", "only for its retention period"},
		"another filter": {replies{"m1": filtered("Users")}, "mapping:finding", "its filter was changed"},
	} {
		answers := replies{
			"DescribeTable": describe("", ""), "m1": filtered("Orders"),
			destinations: destination(ownKinesis, "ACTIVE"), "DescribeStreamSummary": activeStream,
		}
		maps.Copy(answers, c.replies)
		checker := checker(t, answers)
		r := checkStackOn(t, checker, ownKinesis)
		if remarks(r) != c.remarks || !strings.Contains(r.String(), c.says) {
			t.Errorf("%s: want %q and %q, got\n%v", name, c.remarks, c.says, r)
		}
		broken, err := Stream(t.Context(), checker.AWS, "Orders", ownKinesis)
		if (broken != "" || err != nil) != (c.remarks == "source:finding") {
			t.Errorf("%s: the maintainer's check gives %q and %v", name, broken, err)
		}
	}
}

// This account has a table of the same name, whose stream is off.
func TestATableInAnotherAccount(t *testing.T) {
	const dynamoDBStream = otherTable + "/stream/1"
	for stream, want := range map[string]string{
		dynamoDBStream: "ttl:unknown settings:unknown",
		otherKinesis:   "ttl:unknown settings:unknown source:unknown",
	} {
		c := checker(t, replies{
			"DescribeTable": describe("", ""), "DescribeTable " + otherTable: withStream(dynamoDBStream),
			"Scan": "", "Scan " + otherTable: `{"Items":[]}`,
			"m1": mappingOf(stream, ""), "DescribeStreamSummary": activeStream,
		})
		if r := checkStackOn(t, c, stream); remarks(r) != want || r.Verdict != Unknown || r.Err() == nil {
			t.Errorf("want %q, got\n%v", want, r)
		}
		if broken, err := Stream(t.Context(), c.AWS, "Orders", stream); broken != "" || err != nil {
			t.Errorf("%s: got %q and %v", stream, broken, err)
		}
	}
}

func TestATableNamedByItsARN(t *testing.T) {
	c := checker(t, replies{"GetMetricStatistics": dailyExpiries()})
	c.TTLAttribute = "ttl"
	for table, want := range map[string]string{ownTable: "", otherTable: "ttl:unknown monitoring:advice"} {
		r, err := c.Table(t.Context(), table)
		if err != nil {
			t.Fatal(err)
		}
		sharesStackName := strings.Contains(r.String(), "--stack-name ttl-archive-Orders ")
		if remarks(r) != want || sharesStackName != (table == ownTable) {
			t.Errorf("want %q, got\n%v", want, r)
		}
	}
	_, err := c.Table(t.Context(), strings.Replace(ownTable, "us-east-1", "eu-west-1", 1))
	if err == nil || !strings.Contains(err.Error(), "--region eu-west-1") {
		t.Errorf("got %v", err)
	}
}

func TestACrowdedStreamLeadsToKinesis(t *testing.T) {
	const encrypted = `{"StreamDescriptionSummary":{"EncryptionType":"KMS","KeyId":"alias/changes"}}`
	const onKinesis = "|KinesisStreamArn=" + ownKinesis + "|SourceTable=Orders|"
	const archived = `{"EventSourceMappings":[{},{"FunctionArn":"arn:function:orders-ArchiverFunction-a1"}]}`
	for name, c := range map[string]struct {
		replies
		source, says string
	}{
		"active": {nil, onKinesis, "also writes to"},
		"own key": {
			replies{"DescribeStreamSummary": encrypted, "DescribeKey": `{"KeyMetadata":{"Arn":"k1"}}`},
			onKinesis + "KinesisKmsKeyArn=k1|", "also writes to",
		},
		"none":             {replies{destinations: "{}"}, "|StreamArn=s1|", "enable-kinesis-streaming-destination"},
		"stream gone":      {replies{"DescribeStreamSummary": notFound}, "|StreamArn=s1|", "create a Kinesis"},
		"archived already": {replies{"event-source-mappings": archived}, "|StreamArn=s1|", "ok       readers"},
	} {
		answers := replies{
			"event-source-mappings": `{"EventSourceMappings":[{},{}]}`,
			destinations:            destination(ownKinesis, "ACTIVE"), "DescribeStreamSummary": activeStream,
		}
		maps.Copy(answers, c.replies)
		r := checkTable(t, answers, "")
		calls, err := runPrinted(t, r, "")
		if err != nil || !strings.Contains(calls[1], "|--parameter-overrides"+c.source+"PartitionKey=") ||
			!strings.Contains(r.String(), c.says) {
			t.Errorf("%s: got %v, %q and\n%v", name, err, calls, r)
		}
	}
}

func TestOnlyAQuietTableGetsEssentialMonitoring(t *testing.T) {
	large := describe("OLD_IMAGE", `,"ItemCount":1000000`)
	for name, c := range map[string]struct {
		replies
		essential bool
	}{
		"quiet":          {replies{"GetMetricStatistics": dailyExpiries(5, 999_999), "DescribeTable": large}, true},
		"no expiries":    {replies{"GetMetricStatistics": dailyExpiries()}, true},
		"one busy day":   {replies{"GetMetricStatistics": dailyExpiries(1e6, 5)}, false},
		"denied":         {replies{"GetMetricStatistics": ""}, false},
		"TTL off, small": {replies{"DescribeTimeToLive": ttlIsOff}, true},
		"TTL off, large": {replies{"DescribeTimeToLive": ttlIsOff, "DescribeTable": large}, false},
	} {
		calls, err := runPrinted(t, checkTable(t, c.replies, "ttl"), "")
		if err != nil || strings.HasSuffix(calls[1], "|Monitoring=essential|") != c.essential {
			t.Errorf("%s: got %v and %q", name, err, calls)
		}
	}
}
