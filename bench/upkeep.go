//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/stream/generate"
)

func compactAll(ctx context.Context, s store.Store) (compact.Report, error) {
	a, err := archive.Open(ctx, s)
	if err != nil {
		return compact.Report{}, err
	}
	return maintain.Compact(ctx, a, compact.Options{})
}

func listAll(ctx context.Context, s store.Store) (archive.Listing, error) {
	a, err := archive.Open(ctx, s)
	if err != nil {
		return archive.Listing{}, err
	}
	return a.List(ctx, format.Days{})
}

func checkRows(ctx context.Context, dir string, rows int) error {
	written, err := archived(ctx, store.Dir(dir))
	if err != nil {
		return err
	}
	return written.check(int64(rows))
}

const distantRole = "-as-distant-compactor"

// runDistant compacts a directory at 20 ms a request, and prints how many it made.
func runDistant(ctx context.Context, args []string) error {
	far := storetest.NewDistant(store.Dir(args[0]), storetest.Always(20*time.Millisecond))
	if _, err := compactAll(ctx, far); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(far.Requests())
}

func tinyFiles(ctx context.Context, s *session) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, files := filepath.Join(s.dir, "archive"), s.scaled(10_000)
	defer discard(dir)
	if err := (smallFiles{"sessions", 5 * files, files}).write(ctx, dir, false); err != nil {
		return err
	}
	requests, process, err := measureJSON[int](ctx, self, distantRole, dir)
	if err != nil {
		return err
	}
	s.row(fmt.Sprintf("%d files of 5 rows, 20 ms a request", files),
		fmt.Sprintf("%.1f s (under 60: %s), %.3f requests a file (under 2: %s), %s", process.Wall.Seconds(),
			verdict(process.Wall < time.Minute), float64(requests)/float64(files), verdict(requests < 2*files),
			atMost(process.PeakBytes, compactPeakTarget)))
	return checkRows(ctx, dir, 5*files)
}

func hourlyMerges(ctx context.Context, s *session) error {
	dir := filepath.Join(s.dir, "archive")
	hourly := s.scaled(20_000)
	var written int64
	defer discard(dir)
	stored := unsynced{store.Dir(dir)}
	for hour := range 24 {
		options := generate.Options{Records: hourly, Seed: uint64(hour) + 1, BatchRecords: 1000}
		if err := deliver(ctx, stored, options, hourly); err != nil {
			return err
		}
		done, err := compactAll(ctx, stored)
		if err != nil {
			return err
		}
		for _, step := range done.Steps {
			written += step.Rows
		}
	}
	listing, err := listAll(ctx, stored)
	if err != nil {
		return err
	}
	files := listing.Files()
	most := files[len(files)-1].Generation // Each rewrite of a row raises it.
	s.row(fmt.Sprintf("24 hours of %d rows, each then compacted", hourly),
		fmt.Sprintf("a row is rewritten up to %d times (at most 5: %s), %.2f on average", most, verdict(most <= 5),
			float64(written)/float64(24*hourly)))
	return checkRows(ctx, dir, 24*hourly)
}

// quietYear counts the requests of a whole run of the maintainer to its buckets.
func quietYear(ctx context.Context, s *session) error {
	const days, retention = 365, 36_500
	dir := filepath.Join(s.dir, "archive")
	defer discard(dir)
	counted := storetest.NewDistant(unsynced{store.Dir(dir)}, storetest.Always(0))
	failures := storetest.NewDistant(store.Dir(filepath.Join(dir, "failures")), storetest.Always(0))
	// Batches of falling size leave each day in three files, as hourly merges do.
	rows := 0
	for seed, perDay := range []int{16, 4, 1} {
		options := generate.Options{Records: days * perDay, Seed: uint64(seed), Span: days * 24 * time.Hour}
		if err := deliver(ctx, counted, options, options.Records); err != nil {
			return err
		}
		if _, err := compactAll(ctx, counted); err != nil {
			return err
		}
		rows += options.Records
	}
	_, err := archive.UpdateManifest(ctx, counted, func(m *archive.Manifest) error {
		m.Settings.RetentionDays = fmt.Sprint(retention)
		return nil
	})
	if err != nil {
		return err
	}
	maintainer := &maintain.Maintainer{
		Archive: counted, Failures: failures, RetentionDays: retention,
		CheckStream: func(context.Context) (string, error) { return "", nil },
	}
	for range 2 { // The first sets the archive's first day.
		counted.Requests()
		failures.Requests()
		if _, err := maintainer.Run(ctx); err != nil {
			return err
		}
	}
	listing, err := listAll(ctx, store.Dir(dir))
	if err != nil {
		return err
	}
	requests := counted.Requests() + failures.Requests()
	s.row(fmt.Sprintf("%d days in %d files, nothing new", len(listing.Days), len(listing.Files())),
		fmt.Sprintf("%d requests to S3 in a run of the maintainer (under 50: %s)", requests, verdict(requests < 50)))
	return checkRows(ctx, dir, rows)
}
