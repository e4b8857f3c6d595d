package store_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

func TestUpdateTriesAgainAndSaysWhenItGivesUp(t *testing.T) {
	for races, wantErr := range map[int]error{3: nil, 1000: store.ErrChanged} {
		synctest.Test(t, func(t *testing.T) {
			stored := new(storetest.Memory)
			adding := func(text string) func([]byte) ([]byte, error) {
				return func(content []byte) ([]byte, error) { return append(content, text...), nil }
			}
			left := races
			contended := storetest.Hooked{Store: stored, Before: func(op storetest.Op, key string) error {
				if op != storetest.Swap || left == 0 {
					return nil
				}
				left--
				return store.Update(t.Context(), stored, key, adding("x"))
			}}
			err := store.Update(t.Context(), contended, "key", adding("ours"))
			content, _, _ := stored.Get(t.Context(), "key")
			if !errors.Is(err, wantErr) || strings.HasSuffix(string(content), "xxxours") != (wantErr == nil) {
				t.Errorf("after %d races: %q and %v", races, content, err)
			}
		})
	}
}

func TestGroupCommitWritesForAllWhoWaitAndForNoneWhoLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var writes []string
		proceed := make(chan struct{})
		group := store.NewGroupCommit(func(ctx context.Context, changes []string) error {
			writes = append(writes, strings.Join(changes, ""))
			<-proceed
			return ctx.Err()
		})
		results := map[string]chan error{}
		cancels := map[string]context.CancelFunc{}
		for _, change := range []string{"a", "b", "c", "d", "e"} {
			ctx, cancel := context.WithCancel(t.Context())
			result := make(chan error, 1)
			results[change], cancels[change] = result, cancel
			go func() { result <- group.Commit(ctx, change) }()
			synctest.Wait()
		}
		// One caller leaves while it waits, one while it writes, and one while another writes its change.
		for _, leaving := range []string{"c", "b", "e"} {
			cancels[leaving]()
			synctest.Wait()
			proceed <- struct{}{}
			synctest.Wait()
		}
		wantErrs := map[string]error{"b": context.Canceled, "c": context.Canceled}
		for change, result := range results {
			if err := <-result; !errors.Is(err, wantErrs[change]) {
				t.Errorf("%s: got %v, want %v", change, err, wantErrs[change])
			}
		}
		if !slices.Equal(writes, []string{"a", "bde", "de"}) {
			t.Errorf("the writes were %q", writes)
		}
	})
}
