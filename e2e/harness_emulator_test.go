//go:build e2e

package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// function is a bootstrap under AWS's Runtime Interface Emulator, which is what sam local invoke runs.
type function struct{ *server }

// startFunction runs bootstrap with the variables in env until the test ends. Its AWS is moto, unless env names
// another endpoint. Its directory has the function's logical id, which tells whose role its requests need.
func startFunction(t *testing.T, bootstrap string, env ...string) function {
	t.Helper()
	env = append([]string{moto(t).endpoint(), "AWS_LAMBDA_FUNCTION_TIMEOUT=60"}, env...)
	role := strings.TrimSuffix(filepath.Base(filepath.Dir(bootstrap)), "Function") + "Role"
	env = recording.as(role, env)
	addresses, err := freeAddresses(2)
	check(t, err)
	s, err := startServer(addresses[0], env, "aws-lambda-rie",
		"--runtime-interface-emulator-address", addresses[0], "--runtime-api-address", addresses[1], bootstrap)
	check(t, err)
	t.Cleanup(func() {
		s.stop()
		if t.Failed() {
			t.Logf("the function's log:\n%s", s.log())
		}
	})
	return function{s}
}

// functionDir returns an empty directory for another bootstrap of a function.
func functionDir(t *testing.T, logicalID string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), logicalID)
	check(t, os.Mkdir(dir, 0o700))
	return dir
}

// invoke sends the event in a file, and returns the reply and whether the invocation failed.
func (f function) invoke(t *testing.T, eventFile string) (reply []byte, failed bool) {
	t.Helper()
	event, err := os.Open(eventFile)
	check(t, err)
	defer event.Close()
	reply, failed, err = f.send(event)
	check(t, err)
	return reply, failed
}

func (f function) send(event io.Reader) (reply []byte, failed bool, _ error) {
	response, err := http.Post(f.url+"/2015-03-31/functions/function/invocations", "application/json", event)
	if err != nil {
		return nil, true, err
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)

	// The emulator answers 200 to a handler's error, with an error object, and to a time-out, with plain text.
	var failure struct{ ErrorType, ErrorMessage string }
	isText := len(reply) > 0 && json.Unmarshal(reply, &failure) != nil
	return reply, response.StatusCode != http.StatusOK || isText || failure.ErrorType+failure.ErrorMessage != "", err
}

func (f function) mustInvoke(t *testing.T, eventFile string) []byte {
	t.Helper()
	reply, failed := f.invoke(t, eventFile)
	if failed {
		t.Fatalf("invoking with %s failed: %s", eventFile, reply)
	}
	return reply
}
