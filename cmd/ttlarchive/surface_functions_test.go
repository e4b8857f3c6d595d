package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/ingest/metrics"
)

func (s *surface) buildFunctions() {
	s.bin = s.t.TempDir()
	build := exec.CommandContext(s.t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", s.bin,
		"../archiver", "../maintainer", "../reader")
	if out, err := build.CombinedOutput(); err != nil {
		s.t.Fatalf("build the functions: %v\n%s", err, out)
	}
}

// fixtureEvent is one batch of the first fixture's records.
func (s *surface) fixtureEvent() string {
	var records []string
	for n := 1; n <= 4; n++ {
		records = append(records, lines(s.read(filepath.Join(fixtureOf(1), "events", fmt.Sprint(n, ".json"))))...)
	}
	return `{"Records":[` + strings.Join(records, ",") + `]}`
}

// functionEnv is the environment of a stack for the first fixture's table.
func (s *surface) functionEnv() []string {
	return []string{
		"ARCHIVE_URL=" + s.t.TempDir(), "FAILURE_URL=" + s.t.TempDir(), "LOCAL_ARCHIVE_URL=" + s.t.TempDir(),
		"STACK_NAME=stack", "PARTITION_KEY=Locker", "TTL_ATTRIBUTE=Until",
		"COLUMNS_SPEC=Grams:bigint", "EXCLUDE_ATTRIBUTES=Pin",
	}
}

// addFunctions invokes the built functions, for their replies and their metrics.
func (s *surface) addFunctions() {
	event := s.fixtureEvent()
	env := s.functionEnv()

	reply, log := s.invoke("archiver", event, env)
	s.addJSON("archiver", reply)
	s.addMetrics("archiver", log)

	reply, log = s.invoke("archiver", event, append(env, "AWS_SAM_LOCAL=true"))
	s.addJSON("archiver-local", reply)
	s.addMetrics("archiver", log)

	shared := archivetest.KinesisEvent("text", archivetest.ForKinesis("Other", archivetest.Expiry(1, "a")))
	reply, _ = s.invoke("archiver", shared, append(env, "SOURCE_TABLE=Parcels"))
	s.addJSON("archiver", reply)

	_, log = s.invoke("maintainer", "{}", env) // it reaches no table, but still sends its metrics
	s.addMetrics("maintainer", log)

	// A batch sends only the metrics that are not zero.
	var summary ingest.Summary
	fillNumbers(reflect.ValueOf(&summary).Elem())
	for _, metric := range metrics.OfSummary(summary) {
		s.add("metric %s %s", metric.Name, metric.Unit)
	}
}

func fillNumbers(value reflect.Value) {
	if value.CanInt() {
		value.SetInt(int64(time.Second))
	} else if value.Kind() == reflect.Struct {
		for _, field := range value.Fields() {
			fillNumbers(field)
		}
	}
}

// invoke plays Lambda's runtime API for one event. The function ends
// when it is refused a second event.
func (s *surface) invoke(function, event string, env []string) (reply, log string) {
	var replied atomic.Pointer[[]byte]
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPost:
			body, _ := io.ReadAll(r.Body)
			replied.Store(&body)
			w.WriteHeader(http.StatusAccepted)
		case replied.Load() == nil:
			w.Header().Set("Lambda-Runtime-Aws-Request-Id", "1")
			deadline := time.Now().Add(15 * time.Minute)
			w.Header().Set("Lambda-Runtime-Deadline-Ms", strconv.FormatInt(deadline.UnixMilli(), 10))
			_, _ = io.WriteString(w, event)
		default:
			w.WriteHeader(http.StatusGone)
		}
	}))
	defer api.Close()
	var complaint bytes.Buffer
	cmd := child(s.t, filepath.Join(s.bin, function))
	cmd.Env = append(cmd.Env, env...)
	cmd.Env = append(cmd.Env, "AWS_LAMBDA_RUNTIME_API="+api.Listener.Addr().String())
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if replied.Load() == nil {
		s.t.Fatalf("%s did not reply: %v\n%s", function, err, &complaint)
	}
	return string(*replied.Load()), string(out)
}

// addMetrics lists the metrics in a function's log.
func (s *surface) addMetrics(function, log string) {
	for _, line := range lines(log) {
		var logged struct {
			AWS struct {
				CloudWatchMetrics []struct {
					Namespace  string
					Dimensions [][]string
					Metrics    []struct{ Name, Unit string }
				}
			} `json:"_aws"`
		}
		s.check(json.Unmarshal([]byte(line), &logged))
		for _, directive := range logged.AWS.CloudWatchMetrics {
			s.add("metrics of the %s go to %s by %v", function, directive.Namespace, directive.Dimensions)
			for _, metric := range directive.Metrics {
				s.add("metric %s %s", metric.Name, metric.Unit)
			}
		}
	}
}
