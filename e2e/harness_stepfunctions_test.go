//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sfn"
)

// mapWorkers is the stack's MaxWorkers.
const mapWorkers = 3

// stateMachine is the template's JobStateMachine, with its workers, for the archive of one stack.
type stateMachine struct {
	arn, url string
	client   *sfn.Client
	workers  *workerPool
}

var retryDelay = regexp.MustCompile(`"MaxDelaySeconds": \d+`)

// startStateMachine runs the template's definition. The one change is that a retry waits for a second at most.
func startStateMachine(t *testing.T, s *stack) *stateMachine {
	t.Helper()
	template := translateTemplate(t).with(t, stackValues(
		fmt.Sprintf("MaxWorkers=%d ExistingBucket=%s ArchivePrefix=sessions/", mapWorkers, s.bucket)))
	template.values["WorkerFunction.Arn"] = "arn:aws:lambda:us-east-1:123456789012:function:worker"
	definition := template.text(template.property("JobStateMachine", "DefinitionString"))
	var env []string
	for name, value := range cfnAs[map[string]any](t, template.property("WorkerFunction", "Environment.Variables")) {
		env = append(env, name+"="+template.text(value))
	}
	m := &stateMachine{workers: startWorkers(t, mapWorkers+1, env...)}

	// moto's Lambda needs Docker. Its Step Functions calls other services at MOTO_PORT, so a front can take Invoke.
	routes := http.NewServeMux()
	routes.Handle("POST /2015-03-31/functions/{name}/invocations", m.workers)
	routes.Handle("/", forwardTo(moto(t).url))
	front := httptest.NewServer(recording.handler("JobStateMachineRole", routes))
	t.Cleanup(front.Close)
	_, port, err := net.SplitHostPort(front.Listener.Addr().String())
	check(t, err)
	engine, err := startMoto([]string{"MOTO_PORT=" + port}, "python", "testdata/step_functions.py")
	check(t, err)
	t.Cleanup(func() {
		engine.stop()
		if t.Failed() {
			t.Logf("the log of Step Functions:\n%s", engine.log())
		}
	})

	m.url = engine.url
	m.client = sfn.New(sfn.Options{
		Region: region, BaseEndpoint: &m.url,
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	})
	created, err := m.client.CreateStateMachine(t.Context(), &sfn.CreateStateMachineInput{
		Name:       new("jobs"),
		RoleArn:    new("arn:aws:iam::123456789012:role/jobs"),
		Definition: new(retryDelay.ReplaceAllString(definition, `"MaxDelaySeconds": 1`)),
	})
	check(t, err)
	m.arn = *created.StateMachineArn
	return m
}

// endpoint is the variable that points an AWS SDK at this Step Functions.
func (m *stateMachine) endpoint() string {
	return "AWS_ENDPOINT_URL_SFN=" + m.url
}

// remembered returns all that AWS would keep of the executions: their names, inputs, outputs and histories.
func (m *stateMachine) remembered(t *testing.T) string {
	t.Helper()
	listed, err := m.client.ListExecutions(t.Context(), &sfn.ListExecutionsInput{StateMachineArn: &m.arn})
	check(t, err)
	_, texts := m.workers.seen()
	for _, e := range listed.Executions {
		described, err := m.client.DescribeExecution(t.Context(),
			&sfn.DescribeExecutionInput{ExecutionArn: e.ExecutionArn})
		check(t, err)
		history, err := m.client.GetExecutionHistory(t.Context(),
			&sfn.GetExecutionHistoryInput{ExecutionArn: e.ExecutionArn})
		check(t, err)
		text, err := json.Marshal(row{"execution": described, "history": history.Events})
		check(t, err)
		texts = append(texts, string(text))
	}
	return strings.Join(texts, "\n")
}
