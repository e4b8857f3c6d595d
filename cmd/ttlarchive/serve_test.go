package main

import (
	"bufio"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"ttlarchive/internal/archive/archivetest"
)

// startServing returns the first line that serve prints, and a function that ends it and returns all else it printed.
func startServing(t *testing.T, cmd *exec.Cmd) (line string, stop func() string) {
	t.Helper()
	var complaint strings.Builder
	cmd.Stderr = &complaint
	pipe, err := cmd.StdoutPipe()
	archivetest.Must(t, err)
	archivetest.Must(t, cmd.Start())
	stdout := bufio.NewReader(pipe)
	if line, err = stdout.ReadString('\n'); err != nil {
		ended := cmd.Wait()
		t.Fatalf("%s: %v\n%s", cmd, ended, &complaint)
	}
	return strings.TrimSpace(line), func() string {
		archivetest.Must(t, cmd.Process.Signal(syscall.SIGTERM))
		rest, err := io.ReadAll(stdout)
		archivetest.Must(t, err)
		archivetest.Must(t, cmd.Wait())
		return string(rest) + complaint.String()
	}
}

func TestServePrintsOnlyItsURLAndEndsCleanly(t *testing.T) {
	t.Parallel()
	expect := func(method, url, want string) {
		t.Helper()
		const get = `{"TableName":"Parcels","Key":{"Locker":{"S":"all-types"},"Slot":{"N":"1"}}}`
		request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(get))
		archivetest.Must(t, err)
		request.Header.Set("X-Amz-Target", "DynamoDB_20120810.GetItem")
		reply, err := http.DefaultClient.Do(request)
		archivetest.Must(t, err)
		defer reply.Body.Close()
		if body, err := io.ReadAll(reply.Body); err != nil || !strings.Contains(string(body), want) {
			t.Errorf("%s %s: got %s and %v, want %s", method, url, body, err, want)
		}
	}
	for archive, want := range map[string]string{
		filepath.Join(fixtureOf(2), "archive"): `"Locker":{"S":"all-types"}`,
		t.TempDir():                            "{}",
	} {
		url, stop := startServing(t, child(t, "ttlarchive", "serve", "--archive", archive, "--partial"))
		parts := regexp.MustCompile(`^(http://127\.0\.0\.1:\d+)/\w{26}$`).FindStringSubmatch(url)
		if parts == nil {
			t.Fatalf("the endpoint is %q", url)
		}
		expect(http.MethodPost, url, want)
		expect(http.MethodPost, parts[1], "AccessDeniedException")
		expect(http.MethodGet, parts[1]+"/health", "ok")
		if printed := stop(); printed != "" {
			t.Errorf("it also printed %q", printed)
		}
	}
}

// addServe stands apart from the situations, because the verb runs until it is stopped.
func (s *surface) addServe() {
	const token = "token-of-the-surface"
	cmd := child(s.t, "ttlarchive", "serve", "--archive", s.t.TempDir(), "--json")
	cmd.Env = append(cmd.Env, "TTL_ARCHIVE_TOKEN="+token)
	line, stop := startServing(s.t, cmd)
	stop()
	s.add("exit %d from serve: SIGTERM", cmd.ProcessState.ExitCode())
	s.addJSON("serve", line)
	if strings.Contains(line, token) {
		s.add("variable TTL_ARCHIVE_TOKEN")
	}
}
