//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	region    = "us-east-1"
	accessKey = "test"
	secretKey = "testtest"

	startTimeout = 2 * time.Minute
	stopTimeout  = 10 * time.Second
)

// command prepares a program with an environment that inherits nothing but PATH, so that no test can reach a real
// account. Entries of env replace earlier ones. The command line, alone or in a shell, is recorded as an operator.
func command(ctx context.Context, env []string, name string, args ...string) *exec.Cmd {
	if filepath.Base(name) == "ttlarchive" || name == "bash" {
		env = recording.as("OperatorPolicy", env)
	}
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + scratch,
		"TMPDIR=" + scratch,
		"TZ=Pacific/Kiritimati", // 14 hours from UTC, so that any use of local time shows.
		"AWS_ACCESS_KEY_ID=" + accessKey,
		"AWS_SECRET_ACCESS_KEY=" + secretKey,
		"AWS_REGION=" + region,
		"AWS_DEFAULT_REGION=" + region,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}, env...)
	return cmd
}

// output runs cmd, which must succeed, and returns its standard output.
func output(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return stdout
}

// decodeAll decodes a sequence of JSON values, and keeps every digit of their numbers.
func decodeAll[T any](t *testing.T, text []byte) []T {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var values []T
	for decoder.More() {
		var value T
		if err := decoder.Decode(&value); err != nil {
			t.Fatalf("%v, in %.500s", err, text)
		}
		values = append(values, value)
	}
	return values
}

func decode[T any](t *testing.T, text []byte) T {
	t.Helper()
	values := decodeAll[T](t, text)
	if len(values) != 1 {
		t.Fatalf("got %d JSON values, want one: %.500s", len(values), text)
	}
	return values[0]
}

// server is a child process that listens on loopback.
type server struct {
	url     string
	logFile string
	stop    func()
}

var servers []*server

func stopServers() {
	for _, s := range servers {
		s.stop()
	}
}

// startServer runs a program and waits until it accepts connections at address. It ends with the last test, unless
// it is stopped sooner.
func startServer(address string, env []string, name string, args ...string) (*server, error) {
	log, err := os.CreateTemp(scratch, filepath.Base(name)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()

	ctx, cancel := context.WithCancel(context.Background())
	cmd := command(ctx, env, name, args...)
	cmd.Stdout = log
	cmd.Stderr = log
	// SIGTERM lets a server end its own children. Pdeathsig covers a test that panics or times out.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopTimeout
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := cmd.Start(); err != nil {
		cancel()
		return nil, fmt.Errorf("%w; make e2e installs the servers", err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // A server only ends by a signal, or with its reason in the log.
		close(exited)
	}()
	s := &server{url: "http://" + address, logFile: log.Name(), stop: func() { cancel(); <-exited }}
	servers = append(servers, s)

	deadline := time.After(startTimeout)
	for {
		if conn, err := net.Dial("tcp", address); err == nil {
			return s, conn.Close()
		}
		select {
		case <-exited:
			return nil, fmt.Errorf("%s ended before it listened:\n%s", name, s.log())
		case <-deadline:
			return nil, fmt.Errorf("%s did not listen within %v:\n%s", name, startTimeout, s.log())
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// log returns what the server has printed so far.
func (s *server) log() string {
	text, err := os.ReadFile(s.logFile)
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(string(text))
}

// freeAddresses returns n different loopback addresses that nothing listens on.
func freeAddresses(n int) ([]string, error) {
	var addresses []string
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // Held until all are chosen, so that they differ.
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}
