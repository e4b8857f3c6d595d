//go:build e2e

package e2e

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"
)

// definedStates is a state machine's definition, or that of a Map's children.
type definedStates struct {
	TimeoutSeconds  int
	ProcessorConfig struct{ Mode, ExecutionType string }
	States          map[string]definedState
}

type definedState struct {
	Type, Resource, Next           string
	TimeoutSeconds, MaxConcurrency int
	Result, ResultPath             json.RawMessage
	ItemReader                     struct{ Resource string }
	ItemProcessor                  definedStates
	Catch                          []struct {
		ErrorEquals []string
		ResultPath  json.RawMessage
		Next        string
	}
	Retry []struct {
		ErrorEquals    []string
		MaxAttempts    int
		JitterStrategy string
	}
}

// A run on moto does not show these: it enforces none of the service's limits, and throttles nothing.
func TestStateMachineKeepsWithinTheServicesLimits(t *testing.T) {
	stack := translateTemplate(t).with(t, stackValues("MaxWorkers=37 AWS::Partition=aws-cn"))
	job := decode[definedStates](t, []byte(stack.text(stack.property("JobStateMachine", "DefinitionString"))))
	if job.TimeoutSeconds != 7*24*60*60 {
		t.Errorf("a job times out after %d seconds, want 7 days", job.TimeoutSeconds)
	}

	units := job.States["Units"]
	child := units.ItemProcessor
	if units.MaxConcurrency != 37 || child.ProcessorConfig.Mode != "DISTRIBUTED" ||
		child.ProcessorConfig.ExecutionType != "STANDARD" {
		t.Errorf("the Map runs %d children as %+v", units.MaxConcurrency, child.ProcessorConfig)
	}
	if reader := units.ItemReader.Resource; reader != "arn:aws-cn:states:::s3:getObject" {
		t.Errorf("the Map reads its plan with %s", reader)
	}
	if len(units.Catch) != 1 || units.Catch[0].Next != "Plan" || units.Next != "Plan" ||
		string(units.Catch[0].ResultPath) != "null" || string(units.ResultPath) != "null" {
		t.Error("the Map does not always hand its own input back to Plan")
	}

	unit := child.States["Unit"]
	if len(unit.Catch) != 1 || unit.Catch[0].Next != unit.Next ||
		!slices.Equal(unit.Catch[0].ErrorEquals, []string{"States.ALL"}) {
		t.Error("a unit that fails does not end as one that succeeds, and so would stop the others")
	}
	const mostUnits, largestResult = 10_000, 256 << 10
	if result := child.States[unit.Next].Result; result == nil || mostUnits*(len(result)+1) >= largestResult {
		t.Errorf("each unit gives the result %q, want a fixed one that fits %d times", result, mostUnits)
	}

	tasks := maps.Clone(job.States)
	maps.Copy(tasks, child.States)
	for _, name := range []string{"Plan", "Unit", "Finish"} {
		task := tasks[name]
		if task.Resource != "WorkerFunction.Arn" || task.TimeoutSeconds <= 900 {
			t.Errorf("%s waits %d seconds for %s, want longer than the worker can run",
				name, task.TimeoutSeconds, task.Resource)
		}
		if len(task.Retry) != 2 {
			t.Fatalf("%s has the retriers %+v, want one for throttling and one for the rest", name, task.Retry)
		}
		throttled, rest := task.Retry[0], task.Retry[1]
		if !slices.Equal(throttled.ErrorEquals, []string{"Lambda.TooManyRequestsException"}) ||
			!slices.Equal(rest.ErrorEquals, []string{"States.ALL"}) ||
			rest.MaxAttempts == 0 || throttled.MaxAttempts < 10*rest.MaxAttempts ||
			throttled.JitterStrategy != "FULL" || rest.JitterStrategy != "FULL" {
			t.Errorf("%s does not retry every error with jitter, and throttling far longer: %+v", name, task.Retry)
		}
	}
}
