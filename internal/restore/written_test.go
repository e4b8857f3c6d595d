package restore

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"ttlarchive/internal/restore/restoretest"
)

func listFor(t *testing.T, job *Job) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "written")
	var err error
	job.written, err = openWritten(path, "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = job.written.Close() })
	return path
}

func TestPutWithoutAReplyIsListedAsUnconfirmed(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	table := &restoretest.Table{Fault: func(string, int) string {
		stop()
		return restoretest.LostReply
	}}
	job := randomJob(t, table.Start(t), 1, 1)
	path := listFor(t, job)
	outcome, err := job.write(ctx, ignore)
	if err == nil || outcome != (Outcome{}) || len(table.Items()) != 1 {
		t.Fatalf("got %+v, %v", outcome, err)
	}
	list, err := os.ReadFile(path) // before it is closed
	if err != nil || !strings.HasSuffix(string(list), `"unconfirmed":true}`+"\n") {
		t.Errorf("got %s, %v", list, err)
	}
	info, err := os.Stat(path)
	if err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestListThatCannotBeWrittenStopsTheRestore(t *testing.T) {
	table := new(restoretest.Table)
	job := randomJob(t, table.Start(t), 10*writers, 1)
	listFor(t, job)
	if err := job.written.Close(); err != nil {
		t.Fatal(err)
	}
	_, err := job.write(t.Context(), ignore)
	if err == nil || !strings.Contains(err.Error(), "--written may lack") || len(table.Items()) > 2*writers {
		t.Errorf("got %v, after %d puts", err, len(table.Items()))
	}
}

func TestListThatIsCutShortIsNotAddedTo(t *testing.T) {
	path := filepath.Join(t.TempDir(), "written")
	if err := os.WriteFile(path, []byte(`{"pk":"a","s`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := openWritten(path, ""); err == nil || !strings.Contains(err.Error(), "cut short") {
		t.Errorf("got %v", err)
	}
}
