package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func TestTheCommittedTemplateIsFresh(t *testing.T) {
	want, err := generate(sources)
	if err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile("../template.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if strings.ReplaceAll(string(got), "\r\n", "\n") != want {
		t.Error("template.yaml is not what template/ gives: make the change in template/, and run make template")
	}
}

const pair = `{{define "pair First Second"}}
A: {{.First}}
B:
- {{.Second}}
{{end}}`

const list = `{{define "list Items"}}{{range words .Items}}
- {{.}}{{end}}
{{end}}`

func generateFrom(stack, macros string) (string, error) {
	return generate(fstest.MapFS{
		"stack.yaml.tmpl":  {Data: []byte(stack)},
		"macros-test.tmpl": {Data: []byte(macros)},
	})
}

func TestAResultIsIndentedToFitItsLine(t *testing.T) {
	got, err := generateFrom("List:\n  - {{pair \"1\" (pair \"2\" \"3\")}}\n\nEnd: 4\n", pair)
	const want = `List:
  - A: 1
    B:
    - A: 2
      B:
      - 3

End: 4
`
	if err != nil || got != want {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

func TestAListFitsAfterAKeyAndInAList(t *testing.T) {
	got, err := generateFrom("A: {{list \"1 2\"}}\n{{list \"3 4\"}}\n- {{list \"5 6\"}}\n", list)
	const want = "A:\n- 1\n- 2\n- 3\n- 4\n- - 5\n  - 6\n"
	if err != nil || got != want {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

func TestAMistakeInAPartIsNamed(t *testing.T) {
	for _, test := range []struct{ stack, macros, want string }{
		{`{{pair "1"}}`, pair, `got 1 arguments, want ["First" "Second"]`},
		{`{{pear}}`, pair, `stack.yaml.tmpl:1: function "pear" not defined`},
		{`{{part "gone"}}`, pair, `gone.yaml.tmpl`},
		{`{{one "1"}}`, `{{define "one Value"}}{{.Other}}{{end}}`, `no entry for key "Other"`},
		{`{{pair}}`, pair + `{{define "pair"}}{{end}}`, `pair is defined twice`},
	} {
		if _, err := generateFrom(test.stack, test.macros); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %s", test.stack, err, test.want)
		}
	}
}
