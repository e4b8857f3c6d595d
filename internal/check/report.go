// Package check tells whether a table, or a deployed stack, is set up to lose
// nothing.
//
// It only reads. Every finding says what to do, a look-up that fails is never
// reported as fine, and no item's key or value is in a report.
package check

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"ttlarchive/internal/aws/denial"
	"ttlarchive/internal/aws/tablesurvey"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ui"
)

// Status is the outcome of one line, or the verdict on many.
type Status string

// The statuses.
const (
	OK      Status = "ok"
	Advice  Status = "advice"
	Unknown Status = "unknown" // it could not be looked at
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
	Table string `json:"table"`
	// Verdict is OK only if every line was looked at, and none is a Finding. Otherwise it is Finding, or else Unknown.
	Verdict Status `json:"verdict"`
	Lines   []Line `json:"checks"`
	// State is nil in the report on a table alone.
	State  *State  `json:"state,omitempty"`
	Sample *Sample `json:"sample"`
	// Parameters deploy a stack for the table. StreamArn and TtlAttribute are left out while they are unknown.
	Parameters []Parameter `json:"parameters"`
	// Steps are what to run next, in order.
	Steps []Step `json:"steps,omitempty"`
	// ExpiredEstimate is how many items will be deleted once TTL is turned on.
	ExpiredEstimate *int64 `json:"expired_estimate,omitempty"`
	// Saving is for the items that the Steps give a TTL.
	Saving *tablesurvey.Saving `json:"saving,omitempty"`

	ttlOff bool // set only in the report on a stack
}

// State is what was found of a stack. A field is nil if it could not be looked at, and a time also if there is none.
type State struct {
	NewestRow         *time.Time   `json:"newest_row"`
	MaintainerLastRun *time.Time   `json:"maintainer_last_run"`
	AlarmsOn          []string     `json:"alarms_on"`
	MissingFiles      *int         `json:"missing_files"`
	ShortDays         []format.Day `json:"short_days"`
	// QuarantinedRecords is a lower bound if there are many objects.
	QuarantinedRecords *int `json:"quarantined_records"`
	UnfinishedErasures *int `json:"unfinished_erasures"`
}

func (r *Report) add(check string, status Status, format string, args ...any) {
	r.Lines = append(r.Lines, Line{check, status, fmt.Sprintf(format, args...)})
}

// lookUpFailed records a request that failed. The status is Finding if items may be lost unnoticed without it.
func (r *Report) lookUpFailed(check string, status Status, action string, err error) {
	if denial.Is(err) {
		r.add(check, status, "not checked: make sure that you may call %s, and run this again (%v)", action, err)
	} else {
		r.add(check, status, "not checked: %v; run this again once that has passed or is mended", err)
	}
}

// together runs checks at the same time, and adds their lines in order. No two may set the same field of State.
func (r *Report) together(checks ...func(*Report)) {
	parts := make([]Report, len(checks))
	var group sync.WaitGroup
	for i, check := range checks {
		parts[i].State = r.State
		group.Go(func() { check(&parts[i]) })
	}
	group.Wait()
	for _, part := range parts {
		r.Lines = append(r.Lines, part.Lines...)
		r.Sample = cmp.Or(r.Sample, part.Sample)
		r.ExpiredEstimate = cmp.Or(r.ExpiredEstimate, part.ExpiredEstimate)
		r.ttlOff = r.ttlOff || part.ttlOff
	}
}

// conclude sets the Verdict.
func (r *Report) conclude() {
	switch {
	case r.Count(Finding) > 0:
		r.Verdict = Finding
	case r.Count(Unknown) > 0:
		r.Verdict = Unknown
	default:
		r.Verdict = OK
	}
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

// Err returns an error if the report has findings, or if something of a stack could not be looked at.
func (r *Report) Err() error {
	if findings := r.Count(Finding); findings > 0 {
		return fmt.Errorf("%s to act on", ui.Count(findings, "finding"))
	}
	if r.State != nil && r.Count(Unknown) > 0 {
		return errors.New("the stack is not known to be well")
	}
	return nil
}

// moment gives a time, and how long ago it was.
func moment(at time.Time) string {
	const day = 24 * time.Hour
	age := max(time.Since(at), 0)
	ago := ui.Count(int(age/time.Minute), "minute")
	if age >= 2*day {
		ago = ui.Count(int(age/day), "day")
	} else if age >= 2*time.Hour {
		ago = ui.Count(int(age/time.Hour), "hour")
	}
	return at.UTC().Format(time.RFC3339) + ", " + ago + " ago"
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
