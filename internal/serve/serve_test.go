package serve_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/serve"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

var (
	day    = format.Today(time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC))
	orders = settings.Text{PartitionKey: "pk", SortKey: "sk", Deletes: "all"}
)

func key(sk int) string { return fmt.Sprintf(`{"pk":{"S":"ann"},"sk":{"N":"%d"}}`, sk) }

func order(sk int, note string) string {
	return strings.TrimSuffix(key(sk), "}") + fmt.Sprintf(`,"note":{"S":%q}}`, note)
}

func expired(sk int, note string) string {
	return archivetest.Removal(day, `"Keys":`+key(sk)+`,"OldImage":`+order(sk, note))
}

// deleted is the application's delete, a day after the expiries.
func deleted(sk int) string {
	return fmt.Sprintf(`{"eventName":"REMOVE","dynamodb":{"ApproximateCreationDateTime":%d,"Keys":%s,"OldImage":%s}}`,
		(day + 1).Start().Unix(), key(sk), order(sk, "deleted"))
}

func filled(t *testing.T, text settings.Text, records ...string) store.Store {
	t.Helper()
	stored := new(storetest.Memory)
	archivetest.StoreSettings(t, stored, text)
	archivetest.StoreTable(t, stored, "Orders")
	if len(records) > 0 {
		archivetest.Must(t, archivetest.Deliver(t, stored, text, records...))
	}
	return stored
}

func handlerOf(t *testing.T, stored store.Store, options serve.Options) *serve.Handler {
	t.Helper()
	options.Archive = archivetest.Open(t, stored)
	h, err := serve.New(t.Context(), options)
	archivetest.Must(t, err)
	return h
}

// live returns the options for a table that gives each read the same reply, and notes what it was last asked.
func live(t *testing.T, reply string) (serve.Options, *string) {
	asked := new(string)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.Header.Get("X-Amz-Target"), "DescribeTable") {
			fmt.Fprint(w, `{"Table":{"KeySchema":[{"AttributeName":"pk","KeyType":"HASH"},`+
				`{"AttributeName":"sk","KeyType":"RANGE"}],"AttributeDefinitions":[`+
				`{"AttributeName":"pk","AttributeType":"S"},{"AttributeName":"sk","AttributeType":"N"}]}}`)
			return
		}
		body, _ := io.ReadAll(r.Body)
		*asked = string(body)
		if strings.Contains(reply, "__type") {
			w.WriteHeader(http.StatusBadRequest)
		}
		fmt.Fprint(w, reply)
	}))
	t.Cleanup(server.Close)
	config := aws.Config{
		Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: aws.AnonymousCredentials{}, RetryMaxAttempts: 1,
	}
	return serve.Options{Table: "Orders", AWS: config}, asked
}

func get(sk int) string { return `{"TableName":"Orders","Key":` + key(sk) + `}` }

func query(members string) string {
	return `{"TableName":"Orders","KeyConditionExpression":"pk = :p","ExpressionAttributeValues":{":p":{"S":"ann"}}` +
		members + `}`
}

func batch(keys ...string) string {
	return `{"RequestItems":{"Orders":{"Keys":[` + strings.Join(keys, ",") + `]}}}`
}

type shown struct {
	SK   struct{ N string }
	Note struct{ S string }
}

type answer struct {
	Items               []shown
	Count, ScannedCount int
	LastEvaluatedKey    json.RawMessage
	Responses           map[string][]shown
	UnprocessedKeys     json.RawMessage
}

func notes(items []shown) string {
	var texts []string
	for _, item := range items {
		texts = append(texts, item.SK.N+item.Note.S)
	}
	return strings.Join(texts, " ")
}

func ask(t *testing.T, h *serve.Handler, operation, request string) (decoded answer, text string) {
	t.Helper()
	reply, failure := h.Handle(t.Context(), operation, []byte(request))
	if failure != nil {
		t.Fatalf("%s %s: %v", operation, request, failure)
	}
	archivetest.Must(t, json.Unmarshal(reply, &decoded))
	return decoded, string(reply)
}

