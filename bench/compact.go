//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// A smallFiles is a day as a stream leaves it.
type smallFiles struct {
	profile         string
	files, rowsEach int
}

func compactSuite(ctx context.Context, s *session) error {
	printHead("Day", "Merged by", "Time", "CPU", "Peak memory")
	for _, day := range []smallFiles{
		{"sessions", s.scaled(1000), 1000},
		{"orders", s.scaled(1000), 200},
		{"large", s.scaled(250), 20},
	} {
		if err := s.raceMerges(ctx, day); err != nil {
			return fmt.Errorf("%s: %w", day.profile, err)
		}
	}
	return s.mergeHourly(ctx)
}

// raceMerges has DuckDB go first, because compact deletes its inputs.
func (s *session) raceMerges(ctx context.Context, day smallFiles) error {
	archive, byDuckDB := s.archivePath(), filepath.Join(s.dir, "duckdb")
	defer discard(archive, byDuckDB)
	if err := s.writeDay(ctx, day); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(byDuckDB, "data"), 0o700); err != nil {
		return err
	}
	rows := int64(day.files * day.rowsEach)
	for _, merge := range []struct {
		name, result string
		command      []string
	}{
		{duckDBName, byDuckDB, duckDBMerge(archive, byDuckDB)},
		{"`compact`", archive, s.verb("compact")},
	} {
		process, err := measure(ctx, merge.command...)
		if err != nil {
			return err
		}
		written, err := archived(merge.result)
		if err := errors.Join(err, written.check(rows)); err != nil {
			return fmt.Errorf("%s: %w", merge.name, err)
		}
		printRow(fmt.Sprintf("%d `%s` in %d files", rows, day.profile, day.files), merge.name,
			seconds(process.Wall), seconds(process.CPU), megabytes(process.PeakBytes))
	}
	return nil
}

// writeDay stores a file for each run of ingest, and then the rows of every 50th again.
func (s *session) writeDay(ctx context.Context, day smallFiles) error {
	var repeats []byte
	for i := range day.files {
		events, err := s.deliver(ctx, day.rowsEach, i+1, "--profile", day.profile)
		if err != nil {
			return err
		}
		if i%50 == 0 {
			repeats = append(repeats, events...)
		}
	}
	return s.ingest(ctx, repeats)
}

// duckDBMerge sorts and deduplicates as compact does. It does not read its output back.
func duckDBMerge(from, to string) []string {
	return duckDB(fmt.Sprintf(`
		SET temp_directory = %s; SET default_null_order = 'nulls_first_on_asc_last_on_desc';
		COPY (FROM %s
			QUALIFY row_number() OVER (PARTITION BY pk, sk, deleted_at, sequence_number, event_id
				ORDER BY len(excluded_attributes) DESC, source_table DESC) = 1
			ORDER BY pk, sk, deleted_at, length(sequence_number), sequence_number, event_id
		) TO %s (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1)`,
		sqlString(filepath.Join(to, "spill")), dataInSQL(from), sqlString(filepath.Join(to, "data", "merged.parquet"))))
}

// mergeHourly prints how often a row is written again, on a day that is compacted after each hour.
func (s *session) mergeHourly(ctx context.Context) error {
	defer discard(s.archivePath())
	const hours = 24
	hourly := s.scaled(20_000)
	var rewritten int64
	for hour := range hours {
		if _, err := s.deliver(ctx, hourly, hour+1); err != nil {
			return err
		}
		written, err := s.compact(ctx)
		if err != nil {
			return err
		}
		rewritten += written.Rows
	}
	rows := int64(hours * hourly)
	fmt.Printf("\nCompacted every hour, a row is rewritten %.1f times on average.\n", float64(rewritten)/float64(rows))
	stored, err := archived(s.archivePath())
	return errors.Join(err, stored.check(rows))
}

// compact compacts the session's archive, and totals the files that are new.
func (s *session) compact(ctx context.Context) (output, error) {
	before, err := dataFiles(s.archivePath())
	if err != nil {
		return output{}, err
	}
	if _, err := execute(ctx, nil, s.verb("compact")...); err != nil {
		return output{}, err
	}
	after, err := dataFiles(s.archivePath())
	if err != nil {
		return output{}, err
	}
	return totalOf(slices.DeleteFunc(after, func(path string) bool { return slices.Contains(before, path) }))
}
