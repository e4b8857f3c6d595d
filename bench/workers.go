//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream/generate"
	"ttlarchive/internal/verify"
)

const workerPeakTarget = 512 * megabyte

func verifyTask(context.Context, *archive.Archive) (stepfn.Task, error) {
	return stepfn.Task{Verify: new(verify.Options)}, nil
}

func compactTask(options compact.Options) taskMaker {
	return func(_ context.Context, a *archive.Archive) (stepfn.Task, error) {
		return stepfn.CompactTask(a, options), nil
	}
}

var rewriteTask = compactTask(compact.Options{Rewrite: true, AllowLoss: true})

var generatedKey = regexp.MustCompile(`"` + partitionKey + `":\{"S":"([^"]+)"`)

// compactedDays stores one merged file for each of some days of one month, and returns a key of each.
func compactedDays(ctx context.Context, dir string, days, rowsPerDay int) (keys []string, _ error) {
	stored := unsynced{store.Dir(dir)}
	for day := range days {
		options := generate.Options{
			Records: rowsPerDay, Seed: uint64(day) + 1, Start: time.Date(2026, 12, 1+day, 0, 0, 0, 0, time.UTC),
		}
		if err := deliver(ctx, stored, options, rowsPerDay); err != nil {
			return nil, err
		}
		events, err := generate.Events(options)
		if err != nil {
			return nil, err
		}
		for event := range events {
			keys = append(keys, string(generatedKey.FindSubmatch(event)[1]))
			break
		}
	}
	if _, err := archive.UpdateManifest(ctx, stored, func(*archive.Manifest) error { return nil }); err != nil {
		return nil, err
	}
	_, err := compactAll(ctx, stored)
	return keys, err
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.1f s", d.Seconds()) }

// workersSuite has small units, so that waiting shows, and puts all in one month, so that collisions do.
func workersSuite(ctx context.Context, s *session) error {
	const days = 31
	program, err := s.build(ctx, "worker")
	if err != nil {
		return err
	}
	dir := filepath.Join(s.dir, "archive")
	defer discard(dir)
	keys, err := compactedDays(ctx, dir, days, 1+s.scaled(2000))
	if err != nil {
		return err
	}
	s.row("workers", "units", "time", "time in units", "their CPU", "requests a unit", "ledger writes", "collided")
	for _, workers := range []int{1, 2, 4, 8} {
		bucket, err := newMeteredBucket(ctx, store.Dir(dir))
		if err != nil {
			return err
		}
		start := time.Now()
		result, rounds, err := fleet{program, workers, bucket}.run(ctx, eraseTask(keys...))
		wall := time.Since(start)
		bucket.server.Close()
		if err != nil {
			return err
		}
		if err := checkErased(result, days); err != nil {
			return err
		}
		var all round
		for _, r := range rounds {
			all.units += r.units
			all.wall += r.wall
			all.cpu += r.cpu
			all.traffic.add(r.traffic)
		}
		t := all.traffic
		s.row(strconv.Itoa(workers), strconv.Itoa(all.units), seconds(wall), seconds(all.wall), seconds(all.cpu),
			fmt.Sprintf("%.1f", float64(t.gets+t.puts+t.deletes)/float64(all.units)),
			strconv.Itoa(t.ledgerWrites), strconv.Itoa(t.collisions))
	}
	return nil
}

// checkErased wants one row gone from each of some files, and the versions that held them too.
func checkErased(result stepfn.Outcome, files int) error {
	r := result.Erase
	if r.Rows != int64(files) || r.Files != files || r.Versions != files || len(r.Problems) > 0 {
		return fmt.Errorf("erasing a row from each of %d files gave %+v", files, *r)
	}
	return nil
}

// unitSuite measures each kind of unit on one full file, in a new process.
func unitSuite(ctx context.Context, s *session) error {
	program, err := s.build(ctx, "worker")
	if err != nil {
		return err
	}
	dir := filepath.Join(s.dir, "archive")
	defer discard(dir)
	rows := 1 + s.scaled(1_850_000)
	keys, err := compactedDays(ctx, dir, 1, rows)
	if err != nil {
		return err
	}
	bucket, err := newMeteredBucket(ctx, store.Dir(dir))
	if err != nil {
		return err
	}
	defer bucket.server.Close()
	f := fleet{program, 1, bucket}
	_, rewriting, rewriteErr := f.run(ctx, rewriteTask) // first, as it makes one file of the day
	if err := bucket.dropVersions(ctx); err != nil {
		return err
	}
	erased, erasing, eraseErr := f.run(ctx, eraseTask(keys...))
	verified, verifying, verifyErr := f.run(ctx, verifyTask)
	if err := errors.Join(eraseErr, rewriteErr, verifyErr); err != nil {
		return err
	}
	if r := verified.Verify; r.Rows != int64(rows-1) || len(r.Problems) > 0 {
		return fmt.Errorf("%d rows less one gave %+v", rows, *r)
	}
	s.row("unit", "units", "input", "time", "CPU", "GET", "PUT or LIST", "DELETE", "peak memory")
	for _, rounds := range [][]round{rewriting, erasing, verifying} {
		for _, r := range rounds {
			s.row(string(r.kind), strconv.Itoa(r.units), megabytes(r.bytes), seconds(r.wall), seconds(r.cpu),
				strconv.Itoa(r.traffic.gets), strconv.Itoa(r.traffic.puts), strconv.Itoa(r.traffic.deletes),
				atMost(r.peakBytes, workerPeakTarget))
		}
	}
	return checkErased(erased, 1)
}
