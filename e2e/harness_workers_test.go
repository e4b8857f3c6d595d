//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"ttlarchive/internal/stepfn"
)

var workerBootstrap = shared(func() (string, error) { return buildFunction("WorkerFunction") })

// workerPool stands in for Lambda's Invoke. An emulator takes one invocation at a time, so there are several.
type workerPool struct {
	t    *testing.T
	idle chan *pooledWorker

	mu     sync.Mutex
	faults workerFaults
	tries  map[string]int // by payload
	counts workerCounts
	// traffic has each payload and reply. They are the history of the Map's children, which moto does not keep.
	traffic []string
}

// workerFaults says what goes wrong. Any of the functions may be nil.
type workerFaults struct {
	// kill sends SIGKILL to the worker in place of a request to S3, and deny refuses the request.
	kill, deny func(invocation, access) bool
	// before runs while a request to S3 waits.
	before func(invocation, access)
	// loseReply reports a failure although the step has ended well.
	loseReply func(invocation) bool
	// twice gives the step to two workers at once.
	twice func(invocation) bool
}

// workerCounts lets a test see that its faults have struck.
type workerCounts struct{ units, killed, denied, lostReplies, doubled int }

// invocation is one try of a step. The first has the number 1.
type invocation struct {
	stepfn.Request
	try int
}

func (i invocation) isUnit() bool { return i.Step == stepfn.StepUnit }

type pooledWorker struct {
	function
	pidFile string
	current invocation // under the pool's lock
}

// startWorkers runs the built worker with the variables in env.
func startWorkers(t *testing.T, size int, env ...string) *workerPool {
	t.Helper()
	p := &workerPool{t: t, idle: make(chan *pooledWorker, size), tries: map[string]int{}}
	// The emulator starts a killed worker again, and does not tell its process id.
	launcher := filepath.Join(functionDir(t, "WorkerFunction"), "bootstrap")
	check(t, os.WriteFile(launcher, []byte("#!/bin/sh\necho $$ >\"$PID_FILE\"\nexec \"$WORKER\"\n"), 0o700))
	for range size {
		w := &pooledWorker{pidFile: filepath.Join(t.TempDir(), "pid")}
		endpoint := httptest.NewServer(p.faulty(w, forwardTo(moto(t).url)))
		t.Cleanup(endpoint.Close)
		own := []string{"AWS_ENDPOINT_URL=" + endpoint.URL, "PID_FILE=" + w.pidFile, "WORKER=" + workerBootstrap(t)}
		w.function = startFunction(t, launcher, append(own, env...)...)
		p.idle <- w
	}
	return p
}

// inject replaces the faults, and starts the counts afresh.
func (p *workerPool) inject(faults workerFaults) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = faults
	p.counts = workerCounts{}
}

func (p *workerPool) seen() (workerCounts, []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts, slices.Clone(p.traffic)
}

// count adds one to a field of the counts.
func (p *workerPool) count(field *int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*field++
}

// faulty denies the requests of a worker that a fault strikes, and passes on the others.
func (p *workerPool) faulty(w *pooledWorker, next http.Handler) http.Handler {
	return http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		accesses, _ := accessesOf(r) // The recorder reports a request that it does not know.
		if slices.ContainsFunc(accesses, func(a access) bool { return p.strike(w, a) }) {
			http.Error(reply, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
			return
		}
		next.ServeHTTP(reply, r)
	})
}

// strike reports whether a worker's request to S3 must fail.
func (p *workerPool) strike(w *pooledWorker, a access) bool {
	p.mu.Lock()
	faults, current := p.faults, w.current
	p.mu.Unlock()
	if faults.before != nil {
		faults.before(current, a)
	}
	switch {
	case faults.kill != nil && faults.kill(current, a):
		p.count(&p.counts.killed)
		if err := w.kill(); err != nil && !errors.Is(err, os.ErrNotExist) {
			p.t.Error(err)
		}
		return true
	case faults.deny != nil && faults.deny(current, a):
		p.count(&p.counts.denied)
		return true
	}
	return false
}

func (w *pooledWorker) kill() error {
	text, err := os.ReadFile(w.pidFile)
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	// A second request that was already on its way must not kill anything.
	if err := os.Remove(w.pidFile); err != nil {
		return err
	}
	return syscall.Kill(pid, syscall.SIGKILL)
}

// ServeHTTP answers Invoke.
func (p *workerPool) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call invocation
	payload, err := io.ReadAll(r.Body)
	if err == nil {
		err = json.Unmarshal(payload, &call.Request)
	}
	if err != nil {
		p.t.Errorf("the worker is invoked with %s: %v", payload, err)
	}
	p.mu.Lock()
	p.tries[string(payload)]++
	call.try = p.tries[string(payload)]
	faults := p.faults
	p.mu.Unlock()
	if call.isUnit() && call.try == 1 {
		p.count(&p.counts.units)
	}

	var double sync.WaitGroup
	if faults.twice != nil && faults.twice(call) {
		p.count(&p.counts.doubled)
		double.Go(func() { p.run(call, payload) })
	}
	reply, failed := p.run(call, payload)
	double.Wait()
	if !failed && faults.loseReply != nil && faults.loseReply(call) {
		p.count(&p.counts.lostReplies)
		reply, failed = []byte("the reply was lost"), true
	}
	if failed {
		w.Header().Set("X-Amz-Function-Error", "Unhandled")
	}
	if !json.Valid(reply) {
		reply = fmt.Appendf(nil, `{"errorType":"Lambda.Unknown","errorMessage":%q}`, reply)
	}
	_, _ = w.Write(reply) // A caller that is gone shows as a job that does not end well.
}

func (p *workerPool) run(call invocation, payload []byte) (reply []byte, failed bool) {
	w := <-p.idle
	defer func() { p.idle <- w }()
	p.mu.Lock()
	w.current = call
	p.mu.Unlock()
	reply, failed, err := w.send(bytes.NewReader(payload))
	if err != nil {
		p.t.Errorf("invoke the worker with %s: %v", payload, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traffic = append(p.traffic, string(payload), string(reply))
	return reply, failed
}
