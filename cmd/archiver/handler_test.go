package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"ttlarchive/internal/ingest"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// logLine is a batch's line, as a log query reads it.
type logLine struct {
	ingest.Summary
	Level     string         `json:"level"`
	RequestID string         `json:"request_id"`
	Error     string         `json:"error"`
	Warnings  []string       `json:"warnings"`
	Causes    map[string]int `json:"quarantine_causes"`
}

type function struct {
	*handler
	logs *bytes.Buffer
}

// start makes a function from NAME=value pairs, of which the last wins.
func start(variables ...string) function {
	env := map[string]string{}
	for _, pair := range variables {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	logs := new(bytes.Buffer)
	return function{newHandler(func(name string) string { return env[name] }, logs), logs}
}

// invoke sends a batch, and checks what holds for every one: it logs one
// line, and neither that nor its error has a key or value of the samples.
func (f function) invoke(ctx context.Context, t *testing.T, payload []byte) ([]byte, logLine, error) {
	t.Helper()
	f.logs.Reset()
	reply, err := f.Invoke(lambdacontext.NewContext(ctx, &lambdacontext.LambdaContext{AwsRequestID: "request-1"}),
		payload)
	logged := f.logs.String()
	var line logLine
	if json.Unmarshal([]byte(logged), &line) != nil || strings.Count(logged, "\n") != 1 ||
		line.RequestID != "request-1" {
		t.Fatalf("want one line of JSON with the request's id, got %q", logged)
	}
	for _, private := range []string{"sess-", "U00", "laptop", "twelve"} {
		if strings.Contains(logged, private) {
			t.Errorf("the log holds %q: %s", private, logged)
		}
	}
	if err != nil && (reply != nil || line.Level != "ERROR" || line.Error != err.Error()) {
		t.Errorf("the error %q came with the reply %q and the line %s", err, reply, logged)
	}
	return reply, line, err
}

func sample(t *testing.T, name string) []byte {
	t.Helper()
	payload, err := os.ReadFile(filepath.Join("..", "..", "events", name+".json"))
	if err != nil {
		t.Fatal(err)
	}
	return payload
}

func countObjects(t *testing.T, in store.Store) (count int) {
	t.Helper()
	for _, err := range in.List(t.Context(), "") {
		if err != nil {
			t.Fatal(err)
		}
		count++
	}
	return count
}

func TestBatchIsStoredOnceAndLogged(t *testing.T) {
	for _, test := range []struct {
		sample, level string
		want          ingest.Summary
	}{
		{"ttl", "INFO", ingest.Summary{Records: 3, Archived: 3, Files: 1}},
		{
			"mixed", "INFO",
			ingest.Summary{
				Records:  5,
				Archived: 2,
				Files:    1,
				Skipped:  ingest.Skipped{Insert: 1, Modify: 1, ApplicationDelete: 1},
			},
		},
		{
			"application-delete", "INFO",
			ingest.Summary{Records: 2, Archived: 1, Files: 1, Skipped: ingest.Skipped{ApplicationDelete: 1}},
		},
		{"tutorial", "WARN", ingest.Summary{Records: 1, Archived: 1, Files: 1}},
		{"malformed", "WARN", ingest.Summary{Records: 3, Archived: 2, Quarantined: 1, Files: 1}},
	} {
		t.Run(test.sample, func(t *testing.T) {
			server := storetest.S3(t)
			f := start(append(server.Env, "ARCHIVE_URL=s3://archive", "PARTITION_KEY=SessionID")...)
			for range 2 {
				reply, line, err := f.invoke(t.Context(), t, sample(t, test.sample))
				if err != nil || line.Summary != test.want || line.Level != test.level ||
					len(line.Causes) != test.want.Quarantined {
					t.Errorf("got %v and the line %s, want %s and %v", err, f.logs, test.level, test.want)
				}
				if want, _ := json.Marshal(test.want); !bytes.Equal(reply, want) {
					t.Errorf("the reply is %s, want %s", reply, want)
				}
			}
			want := test.want.Files + test.want.Quarantined
			if got := countObjects(t, server.Store); got != want {
				t.Errorf("%d objects are stored, want %d", got, want)
			}
		})
	}
}

func TestStreamWithoutOldImagesWarns(t *testing.T) {
	keysOnly := bytes.ReplaceAll(sample(t, "ttl"), []byte(`"OldImage"`), []byte(`"Unknown"`))
	_, line, err := start("ARCHIVE_URL="+t.TempDir()).invoke(t.Context(), t, keysOnly)
	if err != nil || line.Archived != 3 || line.Level != "WARN" || len(line.Warnings) != 1 ||
		!strings.Contains(line.Warnings[0], "OLD_IMAGE") {
		t.Errorf("got %v and %+v, want 3 archived and a warning that names the view type", err, line)
	}
}

func TestFailedWriteFailsTheBatch(t *testing.T) {
	for _, denied := range []string{"/data/", "/quarantine/"} {
		server := storetest.S3(t, func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !strings.Contains(r.URL.Path, denied) {
					next.ServeHTTP(w, r)
					return
				}
				w.WriteHeader(http.StatusForbidden)
				_, _ = io.WriteString(w, "<Error><Code>AccessDenied</Code></Error>")
			})
		})
		_, _, err := start(append(server.Env, "ARCHIVE_URL=s3://archive")...).invoke(t.Context(), t,
			sample(t, "malformed"))
		if err == nil || !strings.Contains(err.Error(), "s3://archive"+denied) {
			t.Errorf("got %v, want an error that names the object under %s", err, denied)
		}
	}
}

