package store_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// TestContract holds every store to the promises of the interface.
func TestContract(t *testing.T) {
	stores := map[string]func(*testing.T) store.Store{
		"directory": func(t *testing.T) store.Store { return store.Dir(filepath.Join(t.TempDir(), "not", "yet")) },
		"S3":        func(t *testing.T) store.Store { return storetest.S3(t).Store },
		"S3 prefix": func(t *testing.T) store.Store {
			server := storetest.S3(t)
			create(t, server.Store, "a/b-neighbour/data/x", "outside")
			return store.S3(server.Client, storetest.Bucket, "a/b")
		},
		"memory": func(*testing.T) store.Store { return &storetest.Memory{} },
		"hooked": func(*testing.T) store.Store { return storetest.Hooked{Store: &storetest.Memory{}} },
	}
	promises := map[string]func(*testing.T, store.Store){
		"starts empty":                  startsEmpty,
		"Create can be repeated":        createCanBeRepeated,
		"Create repairs a damaged copy": createRepairs,
		"ReadAt fills or fails":         readAtFillsOrFails,
		"Swap checks the version":       swapChecksVersion,
		"Swap loses no update":          swapLosesNoUpdate,
		"List is in byte order":         listIsInByteOrder,
		"List sees a replaced object":   listSeesReplacedObject,
		"Delete takes many and missing": deleteTakesManyAndMissing,
		"No version is current":         currentObjectsAreNoVersions,
		"keys stay below the root":      keysStayBelowRoot,
		"a cancelled call does nothing": cancelledCallDoesNothing,
	}
	for kind, open := range stores {
		for promise, check := range promises {
			t.Run(kind+"/"+promise, func(t *testing.T) {
				t.Parallel()
				check(t, open(t))
			})
		}
	}
}

func startsEmpty(t *testing.T, s store.Store) {
	wantKeys(t, s, "")
	_, _, err := s.Get(t.Context(), "data/x")
	wantError(t, err, store.ErrNotFound, s.URL("data/x"))
	wantError(t, s.ReadAt(t.Context(), "data/x", make([]byte, 1), 0), store.ErrNotFound, s.URL("data/x"))
}

func createRepairs(t *testing.T, s store.Store) {
	long := strings.Repeat("0123456789", 60_000) // compared in several pieces
	for _, damaged := range []string{"", long[:100], long + "x", "x" + long[1:], long[:len(long)-1] + "x"} {
		create(t, s, "file", damaged)
		create(t, s, "file", long)
		if got, _, err := s.Get(t.Context(), "file"); err != nil || string(got) != long {
			t.Errorf("a damaged copy of %d bytes was not repaired: %v", len(damaged), err)
		}
	}
	wantKeys(t, s, "", "file")
}

func TestDeleteGoesOnAfterABadKey(t *testing.T) {
	for _, s := range []store.Store{store.Dir(t.TempDir()), storetest.S3(t).Store, &storetest.Memory{}} {
		create(t, s, "a", "x")
		create(t, s, "z", "x")
		wantError(t, s.Delete(t.Context(), "a", "../m", "z"), nil, "../m")
		wantKeys(t, s, "")
	}
}

func createCanBeRepeated(t *testing.T, s store.Store) {
	for key, content := range map[string]string{"data/dt=2026-12-01/a b+é%20.parquet": "first", "empty": ""} {
		create(t, s, key, content)
		create(t, s, key, content)
		wantContent(t, s, key, content)
		for object, err := range s.List(t.Context(), key) {
			want := store.Object{Key: key, Size: int64(len(content)), Tag: object.Tag, Stored: object.Stored}
			if err != nil || object != want || object.Tag == "" || object.Stored.IsZero() {
				t.Errorf("listed %v, %v; want %v", object, err, want)
			}
		}
	}
	wantKeys(t, s, "", "data/dt=2026-12-01/a b+é%20.parquet", "empty")
}

