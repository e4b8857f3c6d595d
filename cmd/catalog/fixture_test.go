package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/catalog/catalogtest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

const (
	stackARN  = "arn:aws:cloudformation:us-east-1:123456789012:stack/"
	signature = "X-Amz-Signature=5ec2e7"
)

type changes map[string]string

// fixture is a handler with a local S3, a Glue, and a server that takes its replies.
type fixture struct {
	*testing.T
	handler
	glue       catalogtest.Glue
	stacks     fakeStacks
	dynamoDB   fakeTables
	s3         *s3.Client
	archive    store.Store
	s3Requests atomic.Int32
	// notFound is how many of the next reads of archive.json get a 404.
	notFound atomic.Int32
	// undecryptable has S3 deny each read of archive.json, and manifestWrites counts its writes.
	undecryptable  atomic.Bool
	manifestWrites atomic.Int32
	logged         bytes.Buffer

	stack, replyURL string
	timeout         time.Duration
	grantDelay      time.Duration
	replies         chan []byte
	// sent holds each stack's last properties. They are the next update's old ones, even if they failed.
	sent map[string]map[string]any
	// faults holds what the server does in place of taking the next replies.
	faults chan http.HandlerFunc
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{
		T: t, stack: stackARN + "one/1", timeout: time.Minute, grantDelay: time.Minute, replies: make(chan []byte, 1),
		faults: make(chan http.HandlerFunc, maxReplyAttempts), sent: map[string]map[string]any{},
	}
	server := storetest.S3(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			f.s3Requests.Add(1)
			readsManifest := r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, format.ManifestKey)
			if readsManifest && f.notFound.Add(-1) >= 0 {
				w.WriteHeader(http.StatusNotFound)
				_, _ = io.WriteString(w, "<Error><Code>NoSuchKey</Code></Error>")
				return
			}
			if readsManifest && f.undecryptable.Load() {
				w.WriteHeader(http.StatusForbidden)
				_, _ = io.WriteString(w, "<Error><Code>AccessDenied</Code></Error>")
				return
			}
			if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, format.ManifestKey) {
				f.manifestWrites.Add(1)
			}
			next.ServeHTTP(w, r)
		})
	})
	f.s3 = server.Client
	f.stacks.statuses = map[string]types.StackStatus{}
	f.archive = store.S3(f.s3, storetest.Bucket, "sessions")
	cloudFormation := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || r.Method != http.MethodPut || r.Header.Get("Content-Type") != "" || len(body) > 4096 {
			t.Errorf("%s with the type %q and %d bytes (%v) would be refused",
				r.Method, r.Header.Get("Content-Type"), len(body), err)
		}
		select {
		case fault := <-f.faults:
			fault(w, r)
		default:
			f.replies <- body
		}
	}))
	t.Cleanup(cloudFormation.Close)
	f.replyURL = cloudFormation.URL + "/reply?" + signature
	f.handler = handler{
		connect: func(context.Context) (*catalog.Resource, error) {
			return &catalog.Resource{
				S3: f.s3, Glue: &f.glue, Stacks: &f.stacks, Tables: &f.dynamoDB,
				GrantDelay: f.grantDelay, Pause: time.Millisecond,
			}, nil
		},
		log:    slog.New(slog.NewJSONHandler(&f.logged, nil)),
		timing: timing{reserve: 30 * time.Second, attempt: 2 * time.Second, pause: time.Millisecond},
	}
	return f
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// failGlue makes every call of one method fail.
func (f *fixture) failGlue(method string, err error) {
	f.glue.Before = func(called string) error {
		if called == method {
			return err
		}
		return nil
	}
}

// properties returns the default ones with these changes.
func (f *fixture) properties(changed changes) map[string]any {
	properties := map[string]any{
		"ArchiveUrl": f.archive.URL(""), "Database": "db", "TableName": "Sessions", "PartitionKey": "ID",
		"ReadsFormat": "3",
	}
	for name, value := range changed {
		properties[name] = value
	}
	return properties
}

// invoke sends the default properties with these changes.
func (f *fixture) invoke(kind cfn.RequestType, changed changes) error {
	event := cfn.Event{
		RequestType: kind, RequestID: "request", StackID: f.stack, LogicalResourceID: "Catalog",
		ResponseURL:        f.replyURL,
		ResourceProperties: f.properties(changed),
	}
	if kind == cfn.RequestUpdate {
		event.OldResourceProperties = f.sent[f.stack]
	}
	f.sent[f.stack] = event.ResourceProperties
	if kind != cfn.RequestCreate {
		event.PhysicalResourceID = f.stack + "/Catalog"
	}
	ctx, cancel := context.WithTimeout(f.Context(), f.timeout)
	defer cancel()
	return f.handle(ctx, event)
}

// expect checks the reply to a request: success, or else a failure whose reason has these words.
func (f *fixture) expect(kind cfn.RequestType, changed changes, words ...string) {
	f.Helper()
	f.check(f.invoke(kind, changed))
	var reply cfn.Response
	f.check(json.Unmarshal(<-f.replies, &reply))
	if reply.RequestID != "request" || reply.StackID != f.stack || reply.LogicalResourceID != "Catalog" ||
		reply.PhysicalResourceID != f.stack+"/Catalog" {
		f.Errorf("the reply has the wrong ids: %+v", reply)
	}
	if (reply.Status == cfn.StatusSuccess) != (len(words) == 0) {
		f.Fatalf("%s with %.200v: %s %s", kind, changed, reply.Status, reply.Reason)
	}
	for _, word := range words {
		if !strings.Contains(reply.Reason, word) {
			f.Errorf("the reason lacks %q: %s", word, reply.Reason)
		}
	}
}

// addFile stores a data file as the archiver does, without updating archive.json.
func (f *fixture) addFile(day format.Day, partitionKey string) {
	f.Helper()
	layout := &format.Layout{Keys: format.Keys{Partition: format.Key{Name: partitionKey, Type: item.S}}}
	var file bytes.Buffer
	writer, err := format.NewWriter(&file, layout)
	f.check(err)
	hash, err := writer.Close()
	f.check(err)
	f.check(f.archive.Create(f.Context(), format.DataName{Day: day, Hash: hash}.Key(), bytes.NewReader(file.Bytes())))
}

func (f *fixture) manifest() *archive.Manifest {
	f.Helper()
	m, err := archive.LoadManifest(f.Context(), f.archive)
	f.check(err)
	return m
}

// state is all that the resource owns.
func (f *fixture) state() string {
	f.Helper()
	text, err := json.Marshal([]any{
		f.manifest(), f.glue.Table("db", "deletions_raw"), f.glue.Table("db", "deletions"),
	})
	f.check(err)
	return string(text)
}
