package replay_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/item/itemtest"
	"ttlarchive/internal/load"
	"ttlarchive/internal/load/replay"
	"ttlarchive/internal/load/replay/replaytest"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ingester(t *testing.T, to store.Store, text settings.Text) *ingest.Ingester {
	t.Helper()
	s, err := settings.Parse(text)
	must(t, err)
	return ingest.New(to, s, ingest.Options{})
}

func newReplayer(t *testing.T, into store.Store, streams replay.Streams) *replay.Replayer {
	t.Helper()
	options := replay.Options{Streams: func() (replay.Streams, error) { return streams, nil }}
	r, err := replay.New(t.Context(), archivetest.Open(t, into), options)
	must(t, err)
	return r
}

// replayer reads the shard through the real SDK and a server on loopback.
func replayer(t *testing.T, into store.Store, shard *replaytest.Shard) *replay.Replayer {
	server := httptest.NewServer(shard)
	t.Cleanup(server.Close)
	return newReplayer(t, into, shard.Client(server.URL))
}

func expiries(n int) (records []replaytest.Record) {
	for i := range n {
		records = append(records, replaytest.Expired(i))
	}
	return records
}

func holding(t *testing.T, objects ...[]byte) store.Store {
	s := new(storetest.Memory)
	for i, content := range objects {
		must(t, s.Create(t.Context(), fmt.Sprint("aws/lambda/", i), bytes.NewReader(content)))
	}
	return s
}

func objects(t *testing.T, in store.Store, prefix string) []store.Object {
	t.Helper()
	listed, err := store.Collect(in.List(t.Context(), prefix))
	must(t, err)
	return listed
}

// rows returns every column of every row that a reader is shown.
func rows(t *testing.T, in store.Store) (lines []string) {
	t.Helper()
	query := new(archive.Query)
	must(t, archivetest.Open(t, in).Find(t.Context(), query, func(row *format.Row) error {
		lines = append(lines, string(row.AppendJSON(nil, nil)))
		return nil
	}))
	return lines
}