func expectReply(t *testing.T, h *serve.Handler, operation, request, want string) {
	t.Helper()
	if _, got := ask(t, h, operation, request); got != want {
		t.Errorf("%s %s:\ngot  %s\nwant %s", operation, request, got, want)
	}
}

func expectFailure(t *testing.T, h *serve.Handler, operation, request, want string) serve.Error {
	t.Helper()
	reply, failure := h.Handle(t.Context(), operation, []byte(request))
	if failure == nil || !strings.Contains(failure.Error(), want) {
		t.Fatalf("%s %.200s: got %s and %v, want an error with %q", operation, request, reply, failure, want)
	}
	return *failure
}

func TestKeyShowsItsLastRowUnlessTheApplicationDeletedIt(t *testing.T) {
	stored := filled(t, orders, expired(9, "a"), expired(10, "b"), expired(2, "c"), deleted(2))
	h := handlerOf(t, stored, serve.Options{})
	expectReply(t, h, "GetItem", get(9), `{"Item":`+order(9, "a")+`}`)
	expectReply(t, h, "GetItem", strings.Replace(get(9), `"9"`, `"0.90e1"`, 1), `{"Item":`+order(9, "a")+`}`)
	expectReply(t, h, "GetItem", get(2), `{}`)
	expectReply(t, h, "Query", query(`,"Select":"COUNT"`), `{"Count":2,"ScannedCount":2}`)
	expectReply(t, h, "Query", query(`,"Limit":1,"ProjectionExpression":"note"`),
		`{"Items":[{"note":{"S":"a"}}],"Count":1,"ScannedCount":1,"LastEvaluatedKey":`+key(9)+`}`)
	expectReply(t, h, "Query", query(`,"ScanIndexForward":false,"ExclusiveStartKey":`+key(9)),
		`{"Items":[],"Count":0,"ScannedCount":0}`)
	expectReply(t, h, "BatchGetItem", batch(key(2), key(10)),
		`{"Responses":{"Orders":[`+order(10, "b")+`]},"UnprocessedKeys":{}}`)
}

func TestWrongRequestsAreRefusedWithTheCause(t *testing.T) {
	h := handlerOf(t, filled(t, orders, expired(1, "a")), serve.Options{})
	var tooMany []string
	for sk := range 101 {
		tooMany = append(tooMany, key(sk))
	}
	for _, test := range [][3]string{
		{"PutItem", `{}`, "ValidationException: PutItem is not served, because this endpoint only reads"},
		{"Scan", `{}`, "ValidationException: Scan is not served"},
		{"ListTables", `{}`, "answers GetItem, BatchGetItem, Query and DescribeTable"},
		{"GetItem", `{"TableName":`, "SerializationException"},
		{"GetItem", `null`, "tableName"},
		{"GetItem", `{"TableName":"Orders"}`, "not be null"},
		{"GetItem", `{"TableName":"Orders","Key":[]}`, "ValidationException"},
		{"GetItem", `{"TableName":"Orders","Key":{}}`, "does not match the schema"},
		{"GetItem", strings.Replace(get(1), "Orders", "Others", 1), "ResourceNotFoundException"},
		{"GetItem", strings.Replace(get(1), `"N"`, `"S"`, 1), "does not match the schema"},
		{"GetItem", strings.Replace(get(1), `"1"`, `"one"`, 1), "ValidationException"},
		{"GetItem", strings.Replace(get(1), `"1"`, `"1e999"`, 1), "Number overflow"},
		{"GetItem", strings.Replace(get(1), "ann", "", 1), "empty string"},
		{"GetItem", strings.Replace(get(1), "ann", strings.Repeat("a", 2049), 1), "Size of hashkey"},
		{"GetItem", `{"TableName":"Orders","Key":` + order(1, "a") + `}`, "does not match the schema"},
		{"GetItem", `{"AttributesToGet":["note"]}`, "use ProjectionExpression"},
		{"BatchGetItem", batch(), "greater than or equal to 1"},
		{"BatchGetItem", batch(tooMany...), "Too many items"},
		{"BatchGetItem", batch(key(1), strings.Replace(key(1), "1", "1.0", 1)), "duplicates"},
		{"Query", query(`,"IndexName":"byDay"`), "Indexes are not served"},
		{"Query", query(`,"KeyConditions":{}`), "use KeyConditionExpression"},
		{"Query", query(`,"QueryFilter":{}`), "use FilterExpression"},
		{"Query", query(`,"Segment":1`), `"Segment" is not served`},
		{"Query", query(`,"Limit":0`), "greater than or equal to 1"},
		{"Query", query(`,"Limit":"1"`), "SerializationException"},
		{"Query", query(`,"Select":"COUNT","ProjectionExpression":"note"`), "Cannot specify"},
		{"Query", query(`,"ReturnConsumedCapacity":"ALL"`), "enum"},
		{"Query", query(`,"FilterExpression":"note ="`), "ValidationException: Invalid FilterExpression"},
		{"Query", query(`,"ExclusiveStartKey":{"pk":{"S":"ann"}}`), "starting key is invalid"},
		{"Query", query(`,"ExclusiveStartKey":` + strings.Replace(key(1), "ann", "bob", 1)), "outside query"},
	} {
		if failure := expectFailure(t, h, test[0], test[1], test[2]); failure.Status != http.StatusBadRequest {
			t.Errorf("%v has the status %d, so a client would try it again", failure, failure.Status)
		}
	}
}

