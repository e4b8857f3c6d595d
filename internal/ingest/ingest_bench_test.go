package ingest_test

import (
	"context"
	"testing"

	"ttlarchive/internal/ingest"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream/generate"
)

// discard is a store that forgets what it is given.
type discard struct{ store.Store }

func (discard) Create(context.Context, string, store.Body) error { return nil }

// BenchmarkBatch is for profiling; the figures in the docs come from make bench.
func BenchmarkBatch(b *testing.B) {
	for _, profile := range generate.Profiles {
		b.Run(profile, func(b *testing.B) {
			events, err := generate.Events(generate.Options{Profile: profile, Records: 10_000})
			if err != nil {
				b.Fatal(err)
			}
			var batch []byte
			for batch = range events {
				break
			}
			s, err := settings.Parse(settings.Text{PartitionKey: "SessionID"})
			if err != nil {
				b.Fatal(err)
			}
			in := ingest.New(discard{}, s, ingest.Options{})
			b.SetBytes(int64(len(batch)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := in.Batch(b.Context(), batch); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
