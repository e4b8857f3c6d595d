//go:build e2e

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sfn"

	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/stepfn/stepfntest"
)

// heldJob is the number of the job that the check stops. The fake holds its first unit.
const heldJob = 4

// fakeJobs adds map runs and their child executions to the fake of Step Functions.
type fakeJobs struct {
	*stepfntest.Fake
	account *account
	stack   *fakeStack
	held    chan struct{}

	mu    sync.Mutex
	units map[string][]object // By the name of their job.
}

func newFakeJobs(a *account, st *fakeStack) *fakeJobs {
	j := &fakeJobs{account: a, stack: st, held: make(chan struct{}), units: map[string][]object{}}
	j.Fake = stepfntest.New(a.t, a.store(st.physicalID("ArchiveBucket")))
	j.BeforeStep(j.beforeStep)
	st.outputs["StateMachineArn"] = stepfntest.StateMachine
	return j
}

func (j *fakeJobs) list(in sfn.ListExecutionsInput) *sfn.ListExecutionsOutput {
	page, err := j.ListExecutions(context.Background(), &in)
	j.account.must(err)
	return page
}

func (j *fakeJobs) runningIn(st *fakeStack) bool {
	return j != nil && j.stack == st && len(j.list(sfn.ListExecutionsInput{StatusFilter: "RUNNING"}).Executions) > 0
}

func (j *fakeJobs) beforeStep(ctx context.Context, request stepfn.Request) error {
	if request.Step != stepfn.StepUnit {
		return nil
	}
	if j.account.fault == "the role cannot start units" {
		return errors.New("denied")
	}
	jobs := j.list(sfn.ListExecutionsInput{}).Executions
	if len(jobs) < heldJob {
		j.addUnit(*jobs[0].Name, "SUCCEEDED")
		return nil
	}
	unit := j.addUnit(*jobs[0].Name, "RUNNING")
	close(j.held)
	if j.account.fault == "Ctrl-C while a job runs" {
		j.account.interrupt()
	}
	<-ctx.Done()
	if j.account.fault != "the role cannot stop units" {
		j.mu.Lock()
		defer j.mu.Unlock()
		unit["status"] = "ABORTED"
	}
	return ctx.Err()
}

func (j *fakeJobs) addUnit(job, status string) object {
	j.mu.Lock()
	defer j.mu.Unlock()
	unit := object{"status": status}
	j.units[job] = append(j.units[job], unit)
	return unit
}

// catchUp gives the command that starts the held job real time, since the run's sleeps take none.
func (j *fakeJobs) catchUp() {
	if len(j.list(sfn.ListExecutionsInput{}).Executions) >= heldJob-1 {
		select {
		case <-j.held:
		case <-time.After(20 * time.Second):
		}
	}
}

func (j *fakeJobs) serve(w http.ResponseWriter, r *http.Request, operation string) {
	body, err := io.ReadAll(r.Body)
	j.account.must(err)
	var in struct{ ExecutionArn, MapRunArn string }
	j.account.must(json.Unmarshal(body, &in))
	switch {
	case operation == "ListMapRuns":
		name := in.ExecutionArn[strings.LastIndex(in.ExecutionArn, ":")+1:]
		_, _ = w.Write(encode(object{"mapRuns": []object{{"mapRunArn": name}}}))
	case in.MapRunArn != "":
		j.mu.Lock()
		defer j.mu.Unlock()
		_, _ = w.Write(encode(object{"executions": j.units[in.MapRunArn]}))
	default:
		r.Body = io.NopCloser(bytes.NewReader(body))
		j.ServeHTTP(w, r)
	}
}
