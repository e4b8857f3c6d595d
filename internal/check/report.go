// Package check tells whether a table, or a deployed stack, is set up to lose
// nothing.
//
// It only reads. Every finding says what to do, a look-up that fails is never
// reported as fine, and no item's key or value is in a report.
package check

import (
	"fmt"
	"strings"

	"ttlarchive/internal/ui"
)

// Status is the verdict of one line.
type Status string

// The verdicts. Only a Finding fails the check.
const (
	OK      Status = "ok"
	Advice  Status = "advice"
	Unknown Status = "unknown" // an optional look-up failed
	Finding Status = "finding"
)

// Line is the outcome of one question.
type Line struct {
	Check   string `json:"check"`
	Status  Status `json:"status"`
	Message string `json:"message"`
}

// Parameter is one of the template's.
type Parameter struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Report is the outcome of a check.
type Report struct {
	Table  string  `json:"table"`
	Lines  []Line  `json:"checks"`
	Sample *Sample `json:"sample"`
	// Parameters deploy a stack for the table. StreamArn and TtlAttribute are left out while they are unknown.
	Parameters []Parameter `json:"parameters"`
	// Steps are what to run next, in order.
	Steps []Step `json:"steps,omitempty"`
	// ExpiredEstimate is how many items will be deleted once TTL is turned on.
	ExpiredEstimate *int64 `json:"expired_estimate,omitempty"`

	ttlOff bool // set only in the report on a stack
}

func (r *Report) add(check string, status Status, format string, args ...any) {
	r.Lines = append(r.Lines, Line{check, status, fmt.Sprintf(format, args...)})
}

// lookUpFailed records a request that failed. The status is Finding if no verdict is possible without it.
func (r *Report) lookUpFailed(check string, status Status, action string, err error) {
	r.add(check, status, "not checked: make sure that you may call %s, and run this again (%v)", action, err)
}

// Count returns how many lines have the status.
func (r *Report) Count(status Status) (n int) {
	for _, line := range r.Lines {
		if line.Status == status {
			n++
		}
	}
	return n
}

// Err returns an error if the report has findings.
func (r *Report) Err() error {
	if findings := r.Count(Finding); findings > 0 {
		return fmt.Errorf("%s to act on", ui.Count(findings, "finding"))
	}
	return nil
}

func (r *Report) String() string {
	var text strings.Builder
	for _, line := range r.Lines {
		fmt.Fprintf(&text, "%-7s  %-10s  %s\n", line.Status, line.Check, line.Message)
	}
	for i, step := range r.Steps {
		fmt.Fprintf(&text, "\n%d. %s\n", i+1, step.Title)
		for _, command := range step.Commands {
			fmt.Fprintf(&text, "   %s\n", strings.ReplaceAll(command, "\n", "\n   "))
		}
	}
	return strings.TrimSuffix(text.String(), "\n")
}
