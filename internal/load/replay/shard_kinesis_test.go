package replay_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/load/replay"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

const kinesisHost = "127.0.0.1:0"

// kinesisShard answers the real SDK, in memory. A record's sequence number is its index.
type kinesisShard struct {
	data           []string
	expired        int  // how many records the retention period has dropped
	refusesExpired bool // rather than start at the oldest record
	closed         bool
	throttled      int // how many requests are refused before each that is answered
	refusal        string

	refused int
	pages   []time.Time
}

func (s *kinesisShard) Do(request *http.Request) (*http.Response, error) {
	var input struct{ StreamARN, ShardIterator, StartingSequenceNumber string }
	if err := json.NewDecoder(request.Body).Decode(&input); err != nil {
		return nil, err
	}
	start, _ := strconv.Atoi(input.StartingSequenceNumber + input.ShardIterator) // the oldest record has neither
	reply := map[string]any{}
	switch {
	case input.StreamARN != archivetest.KinesisARN || request.URL.Host != kinesisHost:
		reply["__type"] = "ResourceNotFoundException"
	case s.refusal != "":
		reply["__type"] = s.refusal
	case s.refused < s.throttled:
		s.refused++
		reply["__type"] = "ProvisionedThroughputExceededException"
	case input.StartingSequenceNumber != "" && start < s.expired && s.refusesExpired:
		reply["__type"] = "InvalidArgumentException"
	case input.ShardIterator == "":
		reply["ShardIterator"] = strconv.Itoa(max(start, s.expired))
	default:
		reply = s.page(start)
	}
	recorder := httptest.NewRecorder()
	if reply["__type"] != nil {
		recorder.WriteHeader(http.StatusBadRequest)
	} else {
		s.refused = 0
	}
	err := json.NewEncoder(recorder).Encode(reply)
	return recorder.Result(), err
}

// page has one record at most.
func (s *kinesisShard) page(at int) map[string]any {
	s.pages = append(s.pages, time.Now())
	reply := map[string]any{"Records": []any{}, "MillisBehindLatest": 0}
	if at < len(s.data) {
		reply["Records"] = []any{map[string]any{"SequenceNumber": strconv.Itoa(at), "Data": []byte(s.data[at])}}
		at++
	}
	if at < len(s.data) || !s.closed {
		reply["NextShardIterator"] = strconv.Itoa(at)
	}
	return reply
}

func kinesisReplayer(t *testing.T, into store.Store, shard *kinesisShard) *replay.Replayer {
	r := newReplayer(t, into, nil)
	r.Kinesis = func() (replay.Kinesis, error) {
		return kinesis.New(kinesis.Options{
			Region: "us-east-1", Credentials: aws.AnonymousCredentials{},
			BaseEndpoint: new("http://" + kinesisHost), HTTPClient: shard,
		}), nil
	}
	return r
}

func expiredFrom(table, key string) string {
	return archivetest.ForKinesis(table, archivetest.Expiry(quarantineDay, key, `"raw":{"B":"QVFJRA=="}`))
}

// sharedShard holds a batch of Orders from 1 to 7, and one of Carts from 2 to 6.
var sharedShard = []string{
	expiredFrom("Orders", "before"),
	expiredFrom("Orders", "a"),
	expiredFrom("Carts", "x"),
	expiredFrom("Orders", "b"),
	"\x00\xff not JSON",
	strings.Replace(expiredFrom("Orders", "updated"), "REMOVE", "MODIFY", 1),
	strings.Replace(expiredFrom("Carts", "damaged"), `"B"`, `"N"`, 1),
	expiredFrom("Orders", "c"),
	expiredFrom("Orders", "after"),
}

