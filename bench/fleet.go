//go:build unix

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/query"
	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/store"
)

// The one job of a benchmark's archive, and its folder there.
const (
	jobName   = "20270101T000000Z-AAAAAAAA"
	jobFolder = "state/jobs/" + jobName + "/"
)

// A taskMaker does what a command does before it starts an execution.
type taskMaker func(context.Context, *archive.Archive) (stepfn.Task, error)

func eraseTask(keys ...string) taskMaker {
	return func(ctx context.Context, a *archive.Archive) (stepfn.Task, error) {
		picked := make([]query.Key, len(keys))
		for i, key := range keys {
			picked[i].PK = key
		}
		request := erase.Request{Moment: time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)}
		request.Selector.Keys(picked)
		handover, err := erase.Begin(ctx, a, request)
		return stepfn.Task{Erase: handover}, err
	}
}

func storeTask(ctx context.Context, s store.Store, newTask taskMaker) error {
	a, err := archive.Open(ctx, s)
	if err != nil {
		return err
	}
	task, err := newTask(ctx, a)
	if err != nil {
		return err
	}
	return putLines(ctx, s, jobFolder+"task.json", task)
}

// putLines stores values as JSON Lines.
func putLines[T any](ctx context.Context, s store.Store, key string, values ...T) error {
	var content bytes.Buffer
	for _, value := range values {
		if err := json.MarshalWrite(&content, value); err != nil {
			return err
		}
		content.WriteByte('\n')
	}
	return s.Create(ctx, key, bytes.NewReader(content.Bytes()))
}

// getFirst decodes the first line of an object.
func getFirst[T any](ctx context.Context, s store.Store, key string) (value T, _ error) {
	content, _, err := s.Get(ctx, key)
	if err != nil {
		return value, err
	}
	line, _, _ := bytes.Cut(content, []byte("\n"))
	err = json.Unmarshal(line, &value)
	return value, err
}

// plannedUnit is a line of a round's units.jsonl.
type plannedUnit struct {
	Journal string       `json:"journal"`
	Unit    archive.Unit `json:"unit"`
}

func roundFolder(round int) string { return fmt.Sprintf("%s%06d/", jobFolder, round) }

// A fleet plays the state machine and Lambda, for processes of the built worker.
type fleet struct {
	program string
	workers int
	bucket  *meteredBucket
}

// A round is what the units of one plan took.
type round struct {
	kind      archive.Kind
	units     int
	bytes     int64
	wall, cpu time.Duration
	peakBytes int64 // of one process
	traffic   traffic
}

// run does a job to its end.
func (f fleet) run(ctx context.Context, newTask taskMaker) (result stepfn.Outcome, rounds []round, _ error) {
	if err := storeTask(ctx, f.bucket.store, newTask); err != nil {
		return result, nil, err
	}
	request := stepfn.Request{Step: stepfn.StepPlan, Job: jobName}
	for request.Step != "" {
		planned := request.Round
		replies, _, err := f.invoke(ctx, request)
		if err != nil {
			return result, nil, err
		}
		request = replies[0]
		if request.Step == stepfn.StepPlan {
			r, err := f.runUnits(ctx, planned)
			if err != nil {
				return result, nil, err
			}
			rounds = append(rounds, r)
		}
	}
	result, err := getFirst[stepfn.Outcome](ctx, f.bucket.store, jobFolder+"outcome.json")
	// The next job takes the same folder.
	return result, rounds, errors.Join(err, result.Err(), f.bucket.store.Delete(ctx, jobFolder+"outcome.json"))
}

// runUnits is the Map.
func (f fleet) runUnits(ctx context.Context, number int) (round, error) {
	items, itemsErr := getFirst[[]stepfn.Request](ctx, f.bucket.store, roundFolder(number)+"plan.json")
	first, unitErr := getFirst[plannedUnit](ctx, f.bucket.store, roundFolder(number)+"units.jsonl")
	status, statusErr := getFirst[stepfn.Status](ctx, f.bucket.store, jobFolder+"status.json")
	if err := errors.Join(itemsErr, unitErr, statusErr); err != nil {
		return round{}, err
	}
	r := round{kind: first.Unit.Kind, units: len(items), bytes: status.Due.Bytes}
	f.bucket.takeTraffic()
	start := time.Now()
	_, processes, err := f.invoke(ctx, items...)
	r.wall = time.Since(start)
	r.traffic = f.bucket.takeTraffic()
	for _, process := range processes {
		r.cpu += process.CPU
		r.peakBytes = max(r.peakBytes, process.PeakBytes)
	}
	return r, err
}

// invoke has new processes answer some requests. Any failure is an error: nothing is tried again.
func (f fleet) invoke(ctx context.Context, requests ...stepfn.Request) ([]stepfn.Request, []outcome, error) {
	api := &runtimeAPI{waiting: requests}
	server := httptest.NewServer(api.routes())
	defer server.Close()
	env := slices.Concat(confinedTo(f.bucket.server.URL), []string{
		"ARCHIVE_URL=s3://" + bucketName,
		"AWS_LAMBDA_RUNTIME_API=" + server.Listener.Addr().String(),
		"AWS_RESPONSE_CHECKSUM_VALIDATION=when_required", // gofakes3 sends an object's checksum with a part of it
	})
	processes := make([]outcome, min(f.workers, len(requests)))
	var group errgroup.Group
	for i := range processes {
		group.Go(func() (err error) {
			processes[i], err = measure(ctx, env, f.program)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	if len(api.replies) != len(requests) {
		return nil, nil, fmt.Errorf("the workers answered %d of %d requests: %+v",
			len(api.replies), len(requests), processes)
	}
	return api.replies, processes, nil
}

// runtimeAPI hands each request to the first worker that asks.
type runtimeAPI struct {
	mu               sync.Mutex
	waiting, replies []stepfn.Request
}

func (a *runtimeAPI) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /2018-06-01/runtime/invocation/next", a.next)
	mux.HandleFunc("POST /2018-06-01/runtime/invocation/{id}/{ending}", a.answer)
	return mux
}

func (a *runtimeAPI) next(w http.ResponseWriter, _ *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.waiting) == 0 {
		w.WriteHeader(http.StatusGone) // A function exits when its runtime fails.
		return
	}
	w.Header().Set("Lambda-Runtime-Aws-Request-Id", strconv.Itoa(len(a.waiting)))
	w.Header().Set("Lambda-Runtime-Deadline-Ms", strconv.FormatInt(time.Now().Add(15*time.Minute).UnixMilli(), 10))
	_ = json.MarshalWrite(w, a.waiting[0]) // invoke notices a request without a reply
	a.waiting = a.waiting[1:]
}

func (a *runtimeAPI) answer(w http.ResponseWriter, r *http.Request) {
	w.WriteHeader(http.StatusAccepted)
	var reply stepfn.Request
	body, err := io.ReadAll(r.Body)
	if err != nil || r.PathValue("ending") != "response" || json.Unmarshal(body, &reply) != nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.replies = append(a.replies, reply)
}
