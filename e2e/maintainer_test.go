//go:build e2e

package e2e

import (
	"encoding/json"
	"io"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/dynamodbstreams"
	streamtypes "github.com/aws/aws-sdk-go-v2/service/dynamodbstreams/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

var maintainerBootstrap = shared(func() (string, error) { return buildFunction("MaintainerFunction") })

// failedBatch makes a table, deletes these keys from it, and returns its
// stream and a failure notice that names those records but holds none.
func failedBatch(t *testing.T, table string, keys ...string) (streamARN string, notice []byte) {
	t.Helper()
	config := aws.Config{
		Region:       region,
		BaseEndpoint: &moto(t).url,
		Credentials:  credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	}
	tables, streams, ctx := dynamodb.NewFromConfig(config), dynamodbstreams.NewFromConfig(config), t.Context()
	created, err := tables.CreateTable(ctx, &dynamodb.CreateTableInput{
		TableName:   &table,
		BillingMode: types.BillingModePayPerRequest,
		AttributeDefinitions: []types.AttributeDefinition{
			{AttributeName: new("SessionID"), AttributeType: types.ScalarAttributeTypeS},
		},
		KeySchema: []types.KeySchemaElement{{AttributeName: new("SessionID"), KeyType: types.KeyTypeHash}},
		StreamSpecification: &types.StreamSpecification{
			StreamEnabled:  new(true),
			StreamViewType: types.StreamViewTypeNewAndOldImages,
		},
	})
	check(t, err)
	for _, key := range keys {
		item := map[string]types.AttributeValue{"SessionID": &types.AttributeValueMemberS{Value: key}}
		_, err = tables.PutItem(ctx, &dynamodb.PutItemInput{TableName: &table, Item: item})
		check(t, err)
		_, err = tables.DeleteItem(ctx, &dynamodb.DeleteItemInput{TableName: &table, Key: item})
		check(t, err)
	}

	arn := created.TableDescription.LatestStreamArn
	described, err := streams.DescribeStream(ctx, &dynamodbstreams.DescribeStreamInput{StreamArn: arn})
	check(t, err)
	shard := described.StreamDescription.Shards[0].ShardId
	start, err := streams.GetShardIterator(ctx, &dynamodbstreams.GetShardIteratorInput{
		StreamArn: arn, ShardId: shard, ShardIteratorType: streamtypes.ShardIteratorTypeTrimHorizon,
	})
	check(t, err)
	page, err := streams.GetRecords(ctx, &dynamodbstreams.GetRecordsInput{ShardIterator: start.ShardIterator})
	check(t, err)
	notice, err = json.Marshal(row{"DDBStreamBatchInfo": row{
		"streamArn": arn, "shardId": shard, "batchSize": len(keys),
		"startSequenceNumber": page.Records[1].Dynamodb.SequenceNumber,
		"endSequenceNumber":   page.Records[len(page.Records)-1].Dynamodb.SequenceNumber,
	}})
	check(t, err)
	return *arn, notice
}

func TestMaintainerRecoversABatchFromTheStream(t *testing.T) {
	table, failures, keys := bucketName(), bucketName(), []string{"private-1", "private-2"}
	s := newStack(t, map[string]string{"TableName": table, "Deletes": "all"}) // moto expires nothing
	streamARN, notice := failedBatch(t, table, keys...)
	moto(t).createBucket(t, failures)
	for key, content := range map[string]string{"aws/lambda/notice": string(notice), "notes.txt": "private-3"} {
		_, err := moto(t).s3.PutObject(t.Context(), &s3.PutObjectInput{Bucket: &failures, Key: &key,
			Body: strings.NewReader(content)})
		check(t, err)
	}

	maintainer := startFunction(
		t,
		maintainerBootstrap(t),
		"ARCHIVE_URL="+s.url,
		"FAILURE_URL=s3://"+failures,
		"TABLE_NAME="+table,
		"STREAM_ARN="+streamARN,
		"STACK_NAME=test",
	)
	for range 2 {
		maintainer.mustInvoke(t, jsonFile(t, row{}))
		if got := partitionKeys(find(t, s.url)); !slices.Equal(got, keys) {
			t.Errorf("find shows the keys %q, want %q", got, keys)
		}
	}
	if left := moto(t).keys(t, failures); !slices.Equal(left, []string{"notes.txt"}) {
		t.Errorf("the failure bucket holds %q, want only what is no failure object", left)
	}
	log := maintainer.log()
	if !strings.Contains(log, `"StuckObjects":1`) || !strings.Contains(log, `"StreamBroken":0`) ||
		strings.Contains(log, "private-") {
		t.Error("want a log with one stuck object, a sound stream and no key")
	}
	ttlarchive(t, "verify", "--archive", s.url)
}

func TestNewReleaseRetriesTheQuarantine(t *testing.T) {
	s, table, failures := newStack(t, nil), bucketName(), bucketName()
	s.archive(t, sample("malformed.json"))
	streamARN, _ := failedBatch(t, table, "key")
	moto(t).createBucket(t, failures)
	// The state's digest is written only by a run that has tried the quarantine.
	triedBy := func(bootstrap string) string {
		startFunction(
			t,
			bootstrap,
			"ARCHIVE_URL="+s.url,
			"FAILURE_URL=s3://"+failures,
			"TABLE_NAME="+table,
			"STREAM_ARN="+streamARN,
		).mustInvoke(t, jsonFile(t, row{}))
		object, err := moto(t).s3.GetObject(t.Context(),
			&s3.GetObjectInput{Bucket: &s.bucket, Key: new("sessions/state/days/2026-12.json")})
		check(t, err)
		defer object.Body.Close()
		state, err := io.ReadAll(object.Body)
		check(t, err)
		type group struct{ Table, Scope string }
		for _, stored := range decode[struct{ Groups []group }](t, state).Groups {
			if stored.Table == "replay" {
				return stored.Scope
			}
		}
		return ""
	}
	next := functionDir(t, "MaintainerFunction")
	check(t, runMake("build-MaintainerFunction", "ARTIFACTS_DIR="+next, "LAMBDA_ARCH="+runtime.GOARCH, "VERSION=next"))
	first, again, upgraded := triedBy(maintainerBootstrap(t)), triedBy(maintainerBootstrap(t)),
		triedBy(filepath.Join(next, "bootstrap"))
	if first == "" || again != first || upgraded == first {
		t.Errorf("the digests are %q, %q and %q, want only the last to differ", first, again, upgraded)
	}
}
