//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"ttlarchive/internal/ingest"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream/generate"
)

const (
	compactRateTarget = 150_000 // rows a second
	compactPeakTarget = 512 * megabyte
)

// A smallFiles is a day as a stream leaves it.
type smallFiles struct {
	profile     string
	rows, files int
}

func compactSuite(ctx context.Context, s *session) error {
	if _, err := exec.LookPath("duckdb"); err != nil {
		return fmt.Errorf("%w: make bench installs it", err)
	}
	command, err := s.build(ctx, "ttlarchive")
	if err != nil {
		return err
	}
	s.row("day", "merged by", "time", "CPU", "rows/s", "output", "peak memory")
	for i, day := range []smallFiles{
		{"sessions", 1_000_000, 1000}, {"sessions", 1_000_000, 10_000}, {"sessions", 10_000_000, 1000},
		{"orders", 200_000, 1000}, {"large", 5000, 250},
	} {
		day.rows, day.files = s.scaled(day.rows), s.scaled(day.files)
		if err := compactDay(ctx, s, command, day, i == 0); err != nil {
			return fmt.Errorf("%s: %w", day.profile, err)
		}
	}
	return nil
}

// compactDay measures the command, and for the headline also DuckDB and one core.
func compactDay(ctx context.Context, s *session, command string, day smallFiles, headline bool) error {
	dir, byDuckDB := filepath.Join(s.dir, "archive"), filepath.Join(s.dir, "duckdb")
	defer discard(dir, byDuckDB)
	run := func(name, result string, env []string, command ...string) (outcome, error) {
		process, err := median(ctx, 1, "", env, command...)
		if err != nil {
			return process, err
		}
		written, err := archived(ctx, store.Dir(result))
		peak := atMost(process.PeakBytes, compactPeakTarget)
		if result == byDuckDB {
			peak = megabytes(process.PeakBytes)
		}
		s.row(fmt.Sprintf("%d %s in %d files", day.rows, day.profile, day.files), name,
			fmt.Sprintf("%.2f s", process.Wall.Seconds()), fmt.Sprintf("%.2f s", process.CPU.Seconds()),
			fmt.Sprintf("%.0f", float64(day.rows)/process.Wall.Seconds()), megabytes(written.Bytes), peak)
		return process, errors.Join(err, written.check(int64(day.rows)))
	}
	compact := []string{command, "compact", "--archive", dir}

	if err := day.write(ctx, dir, headline); err != nil {
		return err
	}
	if !headline {
		_, err := run("ttlarchive", dir, nil, compact...)
		return err
	}
	if err := os.MkdirAll(filepath.Join(byDuckDB, "data"), 0o700); err != nil {
		return err
	}
	theirs, err := run("DuckDB", byDuckDB, nil, "duckdb", "-bail", "-c", duckDBMerge(dir, byDuckDB))
	if err != nil {
		return err
	}
	ours, err := run("ttlarchive", dir, nil, compact...)
	if err != nil {
		return err
	}
	fastEnough := float64(day.rows)/ours.Wall.Seconds() >= compactRateTarget
	s.row("", "targets", "no slower than DuckDB: "+verdict(ours.Wall <= theirs.Wall), "",
		fmt.Sprintf("at least %d: %s", compactRateTarget, verdict(fastEnough)), "",
		"a third of DuckDB's: "+verdict(3*ours.PeakBytes <= theirs.PeakBytes))
	discard(dir)
	if err := day.write(ctx, dir, headline); err != nil {
		return err
	}
	_, err = run("ttlarchive, GOMAXPROCS=1", dir, append(os.Environ(), "GOMAXPROCS=1"), compact...)
	return err
}

// duckDBMerge sorts and deduplicates as compact does. It does not read its output back.
func duckDBMerge(from, to string) string {
	return duckDBOffline + fmt.Sprintf(
		`
		SET temp_directory = %s; SET default_null_order = 'nulls_first_on_asc_last_on_desc';
		COPY (FROM read_parquet(%s, hive_partitioning = false)
			QUALIFY row_number() OVER (PARTITION BY pk, sk, deleted_at, sequence_number, event_id
				ORDER BY len(excluded_attributes) DESC, source_table DESC) = 1
			ORDER BY pk, sk, deleted_at, length(sequence_number), sequence_number, event_id
		) TO %s (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1)`,
		sqlString(filepath.Join(to, "spill")),
		sqlString(filepath.Join(from, "data", "*", "*.parquet")),
		sqlString(filepath.Join(to, "data", "merged.parquet")),
	)
}

// write stores the day. With repeats, some 2% of its rows are stored again in other files.
func (d smallFiles) write(ctx context.Context, dir string, repeats bool) error {
	options := generate.Options{
		Profile:      d.profile,
		Records:      d.rows,
		Seed:         1,
		BatchRecords: (d.rows + d.files - 1) / d.files,
		BatchBytes:   1 << 30,
	}
	if err := deliver(ctx, unsynced{store.Dir(dir)}, options, d.files); err != nil || !repeats {
		return err
	}
	options.BatchRecords++
	return deliver(ctx, unsynced{store.Dir(dir)}, options, max(1, d.files/50))
}

// deliver archives the first few batches of generated events, as the function would.
func deliver(ctx context.Context, to store.Store, options generate.Options, batches int) error {
	s, err := settings.Parse(settings.Text{PartitionKey: partitionKey})
	if err != nil {
		return err
	}
	events, err := generate.Events(options)
	if err != nil {
		return err
	}
	in := ingest.New(to, s, ingest.Options{})
	for event := range events {
		if _, err := in.Batch(ctx, event); err != nil || batches == 1 {
			return err
		}
		batches--
	}
	return nil
}

// unsynced is a directory that is quick to fill with a workload.
type unsynced struct{ store.Store }

func (u unsynced) Create(_ context.Context, key string, body store.Body) error {
	content, err := io.ReadAll(io.NewSectionReader(body, 0, body.Size()))
	return errors.Join(err, os.MkdirAll(filepath.Dir(u.URL(key)), 0o700), os.WriteFile(u.URL(key), content, 0o600))
}
