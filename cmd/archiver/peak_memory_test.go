//go:build linux

package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/ingest"
)

const functionMB = 128

// The worst batches fill Lambda's 6 MB with the items that take the most memory, and show them in a hundred columns.
// One case is not measured: a long string of only U+10FFFF has no short upper bound, so each column would keep it.
func TestWorstBatchesFitTheFunction(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the function")
	}
	program := filepath.Join(t.TempDir(), "bootstrap")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	list := func(elements int) string { return `{"L":[` + strings.Repeat(`{"S":""},`, elements-1) + `{"S":""}]}` }
	for _, test := range []struct {
		name, columnType string
		values           []string
	}{
		{"the longest lists", "array<string>", []string{list(409_000), list(280_000)}},
		{"the longest strings", "string", slices.Repeat([]string{`{"S":"` + noise(409_000) + `"}`}, 15)},
		{"the most rows", "array<string>", slices.Repeat([]string{list(30)}, 10_000)},
	} {
		t.Run(test.name, func(t *testing.T) {
			var columns []string
			for i := range 100 {
				columns = append(columns, fmt.Sprintf("a:%s:c%d", test.columnType, i))
			}
			env := []string{"ARCHIVE_URL=" + t.TempDir(), "COLUMNS_SPEC=" + strings.Join(columns, ",")}
			summary, peakMB := runFunction(t, program, env, deletions(test.values))
			t.Logf("the peak is %d MB", peakMB)
			if summary.Archived != len(test.values) {
				t.Errorf("got %+v, want %d rows", summary, len(test.values))
			}
			if peakMB >= functionMB {
				t.Errorf("the function takes %d MB, and has %d", peakMB, functionMB)
			}
		})
	}
}

// noise returns seeded text that does not compress well.
func noise(length int) string {
	random := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // It cannot fail.
	return base64.StdEncoding.EncodeToString(random)[:length]
}

// deletions returns a batch with one item for each value of the attribute a.
func deletions(values []string) string {
	const record = `{"eventID":"%[1]d","eventName":"REMOVE","eventSource":"aws:dynamodb",` +
		`"userIdentity":{"principalId":"dynamodb.amazonaws.com","type":"Service"},` +
		`"dynamodb":{"ApproximateCreationDateTime":1796116447,"SequenceNumber":"%[1]d",` +
		`"Keys":{"id":{"N":"%[1]d"}},"OldImage":{"id":{"N":"%[1]d"},"a":%[2]s}}}`
	var records []string
	for i, value := range values {
		records = append(records, fmt.Sprintf(record, i+1, value))
	}
	return `{"Records":[` + strings.Join(records, ",") + `]}`
}

// runFunction plays Lambda's runtime API for one batch, and returns the reply and the process's peak memory.
func runFunction(t *testing.T, program string, env []string, batch string) (summary ingest.Summary, peakMB int) {
	t.Helper()
	batches := make(chan string, 1)
	batches <- batch
	replies := make(chan []byte, 1)
	api := http.NewServeMux()
	api.HandleFunc("GET /2018-06-01/runtime/invocation/next", func(w http.ResponseWriter, r *http.Request) {
		select {
		case next := <-batches:
			w.Header().Set("Lambda-Runtime-Aws-Request-Id", "request-1")
			w.Header().Set("Lambda-Runtime-Deadline-Ms", strconv.FormatInt(time.Now().Add(time.Hour).UnixMilli(), 10))
			w.Header().Set("Content-Length", strconv.Itoa(len(next)))
			_, _ = io.WriteString(w, next)
		case <-r.Context().Done():
		}
	})
	api.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		reply, _ := io.ReadAll(r.Body) // A part of it fails to parse.
		w.WriteHeader(http.StatusAccepted)
		replies <- reply
	})
	server := httptest.NewServer(api)
	defer server.Close()

	process := exec.CommandContext(t.Context(), program)
	process.Env = slices.Concat(env, []string{
		"AWS_LAMBDA_RUNTIME_API=" + server.Listener.Addr().String(),
		"AWS_LAMBDA_FUNCTION_MEMORY_SIZE=" + strconv.Itoa(functionMB),
		"TMPDIR=" + t.TempDir(),
	})
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = process.Process.Kill() }()
	ended := make(chan error, 1)
	go func() { ended <- process.Wait() }()

	select {
	case err := <-ended:
		t.Fatalf("the function ended: %v", err)
	case reply := <-replies:
		if json.Unmarshal(reply, &summary) != nil || summary.Records == 0 {
			t.Fatalf("the function replied %s", reply)
		}
	}
	return summary, peakMemoryMB(t, process.Process.Pid)
}

// peakMemoryMB does not use the figure from wait, which starts at the memory of the parent.
func peakMemoryMB(t *testing.T, pid int) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		t.Fatal(err)
	}
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int
	if _, err := fmt.Sscan(line, &kilobytes); err != nil {
		t.Fatal(err)
	}
	return kilobytes >> 10
}
