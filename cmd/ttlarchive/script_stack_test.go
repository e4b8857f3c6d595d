package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/stepfn/stepfntest"
	"ttlarchive/internal/store"
)

// scriptStack is a script's stack, with the workers that its commands steer.
type scriptStack struct {
	fake    *stepfntest.Fake
	release func()
}

// stackKey finds a script's *scriptStack among its values.
type stackKey struct{}

// stackServer plays CloudFormation and Step Functions for a stack whose archive and failure
// bucket are directories. The stack "plain" has no workers, and any other has.
func stackServer(t *testing.T, archive string) (*httptest.Server, *stepfntest.Fake) {
	stored, err := store.Open(archive, nil)
	if err != nil {
		t.Fatal(err)
	}
	fake := stepfntest.New(t, stored)
	failures := t.TempDir()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Amz-Target") != "" {
			fake.ServeHTTP(w, r)
			return
		}
		const output = "<member><OutputKey>%s</OutputKey><OutputValue>%s</OutputValue></member>"
		outputs := fmt.Sprintf(output+output, "ArchiveUrl", archive, "FailureUrl", failures)
		outputs += fmt.Sprintf(output+output, "TableName", "Sessions", "StreamArn", "stream")
		if r.PostFormValue("StackName") != "plain" {
			outputs += fmt.Sprintf(output, "StateMachineArn", stepfntest.StateMachine)
		}
		fmt.Fprintf(w, "<DescribeStacksResponse><DescribeStacksResult><Stacks><member><Outputs>%s</Outputs>"+
			"</member></Stacks></DescribeStacksResult></DescribeStacksResponse>", outputs)
	}))
	t.Cleanup(server.Close)
	return server, fake
}

func serveStack(t *testing.T, ts *testscript.TestScript, archive string) {
	server, fake := stackServer(t, ts.MkAbs(archive))
	ts.Setenv("AWS_ENDPOINT_URL", server.URL)
	stack, _ := ts.Value(stackKey{}).(*scriptStack)
	stack.fake = fake
}

// steerWorkers holds or releases the units, fails a kind of step, or returns once a command waits for a job.
func steerWorkers(ts *testscript.TestScript, args []string) {
	stack, _ := ts.Value(stackKey{}).(*scriptStack)
	switch args[0] {
	case "hold":
		stack.release = stack.fake.HoldUnits()
	case "release":
		stack.release()
	case "fail":
		stack.fake.Fail(stepfn.Step(args[1]))
	case "mend":
		stack.fake.BeforeStep(nil)
	case "awaited":
		giveUp := time.Now().Add(30 * time.Second)
		for enough := stack.fake.Looks() + 3; stack.fake.Looks() < enough; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(giveUp) {
				ts.Fatalf("no command waits for a job")
			}
		}
	default:
		ts.Fatalf("workers cannot %s", args[0])
	}
}

// capture sets a variable to the first match of a pattern in stdout or stderr.
func capture(ts *testscript.TestScript, args []string) {
	match := regexp.MustCompile(args[2]).FindString(ts.ReadFile(args[1]))
	if match == "" {
		ts.Fatalf("%s has no match for %s", args[1], args[2])
	}
	ts.Setenv(args[0], match)
}
