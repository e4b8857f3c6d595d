//go:build unix

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"ttlarchive/internal/store"
	"ttlarchive/internal/stream/generate"
)

const ingestPeakTarget = 256 * megabyte

func ingestSuite(ctx context.Context, s *session) error {
	command, err := s.build(ctx, "ttlarchive")
	if err != nil {
		return err
	}
	s.row("file", "records", "cores", "time", "CPU", "time for each GB", "output", "peak memory")
	for _, size := range []int{500 * megabyte, 1000 * megabyte, 2000 * megabyte} {
		if err := ingestFile(ctx, s, command, int64(s.scaled(size))); err != nil {
			return err
		}
	}
	return nil
}

func ingestFile(ctx context.Context, s *session, command string, atLeast int64) error {
	input := filepath.Join(s.dir, "events.jsonl")
	archive := filepath.Join(s.dir, "archive")
	defer discard(input, archive)
	size, records, err := writeEvents(input, atLeast)
	if err != nil {
		return err
	}
	// A shared machine only ever adds time, so the two take turns and keep their best time.
	var best [2]outcome // on one core, and on two
	var peaks [2]int64
	var written output
	var firstFiles []store.Object
	for turn := range 3 * len(best) {
		i := turn % len(best)
		discard(archive)
		process, err := median(ctx, 1, "", nil, "taskset", "-c", fmt.Sprintf("0-%d", i), command, "ingest", input,
			"--archive", archive)
		if err != nil {
			return err
		}
		written, err = archived(ctx, store.Dir(archive))
		files, listErr := store.Collect(store.Dir(archive).List(ctx, "data/"))
		if err := cmp.Or(err, listErr, written.check(records)); err != nil {
			return err
		}
		if turn == 0 {
			firstFiles = files
		} else if !slices.Equal(files, firstFiles) { // names are hashes
			return errors.New("two runs wrote different files")
		}
		peaks[i] = max(peaks[i], process.PeakBytes)
		if turn == i || process.Wall < best[i].Wall {
			best[i] = process
		}
	}
	seconds := func(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }
	for i, process := range best {
		elapsed := seconds(process.Wall)
		if faster := best[0].Wall.Seconds() / process.Wall.Seconds(); i > 0 {
			elapsed += fmt.Sprintf(", %.2f times faster (at least 1.6: %s)", faster, verdict(faster >= 1.6))
		}
		perGigabyte := time.Duration(float64(process.Wall) * 1000 * megabyte / float64(size))
		s.row(megabytes(size), fmt.Sprint(records), fmt.Sprint(i+1), elapsed, seconds(process.CPU),
			seconds(perGigabyte), megabytes(written.Bytes), atMost(peaks[i], ingestPeakTarget))
	}
	return nil
}

// writeEvents writes whole events, one a line, until the file is large enough.
func writeEvents(path string, atLeast int64) (size, records int64, err error) {
	const smallerThanAnyRecord = 500
	events, err := generate.Events(generate.Options{Records: int(atLeast/smallerThanAnyRecord) + 1, Seed: 1})
	if err != nil {
		return 0, 0, err
	}
	file, err := os.Create(path)
	if err != nil {
		return 0, 0, err
	}
	for event := range events {
		size += int64(len(event)) + 1
		records += countRecords(event)
		_, err = fmt.Fprintf(file, "%s\n", event)
		if err != nil || size >= atLeast {
			break
		}
	}
	// Unsynced, the file would be written back while the command is timed.
	return size, records, errors.Join(err, file.Sync(), file.Close())
}

// archived totals the data files of an archive in a directory.
func archived(ctx context.Context, archive store.Store) (total output, err error) {
	for object, err := range archive.List(ctx, "data/") {
		if err != nil {
			return total, err
		}
		file, err := os.Open(archive.URL(object.Key))
		if err != nil {
			return total, err
		}
		if err := errors.Join(total.add(io.NewSectionReader(file, 0, object.Size)), file.Close()); err != nil {
			return total, err
		}
	}
	return total, nil
}