func TestItemsThatAreNotWholeFailTheRequest(t *testing.T) {
	text := orders
	text.ExcludeAttributes = "note"
	stored := filled(t, text, expired(1, "a"), archivetest.Removal(day, `"Keys":`+key(2)))
	strict := handlerOf(t, stored, serve.Options{})
	expectFailure(t, strict, "GetItem", get(1), "--partial")
	expectFailure(t, strict, "BatchGetItem", batch(key(1), key(3)), "--partial")
	expectFailure(t, strict, "Query", query(`,"Select":"COUNT"`), "--partial")

	partial := handlerOf(t, stored, serve.Options{Partial: true})
	expectReply(t, partial, "GetItem", get(1), `{"Item":`+key(1)+`}`)
	expectFailure(t, partial, "GetItem", get(2), "no old image")

	options, _ := live(t, `{"Items":[`+order(1, "live")+`,`+order(2, "live")+`]}`)
	if got, _ := ask(t, handlerOf(t, stored, options), "Query", query("")); notes(got.Items) != "1live 2live" {
		t.Errorf("live items do not hide rows that cannot be shown: %v", got.Items)
	}
}

func TestDamagedOnlyFileIsNotAnEmptyArchive(t *testing.T) {
	dir := t.TempDir()
	stored, err := store.Open(dir, nil)
	archivetest.Must(t, err)
	archivetest.StoreSettings(t, stored, orders)
	h := handlerOf(t, stored, serve.Options{})
	expectReply(t, h, "GetItem", get(1), `{}`)
	expectReply(t, h, "Query", query(""), `{"Items":[],"Count":0,"ScannedCount":0}`)

	archivetest.Must(t, archivetest.Deliver(t, stored, orders, expired(1, "a")))
	path := filepath.Join(dir, archivetest.Files(t, stored)[0].Key())
	archivetest.Must(t, os.Remove(path))
	archivetest.Must(t, os.WriteFile(path, []byte("no Parquet"), 0o600))
	expectFailure(t, handlerOf(t, stored, serve.Options{}), "GetItem", get(1), "InternalServerError")
}

func TestEmptiedArchiveIsNotANewOne(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		stored := filled(t, orders, expired(1, "a"))
		h := handlerOf(t, stored, serve.Options{})
		expectReply(t, h, "GetItem", get(1), `{"Item":`+order(1, "a")+`}`)
		for object, err := range stored.List(t.Context(), "") {
			archivetest.Must(t, err)
			archivetest.Must(t, stored.Delete(t.Context(), object.Key))
		}
		time.Sleep(5 * time.Second)
		expectFailure(t, h, "GetItem", get(1), "archive.json is missing")
	})
}

