package main

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sfn"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/load/replay/replaytest"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/stepfn/stepfntest"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// slowDays is an archive in which the maintainer cannot read a file of some days in the time that it has.
type slowDays struct {
	store.Store
	prefix string
}

func (s slowDays) wait(ctx context.Context, key string) error {
	if strings.HasPrefix(key, s.prefix) {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (s slowDays) ReadAt(ctx context.Context, key string, into []byte, offset int64) error {
	if err := s.wait(ctx, key); err != nil {
		return err
	}
	return s.Store.ReadAt(ctx, key, into, offset)
}

// busyStack runs on a simulated clock, which starts in the year 2000.
type busyStack struct {
	*testing.T
	stored     store.Store
	fake       *stepfntest.Fake
	maintainer *maintain.Maintainer
	fed        int
}

const oldDay format.Day = 10_000 // in 1997

func withBusyStack(t *testing.T, test func(*busyStack)) {
	archivetest.Simulate(t, func(t *testing.T) {
		s := &busyStack{T: t, stored: new(storetest.Memory), maintainer: newMaintainer(t, new(replaytest.Shard))}
		archivetest.StoreSettings(t, s.stored, settings.Text{})
		s.fake = stepfntest.New(t, s.stored)
		s.maintainer.Archive = slowDays{s.stored, format.DataPrefix + "dt=1997"}
		s.maintainer.Workers = workers{s.fake.Client()}
		s.feed(oldDay)
		test(s)
	})
}

func (s *busyStack) feed(day format.Day) {
	for range 2 {
		archivetest.StoreRows(s, s.stored, archivetest.NumberedRows(day, s.fed, s.fed+1))
		s.fed++
	}
}

// runHour runs the maintainer, lets the rest of the hour pass, and returns the line that was logged.
func (s *busyStack) runHour() (maintain.Report, string) {
	next := time.Now().Add(time.Hour)
	ctx, cancel := context.WithTimeout(s.Context(), 15*time.Minute)
	defer cancel()
	report, err := s.maintainer.Run(ctx)
	if ctx.Err() != nil {
		s.Error("the run has left no time to report")
	}
	var logs bytes.Buffer
	logRun(ctx, slog.New(slog.NewJSONHandler(&logs, nil)), "stack", report, err)
	time.Sleep(time.Until(next))
	return report, logs.String()
}

func (s *busyStack) expect(line string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		text, unwanted := strings.CutPrefix(part, "!")
		if strings.Contains(line, text) == unwanted {
			s.Errorf("want %s in %s", part, line)
		}
	}
}

func (s *busyStack) erasureIsFinished() bool {
	entries, err := erase.Register(s.Context(), archivetest.Open(s, s.stored))
	must(s.T, err)
	return entries[0].Finished
}

func TestWorkersFinishWhatARunCannot(t *testing.T) {
	withBusyStack(t, func(s *busyStack) {
		archivetest.PutMarker(s, s.stored, archivetest.ByKeys("k0000"), time.Now())
		release := s.fake.HoldUnits()
		first, line := s.runHour()
		s.expect(line, `"started_job":"compact-`, `"Backlog":2`, "!ERROR")

		s.feed(format.Today(time.Now()))
		second, line := s.runHour()
		s.expect(line, `"running_job":"`+first.StartedJob, `"Backlog":1`, "!started_job", "!unfinished", "!ERROR")
		if second.Merges != 1 || s.erasureIsFinished() {
			s.Errorf("got %d merges, want that of today, and the erasure not marked as finished", second.Merges)
		}

		release()
		time.Sleep(time.Minute)
		_, line = s.runHour()
		s.expect(line, `"Backlog":0`, "!_job", "!ERROR")
		archivetest.ExpectStored(s, s.stored, "k0001", "k0002", "k0003")
		if !s.erasureIsFinished() {
			s.Error("the erasure is not marked as finished")
		}
	})
}

func TestJobsThatKeepUpLeaveNoBacklog(t *testing.T) {
	withBusyStack(t, func(s *busyStack) {
		s.runHour()
		s.feed(oldDay + 1)
		_, line := s.runHour()
		s.expect(line, "started_job", `"Backlog":0`, "!ERROR")
	})
}

func TestJobsThatKeepFailingFailTheRun(t *testing.T) {
	withBusyStack(t, func(s *busyStack) {
		s.fake.Fail(stepfn.StepUnit)
		last, _ := s.runHour()
		for range 2 {
			report, line := s.runHour()
			s.expect(line, "ERROR", "jobs --wait "+last.StartedJob, "started_job", `"Backlog":2`)
			last = report
		}
	})
}

// unreachable is a Step Functions that never answers.
type unreachable struct{ stepfn.StepFunctions }

func (unreachable) ListExecutions(
	ctx context.Context, _ *sfn.ListExecutionsInput, _ ...func(*sfn.Options),
) (*sfn.ListExecutionsOutput, error) {
	<-ctx.Done()
	return nil, errors.New("no answer")
}

func TestOtherJobsRunWithoutStepFunctions(t *testing.T) {
	withBusyStack(t, func(s *busyStack) {
		client := s.fake.Client()
		client.StepFunctions = unreachable{}
		s.maintainer.Workers = workers{client}
		tidied := false
		s.maintainer.TidyJobs = func(context.Context) error {
			tidied = true
			return nil
		}
		s.feed(format.Today(time.Now()) - 5)
		_, line := s.runHour()
		s.expect(line, "hand-over: list the jobs: no answer", `"merges":1`, `"Backlog":2`, "!started_job")
		if !tidied {
			s.Error("old jobs were not tidied")
		}
	})
}
