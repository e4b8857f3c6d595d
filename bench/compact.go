//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
)

// A smallFiles is a day as a stream leaves it.
type smallFiles struct {
	profile         string
	files, rowsEach int
}

func compactSuite(ctx context.Context, s *session) error {
	printDuelHead()
	rows := s.scaled(1_000_000)
	err := s.duelMerges(ctx, "shop", rows, 250, func(dir string) error { return s.writeShop(ctx, dir, rows, 1, 250) })
	if err != nil {
		return err
	}
	for _, day := range []smallFiles{
		{"sessions", s.scaled(250), 4000},
		{"orders", s.scaled(250), 800},
		{"large", s.scaled(250), 20},
	} {
		write := func(dir string) error { return s.writeDay(ctx, dir, day) }
		if err := s.duelMerges(ctx, day.profile, day.files*day.rowsEach, day.files, write); err != nil {
			return fmt.Errorf("%s: %w", day.profile, err)
		}
	}
	if !s.only.MatchString("hourly") {
		return nil
	}
	return s.mergeHourly(ctx)
}

// duelMerges gives compact a copy of the day, because it deletes its inputs. The copy keeps the times of arrival.
func (s *session) duelMerges(ctx context.Context, name string, rows, files int, write func(dir string) error) error {
	return s.duel(fmt.Sprintf("%d `%s` in %d files", rows, name, files), func() (ours, theirs outcome, _ error) {
		day, err := s.input("day-of-"+name, rows, write)
		if err != nil {
			return ours, theirs, err
		}
		archive := s.archivePath()
		if theirs, err = measureWriter(ctx, archive, rows, duckDBMerge(day, archive)); err != nil {
			return ours, theirs, err
		}
		if _, err := execute(ctx, nil, "cp", "-pR", day+"/.", archive); err != nil {
			return ours, theirs, err
		}
		ours, err = measureWriter(ctx, archive, rows, s.verb("compact"))
		return ours, theirs, err
	})
}

// writeDay stores a file for each run of ingest, and then the rows of every 50th again.
func (s *session) writeDay(ctx context.Context, archive string, day smallFiles) error {
	var repeats []byte
	for i := range day.files {
		events, err := s.deliver(ctx, archive, day.rowsEach, i+1, "--profile", day.profile)
		if err != nil {
			return err
		}
		if i%50 == 0 {
			repeats = append(repeats, events...)
		}
	}
	return s.ingest(ctx, archive, repeats)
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
		if _, err := s.deliver(ctx, s.archivePath(), hourly, hour+1); err != nil {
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
