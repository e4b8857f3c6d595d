//go:build e2e

// Package e2e tests the built programs from outside, against real servers that stand in for AWS. Run it by
// make e2e, which installs them. Servers listen on loopback, and every child process gets dummy credentials.
//
// The harness_ files hold one stand-in each; the other files hold the tests. No test but TestRightsSuffice
// is parallel: that is how it comes last, and sees the requests of all the others.
package e2e

import (
	"fmt"
	"os"
	"sync"
	"testing"
)

// checkout is the root of the module, relative to this package.
const checkout = ".."

// scratch is a directory for what outlives a single test.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "ttlarchive-e2e-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
	stopServers()
	if err := os.RemoveAll(scratch); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

// shared makes something on first use, for all tests, so that running one test starts only what it needs.
func shared[T any](create func() (T, error)) func(*testing.T) T {
	once := sync.OnceValues(create)
	return func(t *testing.T) T {
		t.Helper()
		value, err := once()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
