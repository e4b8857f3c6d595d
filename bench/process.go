//go:build unix

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// An outcome is what one process printed and cost.
type outcome struct {
	Stdout    string
	Wall, CPU time.Duration
	PeakBytes int64
	ReadBytes int64
}

const launcherFlag = "-as-launcher"

// measure runs a command, which must succeed.
//
// Linux starts a child's ru_maxrss at its parent's peak, and this process holds
// whole batches. So a fresh launcher, smaller than anything measured, is the
// parent. Unlike sampling VmHWM, that also sees a peak just before the exit.
func measure(ctx context.Context, command ...string) (outcome, error) {
	self, err := os.Executable()
	if err != nil {
		return outcome{}, err
	}
	report, err := execute(ctx, nil, append([]string{self, launcherFlag}, command...)...)
	if err != nil {
		return outcome{}, err
	}
	var o outcome
	err = json.Unmarshal(report, &o)
	return o, err
}

// median measures a command several times, and returns the run with the median time.
func median(ctx context.Context, runs int, command ...string) (outcome, error) {
	var outcomes []outcome
	for range runs {
		o, err := measure(ctx, command...)
		if err != nil {
			return o, err
		}
		outcomes = append(outcomes, o)
	}
	slices.SortFunc(outcomes, func(a, b outcome) int { return cmp.Compare(a.Wall, b.Wall) })
	return outcomes[runs/2], nil
}

// launch runs command, and prints its outcome.
func launch(ctx context.Context, command []string) error {
	var stdout bytes.Buffer
	child := exec.CommandContext(ctx, command[0], command[1:]...)
	child.Stdout = &stdout
	child.Stderr = os.Stderr
	start := time.Now()
	if err := child.Run(); err != nil {
		return err
	}
	o := outcome{
		Wall:      time.Since(start),
		Stdout:    stdout.String(),
		CPU:       child.ProcessState.UserTime() + child.ProcessState.SystemTime(),
		PeakBytes: int64(child.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) << 10, //nolint:unconvert // 32 bits.
	}
	// Linux adds the reads of a child that has ended to those of its parent.
	counts, err := os.ReadFile("/proc/self/io")
	if err != nil {
		return err
	}
	if _, err := fmt.Sscanf(string(counts), "rchar: %d", &o.ReadBytes); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(o)
}

// execute runs a command without measuring it, and returns its output.
func execute(ctx context.Context, stdin []byte, command ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin = bytes.NewReader(stdin)
	cmd.Stderr = &stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // So that a launcher ends its child.
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%.300s: %w\n%s", cmd, err, &stderr)
	}
	return stdout, nil
}

// build compiles a package of the module as a release does, and returns the program's path.
func (s *session) build(ctx context.Context, name string) (string, error) {
	path := filepath.Join(s.dir, filepath.Base(name))
	_, err := execute(ctx, nil, "env", "CGO_ENABLED=0",
		"go", "build", "-tags", "lambda.norpc", "-trimpath", "-ldflags=-s -w", "-o", path, "ttlarchive/"+name)
	return path, err
}
