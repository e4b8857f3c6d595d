package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/rogpeppe/go-internal/testscript"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

func fixtureOf(version int) string {
	return filepath.Join("testdata", "archives", fmt.Sprint("format", version))
}

// TestEveryFormatOpens runs each fixture's script on a copy of that fixture.
//
// Never regenerate a fixture: if the test fails, fix the code. A new format needs a new fixture and script. Write its
// archive once with the real commands, with dates in the past, and then run this in its directory:
//
//	find archive events want -type f | sort | xargs sha256sum > SHA256SUMS
func TestEveryFormatOpens(t *testing.T) {
	for version := 1; version <= format.LatestVersion; version++ {
		fixture := fixtureOf(version)
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			var stored struct{ Format int }
			content, err := os.ReadFile(filepath.Join(fixture, "archive", "archive.json"))
			if err != nil || json.Unmarshal(content, &stored) != nil || stored.Format != version {
				t.Fatalf("%s holds no archive of format %d: add one, as this test's comment says", fixture, version)
			}
			wantUnchanged(t, os.DirFS(fixture))
			testscript.Run(t, testscript.Params{
				Files:               []string{fixture + ".txtar"},
				RequireExplicitExec: true,
				Setup: func(env *testscript.Env) error {
					env.Vars = append(env.Vars, storetest.Env("http://127.0.0.1:0")...)
					return os.CopyFS(env.WorkDir, os.DirFS(fixture))
				},
				Cmds: map[string]func(*testscript.TestScript, bool, []string){
					"exits":    command("CODE PROGRAM [ARG...]", exits),
					"holds":    command("FILE", holds),
					"columns":  command("ARCHIVE", parquetColumns),
					"maintain": command("ARCHIVE", maintainDirectory),
				},
			})
		})
	}
}

// wantUnchanged holds a fixture to its SHA256SUMS, which names every other file.
func wantUnchanged(t *testing.T, fixture fs.FS) {
	t.Helper()
	var listed, found []string
	err := fs.WalkDir(fixture, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(fixture, path)
		if path == "SHA256SUMS" {
			listed = lines(string(content))
		} else {
			found = append(found, fmt.Sprintf("%x  %s", sha256.Sum256(content), path))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	if changed := slices.Concat(without(listed, found), without(found, listed)); len(changed) > 0 {
		t.Fatalf("the fixture differs from its SHA256SUMS. It stands for archives that users have, "+
			"so put it back and never regenerate it:\n%s",
			strings.Join(changed, "\n"))
	}
}

// holds wants stdout to have the JSON objects of a file, in order and with each
// value to the byte. An object may have gained fields.
func holds(ts *testscript.TestScript, args []string) {
	got := lines(ts.ReadFile("stdout"))
	want := lines(ts.ReadFile(args[0]))
	if len(got) != len(want) {
		ts.Fatalf("this breaks users' archives: got %d lines, and %s has %d", len(got), args[0], len(want))
	}
	for i := range want {
		var gotFields, wantFields map[string]json.RawMessage
		ts.Check(json.Unmarshal([]byte(got[i]), &gotFields))
		ts.Check(json.Unmarshal([]byte(want[i]), &wantFields))
		for name, value := range wantFields {
			if !bytes.Equal(gotFields[name], value) {
				ts.Fatalf("this breaks users' archives: %s:%d has %s = %s, got %s",
					args[0], i+1, name, value, gotFields[name])
			}
		}
	}
}

// maintainDirectory does the hourly run, with the archive's own retention rules.
func maintainDirectory(ts *testscript.TestScript, args []string) {
	ctx := context.Background()
	stored := store.Dir(ts.MkAbs(args[0]))
	s, err := archive.LoadSettings(ctx, stored)
	ts.Check(err)
	m := &maintain.Maintainer{
		Archive: stored, Failures: new(storetest.Memory), RetentionRules: s.RetentionRules,
		CheckStream: func(context.Context) (string, error) { return "", nil },
	}
	_, err = m.Run(ctx)
	ts.Check(err)
}

// formatDetails are what formats 1 and 2 may differ in, and engines read alike: field ids, and the unit of time.
var formatDetails = regexp.MustCompile(` = \d+|MILLIS|MICROS`)

// parquetColumns prints one JSON object, with the ways in which the files of an
// archive declare each column. Query engines see these; find does not show them.
func parquetColumns(ts *testscript.TestScript, args []string) {
	paths, err := filepath.Glob(filepath.Join(ts.MkAbs(args[0]), "data", "*", "*.parquet"))
	if err != nil || paths == nil {
		ts.Fatalf("%s has no data files: %v", args[0], err)
	}
	declared := map[string]map[string]bool{}
	for _, path := range paths {
		content := strings.NewReader(ts.ReadFile(path))
		file, err := parquet.OpenFile(content, content.Size())
		ts.Check(err)
		for _, field := range file.Schema().Fields() {
			declaration := parquet.NewSchema("", parquet.Group{field.Name(): field}).String()
			ways := map[string]bool{formatDetails.ReplaceAllString(declaration, ""): true}
			maps.Copy(ways, declared[field.Name()])
			declared[field.Name()] = ways
		}
	}
	ts.Check(json.NewEncoder(ts.Stdout()).Encode(declared))
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
}

func without(all, others []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(others, line) })
}
