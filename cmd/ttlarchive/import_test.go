package main

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"ttlarchive/internal/load/importer/importertest"
	"ttlarchive/internal/restore/restoretest"
)

// makeExport writes an export of the table Sessions to a directory, or to s3://archive/PREFIX.
// It has a data file for each file of lines. A day may follow its kind, as in full@2025-12-01.
func makeExport(ts *testscript.TestScript, args []string) {
	var texts []string
	for _, name := range args[2:] {
		texts = append(texts, ts.ReadFile(name))
	}
	kind, at, dated := strings.Cut(args[0], "@")
	files := importertest.Export("Sessions", kind == "incremental", texts...)
	if dated {
		day, err := time.Parse(time.DateOnly, at)
		ts.Check(err)
		importertest.At(files, day)
	}
	prefix, inS3 := strings.CutPrefix(args[1], "s3://archive/")
	ts.Check(os.CopyFS(ts.MkAbs(prefix), files))
	for name := range files {
		if inS3 {
			upload(ts, []string{filepath.Join(prefix, name), path.Join(prefix, name)})
		}
	}
}

// serveLiveTable gives the script a table with these keys. The key "denied" makes it refuse every read.
// KEY=SECONDS is an item with that expiry, and "ttl-on" turns TTL on.
func serveLiveTable(t *testing.T, ts *testscript.TestScript, keys []string) {
	table := new(restoretest.Table)
	if len(keys) > 0 && keys[0] == "denied" {
		table.ReadFault = "AccessDeniedException"
	}
	if slices.Contains(keys, "ttl-on") {
		table.TTLAttribute = "ExpiresAt"
	}
	ts.Setenv("AWS_ENDPOINT_URL_DYNAMODB", table.Start(t))
	for _, key := range keys {
		if key, expiry, expires := strings.Cut(key, "="); expires {
			table.PutExpiring(key, expiry)
		} else {
			table.Put(key)
		}
	}
}
