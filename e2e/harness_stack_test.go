//go:build e2e

package e2e

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"

	"ttlarchive/internal/settings"
)

var catalogBootstrap = shared(func() (string, error) { return buildFunction("CatalogFunction") })

// stack plays CloudFormation's part: it makes a bucket and a database in moto, and sends requests to the catalog
// function. Its archive can be written by the archiver and queried in Trino.
type stack struct {
	bucket, url, database string

	catalog    function
	parameters map[string]string
	sent       map[string]string // in the last request, even if that failed
}

// newStack deploys with the template's defaults, less those that parameters replaces.
func newStack(t *testing.T, parameters map[string]string) *stack {
	t.Helper()
	s := undeployedStack(t, newDatabase(t))
	s.deploy(t, cfn.RequestCreate, parameters)
	return s
}

func newDatabase(t *testing.T) string {
	t.Helper()
	name := strings.ReplaceAll(bucketName(), "-", "_")
	_, err := moto(t).glue().CreateDatabase(t.Context(), &glue.CreateDatabaseInput{
		DatabaseInput: &types.DatabaseInput{Name: &name},
	})
	check(t, err)
	return name
}

// neighbor returns a stack that is yet to be created, with the same database and another bucket.
func (s *stack) neighbor(t *testing.T) *stack {
	t.Helper()
	return undeployedStack(t, s.database)
}

func undeployedStack(t *testing.T, database string) *stack {
	t.Helper()
	bucket := bucketName()
	s := &stack{
		bucket: bucket, url: "s3://" + bucket + "/sessions", database: database,
		catalog: startFunction(t, catalogBootstrap(t)),
	}
	s.parameters = map[string]string{
		"ArchiveUrl": s.url, "Database": s.database, "TableName": "Sessions", "PartitionKey": "SessionID",
		"ReadsFormat": "3",
	}
	moto(t).createBucket(t, bucket)
	return s
}

func (s *stack) id() string {
	return "arn:aws:cloudformation:us-east-1:123456789012:stack/" + s.bucket + "/1"
}

func (m motoServer) glue() *glue.Client {
	return glue.New(glue.Options{
		Region: region, BaseEndpoint: &m.url,
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	})
}

// deploy is a request that must succeed.
func (s *stack) deploy(t *testing.T, kind cfn.RequestType, changes map[string]string) {
	t.Helper()
	if response := s.request(t, kind, changes); response.Status != cfn.StatusSuccess {
		t.Fatalf("%s with %v: %s: %s", kind, changes, response.Status, response.Reason)
	}
	maps.Copy(s.parameters, changes)
}

// request returns the catalog function's reply to the stack's parameters with these changes.
func (s *stack) request(t *testing.T, kind cfn.RequestType, changes map[string]string) cfn.Response {
	t.Helper()
	replies := make(chan []byte, 1)
	cloudFormation := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A short one fails to decode.
		replies <- body
	}))
	defer cloudFormation.Close()
	properties := maps.Clone(s.parameters)
	maps.Copy(properties, changes)
	event := row{
		"RequestType": kind, "ResponseURL": cloudFormation.URL, "LogicalResourceId": "Catalog",
		"ResourceProperties": properties, "StackId": s.id(),
	}
	if kind == cfn.RequestUpdate {
		event["OldResourceProperties"] = s.sent
	}
	s.sent = properties
	s.catalog.mustInvoke(t, jsonFile(t, event))
	if len(replies) == 0 {
		t.Fatal("the catalog function returned without a reply")
	}
	return decode[cfn.Response](t, <-replies)
}

// environment gives a function the stack's archive and present settings.
func (s *stack) environment() []string {
	env := []string{"ARCHIVE_URL=" + s.url}
	for _, field := range settings.Fields {
		if value, set := s.parameters[field.Parameter]; set && field.Variable != "" {
			env = append(env, field.Variable+"="+value)
		}
	}
	return env
}

// archive gives each event file, as one batch, to an archiver with the stack's present settings.
func (s *stack) archive(t *testing.T, eventFiles ...string) {
	t.Helper()
	archiver := startArchiver(t, s.environment()...)
	for _, file := range eventFiles {
		archiver.mustInvoke(t, file)
	}
}

// query runs a statement, which must succeed, in the stack's database.
func (s *stack) query(t *testing.T, sql string) result {
	t.Helper()
	r, err := trino(t).run(t.Context(), s.database, sql)
	// Just after its start, Trino answers before its node has announced the catalog.
	start := time.Now()
	for err != nil && strings.Contains(err.Error(), "No nodes available") &&
		time.Since(start) < startTimeout {
		time.Sleep(time.Second)
		r, err = trino(t).run(t.Context(), s.database, sql)
	}
	if err != nil {
		t.Fatalf("%.500s: %v", sql, err)
	}
	return r
}

// expect checks the rows of a query, in the form of result.lines.
func (s *stack) expect(t *testing.T, sql string, want ...string) {
	t.Helper()
	if got := s.query(t, sql).lines(); !slices.Equal(got, want) {
		t.Errorf("%.500s\ngives %.500q\nwant  %.500q", sql, got, want)
	}
}

// filesOpened runs a query, and returns the keys of the data files that moto was asked for meanwhile.
func (s *stack) filesOpened(t *testing.T, sql string) []string {
	t.Helper()
	before := len(moto(t).log())
	s.query(t, sql)
	var keys []string
	requests := regexp.MustCompile(`GET /` + s.bucket + `/(\S+\.parquet)`)
	for _, match := range requests.FindAllStringSubmatch(moto(t).log()[before:], -1) {
		keys = append(keys, strings.ReplaceAll(match[1], "%3D", "="))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// jsonFile writes a value to a file that lasts as long as the test.
func jsonFile(t *testing.T, value row) string {
	t.Helper()
	text, err := json.Marshal(value)
	check(t, err)
	file := filepath.Join(t.TempDir(), "event.json")
	check(t, os.WriteFile(file, text, 0o600))
	return file
}
