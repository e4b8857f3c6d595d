package backfill_test

import (
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/aws/tabletest"
	"ttlarchive/internal/backfill"
	"ttlarchive/internal/query/partiql"
	"ttlarchive/internal/settings"
)

// requestForOrders fills a table with so many orders, whose keys count from 0.
func requestForOrders(t *testing.T, table *tabletest.Table, orders int) backfill.Request {
	t.Helper()
	for i := range orders {
		table.Put(tabletest.Parse(`{"PK":{"S":"%d"},"at":{"N":"1790000000"},"Type":{"S":"order"}}`, i))
	}
	request := aDayAfter(t, "at")
	request.Table = "Orders"
	request.AWS = aws.Config{
		Region:       "us-east-1",
		Credentials:  credentials.NewStaticCredentialsProvider("test", "test", ""),
		BaseEndpoint: new(table.Start(t)),
	}
	return request
}

func withTTL(table *tabletest.Table) (items int) {
	for _, live := range table.Items() {
		if live["ttl"] != nil {
			items++
		}
	}
	return items
}

func TestAnItemThatChangesIsJudgedAgain(t *testing.T) {
	writes := map[string][2]string{
		"0": {"Type", `{"S":"cart"}`},
		"1": {"ttl", `{"N":"0"}`},
		"2": {"aws_dbe_head", `{"B":"AQ=="}`},
		"3": {"Temporary", `{"S":"yes"}`},
		"4": {"at", `{"N":"1795000000"}`},
	}
	table := &tabletest.Table{}
	table.Fault = func(operation, key string) string {
		if operation == "UpdateItem" {
			table.Change(key, func(live tabletest.Item) tabletest.Item {
				write, found := writes[key]
				if !found {
					return nil
				}
				live[write[0]] = json.RawMessage(write[1])
				return live
			})
		}
		return ""
	}
	request := requestForOrders(t, table, 6)
	request.Filter, _ = partiql.Parse("Type = 'order'")
	request.Stack = stackWith(t, settings.Text{Skip: "Temporary=yes"})
	got, err := backfill.Run(t.Context(), request)
	want := backfill.Report{Scanned: 6, Updated: 1, ChangedMeanwhile: 4, NotArchived: 1}
	if got != want || err == nil {
		t.Errorf("got %+v and %v", got, err)
	}
	items := table.Items()
	if len(items) != 5 || withTTL(table) != 2 || !strings.Contains(items["4"].String(), "1795086400") {
		t.Errorf("the table has %v", items)
	}
}

func TestARefusalComesBeforeAnyUpdate(t *testing.T) {
	for cause, spoil := range map[string]func(*backfill.Request, *tabletest.Table){
		"part of the table's key": func(r *backfill.Request, _ *tabletest.Table) { r.TTLAttribute = "PK" },
		"TTL is off":              func(r *backfill.Request, _ *tabletest.Table) { r.TTLAttribute = "" },
		`expire by "Until"`:       func(_ *backfill.Request, table *tabletest.Table) { table.TTLAttribute = "Until" },
		"stack's TtlAttribute": func(r *backfill.Request, _ *tabletest.Table) {
			r.Stack = stackWith(t, settings.Text{})
			r.TTLAttribute = "Until"
		},
		`The nearest is "Type"`: func(r *backfill.Request, _ *tabletest.Table) {
			r.Filter, _ = partiql.Parse("type <> 'order'")
		},
		"1 of 20 sampled items": func(r *backfill.Request, _ *tabletest.Table) {
			r.Stack = stackWith(t, settings.Text{Skip: "PK=7"})
		},
	} {
		table := &tabletest.Table{Updated: func(_, _ tabletest.Item) { t.Errorf("%s: an item was updated", cause) }}
		request := requestForOrders(t, table, 20)
		spoil(&request, table)
		if _, err := backfill.Run(t.Context(), request); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestARunGoesOnWhereTheLastStopped(t *testing.T) {
	const orders = 400
	var updates atomic.Int64
	table := &tabletest.Table{PageSize: 2}
	table.Fault = func(operation, _ string) string {
		if operation == "UpdateItem" && updates.Add(1) == orders/2 {
			return "ExpiredTokenException"
		}
		return ""
	}
	request := requestForOrders(t, table, orders)
	request.ProgressDir = t.TempDir()
	filterBy := func(text string) {
		request.Filter, _ = partiql.Parse(text)
		request.FilterText = []string{text}
	}
	filterBy("Type = 'order'")
	first, err := backfill.Run(t.Context(), request)
	if err == nil || first.Finished {
		t.Fatalf("the first run: %+v, %v", first, err)
	}
	filterBy("Type = 'other'")
	if other, err := backfill.Run(t.Context(), request); err != nil || other.Scanned != orders {
		t.Errorf("a run with another filter: %+v, %v", other, err)
	}
	filterBy("Type = 'order'")
	second, err := backfill.Run(t.Context(), request)
	if err != nil || !second.Finished || second.Scanned >= orders || withTTL(table) != orders {
		t.Errorf("the second run: %+v, %v, and %d items have a TTL", second, err, withTTL(table))
	}
	third, err := backfill.Run(t.Context(), request)
	left, listErr := os.ReadDir(request.ProgressDir)
	want := backfill.Report{Scanned: orders, AlreadySet: orders, Finished: true}
	if third != want || len(left) > 0 || errors.Join(err, listErr) != nil {
		t.Errorf("the third run: %+v, %v, %v, and it left %v", third, err, listErr, left)
	}
}

func TestLargePagesTakeTurns(t *testing.T) {
	const orders = 12
	var updates, underWay atomic.Int64
	fill := func(table *tabletest.Table) {
		for i := range orders {
			table.Put(tabletest.Parse(`{"PK":{"S":"%d"},"at":{"N":"1790000000"},"Note":{"S":"%070000d"}}`, i, i))
		}
	}
	table := &tabletest.Table{PageSize: 1}
	request := requestForOrders(t, table, 0)
	fill(table)
	table.Fault = func(operation, _ string) string {
		if operation == "UpdateItem" && updates.Load() == 0 {
			if underWay.Add(1) > 1 {
				t.Error("two large pages are held at once")
			}
			defer underWay.Add(-1)
			time.Sleep(5 * time.Millisecond) // for another update to arrive, if one can
		}
		if operation == "UpdateItem" && updates.Add(1) > 1 {
			return "AccessDeniedException"
		}
		return ""
	}
	// The filter makes each update hold the note, so a page keeps its turn, and others wait when the run stops.
	request.Filter, _ = partiql.Parse("Note <> 'x'")
	if got, err := backfill.Run(t.Context(), request); err == nil || got.Updated != 1 {
		t.Fatalf("got %+v and %v, after %d updates", got, err, updates.Load())
	}
	table = &tabletest.Table{PageSize: 1}
	request = requestForOrders(t, table, 0)
	fill(table)
	if got, err := backfill.Run(t.Context(), request); err != nil || withTTL(table) != orders {
		t.Errorf("got %+v and %v, and %d items have a TTL", got, err, withTTL(table))
	}
}
