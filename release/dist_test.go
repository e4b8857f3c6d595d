//go:build e2e

package main

import (
	"bytes"
	"debug/buildinfo"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// TestDist builds the last commit, so it does not see changes that are not committed.
func TestDist(t *testing.T) {
	platforms := strings.Fields(os.Getenv("PLATFORMS"))
	if native := runtime.GOOS + "/" + runtime.GOARCH; !slices.Contains(platforms, native) {
		t.Fatalf("PLATFORMS lacks %s: run this by make release-test", native)
	}
	source := clone(t, "first")
	commit := run(t, source, "git", "rev-parse", "HEAD")[:12]
	run(t, source, "make", "dist")
	dist := filepath.Join(source, "dist")

	t.Run("every file has its checksum", func(t *testing.T) {
		files, err := os.ReadDir(dist)
		check(t, err)
		got := strings.Count(run(t, dist, "sha256sum", "--check", "--strict", "SHA256SUMS"), ": OK")
		if got != len(files)-1 {
			t.Errorf("%d checksums for %d files", got, len(files)-1)
		}
	})

	t.Run("another build gives the same bytes", func(t *testing.T) {
		other := clone(t, "some other/place", "--depth=1")
		run(t, other, "sh", "-c", "mkdir dist && touch dist/stale.zip dist/samconfig.toml")
		run(t, other, "sh", "-c",
			"umask 077 && TZ=Pacific/Kiritimati USER=other GOFLAGS=-buildvcs=true GOAMD64=v2 make dist")
		check(t, os.Remove(filepath.Join(other, "dist", "samconfig.toml"))) // SAM's saved settings must have survived.
		run(t, other, "diff", "--recursive", dist, "dist")
	})

	t.Run("each platform has its command", func(t *testing.T) {
		for _, platform := range platforms {
			goos, goarch, _ := strings.Cut(platform, "/")
			archive := filepath.Join(dist, "ttlarchive_"+commit+"_"+goos+"_"+goarch)
			name := "ttlarchive"
			if goos == "windows" {
				archive += ".zip"
				name += ".exe"
			} else {
				archive += ".tar.gz"
			}
			program := unpack(t, archive, name)
			wantBuild(t, program, "ttlarchive/cmd/ttlarchive", goos, goarch)
			if goos == runtime.GOOS && goarch == runtime.GOARCH {
				wantVersion(t, program, commit)
				archiveAndFind(t, program)
			}
		}
	})

	t.Run("the template needs no build", func(t *testing.T) { checkTemplate(t, dist) })
}

func TestCleanKeepsSavedSettings(t *testing.T) {
	makefile, err := filepath.Abs("../Makefile")
	check(t, err)
	dir := t.TempDir()
	run(t, dir, "sh", "-c", "mkdir -p build dist/old .aws-sam deploy && "+
		"touch build/a dist/a.zip dist/old/a .aws-sam/a samconfig.toml dist/samconfig.toml deploy/samconfig.toml")
	run(t, dir, "make", "-f", makefile, "clean")
	got := strings.Fields(run(t, dir, "sh", "-c", "find . -mindepth 1 | LC_ALL=C sort"))
	want := []string{"./deploy", "./deploy/samconfig.toml", "./dist", "./dist/samconfig.toml", "./samconfig.toml"}
	if !slices.Equal(got, want) {
		t.Errorf("make clean left %q, want %q", got, want)
	}
}

func checkTemplate(t *testing.T, dist string) {
	// conda-forge's cfn-lint command has a broken import, so call its entry point.
	run(t, dist, "python", "-c", "import sys, cfnlint.runner; sys.exit(cfnlint.runner.main())",
		"--include-checks", "I", "--regions", "us-east-1", "--template", "template.yaml")

	var template struct {
		Globals struct {
			Function struct {
				Architectures []string `yaml:"Architectures"`
			} `yaml:"Function"`
		} `yaml:"Globals"`
		Resources map[string]struct {
			Type       string `yaml:"Type"`
			Properties struct {
				CodeURI string `yaml:"CodeUri"`
			} `yaml:"Properties"`
		} `yaml:"Resources"`
	}
	text, err := os.ReadFile(filepath.Join(dist, "template.yaml"))
	check(t, err)
	check(t, yaml.Unmarshal(text, &template))
	if bytes.Contains(text, []byte("BuildMethod")) {
		t.Error("the template still has a BuildMethod")
	}
	goarch := strings.Replace(template.Globals.Function.Architectures[0], "x86_64", "amd64", 1)
	functions := 0
	for id, resource := range template.Resources {
		if resource.Type == "AWS::Serverless::Function" {
			functions++
			bootstrap := unpack(t, filepath.Join(dist, resource.Properties.CodeURI), "bootstrap")
			wantBuild(t, bootstrap, "ttlarchive/cmd/"+strings.ToLower(strings.TrimSuffix(id, "Function")), "linux",
				goarch)
		}
	}
	if functions != 5 {
		t.Errorf("the template has %d functions, want 5", functions)
	}
}

func TestGoInstallAndMakeAgree(t *testing.T) {
	source := clone(t, "source")
	bin := t.TempDir()
	installed := filepath.Join(bin, "ttlarchive")
	bothSay := func(want string) {
		t.Helper()
		// Go's own default, which a machine's GOFLAGS may have switched off.
		run(t, source, "env", "GOBIN="+bin, "GOFLAGS=-buildvcs=auto", "go", "install", "./cmd/ttlarchive")
		wantVersion(t, installed, want)
		run(t, source, "make", "build")
		wantVersion(t, filepath.Join(source, "build", "ttlarchive"), want)
	}

	commit := run(t, source, "git", "rev-parse", "HEAD")[:12]
	run(t, source, "git", "tag", "v1.2.2", "HEAD~")
	run(t, source, "git", "tag", "not-a-release")
	bothSay(commit)
	archiveAndFind(t, installed)

	run(t, source, "git", "tag", "v1.2.3-rc.1")
	run(t, source, "git", "tag", "v1.2.3")
	bothSay("v1.2.3")

	check(t, os.WriteFile(filepath.Join(source, "notes.txt"), nil, 0o666))
	bothSay("v1.2.3+dirty")
}

func TestGoModHasNoReplace(t *testing.T) {
	if text := run(t, "..", "go", "mod", "edit", "-json"); strings.Contains(text, `"Old":`) {
		t.Error("go.mod has a replace directive")
	}
}

// clone clones the checkout by its URL, without tags, into a new directory whose path ends in name.
func clone(t *testing.T, name string, flags ...string) string {
	t.Helper()
	origin := url.URL{Scheme: "file", Path: run(t, ".", "git", "rev-parse", "--show-toplevel")}
	dir := filepath.Join(t.TempDir(), name)
	run(t, ".", "git", append([]string{"clone", "--no-tags", origin.String(), dir}, flags...)...)
	return dir
}

// unpack extracts an archive with the tools that a user has, and returns the path of the program in it.
func unpack(t *testing.T, archive, name string) string {
	t.Helper()
	dir := t.TempDir()
	if strings.HasSuffix(archive, ".zip") {
		run(t, dir, "unzip", archive)
	} else {
		run(t, dir, "tar", "-xzf", archive)
	}
	run(t, dir, "test", "-x", name)
	return filepath.Join(dir, name)
}

func wantBuild(t *testing.T, program, pkg, goos, goarch string) {
	t.Helper()
	info, err := buildinfo.ReadFile(program)
	check(t, err)
	if info.Path != pkg {
		t.Errorf("%s is %s, want %s", program, info.Path, pkg)
	}
	for key, value := range map[string]string{"GOOS": goos, "GOARCH": goarch, "CGO_ENABLED": "0"} {
		if !slices.Contains(info.Settings, debug.BuildSetting{Key: key, Value: value}) {
			t.Errorf("%s was not built with %s=%s: %v", pkg, key, value, info.Settings)
		}
	}
}

func wantVersion(t *testing.T, program, want string) {
	t.Helper()
	if got := run(t, ".", program, "--version"); got != "ttlarchive version "+want {
		t.Errorf("%s says %q, want version %s", program, got, want)
	}
}

func archiveAndFind(t *testing.T, program string) {
	t.Helper()
	sample, err := filepath.Abs("../events/ttl.json")
	check(t, err)
	dir := t.TempDir()
	run(t, dir, program, "ingest", sample, "--archive", "archive")
	got := run(t, dir, program, "find", "--archive", "archive", "--pk", "sess-1001")
	if !strings.Contains(got, `"UserID":"U001"`) {
		t.Errorf("find printed %q, want the sample's item", got)
	}
}

// run runs a program in dir, which must succeed, and returns its standard output.
func run(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = dir
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
