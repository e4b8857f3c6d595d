package main

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/store/storetest"
)

func TestCauseGoesToTheLogAndNotToTheExecution(t *testing.T) {
	const cause = "a quoted item"
	workerWith := func(hook storetest.Hook) func() (*stepfn.Worker, error) {
		return func() (*stepfn.Worker, error) {
			return &stepfn.Worker{Archive: storetest.Hooked{Store: new(storetest.Memory), Before: hook}}, nil
		}
	}
	for name, connect := range map[string]func() (*stepfn.Worker, error){
		"connecting": func() (*stepfn.Worker, error) { return nil, errors.New(cause) },
		"the step":   workerWith(func(storetest.Op, string) error { return errors.New(cause) }),
		"a panic":    workerWith(func(storetest.Op, string) error { panic(cause) }),
	} {
		var log strings.Builder
		request := stepfn.Request{Step: stepfn.StepPlan, Job: "20260101T000000Z-AAAAAAAA"}
		reply, err := handler(connect, slog.New(slog.NewJSONHandler(&log, nil)))(t.Context(), request)
		if err == nil || err.Error() != errStep.Error() || reply != (stepfn.Request{}) {
			t.Errorf("%s: got %+v and %v, want only %q", name, reply, err, errStep)
		}
		if !strings.Contains(log.String(), cause) {
			t.Errorf("%s: the log lacks the cause: %s", name, &log)
		}
	}
}
