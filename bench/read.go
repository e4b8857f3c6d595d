//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream/generate"
)

const (
	readPeakTarget = 512 * megabyte
	readDays       = 30
)

// A month is a compacted archive, and the command that works on it.
type month struct {
	*session
	command, archive string
	rows             int
	bytes            int64
	keys             []string // spread evenly over the rows
}

// A work is one or more lines of a suite's table.
type work func(context.Context) error

func readSuite(ctx context.Context, s *session) error {
	return onMonth(ctx, s, func(m *month) []work {
		return []work{m.lookUp, m.printJSON, m.stats, m.readAll, m.restore, m.readPastErasures, m.erase}
	})
}

func onMonth(ctx context.Context, s *session, works func(*month) []work) (err error) {
	m := &month{session: s, archive: filepath.Join(s.dir, "month"), rows: s.scaled(10_000_000)}
	defer discard(m.archive)
	if m.command, err = s.build(ctx, "ttlarchive"); err != nil {
		return err
	}
	if err := m.fill(ctx); err != nil {
		return err
	}
	fmt.Printf("%d sessions over %d days, in %s\n\n", m.rows, readDays, megabytes(m.bytes))
	s.row("work", "time", "peak memory", "result")
	for _, work := range works(m) {
		if err := work(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (m *month) fill(ctx context.Context) error {
	dir := store.Dir(m.archive)
	options := generate.Options{
		Records: m.rows,
		Seed:    1,
		Span:    readDays * 24 * time.Hour,
		Start:   time.Date(2026, 11, 1, 0, 0, 0, 0, time.UTC),
	}
	if err := deliver(ctx, unsynced{dir}, options, m.rows); err != nil {
		return err
	}
	if _, err := compactAll(ctx, dir); err != nil {
		return err
	}
	written, err := archived(ctx, dir)
	m.bytes = written.Bytes
	if err != nil {
		return err
	}
	seen, every := 0, m.rows/m.scaled(10_000)
	return find(ctx, dir, &archive.Query{}, func(row *format.Row) error {
		seen++
		if seen%every == 0 {
			m.keys = append(m.keys, string(row.PK))
		}
		return nil
	})
}

func find(ctx context.Context, s store.Store, q *archive.Query, use func(*format.Row) error) error {
	a, err := archive.Open(ctx, s)
	if err != nil {
		return err
	}
	return a.Find(ctx, q, use)
}

// median runs a command several times, and checks that it prints what it should.
func median(ctx context.Context, runs int, want string, env []string, command ...string) (outcome, error) {
	outcomes := make([]outcome, runs)
	for i := range outcomes {
		process, err := measure(ctx, env, command...)
		if err == nil && (process.ExitCode != 0 || !strings.Contains(process.Stdout, want)) {
			err = fmt.Errorf("%q printed %.200q, not %q: %w", command, process.Stdout, want, process.failure())
		}
		outcomes[i] = process
		if err != nil {
			return process, err
		}
	}
	slices.SortFunc(outcomes, func(a, b outcome) int { return int(a.Wall - b.Wall) })
	return outcomes[runs/2], nil
}

// lines runs a verb whose output is counted, and not kept.
func (m *month) lines(ctx context.Context, runs int, verb ...string) (outcome, error) {
	return median(
		ctx,
		runs,
		strconv.Itoa(m.rows),
		nil,
		append([]string{"sh", "-c", `"$@" | wc -l`, "sh", m.command, "--archive", m.archive}, verb...)...)
}

func (m *month) filesInSQL() string {
	return sqlString(filepath.Join(m.archive, "data", "*", "*.parquet"))
}

func (m *month) show(work string, process outcome, result string) {
	m.row(work, fmt.Sprintf("%.3f s", process.Wall.Seconds()), atMost(process.PeakBytes, readPeakTarget), result)
}

// metered counts the bytes that are read from a store.
type metered struct {
	store.Store
	bytes atomic.Int64
}

func (m *metered) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	m.bytes.Add(int64(len(p)))
	return m.Store.ReadAt(ctx, key, p, offset)
}

func byKeys(keys ...string) (s query.Selector) {
	list := make([]query.Key, len(keys))
	for i, key := range keys {
		list[i].PK = key
	}
	s.Keys(list)
	return s
}

func (m *month) lookUp(ctx context.Context) error {
	key, meter := m.keys[len(m.keys)/2], &metered{Store: store.Dir(m.archive)}
	err := find(ctx, meter, &archive.Query{Selector: byKeys(key)}, func(*format.Row) error { return nil })
	if err != nil {
		return err
	}
	ours, err := median(ctx, 9, key, nil, m.command, "find", "--archive", m.archive, "--pk", key)
	if err != nil {
		return err
	}
	duck, err := median(ctx, 9, key, nil, "duckdb", "-csv", "-c", duckDBOffline+
		fmt.Sprintf("FROM read_parquet(%s) WHERE pk = %s", m.filesInSQL(), sqlString(key)))
	share := 100 * float64(meter.bytes.Load()) / float64(m.bytes)
	m.show("find --pk", ours, fmt.Sprintf("reads %.2f%% of the bytes (under 2%%: %s)", share, verdict(share < 2)))
	m.row("DuckDB, the same key", fmt.Sprintf("%.3f s", duck.Wall.Seconds()), megabytes(duck.PeakBytes),
		"find is no slower: "+verdict(ours.Wall <= duck.Wall))
	return err
}

func (m *month) printJSON(ctx context.Context) error {
	ours, err := m.lines(ctx, 1, "find", "--json")
	if err != nil {
		return err
	}
	m.show("find --json", ours, fmt.Sprintf("%.1f s of CPU", ours.CPU.Seconds()))
	statement := fmt.Sprintf(`COPY (SELECT * REPLACE (item::JSON AS item, item_types::JSON AS item_types)
		FROM read_parquet(%s)) TO '/dev/stdout' (FORMAT json)`, m.filesInSQL())
	duck, err := median(ctx, 1, strconv.Itoa(m.rows), nil, "sh", "-c", `"$@" | wc -l`, "sh",
		"duckdb", "-c", duckDBOffline+statement)
	m.row("DuckDB, the same JSON", fmt.Sprintf("%.3f s", duck.Wall.Seconds()), megabytes(duck.PeakBytes),
		fmt.Sprintf("%.1f s of CPU; find is no slower: %s", duck.CPU.Seconds(), verdict(ours.Wall <= duck.Wall)))
	return err
}

func (m *month) stats(ctx context.Context) error {
	process, err := median(ctx, 3, "", nil, m.command, "stats", "--archive", m.archive, "--json")
	if err != nil {
		return err
	}
	var deletions int64
	for line := range strings.Lines(process.Stdout) {
		var day archive.DayStats
		if err := json.Unmarshal([]byte(line), &day); err != nil {
			return err
		}
		deletions += day.Deletions
	}
	if deletions != int64(m.rows) {
		return fmt.Errorf("stats counted %d of %d rows", deletions, m.rows)
	}
	m.show("stats", process, fmt.Sprintf("%.1f s of CPU", process.CPU.Seconds()))
	return nil
}

func (m *month) readAll(ctx context.Context) error {
	for _, verb := range [][]string{{"find"}, {"find", "--latest"}} {
		process, err := m.lines(ctx, 1, verb...)
		if err != nil {
			return err
		}
		m.show(strings.Join(verb, " "), process, fmt.Sprintf("%.0f rows/s", float64(m.rows)/process.Wall.Seconds()))
	}
	return nil
}

// restore previews all the rows, which reads them just as restoring does. It
// puts only one day's, since each is a request to a server on this machine.
func (m *month) restore(ctx context.Context) error {
	var puts atomic.Int64
	table := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch _, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), "."); operation {
		case "DescribeTable":
			fmt.Fprint(w, `{"Table":{"KeySchema":[{"AttributeName":"SessionID","KeyType":"HASH"}],`+
				`"AttributeDefinitions":[{"AttributeName":"SessionID","AttributeType":"S"}]}}`)
		case "DescribeTimeToLive":
			fmt.Fprint(w, `{"TimeToLiveDescription":{"AttributeName":"ExpiresAt","TimeToLiveStatus":"ENABLED"}}`)
		case "PutItem":
			puts.Add(1)
			fmt.Fprint(w, "{}")
		default:
			fmt.Fprint(w, "{}")
		}
	}))
	defer table.Close()
	restore := []string{m.command, "restore", "--archive", m.archive, "--table", "Sessions", "--ttl", "30d", "--json"}
	preview, err := median(ctx, 1, strconv.Itoa(m.rows), confinedTo(table.URL), restore...)
	if err != nil {
		return err
	}
	m.show("restore, preview of all", preview, "")
	day, err := median(ctx, 1, "", confinedTo(table.URL), append(restore, "--to", "2026-11-01", "--yes")...)
	if err == nil {
		_, err = m.count(ctx, int(puts.Load()), "--to", "2026-11-01") // each row of the day was put
	}
	m.show("restore --yes, one day", day, fmt.Sprintf("%.0f items/s", float64(puts.Load())/day.Wall.Seconds()))
	return err
}

