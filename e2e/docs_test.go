//go:build e2e

package e2e

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sfn"

	"ttlarchive/internal/compact"
	"ttlarchive/internal/load/importer/importertest"
	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/stepfn/stepfntest"
	"ttlarchive/internal/store"
)

// notRun gives the reason for each start of a command that is left out. Every other command is run.
var notRun = map[string]string{
	"aws":            "needs AWS",
	"sam":            "needs SAM, and AWS or Docker",
	"make smoke-aws": "needs AWS; the TestSmoke tests run its program on moto",
	"make bench":     "takes minutes, and a quiet machine",
	"make test":      "a step of .ci/run",
	"make lint":      "a step of .ci/run",
	"make e2e":       "a step of .ci/run",
}

// refused gives the error of each start of a command that cannot succeed here.
var refused = map[string]string{
	// The table has rejected no item to retry.
	`grep '^{"pk"' restore.out`: "it holds no keys",
	// An id comes from the hold that the reader has placed.
	"ttlarchive hold --stack": "no hold has the id",
	// readerEnv makes a table that has TTL and no stack.
	"ttlarchive check --all": "no stack in this account and Region archives it",
}

// readerFiles makes what the examples take for granted.
const readerFiles = `
echo sess-1001 > keys.txt
mkdir failures
echo '{"SessionID":"sess-7","ExpiresAt":1700000000}' > items.jsonl
sed s/SessionID/PK/g events/ttl.json | gzip > day1.json.gz
ttlarchive ingest day1.json.gz --archive s3://my-bucket/orders`

// example is a shell command, and the output that is shown for it, if any. There "…" stands for any text.
type example struct{ command, output string }

// TestDocumentedCommands runs the examples of each page and each --help in order, in a directory of their own.
func TestDocumentedCommands(t *testing.T) {
	env := readerEnv(t)
	for _, page := range manualPages(t) {
		name := strings.TrimPrefix(page, filepath.Clean(checkout)+"/")
		t.Run(name, func(t *testing.T) { runExamples(t, env, pageExamples(t, page)) })
	}

	verbs := []string{""}
	for verb := range strings.FieldsSeq(string(ttlarchive(t, "__completeNoDesc", ""))) {
		if verb != "help" && !strings.HasPrefix(verb, ":") { // The last line instructs the shell.
			verbs = append(verbs, verb)
		}
	}
	for _, verb := range verbs {
		t.Run(verb+"--help", func(t *testing.T) {
			runExamples(t, env, parseExamples(helpSection(t, verb, "Examples"), ""))
		})
	}
}

// manualPages returns the paths of the README, the reference and the guides.
func manualPages(t *testing.T) []string {
	t.Helper()
	var pages []string
	for _, pattern := range []string{"README.md", "docs/*.md", "docs/guides/*.md"} {
		found, err := filepath.Glob(filepath.Join(checkout, pattern))
		if len(found) == 0 {
			t.Fatalf("no page matches %s: %v", pattern, err)
		}
		pages = append(pages, found...)
	}
	return pages
}

func helpSection(t *testing.T, verb, heading string) string {
	t.Helper()
	_, rest, found := strings.Cut(string(ttlarchive(t, strings.Fields(verb+" --help")...)), "\n"+heading+":\n")
	if !found {
		t.Fatalf("ttlarchive %s --help has no %s", verb, heading)
	}
	section, _, _ := strings.Cut(rest, "\n\n")
	return section
}

var codeBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

func pageExamples(t *testing.T, page string) (examples []example) {
	t.Helper()
	text, err := os.ReadFile(page)
	check(t, err)
	for _, block := range codeBlock.FindAllStringSubmatch(string(text), -1) {
		code := block[2]
		switch language := block[1]; language {
		case "sh":
			examples = append(examples, parseExamples(code, "")...)
		case "console":
			examples = append(examples, parseExamples(code, "$ ")...)
		case "", "bash", "shell":
			t.Errorf("mark this block as sh or console, or as text if it holds no command:\n%s", code)
		}
	}
	return examples
}

// parseExamples takes the lines that start with the prompt for commands, and the others for their output.
func parseExamples(code, prompt string) (examples []example) {
	for line := range strings.Lines(strings.ReplaceAll(code, "\\\n", "")) {
		if text, found := strings.CutPrefix(strings.TrimSpace(line), prompt); found || len(examples) == 0 {
			examples = append(examples, example{command: text})
		} else {
			examples[len(examples)-1].output += line
		}
	}
	return examples
}

var startsArchive = regexp.MustCompile(`ingest .*--archive \./archive`)

