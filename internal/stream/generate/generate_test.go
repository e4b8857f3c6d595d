package generate_test

import (
	"bytes"
	"encoding/json"
	"regexp"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"ttlarchive/internal/stream/generate"
)

func payloads(t *testing.T, o generate.Options) (all [][]byte) {
	t.Helper()
	sequence, err := generate.Events(o)
	if err != nil {
		t.Fatal(err)
	}
	for event := range sequence {
		all = append(all, bytes.Clone(event))
	}
	return all
}

// records decodes with AWS's own types, which refuse what is not DynamoDB JSON.
func records(t *testing.T, payloads ...[]byte) (all []events.DynamoDBEventRecord) {
	t.Helper()
	for _, payload := range payloads {
		var event events.DynamoDBEvent
		if err := json.Unmarshal(payload, &event); err != nil || bytes.ContainsRune(payload, '\n') {
			t.Fatalf("not an event on one line: %v", err)
		}
		all = append(all, event.Records...)
	}
	return all
}

func TestProfilesAreTTLRemovalsOfTheStatedSize(t *testing.T) {
	sizes := map[string]struct{ records, least, most, meanFrom, meanTo int64 }{
		"sessions": {2000, 150, 450, 270, 340},
		"orders":   {300, 700, 4000, 1800, 2300},
		"large":    {12, 50_000, 350_000, 100_000, 300_000},
	}
	eventID := regexp.MustCompile(`^[0-9a-f]{32}$`)
	sequenceNumber := regexp.MustCompile(`^[1-9]\d{25}$`)
	start := time.Date(2026, time.December, 1, 0, 0, 0, 0, time.UTC)
	for _, profile := range generate.Profiles {
		t.Run(profile, func(t *testing.T) {
			want := sizes[profile]
			all := records(t, payloads(t, generate.Options{Profile: profile, Records: int(want.records)})...)
			if len(all) != int(want.records) {
				t.Fatalf("got %d records, want %d", len(all), want.records)
			}
			var total int64
			var previous string
			for i, r := range all {
				change := r.Change
				item := r.Change.OldImage
				expiresAt, _ := item["ExpiresAt"].Int64()
				lag := change.ApproximateCreationDateTime.Sub(time.Unix(expiresAt, 0))
				due := start.Add(24 * time.Hour / time.Duration(len(all)) * time.Duration(i)).Truncate(time.Second)
				for claim, holds := range map[string]bool{
					"is a TTL removal": r.EventName == "REMOVE" &&
						*r.UserIdentity == events.DynamoDBUserIdentity{
							Type:        "Service",
							PrincipalID: "dynamodb.amazonaws.com",
						},
					"names no table":  r.EventSourceArn == "",
					"has an event id": eventID.MatchString(r.EventID),
					"is in sequence": sequenceNumber.MatchString(change.SequenceNumber) &&
						change.SequenceNumber > previous,
					"is on time":  change.ApproximateCreationDateTime.Equal(due),
					"has expired": lag >= time.Minute && lag <= 48*time.Hour,
					"has its key": len(change.Keys) == 1 &&
						change.Keys["SessionID"].String() == item["SessionID"].String(),
					"has its size":  change.SizeBytes >= want.least && change.SizeBytes <= want.most,
					"has its shape": profile != "sessions" || len(item) >= 5 && len(item) <= 8,
					"has a total":   profile != "orders" || item["order"].Map()["total"].Number() != "",
				} {
					if !holds {
						t.Fatalf("untrue that record %d %s (%d bytes)", i, claim, change.SizeBytes)
					}
				}
				total += change.SizeBytes
				previous = change.SequenceNumber
			}
			if mean := total / want.records; mean < want.meanFrom || mean > want.meanTo {
				t.Errorf("mean size is %d, want %d to %d", mean, want.meanFrom, want.meanTo)
			}
		})
	}
}

func TestOptionsAloneDetermineTheOutput(t *testing.T) {
	seen := map[string]bool{}
	for _, profile := range generate.Profiles {
		for seed := range uint64(2) {
			o := generate.Options{Profile: profile, Records: 5, Seed: seed}
			first := payloads(t, o)
			if !bytes.Equal(bytes.Join(first, nil), bytes.Join(payloads(t, o), nil)) {
				t.Errorf("%+v gave different bytes the second time", o)
			}
			for _, r := range records(t, first...) {
				seen[r.EventID] = true
				seen[r.Change.Keys["SessionID"].String()] = true
			}
		}
	}
	if want := len(generate.Profiles) * 2 * 5 * 2; len(seen) != want {
		t.Errorf("got %d different keys and ids, want %d", len(seen), want)
	}
}

func TestBatchLimits(t *testing.T) {
	for _, c := range []struct {
		options          generate.Options
		events, maxBytes int
	}{
		{generate.Options{}, 0, 0},
		{generate.Options{Records: 10_000}, 2, 6_000_000},
		{generate.Options{Records: 25, BatchRecords: 10}, 3, 20_000},
	} {
		all := payloads(t, c.options)
		count := 0
		for _, payload := range all {
			count += bytes.Count(payload, []byte(`"eventID"`))
			if len(payload) > c.maxBytes || !json.Valid(payload) {
				t.Errorf("%+v gave a bad event of %d bytes", c.options, len(payload))
			}
		}
		if len(all) != c.events || count != c.options.Records {
			t.Errorf("%+v gave %d records in %d events, want %d events", c.options, count, len(all), c.events)
		}
	}
}

func TestBadOptions(t *testing.T) {
	for _, o := range []generate.Options{
		{Profile: "tiny"},
		{Records: -1},
		{Span: -1},
		{BatchRecords: -1},
	} {
		if _, err := generate.Events(o); err == nil {
			t.Errorf("%+v was accepted", o)
		}
	}
}

func BenchmarkSessions(b *testing.B) {
	sequence, err := generate.Events(generate.Options{Records: b.N})
	if err != nil {
		b.Fatal(err)
	}
	total := 0
	for event := range sequence {
		total += len(event)
	}
	b.SetBytes(int64(total / b.N))
}
