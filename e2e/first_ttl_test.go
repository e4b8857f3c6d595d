//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// TestTheWayToAFirstTTL runs what check prints for a table that never had TTL, until check says to turn it on.
func TestTheWayToAFirstTTL(t *testing.T) {
	const created = `it's "made" $(echo at).`
	table := "old-" + bucketName()
	stream, _ := failedBatch(t, table, "key")
	now := time.Now().Unix()
	madeAt := row{"S": time.Unix(now, 0).UTC().Format(time.RFC3339)}
	items := map[string]struct {
		attributes row
		want       int64
	}{
		"missing":      {row{created: madeAt}, now + 400*24*60*60},
		"milliseconds": {row{created: madeAt, "ExpiresAt": row{"N": fmt.Sprint(now * 1000)}}, now},
		"text":         {row{"ExpiresAt": row{"S": fmt.Sprint(now + 1)}}, now + 1},
		"works":        {row{created: madeAt, "ExpiresAt": row{"N": fmt.Sprint(now + 2)}}, now + 2},
		"never":        {row{created: madeAt, "ExpiresAt": row{"N": "0"}}, 0},
	}
	for key, item := range items {
		item.attributes["SessionID"] = row{"S": key}
		callDynamoDB(t, "PutItem", row{"TableName": table, "Item": item.attributes})
	}
	env := append(healthyMonitoring(t), moto(t).endpoint(), healthyMappings(t),
		"PATH="+filepath.Dir(ttlarchiveBinary(t))+":"+os.Getenv("PATH"))
	run := func(line string, exit int) string {
		t.Helper()
		cmd := command(t.Context(), env, "bash", "-c", line)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		stdout, err := cmd.Output()
		t.Logf("$ %s\n%s%s", line, &stderr, stdout)
		if cmd.ProcessState.ExitCode() != exit {
			t.Fatalf("got %v; want exit status %d", err, exit)
		}
		return string(stdout)
	}

	type advice struct{ Steps []struct{ Commands []string } }
	steps := decode[advice](t, []byte(run("ttlarchive check --json --ttl-attribute ExpiresAt --table "+table, 1))).Steps
	if len(steps) != 4 {
		t.Fatalf("want a deploy, the backfills, a check and TTL, got %v", steps)
	}
	backfills, checkStack := steps[1].Commands, steps[2].Commands[0]

	s := newStack(t, map[string]string{"TableName": table})
	failures := bucketName()
	moto(t).createBucket(t, failures)
	s.bucket = "ttl-archive-" + table // register names the stack after it.
	s.register(t, row{
		"TableName": table, "FailureUrl": "s3://" + failures, "MappingId": stream, "ArchiverFunctionName": table,
		"StreamArn": stream,
	})
	for _, backfill := range backfills {
		if preview := run(backfill, 0); !strings.Contains(preview, "would get a TTL") {
			t.Error("the preview changes no item")
		}
	}
	if !strings.Contains(run(checkStack, 1), "leave TTL off") {
		t.Error("after the previews alone, the table is said to be ready")
	}
	for _, backfill := range backfills {
		run(backfill+" --yes", 0)
	}
	if !strings.Contains(run(checkStack, 0), "update-time-to-live") {
		t.Error("check does not say to turn TTL on")
	}
	for key, item := range items {
		got := callDynamoDB(t, "GetItem", row{"TableName": table, "Key": row{"SessionID": row{"S": key}}}).Item
		if fmt.Sprint(got["ExpiresAt"]) != fmt.Sprint(row{"N": item.want}) {
			t.Errorf("%s: got %v, want %d", key, got["ExpiresAt"], item.want)
		}
	}
}
