// Package generate makes realistic DynamoDB Streams events, as Lambda delivers
// them, for the demo, the tests and the benchmark.
//
// The same options always give the same bytes. Every profile has the string key
// SessionID and the TTL attribute ExpiresAt. Ids and attachments are random and
// prose has a natural spread of words, so the data compresses as real data does.
package generate

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"
)

// Profiles names the kinds of item: small and flat (some 300 B), nested (some
// 2 KB), and text with an attachment (50 to 350 KB).
var Profiles = []string{"sessions", "orders", "large"}

// Lambda's limits on one batch.
const (
	maxBatchRecords = 10_000
	maxBatchBytes   = 6_000_000
)

// Options says what to generate. Only Records is needed.
type Options struct {
	Profile string // One of Profiles; the first by default.
	Records int
	Seed    uint64

	// The records' times rise evenly from Start over Span: by default, through
	// the day 2026-12-01.
	Start time.Time
	Span  time.Duration

	// An event holds at most BatchRecords records, Lambda's limit by default, and never more bytes than Lambda's.
	BatchRecords int
}

// Events yields Lambda events as compact JSON, without a line break. Each is
// valid only until the next. The sequence can be ranged over more than once.
func Events(o Options) (iter.Seq[[]byte], error) {
	o.Profile = cmp.Or(o.Profile, Profiles[0])
	o.Span = cmp.Or(o.Span, 24*time.Hour)
	o.BatchRecords = cmp.Or(o.BatchRecords, maxBatchRecords)
	if o.Start.IsZero() {
		o.Start = time.Date(2026, time.December, 1, 0, 0, 0, 0, time.UTC)
	}
	switch {
	case !slices.Contains(Profiles, o.Profile):
		return nil, fmt.Errorf("unknown profile %q: choose one of %s", o.Profile, strings.Join(Profiles, ", "))
	case o.Records < 0:
		return nil, errors.New("the number of records cannot be negative")
	case o.Span < 0 || o.BatchRecords < 0:
		return nil, errors.New("the time span and the batch limits cannot be negative")
	}
	return o.events, nil
}

func (o Options) events(yield func([]byte) bool) {
	const opening, closing = `{"Records":[`, `]}`
	records := newRecorder(o)
	event := []byte(opening)
	count := 0
	for i := range o.Records {
		at := o.Start.Add(o.Span / time.Duration(o.Records) * time.Duration(i))
		record := records.next(at.Unix())
		if count == o.BatchRecords || count > 0 && len(event)+len(",")+len(record)+len(closing) > maxBatchBytes {
			if !yield(append(event, closing...)) {
				return
			}
			event = event[:len(opening)]
			count = 0
		}
		if count > 0 {
			event = append(event, ',')
		}
		event = append(event, record...)
		count++
	}
	if count > 0 {
		yield(append(event, closing...))
	}
}
