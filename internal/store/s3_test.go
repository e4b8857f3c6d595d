package store_test

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

func faultyS3(t *testing.T, method string, n int32, fault http.HandlerFunc) (store.Store, *atomic.Int32) {
	server, requests := storetest.FaultyS3(t, method, n, fault)
	return server.Store, requests
}

// midBody starts a reply of four bytes, and leaves the rest to then.
func midBody(then http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "4")
		_, _ = io.WriteString(w, "??")
		_ = http.NewResponseController(w).Flush()
		then(w, r)
	}
}

func soon(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func TestS3RetriesAWrite(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]http.HandlerFunc{
		"500": storetest.Refuse(500, "InternalError"), "503": storetest.Refuse(503, "SlowDown"),
		"409":     storetest.Refuse(409, "ConditionalRequestConflict"),
		"hang-up": storetest.HangUp, "stall": storetest.Stall,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, requests := faultyS3(t, http.MethodPut, 1, fault)
			must(t, s.Create(soon(t, 3*time.Second), "key", strings.NewReader("rows")))
			wantContent(t, s, "key", "rows")
			if requests.Load() < 2 {
				t.Error("the fault was not met")
			}
		})
	}
}

func TestS3RetriesABrokenBody(t *testing.T) {
	t.Parallel()
	s, _ := faultyS3(t, http.MethodGet, 1, midBody(storetest.HangUp))
	create(t, s, "key", "rows")
	wantContent(t, s, "key", "rows")

	s, _ = faultyS3(t, http.MethodGet, 1, midBody(storetest.Stall))
	create(t, s, "key", "rows")
	p := make([]byte, 4)
	if err := s.ReadAt(soon(t, 3*time.Second), "key", p, 0); err != nil || string(p) != "rows" {
		t.Errorf("read %q, %v", p, err)
	}
}

func TestS3GivesUp(t *testing.T) {
	t.Parallel()
	s, _ := faultyS3(t, http.MethodPut, 99, storetest.Refuse(409, "ConditionalRequestConflict"))
	wantError(t, s.Create(t.Context(), "key", strings.NewReader("rows")), nil, "s3://archive/key", "gave up")

	s, _ = faultyS3(t, http.MethodPut, 99, storetest.Stall)
	wantError(t, s.Create(soon(t, 250*time.Millisecond), "key", strings.NewReader("rows")), context.DeadlineExceeded,
		"s3://archive/key")
}

func TestS3ExplainsAccessDenied(t *testing.T) {
	s, requests := faultyS3(t, http.MethodPut, 99, storetest.Refuse(403, "AccessDenied"))
	wantError(t, s.Create(t.Context(), "key", strings.NewReader("rows")), nil, "s3://archive/key", "s3:PutObject")
	if n := requests.Load(); n != 1 {
		t.Errorf("sent %d requests, want 1", n)
	}
}

func TestS3MissingBucketIsNotAMissingObject(t *testing.T) {
	s := store.S3(storetest.S3(t).Client, "absent", "")
	_, _, getErr := s.Get(t.Context(), "key")
	for _, err := range []error{
		getErr, listError(t.Context(), s, ""), s.Swap(t.Context(), "key", nil, "v"), s.Delete(t.Context(), "key"),
	} {
		wantError(t, err, nil, "the bucket absent does not exist")
		if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrChanged) {
			t.Errorf("%v would pass for an everyday outcome", err)
		}
	}
}

func TestS3DeleteChecksEveryKey(t *testing.T) {
	failKey := func(code string) http.HandlerFunc {
		return storetest.Reply(200, "<DeleteResult><Error><Key>b</Key><Code>"+code+"</Code></Error></DeleteResult>")
	}
	s, _ := faultyS3(t, http.MethodPost, 1, failKey("AccessDenied"))
	wantError(t, s.Delete(t.Context(), "a", "b"), nil, "s3://archive/b", "s3:DeleteObject")

	s, _ = faultyS3(t, http.MethodPost, 1, failKey("InternalError"))
	create(t, s, "b", "rows")
	must(t, s.Delete(t.Context(), "a", "b"))
	wantKeys(t, s, "")
}

