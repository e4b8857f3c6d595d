package storetest

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"ttlarchive/internal/store"
)

// ErrStaged is the failure that a Fault causes.
var ErrStaged = errors.New("staged failure")

// Sweep runs a scenario with storage operation 0 failing, then 1, and so on,
// until a run needs no more operations. Each fails before it takes effect and
// after, both alone and, as in a crash, along with all that follow.
//
// The scenario makes fresh stores, does its work through fault.Wrap, and then
// checks, retries and checks again on the bare stores.
func Sweep(t *testing.T, scenario func(t *testing.T, fault *Fault)) {
	t.Helper()
	for _, mode := range []struct {
		name         string
		after, crash bool
	}{{"before", false, false}, {"after", true, false}, {"crash before", false, true}, {"crash after", true, true}} {
		struck := true
		for n := 0; struck; n++ {
			fault := &Fault{left: n, after: mode.after, crash: mode.crash}
			if !t.Run(fmt.Sprint(mode.name, " ", n), func(t *testing.T) {
				scenario(t, fault)
				if n == 0 && !fault.Struck() {
					t.Error("the scenario used no wrapped store")
				}
			}) {
				return
			}
			struck = fault.Struck()
		}
	}
}

// Fault fails one operation among those of all the stores that it wraps.
type Fault struct {
	after, crash bool

	mu   sync.Mutex
	left int    // operations until the one that fails
	key  string // of that operation
}

// Wrap returns s, subject to the fault.
func (f *Fault) Wrap(s store.Store) store.Store {
	return Hooked{
		Store:  s,
		Before: func(op Op, key string) error { return f.meet(op, key, false) },
		After:  func(op Op, key string) error { return f.meet(op, key, true) },
	}
}

// Struck reports whether an operation has been failed.
func (f *Fault) Struck() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.left < 0
}

// Key returns the key or the prefix of the operation that has been failed.
func (f *Fault) Key() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.key
}

func (f *Fault) meet(op Op, key string, after bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	fails := f.crash && f.left < 0
	if after == f.after {
		if f.left == 0 {
			fails = true
			f.key = key
		}
		f.left--
	}
	if fails {
		return fmt.Errorf("%s %s: %w", op, key, ErrStaged)
	}
	return nil
}
