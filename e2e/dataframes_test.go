//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// printDeletions follows an example of the querying guide, and prints a line for each row of its result.
const printDeletions = `
import pyarrow
for row in pyarrow.table(deletions).to_pylist():
    print(row["dt"], row["pk"], row["deleted_at"], row["seen_at"], "secret" in row["item"], sep="|")
`

// expectDataFrames runs the guide's examples for Polars and pandas on the folder archive in dir.
func expectDataFrames(t *testing.T, dir string, want ...string) {
	t.Helper()
	guide, err := os.ReadFile(filepath.Join(checkout, "docs/guides/querying.md"))
	check(t, err)
	blocks := slices.DeleteFunc(codeBlock.FindAllStringSubmatch(string(guide), -1), func(block []string) bool {
		return block[1] != "python"
	})
	if len(blocks) != 2 {
		t.Fatalf("the guide has %d blocks of Python, want one for Polars and one for pandas", len(blocks))
	}
	for _, block := range blocks {
		cmd := command(t.Context(), nil, readersPython(t), "-c", block[2]+printDeletions)
		cmd.Dir = dir
		got := strings.Split(strings.TrimSpace(string(output(t, cmd))), "\n")
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("%s\ngives\n%q\nwant\n%q", block[2], got, want)
		}
	}
}

func TestPolarsAndPandasReadALiveArchive(t *testing.T) {
	dir := t.TempDir()
	archive := filepath.Join(dir, "archive")
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	session := func(id string, deleted time.Time) row {
		return expiry(id, deleted, `"SeenAt":{"S":"2025-06-01T12:00:00.123Z"}`, `"Token":{"S":"secret"}`)
	}
	ttlarchive(t, "ingest", "--archive", archive, "--columns", "SeenAt:timestamp",
		batch(t, session("merged", noon), session("twice", noon)))
	undated := jsonFile(t, row{"SessionID": "undated"})
	ttlarchive(t, "import", "--archive", archive, "--plain", "--all", undated)
	ttlarchive(t, "compact", "--archive", archive)
	// New files, with one more column. The second copy of "twice" has no token, and is the one to keep.
	ttlarchive(t, "ingest", "--archive", archive, "--columns", "SeenAt:timestamp,Count:bigint",
		"--exclude-attributes", "Token", batch(t, session("twice", noon), session("twice", noon.Add(time.Hour))))

	const seen = "|2025-06-01 12:00:00.123000+00:00|"
	expectDataFrames(t, dir,
		"1970-01-01|undated|None|None|False",
		"2026-01-01|merged|2026-01-01 12:00:00+00:00"+seen+"True",
		"2026-01-01|twice|2026-01-01 12:00:00+00:00"+seen+"False",
		"2026-01-01|twice|2026-01-01 13:00:00+00:00"+seen+"False")
}

func TestPolarsAndPandasReadFormat1AfterARewrite(t *testing.T) {
	dir := t.TempDir()
	archive := filepath.Join(dir, "archive")
	key, content := mixedFile(t, 1, 1, nil)
	file := filepath.Join(archive, key)
	check(t, os.MkdirAll(filepath.Dir(file), 0o700))
	check(t, os.WriteFile(file, content, 0o600))
	ttlarchive(t, "ingest", "--archive", archive, "--columns", mixedColumns,
		batch(t, expiry("new", time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC))))
	ttlarchive(t, "compact", "--archive", archive, "--rewrite")
	expectDataFrames(t, dir,
		"2026-01-01|c|2026-01-01 00:00:00+00:00|2025-06-01 12:00:00.123000+00:00|False",
		"2026-01-01|d|2026-01-01 08:00:00.123000+00:00|None|False",
		"2026-01-02|new|2026-01-02 00:00:00+00:00|None|False")
}
