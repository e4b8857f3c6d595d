package ingest_test

import (
	"runtime"
	"testing"

	"ttlarchive/internal/ingest"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/stream/generate"
)

// liveBytes collects twice, since a pool outlasts one collection.
func liveBytes() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// A function's process lives for thousands of batches, in 128 MB.
func TestBatchesLeaveNothingInMemory(t *testing.T) {
	s, err := settings.Parse(settings.Text{PartitionKey: "SessionID", Columns: "UserID:string"})
	if err != nil {
		t.Fatal(err)
	}
	in := ingest.New(discard{}, s, ingest.Options{})
	archive := func(records int, seed uint64) {
		events, err := generate.Events(generate.Options{Records: records, BatchRecords: 500, Seed: seed})
		if err != nil {
			t.Fatal(err)
		}
		for event := range events {
			if summary, err := in.Batch(t.Context(), event); err != nil || summary.Archived == 0 {
				t.Fatalf("%+v, %v", summary, err)
			}
		}
	}
	archive(5000, 1)
	warm := liveBytes()
	const records, bytesEach = 50_000, 4
	archive(records, 2)
	if grown := liveBytes() - warm; grown > records*bytesEach {
		t.Errorf("%d more records left %d more bytes in memory", records, grown)
	}
	runtime.KeepAlive(in)
}
