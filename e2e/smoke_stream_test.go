//go:build e2e

package e2e

// These smoke checks look at what follows a deletion. moto expires no item, and has no mapping, no Kinesis
// destination, no replica and no incremental export. So each test is told of the deletions, and supplies one of those.

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"ttlarchive/internal/load/importer/importertest"
	"ttlarchive/internal/verify/audit/audittest"
)

// onDeletions gives deliver the stream's records of each deletion. TTL deletes all items when the program first scans
// for them.
func (r *smokeRun) onDeletions(t *testing.T, deliver func(records []row)) {
	t.Helper()
	sequence := 1000
	record := func(key string) row {
		sequence++
		record := expiry(key, time.Now())
		record["eventID"] = fmt.Sprint(sequence)
		record["dynamodb"].(row)["SequenceNumber"] = fmt.Sprint(sequence)
		return record
	}
	type input struct {
		TableName string
		Key       struct{ SessionID struct{ S string } }
	}
	r.operations["DeleteItem"] = r.inTest(t, func(w http.ResponseWriter, request *http.Request) {
		deliver(unmarked(record(decode[input](t, peek(request)).Key.SessionID.S)))
		r.toMoto.ServeHTTP(w, request)
	})
	client := dynamodb.NewFromConfig(motoConfig(t))
	r.operations["Scan"] = r.inTest(t, func(w http.ResponseWriter, request *http.Request) {
		table := decode[input](t, peek(request)).TableName
		keys, err := client.Scan(t.Context(),
			&dynamodb.ScanInput{TableName: &table, ProjectionExpression: new("SessionID")})
		check(t, err)
		var records []row
		for _, key := range keys.Items {
			_, err := client.DeleteItem(t.Context(), &dynamodb.DeleteItemInput{TableName: &table, Key: key})
			check(t, err)
			records = append(records, record(key["SessionID"].(*types.AttributeValueMemberS).Value))
		}
		if len(records) > 0 {
			deliver(records)
		}
		r.toMoto.ServeHTTP(w, request)
	})
}

// unmarked returns the records without the identity of TTL.
func unmarked(records ...row) []row {
	var copies []row
	for _, record := range records {
		record = maps.Clone(record)
		delete(record, "userIdentity")
		copies = append(copies, record)
	}
	return copies
}

// always answers every request with a text.
func always(text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) })
}

func putObject(t *testing.T, bucket, key string, content []byte) {
	t.Helper()
	_, err := moto(t).s3.PutObject(t.Context(),
		&s3.PutObjectInput{Bucket: &bucket, Key: &key, Body: bytes.NewReader(content)})
	check(t, err)
}

func TestSmokeAudit(t *testing.T) {
	runWithMetric := func(count float64) *smokeRun {
		r := newSmokeRun(t, "yes", "audit")
		var table string
		var deleted time.Time
		r.onDeletions(t, func(records []row) {
			table = r.stacks[0].parameters["TableName"]
			deleted = time.Now()
			r.stacks[0].archiver.mustInvoke(t, batch(t, records...))
		})
		metric := audittest.CloudWatch(func(q audittest.Query) (map[time.Time]float64, error) {
			if q.Metric != "TimeToLiveDeletedItemCount" || q.Value != table {
				return nil, fmt.Errorf("there is no %s of %s", q.Metric, q.Value)
			}
			return map[time.Time]float64{deleted.Truncate(time.Duration(q.PeriodSeconds) * time.Second): count}, nil
		})
		cloudWatch := httptest.NewServer(r.inTest(t, metric.ServeHTTP))
		t.Cleanup(cloudWatch.Close)
		r.cmd.Env = append(r.cmd.Env, "AWS_ENDPOINT_URL_CLOUDWATCH="+cloudWatch.URL)
		return r
	}
	runWithMetric(200).expect(t, 0, "audit has 200 counted and 200 archived", "audit: confirmed")
	runWithMetric(201).expect(t, 1, "audit: contradicted: the metric counts 201 of 200 deletions")
}

func TestSmokeKinesis(t *testing.T) {
	// written returns what DynamoDB writes to Kinesis for the records of the table's stream.
	runWith := func(written func(records ...row) []row) *smokeRun {
		r := newSmokeRun(t, "yes", "kinesis")
		r.operations["DescribeKinesisStreamingDestination"] = always(
			`{"KinesisDataStreamDestinations":[{"DestinationStatus":"ACTIVE"}]}`)
		r.onDeletions(t, func(records []row) {
			s := r.stacks[0]
			var data []string
			for _, record := range written(records...) {
				record["recordFormat"] = "application/json"
				record["tableName"] = s.overrides["SourceTable"]
				delete(record["dynamodb"].(row), "SequenceNumber")
				data = append(data, jsonText(t, record))
			}
			stream := kinesisStream{kinesis.NewFromConfig(motoConfig(t)), s.overrides["KinesisStreamArn"]}
			event, _ := stream.batch(t, data...)
			s.archiver.mustInvoke(t, jsonFile(t, event))
		})
		return r
	}
	withRepeat := func(records ...row) []row { return append(records, records[0]) }
	runWith(withRepeat).expect(t, 0, "has 50 rows for 50 expired items", "2 repeated records", "kinesis: confirmed")
	runWith(unmarked).expect(t, 1, `kinesis: contradicted: the deletion of expired-\d+ has the userIdentity \(none\)`)
}