// readPastErasures takes turns with and without markers, so that both meet the same machine.
func (m *month) readPastErasures(ctx context.Context) error {
	markers, aside := filepath.Join(m.archive, format.ErasurePrefix), filepath.Join(m.dir, "markers")
	defer discard(markers, aside)
	for i := range m.scaled(10_000) {
		picked := byKeys(fmt.Sprint("erased-", i))
		erasure, err := marker.New(&picked, "salt", time.Now(), "")
		if err != nil {
			return err
		}
		if err := erasure.Put(ctx, unsynced{store.Dir(m.archive)}); err != nil {
			return err
		}
	}
	var with, without []time.Duration
	var process outcome
	for range 3 {
		for _, turn := range []struct {
			from, to string
			times    *[]time.Duration
		}{{markers, aside, &without}, {aside, markers, &with}} {
			err := os.Rename(turn.from, turn.to)
			if err == nil {
				process, err = m.lines(ctx, 1, "find")
			}
			*turn.times = append(*turn.times, process.Wall)
			if err != nil {
				return err
			}
		}
	}
	process.Wall = slices.Min(with)
	slower := 100 * (slices.Min(with).Seconds()/slices.Min(without).Seconds() - 1)
	m.show(fmt.Sprintf("find past %d erasures", m.scaled(10_000)), process,
		fmt.Sprintf("%.0f%% slower (under 20%%: %s)", slower, verdict(slower < 20)))
	return nil
}

