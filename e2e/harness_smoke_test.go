//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sys/unix"

	"ttlarchive/internal/stepfn/stepfntest"
)

var smokeBinary = shared(func() (string, error) {
	dir := filepath.Join(scratch, "build")
	return filepath.Join(dir, "smoke"), runMake("build-smoke", "BUILD_DIR="+dir, "GOFLAGS=-tags=e2e")
})

// A smokeRun is the program of make smoke-aws on moto. The test plays sam, and a front gives Lambda's Invoke to the
// emulator. Through the front, a test also supplies the effects that moto lacks.
type smokeRun struct {
	cmd    *exec.Cmd
	stderr strings.Builder
	routes *http.ServeMux
	// operations has the handlers that take the place of moto's, by the name of the operation.
	operations map[string]http.Handler
	toMoto     http.Handler
	// work carries functions to the test's goroutine, where they run one at a time, and may end the test.
	work chan func()

	// deploy plays sam deploy, and returns its error message, if any.
	deploy func(name string, parameters map[string]string) string
	stacks []*smokeStack

	// These are the faults.
	buildError  string
	noBucketKey bool
	afterDeploy func()
}

// A smokeStack is a product stack that the program has deployed.
type smokeStack struct {
	*stack
	overrides map[string]string
	archiver  function
}

// newSmokeRun prepares a run on a terminal, at which the user has typed an answer.
func newSmokeRun(t *testing.T, answer string, args ...string) *smokeRun {
	t.Helper()
	r := &smokeRun{
		routes:     http.NewServeMux(),
		operations: map[string]http.Handler{},
		toMoto:     proxyTo(t, moto(t).url),
		work:       make(chan func()),
	}
	r.deploy = func(name string, parameters map[string]string) string {
		r.createProduct(t, name, parameters)
		return ""
	}
	r.routes.HandleFunc("/", r.dispatch)
	r.routes.Handle("POST /sam", r.inTest(t, func(w http.ResponseWriter, request *http.Request) {
		fmt.Fprint(w, r.answerSAM(t, strings.Split(string(peek(request)), "\n")))
	}))
	r.routes.Handle("POST /2015-03-31/functions/function/invocations",
		r.inTest(t, func(w http.ResponseWriter, request *http.Request) {
			proxyTo(t, r.stacks[0].archiver.url).ServeHTTP(w, request)
		}))
	front := httptest.NewServer(r.routes)
	t.Cleanup(front.Close)

	bin, ownArchive := t.TempDir(), filepath.Join(t.TempDir(), "mine")
	script, err := os.ReadFile("testdata/sam.py")
	check(t, err)
	check(t, os.WriteFile(filepath.Join(bin, "sam"), script, 0o700))
	path := bin + ":" + os.Getenv("PATH")
	env := []string{"AWS_ENDPOINT_URL=" + front.URL, "PATH=" + path, "TTL_ARCHIVE=" + ownArchive}
	t.Cleanup(func() {
		if _, err := os.Stat(ownArchive); err == nil {
			t.Error("the run wrote to the user's own archive")
		}
	})
	r.cmd = command(t.Context(), env, smokeBinary(t), append([]string{"-ttlarchive", ttlarchiveBinary(t)}, args...)...)
	r.cmd.Stdin = terminal(t, answer+"\n")
	r.cmd.Stderr = &r.stderr
	return r
}

// dispatch finds the operation's name in a header, or in the form that CloudFormation takes.
func (r *smokeRun) dispatch(w http.ResponseWriter, request *http.Request) {
	_, name, _ := strings.Cut(request.Header.Get("X-Amz-Target"), ".")
	if name == "" && request.Method == http.MethodPost {
		name = formOf(request).Get("Action")
	}
	handler, replaced := r.operations[name]
	if !replaced {
		handler = r.toMoto
	}
	handler.ServeHTTP(w, request)
}