func runExamples(t *testing.T, env []string, examples []example) {
	examples = slices.DeleteFunc(examples, func(e example) bool { return listed(t, e.command) })
	if len(examples) == 0 {
		return
	}
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "deploy"), 0o777)) // The examples write there.
	for _, name := range []string{
		"Makefile", "demo.sh", "go.mod", "go.sum", "template.yaml", "cmd", "events", "internal", "release",
		"deploy/terraform", "deploy/cdk",
	} {
		source, err := filepath.Abs(filepath.Join(checkout, name))
		check(t, err)
		check(t, os.Symlink(source, filepath.Join(dir, name)))
	}
	setup := readerFiles
	if !slices.ContainsFunc(examples, func(e example) bool { return startsArchive.MatchString(e.command) }) {
		setup += "\nttlarchive ingest events/ttl.json --archive ./archive"
	}
	for _, e := range append([]example{{command: setup}}, examples...) {
		var got []byte
		var err error
		if strings.Contains(e.command, "ttlarchive serve") {
			got = serveExample(t, env, dir, e.command)
			env = append(slices.Clip(env), "ENDPOINT="+strings.TrimSpace(string(got)))
		} else {
			cmd := command(t.Context(), env, "bash", "-e", "-o", "pipefail", "-c", e.command)
			cmd.Dir = dir
			got, err = cmd.CombinedOutput()
		}
		t.Logf("$ %s\n%.1500s", e.command, got)
		words := append(strings.Fields(e.command), "", "")
		refusal := refused[strings.Join(words[:3], " ")]
		switch {
		case refusal != "":
			if !strings.Contains(string(got), refusal) {
				t.Errorf("%s does not say %q", e.command, refusal)
			}
		case err != nil:
			t.Errorf("%s: %v; fix it, or give its reason in notRun", e.command, err)
		case e.output != "" && !shows(e.output, string(got)):
			t.Errorf("%s is shown with other output:\n%s", e.command, e.output)
		case len(got) == 0 && strings.Contains(e.command, "ttlarchive find") && !strings.Contains(e.command, ">"):
			t.Errorf("%s finds nothing", e.command)
		}
	}
}

var fixedAddress = regexp.MustCompile(`(127\.0\.0\.1|localhost):\d+`)

// serveExample returns the first line that a server prints, and leaves it running for the page's other commands.
func serveExample(t *testing.T, env []string, dir, line string) []byte {
	t.Helper()
	line = fixedAddress.ReplaceAllString(line, "127.0.0.1:0") // The example's port may be taken here.
	// With exec, the signal reaches the server and not its shell.
	line = strings.Replace(line, "ttlarchive serve", "exec ttlarchive serve", 1)
	cmd := command(context.Background(), env, "bash", "-e", "-c", line)
	cmd.Dir = dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	first, readErr := bufio.NewReader(stdout).ReadBytes('\n')
	t.Cleanup(func() {
		if err := errors.Join(readErr, cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err != nil {
			t.Errorf("%s: %v\n%s", line, err, &stderr)
		}
	})
	return first
}

// listed tells whether notRun covers every command of a line.
func listed(t *testing.T, line string) bool {
	t.Helper()
	for part := range strings.SplitSeq(line, "&&") {
		words := append(strings.Fields(part), "", "")
		reason := notRun[words[0]] + notRun[words[0]+" "+words[1]]
		if reason == "" || strings.HasPrefix(part, "aws dynamodb query") { // moto or serve answers that.
			return false
		}
		t.Logf("not run: %s: %s", part, reason)
	}
	return true
}

func shows(shown, got string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.Join(strings.Fields(shown), " ")), "…", ".*")
	return regexp.MustCompile("^" + pattern + "$").MatchString(strings.Join(strings.Fields(got), " "))
}

// readerEnv sets up the stacks, tables and bucket that the examples name, and returns the variables that lead there.
func readerEnv(t *testing.T) []string {
	t.Helper()
	moto(t).createBucket(t, "my-bucket")
	uploadExport(t)
	leaveArchive(t, "rescue-bucket", "Sessions")
	leaveArchive(t, "orders-rescue", "Orders")
	var stepFunctions string
	stacksOf := map[string][]string{
		"Sessions": {"sessions", "ttl-archive"}, "Orders": {"orders", "orders-rescue"}, "Carts": nil,
		"Logins": {"logins"}, // Only getting-started.md uses it, so no other page has erased its rows.
	}
	for table, names := range stacksOf {
		stream, _ := failedBatch(t, table, "key")
		callDynamoDB(t, "UpdateTimeToLive", row{
			"TableName": table, "TimeToLiveSpecification": row{"Enabled": true, "AttributeName": "ExpiresAt"},
		})
		for _, name := range names {
			s := newStack(t, map[string]string{"TableName": table})
			failures := bucketName()
			moto(t).createBucket(t, failures)
			ingest(t, s.url, "--any-table", sample("ttl.json"))
			s.bucket = name // register names the stack after it.
			s.register(t, row{
				"TableName": table, "FailureUrl": "s3://" + failures, "MappingId": stream, "ArchiverFunctionName": name,
				"StreamArn": stream, "StateMachineArn": stepfntest.StateMachine,
			})
			if name == "sessions" {
				stepFunctions = serveJobs(t, s.url)
			}
		}
	}

	openShop(t)

	env := []string{
		moto(t).endpoint(), healthyMappings(t),
		"AWS_ENDPOINT_URL_SFN=" + stepFunctions,
		"PATH=" + filepath.Dir(ttlarchiveBinary(t)) + ":" + os.Getenv("PATH") + ":" + filepath.Dir(awsCLI(t)),
		"PLATFORMS=linux/amd64", "GOPROXY=off", // make release-test packs every platform.
	}
	env = append(env, healthyMonitoring(t)...)
	output(t, command(t.Context(), env, ttlarchiveBinary(t), "jobs", "--stack", "sessions", "--wait", documentedJob))
	var caches map[string]string
	check(t, json.Unmarshal(output(t, exec.Command("go", "env", "-json", "GOCACHE", "GOMODCACHE")), &caches))
	for name, dir := range caches {
		env = append(env, name+"="+dir)
	}
	return env
}

