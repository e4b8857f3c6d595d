//go:build e2e

package e2e

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/check/checktest"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const checkedKey = "private-key-"

func checkedAccount(t *testing.T) aws.Config {
	return aws.Config{
		Region: region, BaseEndpoint: new(moto(t).url),
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	}
}

// checkedTable makes a table with an item for each TTL, and returns its name and its stream.
func checkedTable(t *testing.T, ttls ...types.AttributeValue) (name, stream string) {
	t.Helper()
	client := dynamodb.NewFromConfig(checkedAccount(t))
	name = bucketName()
	created, err := client.CreateTable(t.Context(), &dynamodb.CreateTableInput{
		TableName: &name, BillingMode: types.BillingModePayPerRequest,
		AttributeDefinitions: []types.AttributeDefinition{{AttributeName: new("PK"), AttributeType: "S"}},
		KeySchema:            []types.KeySchemaElement{{AttributeName: new("PK"), KeyType: "HASH"}},
		StreamSpecification:  &types.StreamSpecification{StreamEnabled: new(true), StreamViewType: "OLD_IMAGE"},
	})
	check(t, err)
	_, err = client.UpdateTimeToLive(t.Context(), &dynamodb.UpdateTimeToLiveInput{
		TableName:               &name,
		TimeToLiveSpecification: &types.TimeToLiveSpecification{Enabled: new(true), AttributeName: new("expires at")},
	})
	check(t, err)
	for i, ttl := range ttls {
		item := map[string]types.AttributeValue{"PK": &types.AttributeValueMemberS{Value: fmt.Sprint(checkedKey, i)}}
		if ttl != nil {
			item["expires at"] = ttl
		}
		_, err = client.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &name, Item: item})
		check(t, err)
	}
	return name, *created.TableDescription.LatestStreamArn
}

func expectCheck(t *testing.T, args string, exit int, want ...string) {
	t.Helper()
	env := append(healthyMonitoring(t), moto(t).endpoint())
	cmd := command(t.Context(), env, ttlarchiveBinary(t), strings.Fields("check "+args)...)
	text, err := cmd.CombinedOutput()
	t.Logf("check %s\n%s", args, text)
	if cmd.ProcessState.ExitCode() != exit || strings.Contains(string(text), checkedKey) {
		t.Errorf("got %v; want exit status %d, and nothing of any item", err, exit)
	}
	for _, part := range want {
		if !strings.Contains(string(text), part) {
			t.Errorf("missing: %s", part)
		}
	}
}

// healthyMonitoring returns the variables that give every stack a maintainer that runs, and an alarm that is heard.
func healthyMonitoring(t *testing.T) (env []string) {
	t.Helper()
	_, metrics, _ := strings.Cut(cloudWatchEndpoint(t), "=")
	for service, next := range map[string]string{
		"CLOUDWATCH": metrics, "CLOUDFORMATION": moto(t).url, "SNS": moto(t).url,
	} {
		server := httptest.NewServer(checktest.Healthy().Before(proxyTo(t, next)))
		t.Cleanup(server.Close)
		env = append(env, "AWS_ENDPOINT_URL_"+service+"="+server.URL)
	}
	return env
}

func TestCheckTable(t *testing.T) {
	number := func(n int64) types.AttributeValue { return &types.AttributeValueMemberN{Value: fmt.Sprint(n)} }
	now := time.Now()
	sound, stream := checkedTable(t, number(now.Unix()), nil)
	expectCheck(t, "--table "+sound, 0, "1 of the table's 2", "StreamArn="+stream+" ", `'TtlAttribute="expires at"'`,
		"Deletes=ttl")
	tableARN, _, _ := strings.Cut(stream, "/stream/")
	expectCheck(t, "--table "+tableARN, 0, "ok       ttl", "--no-confirm-changeset")
	expectCheck(t, "--json --sample 1 --table "+sound, 0, `"items":1,`)

	faulty, _ := checkedTable(t, nil, number(now.AddDate(-4, 0, 0).Unix()),
		number(now.AddDate(-6, 0, 0).Unix()), number(0),
		number(now.UnixMilli()), &types.AttributeValueMemberS{Value: checkedKey})
	expectCheck(t, "--json --table "+faulty, 1,
		`{"items":6,"whole_table":true,"missing":1,"not_number":1,"milliseconds":1,"too_old":1,"expired":1,"never":1}`)
	expectCheck(t, "--table absent", 1, `describe the table "absent"`)
}

