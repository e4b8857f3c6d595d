// Template writes template.yaml from the parts in this folder. Run make template after changing one.
//
// The parts are YAML with the actions of text/template, and stack.yaml.tmpl puts them in order. What the stack says
// more than once is a macro, in a file macros-*.tmpl:
//
//	{{define "allow Sid Actions Resource"}} ... {{.Sid}} ... {{end}}
//
// is called as {{allow "ReadRows" "s3:GetObject" (objects "data/*")}}. An argument is a string, and a list is a string
// of words. A result of several lines is indented to fit the line that holds the call.
package main

import (
	"embed"
	"fmt"
	"io/fs"
	"log"
	"os"
	"regexp"
	"strings"
	"text/template"
)

//go:embed *.tmpl
var sources embed.FS

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: template OUTPUT_FILE; make template runs this")
	}
	text, err := generate(sources)
	if err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(os.Args[1], []byte(text), 0o666); err != nil {
		log.Fatal(err)
	}
}

// softBreak stands for a line break in the result of a call, until the line that holds the call gives it its indent.
const softBreak = "\x00"

var (
	definition = regexp.MustCompile(`{{define "([\w ]+)"}}`)
	margin     = regexp.MustCompile(`^ *(- )*`)
	sid        = regexp.MustCompile(`Sid: \w+` + softBreak + ` *`)
)

type generator struct{ templates *template.Template }

func generate(files fs.FS) (string, error) {
	g := generator{template.New("").Option("missingkey=error")}
	g.templates.Funcs(template.FuncMap{
		"part":       func(name string) (string, error) { return g.call(name+".yaml.tmpl", nil) },
		"oneOrList":  oneOrList,
		"words":      strings.Fields,
		"withoutSid": func(statement string) string { return sid.ReplaceAllString(statement, "") },
	})
	if err := g.declareMacros(files); err != nil {
		return "", err
	}
	if _, err := g.templates.ParseFS(files, "*.tmpl"); err != nil {
		return "", err
	}
	text, err := g.call("stack.yaml.tmpl", nil)
	if err != nil {
		return "", err
	}
	return strings.ReplaceAll(text, softBreak, "\n") + "\n", nil
}

// declareMacros makes a function of each definition. The parser must know them all before it meets a call.
func (g generator) declareMacros(files fs.FS) error {
	names, err := fs.Glob(files, "macros-*.tmpl")
	if err != nil {
		return err
	}
	declared := template.FuncMap{}
	for _, file := range names {
		text, err := fs.ReadFile(files, file)
		if err != nil {
			return err
		}
		for _, match := range definition.FindAllStringSubmatch(string(text), -1) {
			name, _, _ := strings.Cut(match[1], " ")
			if declared[name] != nil {
				return fmt.Errorf("%s: the macro %s is defined twice: rename one", file, name)
			}
			declared[name] = g.macro(match[1])
		}
	}
	g.templates.Funcs(declared)
	return nil
}

func (g generator) macro(signature string) func(...string) (string, error) {
	parameters := strings.Fields(signature)[1:]
	return func(arguments ...string) (string, error) {
		if len(arguments) != len(parameters) {
			return "", fmt.Errorf("got %d arguments, want %q", len(arguments), parameters)
		}
		values := map[string]string{}
		for i, parameter := range parameters {
			values[parameter] = arguments[i]
		}
		return g.call(signature, values)
	}
}

// call renders a part or a macro, with soft breaks between its lines.
func (g generator) call(name string, values map[string]string) (string, error) {
	var text strings.Builder
	if err := g.templates.ExecuteTemplate(&text, name, values); err != nil {
		return "", err
	}
	var lines []string
	for line := range strings.Lines(strings.TrimSpace(text.String())) {
		lines = append(lines, fit(line)...)
	}
	result := strings.Join(lines, softBreak)
	// A list cannot start on the line of its key.
	if strings.HasPrefix(result, "- ") {
		return softBreak + result, nil
	}
	return result, nil
}

// fit breaks a line at its soft breaks, and indents each piece as far as the first.
func fit(line string) []string {
	start := margin.FindString(line)
	rest := strings.TrimPrefix(line[len(start):], softBreak)
	var lines []string
	for piece := range strings.SplitSeq(rest, softBreak) {
		lines = append(lines, strings.TrimRight(start+piece, " \r\n"))
		start = strings.Repeat(" ", len(start))
	}
	return lines
}

// oneOrList writes one word as it is, and several as a list.
func oneOrList(text string) string {
	words := strings.Fields(text)
	if len(words) == 1 {
		return words[0]
	}
	return `["` + strings.Join(words, `", "`) + `"]`
}
