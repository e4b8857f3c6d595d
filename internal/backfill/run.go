package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/aws/tablewrite"
	"ttlarchive/internal/ui"
)

const (
	// Memory holds a small page of each segment, and one large page, whatever the size of the table.
	scanSegments = 32
	pageItems    = 100
	// pageWriters is how many updates of one page are under way at once.
	pageWriters = 10
	// pageReadUnits is about what a page costs, so a low rate has room for only a few segments at a time.
	pageReadUnits = 25
	// maxTries is how often an item is decided anew while the application keeps changing it.
	maxTries = 4
)

// run is the state that the segments share.
type run struct {
	*Request
	table    *livetable.Table
	reads    *tablewrite.Pace
	writer   *listedWriter
	progress *progress
	guarded  []string // the attributes that must be as they were read
	total    int      // DynamoDB's count of the items, or -1
	turns    chan struct{}

	mu     sync.Mutex
	report Report
	told   map[string]bool // the causes of failure that the user has heard
}

// Run updates the table. Each item is a step for the reporter. The report is valid even if there is an error,
// and there is one unless it is Finished.
func Run(ctx context.Context, request Request) (Report, error) {
	table, described, err := request.open(ctx)
	if err != nil {
		return Report{}, err
	}
	if err := request.checkSample(ctx, table); err != nil {
		return Report{}, err
	}
	readRate, _ := request.rates(described)
	r := &run{
		Request: &request,
		table:   table,
		reads:   tablewrite.Yielding(readRate),
		guarded: request.reads(),
		total:   cmp.Or(int(aws.ToInt64(described.ItemCount)), -1),
		turns:   make(chan struct{}, 1),
		told:    map[string]bool{},
	}
	r.writer, err = request.openWriter(table, described)
	if err != nil {
		return Report{}, err
	}
	r.progress = loadProgress(ctx, &request, described)
	err = r.scan(ctx, readRate)
	r.progress.end(err == nil)
	err = cmp.Or(r.writer.list.Close(), err, r.report.leftOver())
	r.report.Finished = err == nil
	return r.report, err
}

func (r *run) scan(ctx context.Context, readRate int) error {
	group, ctx := errgroup.WithContext(ctx)
	if readRate > 0 {
		group.SetLimit(max(readRate/pageReadUnits, 1))
	}
	for segment := range scanSegments {
		group.Go(func() error { return r.scanSegment(ctx, segment) })
	}
	return group.Wait()
}

func (r *run) scanSegment(ctx context.Context, segment int) error {
	start, done := r.progress.of(segment)
	settled := true // the saved place never passes an item that is left to do
	large := &turn{client: r.table.Client.Options().HTTPClient, taken: r.turns}
	defer large.end()
	for !done {
		page, err := r.readPage(ctx, segment, start, large)
		if err != nil {
			return err
		}
		left, err := r.updatePage(ctx, page.Items, large)
		large.end()
		if err != nil {
			return err
		}
		start = page.LastEvaluatedKey
		done = len(start) == 0
		settled = settled && !left
		if settled {
			r.progress.advance(segment, start)
		}
	}
	return nil
}

func (r *run) readPage(
	ctx context.Context, segment int, start livetable.Attributes, large *turn,
) (*dynamodb.ScanOutput, error) {
	input := &dynamodb.ScanInput{
		TableName:         &r.table.Name,
		Segment:           new(int32(segment)),
		TotalSegments:     new(int32(scanSegments)),
		Limit:             new(int32(pageItems)),
		ExclusiveStartKey: start,
		ConsistentRead:    new(true),
	}
	failed := func(err error) {
		large.end()
		if tablewrite.IsThrottle(err) {
			r.reads.Throttled()
		}
	}
	return patientScanner{r.table, failed}.Scan(ctx, input, func(o *dynamodb.Options) { o.HTTPClient = large })
}

