//go:build e2e

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"ttlarchive/internal/catalog/catalogtest"
	"ttlarchive/internal/store"
	"ttlarchive/internal/verify/audit/audittest"
)

const (
	accountID = "123456789012"
	// bystander names a stack, a table and a bucket that are not the run's, although the name is like those that are.
	bystander = "ttlarchive-smoke-other"
)

// A fault names the one way in which an account departs from what the product expects of AWS.
type fault string

// object is a JSON object.
type object = map[string]any

// An account is a fake of AWS on loopback, in which the product's own code archives, catalogs and runs jobs.
// It is the run's clock too: items expire and mappings deliver whenever the run sleeps.
type account struct {
	t         *testing.T
	url       string
	buckets   *s3mem.Backend
	s3Handler http.Handler
	s3        *s3.Client
	glue      catalogtest.Glue
	kmsKeys   sync.Map // By bucket.

	mu      sync.Mutex
	fault   fault
	now     time.Time
	stacks  []*fakeStack
	tables  map[string]*fakeTable
	queries []fakeQuery
	jobs    *fakeJobs
	// interrupt is Ctrl-C.
	interrupt func()
}

func newAccount(t *testing.T, f fault) *account {
	a := &account{t: t, fault: f, buckets: s3mem.New(), tables: map[string]*fakeTable{bystander: {}}}
	// The commands go by the real time, so the hours that a run sleeps must lie in the past.
	a.now = time.Now().UTC().Truncate(24 * time.Hour).Add(-20 * time.Hour)
	a.stacks = []*fakeStack{{name: bystander, region: "us-east-1", status: "CREATE_COMPLETE"}}
	a.must(a.buckets.CreateBucket(bystander))
	a.s3Handler = gofakes3.New(a.buckets).Server()
	server := httptest.NewServer(a)
	t.Cleanup(server.Close)
	a.url = server.URL
	a.s3 = s3.NewFromConfig(loopbackConfig(a.url))
	return a
}

func loopbackConfig(url string) aws.Config {
	return aws.Config{
		Region:                     "us-east-1",
		BaseEndpoint:               &url,
		Credentials:                credentials.NewStaticCredentialsProvider("test", "testtest", ""),
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
	}
}

// must is for the server's goroutines, which cannot end the test.
func (a *account) must(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Errorf("in the fake account: %v", err)
	}
}

func (a *account) store(bucket string) store.Store { return store.S3(a.s3, bucket, "") }

func (a *account) put(bucket, key string, content []byte) {
	_, err := a.s3.PutObject(a.t.Context(),
		&s3.PutObjectInput{Bucket: &bucket, Key: &key, Body: strings.NewReader(string(content))})
	a.must(err)
}

// left lists the account's stacks, tables and buckets, and fails the test if one of the bystanders is gone.
func (a *account) left() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	var names []string
	for _, st := range a.stacks {
		if st.status != "DELETE_COMPLETE" {
			names = append(names, st.name)
		}
	}
	for name := range a.tables {
		names = append(names, name)
	}
	buckets, err := a.buckets.ListBuckets()
	a.must(err)
	for _, bucket := range buckets {
		names = append(names, bucket.Name)
	}
	others := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == bystander })
	if len(names)-len(others) != 3 {
		a.t.Errorf("the run deleted something that it had not created. The account has %q", names)
	}
	return others
}

func (a *account) Now() time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.now
}

func (a *account) Sleep(ctx context.Context, d time.Duration) error {
	a.mu.Lock()
	a.now = a.now.Add(d)
	for _, t := range a.tables {
		a.expire(t)
		a.deliver(t)
	}
	jobs := a.jobs
	a.mu.Unlock()
	if jobs != nil {
		jobs.catchUp()
	}
	return ctx.Err()
}

var credentialScope = regexp.MustCompile(`/([\w-]+)/(\w+)/aws4_request`)

func (a *account) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	region, service := "", "sam"
	if scope := credentialScope.FindStringSubmatch(r.Header.Get("Authorization")); scope != nil {
		region, service = scope[1], scope[2]
	}
	if service == "s3" { // It takes no lock, because the other services call it.
		a.serveS3(w, r)
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	switch service {
	case "sam":
		a.serveSAM(w, r)
	case "sts":
		writeXML(w, "GetCallerIdentity", "<Arn>arn:aws:iam::"+accountID+":user/tester</Arn>")
	case "cloudformation":
		a.serveCloudFormation(w, r, region)
	case "lambda":
		a.serveLambda(w, r)
	case "monitoring":
		audittest.CloudWatch(a.deletionMetric).ServeHTTP(w, r)
	case "states":
		a.jobs.serve(w, r, operation)
	case "dynamodb", "kinesis":
		serveJSON(w, r, func(in tableRequest) (object, error) { return a.callTable(operation, region, in) })
	case "athena":
		serveJSON(w, r, func(in queryRequest) (object, error) { return a.callAthena(operation, in) })
	case "glue":
		a.serveGlue(w, r, operation)
	default:
		a.t.Errorf("the fake account has no %s", service)
	}
}

func (a *account) serveS3(w http.ResponseWriter, r *http.Request) {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if a.fault == "a bucket cannot be deleted" && r.Method == http.MethodDelete && key == "" &&
		strings.HasSuffix(bucket, "archivebucket") {
		http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
		return
	}
	if kmsKey, encrypted := a.kmsKeys.Load(bucket); encrypted {
		w.Header().Set("X-Amz-Server-Side-Encryption", "aws:kms")
		w.Header().Set("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id", fmt.Sprint(kmsKey))
		w.Header().Set("X-Amz-Server-Side-Encryption-Bucket-Key-Enabled", fmt.Sprint(a.fault != "no Bucket Key"))
	}
	a.s3Handler.ServeHTTP(w, r)
}

func (a *account) serveGlue(w http.ResponseWriter, r *http.Request, operation string) {
	switch operation {
	case "GetTable":
		serveSDK(w, r, a.glue.GetTable)
	case "CreateTable":
		serveSDK(w, r, a.glue.CreateTable)
	case "UpdateTable":
		serveSDK(w, r, a.glue.UpdateTable)
	default:
		a.t.Errorf("the fake Glue has no %s", operation)
	}
}

// serveSDK serves a method that has the signature of an SDK client's.
func serveSDK[In, Out, Option any](
	w http.ResponseWriter, r *http.Request, call func(context.Context, *In, ...Option) (Out, error),
) {
	serveJSON(w, r, func(in In) (Out, error) { return call(r.Context(), &in) })
}

func serveJSON[In, Out any](w http.ResponseWriter, r *http.Request, call func(In) (Out, error)) {
	var in In
	var out Out
	err := json.NewDecoder(r.Body).Decode(&in)
	if err == nil {
		out, err = call(in)
	}
	if err == nil {
		_, _ = w.Write(encode(out)) // The client notices a failure.
		return
	}
	code := "ValidationException"
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		code = refusal.ErrorCode()
	}
	http.Error(w, string(encode(object{"__type": code, "message": err.Error()})), http.StatusBadRequest)
}

func encode[T any](value T) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

func writeXML(w http.ResponseWriter, action, result string) {
	_, _ = fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult>%s</%[1]sResult></%[1]sResponse>", action, result)
}
