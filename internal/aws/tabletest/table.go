// Package tabletest gives tests a DynamoDB table on loopback that scans in segments and pages, evaluates
// the conditions of updates, throttles and loses replies. It shares no code with the product.
package tabletest

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	json "github.com/go-json-experiment/json/v1"
)

// These are faults. Any other is an error code too.
const (
	LostReply = "lost reply" // the request takes effect, and is never answered
	Throttled = "ProvisionedThroughputExceededException"
)

// Item is an item in DynamoDB JSON.
type Item map[string]json.RawMessage

// Parse reads an item such as {"PK":{"S":"a"}}, after formatting it as fmt.Sprintf does.
func Parse(format string, args ...any) Item {
	var parsed Item
	if err := json.Unmarshal(fmt.Appendf(nil, format, args...), &parsed); err != nil {
		panic(err)
	}
	return parsed
}

func (i Item) String() string { return string(encode(i)) }

// Key is the text of the item's PK.
func (i Item) Key() string { return decode(i["PK"]).S }

// Table has the string key PK, and answers to any name. Set its fields before Start.
type Table struct {
	TTLAttribute string // empty if TTL is off
	PageSize     int    // the most items in a page of a scan, or 0 for 100
	// Description holds further members of DescribeTable's Table, such as `"ItemCount":5`. They replace the usual ones.
	Description string
	// Fault, if set, returns a request's fault, or nothing. The key is an update's. It may change the table.
	Fault func(operation, key string) string
	// Updated, if set, sees each update as it takes effect. before is nil if it made the item. The table is locked.
	Updated func(before, after Item)
	// Replying, if set, runs between a request's effect and its reply. It may change the table.
	Replying func(operation, key string)

	mu    sync.Mutex
	items map[string]Item
}

// Start serves the table until the test ends, and returns its endpoint.
func (t *Table) Start(tb testing.TB) string {
	server := httptest.NewServer(t)
	tb.Cleanup(server.Close)
	return server.URL
}

// Put adds or replaces items.
func (t *Table) Put(items ...Item) {
	for _, put := range items {
		t.Change(put.Key(), func(Item) Item { return put })
	}
}

// Change replaces an item in one step, as an application does. Nil stands for no item.
func (t *Table) Change(key string, change func(Item) Item) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.items == nil {
		t.items = map[string]Item{}
	}
	t.items[key] = change(maps.Clone(t.items[key]))
	if t.items[key] == nil {
		delete(t.items, key)
	}
}

// Items returns what the table holds, by key.
func (t *Table) Items() map[string]Item {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.items)
}

// request holds the members of every operation.
type request struct {
	Key, ExclusiveStartKey                                      Item
	Segment, TotalSegments, Limit                               int
	ProjectionExpression, ConditionExpression, UpdateExpression string
	FilterExpression, ReturnValuesOnConditionCheckFailure       string
	ExpressionAttributeNames                                    map[string]string
	ExpressionAttributeValues                                   Item
}

// refusal is an error as DynamoDB sends it.
type refusal struct {
	Code    string `json:"__type"`
	Message string `json:"message"`
	Item    Item   `json:",omitempty"`
}

func (r *refusal) Error() string { return r.Code }

func (t *Table) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	var asked request
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		refuse(w, err)
		return
	}
	fault := ""
	if t.Fault != nil {
		fault = t.Fault(operation, asked.Key.Key())
	}
	if fault != "" && fault != LostReply {
		refuse(w, &refusal{Code: fault})
		return
	}
	reply, err := t.answer(operation, &asked)
	if t.Replying != nil {
		t.Replying(operation, asked.Key.Key())
	}
	switch {
	case fault == LostReply:
		panic(http.ErrAbortHandler)
	case err != nil:
		refuse(w, err)
	default:
		send(w, http.StatusOK, reply)
	}
}

func refuse(w http.ResponseWriter, err error) {
	refused, ok := errors.AsType[*refusal](err)
	if !ok {
		refused = &refusal{Code: "ValidationException", Message: err.Error()}
	}
	status := http.StatusBadRequest
	if refused.Code == "InternalServerError" {
		status = http.StatusInternalServerError
	}
	send(w, status, encode(refused))
}