func TestLargeAnswersComeInParts(t *testing.T) {
	var records, keys []string
	for sk := range 7 {
		records = append(records, expired(sk, strings.Repeat("x", 300_000)))
		keys = append(keys, key(sk))
	}
	stored := filled(t, orders, records...)
	for limit, want := range map[int][]int{0: {4, 3}, 700_000: {2, 2, 2, 1}, 1: {1, 1, 1, 1, 1, 1, 1}} {
		h := handlerOf(t, stored, serve.Options{BatchBytes: limit})
		var pages []int
		for start := "null"; start != ""; {
			got, _ := ask(t, h, "Query", query(`,"ExclusiveStartKey":`+start))
			pages = append(pages, len(got.Items))
			start = string(got.LastEvaluatedKey)
		}
		if !slices.Equal(pages, want) {
			t.Errorf("with a limit of %d, the pages have %v items, want %v", limit, pages, want)
		}
	}

	h := handlerOf(t, stored, serve.Options{BatchBytes: 700_000})
	var found []string
	for request := batch(keys...); request != `{"RequestItems":{}}`; {
		got, _ := ask(t, h, "BatchGetItem", request)
		if items := got.Responses["Orders"]; len(items) == 0 || len(items) > 2 {
			t.Fatalf("a reply has %d items, want 1 or 2", len(items))
		}
		for _, item := range got.Responses["Orders"] {
			found = append(found, item.SK.N)
		}
		request = `{"RequestItems":` + string(got.UnprocessedKeys) + `}`
	}
	if slices.Sort(found); strings.Join(found, "") != "0123456" {
		t.Errorf("the batches have the items %v", found)
	}
}

func TestLiveItemWinsEvenIfTheFilterRejectsIt(t *testing.T) {
	options, asked := live(t, `{"Items":[`+order(2, "live")+`],"ConsumedCapacity":{"CapacityUnits":0.5}}`)
	h := handlerOf(t, filled(t, orders, expired(2, "ann"), expired(10, "ann")), options)
	expectReply(t, h, "Query", query(`,"FilterExpression":"note = :p","ReturnConsumedCapacity":"TOTAL"`),
		`{"Items":[`+order(10, "ann")+`],"Count":1,"ScannedCount":2,`+
			`"ConsumedCapacity":{"TableName":"Orders","CapacityUnits":0.5}}`)
	if strings.Contains(*asked, "Filter") {
		t.Errorf("the live table was asked %s", *asked)
	}
}

// cutOnce is an HTTP client whose first reply to a Query ends early.
type cutOnce struct{ wasCut bool }

func (c *cutOnce) Do(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultClient.Do(request)
	if err == nil && !c.wasCut && strings.HasSuffix(request.Header.Get("X-Amz-Target"), "Query") {
		c.wasCut = true
		_ = response.Body.Close()
		response.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
	}
	return response, err
}

func TestLiveReplyThatIsCutShortIsAskedForAgain(t *testing.T) {
	options, _ := live(t, `{"Items":[`+order(2, "live")+`]}`)
	options.AWS.HTTPClient = new(cutOnce)
	options.AWS.RetryMaxAttempts = 2
	got, text := ask(t, handlerOf(t, filled(t, orders, expired(1, "old")), options), "Query", query(""))
	if notes(got.Items) != "1old 2live" {
		t.Errorf("got %s, want both items", text)
	}
}

func TestPageEndsWhereTheLiveTablesPageDoes(t *testing.T) {
	stored := filled(t, orders, expired(1, "old"), expired(5, "old"), expired(10, "old"))
	options, _ := live(t, `{"Items":[`+order(5, "live")+`],"LastEvaluatedKey":`+key(5)+`}`)
	h := handlerOf(t, stored, options)
	for forward, want := range map[string]string{"true": "1old 5live", "false": "10old 5live"} {
		got, _ := ask(t, h, "Query", query(`,"ScanIndexForward":`+forward))
		if notes(got.Items) != want || string(got.LastEvaluatedKey) != key(5) {
			t.Errorf("got %q up to %s, want %q up to 5", notes(got.Items), got.LastEvaluatedKey, want)
		}
	}
}