func TestS3ListsAndDeletesInPages(t *testing.T) {
	t.Parallel()
	s, deletes := faultyS3(t, http.MethodPost, 0, nil)
	keys := make([]string, 1001)
	for i := range keys {
		keys[i] = fmt.Sprintf("%04d", i)
		create(t, s, keys[i], "x")
	}
	wantKeys(t, s, "", keys...)
	must(t, s.Delete(t.Context(), keys...))
	wantKeys(t, s, "")
	if n := deletes.Load(); n != 2 {
		t.Errorf("sent %d delete requests, want 2", n)
	}
}

func TestS3CreateMakesOnlyTheRequestsThatItNeeds(t *testing.T) {
	for name, test := range map[string]struct {
		stored  string
		putOnly bool
		onGet   http.HandlerFunc
		want    string
		fails   bool
	}{
		"new":               {want: "PUT"},
		"good":              {stored: "rows", want: "PUT GET"},
		"damaged":           {stored: "rowz", want: "PUT GET PUT"},
		"put only":          {stored: "rows", putOnly: true, want: "PUT"},
		"in Glacier":        {stored: "rowz", onGet: storetest.Refuse(403, "InvalidObjectState"), want: "PUT GET PUT"},
		"deleted meanwhile": {stored: "rows", onGet: storetest.Refuse(404, "NoSuchKey"), want: "PUT GET PUT"},
		"the read fails": {
			stored: "rows", onGet: storetest.Refuse(403, "InvalidAccessKeyId"), want: "PUT GET", fails: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var watching atomic.Bool
			var mu sync.Mutex
			var methods []string
			s := storetest.S3(t, func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if watching.Load() {
						mu.Lock()
						methods = append(methods, r.Method)
						mu.Unlock()
					}
					if watching.Load() && r.Method == http.MethodGet && test.onGet != nil {
						test.onGet(w, r)
						return
					}
					next.ServeHTTP(w, r)
				})
			}).Store
			if test.stored != "" {
				create(t, s, "key", test.stored)
			}
			if test.putOnly {
				s = store.PutOnly(s)
			}
			watching.Store(true)
			err := s.Create(t.Context(), "key", strings.NewReader("rows"))
			watching.Store(false)
			if got := strings.Join(methods, " "); got != test.want || (err != nil) != test.fails {
				t.Errorf("sent %s and got %v, want %s", got, err, test.want)
			}
			wantContent(t, s, "key", "rows")
		})
	}
}

func TestS3TellsAnUnreadableObjectFromAFailingStore(t *testing.T) {
	for code, want := range map[string]bool{
		"InvalidObjectState": true, "AccessDenied": true, "KMS.DisabledException": true,
		"InvalidAccessKeyId": false, "NoSuchBucket": false,
	} {
		s, _ := faultyS3(t, http.MethodGet, 2, storetest.Refuse(403, code))
		_, _, getErr := s.Get(t.Context(), "key")
		for _, err := range []error{getErr, s.ReadAt(t.Context(), "key", make([]byte, 1), 0)} {
			problem := store.Unreadable(s.URL("key"), err)
			if (problem != nil) != want || want && strings.Count(problem.Error(), s.URL("key")) != 1 {
				t.Errorf("%s: %v gives the problem %v", code, err, problem)
			}
		}
	}
}

func TestS3DeleteRetriesOnlyTheKeysThatFailed(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var requests [][]string
	server := storetest.S3(t, func(http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var request struct {
				Keys []string `xml:"Object>Key"`
			}
			if err := xml.NewDecoder(r.Body).Decode(&request); err != nil {
				t.Error(err)
			}
			mu.Lock()
			defer mu.Unlock()
			requests = append(requests, request.Keys)
			failures := ""
			if len(requests) == 1 {
				failures = "<Error><Key>0001</Key><Code>AccessDenied</Code></Error>" +
					"<Error><Key>0002</Key><Code>ServiceUnavailable</Code></Error>"
			}
			storetest.Reply(200, "<DeleteResult>"+failures+"</DeleteResult>")(w, r)
		})
	})
	keys := make([]string, 1001)
	for i := range keys {
		keys[i] = fmt.Sprintf("%04d", i)
	}
	wantError(t, server.Store.Delete(t.Context(), keys...), nil, "s3://archive/0001")
	if want := [][]string{keys[:1000], {"0002"}, {"1000"}}; !slices.EqualFunc(requests, want, slices.Equal) {
		t.Errorf("after the first request came %v, want %v", requests[1:], want[1:])
	}
}

