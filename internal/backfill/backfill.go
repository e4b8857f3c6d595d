// Package backfill gives the items of a live table a TTL that works.
//
// An update changes that one attribute, and only if the item is still as it was read. So it brings no item back,
// undoes no write of the application, and is harmless to repeat. No error holds an item's key or value.
package backfill

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
)

// Request says which items get a TTL, and which.
type Request struct {
	AWS          aws.Config
	Table        string // its name or ARN
	TTLAttribute string

	Source item.Path // where an item has its time
	After  time.Duration
	Filter query.Condition // nil selects every item
	Now    time.Time

	// Stack has the settings of the stack that must keep the items. It is nil if none must.
	Stack *settings.Settings
	// Partial accepts items of which the stack excludes attributes.
	Partial bool

	Rate        int    // capacity units a second; 0 is the table's default
	WrittenFile string // if it is set, it gains each key with its old value
	ProgressDir string // if it is set, a run that stops leaves its place there for the next
}

// Report counts the items of one run. Scanned is the sum of the other counts, but for BroughtForward.
type Report struct {
	Scanned          int64 `json:"scanned"`
	Updated          int64 `json:"updated"`
	BroughtForward   int64 `json:"brought_forward"` // of those updated
	AlreadySet       int64 `json:"already_set"`
	WithoutSource    int64 `json:"without_source"`
	ChangedMeanwhile int64 `json:"changed_meanwhile"`
	FilteredOut      int64 `json:"filtered_out"`
	Signed           int64 `json:"signed"`
	NotArchived      int64 `json:"not_archived"`
	Failed           int64 `json:"failed"`
	// Finished means that the whole table was read, and that no item is left to do.
	Finished bool `json:"finished"`
}

// Add counts an item.
func (r *Report) Add(outcome Outcome) {
	r.Scanned++
	switch outcome {
	case Updated:
		r.Updated++
	case BroughtForward:
		r.Updated++
		r.BroughtForward++
	case FilteredOut:
		r.FilteredOut++
	case AlreadySet:
		r.AlreadySet++
	case WithoutSource:
		r.WithoutSource++
	case Signed:
		r.Signed++
	case NotArchived:
		r.NotArchived++
	case ChangedMeanwhile:
		r.ChangedMeanwhile++
	case Failed:
		r.Failed++
	}
}

// Run updates the table.
func Run(context.Context, Request) (Report, error) { return Report{}, errors.ErrUnsupported }