func TestArchiveDoesNotAnswerForALiveTableThatCannot(t *testing.T) {
	stored := filled(t, orders, expired(1, "old"), expired(2, "old"))
	options, _ := live(t, `{"UnprocessedKeys":{"Orders":{"Keys":[`+key(1)+`]}}}`)
	expectReply(t, handlerOf(t, stored, options), "BatchGetItem", batch(key(1), key(2)),
		`{"Responses":{"Orders":[`+order(2, "old")+`]},"UnprocessedKeys":{"Orders":{"Keys":[`+key(1)+`]}}}`)

	options, _ = live(t, `{"__type":"ProvisionedThroughputExceededException"}`)
	expectFailure(t, handlerOf(t, stored, options), "GetItem", get(1), "ProvisionedThroughputExceededException: ")

	options, _ = live(t, `{"__type":"AccessDeniedException","message":"not for ann"}`)
	failure := expectFailure(t, handlerOf(t, stored, options), "Query", query(""), "dynamodb:Query")
	if strings.Contains(failure.Message, "ann") {
		t.Errorf("a message that is logged has a key: %v", failure)
	}
}

func TestMergeIsRefusedIfADeletedItemCouldComeBack(t *testing.T) {
	for _, test := range []struct {
		text     settings.Text
		promised bool
		refused  *settings.Field
	}{
		{settings.Text{}, false, settings.DeletesField},
		{settings.Text{}, true, nil},
		{settings.Text{Deletes: "all", Only: "kind=order"}, false, settings.Only},
		{settings.Text{Deletes: "all", Skip: "pk=tmp*,state=draft"}, false, settings.Skip},
		{settings.Text{Deletes: "all", Skip: "pk=tmp*"}, false, nil},
		{settings.Text{Deletes: "all", RetentionRules: "state=cancelled:7"}, false, settings.RetentionRules},
		{settings.Text{Deletes: "all", RetentionRules: "pk=tmp*:7"}, false, nil},
	} {
		options, _ := live(t, `{}`)
		options.Archive = archivetest.Open(t, filled(t, test.text))
		options.KeysAreNotReused = test.promised
		_, err := serve.New(t.Context(), options)
		bad, _ := errors.AsType[*settings.Error](err)
		if (err == nil) != (test.refused == nil) || err != nil && (bad == nil || bad.Field != test.refused) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestMergeIsRefusedIfEarlierSettingsMissedDeletes(t *testing.T) {
	type text = settings.Text
	for _, test := range []struct {
		was, now         text
		hasRows, refused bool
	}{
		{text{}, text{Deletes: "all"}, true, true},
		{text{}, text{Deletes: "all"}, false, false},
		{text{Deletes: "all", Skip: "note=draft"}, text{Deletes: "all"}, true, true},
		{text{Deletes: "all"}, text{Deletes: "all", Skip: "pk=ann"}, true, true},
		{text{Deletes: "all", RetentionRules: "note=draft:7"}, text{Deletes: "all"}, true, true},
		{text{Deletes: "all", RetentionRules: "pk=tmp*:7"}, text{Deletes: "all", RetentionDays: "9"}, true, false},
	} {
		test.was.PartitionKey, test.now.PartitionKey = "pk", "pk"
		stored := filled(t, test.was)
		if test.hasRows {
			archivetest.Must(t, archivetest.Deliver(t, stored, test.was, expired(1, "a")))
		}
		archivetest.StoreSettings(t, stored, test.now)
		options, _ := live(t, `{}`)
		options.Archive = archivetest.Open(t, stored)
		_, err := serve.New(t.Context(), options)
		if (err != nil) != test.refused || err != nil && !strings.Contains(err.Error(), "kept other deletes") {
			t.Errorf("%+v: got %v", test, err)
		}
		options.KeysAreNotReused = true
		handlerOf(t, stored, options)
	}
}

func TestAnotherTableIsRefused(t *testing.T) {
	options, _ := live(t, `{}`)
	options.Archive = archivetest.Open(t, filled(t, settings.Text{Deletes: "all"}, archivetest.Expiry(day, "a")))
	for table, want := range map[string]string{"Orders": `the archived items have "id" (S)`, "Carts": "not those of"} {
		options.Table = table
		if _, err := serve.New(t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", table, err, want)
		}
	}
}