// wantRows compares an archive with one that got the event straight from Lambda.
func wantRows(t *testing.T, in store.Store, text settings.Text, event []byte) {
	t.Helper()
	direct := new(storetest.Memory)
	_, err := ingester(t, direct, text).Batch(t.Context(), event)
	must(t, err)
	if got, want := rows(t, in), rows(t, direct); !slices.Equal(got, want) || len(want) == 0 {
		t.Errorf("the archive shows\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestEveryPayloadIsRecoveredFromEveryShard(t *testing.T) {
	records := expiries(8)
	records[3].Kind, records[4].Kind = replaytest.Insert, replaytest.ApplicationDelete
	for name, shard := range map[string]replaytest.Shard{
		"one page":                 {Records: records},
		"empty pages":              {Records: records, PageSize: 2, EmptyPages: 7},
		"closed at the batch":      {Records: records[:7], PageSize: 3, Closed: true},
		"trimmed before the batch": {Records: records, Trimmed: 1},
	} {
		for _, payload := range replaytest.Payloads {
			t.Run(name+"/"+string(payload), func(t *testing.T) {
				stored, failures := holding(t), holding(t, replaytest.Failure(payload, records[1:7]...))
				r := replayer(t, stored, &shard)
				if payload.Whole() {
					r.Streams = func() (replay.Streams, error) {
						return nil,
							errors.New("a whole payload needs no stream")
					}
				}
				for range 2 {
					must(t, r.Failures(t.Context(), failures))
					report := r.Report()
					if report.Recovered != 1 || len(report.Stuck) != 0 || objects(t, failures, "") != nil {
						t.Errorf("got %v %v, want the object recovered once, and gone", report, report.Stuck)
					}
					wantRows(t, stored, settings.Text{}, replaytest.Event(records[1:7]...))
				}
			})
		}
	}
}

func TestWhatCannotBeRecoveredStaysAndIsNamed(t *testing.T) {
	records := expiries(6)
	notice := replaytest.Failure(replaytest.Absent, records[:5]...)
	whole := replaytest.Failure(replaytest.AsObject, records...)
	for name, test := range map[string]struct {
		object []byte
		shard  replaytest.Shard
		rows   int
		cause  string
	}{
		"start trimmed": {notice, replaytest.Shard{Records: records, Trimmed: 2}, 3, "has dropped"},
		"start silently trimmed": {notice, replaytest.Shard{Records: records, Trimmed: 2, SkipsAhead: true}, 3,
			"has dropped"},
		"all silently trimmed": {notice, replaytest.Shard{Records: records, Trimmed: 5, SkipsAhead: true}, 0,
			"has dropped"},
		"all trimmed": {notice, replaytest.Shard{Records: records, Trimmed: 6, Closed: true}, 0,
			"has dropped"},
		"stream gone":    {notice, replaytest.Shard{Refusal: "ResourceNotFoundException"}, 0, "has dropped"},
		"denied":         {notice, replaytest.Shard{Refusal: "AccessDeniedException"}, 0, "AccessDenied"},
		"closed early":   {notice, replaytest.Shard{Records: records[:2], Closed: true}, 2, "end before"},
		"open and quiet": {notice, replaytest.Shard{Records: records[:2]}, 2, "end before"},
		"from Kafka": {bytes.ReplaceAll(notice, []byte(":dynamodb:"), []byte(":kafka:")),
			replaytest.Shard{}, 0, "no range"},
		"cut off":       {whole[:len(whole)-20], replaytest.Shard{}, 5, "cut off"},
		"a plain event": {replaytest.Event(records...), replaytest.Shard{}, 6, "not for replay"},
		"empty":         {nil, replaytest.Shard{}, 0, "not for replay"},
	} {
		t.Run(name, func(t *testing.T) {
			stored, failures := holding(t), holding(t, test.object)
			r := replayer(t, stored, &test.shard)
			must(t, r.Failures(t.Context(), failures))
			report := r.Report()
			if report.Recovered != 0 || !strings.Contains(fmt.Sprint(report.Stuck), test.cause) ||
				len(objects(t, failures, "")) != 1 {
				t.Errorf("got %v %v, want the object kept because of %q", report, report.Stuck, test.cause)
			}
			if got := len(rows(t, stored)); got != test.rows {
				t.Errorf("%d rows were saved, want %d", got, test.rows)
			}
		})
	}
}

func TestUnreadableObjectDoesNotHoldUpTheOthers(t *testing.T) {
	var contents [][]byte
	for _, record := range expiries(9) {
		contents = append(contents, replaytest.Failure(replaytest.AsString, record))
	}
	failures := storetest.Hooked{Store: holding(t, contents...), Before: func(op storetest.Op, key string) error {
		if op == storetest.Get && key == "aws/lambda/0" {
			return storetest.ErrStaged
		}
		return nil
	}}
	r := replayer(t, holding(t), new(replaytest.Shard))
	err, report := r.Failures(t.Context(), failures), r.Report()
	if err != nil || report.Recovered != 8 || len(report.Stuck) != 1 {
		t.Errorf("got %v and %v, want 8 recovered and 1 stuck", err, report)
	}
}

func TestRunningOutOfTimeIsNoFaultOfTheObject(t *testing.T) {
	shard := &replaytest.Shard{
		Records:    expiries(2),
		PageSize:   1,
		EmptyPages: 250,
	} // more pages than may be read at once
	failures := holding(t, replaytest.Failure(replaytest.Absent, shard.Records...))
	r := replayer(t, holding(t), shard)
	r.Streams = func() (replay.Streams, error) { return &watchedStreams{Streams: shard.Client("")}, nil }
	ctx, cancel := context.WithTimeout(t.Context(), 700*time.Millisecond)
	defer cancel()
	err := r.Failures(ctx, failures)
	if err == nil || len(r.Report().Stuck) != 0 || len(objects(t, failures, "")) != 1 {
		t.Errorf("got %v and %v, want the deadline's error, and the object kept but not stuck", err, r.Report().Stuck)
	}
}

func TestRowFromTheStreamEqualsRowFromLambda(t *testing.T) {
	text, err := os.ReadFile("../../../events/all-types.json")
	must(t, err)
	var sample struct {
		Records []struct {
			DynamoDB struct{ Keys, OldImage json.RawMessage }
		}
	}
	must(t, json.Unmarshal(text, &sample))
	records, random := expiries(100), rand.New(rand.NewPCG(1, 1))
	for i := range records {
		records[i].Image = itemtest.Random(random)
	}
	records[0].Keys, records[0].Image = string(sample.Records[0].DynamoDB.Keys),
		string(sample.Records[0].DynamoDB.OldImage)
	records[1].Image = `{"html":{"S":"<a>&\u2028"},"empty":{"BS":[""]}}`

	stored, direct := holding(t), holding(t)
	r := replayer(t, stored, &replaytest.Shard{Records: records})
	must(t, r.Failures(t.Context(), holding(t, replaytest.Failure(replaytest.Absent, records...))))
	_, err = ingester(t, direct, settings.Text{}).Batch(t.Context(), replaytest.Event(records...))
	must(t, err)
	// The SDK keeps attributes in maps, so their order is the one thing that may differ.
	ordered := func(lines []string) []string {
		for i, line := range lines {
			decoder := json.NewDecoder(strings.NewReader(line))
			decoder.UseNumber()
			var row any
			must(t, decoder.Decode(&row))
			sorted, err := json.Marshal(row)
			must(t, err)
			lines[i] = string(sorted)
		}
		return lines
	}
	got, want := ordered(rows(t, stored)), ordered(rows(t, direct))
	if len(got) != len(records) || len(want) != len(records) {
		t.Fatalf("got %d rows from the stream and %d from Lambda, want %d", len(got), len(want), len(records))
	}
	for i := range want {
		if got[i] != want[i] {
			t.Errorf("from the stream: %s\nfrom Lambda: %s", got[i], want[i])
		}
	}
}

// backlog is an archive with records in quarantine, of which the settings of
// today can archive all but one, and failure objects of every form.
type backlog struct {
	stored, failures store.Store
	shard            *replaytest.Shard
}

func newBacklog(t *testing.T) backlog {
	records := expiries(14)
	for i := range records {
		records[i].Day = i % 2
	}
	records[0].Keys, records[13].Keys = `{"id":{"BOOL":true}}`, `{"id":{"BOOL":false}}`
	var contents [][]byte
	for i, payload := range replaytest.Payloads {
		contents = append(contents, replaytest.Failure(payload, records[4+2*i:6+2*i]...))
	}
	b := backlog{holding(t), holding(t, contents...), &replaytest.Shard{Records: records}}
	_, err := ingester(t, b.stored, settings.Text{PartitionKey: "wrong"}).Batch(t.Context(),
		replaytest.Event(records[:4]...))
	must(t, err)
	return b
}

func (b backlog) replay(ctx context.Context, stored, failures store.Store) error {
	a, err := archive.Open(ctx, stored)
	if err != nil {
		return err
	}
	streams := func() (replay.Streams, error) { return b.shard.Client(""), nil }
	r, err := replay.New(ctx, a, replay.Options{Streams: streams})
	if err != nil {
		return err
	}
	err = r.All(ctx, failures)
	for _, problem := range r.Report().Stuck {
		err = errors.Join(err, problem)
	}
	return err
}

func (b backlog) wantCleared(t *testing.T) {
	t.Helper()
	wantRows(t, b.stored, settings.Text{}, replaytest.Event(b.shard.Records...))
	kept := 0
	for _, object := range objects(t, b.stored, format.QuarantinePrefix) {
		content, _, err := b.stored.Get(t.Context(), object.Key)
		must(t, err)
		_, entries, err := format.ReadQuarantine(object.Key, content)
		must(t, err)
		kept += len(entries)
	}
	if left := objects(t, b.failures, ""); kept != 2 || left != nil {
		t.Errorf("quarantine holds %d records and the failure bucket %v, want the 2 bad ones and nothing", kept, left)
	}
}

func TestFaultSweepThroughReplay(t *testing.T) {
	storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
		b := newBacklog(t)
		if err := b.replay(t.Context(), fault.Wrap(b.stored), fault.Wrap(b.failures)); (err != nil) != fault.Struck() {
			t.Errorf("got %v, though struck is %v", err, fault.Struck())
		}
		must(t, b.replay(t.Context(), b.stored, b.failures))
		b.wantCleared(t)
	})
}

