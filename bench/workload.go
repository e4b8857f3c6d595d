//go:build unix

package main

import (
	"bytes"
	"fmt"

	"github.com/parquet-go/parquet-go"

	"ttlarchive/internal/store"
	"ttlarchive/internal/stream/generate"
)

// The attributes that every item has.
const partitionKey, ttlAttribute = "SessionID", "ExpiresAt"

// A workload is one kind of item.
type workload struct {
	name string
	// usualTarget is how many times less CPU than the usual Go the archiver must use.
	usualTarget float64
	// batches returns n different events, each as large as Lambda would deliver it.
	batches func(n int) ([][]byte, error)
}

var workloads = []workload{
	{"tiny", 6, invented(tinyItems)},
	{"sessions", 6, generated("sessions")},
	{"orders", 9, generated("orders")},
	{"trees", 9, invented(treeItems)},
	{"large", 3.3, generated("large")},
	{"text", 3.3, invented(textItems)},
	{"blobs", 3.3, invented(blobItems)},
}

// generated takes each batch from ttlarchive generate, with a seed of its own.
func generated(profile string) func(n int) ([][]byte, error) {
	return func(n int) (batches [][]byte, err error) {
		for seed := range uint64(n) {
			events, err := generate.Events(generate.Options{Profile: profile, Records: 100_000, Seed: seed + 1})
			if err != nil {
				return nil, err
			}
			for event := range events {
				batches = append(batches, event)
				break
			}
		}
		return batches, nil
	}
}

// countRecords counts the records of an event of the benchmark. All are TTL removals.
func countRecords(event []byte) int64 { return int64(bytes.Count(event, []byte(`"eventID":`))) }

// An output is a total over Parquet files, by their own footers.
type output struct{ Rows, Bytes int64 }

func (o *output) add(body store.Body) error {
	file, err := parquet.OpenFile(body, body.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return err
	}
	o.Rows += file.NumRows()
	o.Bytes += body.Size()
	return nil
}

func (o *output) check(records int64) error {
	if o.Rows != records {
		return fmt.Errorf("%d records gave %d rows", records, o.Rows)
	}
	return nil
}