func TestAKinesisBatchIsRecovered(t *testing.T) {
	batch := []string{sharedShard[1], sharedShard[3], sharedShard[7]}
	whole := archivetest.KinesisFailure(1, 7, 3, batch...)
	notice := archivetest.KinesisFailure(1, 7, 3)
	denied := kinesisShard{refusal: "AccessDeniedException"}
	for name, test := range map[string]struct {
		object string
		shard  kinesisShard
	}{
		"whole":           {whole, denied},
		"with no filter":  {archivetest.KinesisFailure(1, 7, 7, sharedShard[1:8]...), denied},
		"short":           {archivetest.KinesisFailure(1, 7, 3, batch[0]), kinesisShard{data: sharedShard}},
		"short, and wide": {archivetest.KinesisFailure(2, 7, 3, batch[0]), kinesisShard{data: sharedShard}},
		"cut":             {whole[:len(whole)-90] + `"}`, kinesisShard{data: sharedShard}},
		"no payload":      {notice, kinesisShard{data: sharedShard, expired: 1}},
		"resharded":       {notice, kinesisShard{data: sharedShard[:8], closed: true}},
		"throttled":       {notice, kinesisShard{data: sharedShard, throttled: 6}},
	} {
		t.Run(name, func(t *testing.T) {
			archivetest.Simulate(t, func(t *testing.T) {
				stored := holding(t)
				archivetest.StoreTable(t, stored, "Orders")
				failures := holding(t, []byte(test.object))
				r := kinesisReplayer(t, stored, &test.shard)
				must(t, r.Failures(t.Context(), failures))
				if report := r.Report(); report.Recovered != 1 || objects(t, failures, "") != nil {
					t.Errorf("got %v %v, want the object recovered and gone", report, report.Stuck)
				}
				wantRows(t, stored, settings.Text{}, []byte(archivetest.KinesisEvent(batch...)))
				if quarantine := objects(t, stored, format.QuarantinePrefix); quarantine != nil {
					t.Errorf("the quarantine holds %v", quarantine)
				}
				if pages := test.shard.pages; len(pages) > 5 && pages[5].Sub(pages[0]) < 5*time.Second {
					t.Errorf("six pages took %v, want one a second", pages[5].Sub(pages[0]))
				}
			})
		})
	}
}

func TestAKinesisBatchThatIsNotStoredStays(t *testing.T) {
	notice := archivetest.KinesisFailure(1, 7, 3)
	const dropped = "as it does after its retention period"
	for name, test := range map[string]struct {
		object, table string
		shard         kinesisShard
		keys          []string
		cause         string
	}{
		"start expired": {notice, "Orders", kinesisShard{data: sharedShard, expired: 2}, []string{"b", "c"}, dropped},
		"start refused": {notice, "Orders", kinesisShard{data: sharedShard, expired: 2, refusesExpired: true},
			[]string{"b", "c"}, dropped},
		"all expired": {notice, "Orders", kinesisShard{data: sharedShard, expired: 9}, nil, dropped},
		"ends early":  {notice, "Orders", kinesisShard{data: sharedShard[:3]}, []string{"a"}, "end before"},
		"gone":        {notice, "Orders", kinesisShard{refusal: "ResourceNotFoundException"}, nil, "not found"},
		"throttled":   {notice, "Orders", kinesisShard{throttled: 99}, nil, "ProvisionedThroughputExceeded"},
		"no table":    {notice, "", kinesisShard{data: sharedShard}, nil, "names no table"},
		"another stack's payload": {archivetest.KinesisFailure(2, 6, 2, sharedShard[2], sharedShard[6]), "Orders",
			kinesisShard{data: sharedShard}, nil, "from another table"},
		"another stack's notice": {archivetest.KinesisFailure(2, 6, 2), "Orders",
			kinesisShard{data: sharedShard}, []string{"b"}, "may be another table's"},
	} {
		t.Run(name, func(t *testing.T) {
			archivetest.Simulate(t, func(t *testing.T) {
				stored := holding(t)
				archivetest.StoreTable(t, stored, test.table)
				failures := holding(t, []byte(test.object))
				r := kinesisReplayer(t, stored, &test.shard)
				must(t, r.Failures(t.Context(), failures))
				if stuck := fmt.Sprint(r.Report().Stuck); !strings.Contains(stuck, test.cause) ||
					strings.Contains(stuck, "24 hours") || len(objects(t, failures, "")) != 1 {
					t.Errorf("got %s, want the object kept because of %q", stuck, test.cause)
				}
				archivetest.ExpectShown(t, stored, test.keys)
			})
		})
	}
}

func TestAKinesisNoticeStaysUntilItsRowsAreStored(t *testing.T) {
	stored := holding(t)
	archivetest.StoreTable(t, stored, "Orders")
	full := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
		if op == storetest.Create && strings.HasPrefix(key, format.DataPrefix) {
			return storetest.ErrStaged
		}
		return nil
	}}
	failures := holding(t, []byte(archivetest.KinesisFailure(1, 1, 1)))
	err := kinesisReplayer(t, full, &kinesisShard{data: sharedShard}).Failures(t.Context(), failures)
	if left := archivetest.Keys(t, failures, ""); err == nil || len(left) != 1 {
		t.Errorf("got %v, and left %q", err, left)
	}
}

// A function may relay a stream's records through Kinesis. They have no tableName, and are not skipped for that.
func TestARelayedKinesisPayloadIsArchived(t *testing.T) {
	stored := holding(t)
	archivetest.StoreTable(t, stored, "Orders")
	failures := holding(t, []byte(archivetest.KinesisFailure(1, 1, 1, archivetest.Expiry(quarantineDay, "a"))))
	must(t, newReplayer(t, stored, nil).Failures(t.Context(), failures))
	archivetest.ExpectShown(t, stored, []string{"a"})
}
