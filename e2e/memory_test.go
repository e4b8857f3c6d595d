//go:build e2e

package e2e

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"ttlarchive/internal/restore/restoretest"
)

// Linux starts a child's peak at that of its parent, so a small launcher stands between the test and the command.
const printPeak = `import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print("peak", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)`

// peakMegabytes runs the command line, which must succeed, and returns its largest resident size and its output.
func peakMegabytes(t *testing.T, env []string, args ...string) (int, string) {
	t.Helper()
	launcher := append([]string{"-c", printPeak, ttlarchiveBinary(t)}, args...)
	printed, peak, _ := strings.Cut(string(output(t, command(t.Context(), env, "python", launcher...))), "peak ")
	kibibytes, err := strconv.Atoi(strings.TrimSpace(peak))
	check(t, err)
	return kibibytes * 1024 / 1e6, printed
}

// writeExpiredItems writes a data file of a full export. All items expired on one day, and each of 100 users has some.
func writeExpiredItems(t *testing.T, items, itemBytes int) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "items.json.gz"))
	check(t, err)
	packed, err := gzip.NewWriterLevel(file, gzip.BestSpeed)
	check(t, err)
	lines := bufio.NewWriter(packed)
	note := strings.Repeat("n", itemBytes)
	for i := range items {
		fmt.Fprintf(lines, `{"Item":{"SessionID":{"S":"%d"},"ExpiresAt":{"N":"1764590400"},`+
			`"UserID":{"S":"user-%d"},"Note":{"S":"%s"}}}`+"\n", i, i%100, note)
	}
	check(t, lines.Flush())
	check(t, packed.Close())
	check(t, file.Close())
	return file.Name()
}

// bottomlessTable returns the endpoint of a table that takes every item, and keeps none.
func bottomlessTable(t *testing.T) string {
	t.Helper()
	toTable := proxyTo(t, (&restoretest.Table{Status: "ACTIVE"}).Start(t))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if !strings.HasSuffix(request.Header.Get("X-Amz-Target"), ".PutItem") {
			toTable.ServeHTTP(w, request)
			return
		}
		_, _ = io.Copy(io.Discard, request.Body) // The client notices a failure.
		fmt.Fprint(w, "{}")
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// The items are larger in all than the limit, so a command that held them would pass it.
func TestPeakMemory(t *testing.T) {
	const limit = 500 // MB, as docs/performance.md says
	const items, itemBytes = 30_000, 20_000
	export := writeExpiredItems(t, items, itemBytes)
	archive := t.TempDir()
	env := []string{"AWS_ENDPOINT_URL=" + bottomlessTable(t)}
	for _, step := range []struct {
		name string
		args []string
		want string
	}{
		{"import", []string{"import", export, "--partition-key", "SessionID"}, `"archived":30000`},
		// After this, one file holds all or most items, so holding a file at a time would show.
		{"compact", []string{"compact"}, `"output_files":1,`},
		{"restore", []string{"restore", "--table", "Sessions", "--ttl", "keep", "--yes"}, `"restored":30000`},
		{"erase", []string{"erase", "--where", "UserID=user-7", "--yes"}, `"rows":300,`},
	} {
		t.Run(step.name, func(t *testing.T) {
			peak, printed := peakMegabytes(t, env, append(step.args, "--archive", archive, "--json")...)
			t.Logf("%d MB: %s", peak, printed)
			if peak > limit || !strings.Contains(printed, step.want) {
				t.Errorf("took %d MB and printed %s, want at most %d MB and %s", peak, printed, limit, step.want)
			}
		})
	}
}
