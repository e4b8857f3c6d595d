package ttlarchive_test

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinksResolve(t *testing.T) {
	for _, page := range append(manualPages(t), "README.md") {
		for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", page, match[1], err)
			} else if anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s links to %s, but %s has no such heading", page, match[1], target)
			}
		}
	}
}

func TestREADMEListsEveryPage(t *testing.T) {
	readme := prose(t, "README.md")
	for _, page := range manualPages(t) {
		row := regexp.MustCompile(`(?m)^\|.*\]\(` + regexp.QuoteMeta(filepath.ToSlash(page)) + `\)`)
		if !row.MatchString(readme) {
			t.Errorf("the table in README.md lacks %s", page)
		}
	}
}

// samDeploy finds the command in a code block, or in a sentence if it has a flag and a value there.
var samDeploy = regexp.MustCompile(
	"(?m)(?:^ *|\\$ |&& )(sam deploy\\b[^`\n]*)|`(sam deploy [^`]*--[a-z-]+ [^-`][^`]*)`")

// SAM saves a deploy's answers under --config-env, beside the template, and gives them to the next deploy that has
// the same one, whatever its stack.
func TestEachDocumentedDeployKeepsItsOwnSettings(t *testing.T) {
	deploys := 0
	for _, page := range append(manualPages(t), "README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range samDeploy.FindAllStringSubmatch(strings.ReplaceAll(string(text), "\\\n", ""), -1) {
			deploys++
			command := match[1] + match[2]
			words := strings.Fields(command)
			if command == "sam deploy" {
				continue // a first deploy from samconfig.yaml, which saves nothing
			}
			stack := flagValue(words, "--stack-name")
			if flagValue(words, "--config-file") == "samconfig.yaml" {
				if stack != "" || slices.Contains(words, "--save-params") {
					t.Errorf("%s: %s: want neither --stack-name nor --save-params with that file", page, command)
				}
			} else if stack == "" || flagValue(words, "--config-env") != stack {
				t.Errorf("%s: %s: want --stack-name, and the same name for --config-env", page, command)
			}
			if slices.Contains(words, "--guided") {
				t.Errorf("%s: %s: asks for every parameter", page, command)
			}
			// A first deploy, which saves its settings, can replace nothing.
			if !slices.Contains(words, "--confirm-changeset") && !slices.Contains(words, "--save-params") {
				t.Errorf("%s: %s: want --confirm-changeset, or --save-params for a first deploy", page, command)
			}
			for _, flag := range []string{"--template-file", "--template", "-t", "--config-file"} {
				folder, _, _ := strings.Cut(path.Clean(flagValue(words, flag)), "/")
				if slices.Contains([]string{"build", "dist", ".aws-sam"}, folder) {
					t.Errorf("%s: %s: saves its settings in %s, which holds what make builds and removes",
						page, command, folder)
				}
			}
		}
	}
	if deploys == 0 {
		t.Error("found no sam deploy in the manual")
	}
}

// flagValue returns the word after a flag, or "".
func flagValue(words []string, flag string) string {
	i := slices.Index(words, flag)
	if i < 0 || i == len(words)-1 {
		return ""
	}
	return words[i+1]
}

func manualPages(t *testing.T) []string {
	t.Helper()
	var pages []string
	for _, pattern := range []string{"docs/*.md", "docs/guides/*.md"} {
		found, err := filepath.Glob(pattern)
		if len(found) == 0 {
			t.Fatalf("no page matches %s: %v", pattern, err)
		}
		pages = append(pages, found...)
	}
	return pages
}

// prose returns a page without its code blocks.
func prose(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	return codeBlock.ReplaceAllString(string(text), "")
}

// anchors names a page's headings as GitHub does.
func anchors(t *testing.T, page string) (names []string) {
	t.Helper()
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}
