package verify_test

import (
	"fmt"
	"strings"
	"testing"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/verify"
)

// withFrozenVersions is a store whose versions of data files cannot be read for now.
type withFrozenVersions struct{ store.Store }

func (s withFrozenVersions) Noncurrent() store.Store {
	return storetest.Hooked{Store: s.Store.Noncurrent(), Before: func(op storetest.Op, key string) error {
		if (op == storetest.Get || op == storetest.ReadAt) && strings.HasPrefix(key, format.DataPrefix) {
			return fmt.Errorf("%w: in Glacier", store.ErrUnreadable)
		}
		return nil
	}}
}

func TestAVersionThatWasOutOfReachIsLookedIntoAgain(t *testing.T) {
	stored := shop(t)
	archivetest.Must(t, stored.Delete(t.Context(), archivetest.Keys(t, stored, format.DataPrefix)...))
	daily := verify.Options{Quick: true, Versions: true}
	_, err := verify.Run(t.Context(), archivetest.Open(t, withFrozenVersions{stored}), daily)
	archivetest.Must(t, err)
	found, err := verify.Run(t.Context(), archivetest.Open(t, stored), daily)
	if err != nil || len(found.Missing) != 1 {
		t.Errorf("got %+v and %v, want the deleted file", found, err)
	}
}
