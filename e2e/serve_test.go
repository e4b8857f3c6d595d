//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// TestServeAgreesWithDynalite sends the same requests to serve, and to a DynamoDB from which nothing ever expired.
// SERVE_SEED=2 tries other items and requests.
func TestServeAgreesWithDynalite(t *testing.T) {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SERVE_SEED"), "1"), 10, 64)
	check(t, err)
	for i, c := range []struct {
		partitionType, sortType string
		liveShare               float64 // Without live items, serve gets no --table.
		padding                 int
		requests                int
	}{
		{"S", "S", 0.4, 0, 400},
		{"N", "N", 0.4, 0, 300},
		{"B", "B", 0.4, 0, 300},
		{"S", "N", 0, 0, 300},
		{"N", "B", 0, 0, 200},
		{"B", "S", 0.9, 0, 150},
		{"N", "", 0.4, 0, 150},
		{"B", "", 0, 0, 150},
		// Seven such items pass 1 MB and six stay well below, however their bytes are counted.
		{"S", "N", 0.5, 160_000, 25},
		{"S", "S", 0, 160_000, 25},
	} {
		name := fmt.Sprintf("keys_%s%s.live_%v.padding_%d", c.partitionType, c.sortType, c.liveShare, c.padding)
		t.Run(name, func(t *testing.T) {
			g := &requestMaker{
				Rand: rand.New(rand.NewPCG(seed, uint64(i))), padding: c.padding,
				table: keyedTable{name, c.partitionType, c.sortType},
			}
			args := []string{"--archive", splitItems(t, g, c.liveShare)}
			if c.liveShare > 0 {
				args = append(args, "--table", name)
			}
			both := &comparison{serve: startServe(t, args...), oracle: wholeDynamoDB(t)}
			both.describe(t, name)
			for range c.requests {
				both.ask(t, g.request())
			}
			if c.padding == 0 {
				for _, wrong := range g.wrongRequests() {
					both.refuse(t, wrong)
				}
			} else {
				both.ask(t, dynamoRequest{"Query", g.wholePartition()})
			}
			t.Logf("seed %d: %d answers had items, and %d pages ended at 1 MB", seed, both.withItems, both.fullPages)
			if both.withItems < c.requests/10 || c.padding > 0 && both.fullPages == 0 {
				t.Error("the requests find too little to show anything")
			}
		})
	}
}

// splitItems gives each key a history of expiries and deletes, and perhaps a live item. It returns the archive, whose
// batches came out of order, one of them twice, and are partly merged.
func splitItems(t *testing.T, g *requestMaker, liveShare float64) string {
	t.Helper()
	g.table.create(t, liveDynamoDB(t))
	g.table.create(t, wholeDynamoDB(t))
	var batches [4][]row
	sequence := 0
	for _, key := range g.storedKeys() {
		var shown row
		at := time.Date(2025, 3, 1+g.IntN(3), 12, 0, 0, 0, time.UTC)
		for range oneOf(g, 0, 1, 1, 1, 2, 3) {
			at = at.Add(oneOf(g, 0, time.Second, 24*time.Hour, 40*24*time.Hour))
			sequence++
			shown = g.item(key)
			record := g.table.expiry(shown, at, sequence)
			if g.IntN(5) == 0 {
				delete(record, "userIdentity")
				shown = nil
			}
			batch := g.IntN(len(batches))
			batches[batch] = append(batches[batch], record)
		}
		if g.Float64() < liveShare {
			shown = g.item(key)
			liveDynamoDB(t).call(t, "PutItem", row{"TableName": g.table.name, "Item": shown})
		}
		if shown != nil {
			wholeDynamoDB(t).call(t, "PutItem", row{"TableName": g.table.name, "Item": shown})
		}
	}
	dir := filepath.Join(t.TempDir(), "archive")
	g.table.archive(t, dir, batches[0])
	g.table.archive(t, dir, batches[1])
	output(t, command(t.Context(), nil, ttlarchiveBinary(t), "compact", "--archive", dir))
	g.table.archive(t, dir, slices.Concat(batches[2], batches[0]))
	g.table.archive(t, dir, batches[3])
	return dir
}

type comparison struct {
	serve, oracle        endpoint
	withItems, fullPages int
	differences          int
}

func (c *comparison) compare(t *testing.T, request dynamoRequest, got, want any) {
	t.Helper()
	gotText, wantText := jsonText(t, got), jsonText(t, want)
	if gotText == wantText {
		return
	}
	same := 0
	for same < min(len(gotText), len(wantText)) && gotText[same] == wantText[same] {
		same++
	}
	from := max(0, same-150)
	t.Errorf("%s %.1000s\nfrom byte %d,\n   serve: %.400s\ndynalite: %.400s",
		request.operation, jsonText(t, request.input), from, gotText[from:], wantText[from:])
	if c.differences++; c.differences == 20 {
		t.FailNow()
	}
}

