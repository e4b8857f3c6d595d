package store_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ttlarchive/internal/store"
)

const countsPerProcess = 25

// TestMain lets the test binary stand in for another process that uses a store.
func TestMain(m *testing.M) {
	root := os.Getenv("STORE_TEST_COUNT_IN")
	if root == "" {
		os.Exit(m.Run())
	}
	if err := count(context.Background(), store.Dir(root), countsPerProcess); err != nil {
		log.Fatal(err)
	}
}

func TestDirSwapIsSafeAcrossProcesses(t *testing.T) {
	root := t.TempDir()
	self, err := os.Executable()
	must(t, err)
	processes := make([]*exec.Cmd, 3)
	for i := range processes {
		processes[i] = exec.CommandContext(t.Context(), self)
		processes[i].Env = append(os.Environ(), "STORE_TEST_COUNT_IN="+root)
		processes[i].Stderr = os.Stderr
		must(t, processes[i].Start())
	}
	for _, process := range processes {
		must(t, process.Wait())
	}
	wantContent(t, store.Dir(root), "counter", strconv.Itoa(len(processes)*countsPerProcess))
}

func TestDirReadsCreateNothing(t *testing.T) {
	root := filepath.Join(t.TempDir(), "archive")
	startsEmpty(t, store.Dir(root))
	_, err := os.Stat(root)
	wantError(t, err, fs.ErrNotExist)
}

// failingBody calls during, and then fails, in the middle of being written.
type failingBody struct {
	during func()
	err    error
}

func (b failingBody) Size() int64 { return 1 << 20 }

func (b failingBody) ReadAt(p []byte, offset int64) (int, error) {
	if offset == 0 {
		return len(p), nil
	}
	b.during()
	return 0, b.err
}

func TestDirHidesAndRemovesUnfinishedWrites(t *testing.T) {
	root := t.TempDir()
	s := store.Dir(root)
	wantFiles := func(pattern string, want int) {
		if files, _ := fs.Glob(os.DirFS(root), pattern); len(files) != want {
			t.Errorf("%s matches %q, want %d files", pattern, files, want)
		}
	}
	body := failingBody{err: errors.New("broken"), during: func() {
		wantFiles("data/*", 1)
		wantFiles("data/*.parquet", 0)
		wantKeys(t, s, "")
	}}
	wantError(t, s.Create(t.Context(), "data/x.parquet", body), body.err, s.URL("data/x.parquet"))
	wantFiles("data/*", 0)
	wantError(t, s.Swap(t.Context(), "state/x.json", []byte("{}"), "stale"), store.ErrChanged, s.URL("state/x.json"))
	wantFiles("state/*.tmp", 0)
}

func TestDirRefusesWhatItCouldNotList(t *testing.T) {
	s := store.Dir(filepath.Join(t.TempDir(), "archive"))
	wantError(t, s.Swap(t.Context(), "a/.hidden", nil, ""), nil, "not a valid name")
	wantError(t, listError(t.Context(), s, "../"), nil, "not a valid name")
}

func TestDirOnAFileFails(t *testing.T) {
	root := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(root, nil, 0o600))
	wantError(t, store.Dir(root).Swap(t.Context(), "a", nil, ""), nil, root)
	wantError(t, listError(t.Context(), store.Dir(root), ""), nil, root)
}

func TestRemoveUnfinishedSparesANameThatOnlyContainsItsOwn(t *testing.T) {
	root := t.TempDir()
	s := store.Dir(root)
	create(t, s, "data/x", "rows")
	unfinished := "." + strings.Repeat("A", 26) + ".tmp"
	for _, name := range []string{"saved" + unfinished, unfinished + ".saved"} {
		path := filepath.Join(root, "data", name)
		must(t, os.WriteFile(path, nil, 0o600))
		must(t, store.RemoveUnfinished(t.Context(), s, "data/"))
		if _, err := os.Stat(path); err != nil {
			t.Error(err)
		}
	}
}

func TestDirListsManyFoldersInTheOrderOfTheirKeys(t *testing.T) {
	root := t.TempDir()
	var want []string
	for n := range 150 {
		for _, key := range []string{fmt.Sprint(n, "/a"), fmt.Sprint(n, "/b/c"), fmt.Sprint(n, ".d")} {
			path := filepath.Join(root, key)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, nil, 0o666)); err != nil {
				t.Fatal(err)
			}
			want = append(want, key)
		}
	}
	slices.Sort(want)
	objects, err := store.Collect(store.Dir(root).List(t.Context(), ""))
	hasKey := func(object store.Object, key string) bool { return object.Key == key }
	if err != nil || !slices.EqualFunc(objects, want, hasKey) {
		t.Errorf("got %v and %v, want %v", objects, err, want)
	}
}
