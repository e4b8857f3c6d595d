package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"
)

// programLimit bounds each run of sam or ttlarchive.
const programLimit = time.Hour

// execute runs a program and returns its stdout, also if it fails. The error then has the end of its stderr.
func execute(ctx context.Context, stdin []byte, program string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, programLimit)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	// The user's own archive must not be any command's default.
	cmd.Env = append(os.Environ(), "TTL_ARCHIVE=")
	cmd.Stdin = bytes.NewReader(stdin)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second
	if err := cmd.Run(); err != nil {
		lines := strings.Split(strings.TrimSpace(stderr.String()), "\n")
		end := strings.Join(lines[max(0, len(lines)-10):], "\n    ")
		return stdout.Bytes(), fmt.Errorf("%s %s: %w\n    %s", filepath.Base(program), args[0], err, end)
	}
	return stdout.Bytes(), nil
}

// command runs ttlarchive on a stack.
func (s *session) command(ctx context.Context, st *stack, stdin []byte, args ...string) ([]byte, error) {
	return execute(ctx, stdin, s.ttlarchive, slices.Concat(args, st.flags())...)
}

// flags point ttlarchive at the stack.
func (st *stack) flags() []string { return []string{"--stack", st.name, "--region", st.region} }

// A row is a line of find --json.
type row struct {
	PK        string    `json:"pk"`
	Reason    string    `json:"reason"`
	DeletedAt time.Time `json:"deleted_at"`
}

// find returns every row of the archive that the flags name.
func (s *session) find(ctx context.Context, flags ...string) ([]row, error) {
	lines, err := execute(ctx, nil, s.ttlarchive, append([]string{"find", "--json"}, flags...)...)
	if err != nil {
		return nil, err
	}
	return decodeLines[row](lines)
}

func decodeLines[T any](lines []byte) ([]T, error) {
	var values []T
	for line := range bytes.Lines(lines) {
		var value T
		if err := json.Unmarshal(line, &value); err != nil {
			return nil, fmt.Errorf("read the line %.200q: %w", line, err)
		}
		values = append(values, value)
	}
	return values, nil
}

// generate returns a Lambda event for each batch of made-up deletions, spread over the days from the first.
func (s *session) generate(ctx context.Context, records, seed int, first time.Time, days int) ([]byte, error) {
	return execute(ctx, nil, s.ttlarchive, "generate", "--records", fmt.Sprint(records), "--seed", fmt.Sprint(seed),
		"--from", first.UTC().Format(time.DateOnly), "--days", fmt.Sprint(days))
}
