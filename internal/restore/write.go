package restore

import (
	"cmp"
	"context"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/aws/tablewrite"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/ui"
)

const writers = 32

// Outcome counts what became of the items.
type Outcome struct {
	Restored int64 `json:"restored"`
	Skipped  int64 `json:"skipped"` // the table already had the key
	Rejected int64 `json:"rejected"`
}

// Rejection is an item that was not taken. As JSON it is a line for --keys that picks the same row.
type Rejection struct {
	PK    string  `json:"pk"`
	SK    *string `json:"sk"`
	Cause string  `json:"rejected"`
	query.RowID
}

// writer is the state that the concurrent puts share.
type writer struct {
	*Job
	use      func(Rejection) error
	reporter ui.Reporter
	sender   *tablewrite.Writer
	mu       sync.Mutex
	outcome  Outcome
}

// write puts the items. The outcome is valid even if there is an error.
func (j *Job) write(ctx context.Context, use func(Rejection) error) (Outcome, error) {
	w := &writer{Job: j, use: use, reporter: ui.From(ctx)}
	w.sender = tablewrite.New(j.table.Table, tablewrite.Steady(j.Rate))
	puts, ctx := errgroup.WithContext(ctx)
	puts.SetLimit(writers)

	var image item.Item
	err := j.rows(ctx, func(row *format.Row, stale string) error {
		key := Rejection{PK: string(row.PK), RowID: query.IDOf(row)}
		if row.SK != nil {
			key.SK = new(string(row.SK))
		}
		if cause := cmp.Or(stale, j.decode(row, &image)); cause != "" { // archived since the plan was made
			return w.reject(key, "one of the rows with "+cause)
		}
		removeReplicaAttributes(&image)
		values, err := livetable.ToAttributes(image.Root())
		if err != nil { // it may quote a value, so it is not passed on
			return w.reject(key, "one of the rows with "+undecodable)
		}
		input := j.putInput(values, image.Root().Member(j.table.ttlAttribute))
		units := tablewrite.Units(image.Root())
		puts.Go(func() error { return w.put(ctx, key, input, units) })
		return ctx.Err()
	})
	err = cmp.Or(puts.Wait(), err)
	return w.outcome, err
}

func (j *Job) putInput(values livetable.Attributes, oldTTL item.Value) *dynamodb.PutItemInput {
	if j.TTL.changes(oldTTL) {
		delete(values, j.table.ttlAttribute)
		if number := j.TTL.replacement(oldTTL); number != "" {
			values[j.table.ttlAttribute] = &types.AttributeValueMemberN{Value: number}
		}
	}
	input := &dynamodb.PutItemInput{TableName: &j.table.Name, Item: values}
	if !j.Overwrite {
		input.ConditionExpression = new("attribute_not_exists(#key)") // the name itself may be a reserved word
		input.ExpressionAttributeNames = map[string]string{"#key": j.table.Keys.Partition.Name}
	}
	return input
}

func (w *writer) put(ctx context.Context, key Rejection, input *dynamodb.PutItemInput, units int) error {
	result, err := w.sender.Put(ctx, input, units)
	line := writtenLine{PK: key.PK, SK: key.SK, RowID: key.RowID}
	switch {
	case err != nil && result.Uncertain:
		// The next run would skip the item if it was written, so this is the only chance to list it.
		line.Unconfirmed = true
		return cmp.Or(w.written.Add(line), err)
	case err != nil:
		return err
	case result.Rejected != "":
		return w.reject(key, result.Rejected)
	case result.ConditionFailed && !tablewrite.SameItem(result.Live, input.Item):
		return w.count(&w.outcome.Skipped, nil)
	}
	return cmp.Or(w.written.Add(line), w.count(&w.outcome.Restored, nil))
}

func (w *writer) reject(key Rejection, cause string) error {
	key.Cause = cause
	return w.count(&w.outcome.Rejected, &key)
}

func (w *writer) count(counter *int64, rejected *Rejection) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	*counter++
	w.reporter.Step(int(w.Plan.Items))
	if rejected == nil {
		return nil
	}
	return w.use(*rejected)
}
