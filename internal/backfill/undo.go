package backfill

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"sync"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	json "github.com/go-json-experiment/json/v1"
	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/aws/tablewrite"
	"ttlarchive/internal/ui"
)

const undoers = 128

// UndoReport counts the updates of a list.
type UndoReport struct {
	Listed  int64 `json:"listed"`
	Updated int64 `json:"updated"` // the old value is back
	// ChangedMeanwhile counts the items that are gone, signed, or without the TTL that the backfill gave them.
	ChangedMeanwhile int64 `json:"changed_meanwhile"`
	Failed           int64 `json:"failed"`
	Finished         bool  `json:"finished"`
}

func (r UndoReport) String() string {
	return fmt.Sprintf("%s listed, %d put back, %d changed or deleted since, %d failed",
		ui.Count(r.Listed, "update"), r.Updated, r.ChangedMeanwhile, r.Failed)
}

// Undo is a list of --written whose lines have been checked.
type Undo struct {
	Report UndoReport

	path        string
	progressDir string
	writer      *tablewrite.Writer
	table       string
	failure     string // the last cause for which the table rejected an update
	mu          sync.Mutex
}

// PrepareUndo checks the list at path against the request's table, and writes nothing.
func PrepareUndo(ctx context.Context, r Request, path string) (*Undo, error) {
	live, described, err := livetable.Open(ctx, r.AWS, r.Table, undoers)
	if err != nil {
		return nil, err
	}
	u := &Undo{path: path, progressDir: r.ProgressDir, table: r.Table}
	u.writer = tablewrite.New(live, r.writePace(described))
	err = u.each(func(line change) error {
		if table := identity(described); line.Table != table {
			return fmt.Errorf("it lists updates of %s, not of %s: name that table and its Region", line.Table, table)
		}
		u.Report.Listed++
		_, err := u.input(line)
		return cmp.Or(err, ctx.Err())
	})
	if err != nil {
		return nil, fmt.Errorf("--undo %s: %w", path, err)
	}
	return u, nil
}

// Run puts the old values back. Each update is a step for the reporter. Report is valid even if there is an error.
func (u *Undo) Run(ctx context.Context) error {
	// A backfill that went on from a saved place would pass over the items that are put back.
	if err := os.RemoveAll(u.progressDir); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	// The lines of one key share a queue, so that its last update is undone first.
	var queues [undoers]chan change
	for i := range queues {
		queues[i] = make(chan change, 16)
		group.Go(func() error {
			for line := range queues[i] {
				if err := u.putBack(ctx, line); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := u.each(func(line change) error {
		select {
		case queues[crc32.ChecksumIEEE(line.Key)%undoers] <- line:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	for _, queue := range queues {
		close(queue)
	}
	err = cmp.Or(group.Wait(), err)
	if err == nil && u.Report.Failed > 0 {
		err = fmt.Errorf("the table rejected the old value of %s: %s", ui.Count(u.Report.Failed, "item"), u.failure)
	}
	u.Report.Finished = err == nil
	return err
}

func (u *Undo) putBack(ctx context.Context, line change) error {
	input, err := u.input(line)
	if err != nil {
		return err
	}
	result, err := u.writer.Update(ctx, input, max(line.Units, 1), nil)
	if err != nil {
		return err
	}
	replyWasLost := result.Uncertain && has(result.Live, line.Attribute, input.ExpressionAttributeValues[":old"])
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case result.Rejected != "":
		u.Report.Failed++
		u.failure = result.Rejected
	case result.ConditionFailed && !replyWasLost:
		u.Report.ChangedMeanwhile++
	default:
		u.Report.Updated++
	}
	ui.From(ctx).Step(int(u.Report.Listed))
	return nil
}

var errNotAChange = errors.New("it has a line that backfill --written did not write: name the file of --written")

// input is the update that undoes a line. An item that is gone has no TTL, so it fails the condition too.
func (u *Undo) input(line change) (*dynamodb.UpdateItemInput, error) {
	key, err := attributevalue.UnmarshalMapJSON(line.Key)
	if err != nil || len(key) == 0 {
		return nil, errNotAChange
	}
	input := &dynamodb.UpdateItemInput{
		TableName:           &u.table,
		Key:                 key,
		UpdateExpression:    new("REMOVE #ttl"),
		ConditionExpression: new("#ttl = :new AND attribute_not_exists(#head) AND attribute_not_exists(#foot)"),
		ExpressionAttributeNames: map[string]string{
			"#ttl": line.Attribute, "#head": tablewrite.Signature[0], "#foot": tablewrite.Signature[1],
		},
		ExpressionAttributeValues: livetable.Attributes{":new": seconds(line.New)},
	}
	if line.Old != nil {
		input.UpdateExpression = new("SET #ttl = :old")
		input.ExpressionAttributeValues[":old"], err = attributevalue.UnmarshalJSON(line.Old)
		if err != nil {
			return nil, errNotAChange
		}
	}
	return input, nil
}

// each calls use for each update of the list that may have been applied, the last first.
func (u *Undo) each(use func(change) error) error {
	type update struct {
		key string
		ttl int64
	}
	void := map[update]bool{}
	return linesBackwards(u.path, func(text []byte) error {
		if len(bytes.TrimSpace(text)) == 0 {
			return nil
		}
		var line change
		if json.Unmarshal(text, &line) != nil || line.Table == "" || line.Attribute == "" || line.New == 0 {
			return errNotAChange
		}
		id := update{string(line.Key), line.New}
		switch {
		case line.Void:
			void[id] = true
		case void[id]:
			delete(void, id)
		default:
			return use(line)
		}
		return nil
	})
}

// UndoPreview is the report of an undo that has not run.
type UndoPreview struct{ UndoReport }

func (p UndoPreview) String() string {
	return ui.Count(p.Listed, "update") + " listed. With --yes, each is undone unless it was changed or deleted since"
}
