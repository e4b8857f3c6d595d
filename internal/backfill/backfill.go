// Package backfill gives the items of a live table a TTL that works.
//
// An update changes that one attribute, and only if the item is still as it was read. So it brings no item back,
// undoes no write of the application, and is harmless to repeat. No error holds an item's key or value.
package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/aws/tablesurvey"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/ui"
)

// Request says which items get a TTL, and which.
type Request struct {
	AWS          aws.Config
	Table        string // its name or ARN
	TTLAttribute string

	Source item.Path // where an item has its time
	After  time.Duration
	Filter query.Condition // nil selects every item
	// FilterText is the filter as it was typed, by which a run knows the saved place of its own work.
	FilterText []string
	Now        time.Time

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

func (r Report) String() string {
	return fmt.Sprintf("%s scanned, %d updated%s", ui.Count(r.Scanned, "item"), r.Updated, r.details())
}

// details returns a further line for each other count that is not 0.
func (r *Report) details() (text string) {
	for _, count := range []struct {
		items int64
		what  string
	}{
		{r.BroughtForward, "of those brought forward to now, as DynamoDB would ignore so old a TTL"},
		{r.AlreadySet, "already set"},
		{r.WithoutSource, "without a time in --from-attribute"},
		{r.FilteredOut, "left out by --filter"},
		{r.Signed, "signed, and left alone"},
		{r.ChangedMeanwhile, "changed or deleted meanwhile, and left alone"},
		{r.NotArchived, "that the stack would not keep, and left alone"},
		{r.Failed, "failed"},
	} {
		if count.items > 0 {
			text += fmt.Sprintf("\n  %d %s", count.items, count.what)
		}
	}
	return text
}

// keepAdvice follows a count of items that are NotArchived.
const keepAdvice = "by its Only, Skip or ExcludeAttributes. Leave them out with --filter, or change the stack. " +
	"--partial accepts the loss of excluded attributes, and --without-archive that of whole items"

// leftOver returns an error if items are left to do although the whole table was read.
func (r *Report) leftOver() error {
	switch {
	case r.NotArchived > 0:
		return fmt.Errorf("%s got no TTL, as the stack would drop all or part of each, %s",
			ui.Count(r.NotArchived, "item"), keepAdvice)
	case r.Failed > 0:
		return fmt.Errorf("%s could not be updated", ui.Count(r.Failed, "item"))
	}
	return nil
}

// Resolve fills in the TTL attribute, if the stack or the table names it, and refuses one that cannot serve.
func (r *Request) Resolve(ctx context.Context) error {
	_, _, err := r.open(ctx)
	return err
}

func (r *Request) open(ctx context.Context) (*livetable.Table, *types.TableDescription, error) {
	table, described, err := livetable.Open(ctx, r.AWS, r.Table, scanSegments*pageWriters)
	if err != nil {
		return nil, nil, err
	}
	own, on, err := table.TTL(ctx)
	if err != nil && !livetable.ParseRef(r.Table).IsElsewhere(ctx, r.AWS) { // only its own account is told
		return nil, nil, err
	}
	if on {
		r.TTLAttribute = cmp.Or(r.TTLAttribute, own)
	}
	switch name := r.TTLAttribute; {
	case name == "":
		err = errors.New("the table's TTL is off: name the attribute that items will expire by with --ttl-attribute")
	case on && name != own:
		err = fmt.Errorf("the table's items expire by %q, and not by %q: name that with --ttl-attribute", own, name)
	case r.Stack != nil && name != r.Stack.Text.TTLAttribute:
		err = fmt.Errorf("the stack's TtlAttribute is %q, and not %q: leave --ttl-attribute out, or deploy with it",
			r.Stack.Text.TTLAttribute, name)
	case name == table.Keys.Partition.Name, name == table.Keys.Sort.Name:
		err = fmt.Errorf("the TTL attribute %q is part of the table's key, so it cannot change: use another", name)
	case isKeyOfOtherType(described, name):
		err = fmt.Errorf("the TTL attribute %q is the key of an index that takes no Number: use another", name)
	default:
		return table, described, nil
	}
	return nil, nil, ui.Usagef("%w", err)
}

func isKeyOfOtherType(described *types.TableDescription, name string) bool {
	return slices.ContainsFunc(described.AttributeDefinitions, func(defined types.AttributeDefinition) bool {
		return aws.ToString(defined.AttributeName) == name && defined.AttributeType != types.ScalarAttributeTypeN
	})
}

// checkedItems is the size of the sample that checkSample reads.
const checkedItems = 1000

// checkSample refuses before the first write if the filter looks misspelled, or the stack would not keep a sampled
// item. Such an item that the sample misses is left alone when its turn comes.
func (r *Request) checkSample(ctx context.Context, table *livetable.Table) error {
	keepsAll := r.Stack == nil || len(r.Stack.Only)+len(r.Stack.Skip)+len(r.Stack.Exclude) == 0
	if keepsAll && r.Filter == nil {
		return nil
	}
	var sample Report
	paths := r.watchSpelling()
	count := func(image item.Value) {
		paths.add(image)
		_, outcome := r.Decide(image)
		sample.Add(outcome)
	}
	sampler := tablesurvey.Sampler{Client: patientScanner{table: table}, Table: table.Name, Size: checkedItems}
	if _, err := sampler.Items(ctx, count); err != nil {
		return err
	}
	if err := paths.filter.Refusal(); err != nil {
		return ui.Usagef("%w. Nothing was changed", err)
	}
	return sample.Refusal()
}

// Refusal returns an error if the report is of a sample that has items which the stack would not keep.
func (r *Report) Refusal() error {
	if r.NotArchived == 0 {
		return nil
	}
	return fmt.Errorf("the stack would drop all or part of %d of %s, %s",
		r.NotArchived, ui.Count(r.Scanned, "sampled item"), keepAdvice)
}
