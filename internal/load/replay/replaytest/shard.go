// Package replaytest stands in for what lies upstream of the archive: a shard
// of a DynamoDB stream, and the events and failure objects that Lambda makes of it.
package replaytest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodbstreams"
	json "github.com/go-json-experiment/json/v1"
	"golang.org/x/time/rate"
)

// Shard serves GetShardIterator and GetRecords.
type Shard struct {
	Records    []Record
	PageSize   int // 0 for no limit
	EmptyPages int // before each page of records
	Closed     bool
	Trimmed    int    // how many records have aged out
	SkipsAhead bool   // past trimmed records, where it should refuse
	Refusal    string // an error code that answers every request
}

// ServeHTTP speaks the protocol of DynamoDB Streams.
func (s *Shard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct{ SequenceNumber, ShardIterator string }
	reply := ""
	refusal := s.Refusal
	err := json.NewDecoder(r.Body).Decode(&request)
	switch {
	case err != nil:
		refusal = "SerializationException"
	case refusal != "":
	case request.ShardIterator != "":
		reply = s.page(request.ShardIterator)
	default:
		at := slices.IndexFunc(s.Records, func(r Record) bool { return r.sequence() == request.SequenceNumber })
		if request.SequenceNumber != "" && at < s.Trimmed && !s.SkipsAhead {
			refusal = "TrimmedDataAccessException"
		}
		reply = fmt.Sprintf(`{"ShardIterator":"%d 0"}`, max(at, s.Trimmed))
	}
	if refusal != "" {
		w.WriteHeader(http.StatusBadRequest)
		reply = fmt.Sprintf(`{"__type":%q,"message":"staged"}`, refusal)
	}
	_, _ = w.Write([]byte(reply))
}

func (s *Shard) page(iterator string) string {
	var at, empty int
	_, _ = fmt.Sscan(iterator, &at, &empty) // this shard made it
	if empty < s.EmptyPages {
		return fmt.Sprintf(`{"Records":[],"NextShardIterator":"%d %d"}`, at, empty+1)
	}
	end := len(s.Records)
	if s.PageSize > 0 {
		end = min(end, at+s.PageSize)
	}
	if s.Closed && end == len(s.Records) {
		return "{" + list(s.Records[at:end], false) + "}"
	}
	return fmt.Sprintf(`{%s,"NextShardIterator":"%d 0"}`, list(s.Records[at:end], false), end)
}

// Do lets the shard be the SDK's HTTP client, so that no socket is needed.
func (s *Shard) Do(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	s.ServeHTTP(recorder, r)
	return recorder.Result(), nil
}

// Client is the SDK's client for a Shard.
type Client struct{ *dynamodbstreams.Client }

// Pace tells replay that it need not wait between requests.
func (Client) Pace() rate.Limit { return rate.Inf }

// Client returns the real SDK's client for a server at url, or, if that is
// empty, one that calls the shard directly.
func (s *Shard) Client(url string) Client {
	options := dynamodbstreams.Options{Region: "us-east-1", Credentials: aws.AnonymousCredentials{}, BaseEndpoint: &url}
	if url == "" {
		options.BaseEndpoint = new("http://127.0.0.1:0")
		options.HTTPClient = s
	}
	return Client{dynamodbstreams.New(options)}
}
