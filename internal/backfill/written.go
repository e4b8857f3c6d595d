package backfill

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/aws/tablewrite"
)

const changeStart = `{"table":`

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
	lineStart := fmt.Sprintf("%s%q,", changeStart, w.table)
	_ = dropCutLine(r.WrittenFile, lineStart) // OpenList says what is wrong with a file
	var err error
	w.list, err = tablewrite.OpenList[change](r.WrittenFile, lineStart)
	return w, err
}

// maxLineBytes is more than any line has, even if its old value is a whole item of escapes.
const maxLineBytes = 4 << 20

// dropCutLine takes off a list's last line if a kill has cut it short. Its update was never sent.
func dropCutLine(path, lineStart string) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	start := make([]byte, min(info.Size(), int64(len(lineStart))))
	if _, err := file.ReadAt(start, 0); err != nil || !strings.HasPrefix(lineStart, string(start)) {
		return err
	}
	end := make([]byte, min(info.Size(), maxLineBytes))
	if _, err := file.ReadAt(end, info.Size()-int64(len(end))); err != nil {
		return err
	}
	last := end[bytes.LastIndexByte(end, '\n')+1:]
	if len(last) == 0 || !isCutShort(last) {
		return nil
	}
	return os.Truncate(path, info.Size()-int64(len(last)))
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

func (w *listedWriter) add(key livetable.Attributes, old types.AttributeValue, ttl int64, units int) (*change, error) {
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
func keyJSON(key livetable.Attributes) (json.RawMessage, error) {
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
func has(live livetable.Attributes, name string, value types.AttributeValue) bool {
	if value == nil {
		return live != nil && live[name] == nil
	}
	return live[name] != nil &&
		tablewrite.SameItem(livetable.Attributes{name: live[name]}, livetable.Attributes{name: value})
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
