//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// These tests take paths that need rights of their own, so that TestRightsSuffice sees their requests.

func TestRollbackEmptiesTheBucketAfterTheMaintainerRan(t *testing.T) {
	rollingBack := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<DescribeStacksResponse><DescribeStacksResult><Stacks><member>"+
			"<StackStatus>ROLLBACK_IN_PROGRESS</StackStatus>"+
			"</member></Stacks></DescribeStacksResult></DescribeStacksResponse>")
	}))
	defer rollingBack.Close()
	table, stream := checkedTable(t)
	s := undeployedStack(t, newDatabase(t))
	moto(t).keepVersions(t, s.bucket)
	s.url = "s3://" + s.bucket
	s.deploy(t, cfn.RequestCreate, map[string]string{
		"ArchiveUrl": s.url, "OwnBucket": "true", "Iceberg": "on", "TableName": table, "StreamArn": stream,
	})
	s.maintainer(t)(t)

	s.catalog = startFunction(t, catalogBootstrap(t), "AWS_ENDPOINT_URL_CLOUDFORMATION="+rollingBack.URL)
	s.deploy(t, cfn.RequestDelete, nil)
	_, err := moto(t).s3.DeleteBucket(t.Context(), &s3.DeleteBucketInput{Bucket: &s.bucket})
	check(t, err)
}

func TestADeployComparesTheTTLAttributeWithTheTable(t *testing.T) {
	table, stream := checkedTable(t)
	s := undeployedStack(t, newDatabase(t))
	source := map[string]string{"TableName": table, "StreamArn": stream, "Deletes": "inferred", "TtlAttribute": "ttl"}
	if reason := s.request(t, cfn.RequestCreate, source).Reason; !strings.Contains(reason, `expire by "expires at"`) {
		t.Fatalf("the deploy with a wrong TtlAttribute gives the reason %q", reason)
	}
	source["TtlAttribute"] = "expires at"
	s.deploy(t, cfn.RequestCreate, source)
}

// leaveErasedValue stores the value of erasedUser in a data file, a quarantine object and a failure object, each
// beside another user's record, and leaves an earlier version of each.
func (s *jobStack) leaveErasedValue(t *testing.T, lot int) {
	t.Helper()
	const (
		theirs = `"UserID":{"S":"` + erasedUser + `"}`
		others = `"UserID":{"S":"ann"}`
		flaw   = `"n":{"N":"x"}`
	)
	record := func(name string, attributes ...string) row {
		return expiry(fmt.Sprint(name, lot), yesterday, attributes...)
	}
	s.archive(t, batch(t, record("a", theirs), record("b", others),
		record("c", theirs, flaw), record("d", others, flaw)))
	failure, err := json.Marshal(row{
		"DDBStreamBatchInfo": row{"batchSize": 3}, // One is missing, so no replay ends with it.
		"payload":            row{"Records": []row{record("e", theirs), record("f", others)}},
	})
	check(t, err)
	failures := strings.TrimPrefix(s.failureURL, "s3://")
	moto(t).keepVersions(t, failures)
	for range 2 {
		_, err := moto(t).s3.PutObject(t.Context(), &s3.PutObjectInput{
			Bucket: &failures, Key: new(fmt.Sprint("aws/lambda/", lot)), Body: bytes.NewReader(failure),
		})
		check(t, err)
	}
}

func (s *jobStack) expectErased(t *testing.T) {
	t.Helper()
	for _, bucket := range []string{s.bucket, strings.TrimPrefix(s.failureURL, "s3://")} {
		for _, text := range everyVersion(t, bucket) {
			if name, content, _ := strings.Cut(text, "\n"); strings.Contains(content, erasedUser) {
				t.Errorf("%s still holds the erased value", name)
			}
		}
	}
}

func (s *stack) expectIcebergEntry(t *testing.T, want bool) {
	t.Helper()
	_, err := moto(t).glue().GetTable(t.Context(),
		&glue.GetTableInput{DatabaseName: &s.database, Name: new("deletions_iceberg")})
	if (err == nil) != want {
		t.Errorf("the Iceberg table's entry: %v; want one: %v", err, want)
	}
}

func TestWorkersAndMaintainerEraseInAnIcebergArchive(t *testing.T) {
	s := newJobStack(t)
	s.deploy(t, cfn.RequestUpdate, map[string]string{"Iceberg": "on"})
	s.remotely(t, 0, workerFaults{}, "compact")
	s.expectIcebergEntry(t, true)

	s.leaveErasedValue(t, 0)
	s.remotely(t, 0, workerFaults{}, "erase", "--where", "UserID="+erasedUser, "--yes")
	s.expectErased(t)

	// What arrives after the erasure is left to the maintainer.
	s.leaveErasedValue(t, 1)
	stream, _ := failedBatch(t, s.bucket, "key")
	maintainer := startFunction(t, maintainerBootstrap(t), slices.Concat(s.environment(), []string{
		"FAILURE_URL=" + s.failureURL, "TABLE_NAME=" + s.bucket, "STREAM_ARN=" + stream,
		"STATE_MACHINE_ARN=" + s.machine.arn, s.machine.endpoint(), cloudWatchEndpoint(t),
	})...)
	maintainer.mustInvoke(t, jsonFile(t, row{}))
	s.expectErased(t)

	s.remotely(t, 0, workerFaults{}, "verify")
	s.deploy(t, cfn.RequestUpdate, map[string]string{"Iceberg": "off"})
	s.expectIcebergEntry(t, false)
	ingest(t, s.url, sessions(t, 2))
	s.remotely(t, 0, workerFaults{}, "compact")
	sameMembers(t, "the table's metadata", s.keysUnder(t, "iceberg/"), nil)
}

