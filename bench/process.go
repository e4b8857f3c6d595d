//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// An outcome is what one process printed and cost.
type outcome struct {
	Stdout    string
	Wall, CPU time.Duration
	PeakBytes int64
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

// start is measure for a command that runs until stop interrupts it.
func start(ctx context.Context, command ...string) (stop func() (outcome, error), _ error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var report bytes.Buffer
	launcher := exec.CommandContext(context.WithoutCancel(ctx), self, append([]string{launcherFlag}, command...)...)
	launcher.Stdout = &report
	launcher.Stderr = os.Stderr
	return func() (o outcome, _ error) {
		err := errors.Join(launcher.Process.Signal(os.Interrupt), launcher.Wait(), json.Unmarshal(report.Bytes(), &o))
		return o, err
	}, launcher.Start()
}

// measureWriter measures a command that leaves so many rows under the folder data of dir, and then removes dir.
func measureWriter(ctx context.Context, dir string, rows int, command []string) (outcome, error) {
	defer discard(dir)
	if err := os.MkdirAll(filepath.Join(dir, "data"), 0o700); err != nil {
		return outcome{}, err
	}
	o, err := measure(ctx, command...)
	if err != nil {
		return o, err
	}
	written, err := archived(dir)
	return o, errors.Join(err, written.check(int64(rows)))
}

// launch runs command, and prints its outcome.
func launch(ctx context.Context, command []string) error {
	var stdout bytes.Buffer
	child := exec.CommandContext(ctx, command[0], command[1:]...)
	child.Stdout = &stdout
	child.Stderr = os.Stderr
	child.Cancel = func() error { return child.Process.Signal(os.Interrupt) }
	began := time.Now()
	if err := child.Run(); err != nil && !errors.Is(err, context.Canceled) { // Canceled means that it exited 0.
		return err
	}
	o := outcome{
		Wall:      time.Since(began),
		Stdout:    stdout.String(),
		CPU:       child.ProcessState.UserTime() + child.ProcessState.SystemTime(),
		PeakBytes: int64(child.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) << 10, //nolint:unconvert // 32 bits.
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