func (c *comparison) describe(t *testing.T, table string) {
	t.Helper()
	request := dynamoRequest{"DescribeTable", row{"TableName": table}}
	got := object(c.serve.call(t, request.operation, request.input)["Table"])
	want := object(c.oracle.call(t, request.operation, request.input)["Table"])
	for _, field := range []string{"TableName", "TableStatus", "KeySchema", "AttributeDefinitions"} {
		c.compare(t, request, got[field], want[field])
	}
}

// ask compares the answers to a request, page by page.
func (c *comparison) ask(t *testing.T, request dynamoRequest) {
	t.Helper()
	for {
		want := c.answer(t, request)
		if want["Item"] != nil || len(list(want["Items"])) > 0 {
			c.withItems++
		}
		if want["LastEvaluatedKey"] == nil {
			return
		}
		if request.input["Limit"] == nil {
			c.fullPages++
		}
		request.input["ExclusiveStartKey"] = want["LastEvaluatedKey"]
	}
}

func (c *comparison) refuse(t *testing.T, request dynamoRequest) {
	t.Helper()
	if c.answer(t, request)["error"] == nil {
		t.Errorf("dynalite accepts %s %s", request.operation, jsonText(t, request.input))
	}
}

// ownWords matches the messages that serve words itself: those of a malformed value, and of a wrong start key.
var ownWords = regexp.MustCompile(`^One or more parameter values were invalid: a |^The provided starting key is`)

// answer returns dynalite's answer, after it has compared serve's.
func (c *comparison) answer(t *testing.T, request dynamoRequest) row {
	t.Helper()
	got, want := answerOf(t, c.serve, request), answerOf(t, c.oracle, request)
	if ownWords.MatchString(fmt.Sprint(got["message"])) {
		got["message"] = want["message"]
	}
	c.compare(t, request, got, want)
	return want
}

// answerOf returns an answer without what DynamoDB leaves open, such as the order of a set.
func answerOf(t *testing.T, from endpoint, request dynamoRequest) row {
	t.Helper()
	status, answer := from.send(t, request.operation, request.input)
	if status != http.StatusOK {
		_, kind, _ := strings.Cut(fmt.Sprint(answer["__type"]), "#")
		message := fmt.Sprint(cmp.Or(answer["message"], answer["Message"]))
		// After these words, dynalite quotes its parser generator: see parse in its validations/index.js.
		message, _, _ = strings.Cut(message, "Syntax error;")
		return row{"status": status, "error": kind, "message": message}
	}
	sortSets(map[string]any(answer))
	if request.operation == "BatchGetItem" {
		return wholeBatch(t, from, request, answer)
	}
	return answer
}

// wholeBatch asks again for the unprocessed keys, and sorts the items. dynalite stops at 1.4 MB where DynamoDB stops at
// 16, and leaves the projection out of UnprocessedKeys: see its actions/batchGetItem.js.
func wholeBatch(t *testing.T, from endpoint, request dynamoRequest, answer row) row {
	t.Helper()
	var items []any
	for table, asked := range object(request.input["RequestItems"]) {
		for _, item := range list(object(answer["Responses"])[table]) {
			items = append(items, jsonText(t, item))
		}
		if left := object(answer["UnprocessedKeys"])[table]; left != nil {
			again := maps.Clone(object(asked))
			again["Keys"] = object(left)["Keys"]
			rest := answerOf(t, from, dynamoRequest{request.operation, row{"RequestItems": row{table: again}}})
			items = append(items, list(rest["Items"])...)
		}
	}
	slices.SortFunc(items, byText)
	return row{"Items": items, "fields": slices.Sorted(maps.Keys(answer))}
}

func sortSets(value any) {
	for name, inner := range object(value) {
		if name == "SS" || name == "NS" || name == "BS" {
			slices.SortFunc(list(inner), byText)
		}
		sortSets(inner)
	}
	for _, inner := range list(value) {
		sortSets(inner)
	}
}

func byText(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) }

// object returns a JSON object's fields, and nil for any other value.
func object(value any) row {
	if made, isRow := value.(row); isRow {
		return made
	}
	decoded, _ := value.(map[string]any)
	return decoded
}

// list returns a JSON array's elements, and nil for any other value.
func list(value any) []any {
	elements, _ := value.([]any)
	return elements
}
