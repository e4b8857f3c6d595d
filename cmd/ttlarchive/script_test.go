package main

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/text/encoding/unicode"

	"ttlarchive/internal/store/storetest"
)

func TestMain(m *testing.M) {
	holdDelay = 0
	testscript.Main(m, map[string]func(){"ttlarchive": main})
}

// TestScripts runs each file in testdata/script, in a directory that holds a
// copy of events/ and single-table.jsonl. Besides testscript's own commands, a script has those below.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		RequireExplicitExec: true,
		RequireUniqueNames:  true,
		Setup: func(env *testscript.Env) error {
			// Until a script starts a server, an AWS client has nowhere to go.
			env.Vars = append(env.Vars, storetest.Env("http://127.0.0.1:0")...)
			env.Values[refusalKey{}] = new(atomic.Pointer[refusal])
			env.Values[stackKey{}] = new(scriptStack)
			if err := copySingleTable(env); err != nil {
				return err
			}
			return os.CopyFS(filepath.Join(env.WorkDir, "events"), os.DirFS(filepath.Join("..", "..", "events")))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":  command("CODE PROGRAM [ARG...]", exits),
			"files":  command("DIRECTORY", files),
			"hashes": command("DIRECTORY [FOLDER_TO_SKIP]", hashes),
			"resave": command("FROM TO [crlf|bom|utf16le|utf16be|gzip|BYTES_TO_KEEP...]", resave),
			"upload": command("FILE KEY", upload),
			"s3":     command("", func(ts *testscript.TestScript, _ []string) { startS3(t, ts) }),
			"refuse": command("[ERROR_CODE KEY_PATTERN]", refuse),
			"shard":  command("TRIMMED|ERROR_CODE", serveShard),
			"metric": command("TABLE plain|global|gone|denied [HOUR=COUNT...]", serveMetric),
			"export": command("full|incremental PLACE FILE...", makeExport),
			"table": command("[KEY...]", func(ts *testscript.TestScript, keys []string) {
				serveLiveTable(t, ts, keys)
			}),
			"stack": command("DIRECTORY", func(ts *testscript.TestScript, args []string) {
				serveStack(t, ts, args[0])
			}),
			"workers": command("hold|release|mend|awaited|fail [STEP]", steerWorkers),
			"capture": command("VARIABLE stdout|stderr PATTERN", capture),
			"locate":  command("VARIABLE GLOB", locate),
		},
	})
}

func copySingleTable(env *testscript.Env) error {
	const name = "single-table.jsonl"
	content, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(env.WorkDir, name), content, 0o600)
}

// command checks that a script gives the arguments that usage requires.
func command(usage string, run func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	required, _, _ := strings.Cut(usage, "[")
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < len(strings.Fields(required)) {
			ts.Fatalf("the arguments are %q, and ! is not supported", usage)
		}
		run(ts, args)
	}
}

// exits is "! exec" that also checks the exit code.
func exits(ts *testscript.TestScript, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, failed := errors.AsType[*exec.ExitError](err); !failed || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("want exit status %s, got %v", args[0], err)
	}
}

// files prints the path of every file in a directory, for stdout to match.
func files(ts *testscript.TestScript, args []string) {
	root := ts.MkAbs(args[0])
	out := ts.Stdout()
	ts.Check(filepath.WalkDir(root, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			_, err = fmt.Fprintln(out, filepath.ToSlash(path[len(root)+1:]))
		}
		return err
	}))
}

// hashes prints each file below a directory with the hash of its content.
func hashes(ts *testscript.TestScript, args []string) {
	root := os.DirFS(ts.MkAbs(args[0]))
	out := ts.Stdout()
	ts.Check(fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case slices.Contains(args[1:], path):
			return fs.SkipDir
		case err != nil || entry.IsDir():
			return err
		}
		content, err := fs.ReadFile(root, path)
		if err == nil {
			_, err = fmt.Fprintf(out, "%s %x\n", path, sha256.Sum256(content))
		}
		return err
	}))
}

// locate sets a variable to the path of the one file that matches a pattern.
func locate(ts *testscript.TestScript, args []string) {
	paths, err := fs.Glob(os.DirFS(ts.MkAbs(".")), args[1])
	ts.Check(err)
	if len(paths) != 1 {
		ts.Fatalf("%s matches %q, want one file", args[1], paths)
	}
	ts.Setenv(args[0], paths[0])
}

// resave copies a file, and applies each step to it in turn.
func resave(ts *testscript.TestScript, args []string) {
	content := []byte(ts.ReadFile(args[0]))
	for _, step := range args[2:] {
		var err error
		switch step {
		case "crlf":
			content = bytes.ReplaceAll(content, []byte("\n"), []byte("\r\n"))
		case "bom":
			content, err = unicode.UTF8BOM.NewEncoder().Bytes(content)
		case "utf16le":
			content, err = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(content)
		case "utf16be":
			content, err = unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().Bytes(content)
		case "gzip":
			var packed bytes.Buffer
			w := gzip.NewWriter(&packed)
			_, err = w.Write(content)
			err = errors.Join(err, w.Close())
			content = packed.Bytes()
		default:
			var keep int
			keep, err = strconv.Atoi(step)
			content = content[:keep]
		}
		ts.Check(err)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), content, 0o600))
}

// upload puts a file into the bucket of the script's server.
func upload(ts *testscript.TestScript, args []string) {
	url := ts.Getenv("AWS_ENDPOINT_URL") + "/" + storetest.Bucket + "/" + args[1]
	request, err := http.NewRequest(http.MethodPut, url, strings.NewReader(ts.ReadFile(args[0])))
	ts.Check(err)
	reply, err := http.DefaultClient.Do(request)
	ts.Check(err)
	ts.Check(reply.Body.Close())
}

// useS3 points the script at a server of its own, which has the bucket "archive".
func useS3(ts *testscript.TestScript, server storetest.Server) {
	for _, pair := range server.Env {
		name, value, _ := strings.Cut(pair, "=")
		ts.Setenv(name, value)
	}
}