func TestCheckStack(t *testing.T) {
	table, stream := checkedTable(t)
	s := newStack(t, map[string]string{"TableName": table})
	failures := bucketName()
	moto(t).createBucket(t, failures)
	// Like a stack with Monitoring=essential, it has no output DashboardName.
	stack := s.register(t, row{
		"TableName": table, "FailureUrl": "s3://" + failures, "MappingId": "absent", "ArchiverFunctionName": table,
		"StreamArn": stream,
	})
	unarchived, _ := checkedTable(t)
	expectCheck(t, "--all --json", 1, `{"table":"`+table+`","stack":"`+stack+`","ok":false,`,
		`{"table":"`+unarchived+`","stack":null,"ok":false,`)
	args := "--stack " + stack
	expectCheck(t, args, 1, `TtlAttribute is "ExpiresAt", but the table needs "expires at"`,
		"ok       failures", "ok       quarantine", "finding  mapping", "ok       maintainer", "ok       notify")

	ingest(t, s.url, "--any-table", sample("ttl.json"))
	run := command(t.Context(), []string{moto(t).endpoint()}, ttlarchiveBinary(t), "compact", "--stack", stack)
	output(t, run)
	expectCheck(t, args, 1, "the newest row is of 20", "ok       files", "ok       erasures")
	files, err := moto(t).s3.ListObjectsV2(t.Context(),
		&s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: new("sessions/data/")})
	check(t, err)
	_, err = moto(t).s3.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: &s.bucket, Key: files.Contents[0].Key})
	check(t, err)
	expectCheck(t, args, 1, "finding  files", *files.Contents[0].Key)
	expectCheck(t, "--all --json", 1, `"missing_files":1`)

	for bucket, key := range map[string]string{
		failures: "aws/lambda/batch", s.bucket: "sessions/quarantine/dt=2026-12-01/a.json",
	} {
		_, err := moto(t).s3.PutObject(t.Context(), &s3.PutObjectInput{
			Bucket: &bucket, Key: &key, Body: strings.NewReader(checkedKey),
		})
		check(t, err)
	}
	expectCheck(t, args, 1, "finding  failures", "finding  quarantine")
}

func TestCheckTableWithoutTTL(t *testing.T) {
	client := dynamodb.NewFromConfig(checkedAccount(t))
	name := bucketName()
	_, err := client.CreateTable(t.Context(), &dynamodb.CreateTableInput{
		TableName: &name, BillingMode: types.BillingModePayPerRequest,
		AttributeDefinitions: []types.AttributeDefinition{{AttributeName: new("PK"), AttributeType: "S"}},
		KeySchema:            []types.KeySchemaElement{{AttributeName: new("PK"), KeyType: "HASH"}},
	})
	check(t, err)
	for _, days := range []int{-2, -1, 1} {
		item := map[string]types.AttributeValue{
			"PK":  &types.AttributeValueMemberS{Value: fmt.Sprint(checkedKey, days)},
			"due": &types.AttributeValueMemberN{Value: fmt.Sprint(time.Now().AddDate(0, 0, days).Unix())},
		}
		_, err = client.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &name, Item: item})
		check(t, err)
	}
	expectCheck(t, "--table "+name, 1, "1. Turn the stream on", "PartitionKey=PK", "add --ttl-attribute")
	expectCheck(t, "--ttl-attribute due --table "+name, 1, "2 of the table's 3 items", "TtlAttribute=due",
		"4. Only when")
}
