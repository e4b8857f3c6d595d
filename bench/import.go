//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"ttlarchive/internal/store"
	"ttlarchive/internal/stream/generate"
)

const (
	importItems      = 10_000_000
	importPeakTarget = 512 * megabyte
)

// pastYear is sessions that expired over a year that is long over.
func pastYear(items int, seed uint64) generate.Options {
	return generate.Options{
		Records: items,
		Seed:    seed,
		Start:   time.Date(2024, time.January, 3, 0, 0, 0, 0, time.UTC),
		Span:    364 * 24 * time.Hour,
	}
}

// An importRun is the suite's command and input.
type importRun struct {
	*session
	command, export, archive string
	items                    int64
}

func importSuite(ctx context.Context, s *session) error {
	if _, err := exec.LookPath("duckdb"); err != nil {
		return fmt.Errorf("%w: make bench installs it", err)
	}
	command, err := s.build(ctx, "ttlarchive")
	if err != nil {
		return err
	}
	items := s.scaled(importItems)
	r := &importRun{
		session: s,
		command: command,
		export:  filepath.Join(s.dir, "export"),
		archive: filepath.Join(s.dir, "archive"),
		items:   int64(items),
	}
	defer discard(r.export, r.archive)
	if err := writeExport(r.export, pastYear(items, 1)); err != nil {
		return err
	}
	s.row(fmt.Sprintf("%d items", items), "time", "CPU", "cores busy", "archive", "peak memory")
	byDuckDB, err := r.duckDB(ctx)
	if err != nil {
		return fmt.Errorf("DuckDB: %w", err)
	}
	if err := r.measure(ctx, "into an empty archive", r.items, r.items, byDuckDB); err != nil {
		return err
	}
	if err := r.measure(ctx, "the same again", 0, r.items, 0); err != nil {
		return err
	}
	if err := r.fillWithOthers(ctx); err != nil {
		return err
	}
	return r.measure(ctx, "into as many other rows", r.items, 2*r.items, 0)
}

// fillWithOthers leaves an archive of other keys on the same days, as a stream and its maintainer would.
func (r *importRun) fillWithOthers(ctx context.Context) error {
	discard(r.archive)
	if err := deliver(ctx, unsynced{store.Dir(r.archive)}, pastYear(int(r.items), 2), int(r.items)); err != nil {
		return err
	}
	_, err := median(ctx, 1, "", nil, r.command, "compact", "--archive", r.archive)
	return err
}

// measure imports the export, which must add some rows and leave a total. A timeTarget of 0 is none.
func (r *importRun) measure(ctx context.Context, work string, added, total int64, timeTarget time.Duration) error {
	process, err := median(ctx, 1, "", nil,
		r.command, "import", r.export, "--archive", r.archive, "--partition-key", partitionKey, "--json")
	if err != nil {
		return fmt.Errorf("%s: %w", work, err)
	}
	var summary struct {
		Records, Archived int64
		Skipped           struct {
			AlreadyArchived int64 `json:"already_archived"`
		}
	}
	if err := json.Unmarshal([]byte(process.Stdout), &summary); err != nil {
		return fmt.Errorf("%s: %w", work, err)
	}
	if summary.Records != r.items || summary.Archived != added || summary.Skipped.AlreadyArchived != r.items-added {
		return fmt.Errorf("%s: %d of %d items are new, but it printed %s", work, added, r.items, process.Stdout)
	}
	written, err := archived(ctx, store.Dir(r.archive))
	if err != nil {
		return err
	}
	r.show(work, process, timeTarget, written, atMost(process.PeakBytes, importPeakTarget))
	return written.check(total)
}

// duckDB does less than import: it checks neither the manifest nor the items, the
// item stays DynamoDB JSON, and rows are not sorted or named by their hash.
func (r *importRun) duckDB(ctx context.Context) (time.Duration, error) {
	dir := filepath.Join(r.dir, "duckdb")
	defer discard(dir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return 0, err
	}
	statement := duckDBOffline + fmt.Sprintf(`
		SET temp_directory = %s; SET preserve_insertion_order = false; SET partitioned_write_max_open_files = 400;
		COPY (SELECT *, CAST(expires_at AS DATE) AS dt FROM (
			SELECT e.Item->>'$.%s.S' AS pk, epoch_ms(CAST(e.Item->>'$.%s.N' AS BIGINT) * 1000) AS expires_at,
				e.Item AS item
			FROM read_json(%s, format = 'newline_delimited', columns = {Item: 'JSON'}) e
		)) TO %s (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, PARTITION_BY (dt))`,
		sqlString(filepath.Join(dir, "spill")), partitionKey, ttlAttribute,
		sqlString(filepath.Join(r.export, exportFolder, "data", "*.json.gz")),
		sqlString(filepath.Join(dir, "data")))
	process, err := median(ctx, 1, "", nil, "duckdb", "-bail", "-c", statement)
	if err != nil {
		return 0, err
	}
	written, err := archived(ctx, store.Dir(dir))
	if err != nil {
		return 0, err
	}
	r.show("DuckDB, to Parquet by day", process, 0, written, megabytes(process.PeakBytes))
	return process.Wall, written.check(r.items)
}

func (r *importRun) show(work string, process outcome, timeTarget time.Duration, written output, peak string) {
	elapsed := fmt.Sprintf("%.2f s", process.Wall.Seconds())
	if timeTarget > 0 {
		elapsed += fmt.Sprintf(" (no slower than DuckDB: %s)", verdict(process.Wall <= timeTarget))
	}
	r.row(work, elapsed, fmt.Sprintf("%.2f s", process.CPU.Seconds()),
		fmt.Sprintf("%.2f", process.CPU.Seconds()/process.Wall.Seconds()), megabytes(written.Bytes), peak)
}