// peek returns a request's body, and leaves it to be read again.
func peek(request *http.Request) []byte {
	body, _ := io.ReadAll(request.Body) // A short one fails the call.
	request.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

func formOf(request *http.Request) url.Values {
	form, _ := url.ParseQuery(string(peek(request))) // What is no form has no values.
	return form
}

// inTest runs a handler in the test's goroutine.
func (r *smokeRun) inTest(t *testing.T, handler http.HandlerFunc) http.Handler {
	ctx := t.Context()
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		done := make(chan struct{})
		work := func() {
			defer close(done) // Also if the test ends here.
			handler(w, request)
		}
		select {
		case r.work <- work:
			<-done
		case <-ctx.Done():
		}
	})
}

func proxyTo(t *testing.T, address string) *httputil.ReverseProxy {
	t.Helper()
	target, err := url.Parse(address)
	check(t, err)
	return httputil.NewSingleHostReverseProxy(target)
}

// terminal returns a pseudo-terminal from which typed can be read.
func terminal(t *testing.T, typed string) *os.File {
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	t.Cleanup(func() { check(t, keyboard.Close()) })
	check(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	check(t, err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	t.Cleanup(func() { check(t, tty.Close()) })
	_, err = keyboard.WriteString(typed)
	check(t, err)
	return tty
}

// run returns the program's exit code.
func (r *smokeRun) run(t *testing.T) int {
	t.Helper()
	check(t, r.cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = r.cmd.Wait() // The exit code says it all.
		close(exited)
	}()
	for {
		select {
		case <-exited:
			return r.cmd.ProcessState.ExitCode()
		case work := <-r.work:
			work()
		}
	}
}

func (r *smokeRun) answerSAM(t *testing.T, args []string) (problem string) {
	t.Helper()
	flag := func(name string) string { return args[slices.Index(args, name)+1] }
	if config, _ := os.ReadFile(flag("--config-file")); string(config) != "version = 0.1\n" {
		t.Errorf("sam %q has the configuration %q", args, config)
	}
	if args[0] == "build" {
		return r.buildError
	}
	_, err := moto(t).s3.PutObject(t.Context(), &s3.PutObjectInput{Bucket: new(flag("--s3-bucket")), Key: new("code")})
	check(t, err)
	_, overrides, _ := strings.Cut(strings.Join(args, " "), "--parameter-overrides")
	problem = r.deploy(flag("--stack-name"), stackValues(overrides+" AWS::Region="+flag("--region")))
	if r.afterDeploy != nil {
		r.afterDeploy()
	}
	return problem
}

// smokeTemplate is translated once, since that takes seconds.
var smokeTemplate *cfnTemplate

// createProduct creates as much of a stack as moto can, with the built catalog function and archiver.
func (r *smokeRun) createProduct(t *testing.T, name string, parameters map[string]string) {
	t.Helper()
	if smokeTemplate == nil {
		smokeTemplate = new(translateTemplate(t))
	}
	if refusals := smokeTemplate.with(t, parameters).refusals(); len(refusals) > 0 {
		t.Fatalf("the template refuses %v: %q", parameters, refusals)
	}
	stackRegion := parameters["AWS::Region"]
	bucket := stackRegion + "-" + name
	s := &stack{bucket: bucket, url: "s3://" + bucket, database: newDatabase(t)}
	table := cmp.Or(parameters["SourceTable"], bucket)
	if stream := parameters["StreamArn"]; stream != "" {
		table = strings.Split(stream, "/")[1]
	}
	body, err := os.ReadFile("testdata/smoke_stack.yaml")
	check(t, err)
	names := strings.NewReplacer(
		"BUCKET", bucket, "TABLE", table, "DATABASE", s.database, "MACHINE", stepfntest.StateMachine)
	createStack(t, stackRegion, name, names.Replace(string(body)))
	moto(t).keepVersions(t, s.bucket)
	if key := parameters["KmsKeyArn"]; key != "" {
		r.encrypt(t, s.bucket, key)
	}

	s.catalog = startFunction(t, catalogBootstrap(t))
	s.parameters = map[string]string{
		"ArchiveUrl": s.url, "Database": s.database, "TableName": table, "PartitionKey": "SessionID",
		"Columns": parameters["Columns"], "Iceberg": parameters["Iceberg"],
		"Deletes": cmp.Or(parameters["Deletes"], "ttl"),
	}
	s.deploy(t, cfn.RequestCreate, nil)
	archiver := startArchiver(t, append(s.environment(), "SOURCE_TABLE="+parameters["SourceTable"])...)
	r.stacks = append(r.stacks, &smokeStack{stack: s, overrides: parameters, archiver: archiver})
}

func createStack(t *testing.T, stackRegion, name, body string) {
	t.Helper()
	config := motoConfig(t)
	config.Region = stackRegion
	_, err := cloudformation.NewFromConfig(config).CreateStack(t.Context(),
		&cloudformation.CreateStackInput{StackName: &name, TemplateBody: &body})
	check(t, err)
}

// encrypt does what moto's CloudFormation leaves out.
func (r *smokeRun) encrypt(t *testing.T, bucket, key string) {
	t.Helper()
	rule := types.ServerSideEncryptionRule{
		ApplyServerSideEncryptionByDefault: &types.ServerSideEncryptionByDefault{
			SSEAlgorithm:   types.ServerSideEncryptionAwsKms,
			KMSMasterKeyID: &key,
		},
		BucketKeyEnabled: new(!r.noBucketKey),
	}
	_, err := moto(t).s3.PutBucketEncryption(t.Context(), &s3.PutBucketEncryptionInput{
		Bucket: &bucket,
		ServerSideEncryptionConfiguration: &types.ServerSideEncryptionConfiguration{
			Rules: []types.ServerSideEncryptionRule{rule},
		},
	})
	check(t, err)
}

// serveAthena answers each query with the rows that answer returns for it.
func (r *smokeRun) serveAthena(t *testing.T, answer func(database, sql string) (result, error)) {
	t.Helper()
	var last result
	athena := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var query struct {
			QueryString           string
			QueryExecutionContext struct{ Database string }
		}
		err := json.NewDecoder(request.Body).Decode(&query)
		if err == nil && query.QueryString != "" {
			last, err = answer(query.QueryExecutionContext.Database, query.QueryString)
		}
		if err != nil {
			t.Errorf("%.500s: %v", query.QueryString, err)
		}
		rows := []row{{}} // The first names the columns.
		for _, values := range last.values {
			var cells []row
			for _, value := range values {
				cells = append(cells, row{"VarCharValue": fmt.Sprint(value)})
			}
			rows = append(rows, row{"Data": cells})
		}
		// Each of the three operations takes its own field from this.
		_ = json.NewEncoder(w).Encode(row{
			"QueryExecutionId": "last",
			"QueryExecution":   row{"Status": row{"State": "SUCCEEDED"}},
			"ResultSet":        row{"Rows": rows},
		})
	}))
	t.Cleanup(athena.Close)
	r.cmd.Env = append(r.cmd.Env, "AWS_ENDPOINT_URL_ATHENA="+athena.URL)
}

func motoConfig(t *testing.T) aws.Config {
	t.Helper()
	return aws.Config{
		Region:       region,
		BaseEndpoint: new(moto(t).url),
		Credentials:  credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	}
}

// secondRegion is the default of -second-region.
const secondRegion = "us-west-2"

// inventory lists moto's stacks, tables and buckets.
func inventory(t *testing.T) []string {
	t.Helper()
	var names []string
	config := motoConfig(t)
	for _, config.Region = range []string{region, secondRegion} {
		stacks, err := cloudformation.NewFromConfig(config).DescribeStacks(t.Context(), nil)
		check(t, err)
		for _, described := range stacks.Stacks {
			names = append(names, *described.StackName)
		}
		tables, err := dynamodb.NewFromConfig(config).ListTables(t.Context(), nil)
		check(t, err)
		names = append(names, tables.TableNames...)
	}
	buckets, err := moto(t).s3.ListBuckets(t.Context(), nil)
	check(t, err)
	for _, bucket := range buckets.Buckets {
		names = append(names, *bucket.Name)
	}
	return names
}