func (m *month) erase(ctx context.Context) error {
	meter, start := &metered{Store: store.Dir(m.archive)}, time.Now()
	a, err := archive.Open(ctx, meter)
	if err != nil {
		return err
	}
	receipt, err := erase.Run(ctx, a, erase.Request{Selector: byKeys(m.keys...), Moment: time.Now()})
	if err == nil && receipt.Rows != int64(len(m.keys)) {
		err = fmt.Errorf("erased %d rows for %d keys", receipt.Rows, len(m.keys))
	}
	if err != nil {
		return err
	}
	elapsed := time.Since(start)
	written, err := archived(ctx, store.Dir(m.archive)) // every file was rewritten, and so read back
	if err != nil {
		return err
	}
	m.row(fmt.Sprintf("erase --keys, %d keys", len(m.keys)), fmt.Sprintf("%.3f s", elapsed.Seconds()), "",
		fmt.Sprintf("%.2f passes, and one to check what it wrote",
			float64(meter.bytes.Load()-written.Bytes)/float64(m.bytes)))

	process, err := median(ctx, 1, "Erased", nil, m.command, "erase", "--archive", m.archive, "--where", "UserID=U001",
		"--yes")
	_, removed, _ := strings.Cut(process.Stdout, "\n")
	removed, _, _ = strings.Cut(removed, "\n")
	m.show("erase --where", process, strings.TrimSpace(removed))
	return err
}
