package maintain_test

import (
	"strings"
	"sync"
	"testing"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/verify"
)

func maintained(t *testing.T) store.Store {
	stored, _ := ofAnOldStack(t)
	maintainWhile(t, stored, true, nil)
	return stored
}

// For 15 minutes after versioning is turned on, S3 may answer 404 for an object that it lists.
func TestAFalse404IsNotTakenForALoss(t *testing.T) {
	for _, hidden := range []string{format.ManifestKey, format.LedgerRootKey, ledger.PartKey(someDay)} {
		t.Run(hidden, func(t *testing.T) {
			t.Parallel()
			flaky := storetest.Hooked{Store: maintained(t), Before: hide(hidden, 2)}
			report, err := verify.Run(t.Context(), archivetest.Open(t, flaky), verify.Options{Quick: true})
			if err != nil || len(report.Problems) > 0 {
				t.Errorf("after two 404s, verify finds %v: %v", report.Problems, err)
			}
		})
	}
}

func TestALasting404FailsTheRunAndSaysWhy(t *testing.T) {
	t.Parallel()
	stored := maintained(t)
	flaky := storetest.Hooked{Store: stored, Before: hide(format.ManifestKey, 100)}
	report, err := quietMaintainer(flaky).Run(t.Context())
	if err == nil || !strings.Contains(err.Error(), "versioning is turned on") || len(report.Missing) > 0 {
		t.Errorf("the run misses %v, and its error is %v", report.Missing, err)
	}
	if later := maintainWhile(t, stored, true, nil); len(later.Missing) > 0 {
		t.Errorf("the next run misses %v", later.Missing)
	}
}

// hide answers the first reads of a key with a 404.
func hide(hidden string, reads int) storetest.Hook {
	var mu sync.Mutex
	return func(op storetest.Op, key string) error {
		mu.Lock()
		defer mu.Unlock()
		if op != storetest.Get || key != hidden || reads == 0 {
			return nil
		}
		reads--
		return store.ErrNotFound
	}
}

func TestAnIdleRunAndAReaderConfirmNothing(t *testing.T) {
	stored := maintained(t)
	watched := storetest.Hooked{Store: stored, Before: func(op storetest.Op, prefix string) error {
		if op == storetest.List && strings.HasSuffix(prefix, ".json") {
			t.Errorf("%s was looked for in a listing", prefix)
		}
		return nil
	}}
	maintainWhile(t, watched, true, nil)
	archivetest.Files(t, watched)
	_, err := archivetest.Open(t, watched).Ledger().ReadDay(t.Context(), someDay+100)
	archivetest.Must(t, err)
}
