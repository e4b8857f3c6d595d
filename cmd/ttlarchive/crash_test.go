//go:build unix

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ttlarchive/internal/load/replay/replaytest"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// child is a program whose AWS client has nowhere to go. TestMain puts ttlarchive on PATH.
func child(t *testing.T, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Env = append(storetest.Env("http://127.0.0.1:0"), "PATH="+os.Getenv("PATH"), "AWS_MAX_ATTEMPTS=1")
	return cmd
}

func succeed(t *testing.T, args ...string) string {
	t.Helper()
	var complaint bytes.Buffer
	cmd := child(t, "ttlarchive", args...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &complaint)
	}
	return string(out)
}

func saved(t *testing.T, path string, content []byte) string {
	t.Helper()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

const interruptedRecords = 3000

func manyDays(t *testing.T) string {
	events := succeed(t, "generate", "--records", fmt.Sprint(interruptedRecords),
		"--days", "150", "--from", "2020-01-01")
	return saved(t, filepath.Join(t.TempDir(), "events.json"), []byte(events))
}

// wantWholeFiles checks an archive whose ingest was interrupted, and then completes it.
func wantWholeFiles(t *testing.T, archive, events string) {
	t.Helper()
	succeed(t, "verify", "--archive", archive)
	succeed(t, "find", "--archive", archive)
	succeed(t, "ingest", events, "--archive", archive)
	if rows := strings.Count(succeed(t, "find", "--archive", archive), "\n"); rows != interruptedRecords {
		t.Errorf("after another ingest find shows %d rows, want %d", rows, interruptedRecords)
	}
}

func TestKilledIngestLeavesNoPartialFile(t *testing.T) {
	events := manyDays(t)
	killed := 0
	for _, days := range []int{1, 15, 60} {
		archive := t.TempDir()
		cmd := child(t, "ttlarchive", "ingest", events, "--archive", archive)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		ended := make(chan error, 1)
		go func() { ended <- cmd.Wait() }()
		for len(ended) == 0 {
			if begun, _ := os.ReadDir(filepath.Join(archive, "data")); len(begun) >= days {
				_ = cmd.Process.Kill() // it may have just ended
			}
		}
		<-ended
		if !cmd.ProcessState.Exited() {
			killed++
		}
		wantWholeFiles(t, archive, events)
	}
	if killed == 0 {
		t.Error("every ingest ended before it could be killed")
	}
}

// A limit on the size of files stands in for a full disk, and needs no root:
// with either, a write stores some of its bytes and then fails.
func TestFullDiskLeavesNoPartialFile(t *testing.T) {
	events := manyDays(t)
	archive := t.TempDir()
	cmd := child(t, "sh", "-c", `ulimit -f 2 && exec ttlarchive "$@"`, "sh", "ingest", events, "--archive", archive)
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), "file too large") ||
		!strings.Contains(string(out), "Not every record is stored") {
		t.Errorf("got %v and %q, want exit status 1, the cause and the next step", cmd.ProcessState, out)
	}
	if left, _ := filepath.Glob(filepath.Join(archive, "data", "*", "*")); left != nil {
		t.Errorf("the failed writes left %q", left)
	}
	wantWholeFiles(t, archive, events)
}

func TestItemsStayOutOfErrors(t *testing.T) {
	if testing.Short() {
		t.Skip("make model runs it")
	}
	t.Parallel() // Most of its time is replay keeping to the pace that a stream allows.
	inputs := t.TempDir()
	archive := t.TempDir()
	for i, input := range replaytest.MarkedInputs() {
		saved(t, filepath.Join(inputs, fmt.Sprint(i)), input)
	}
	fails := func(args ...string) {
		t.Helper()
		cmd := child(t, "ttlarchive", append(args, "--archive", archive)...)
		out, err := cmd.CombinedOutput()
		replaytest.CheckPrivate(t, string(out), store.Dir(archive))
		if err == nil {
			t.Errorf("%s met no failure: %s", cmd, out)
		}
	}
	fails("ingest", inputs)
	fails("ingest", inputs, "--partition-key", "id", "--columns", "value:boolean")
	fails("replay", "--failures", inputs, "--json")

	damaged, _ := filepath.Glob(filepath.Join(archive, "*", "dt=*", "*"))
	for _, path := range damaged {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		copy(content[len(content)/2:], replaytest.Marker)
		saved(t, path, content)
	}
	fails("verify")
	fails("replay")
}