func readAtFillsOrFails(t *testing.T, s store.Store) {
	create(t, s, "digits", "0123456789")
	p := make([]byte, 4)
	for offset, want := range map[int64]string{0: "0123", 3: "3456", 6: "6789"} {
		if err := s.ReadAt(t.Context(), "digits", p, offset); err != nil || string(p) != want {
			t.Errorf("at %d: got %q, %v; want %q", offset, p, err, want)
		}
	}
	for _, offset := range []int64{-1, 7, 10, 99} {
		// A caller would take io.EOF for the regular end of its input.
		err := s.ReadAt(t.Context(), "digits", p, offset)
		if err == nil || errors.Is(err, io.EOF) || errors.Is(err, store.ErrNotFound) {
			t.Errorf("at %d: got %v, want a failure", offset, err)
		}
	}
}

func swapChecksVersion(t *testing.T, s store.Store) {
	ctx := t.Context()
	must(t, s.Swap(ctx, "state/a.json", []byte("one"), ""))
	wantError(t, s.Swap(ctx, "state/a.json", []byte("rival"), ""), store.ErrChanged)
	first := wantContent(t, s, "state/a.json", "one")
	must(t, s.Swap(ctx, "state/a.json", []byte("two"), first))
	wantError(t, s.Swap(ctx, "state/a.json", []byte("stale"), first), store.ErrChanged)
	second := wantContent(t, s, "state/a.json", "two")
	wantKeys(t, s, "", "state/a.json")
	must(t, s.Delete(ctx, "state/a.json"))
	wantError(t, s.Swap(ctx, "state/a.json", []byte("gone"), second), store.ErrChanged)
}

func swapLosesNoUpdate(t *testing.T, s store.Store) {
	const writers, each = 4, 5
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			if err := count(t.Context(), s, each); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	wantContent(t, s, "counter", strconv.Itoa(writers*each))
}

// count adds one to the object "counter", n times.
func count(ctx context.Context, s store.Store, n int) error {
	for n > 0 {
		data, version, err := s.Get(ctx, "counter")
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		value, _ := strconv.Atoi(string(data))
		if err := s.Swap(ctx, "counter", []byte(strconv.Itoa(value+1)), version); err == nil {
			n--
		} else if !errors.Is(err, store.ErrChanged) {
			return err
		}
	}
	return nil
}

func listIsInByteOrder(t *testing.T, s store.Store) {
	keys := []string{"B", "a-b", "a.b", "a/b/c", "a/bc", "a/c", "a0", "é"}
	for _, key := range slices.Backward(keys) {
		create(t, s, key, key)
	}
	wantKeys(t, s, "", keys...)
	wantKeys(t, s, "a", keys[1:7]...)
	wantKeys(t, s, "a/", "a/b/c", "a/bc", "a/c")
	wantKeys(t, s, "a/b", "a/b/c", "a/bc")
	wantKeys(t, s, "none/")
	for object := range s.List(t.Context(), "a/") {
		if object.Key != "a/b/c" {
			t.Errorf("first key is %q", object.Key)
		}
		break // The runtime panics if List goes on.
	}
}

func listSeesReplacedObject(t *testing.T, s store.Store) {
	generation := func(n int) string { return fmt.Sprintf("day/g%06d", n) }
	create(t, s, generation(0), "rows")
	done := make(chan error, 1)
	go func() {
		var err error
		for n := 0; n < 50 && err == nil; n++ {
			err = errors.Join(s.Create(t.Context(), generation(n+1), strings.NewReader("rows")),
				s.Delete(t.Context(), generation(n)))
		}
		done <- err
	}()
	for len(done) == 0 {
		if len(list(t, s, "day/")) == 0 {
			t.Error("listed neither an object nor its replacement")
		}
	}
	must(t, <-done)
}

func deleteTakesManyAndMissing(t *testing.T, s store.Store) {
	keys := make([]string, 2001)
	for i := range keys {
		keys[i] = fmt.Sprint("data/", i)
	}
	for _, key := range []string{keys[0], keys[999], keys[1000], keys[2000], "kept"} {
		create(t, s, key, "x")
	}
	must(t, s.Delete(t.Context()))
	must(t, s.Delete(t.Context(), keys...))
	wantKeys(t, s, "", "kept")
}

