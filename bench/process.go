//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// An outcome is what one process printed and cost.
type outcome struct {
	Stdout, Stderr string
	ExitCode       int
	Wall, CPU      time.Duration
	PeakBytes      int64
}

func (o outcome) failure() error {
	return fmt.Errorf("exit status %d: %s", o.ExitCode, o.Stderr)
}

const launcherRole = "-as-launcher"

// measure runs a command in the environment env, or in this one if env is nil.
//
// Linux starts a child's ru_maxrss at its parent's peak, and this process holds
// whole batches. So a fresh launcher, smaller than anything measured, is the
// parent. Unlike sampling VmHWM, that also sees a peak just before the exit.
func measure(ctx context.Context, env []string, command ...string) (outcome, error) {
	self, err := os.Executable()
	if err != nil {
		return outcome{}, err
	}
	launcher := exec.CommandContext(ctx, self, append([]string{launcherRole}, command...)...)
	launcher.Env = env
	launcher.Stderr = os.Stderr
	launcher.Cancel = func() error { return launcher.Process.Signal(os.Interrupt) } // So it ends its child.
	report, err := launcher.Output()
	if err != nil {
		return outcome{}, fmt.Errorf("run %s: %w", command[0], err)
	}
	var o outcome
	err = json.Unmarshal(report, &o)
	return o, err
}

// measureJSON measures a command that must succeed, and decodes what it prints.
func measureJSON[T any](ctx context.Context, command ...string) (printed T, o outcome, err error) {
	o, err = measure(ctx, nil, command...)
	if err != nil {
		return printed, o, err
	}
	if o.ExitCode != 0 {
		return printed, o, o.failure()
	}
	err = json.Unmarshal([]byte(o.Stdout), &printed)
	return printed, o, err
}

// launch runs command, and prints its outcome.
func launch(ctx context.Context, command []string) error {
	var stdout, stderr bytes.Buffer
	child := exec.CommandContext(ctx, command[0], command[1:]...)
	child.Stdout = &stdout
	child.Stderr = &stderr
	start := time.Now()
	if err := child.Run(); child.ProcessState == nil {
		return err
	}
	wall := time.Since(start)
	state := child.ProcessState
	peak := int64(state.SysUsage().(*syscall.Rusage).Maxrss) //nolint:unconvert // It is narrower on 32-bit systems.
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	return json.NewEncoder(os.Stdout).Encode(outcome{
		Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: state.ExitCode(),
		Wall: wall, CPU: state.UserTime() + state.SystemTime(), PeakBytes: peak,
	})
}

// ownCPU is the time that all of this process's threads have run.
func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on bad arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// build compiles a command of the product as it is released, and returns its path.
func (s *session) build(ctx context.Context, name string) (string, error) {
	return s.buildPackage(ctx, "cmd/"+name)
}

func (s *session) buildPackage(ctx context.Context, name string) (string, error) {
	path := filepath.Join(s.dir, filepath.Base(name))
	build := exec.CommandContext(ctx, "go", "build", "-tags", "lambda.norpc", "-trimpath", "-ldflags=-s -w", "-o", path,
		"ttlarchive/"+name)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, output)
	}
	return path, nil
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

// median runs a command several times, and checks that it prints what it should.
func median(ctx context.Context, runs int, want string, env []string, command ...string) (outcome, error) {
	outcomes := make([]outcome, runs)
	for i := range outcomes {
		process, err := measure(ctx, env, command...)
		if err == nil && (process.ExitCode != 0 || !strings.Contains(process.Stdout, want)) {
			err = fmt.Errorf("%q printed %.200q, not %q: %w", command, process.Stdout, want, process.failure())
		}
		outcomes[i] = process
		if err != nil {
			return process, err
		}
	}
	slices.SortFunc(outcomes, func(a, b outcome) int { return int(a.Wall - b.Wall) })
	return outcomes[runs/2], nil
}