// shareGlobalTable makes the global table a plain one, which serves both Regions.
func (r *smokeRun) shareGlobalTable() {
	replicas := regexp.MustCompile(`(?m)^ +(Replicas:|- Region:).*\n`)
	r.operations["CreateStack"] = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		form := formOf(request)
		template := strings.Replace(form.Get("TemplateBody"), "::GlobalTable", "::Table", 1)
		form.Set("TemplateBody", replicas.ReplaceAllString(template, ""))
		body := form.Encode()
		request.Body = io.NopCloser(strings.NewReader(body))
		request.ContentLength = int64(len(body))
		r.toMoto.ServeHTTP(w, request)
	})
	toMoto := r.toMoto
	r.toMoto = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if bytes.Contains(peek(request), []byte("-global-Table-")) {
			scope := request.Header.Get("Authorization") // moto takes the Region from here.
			request.Header.Set("Authorization", strings.Replace(scope, secondRegion+"/dynamodb", region+"/dynamodb", 1))
		}
		toMoto.ServeHTTP(w, request)
	})
}

func TestSmokeGlobalTable(t *testing.T) {
	runWithLoss := func(lost int) *smokeRun {
		r := newSmokeRun(t, "yes", "global-table")
		r.shareGlobalTable()
		r.onDeletions(t, func(records []row) {
			r.stacks[0].archiver.mustInvoke(t, batch(t, records...))
			r.stacks[1].archiver.mustInvoke(t, batch(t, unmarked(records[lost:]...)...))
		})
		return r
	}
	runWithLoss(0).expect(t, 0, "in us-west-2, 0 deletions are marked as TTL's, and 50 are inferred",
		"50 items are marked in one Region", "global-table: confirmed")
	runWithLoss(1).expect(t, 1, "global-table: contradicted: the archive in us-west-2 has 0 rows for .* 49 in all")
}

// changeArchiver starts the archiver anew when the program changes its variables.
func (r *smokeRun) changeArchiver(t *testing.T) {
	t.Helper()
	r.routes.Handle("PUT /2015-03-31/functions/function/configuration",
		r.inTest(t, func(_ http.ResponseWriter, request *http.Request) {
			type input struct {
				Environment struct{ Variables map[string]string }
			}
			var env []string
			for name, value := range decode[input](t, peek(request)).Environment.Variables {
				env = append(env, name+"="+value)
			}
			r.stacks[0].archiver = startFunction(t, archiverBootstrap(t), env...)
		}))
}

func TestSmokeFailures(t *testing.T) {
	const half = 20 // of the check's deletions
	runWithPayloadsOf := func(inPayload int) *smokeRun {
		r := newSmokeRun(t, "yes", "failures")
		r.changeArchiver(t)
		r.routes.Handle("PUT /2015-03-31/event-source-mappings/mapping", always(`{"BisectBatchOnFunctionError":true}`))
		var waiting []row
		r.onDeletions(t, func(records []row) {
			waiting = append(waiting, records...)
			if len(waiting) < half {
				return
			}
			s := r.stacks[0]
			if reply, failed := s.archiver.invoke(t, batch(t, waiting...)); !failed {
				t.Fatalf("the check has not broken the archiver, which replies %s", reply)
			}
			object := row{
				"requestContext":     row{"condition": "RecordAgeExceeded", "approximateInvokeCount": 2},
				"DDBStreamBatchInfo": row{"batchSize": half},
				"payload":            jsonText(t, row{"Records": waiting[:inPayload]}),
			}
			key := fmt.Sprint("aws/lambda/", waiting[0]["eventID"])
			putObject(t, s.bucket+"-failed", key, []byte(jsonText(t, object)))
			waiting = nil
		})
		return r
	}
	runWithPayloadsOf(half).expect(t, 0, "after replay, the archive has 40 rows", "failures: confirmed")
	runWithPayloadsOf(half-1).expect(t, 1, "failures: contradicted: a payload has 19 records of a batch of 20")
}

func TestSmokeExport(t *testing.T) {
	runWithTimesOffBy := func(offset time.Duration) *smokeRun {
		r := newSmokeRun(t, "yes", "export")
		var lines strings.Builder
		r.onDeletions(t, func(records []row) {
			change := records[0]["dynamodb"].(row)
			metadata := row{"WriteTimestampMicros": row{"N": fmt.Sprint(time.Now().Add(offset).UnixMicro())}}
			line := row{"Metadata": metadata, "Keys": change["Keys"], "OldImage": change["OldImage"]}
			fmt.Fprintln(&lines, jsonText(t, line))
		})
		r.operations["DescribeContinuousBackups"] = always(fmt.Sprintf(
			`{"ContinuousBackupsDescription":{"PointInTimeRecoveryDescription":{"LatestRestorableDateTime":%d}}}`,
			time.Now().Add(time.Hour).Unix()))
		completed := always(`{"ExportDescription":{"ExportArn":"export","ExportStatus":"COMPLETED"}}`)
		r.operations["DescribeExport"] = completed
		r.operations["ExportTableToPointInTime"] = r.inTest(t, func(w http.ResponseWriter, request *http.Request) {
			input := decode[struct{ S3Bucket, S3Prefix string }](t, peek(request))
			for name, file := range importertest.Export("Sessions", true, "", lines.String()) {
				putObject(t, input.S3Bucket, input.S3Prefix+"/"+name, file.Data)
			}
			completed.ServeHTTP(w, request)
		})
		return r
	}
	runWithTimesOffBy(0).expect(t, 0, `has the Metadata \{"WriteTimestampMicros"`, "20 rows", "export: confirmed")
	runWithTimesOffBy(-10*time.Minute).expect(t, 1, "export: contradicted: .* which is not when it was deleted")
}
