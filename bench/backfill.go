//go:build unix

package main

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

//go:embed peers/backfill.py
var backfillScript string

const (
	tableLatency = 10 * time.Millisecond
	keptSeconds  = 400 * 86400
	pageItems    = 4000 // about 1 MB, at which DynamoDB ends a page
	orderPrefix  = "order-"
)

func backfillSuite(ctx context.Context, s *session) error {
	ours := []string{
		s.ttlarchive, "backfill", "--table", "Orders", "--ttl-attribute", "ttl", "--from-attribute", "CreatedAt",
		"--after", "400d", "--without-archive", "--yes",
	}
	printHead("Work", "Items", "Updates a second", "CPU for each", "Peak memory")
	for _, work := range []struct {
		name    string
		items   int
		command []string
	}{
		{"`backfill`", s.scaled(500_000), ours},
		{
			"`backfill --written`", s.scaled(500_000),
			slices.Concat(ours, []string{"--written", filepath.Join(s.dir, "written.jsonl")}),
		},
		{
			"boto3, 32 threads", s.scaled(20_000),
			[]string{"python", "-c", backfillScript, "Orders", strconv.Itoa(keptSeconds)},
		},
	} {
		if !s.only.MatchString(work.name) {
			continue
		}
		o, err := s.measureBackfill(ctx, work.items, work.command)
		if err != nil {
			return fmt.Errorf("%s: %w", work.name, err)
		}
		printRow(work.name, strconv.Itoa(work.items), fmt.Sprintf("%.0f", float64(work.items)/o.Wall.Seconds()),
			fmt.Sprintf("%d µs", o.CPU.Microseconds()/int64(work.items)), megabytes(o.PeakBytes))
	}
	return nil
}

// measureBackfill measures a command that must give each of so many items its TTL.
func (s *session) measureBackfill(ctx context.Context, items int, command []string) (outcome, error) {
	table := &distantTable{since: time.Now().Unix() - int64(items), updated: make([]atomic.Bool, items)}
	server := httptest.NewServer(table)
	defer server.Close()
	o, err := measure(ctx, slices.Concat([]string{
		"env", "-u", "AWS_PROFILE", "AWS_ENDPOINT_URL=" + server.URL, "AWS_ENDPOINT_URL_DYNAMODB=" + server.URL,
		"AWS_REGION=us-east-1", "AWS_DEFAULT_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=bench", "AWS_SECRET_ACCESS_KEY=bench", "XDG_CACHE_HOME=" + s.dir,
	}, command)...)
	if err != nil {
		return o, err
	}
	for i := range table.updated {
		if !table.updated[i].Load() {
			return o, fmt.Errorf("item %d did not get its TTL", i)
		}
	}
	return o, nil
}

// distantTable is a table that answers after tableLatency. It shares the cores with what is measured,
// so it makes up its items as they are read, and only searches an update for the key and the right TTL.
type distantTable struct {
	since   int64 // item i was created i seconds after this
	updated []atomic.Bool
}

func (t *distantTable) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	reply := []byte("{}")
	switch _, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), "."); operation {
	case "UpdateItem":
		t.update(body)
	case "Scan":
		reply, err = t.scan(body)
	case "DescribeTable":
		reply = fmt.Appendf(nil, `{"Table":{"TableName":"Orders","TableStatus":"ACTIVE","ItemCount":%d,
			"TableSizeBytes":%d,"KeySchema":[{"AttributeName":"PK","KeyType":"HASH"}],
			"AttributeDefinitions":[{"AttributeName":"PK","AttributeType":"S"}]}}`,
			len(t.updated), len(t.updated)*(1<<20)/pageItems)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	time.Sleep(tableLatency)
	w.Header().Set("X-Amz-Crc32", strconv.Itoa(int(crc32.ChecksumIEEE(reply))))
	_, _ = w.Write(reply)
}

func (t *distantTable) update(body []byte) {
	i, found := orderIn(body)
	if found && bytes.Contains(body, fmt.Appendf(nil, `"%d"`, t.since+int64(i)+keptSeconds)) {
		t.updated[i].Store(true)
	}
}

// orderIn finds the number in the key that a request names.
func orderIn(body []byte) (int, bool) {
	_, rest, _ := bytes.Cut(body, []byte(orderPrefix))
	digits, _, _ := bytes.Cut(rest, []byte(`"`))
	i, err := strconv.Atoi(string(digits))
	return i, err == nil
}

func (t *distantTable) scan(body []byte) ([]byte, error) {
	var asked struct{ Segment, TotalSegments, Limit int }
	if err := json.Unmarshal(body, &asked); err != nil {
		return nil, err
	}
	step := max(asked.TotalSegments, 1)
	next := asked.Segment
	if last, found := orderIn(body); found {
		next = last + step
	}
	limit := min(cmp.Or(asked.Limit, pageItems), pageItems)
	var items []string
	for ; next < len(t.updated) && len(items) < limit; next += step {
		items = append(items, fmt.Sprintf(`{"PK":{"S":"%s%d"},"CreatedAt":{"N":"%d"},"Type":{"S":"order"},`+
			`"Total":{"N":"19.99"},"Note":{"S":"%0200d"}}`, orderPrefix, next, t.since+int64(next), next))
	}
	reply := fmt.Appendf(nil, `{"Items":[%s],"Count":%d,"ScannedCount":%[2]d`, strings.Join(items, ","), len(items))
	if next < len(t.updated) {
		reply = fmt.Appendf(reply, `,"LastEvaluatedKey":{"PK":{"S":"%s%d"}}`, orderPrefix, next-step)
	}
	return append(reply, '}'), nil
}