// updatePage reports whether it leaves an item for another run.
func (r *run) updatePage(ctx context.Context, page []livetable.Attributes, large *turn) (left bool, _ error) {
	items := make([]liveItem, len(page))
	bytes, kept := 0, 0
	for i, values := range page {
		var err error
		items[i], err = r.decide(values)
		if err != nil {
			return false, err
		}
		bytes += items[i].bytes
		kept += items[i].kept
	}
	if kept < smallPage {
		large.end()
	}
	// What a page costs is known only once it is read.
	if err := r.reads.Wait(ctx, (bytes+readUnitBytes-1)/readUnitBytes); err != nil {
		return false, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(pageWriters)
	for _, live := range items {
		group.Go(func() error {
			outcome, err := r.update(ctx, live)
			if err != nil {
				return err
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			left = left || outcome == NotArchived || outcome == Failed
			r.report.Add(outcome)
			if r.report.Scanned >= int64(r.total) { // DynamoDB's count is hours old
				r.total = -1
			}
			ui.From(ctx).Step(r.total)
			return nil
		})
	}
	err := group.Wait()
	return left, err
}

// liveItem is an item as it was read, and what is to become of it.
type liveItem struct {
	values  livetable.Attributes // only those that its update needs
	kept    int                  // the length of values as JSON
	bytes   int                  // of the whole item
	units   int                  // of its update
	ttl     int64
	outcome Outcome
}

// decide also deletes from values what the update does not need.
func (r *run) decide(values livetable.Attributes) (liveItem, error) {
	image, err := livetable.FromAttributes(values)
	if err != nil {
		return liveItem{}, fmt.Errorf("the table %q sent an item that cannot be read: %w", r.table.Name, err)
	}
	live := liveItem{values: values, bytes: image.Size()}
	live.ttl, live.outcome = r.Decide(image)
	if live.outcome.Changes() {
		live.units = tablewrite.Units(r.withTTL(image, live.ttl).Root())
	}
	for name := range values {
		isKey := name == r.table.Keys.Partition.Name || name == r.table.Keys.Sort.Name
		if needed := isKey || slices.Contains(r.guarded, name); !needed || !live.outcome.Changes() {
			delete(values, name)
		}
	}
	text, err := attributevalue.MarshalMapJSON(values)
	live.kept = len(text)
	return live, err
}

// update carries out a decision. If the application was quicker, it decides again by what that wrote.
func (r *run) update(ctx context.Context, live liveItem) (Outcome, error) {
	if !live.outcome.Changes() {
		return live.outcome, nil
	}
	for range maxTries {
		input := r.updateInput(live.values, seconds(live.ttl))
		result, err := r.writer.setTTL(ctx, input, live.values[r.TTLAttribute], live.ttl, live.units)
		switch {
		case err != nil:
			return Failed, err
		case result.Rejected != "":
			return r.fail(ctx, result.Rejected), nil
		case !result.ConditionFailed:
			return live.outcome, nil
		case len(result.Live) == 0:
			return ChangedMeanwhile, nil
		}
		live, err = r.decide(result.Live)
		if err != nil || live.outcome == NotArchived {
			return NotArchived, err
		}
		if !live.outcome.Changes() {
			return ChangedMeanwhile, nil
		}
	}
	return r.fail(ctx, "the application kept changing it"), nil
}

// updateInput sets the TTL on condition that the item exists, and has what the decision went by.
func (r *run) updateInput(values livetable.Attributes, ttl types.AttributeValue) *dynamodb.UpdateItemInput {
	partition := r.table.Keys.Partition.Name
	input := &dynamodb.UpdateItemInput{
		TableName:                           &r.table.Name,
		Key:                                 livetable.Attributes{partition: values[partition]},
		UpdateExpression:                    new("SET #ttl = :ttl"),
		ExpressionAttributeNames:            map[string]string{"#key": partition, "#ttl": r.TTLAttribute},
		ExpressionAttributeValues:           livetable.Attributes{":ttl": ttl},
		ReturnValuesOnConditionCheckFailure: types.ReturnValuesOnConditionCheckFailureAllOld,
	}
	if sort := r.table.Keys.Sort.Name; sort != "" {
		input.Key[sort] = values[sort]
	}
	conditions := []string{"attribute_exists(#key)"}
	for i, name := range r.guarded {
		alias := "a" + strconv.Itoa(i)
		input.ExpressionAttributeNames["#"+alias] = name
		if value, found := values[name]; found {
			input.ExpressionAttributeValues[":"+alias] = value
			conditions = append(conditions, "#"+alias+" = :"+alias)
		} else {
			conditions = append(conditions, "attribute_not_exists(#"+alias+")")
		}
	}
	input.ConditionExpression = new(strings.Join(conditions, " AND "))
	return input
}

// fail tells each cause once.
func (r *run) fail(ctx context.Context, cause string) Outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.told[cause] {
		r.told[cause] = true
		ui.From(ctx).Problem(errors.New("an item was not updated: " + cause))
	}
	return Failed
}
