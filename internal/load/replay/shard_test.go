package replay_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodbstreams"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/load/replay"
	"ttlarchive/internal/load/replay/replaytest"
	"ttlarchive/internal/settings"
)

// watchedStreams notes when each page is asked for, and each iterator begun.
// It has no Pace method, so it is paced like the real service.
type watchedStreams struct {
	replay.Streams
	mu          sync.Mutex
	pages       []time.Time
	pagesBefore []int // for each iterator
}

func (w *watchedStreams) GetShardIterator(ctx context.Context, input *dynamodbstreams.GetShardIteratorInput,
	options ...func(*dynamodbstreams.Options),
) (*dynamodbstreams.GetShardIteratorOutput, error) {
	w.mu.Lock()
	w.pagesBefore = append(w.pagesBefore, len(w.pages))
	w.mu.Unlock()
	return w.Streams.GetShardIterator(ctx, input, options...)
}

func (w *watchedStreams) GetRecords(ctx context.Context, input *dynamodbstreams.GetRecordsInput,
	options ...func(*dynamodbstreams.Options),
) (*dynamodbstreams.GetRecordsOutput, error) {
	w.mu.Lock()
	w.pages = append(w.pages, time.Now())
	w.mu.Unlock()
	return w.Streams.GetRecords(ctx, input, options...)
}

func TestAShardHasOneReaderWhichIsPaced(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) { // The clock is simulated.
		shard := &replaytest.Shard{Records: expiries(40), PageSize: 1}
		var notices [][]byte
		for batch := range slices.Chunk(shard.Records, 10) {
			notices = append(notices, replaytest.Failure(replaytest.Absent, batch...))
		}
		stored := holding(t)
		streams := &watchedStreams{Streams: shard.Client("")}
		r := newReplayer(t, stored, streams)
		must(t, r.Failures(t.Context(), holding(t, notices...)))
		wantRows(t, stored, settings.Text{}, replaytest.Event(shard.Records...))

		if want := []int{0, 10, 20, 30}; !slices.Equal(streams.pagesBefore, want) {
			t.Errorf("the iterators began after %v pages, want %v", streams.pagesBefore, want)
		}
		if took := streams.pages[39].Sub(streams.pages[0]); took < 9*time.Second {
			t.Errorf("40 pages took %v, want at most 4 a second after the first 4", took)
		}
	})
}
