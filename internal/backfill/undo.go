package backfill

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	json "github.com/go-json-experiment/json/v1"
	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/aws/tablewrite"
	"ttlarchive/internal/ui"
)

const (
	changeStart = `{"table":`
	undoers     = 128
)

// change is a line of --written. It is on the disk before its update is sent, so no lost reply or kill can leave
// an update unlisted. Whether the update was applied is then for the condition of the undo to find out.
type change struct {
	Table     string          `json:"table"` // the ARN
	Key       json.RawMessage `json:"key"`   // DynamoDB JSON, like Old
	Attribute string          `json:"attribute"`
	Old       json.RawMessage `json:"old,omitempty"` // absent if the item lacked the attribute
	New       int64           `json:"new"`
	Units     int             `json:"units"`
	// Void takes back the last such line, whose update is known not to have been applied.
	// Otherwise an undo would remove the same TTL if the application wrote it.
	Void bool `json:"void,omitempty"`
}

// listedWriter sends updates, and keeps the list of --written.
type listedWriter struct {
	*tablewrite.Writer
	list      *tablewrite.List[change] // nil without --written
	table     string
	attribute string
}

func (r *Request) openWriter(live *livetable.Table, described *types.TableDescription) (*listedWriter, error) {
	w := &listedWriter{
		Writer:    tablewrite.New(live, r.writePace(described)),
		table:     identity(described),
		attribute: r.TTLAttribute,
	}
	if r.WrittenFile == "" {
		return w, nil
	}
	var err error
	w.list, err = tablewrite.OpenList[change](r.WrittenFile, fmt.Sprintf("%s%q,", changeStart, w.table))
	return w, err
}

func (r *Request) writePace(described *types.TableDescription) *tablewrite.Pace {
	_, careful := tablewrite.CarefulRates(described)
	return tablewrite.Yielding(cmp.Or(r.Rate, careful))
}

func identity(described *types.TableDescription) string {
	return cmp.Or(aws.ToString(described.TableArn), aws.ToString(described.TableName))
}

// setTTL sends an update that replaces old, which may be nil, with ttl.
// One whose reply was lost counts as applied if the item now has that TTL.
func (w *listedWriter) setTTL(
	ctx context.Context, input *dynamodb.UpdateItemInput, old types.AttributeValue, ttl int64, units int,
) (tablewrite.Result, error) {
	var listed *change
	result, err := w.Update(ctx, input, units, func() (err error) {
		listed, err = w.add(input.Key, old, ttl, units)
		return err
	})
	if result.ConditionFailed && result.Uncertain && has(result.Live, w.attribute, seconds(ttl)) {
		return tablewrite.Result{}, nil
	}
	refused := err != nil || result.Rejected != ""
	if listed != nil && (result.ConditionFailed || refused && !result.Uncertain) {
		listed.Void = true
		err = cmp.Or(w.list.Add(*listed), err)
	}
	return result, err
}

func (w *listedWriter) add(key tablewrite.Attributes, old types.AttributeValue, ttl int64, units int) (*change, error) {
	if w.list == nil {
		return nil, nil
	}
	line := change{Table: w.table, Attribute: w.attribute, New: ttl, Units: units}
	var err error
	line.Key, err = keyJSON(key)
	if err == nil && old != nil {
		line.Old, err = attributevalue.MarshalJSON(old)
	}
	if err != nil {
		return nil, errors.New("--written: an item's key or old TTL cannot be written as JSON")
	}
	return &line, w.list.AddDurably(line)
}

// keyJSON has the attributes in order, so that a key always has the same text.
func keyJSON(key tablewrite.Attributes) (json.RawMessage, error) {
	members := map[string]json.RawMessage{}
	for name, value := range key {
		text, err := attributevalue.MarshalJSON(value)
		if err != nil {
			return nil, err
		}
		members[name] = text
	}
	return json.Marshal(members)
}

func seconds(ttl int64) types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatInt(ttl, 10)}
}

// has reports whether an item's attribute has that value, where nil means that it is absent.
func has(live tablewrite.Attributes, name string, value types.AttributeValue) bool {
	found := tablewrite.Attributes{name: live[name]}
	return live != nil && tablewrite.SameItem(found, tablewrite.Attributes{name: value})
}

// UndoReport counts the updates of a list.
type UndoReport struct {
	Listed  int64 `json:"listed"`
	Updated int64 `json:"updated"` // the old value is back
	// ChangedMeanwhile counts the items that are gone, signed, or without the TTL that the backfill gave them.
	ChangedMeanwhile int64 `json:"changed_meanwhile"`
	Failed           int64 `json:"failed"`
	Finished         bool  `json:"finished"`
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
			"#ttl": line.Attribute, "#head": signature[0], "#foot": signature[1],
		},
		ExpressionAttributeValues: tablewrite.Attributes{":new": seconds(line.New)},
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

// linesBackwards calls use for each line of a list, from the last. It skips a last line that was cut short,
// as that update was never sent.
func linesBackwards(path string, use func([]byte) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file: name the file of --written")
	}
	var unread []byte
	for offset, last := info.Size(), true; ; {
		start := bytes.LastIndexByte(unread, '\n') + 1
		if start == 0 && offset > 0 {
			block := make([]byte, min(offset, 1<<16))
			offset -= int64(len(block))
			if _, err := file.ReadAt(block, offset); err != nil {
				return err
			}
			unread = slices.Concat(block, unread)
			continue
		}
		if line := unread[start:]; !last || !isCutShort(line) {
			if err := use(line); errors.Is(err, errNotAChange) {
				return fmt.Errorf("at byte %d: %w", offset+int64(start), err)
			} else if err != nil {
				return err
			}
		}
		if start == 0 {
			return nil
		}
		unread = unread[:start-1]
		last = false
	}
}

func isCutShort(line []byte) bool {
	err := json.NewDecoder(bytes.NewReader(line)).Decode(new(json.RawMessage))
	endsEarly := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	return endsEarly && strings.HasPrefix(changeStart, string(line[:min(len(line), len(changeStart))]))
}