// openShop makes the table and the stack of the guide to serving. Two of Ann's orders have expired, and one is live.
func openShop(t *testing.T) {
	t.Helper()
	callDynamoDB(t, "CreateTable", row{
		"TableName": "Shop", "BillingMode": "PAY_PER_REQUEST",
		"AttributeDefinitions": []row{
			{"AttributeName": "SessionID", "AttributeType": "S"}, {"AttributeName": "SK", "AttributeType": "S"},
		},
		"KeySchema": []row{
			{"AttributeName": "SessionID", "KeyType": "HASH"}, {"AttributeName": "SK", "KeyType": "RANGE"},
		},
	})
	callDynamoDB(t, "PutItem", row{"TableName": "Shop", "Item": row{
		"SessionID": row{"S": "USER#ann@example.com"}, "SK": row{"S": "ORDER#2026-12-20#4"}, "Total": row{"N": "35"},
	}})
	s := newStack(t, map[string]string{"TableName": "Shop", "SortKey": "SK", "Deletes": "all"})
	ingest(t, s.url, sample("single-table.json"))
	s.bucket = "shop"
	s.register(t, row{"TableName": "Shop"})
}

// healthyMappings returns the variable that leads to a Lambda whose every mapping is enabled.
func healthyMappings(t *testing.T) string {
	t.Helper()
	// A mapping in moto would start Docker at each write to its table. Here a mapping's id is its stream.
	mappings := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, stream, _ := strings.Cut(r.URL.Path, "/event-source-mappings/")
		fmt.Fprintf(w, `{"State":"Enabled","LastProcessingResult":"OK","EventSourceArn":%q}`, stream)
	}))
	t.Cleanup(mappings.Close)
	return "AWS_ENDPOINT_URL_LAMBDA=" + mappings.URL
}

// leaveArchive makes a bucket such as a deleted stack leaves behind, with an archive of the table.
func leaveArchive(t *testing.T, bucket, table string) {
	t.Helper()
	events := filepath.Join(t.TempDir(), "events.json")
	records := strings.ReplaceAll(checkoutText(t, "events/ttl.json"), "table/Sessions/", "table/"+table+"/")
	check(t, os.WriteFile(events, []byte(records), 0o600))
	moto(t).createBucket(t, bucket)
	ingest(t, "s3://"+bucket, events)
}

// documentedJob is the name of the job that the examples wait for and stop.
const documentedJob = "compact-3f9a1c07b2de-1"

// renamedJob starts any job under the name documentedJob.
type renamedJob struct{ *stepfntest.Fake }

func (r renamedJob) StartExecution(
	ctx context.Context, input *sfn.StartExecutionInput, _ ...func(*sfn.Options),
) (*sfn.StartExecutionOutput, error) {
	input.Name = new(documentedJob)
	return r.Fake.StartExecution(ctx, input)
}

// serveJobs returns the URL of a Step Functions whose workers have an archive, and that has started documentedJob.
func serveJobs(t *testing.T, archive string) string {
	t.Helper()
	stored, err := store.Open(archive, func() (*s3.Client, error) { return moto(t).s3, nil })
	check(t, err)
	fake := stepfntest.New(t, stored)
	client := fake.Client()
	client.StepFunctions = renamedJob{fake}
	_, _, err = client.Start(t.Context(), stepfn.Task{Compact: new(compact.Options)})
	check(t, err)
	server := httptest.NewServer(fake)
	t.Cleanup(server.Close)
	return server.URL
}

// uploadExport puts an export of Sessions at s3://my-bucket/exports. Its items expired in 2017
// and on 1 December 2026, and will expire in 2100.
func uploadExport(t *testing.T) {
	t.Helper()
	items := importertest.Item("sess-1", 1500000000) + importertest.Item("sess-2", 1796115600) +
		importertest.Item("sess-3", 4102444800)
	client := s3.New(s3.Options{
		Region: region, BaseEndpoint: &moto(t).url, UsePathStyle: true,
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	})
	for name, file := range importertest.Export("Sessions", false, items) {
		_, err := client.PutObject(t.Context(), &s3.PutObjectInput{
			Bucket: new("my-bucket"), Key: new("exports/" + name), Body: bytes.NewReader(file.Data),
		})
		check(t, err)
	}
}