func TestFaultSweepThroughIngest(t *testing.T) {
	storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
		b := backlog{holding(t), holding(t), newBacklog(t).shard}
		run := func(to store.Store) error {
			a, err := archive.Open(t.Context(), to)
			if err != nil {
				return err
			}
			intake, err := load.NewIntake(t.Context(), a, nil)
			if err == nil {
				_, err = intake.Ingester().Batch(t.Context(), replaytest.Event(b.shard.Records...))
			}
			return err
		}
		if err := run(fault.Wrap(b.stored)); (err != nil) != fault.Struck() {
			t.Errorf("got %v, though struck is %v", err, fault.Struck())
		} else if err != nil {
			must(t, run(b.stored))
		}
		b.wantCleared(t)
	})
}

func TestTwoReplaysAtOnce(t *testing.T) {
	for range 20 {
		b := newBacklog(t)
		var both sync.WaitGroup
		for range 2 {
			both.Go(func() {
				if err := b.replay(t.Context(), b.stored, b.failures); err != nil {
					t.Error(err)
				}
			})
		}
		both.Wait()
		b.wantCleared(t)
	}
}

func TestQuarantineKeepsExclusionsAndDerivedIDs(t *testing.T) {
	stored := holding(t)
	event := bytes.ReplaceAll(replaytest.Event(expiries(2)...), []byte(`"eventID"`), []byte(`"unknown"`))
	wrong := ingester(t, stored, settings.Text{PartitionKey: "wrong", ExcludeAttributes: "token"})
	_, err := wrong.Batch(t.Context(), event)
	must(t, err)
	archivetest.StoreSettings(t, stored, settings.Text{PartitionKey: "wrong", ExcludeAttributes: "token"})
	before := objects(t, stored, "")

	r := newReplayer(t, stored, nil)
	must(t, r.Quarantine(t.Context()))
	report := r.Report()
	if report.StillQuarantined != 2 || report.Quarantined != 0 || !slices.Equal(objects(t, stored, ""), before) {
		t.Errorf("got %v, want both records left as they were", report)
	}

	archivetest.StoreSettings(t, stored, settings.Text{})
	r = newReplayer(t, stored, nil)
	must(t, r.Quarantine(t.Context()))
	wantRows(t, stored, settings.Text{ExcludeAttributes: "token"}, event)
	if left := objects(t, stored, format.QuarantinePrefix); left != nil {
		t.Errorf("quarantine still holds %v", left)
	}
}
