package backfill

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"ttlarchive/internal/aws/tabletest"
	"ttlarchive/internal/item"
)

const (
	undatedOrder = `{"PK":{"S":"%v"},"at":{"N":"1700000000"}}`
	datedOrder   = `{"PK":{"S":"%v"},"at":{"N":"1700000000"},"ttl":%s}`
	backfilled   = `{"N":"1700003600"}`
)

func listedRequest(t *testing.T, table *tabletest.Table) Request {
	return Request{
		AWS: aws.Config{
			Region: "us-east-1", BaseEndpoint: new(table.Start(t)),
			Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
		},
		Table: "Orders", TTLAttribute: "ttl", Source: item.NewPath("at"), After: time.Hour,
		Now: time.Unix(1700000000, 0), WrittenFile: filepath.Join(t.TempDir(), "list"), ProgressDir: t.TempDir(),
	}
}

func runWhole(t *testing.T, request Request) {
	t.Helper()
	if _, err := Run(t.Context(), request); err != nil {
		t.Fatal(err)
	}
}

func undoWhole(t *testing.T, request Request) UndoReport {
	t.Helper()
	undo, err := PrepareUndo(t.Context(), request, request.WrittenFile)
	if err == nil {
		err = undo.Run(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return undo.Report
}

func wantTTLs(t *testing.T, table *tabletest.Table, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for key, live := range table.Items() {
		got[key] = string(live["ttl"])
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestUndoLeavesWhatTheApplicationWrote(t *testing.T) {
	table := new(tabletest.Table)
	var raced sync.Once
	table.Fault = func(_, key string) string {
		if key == "raced" { // the application is quicker, with the very same TTL
			raced.Do(func() { table.Put(tabletest.Parse(datedOrder, key, backfilled)) })
		}
		return ""
	}
	for _, key := range []string{"plain", "raced", "renewed", "deleted"} {
		table.Put(tabletest.Parse(undatedOrder, key))
	}
	table.Put(tabletest.Parse(datedOrder, "text", `{"S":"soon"}`), tabletest.Parse(datedOrder, "null", `{"NULL":true}`))
	request := listedRequest(t, table)
	runWhole(t, request)
	table.Put(tabletest.Parse(datedOrder, "renewed", `{"N":"1800000000"}`))
	table.Change("deleted", func(tabletest.Item) tabletest.Item { return nil })

	if got := undoWhole(t, request); got != (UndoReport{Listed: 5, Updated: 3, ChangedMeanwhile: 2, Finished: true}) {
		t.Errorf("got %+v", got)
	}
	wantTTLs(t, table, map[string]string{
		"plain": "", "raced": backfilled, "renewed": `{"N":"1800000000"}`,
		"text": `{"S":"soon"}`, "null": `{"NULL":true}`,
	})
}

func TestAnUpdateIsListedBeforeItIsSent(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	table := new(tabletest.Table)
	var request Request
	table.Fault = func(operation, _ string) string {
		if operation != "UpdateItem" || ctx.Err() != nil {
			return ""
		}
		if list, err := os.ReadFile(request.WrittenFile); !strings.Contains(string(list), `"lost"`) {
			t.Errorf("a kill now would leave the list %q, %v", list, err)
		}
		stop()
		return tabletest.LostReply
	}
	table.Put(tabletest.Parse(undatedOrder, "lost"))
	request = listedRequest(t, table)
	if _, err := Run(ctx, request); err == nil {
		t.Fatal("the run was not stopped")
	}
	wantTTLs(t, table, map[string]string{"lost": backfilled})
	undoWhole(t, request)
	wantTTLs(t, table, map[string]string{"lost": ""})
}

func TestUndoPutsBackTheLastOldValue(t *testing.T) {
	table := new(tabletest.Table)
	request := listedRequest(t, table)
	for _, old := range []string{`{"S":"first"}`, `{"S":"second"}`} {
		table.Put(tabletest.Parse(datedOrder, "a", old))
		runWhole(t, request)
	}
	undoWhole(t, request)
	wantTTLs(t, table, map[string]string{"a": `{"S":"second"}`})
}

func TestARunAfterAnUndoStartsOver(t *testing.T) {
	const items = 300
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var updates atomic.Int64
	table := &tabletest.Table{PageSize: 1, Updated: func(_, _ tabletest.Item) {
		if updates.Add(1) == items/2 {
			stop()
		}
	}}
	for i := range items {
		table.Put(tabletest.Parse(undatedOrder, i))
	}
	request := listedRequest(t, table)
	if _, err := Run(ctx, request); err == nil {
		t.Fatal("the run was not stopped")
	}
	undoWhole(t, request)
	if got, err := Run(t.Context(), request); got.Updated != items || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestUndoRefusesAnotherFileOrTable(t *testing.T) {
	request := listedRequest(t, new(tabletest.Table))
	for text, want := range map[string]string{
		`{"pk":"a"}` + "\n": "did not write",
		"notes":             "did not write",
		`{"table":"Other","key":{"PK":{"S":"a"}},"attribute":"ttl","new":1}` + "\n": "updates of Other",
	} {
		if err := os.WriteFile(request.WrittenFile, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := PrepareUndo(t.Context(), request, request.WrittenFile); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestLinesComeBackwardsWithoutOneThatIsCutShort(t *testing.T) {
	lines := []string{"a", strings.Repeat("b", 200_000), "c", strings.Repeat("d", 1<<16-1)}
	path := filepath.Join(t.TempDir(), "list")
	for _, tail := range []string{"", `{"ta`, `{"table":"Ord`} {
		if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"+tail), 0o600); err != nil {
			t.Fatal(err)
		}
		var got []string
		err := linesBackwards(path, func(line []byte) error {
			got = slices.Insert(got, 0, string(line))
			return nil
		})
		if err != nil || !slices.Equal(got, lines) {
			t.Errorf("with %q: got %d lines, %v", tail, len(got), err)
		}
	}
}

func TestOnlyALineThatEndsEarlyIsCutShort(t *testing.T) {
	const line = `{"table":"T","key":{"PK":{"S":"é"}},"attribute":"ttl","new":17,"void":true}`
	for length := range len(line) {
		if !isCutShort([]byte(line[:length])) {
			t.Errorf("%q is not cut short", line[:length])
		}
	}
	for _, whole := range []string{line, line + "\r" + line, line + ","} {
		if isCutShort([]byte(whole)) {
			t.Errorf("%q would be skipped", whole)
		}
	}
}
