//go:build e2e

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// endpoint is the URL of anything that speaks DynamoDB's JSON protocol.
type endpoint string

// Two copies of dynalite, an independent DynamoDB. Items expire from the first, and never from the second.
var (
	liveDynamoDB  = shared(startDynalite)
	wholeDynamoDB = shared(startDynalite)
)

func startDynalite() (endpoint, error) {
	node, modules := os.Getenv("NODE"), os.Getenv("CLIENT_MODULES")
	if node == "" || modules == "" {
		return "", errors.New("NODE and CLIENT_MODULES are not set; make e2e installs dynalite and sets them")
	}
	addresses, err := freeAddresses(1)
	if err != nil {
		return "", err
	}
	host, port, err := net.SplitHostPort(addresses[0])
	if err != nil {
		return "", err
	}
	s, err := startServer(addresses[0], nil, node, filepath.Join(modules, "dynalite", "cli.js"),
		"--host", host, "--port", port, "--createTableMs", "0")
	if err != nil {
		return "", err
	}
	return endpoint(s.url), nil
}

// startServe runs ttlarchive serve until the test ends. Its live tables are those of liveDynamoDB.
func startServe(t *testing.T, args ...string) endpoint {
	t.Helper()
	addresses, err := freeAddresses(1)
	check(t, err)
	token := rand.Text() + rand.Text()
	env := []string{"AWS_ENDPOINT_URL=" + string(liveDynamoDB(t)), "TTL_ARCHIVE_TOKEN=" + token}
	args = append([]string{"serve", "--listen", addresses[0]}, args...)
	s, err := startServer(addresses[0], env, ttlarchiveBinary(t), args...)
	check(t, err)
	t.Cleanup(func() {
		s.stop()
		if t.Failed() {
			t.Logf("serve printed:\n%.2000s", s.log())
		}
	})
	return endpoint(s.url + "/" + token)
}

// send returns the status and the body of the answer to a request, which may be a wrong one.
func (e endpoint) send(t *testing.T, operation string, input row) (int, row) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, string(e),
		strings.NewReader(jsonText(t, input)))
	check(t, err)
	request.Header.Set("X-Amz-Target", "DynamoDB_20120810."+operation)
	request.Header.Set("Content-Type", "application/x-amz-json-1.0")
	request.Header.Set("X-Amz-Date", "20200101T000000Z")
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+accessKey+"/20200101/"+region+
		"/dynamodb/aws4_request, SignedHeaders=host, Signature=0")
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, decode[row](t, body)
}

// call sends a request that must succeed.
func (e endpoint) call(t *testing.T, operation string, input row) row {
	t.Helper()
	status, answer := e.send(t, operation, input)
	if status != http.StatusOK {
		t.Fatalf("%s: %d %v", operation, status, answer)
	}
	return answer
}

func jsonText(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	check(t, err)
	return string(text)
}

// keyedTable has the partition key pk, and the sort key sk unless sortType is empty.
type keyedTable struct{ name, partitionType, sortType string }

func (k keyedTable) create(t *testing.T, in endpoint) {
	t.Helper()
	definitions := []row{{"AttributeName": "pk", "AttributeType": k.partitionType}}
	schema := []row{{"AttributeName": "pk", "KeyType": "HASH"}}
	if k.sortType != "" {
		definitions = append(definitions, row{"AttributeName": "sk", "AttributeType": k.sortType})
		schema = append(schema, row{"AttributeName": "sk", "KeyType": "RANGE"})
	}
	in.call(t, "CreateTable", row{
		"TableName": k.name, "BillingMode": "PAY_PER_REQUEST", "AttributeDefinitions": definitions, "KeySchema": schema,
	})
	for object(in.call(t, "DescribeTable", row{"TableName": k.name})["Table"])["TableStatus"] == "CREATING" {
		time.Sleep(time.Millisecond)
	}
}

func (k keyedTable) keyOf(item row) row {
	if k.sortType == "" {
		return row{"pk": item["pk"]}
	}
	return row{"pk": item["pk"], "sk": item["sk"]}
}

// expiry returns the stream record of a deletion by TTL. Without its userIdentity, it is an application's delete.
func (k keyedTable) expiry(item row, at time.Time, sequence int) row {
	return row{
		"eventID": fmt.Sprintf("%032x", sequence), "eventName": "REMOVE", "eventSource": "aws:dynamodb",
		"awsRegion": region,
		"eventSourceARN": "arn:aws:dynamodb:" + region + ":000000000000:table/" + k.name +
			"/stream/2025-01-01T00:00:00.000",
		"userIdentity": row{"type": "Service", "principalId": "dynamodb.amazonaws.com"},
		"dynamodb": row{
			"ApproximateCreationDateTime": at.Unix(), "SequenceNumber": fmt.Sprintf("1%022d", sequence),
			"Keys": k.keyOf(item), "OldImage": item, "StreamViewType": "OLD_IMAGE",
		},
	}
}

// archive stores stream records in a directory, as one batch.
func (k keyedTable) archive(t *testing.T, dir string, records []row) {
	t.Helper()
	args := []string{"ingest", "-", "--archive", dir, "--deletes", "all", "--partition-key", "pk"}
	if k.sortType != "" {
		args = append(args, "--sort-key", "sk")
	}
	cmd := command(t.Context(), nil, ttlarchiveBinary(t), args...)
	cmd.Stdin = strings.NewReader(jsonText(t, row{"Records": records}))
	output(t, cmd)
}
