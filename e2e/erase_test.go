//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"ttlarchive/internal/store"
)

// everyVersion returns the name and content of each version in a bucket, with Parquet as DuckDB decodes it.
func everyVersion(t *testing.T, bucket string) (texts []string) {
	t.Helper()
	listed, err := moto(t).s3.ListObjectVersions(t.Context(), &s3.ListObjectVersionsInput{Bucket: &bucket})
	check(t, err)
	for _, version := range listed.Versions {
		object, err := moto(t).s3.GetObject(t.Context(),
			&s3.GetObjectInput{Bucket: &bucket, Key: version.Key, VersionId: version.VersionId})
		check(t, err)
		content, err := io.ReadAll(object.Body)
		check(t, err)
		check(t, object.Body.Close())
		name, _, _ := strings.Cut(*version.Key, "@") // what is kept of a version has times after its name
		if strings.HasSuffix(name, ".parquet") {     // the raw bytes stay, for the footer's bounds
			file := filepath.Join(t.TempDir(), "version.parquet")
			check(t, os.WriteFile(file, content, 0o600))
			content = fmt.Append(content, duckDB(t, "", "SELECT * FROM read_parquet("+sqlString(file)+")"))
		}
		texts = append(texts, *version.Key+"\n"+string(content))
	}
	return texts
}

func TestErasedValueIsInNoVersionOfEitherBucket(t *testing.T) {
	const planted = "planted-731946"
	const theirs, others, flaw = `"UserID":{"S":"` + planted + `"}`, `"UserID":{"S":"U002"}`, `"n":{"N":"x"}`
	s, failures := newStack(t, map[string]string{"Columns": "UserID:string"}), bucketName()
	moto(t).createBucket(t, failures)
	for _, bucket := range []string{s.bucket, failures} {
		moto(t).keepVersions(t, bucket)
	}
	fail := func(key string, records ...row) {
		content, err := json.Marshal(row{"DDBStreamBatchInfo": row{"batchSize": len(records)},
			"payload": row{"Records": records}})
		check(t, err)
		_, err = moto(t).s3.PutObject(t.Context(), &s3.PutObjectInput{Bucket: &failures, Key: &key,
			Body: bytes.NewReader(content)})
		check(t, err)
	}
	holding := func(bucket, value string) int {
		return len(slices.DeleteFunc(everyVersion(t, bucket),
			func(text string) bool { return !strings.Contains(text, value) }))
	}

	// Replay and compaction leave noncurrent versions in both buckets.
	fail("aws/replayed", expiry("a", yesterday, theirs), expiry("replayed", yesterday, others))
	ttlarchive(t, "replay", "--archive", s.url, "--failures", "s3://"+failures)
	ttlarchive(t, "compact", "--archive", s.url)
	s.archive(t, batch(t, expiry("b", yesterday, theirs), expiry("fresh", yesterday, others),
		expiry("c", yesterday, theirs, flaw), expiry("flawed", yesterday, others, flaw)))
	fail("aws/waiting", expiry("d", yesterday, theirs), expiry("waiting", yesterday, others))
	inArchive, inFailures := holding(s.bucket, planted), holding(failures, planted)
	if inArchive != 4 || inFailures != 2 {
		t.Fatalf("the value is in %d and %d versions, want 4 and 2", inArchive, inFailures)
	}
	query := "SELECT pk FROM deletions_raw WHERE dt = '" + yesterday.Format(time.DateOnly) + "' ORDER BY pk"
	s.expect(t, query, "a", "b", "fresh", "replayed")

	receipt := ttlarchive(
		t,
		"erase",
		"--archive",
		s.url,
		"--failures",
		"s3://"+failures,
		"--where",
		"UserID="+planted,
		"--yes",
		"--json",
	)
	const want = `"rows":2,"files":2,"quarantine_records":1,"quarantine_objects":1,"failure_records":1,` +
		`"failure_objects":1,"noncurrent_versions":6,`
	if !bytes.Contains(receipt, []byte(want)) || bytes.Contains(receipt, []byte(planted)) {
		t.Errorf("the receipt is %s, want %s and not the value", receipt, want)
	}
	if inArchive, inFailures := holding(s.bucket, planted), holding(failures, planted); inArchive+inFailures > 0 {
		t.Errorf("the value is still in %d and %d versions", inArchive, inFailures)
	}
	for bucket, record := range map[string]string{s.bucket: "flawed", failures: "waiting"} {
		var kept []bool
		for _, text := range everyVersion(t, bucket) {
			if key, content, _ := strings.Cut(text, "\n"); strings.Contains(content, record) {
				kept = append(kept, strings.Contains(key, store.KeptPrefix))
			}
		}
		if !slices.Equal(kept, []bool{false, true}) {
			t.Errorf("the copies of another's record %q are under undo/: %v, want one outside and one there",
				record, kept)
		}
	}
	s.expect(t, query, "fresh", "replayed")

	// A late batch shows in Trino until the next compaction.
	s.archive(t, batch(t, expiry("late", yesterday, theirs)))
	s.expect(t, query, "fresh", "late", "replayed")
	ttlarchive(t, "compact", "--archive", s.url)
	s.expect(t, query, "fresh", "replayed")
	if n := holding(s.bucket, planted); n > 0 {
		t.Errorf("the late batch is still in %d versions", n)
	}
}
