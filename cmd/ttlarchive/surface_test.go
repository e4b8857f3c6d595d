package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

const (
	surfaceFile = "testdata/surface.txt"
	moduleRoot  = "../.."
)

// surface is what users' programs can depend on, one fact a line. It has only the JSON fields and exit codes that
// occur in situations, so a field that is printed in some other situation needs that one added there.
type surface struct {
	t     *testing.T
	facts []string
	bin   string // the directory of the built functions
}

func (s *surface) add(format string, args ...any) {
	s.facts = append(s.facts, fmt.Sprintf(format, args...))
}

func (s *surface) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *surface) read(path string) string {
	s.t.Helper()
	content, err := os.ReadFile(path)
	s.check(err)
	return string(content)
}

// TestSurfaceIsAsListed has no flag that rewrites the list: that would make a
// removal as easy as an addition.
func TestSurfaceIsAsListed(t *testing.T) {
	t.Parallel()
	s := &surface{t: t}
	s.addCommand()
	s.addServe()
	s.addOutcomes()
	s.addSchemas()
	s.buildFunctions()
	s.addFunctions()
	s.addVariables()
	s.addTemplate()
	slices.Sort(s.facts)
	found := slices.Compact(s.facts)

	listed := slices.DeleteFunc(lines(s.read(surfaceFile)), func(line string) bool { return line[0] == '#' })
	if gone := without(listed, found); len(gone) > 0 {
		t.Errorf("this change breaks users, whose programs depend on what it removes or alters. "+
			"Put these back (see docs/compatibility.md):\n%s", strings.Join(gone, "\n"))
	}
	if added := without(found, listed); len(added) > 0 {
		t.Errorf("these are new, and every later release will have to keep them. "+
			"If that is meant, add them to %s:\n%s", surfaceFile, strings.Join(added, "\n"))
	}
}

// addCommand asks for a command's flags and verbs as a shell's completion does.
func (s *surface) addCommand(path ...string) {
	complete := func(words ...string) (choices []string) {
		var out strings.Builder
		args := slices.Concat([]string{"__completeNoDesc"}, path, words)
		if run(s.t.Context(), args, nil, &out, io.Discard) != 0 {
			s.t.Fatalf("ttlarchive %q fails", args)
		}
		for _, line := range lines(out.String()) {
			if line[0] != ':' {
				choices = append(choices, line)
			}
		}
		return choices
	}
	name := strings.Join(append([]string{"ttlarchive"}, path...), " ")
	s.add("verb %s", name)
	for _, flag := range complete("-") {
		if run(s.t.Context(), slices.Concat(path, []string{"--help", flag}), nil, io.Discard, io.Discard) == 0 {
			s.add("flag %s %s", name, flag)
			continue
		}
		s.add("flag %s %s VALUE", name, flag)
		for _, choice := range complete(flag, "") {
			s.add("flag %s %s %s", name, flag, choice)
		}
	}
	if name != "ttlarchive help" { // its choices are the verbs again
		for _, verb := range complete("") {
			s.addCommand(append(slices.Clip(path), verb)...)
		}
	}
}

var (
	sqlStatement = regexp.MustCompile(`(?s)CREATE [A-Z ]*(TABLE|VIEW) (\w+)(.*?);\n`)
	sqlColumns   = []*regexp.Regexp{
		regexp.MustCompile("`(?P<name>\\w+)` (?P<type>\\S*[^\\s,])"),
		regexp.MustCompile(`PARTITIONED BY \((?P<name>\w+) (?P<type>\w+)`),
		regexp.MustCompile(`NULL::(?P<type>\S+) AS "(?P<name>\w+)"`),
		regexp.MustCompile(`(?:SELECT|",) "(?P<name>\w+)`),
	}
)

// addSchemas reads the SQL for the first fixture, which has a typed column of each type.
func (s *surface) addSchemas() {
	for _, dialect := range []string{"athena", "duckdb"} {
		sql := succeed(s.t, "schema", "--dialect", dialect, "--archive", filepath.Join(fixtureOf(1), "archive"))
		for _, statement := range sqlStatement.FindAllStringSubmatch(sql, -1) {
			kind := strings.ToLower(statement[1])
			name := statement[2]
			body := statement[3]
			s.add("%s %s %s", kind, dialect, name)
			for _, pattern := range sqlColumns {
				for _, match := range pattern.FindAllStringSubmatchIndex(body, -1) {
					column := string(pattern.ExpandString(nil, "$name $type", body, match))
					s.add("column %s %s.%s", dialect, name, strings.TrimSpace(column))
				}
			}
		}
	}
}

func (s *surface) addTemplate() {
	var template struct {
		Parameters map[string]struct {
			Type    string   `yaml:"Type"`
			Default *string  `yaml:"Default"`
			Allowed []string `yaml:"AllowedValues"`
		} `yaml:"Parameters"`
		Resources map[string]struct {
			Type string `yaml:"Type"`
		} `yaml:"Resources"`
		Outputs map[string]struct{} `yaml:"Outputs"`
	}
	s.check(yaml.Unmarshal([]byte(s.read(filepath.Join(moduleRoot, "template.yaml"))), &template))
	for name, parameter := range template.Parameters {
		s.add("parameter %s %s", name, parameter.Type)
		if parameter.Default == nil {
			s.t.Errorf("the parameter %s has no default, which breaks users who deploy without it", name)
		}
		for _, value := range parameter.Allowed {
			s.add("parameter %s allows %q", name, value)
		}
	}
	for id, resource := range template.Resources {
		s.add("resource %s %s", id, resource.Type)
	}
	for name := range template.Outputs {
		s.add("output %s", name)
	}
}