func keysStayBelowRoot(t *testing.T, s store.Store) {
	for _, key := range []string{"/x", "a//x", "a/"} {
		wantError(t, s.Create(t.Context(), key, strings.NewReader("x")), nil)
		wantError(t, s.Swap(t.Context(), key, nil, ""), nil)
	}
	for _, key := range []string{"", ".", "../x", "a/../../x", "a//../../x"} {
		_, _, getErr := s.Get(t.Context(), key)
		for op, err := range map[string]error{
			"Create": s.Create(t.Context(), key, strings.NewReader("x")),
			"Swap":   s.Swap(t.Context(), key, nil, ""),
			"Get":    getErr,
			"Delete": s.Delete(t.Context(), key),
		} {
			if err == nil || errors.Is(err, store.ErrNotFound) {
				t.Errorf("%s(%q) = %v, want a refusal", op, key, err)
			}
		}
	}
	wantKeys(t, s, "")
}

func cancelledCallDoesNothing(t *testing.T, s store.Store) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, s.Create(ctx, "x", strings.NewReader("x")), context.Canceled)
	wantError(t, listError(ctx, s, ""), context.Canceled)
	wantKeys(t, s, "")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, s store.Store, key, content string) {
	t.Helper()
	must(t, s.Create(t.Context(), key, bytes.NewReader([]byte(content))))
}

func list(t *testing.T, s store.Store, prefix string) (keys []string) {
	t.Helper()
	for object, err := range s.List(t.Context(), prefix) {
		must(t, err)
		keys = append(keys, object.Key)
	}
	return keys
}

func listError(ctx context.Context, s store.Store, prefix string) error {
	for _, err := range s.List(ctx, prefix) {
		if err != nil {
			return err
		}
	}
	return nil
}

func wantKeys(t *testing.T, s store.Store, prefix string, want ...string) {
	t.Helper()
	if got := list(t, s, prefix); !slices.Equal(got, want) {
		t.Errorf("List(%q) = %q, want %q", prefix, got, want)
	}
}

func wantContent(t *testing.T, s store.Store, key, want string) store.Version {
	t.Helper()
	data, version, err := s.Get(t.Context(), key)
	if err != nil || string(data) != want {
		t.Errorf("Get(%q) = %q, %v; want %q", key, data, err, want)
	}
	return version
}

// wantError checks that err is target, unless that is nil, and says each phrase.
func wantError(t *testing.T, err, target error, phrases ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got error %v, want one that is %v and says %q", err, target, phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("error %q does not say %q", err, phrase)
		}
	}
}

func TestOpen(t *testing.T) {
	server := storetest.S3(t)
	client := func() (*s3.Client, error) { return server.Client, nil }
	for url, want := range map[string]string{
		"s3://bucket":        "s3://bucket/key",
		"s3://bucket/":       "s3://bucket/key",
		"S3://bucket/a b/c/": "s3://bucket/a b/c/key",
		"./archive/":         filepath.Join("archive", "key"),
		"s3":                 filepath.Join("s3", "key"),
	} {
		s, err := store.Open(url, client)
		must(t, err)
		if got := s.URL("key"); got != want {
			t.Errorf("Open(%q) puts a key at %q, want %q", url, got, want)
		}
	}
	for _, url := range []string{
		"", "s3://", "s3:///prefix", "s3:/bucket", "s3:bucket", "s3://my bucket", "s3://bucket//a", "s3://bucket/../a",
		"gs://bucket", "file:///archive", "arn:aws:s3:::bucket",
	} {
		_, err := store.Open(url, client)
		wantError(t, err, store.ErrBadURL, url, "s3://my-bucket/")
	}
	_, err := store.Open("store_test.go", client)
	wantError(t, err, store.ErrBadURL, "store_test.go", "is a file")
}

func TestOpenNeedsAClientOnlyForS3(t *testing.T) {
	broken := errors.New("no Region")
	client := func() (*s3.Client, error) { return nil, broken }
	_, err := store.Open("archive", client)
	must(t, err)
	_, err = store.Open("s3://bucket", client)
	wantError(t, err, broken, "s3://bucket")
}