func send(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("X-Amz-Crc32", fmt.Sprint(crc32.ChecksumIEEE(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client may have hung up
}

func (t *Table) answer(operation string, asked *request) ([]byte, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case operation == "DescribeTable":
		return t.describe(), nil
	case operation == "DescribeTimeToLive" && t.TTLAttribute == "":
		return []byte(`{"TimeToLiveDescription":{"TimeToLiveStatus":"DISABLED"}}`), nil
	case operation == "DescribeTimeToLive":
		const enabled = `{"TimeToLiveDescription":{"TimeToLiveStatus":"ENABLED","AttributeName":%q}}`
		return fmt.Appendf(nil, enabled, t.TTLAttribute), nil
	case operation == "Scan":
		return t.scan(asked)
	case operation == "UpdateItem":
		return t.update(asked)
	}
	return nil, &refusal{Code: "UnknownOperationException"}
}

func (t *Table) describe() []byte {
	size := 0
	for _, live := range t.items {
		size += len(live.String())
	}
	table := Parse(`{"TableName":"Orders","TableStatus":"ACTIVE","ItemCount":%d,"TableSizeBytes":%d,
		"TableArn":"arn:aws:dynamodb:us-east-1:123456789012:table/Orders",
		"BillingModeSummary":{"BillingMode":"PAY_PER_REQUEST"},
		"KeySchema":[{"AttributeName":"PK","KeyType":"HASH"}],
		"AttributeDefinitions":[{"AttributeName":"PK","AttributeType":"S"}]}`, len(t.items), size)
	maps.Copy(table, Parse("{%s}", t.Description))
	return fmt.Appendf(nil, `{"Table":%s}`, table)
}

// scan gives a full page a LastEvaluatedKey even if nothing follows, as DynamoDB does.
func (t *Table) scan(asked *request) ([]byte, error) {
	segments := max(asked.TotalSegments, 1)
	if asked.Segment >= segments || asked.FilterExpression != "" {
		return nil, errors.New("no such segment, or a filter, which this table lacks")
	}
	parser := newParser(asked)
	projection := parser.projection(asked.ProjectionExpression)
	if err := parser.finish(); err != nil {
		return nil, err
	}
	var keys []string
	for key := range t.items {
		if key > asked.ExclusiveStartKey.Key() && int(crc32.ChecksumIEEE([]byte(key)))%segments == asked.Segment {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	var page struct {
		Items               []Item
		Count, ScannedCount int
		LastEvaluatedKey    Item `json:",omitempty"`
		ConsumedCapacity    struct{ CapacityUnits float64 }
	}
	size := cmp.Or(t.PageSize, 100)
	size = min(size, cmp.Or(asked.Limit, size))
	if len(keys) >= size {
		keys = keys[:size]
		page.LastEvaluatedKey = Item{"PK": t.items[keys[size-1]]["PK"]}
	}
	page.Items = []Item{}
	bytes := 0
	for _, key := range keys {
		page.Items = append(page.Items, project(t.items[key], projection))
		bytes += len(t.items[key].String())
	}
	page.Count = len(keys)
	page.ScannedCount = len(keys)
	page.ConsumedCapacity.CapacityUnits = float64(1+bytes/4096) / 2
	return encode(page), nil
}

// project keeps the whole of each attribute that a path begins with.
func project(live Item, paths []path) Item {
	if paths == nil {
		return live
	}
	projected := Item{}
	for _, wanted := range paths {
		if wanted.in(live) != nil {
			projected[wanted[0].name] = live[wanted[0].name]
		}
	}
	return projected
}

// update makes an item that is not there, as DynamoDB does, unless the condition forbids it.
func (t *Table) update(asked *request) ([]byte, error) {
	key := asked.Key.Key()
	before := t.items[key]
	parser := newParser(asked)
	holds := parser.condition(asked.ConditionExpression, before)
	name, value := parser.update(asked.UpdateExpression)
	if err := parser.finish(); err != nil {
		return nil, err
	}
	if key == "" || len(asked.Key) != 1 || name == "PK" {
		return nil, errors.New("the provided key element does not match the schema, or is updated")
	}
	if !holds {
		failed := &refusal{Code: "ConditionalCheckFailedException"}
		if asked.ReturnValuesOnConditionCheckFailure == "ALL_OLD" {
			failed.Item = before
		}
		return nil, failed
	}
	after := maps.Clone(asked.Key)
	maps.Copy(after, before)
	after[name] = value
	if value == nil {
		delete(after, name)
	}
	t.items[key] = after
	if t.Updated != nil {
		t.Updated(before, after)
	}
	return fmt.Appendf(nil, `{"ConsumedCapacity":{"CapacityUnits":%d}}`, 1+len(after.String())/1024), nil
}

func encode[T any](value T) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}
