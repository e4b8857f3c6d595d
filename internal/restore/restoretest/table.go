// Package restoretest gives tests a DynamoDB table on loopback that can
// throttle, reject items and lose replies.
package restoretest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	json "github.com/go-json-experiment/json/v1"
)

// LostReply is the fault of a put that takes effect, and is never answered.
const LostReply = "lost reply"

// Item is an item in DynamoDB JSON.
type Item map[string]json.RawMessage

func (i Item) only(names map[string]string) Item {
	projected := Item{}
	for _, name := range names {
		if i[name] != nil {
			projected[name] = i[name]
		}
	}
	return projected
}

// Table has the string key SessionID, and answers to any name.
type Table struct {
	TTLAttribute string // empty if TTL is off
	Status       string // as DescribeTable gives it
	KMSKey       string // the ARN of the table's key, if it has one
	// Fault, if set, returns an error code, LostReply or nothing for a key's nth put, from 1.
	// A colon and a message may follow the code.
	Fault func(key string, nth int) string
	// ReadFault, if set, is the error code of every BatchGetItem.
	ReadFault string

	mu    sync.Mutex
	items map[string]Item
	puts  map[string]int
	reads int
}

// Start serves the table until the test ends, and returns its endpoint.
func (t *Table) Start(tb testing.TB) string {
	t.items = map[string]Item{}
	t.puts = map[string]int{}
	server := httptest.NewServer(http.HandlerFunc(t.serve))
	tb.Cleanup(server.Close)
	return server.URL
}

// Put adds an item that has only its key.
func (t *Table) Put(key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.items[key] = Item{"SessionID": fmt.Appendf(nil, `{"S":%q}`, key)}
}

// PutExpiring adds an item that has its key, and ExpiresAt in epoch seconds.
func (t *Table) PutExpiring(key, expiresAt string) {
	t.Put(key)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.items[key]["ExpiresAt"] = fmt.Appendf(nil, `{"N":%q}`, expiresAt)
}

// Items returns what the table holds, by key.
func (t *Table) Items() map[string]Item {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.items)
}

func (t *Table) serve(w http.ResponseWriter, r *http.Request) {
	_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	switch {
	case operation == "DescribeTable":
		fmt.Fprintf(w, `{"Table":{"TableStatus":%q,"SSEDescription":{"KMSMasterKeyArn":%q},
			"KeySchema":[{"AttributeName":"SessionID","KeyType":"HASH"}],
			"AttributeDefinitions":[{"AttributeName":"SessionID","AttributeType":"S"}]}}`, t.Status, t.KMSKey)
	case operation == "DescribeTimeToLive" && t.TTLAttribute == "":
		fmt.Fprint(w, `{"TimeToLiveDescription":{"TimeToLiveStatus":"DISABLED"}}`)
	case operation == "DescribeTimeToLive":
		fmt.Fprintf(w, `{"TimeToLiveDescription":{"TimeToLiveStatus":"ENABLED","AttributeName":%q}}`, t.TTLAttribute)
	case operation == "BatchGetItem":
		t.batchGet(w, r)
	default:
		t.put(w, r)
	}
}

// Reads returns how many keys were looked up.
func (t *Table) Reads() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.reads
}

// batchGet leaves some keys of a large batch unprocessed, as a busy table does. It serves only projections.
func (t *Table) batchGet(w http.ResponseWriter, r *http.Request) {
	const maxKeys, processedKeys = 100, 60
	type batch struct {
		Keys                     []map[string]struct{ S string }
		ProjectionExpression     string
		ExpressionAttributeNames map[string]string
	}
	var get struct{ RequestItems map[string]batch }
	if json.NewDecoder(r.Body).Decode(&get) != nil || t.ReadFault != "" {
		fail(w, cmp.Or(t.ReadFault, "SerializationException"), "this message quotes a secret", nil)
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	found := map[string][]Item{}
	left := map[string]batch{}
	for name, asked := range get.RequestItems {
		if len(asked.Keys) > maxKeys || asked.ProjectionExpression == "" {
			fail(w, "ValidationException", "", nil)
			return
		}
		if len(asked.Keys) > processedKeys {
			rest := asked
			rest.Keys = asked.Keys[processedKeys:]
			left[name] = rest
			asked.Keys = asked.Keys[:processedKeys]
		}
		for _, key := range asked.Keys {
			t.reads++
			if live := t.items[key["SessionID"].S]; live != nil {
				found[name] = append(found[name], live.only(asked.ExpressionAttributeNames))
			}
		}
	}
	_ = json.NewEncoder(w).Encode(struct { // the client may have hung up
		Responses       map[string][]Item
		UnprocessedKeys map[string]batch
	}{found, left})
}

func (t *Table) put(w http.ResponseWriter, r *http.Request) {
	var put struct {
		Item                                                     Item
		ConditionExpression, ReturnValuesOnConditionCheckFailure string
	}
	var key struct{ S string }
	if json.NewDecoder(r.Body).Decode(&put) != nil || json.Unmarshal(put.Item["SessionID"], &key) != nil {
		fail(w, "SerializationException", "", nil)
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.puts[key.S]++
	fault := ""
	if t.Fault != nil {
		fault = t.Fault(key.S, t.puts[key.S])
	}
	live := t.items[key.S]
	refused := live != nil && put.ConditionExpression != ""
	if !refused && (fault == "" || fault == LostReply) {
		t.items[key.S] = put.Item
	}
	switch {
	case fault == LostReply:
		panic(http.ErrAbortHandler)
	case fault != "":
		code, message, _ := strings.Cut(fault, ": ")
		fail(w, code, message+" (this message quotes "+key.S+")", nil)
	case refused && put.ReturnValuesOnConditionCheckFailure == "ALL_OLD":
		fail(w, "ConditionalCheckFailedException", "", live)
	case refused:
		fail(w, "ConditionalCheckFailedException", "", nil)
	default:
		fmt.Fprint(w, "{}")
	}
}

func fail(w http.ResponseWriter, code, message string, live Item) {
	status := http.StatusBadRequest
	if code == "InternalServerError" {
		status = http.StatusInternalServerError
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct { // the client may have hung up
		Type    string `json:"__type"`
		Message string `json:"message"`
		Item    Item   `json:",omitempty"`
	}{"com.amazonaws.dynamodb.v20120810#" + code, message, live})
}