// stalled is a store whose writes last for as long as they are allowed to.
type stalled struct{ store.Store }

func (stalled) Create(ctx context.Context, _ string, _ store.Body) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestStalledWriteFailsBeforeTheDeadline(t *testing.T) {
	f := start("ARCHIVE_URL=" + t.TempDir())
	payload := sample(t, "ttl")
	// The shared encoder must not be born inside the bubble below.
	if _, _, err := f.invoke(t.Context(), t, payload); err != nil {
		t.Fatal(err)
	}
	f.archive = stalled{f.archive}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, _, err := f.invoke(ctx, t, payload); !errors.Is(err, errDeadline) || ctx.Err() != nil {
			t.Errorf("got %v with the invocation at %v, want errDeadline while it still runs", err, ctx.Err())
		}
	})
}

func TestBadSettingFailsEveryBatch(t *testing.T) {
	for _, setting := range []string{
		"ARCHIVE_URL=", "DELETES=some", "COLUMNS_SPEC=UserID:int", "ONLY=Device", "SKIP=a=b,",
		"EXCLUDE_ATTRIBUTES=SessionID",
	} {
		server := storetest.S3(t)
		name, _, _ := strings.Cut(setting, "=")
		_, _, err := start(append(server.Env, "ARCHIVE_URL=s3://archive", setting)...).invoke(t.Context(), t,
			sample(t, "ttl"))
		if err == nil || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "Example: ") ||
			countObjects(t, server.Store) != 0 {
			t.Errorf("%s: got %v, want its name and an example, and nothing stored", setting, err)
		}
	}
}

func TestEventThatIsNoWholeBatchFails(t *testing.T) {
	f := start("ARCHIVE_URL=" + t.TempDir())
	for _, payload := range [][]byte{nil, []byte(`{"key":"sess-1"}`), sample(t, "ttl")[:1500]} {
		if _, _, err := f.invoke(t.Context(), t, payload); err == nil {
			t.Errorf("%q was acknowledged", payload)
		}
	}
}

func TestLocalInvokeShowsRowsAndSparesTheBucket(t *testing.T) {
	temporary := t.TempDir()
	chosen := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	for url, want := range map[string]string{"": filepath.Join(temporary, "ttlarchive"), chosen: chosen} {
		server := storetest.S3(t)
		f := start(append(server.Env, "AWS_SAM_LOCAL=true", "ARCHIVE_URL=s3://archive", "LOCAL_ARCHIVE_URL="+url)...)
		reply, _, err := f.invoke(t.Context(), t, sample(t, "mixed"))
		var shown struct {
			Message, Archive string
			Rows             []struct{ PK string }
		}
		if err := errors.Join(err, json.Unmarshal(reply, &shown)); err != nil {
			t.Fatal(err)
		}
		if len(shown.Rows) != 2 || shown.Rows[0].PK != "sess-3002" ||
			!strings.Contains(shown.Message, "1 application delete") || shown.Archive != want {
			t.Errorf("the reply is %s, want two rows, why others were skipped, and %s", reply, want)
		}
		files, _ := filepath.Glob(filepath.Join(want, "data", "*", "*.parquet"))
		if len(files) != 1 || countObjects(t, server.Store) != 0 {
			t.Errorf("%s holds %q, want one file there and none in the bucket", want, files)
		}
	}
}
