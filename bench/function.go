//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A function is one process of a Lambda function, with a runtime API and a bucket of its own on loopback.
// As on AWS, the bucket speaks TLS, and the process is frozen between invocations.
type function struct {
	bucket  putBucket
	records int64 // that the bucket must hold

	process        *exec.Cmd
	stderr         bytes.Buffer
	runtimeAPI, s3 *httptest.Server
	events         chan []byte
	idle           chan struct{} // the process asks for its next event
	failures       chan error
	exited         chan struct{}
}

// A cost is what some work took.
type cost struct {
	cpu       time.Duration
	peakBytes int64 // of the process, since it started
	fileBytes int64
}

var functionSettings = []string{
	"ARCHIVE_URL=s3://bench", "PARTITION_KEY=" + partitionKey, "STACK_NAME=bench",
	"AWS_LAMBDA_FUNCTION_MEMORY_SIZE=128",
}

// confinedTo is an environment in which an AWS SDK can reach only endpoint.
func confinedTo(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint,
		"AWS_REGION=us-east-1",
		"AWS_ACCESS_KEY_ID=test",
		"AWS_SECRET_ACCESS_KEY=testtest",
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// onOneCore returns a command that runs on the first core only.
func onOneCore(command ...string) []string { return append([]string{"taskset", "-c", "0"}, command...) }

// startFunction starts a process on one core, and waits until it asks for an event. Call stop.
func (s *session) startFunction(ctx context.Context, command []string, variables ...string) (*function, error) {
	f := &function{
		events:   make(chan []byte),
		idle:     make(chan struct{}, 1),
		failures: make(chan error, 1),
		exited:   make(chan struct{}),
	}
	f.runtimeAPI = httptest.NewServer(f.routes())
	f.s3 = httptest.NewTLSServer(&f.bucket)
	roots := filepath.Join(s.dir, "roots.pem")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: f.s3.Certificate().Raw})
	err := os.WriteFile(roots, certificate, 0o600)

	command = onOneCore(command...)
	f.process = exec.CommandContext(ctx, command[0], command[1:]...)
	f.process.Stderr = &f.stderr
	f.process.Env = slices.Concat(confinedTo(f.s3.URL), functionSettings, variables, []string{
		"AWS_LAMBDA_RUNTIME_API=" + f.runtimeAPI.Listener.Addr().String(),
		"AWS_CA_BUNDLE=" + roots,
		"SSL_CERT_FILE=" + roots,
	})
	if err == nil {
		err = f.process.Start()
	}
	if err != nil {
		f.runtimeAPI.Close()
		f.s3.Close()
		return nil, err
	}
	go func() {
		_ = f.process.Wait() // It never ends well.
		close(f.exited)
	}()
	if err := f.awaitIdle(); err != nil {
		f.stop()
		return nil, err
	}
	return f, nil
}

func (f *function) stop() {
	_ = f.process.Process.Kill() // It may have exited.
	<-f.exited
	f.runtimeAPI.Close()
	f.s3.Close()
}

// invoke has the function handle each batch, and checks that it stored every record.
func (f *function) invoke(batches ...[]byte) (cost, error) {
	before, err := f.costSoFar()
	if err != nil {
		return cost{}, err
	}
	for _, batch := range batches {
		f.records += countRecords(batch)
		if err := f.process.Process.Signal(syscall.SIGCONT); err != nil {
			return cost{}, err
		}
		select {
		case f.events <- batch:
		case <-f.exited:
		}
		if err := f.awaitIdle(); err != nil {
			return cost{}, err
		}
	}
	after, err := f.costSoFar()
	after.cpu -= before.cpu
	after.fileBytes -= before.fileBytes
	return after, errors.Join(err, f.bucket.check(f.records))
}

// awaitIdle freezes the process once it asks for an event.
func (f *function) awaitIdle() error {
	select {
	case <-f.idle:
		return f.process.Process.Signal(syscall.SIGSTOP)
	case err := <-f.failures:
		return err
	case <-f.exited:
		return fmt.Errorf("the function ended with %v: %s", f.process.ProcessState, &f.stderr)
	}
}

func (f *function) costSoFar() (cost, error) {
	pid := f.process.Process.Pid
	clock := int32(^pid<<3 | 2) // what clock_getcpuclockid returns on Linux
	var cpu unix.Timespec
	if err := unix.ClockGettime(clock, &cpu); err != nil {
		return cost{}, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return cost{}, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	_, err = fmt.Sscan(peak, &kibibytes)
	f.bucket.mu.Lock()
	defer f.bucket.mu.Unlock()
	return cost{cpu: time.Duration(cpu.Nano()), peakBytes: kibibytes << 10, fileBytes: f.bucket.written.Bytes}, err
}

func (f *function) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /2018-06-01/runtime/invocation/next", f.serveNext)
	mux.HandleFunc("POST /2018-06-01/runtime/invocation/{id}/response", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusAccepted)
	})
	mux.HandleFunc("POST /2018-06-01/runtime/", func(_ http.ResponseWriter, r *http.Request) {
		report, _ := io.ReadAll(r.Body) // Even a part of it helps.
		f.failures <- fmt.Errorf("the function failed: %s", report)
	})
	return mux
}

func (f *function) serveNext(w http.ResponseWriter, _ *http.Request) {
	f.idle <- struct{}{}
	select {
	case batch := <-f.events:
		deadline := strconv.FormatInt(time.Now().Add(5*time.Minute).UnixMilli(), 10)
		w.Header().Set("Lambda-Runtime-Aws-Request-Id", deadline)
		w.Header().Set("Lambda-Runtime-Deadline-Ms", deadline)
		w.Header().Set("Content-Length", strconv.Itoa(len(batch)))
		_, _ = w.Write(batch) // If this fails, so does the function.
	case <-f.exited:
	}
}

// A putBucket is as much of S3 as a function needs. It counts the rows that it is given, and keeps nothing.
type putBucket struct {
	mu      sync.Mutex
	written output
	err     error
}

func (b *putBucket) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	var body io.Reader = r.Body
	if strings.Contains(r.Header.Get("Content-Encoding"), "aws-chunked") { // as the SDKs send over TLS
		body = httputil.NewChunkedReader(body)
	}
	content, err := io.ReadAll(body)
	_, trailerErr := io.Copy(io.Discard, r.Body)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.err = errors.Join(b.err, err, trailerErr, b.written.add(content))
}

func (b *putBucket) check(records int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return errors.Join(b.err, b.written.check(records))
}
