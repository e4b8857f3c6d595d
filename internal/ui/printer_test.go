package ui

import (
	"errors"
	"strings"
	"testing"
)

type named struct{ Name string }

func (n named) String() string { return "name:\n" + n.Name }

func TestAPrinterKeepsItsStreamsApartAndSafe(t *testing.T) {
	var stdout, stderr strings.Builder
	p := Printer{Stdout: &stdout, Stderr: &stderr}
	outcome := named{"a\u009b"}
	if err := errors.Join(p.Result(false, outcome), p.Result(true, outcome)); err != nil {
		t.Fatal(err)
	}
	p.Warn("100%\x1b")
	p.Problem(errors.New("lost"))
	if got, want := stdout.String(), "name:\na\\u009b\n"+`{"Name":"a\u009b"}`+"\n"; got != want {
		t.Errorf("stdout has %q, want %q", got, want)
	}
	if got, want := stderr.String(), "ttlarchive: warning: 100%\\u001b\nttlarchive: lost\n"; got != want {
		t.Errorf("stderr has %q, want %q", got, want)
	}
}