// Every lookup of the watcher is denied here, so it must name them all.
func TestEssentialMaintainerReportsWhatItCannotWatch(t *testing.T) {
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
	}))
	defer refusing.Close()
	s := newStack(t, map[string]string{"Skip": "Kind=lock"})
	failures := bucketName()
	moto(t).createBucket(t, failures)
	stream, _ := failedBatch(t, s.bucket, "key")
	maintainer := startFunction(t, maintainerBootstrap(t), slices.Concat(s.environment(), []string{
		"FAILURE_URL=s3://" + failures, "TABLE_NAME=" + s.bucket, "STREAM_ARN=" + stream, "MONITORING=essential",
		"MAPPING_ID=mapping", "ARCHIVER_FUNCTION=archiver", "ARCHIVER_LOG_GROUP=archiver",
		"AWS_ENDPOINT_URL_LAMBDA=" + refusing.URL, "AWS_ENDPOINT_URL_CLOUDWATCH=" + refusing.URL,
		"AWS_ENDPOINT_URL_CLOUDWATCH_LOGS=" + refusing.URL,
	})...)
	maintainer.invoke(t, jsonFile(t, row{}))
	for _, operation := range []string{"GetEventSourceMapping", "GetMetricStatistics", "FilterLogEvents"} {
		if !strings.Contains(maintainer.log(), operation) {
			t.Errorf("the log does not name %s", operation)
		}
	}
}

func TestCheckFindsThatTheTableDoesNotWriteToKinesis(t *testing.T) {
	table, _ := checkedTable(t)
	s := newStack(t, map[string]string{"TableName": table, "PartitionKey": "PK"})
	failures := bucketName()
	moto(t).createBucket(t, failures)
	stream := newKinesisStream(t).arn
	toMoto := forwardTo(moto(t).url)
	inactive := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch operationOf(r) {
		case "DescribeKinesisStreamingDestination": // moto lacks it.
			fmt.Fprint(w, "{}")
		case "GetEventSourceMapping":
			fmt.Fprintf(w, `{"State":"Enabled","LastProcessingResult":"OK","EventSourceArn":%q}`, stream)
		default:
			toMoto.ServeHTTP(w, r)
		}
	}))
	defer inactive.Close()
	const finding = "has no active Kinesis destination"
	env := []string{"AWS_ENDPOINT_URL=" + inactive.URL}

	name := s.register(t, row{
		"TableName": table, "FailureUrl": "s3://" + failures, "MappingId": "mapping", "ArchiverFunctionName": table,
		"StreamArn": stream,
	})
	text, err := command(t.Context(), env, ttlarchiveBinary(t), "check", "--stack", name).CombinedOutput()
	if err == nil || !strings.Contains(string(text), finding) {
		t.Errorf("check: %v\n%s", err, text)
	}
	maintainer := startFunction(t, maintainerBootstrap(t), slices.Concat(env, s.environment(), []string{
		"FAILURE_URL=s3://" + failures, "TABLE_NAME=" + table, "STREAM_ARN=" + stream,
	})...)
	maintainer.mustInvoke(t, jsonFile(t, row{}))
	if !strings.Contains(maintainer.log(), finding) {
		t.Errorf("the maintainer's log does not say that the table %s", finding)
	}
}

func TestOperatorReplaysFromTheStreamAndRepairsFromVersions(t *testing.T) {
	table := bucketName()
	failures := bucketName()
	s := newStack(t, map[string]string{"TableName": table, "Deletes": "all"}) // moto expires nothing
	moto(t).keepVersions(t, s.bucket)
	moto(t).createBucket(t, failures)
	_, notice := failedBatch(t, table, "private-gone", "kept")
	_, err := moto(t).s3.PutObject(t.Context(), &s3.PutObjectInput{
		Bucket: &failures, Key: new("aws/lambda/notice"), Body: bytes.NewReader(notice),
	})
	check(t, err)
	ttlarchive(t, "replay", "--archive", s.url, "--failures", "s3://"+failures)
	ttlarchive(t, "erase", "--archive", s.url, "--anywhere", "private-gone", "--yes")

	lost := slices.Concat(s.keysUnder(t, "archive.json"), s.keysUnder(t, "erasures/"), s.keysUnder(t, "tombstones/"))
	if len(lost) < 3 {
		t.Fatalf("the archive has %q, want its settings, a marker and a tombstone", lost)
	}
	for _, key := range lost {
		s.deleteObject(t, key)
	}
	ttlarchive(t, "verify", "--archive", s.url, "--repair", "--yes")
	for _, key := range lost {
		if !slices.Contains(moto(t).keys(t, s.bucket), key) {
			t.Errorf("%s has not come back", key)
		}
	}
	sameMembers(t, "the keys that find shows", partitionKeys(find(t, s.url)), []string{"kept"})
}
