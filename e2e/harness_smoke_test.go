//go:build e2e

package e2e

import (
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
)

var smokeBinary = shared(func() (string, error) {
	dir := filepath.Join(scratch, "build")
	return filepath.Join(dir, "smoke"), runMake("build-smoke", "BUILD_DIR="+dir)
})

// A smokeRun is the program of make smoke-aws on moto. The test plays sam, and a front gives Lambda's Invoke to the
// emulator and Athena's queries to Trino.
type smokeRun struct {
	cmd    *exec.Cmd
	stderr strings.Builder
	routes *http.ServeMux
	// sam carries the arguments of each call, and samErrors the answers.
	sam       chan []string
	samErrors chan string

	// These are the faults.
	buildError  string
	noBucketKey bool
	afterDeploy func()
}

// newSmokeRun prepares a run on a terminal, at which the user has typed an answer.
func newSmokeRun(t *testing.T, answer string, args ...string) *smokeRun {
	t.Helper()
	r := &smokeRun{routes: http.NewServeMux(), sam: make(chan []string), samErrors: make(chan string)}
	r.routes.Handle("/", proxyTo(t, moto(t).url))
	r.routes.HandleFunc("POST /sam", func(w http.ResponseWriter, request *http.Request) {
		text, _ := io.ReadAll(request.Body) // A short one fails the call.
		r.sam <- strings.Split(string(text), "\n")
		fmt.Fprint(w, <-r.samErrors)
	})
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
		case args := <-r.sam:
			r.answerSAM(t, args)
		}
	}
}

func (r *smokeRun) answerSAM(t *testing.T, args []string) {
	t.Helper()
	var problem string
	defer func() { r.samErrors <- problem }() // Also if the test ends here.
	flag := func(name string) string { return args[slices.Index(args, name)+1] }
	if config, _ := os.ReadFile(flag("--config-file")); string(config) != "version = 0.1\n" {
		t.Errorf("sam %q has the configuration %q", args, config)
	}
	if args[0] == "build" {
		problem = r.buildError
		return
	}
	_, err := moto(t).s3.PutObject(t.Context(), &s3.PutObjectInput{Bucket: new(flag("--s3-bucket")), Key: new("code")})
	check(t, err)
	_, overrides, _ := strings.Cut(strings.Join(args, " "), "--parameter-overrides")
	r.deploy(t, flag("--stack-name"), stackValues(overrides))
	if r.afterDeploy != nil {
		r.afterDeploy()
	}
}

// smokeTemplate is translated once, since that takes seconds.
var smokeTemplate *cfnTemplate

// deploy creates as much of a stack as moto can, with the built catalog function and archiver.
func (r *smokeRun) deploy(t *testing.T, name string, parameters map[string]string) {
	t.Helper()
	if smokeTemplate == nil {
		smokeTemplate = new(translateTemplate(t))
	}
	if refusals := smokeTemplate.with(t, parameters).refusals(); len(refusals) > 0 {
		t.Fatalf("the template refuses %v: %q", parameters, refusals)
	}
	s := &stack{bucket: name, url: "s3://" + name, database: newDatabase(t)}
	body, err := os.ReadFile("testdata/smoke_stack.yaml")
	check(t, err)
	_, err = cloudformation.NewFromConfig(motoConfig(t)).CreateStack(t.Context(), &cloudformation.CreateStackInput{
		StackName:    &name,
		TemplateBody: new(strings.ReplaceAll(string(body), "DATABASE", s.database)),
	})
	check(t, err)
	moto(t).keepVersions(t, s.bucket)
	if key := parameters["KmsKeyArn"]; key != "" {
		r.encrypt(t, s.bucket, key)
	}

	s.catalog = startFunction(t, catalogBootstrap(t))
	s.parameters = map[string]string{
		"ArchiveUrl": s.url, "Database": s.database, "TableName": name, "PartitionKey": "SessionID",
		"Columns": parameters["Columns"], "Iceberg": parameters["Iceberg"],
	}
	s.deploy(t, cfn.RequestCreate, nil)
	r.routes.Handle("POST /2015-03-31/functions/function/invocations",
		proxyTo(t, startArchiver(t, s.environment()...).url))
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

// inventory lists moto's stacks, tables and buckets.
func inventory(t *testing.T) []string {
	t.Helper()
	stacks, err := cloudformation.NewFromConfig(motoConfig(t)).DescribeStacks(t.Context(), nil)
	check(t, err)
	tables, err := dynamodb.NewFromConfig(motoConfig(t)).ListTables(t.Context(), nil)
	check(t, err)
	buckets, err := moto(t).s3.ListBuckets(t.Context(), nil)
	check(t, err)
	names := tables.TableNames
	for _, described := range stacks.Stacks {
		names = append(names, *described.StackName)
	}
	for _, bucket := range buckets.Buckets {
		names = append(names, *bucket.Name)
	}
	return names
}
