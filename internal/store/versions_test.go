package store_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

func currentObjectsAreNoVersions(t *testing.T, s store.Store) {
	create(t, s, "data/x", "rows")
	wantKeys(t, s.Noncurrent(), "")
}

// withHistory turns versioning on, and leaves one noncurrent version of each key below the prefix "p".
func withHistory(t *testing.T, server storetest.Server, keys ...string) store.Store {
	t.Helper()
	_, err := server.Client.PutBucketVersioning(t.Context(), &s3.PutBucketVersioningInput{
		Bucket:                  new(storetest.Bucket),
		VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
	})
	must(t, err)
	for _, key := range keys {
		for _, content := range []string{"old", "new"} {
			input := &s3.PutObjectInput{
				Bucket: new(storetest.Bucket), Key: new("p/" + key), Body: strings.NewReader(content),
			}
			_, err := server.Client.PutObject(t.Context(), input)
			must(t, err)
		}
	}
	return store.S3(server.Client, storetest.Bucket, "p")
}

func onlyVersion(t *testing.T, s store.Store, prefix string) string {
	t.Helper()
	versions, err := store.Collect(s.Noncurrent().List(t.Context(), prefix))
	if err != nil || len(versions) != 1 {
		t.Fatalf("the versions are %v, %v; want one", versions, err)
	}
	return versions[0].Key
}

func TestS3NoncurrentReadsAndDeletesOneVersion(t *testing.T) {
	s := withHistory(t, storetest.S3(t), "data/a", "other/a")
	version := onlyVersion(t, s, "data/")
	if key, id := store.SplitVersionKey(version); key != "data/a" || id == "" {
		t.Errorf("the version is %q", version)
	}
	wantContent(t, s.Noncurrent(), version, "old")
	part := make([]byte, 2)
	if err := s.Noncurrent().ReadAt(t.Context(), version, part, 1); err != nil || string(part) != "ld" {
		t.Errorf("read %q, %v", part, err)
	}

	if err := s.Noncurrent().Delete(t.Context(), "data/a"); err == nil {
		t.Error("a key without a version was accepted")
	}
	must(t, s.Noncurrent().Delete(t.Context(), version))
	wantKeys(t, s.Noncurrent(), "data/")
	onlyVersion(t, s, "other/")
	wantContent(t, s, "data/a", "new")
	if _, _, err := s.Noncurrent().Get(t.Context(), version); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("reading the deleted version gave %v", err)
	}
}

func TestS3NoncurrentNamesWhatIsRefused(t *testing.T) {
	denied := storetest.Refuse(http.StatusForbidden, "AccessDenied")
	server, _ := storetest.FaultyS3(t, http.MethodDelete, 1, denied)
	s := withHistory(t, server, "data/a")
	version := onlyVersion(t, s, "")
	problem, _ := errors.AsType[*store.Problem](s.Noncurrent().Delete(t.Context(), version))
	if problem == nil || problem.URL != s.URL(version) || !strings.Contains(problem.Error(), "s3:DeleteObjectVersion") {
		t.Errorf("got %v, want a problem that names the version and the permission", problem)
	}

	server, _ = storetest.FaultyS3(t, http.MethodGet, 1, denied)
	_, err := store.Collect(server.Store.Noncurrent().List(t.Context(), ""))
	if err == nil || !strings.Contains(err.Error(), "s3:ListBucketVersions") {
		t.Errorf("got %v, want an error that names the permission", err)
	}
}

func TestRemoveUnfinishedTakesOnlyTheStoresOwnFiles(t *testing.T) {
	root := t.TempDir()
	s := store.Dir(root)
	create(t, s, "data/a/x", "rows")
	create(t, s, "other/x", "rows")
	unfinished := "." + strings.Repeat("A", 26) + ".tmp"
	stays := map[string]bool{"data/a/" + unfinished: false, "data/a/.notes.tmp": true, "other/" + unfinished: true}
	for name := range stays {
		must(t, os.WriteFile(filepath.Join(root, name), nil, 0o600))
	}
	must(t, store.RemoveUnfinished(t.Context(), s, "data/"))
	must(t, store.RemoveUnfinished(t.Context(), s, "absent/"))
	for name, want := range stays {
		if _, err := os.Stat(filepath.Join(root, name)); (err == nil) != want {
			t.Errorf("%s: got %v, want it to stay: %t", name, err, want)
		}
	}
	wantKeys(t, s, "", "data/a/x", "other/x")
}

func TestVersionsAreListedToTheEndOfAServerThatNamesNoNextPage(t *testing.T) {
	s := storetest.S3(t).Store
	for i := range 1001 {
		create(t, s, fmt.Sprint("key-", i), "")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if versions, err := store.Collect(s.Noncurrent().List(ctx, "")); err != nil || versions != nil {
		t.Errorf("got %v and %v", versions, err)
	}
}

func TestVersionsOfOneSecondKeepTheirOrder(t *testing.T) {
	const version = `<Version><Key>%s</Key><VersionId>%s</VersionId><IsLatest>false</IsLatest>` +
		`<LastModified>2026-12-01T00:00:0%dZ</LastModified></Version>`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "<ListVersionsResult>"+strings.Repeat(version, 5)+"</ListVersionsResult>",
			"a", "q", 1, "a", "z", 1, "a", "b", 1, "a", "c", 0, "b", "d", 0)
	}))
	defer server.Close()
	client := s3.New(s3.Options{Region: "us-east-1", BaseEndpoint: &server.URL, UsePathStyle: true})
	versions, err := store.Collect(store.S3(client, storetest.Bucket, "").Noncurrent().List(t.Context(), ""))
	must(t, err)
	var got []string
	for _, version := range versions {
		_, id := store.SplitVersionKey(version.Key)
		got = append(got, fmt.Sprint(id, version.Overtaken))
	}
	if want := "b2 c0 q0 z1 d0"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
