package check

import (
	"cmp"
	"fmt"
	"strings"

	"ttlarchive/internal/ui"
)

// Health is the outcome for one table of many.
type Health struct {
	Table string `json:"table"`
	// Stack is the first of Stacks that has the Verdict. It is nil if there is none.
	Stack    *string   `json:"stack"`
	OK       bool      `json:"ok"`
	Stacks   []string  `json:"stacks"`
	Problems []Problem `json:"problems"`
	// Verdict is the worst of its stacks'.
	Verdict Status `json:"verdict"`
	// States has one for each of Stacks that could be opened.
	States []StackState `json:"states"`
}

// StackState is the State of one stack of many.
type StackState struct {
	Stack string `json:"stack"`
	State
}

// Problem is a finding, or a look-up that failed.
type Problem struct {
	Stack *string `json:"stack"`
	Line
}

func newHealth(table string) *Health {
	return &Health{
		Table: table, OK: true, Verdict: OK, Stacks: []string{}, Problems: []Problem{}, States: []StackState{},
	}
}

// add takes in the report on one of the table's stacks, or on the table itself if stack is nil.
func (h *Health) add(stack *string, r *Report) {
	if stack != nil {
		h.Stacks = append(h.Stacks, *stack)
	}
	if r.State != nil {
		h.States = append(h.States, StackState{*stack, *r.State})
	}
	h.Stack = cmp.Or(h.Stack, stack)
	if r.Verdict != OK && r.Verdict != h.Verdict && h.Verdict != Finding {
		h.OK = false
		h.Verdict = r.Verdict
		h.Stack = stack
	}
	for _, line := range r.Lines {
		if line.Status == Finding || line.Status == Unknown {
			h.Problems = append(h.Problems, Problem{stack, line})
		}
	}
}

// state is that of Stack, as far as it is known.
func (h *Health) state() State {
	for _, found := range h.States {
		if found.Stack == *h.Stack {
			return found.State
		}
	}
	return State{}
}

// Overview is the outcome for a Region, in the order of the tables' names.
type Overview []*Health

// Count returns how many problems have the status.
func (o Overview) Count(status Status) (n int) {
	for _, health := range o {
		for _, problem := range health.Problems {
			if problem.Status == status {
				n++
			}
		}
	}
	return n
}

// Err returns an error unless every table is OK.
func (o Overview) Err() error {
	failing := 0
	for _, health := range o {
		if !health.OK {
			failing++
		}
	}
	if failing == 0 {
		return nil
	}
	return fmt.Errorf("%d of %s may lose items", failing, ui.Count(len(o), "table"))
}

func (o Overview) String() string {
	var notes strings.Builder
	var table ui.Table
	table.Add("TABLE", "STACK", "HEALTH", "NEWEST ROW", "MAINTAINER RAN")
	for _, health := range o {
		state := health.state()
		table.Add(health.Table, cmp.Or(strings.Join(health.Stacks, ", "), "-"), string(health.Verdict),
			ui.TimeOrDash(state.NewestRow), ui.TimeOrDash(state.MaintainerLastRun))
		for _, problem := range health.Problems {
			place := health.Table
			if problem.Stack != nil {
				place += ", stack " + *problem.Stack
			}
			fmt.Fprintf(&notes, "\n%-7s  %s: %s: %s", problem.Status, place, problem.Check, problem.Message)
		}
	}
	return table.String() + notes.String()
}