func TestS3DeleteNamesAKeyThatKeepsFailing(t *testing.T) {
	t.Parallel()
	reply := "<DeleteResult><Error><Key>b</Key><Code>InternalError</Code></Error></DeleteResult>"
	s, _ := faultyS3(t, http.MethodPost, 99, storetest.Reply(200, reply))
	wantError(t, s.Delete(t.Context(), "a", "b"), nil, "s3://archive/b", "InternalError")
}

func TestS3RefusesAListingThatIsOutOfOrder(t *testing.T) {
	const more = "<IsTruncated>true</IsTruncated><NextContinuationToken>next</NextContinuationToken>"
	entry := func(key string) string { return "<Contents><Key>" + key + "</Key><Size>1</Size></Contents>" }
	for name, pages := range map[string][]string{
		"within a page": {entry("b") + entry("a")},
		"across pages":  {entry("b") + more, entry("a")},
		"repeated":      {entry("a") + more, entry("a")},
	} {
		var served atomic.Int32
		s, _ := faultyS3(t, http.MethodGet, int32(len(pages)), func(w http.ResponseWriter, r *http.Request) {
			storetest.Reply(200, "<ListBucketResult>"+pages[served.Add(1)-1]+"</ListBucketResult>")(w, r)
		})
		t.Run(name, func(t *testing.T) { wantError(t, listError(t.Context(), s, ""), nil, "s3://archive", "in order") })
	}
}

func TestS3ReadsAndDeletesAKeyWithAnEmptySegment(t *testing.T) {
	server := storetest.S3(t)
	input := &s3.PutObjectInput{Bucket: new(storetest.Bucket), Key: new("a//b"), Body: bytes.NewReader([]byte("rows"))}
	_, err := server.Client.PutObject(t.Context(), input)
	must(t, err)
	wantKeys(t, server.Store, "a/", "a//b")
	wantContent(t, server.Store, "a//b", "rows")
	must(t, server.Store.Delete(t.Context(), "a//b"))
	wantKeys(t, server.Store, "")
}

func TestOpenRefusesADirectoryBucket(t *testing.T) {
	for _, url := range []string{"s3://logs--use1-az4--x-s3", "s3://logs--use1-az4--xa-s3/sessions"} {
		_, err := store.Open(url, func() (*s3.Client, error) { return nil, errors.New("no client is needed") })
		wantError(t, err, store.ErrBadURL, "directory bucket")
	}
}

func TestConcurrentRequestsReuseTheirConnections(t *testing.T) {
	const inFlight = 64
	const rounds = 4
	var connections atomic.Int32
	var round atomic.Pointer[sync.WaitGroup]
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		arrived := round.Load()
		arrived.Done()
		arrived.Wait() // so that each request of a round needs a connection of its own
		_, _ = io.WriteString(w, "rows")
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()

	config := aws.Config{Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: aws.AnonymousCredentials{}}
	s := store.S3(store.NewS3Client(config), "archive", "")
	for range rounds {
		arrived := new(sync.WaitGroup)
		arrived.Add(inFlight)
		round.Store(arrived)
		var requests sync.WaitGroup
		for range inFlight {
			requests.Go(func() {
				if _, _, err := s.Get(t.Context(), "key"); err != nil {
					t.Error(err)
				}
			})
		}
		requests.Wait()
	}
	// A connection may return to the pool just after its reply is read, so a few more are allowed.
	if got := connections.Load(); got > inFlight*3/2 {
		t.Errorf("%d rounds of %d requests opened %d connections", rounds, inFlight, got)
	}
}
