//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/parquet-go/parquet-go"
)

// The attributes that every item has.
const partitionKey, ttlAttribute = "SessionID", "ExpiresAt"

// A source returns n different events, each as large as Lambda would deliver it.
type source func(ctx context.Context, s *session, n int) ([][]byte, error)

// workloads are the kinds of item.
var workloads = []struct {
	name    string
	batches source
}{
	{"tiny", invented(tinyItems)},
	{"sessions", generated("sessions", 20_000)},
	{"orders", generated("orders", 5000)},
	{"trees", invented(treeItems)},
	{"large", generated("large", 100)},
	{"text", invented(textItems)},
	{"blobs", invented(blobItems)},
}

// generated takes each batch from ttlarchive generate. The records must be more than fill one.
func generated(profile string, records int) source {
	return func(ctx context.Context, s *session, n int) (batches [][]byte, err error) {
		for seed := 1; seed <= n; seed++ {
			events, err := s.generate(ctx, records, seed, "--profile", profile)
			if err != nil {
				return nil, err
			}
			first, _, _ := bytes.Cut(events, []byte("\n"))
			batches = append(batches, first)
		}
		return batches, nil
	}
}

func (s *session) eventsPath() string  { return filepath.Join(s.dir, "events.jsonl") }
func (s *session) archivePath() string { return filepath.Join(s.dir, "archive") }

// verb returns the command line that works on the session's archive.
func (s *session) verb(args ...string) []string {
	return append([]string{s.ttlarchive, "--archive", s.archivePath()}, args...)
}

func (s *session) generate(ctx context.Context, records, seed int, flags ...string) ([]byte, error) {
	command := []string{s.ttlarchive, "generate", "--records", fmt.Sprint(records), "--seed", fmt.Sprint(seed)}
	return execute(ctx, nil, append(command, flags...)...)
}

func (s *session) ingest(ctx context.Context, archive string, events []byte) error {
	_, err := execute(ctx, events, s.ttlarchive, "ingest", "-", "--archive", archive)
	return err
}

// deliver adds generated records to an archive, and returns their events.
func (s *session) deliver(ctx context.Context, archive string, records, seed int, flags ...string) ([]byte, error) {
	events, err := s.generate(ctx, records, seed, flags...)
	if err != nil {
		return nil, err
	}
	return events, s.ingest(ctx, archive, events)
}

// countRecords counts the records of an event of the benchmark. All are TTL removals.
func countRecords(event []byte) int64 { return int64(bytes.Count(event, []byte(`"eventID":`))) }

// An output is a total over Parquet files, by their own footers.
type output struct{ Rows, Bytes int64 }

func (o *output) add(content []byte) error {
	size := int64(len(content))
	file, err := parquet.OpenFile(bytes.NewReader(content), size)
	if err != nil {
		return err
	}
	o.Rows += file.NumRows()
	o.Bytes += size
	return nil
}

func (o *output) check(records int64) error {
	if o.Rows != records {
		return fmt.Errorf("%d records gave %d rows", records, o.Rows)
	}
	return nil
}

// dataFiles returns the paths of the files under the folder data of dir.
func dataFiles(dir string) (paths []string, err error) {
	err = filepath.WalkDir(filepath.Join(dir, "data"), func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".parquet" {
			paths = append(paths, path)
		}
		return err
	})
	return paths, err
}

func totalOf(paths []string) (total output, err error) {
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return total, err
		}
		if err := total.add(content); err != nil {
			return total, fmt.Errorf("%s: %w", path, err)
		}
	}
	return total, nil
}

// archived totals the data files of dir.
func archived(dir string) (output, error) {
	paths, err := dataFiles(dir)
	if err != nil {
		return output{}, err
	}
	return totalOf(paths)
}
