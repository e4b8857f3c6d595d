package main

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"ttlarchive/internal/load/replay/replaytest"
	"ttlarchive/internal/store/storetest"
)

// refusal makes a script's S3 server answer the reads of some objects with an error.
type refusal struct {
	paths *regexp.Regexp
	code  string
}

// refusalKey finds a script's *atomic.Pointer[refusal] among its values.
type refusalKey struct{}

func currentRefusal(ts *testscript.TestScript) *atomic.Pointer[refusal] {
	current, _ := ts.Value(refusalKey{}).(*atomic.Pointer[refusal])
	return current
}

// startS3 gives the script a server that obeys the refuse command.
func startS3(t *testing.T, ts *testscript.TestScript) {
	current := currentRefusal(ts)
	useS3(ts, storetest.S3(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			refused := current.Load()
			if refused != nil && r.Method == http.MethodGet && refused.paths.MatchString(r.URL.Path) {
				storetest.Refuse(http.StatusForbidden, refused.code)(w, r)
				return
			}
			next.ServeHTTP(w, r)
		})
	}))
}

// refuse fails the reads of objects that match a pattern. Without arguments, it ends that.
func refuse(ts *testscript.TestScript, args []string) {
	if len(args) < 2 {
		currentRefusal(ts).Store(nil)
		return
	}
	paths, err := regexp.Compile(args[1])
	ts.Check(err)
	currentRefusal(ts).Store(&refusal{paths: paths, code: args[0]})
}

// serveShard gives the script a stream of item-0 to item-3, with the sequence
// numbers 700 to 1000. The argument is how many have aged out, or an error code.
func serveShard(ts *testscript.TestScript, args []string) {
	shard := &replaytest.Shard{Closed: true}
	for position := range 4 {
		shard.Records = append(shard.Records, replaytest.Expired(position))
	}
	var err error
	shard.Trimmed, err = strconv.Atoi(args[0])
	if err != nil {
		shard.Refusal = args[0]
	}
	server := httptest.NewServer(shard)
	ts.Defer(server.Close)
	ts.Setenv("AWS_ENDPOINT_URL_DYNAMODB_STREAMS", server.URL)
}
