package main

import (
	"os/exec"
	"strings"
	"testing"
)

// The library is several megabytes, which a cold start pays for.
func TestOnlyTheFunctionsThatPublishLinkIceberg(t *testing.T) {
	for function, want := range map[string]bool{"archiver": false, "catalog": false, "worker": true} {
		packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "ttlarchive/cmd/"+function).Output()
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Contains(string(packages), "github.com/apache/iceberg-go"); got != want {
			t.Errorf("the %s links Iceberg's library = %v, want %v", function, got, want)
		}
	}
}

func TestNoFunctionLinksIon(t *testing.T) {
	for _, function := range []string{"archiver", "catalog", "maintainer", "worker"} {
		packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "ttlarchive/cmd/"+function).Output()
		if err != nil {
			t.Fatal(err)
		}
		if strings.Contains(string(packages), "github.com/amazon-ion/") {
			t.Errorf("the %s links Ion's library, which only import needs", function)
		}
	}
}
