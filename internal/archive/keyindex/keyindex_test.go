package keyindex_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/keyindex"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// file holds the keys from..to-1.
type file struct{ from, to int }

func (f file) object() store.Object { return store.Object{Key: fmt.Sprint(f.from, "-", f.to), Size: 1} }

func keyOf(n int) []byte { return fmt.Append(nil, "user#", n) }

func filesOf(count, keys int) (files []file) {
	for i := range count {
		files = append(files, file{i * keys, (i + 1) * keys})
	}
	return files
}

func read(t *testing.T, x *keyindex.Index) *keyindex.View {
	view, err := x.Read(t.Context())
	archivetest.Must(t, err)
	return view
}

// update makes the index speak of the files, and offers the keys of those that it lacks.
func update(t *testing.T, x *keyindex.Index, files []file) {
	view := read(t, x)
	var objects []store.Object
	for _, f := range files {
		objects = append(objects, f.object())
		if view.Knows(f.object()) {
			continue
		}
		keys := x.NewKeys()
		for n := f.from; n < f.to; n++ {
			keys.Add(keyOf(n))
		}
		x.Offer(t.Context(), f.object(), keys)
	}
	_, err := x.Update(t.Context(), view, objects)
	archivetest.Must(t, err)
}

// candidates returns the files that are not ruled out.
func candidates(t *testing.T, view *keyindex.View, files []file, numbers ...int) []file {
	var keys [][]byte
	for _, n := range numbers {
		keys = append(keys, keyOf(n))
	}
	answer := view.Lookup(t.Context(), keys)
	return slices.DeleteFunc(slices.Clone(files), func(f file) bool { return answer.RulesOut(f.object()) })
}

func segments(t *testing.T, in store.Store) []store.Object {
	objects, err := store.Collect(in.List(t.Context(), keyindex.Prefix))
	archivetest.Must(t, err)
	return objects
}

func TestItNamesTheFilesOfAKeyWhileFilesComeAndGo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	stored := new(storetest.Memory)
	var files []file
	for range 60 {
		from := random.IntN(200_000)
		files = append(files, file{from, from + random.IntN(1<<random.IntN(18))})
		var gone []file
		if random.IntN(3) == 0 {
			i := random.IntN(len(files))
			gone = append(gone, files[i])
			files = slices.Delete(files, i, i+1)
		}
		update(t, keyindex.New(stored, "salt"), files)

		view := read(t, keyindex.New(stored, "salt"))
		if len(gone) > 0 && view.Knows(gone[0].object()) {
			t.Fatalf("it still knows %v", gone)
		}
		for _, count := range []int{1, 1, 3, 100} {
			numbers := []int{from}
			for len(numbers) < count {
				numbers = append(numbers, random.IntN(300_000))
			}
			want := slices.DeleteFunc(slices.Clone(files), func(f file) bool {
				return !slices.ContainsFunc(numbers, func(n int) bool { return f.from <= n && n < f.to })
			})
			if got := candidates(t, view, files, numbers...); !slices.Equal(got, want) {
				t.Fatalf("for %v it names %v, want %v", numbers, got, want)
			}
		}
		if count := len(segments(t, stored)); count > 4 {
			t.Fatalf("it has %d segments", count)
		}
	}
}

func TestItTakesUnderFourBytesForEachKeyOfAFile(t *testing.T) {
	for _, size := range []struct{ files, keys int }{{365, 40}, {3650, 100}, {365, 2740}, {2, 200_000}} {
		stored := new(storetest.Memory)
		update(t, keyindex.New(stored, "salt"), filesOf(size.files, size.keys))
		var bytes int64
		for _, segment := range segments(t, stored) {
			bytes += segment.Size
		}
		perKey := float64(bytes) / float64(size.files*size.keys)
		t.Logf("%+v: %.2f bytes", size, perKey)
		if perKey == 0 || perKey > 4 {
			t.Errorf("%+v take %.2f bytes for each key", size, perKey)
		}
	}
}

func TestDamageNeverRulesOutAFileThatHoldsTheKey(t *testing.T) {
	for _, files := range [][]file{filesOf(3, 10), filesOf(20, 6000)} { // one is read whole, the other in ranges
		sound := new(storetest.Memory)
		update(t, keyindex.New(sound, "salt"), files)
		key := segments(t, sound)[0].Key
		var all []int
		for n := 0; n < files[0].to; n += 1 + files[0].to/1000 { // which meet every bucket
			all = append(all, n)
		}
		random := rand.New(rand.NewPCG(3, 4))
		for range 100 {
			damaged := sound.Clone()
			content, version, err := damaged.Get(t.Context(), key)
			archivetest.Must(t, err)
			content = slices.Clone(content)
			at := random.IntN(min(len(content), 1<<(4+random.IntN(20))))
			content[at] ^= 1 << random.IntN(8)
			if random.IntN(5) == 0 {
				content = content[:at]
			}
			archivetest.Must(t, damaged.Swap(t.Context(), key, content, version))
			if got := candidates(t, read(t, keyindex.New(damaged, "salt")), files, all...); !slices.Equal(got, files) {
				t.Fatalf("with damage at %d, it names only %v", at, got)
			}
		}
	}
}

func TestAnotherArchivesIndexRulesNothingOutAndIsReplaced(t *testing.T) {
	stored := new(storetest.Memory)
	files := filesOf(3, 10)
	update(t, keyindex.New(stored, "other"), files)
	x := keyindex.New(stored, "salt")
	if got := candidates(t, read(t, x), files, 0); len(got) != 3 {
		t.Errorf("it names only %v", got)
	}
	update(t, x, files)
	if got := candidates(t, read(t, x), files, 0); len(got) != 1 || len(segments(t, stored)) != 1 {
		t.Errorf("it names %v, from %v", got, segments(t, stored))
	}
}

func TestAnOpenIndexCostsOneRequestForEachLargeSegment(t *testing.T) {
	counted := storetest.NewDistant(new(storetest.Memory), storetest.Always(0))
	files := append(filesOf(10, 20_000), file{5, 10})
	x := keyindex.New(counted, "salt")
	update(t, x, files[:10])
	update(t, x, files)
	read(t, x)
	counted.Requests()
	got := candidates(t, read(t, x), files, 7)
	if requests := counted.Requests(); len(got) != 2 || requests != 2 { // the listing is the other
		t.Errorf("it names %v in %d requests", got, requests)
	}
}

func TestAFileThatChangesEachHourLeavesALargeSegmentAlone(t *testing.T) {
	stored := new(storetest.Memory)
	x := keyindex.New(stored, "salt")
	old := filesOf(10, 20_000)
	update(t, x, old)
	large := segments(t, stored)[0]
	for hour := range 24 {
		update(t, x, append(slices.Clone(old), file{0, 1000 * hour}))
	}
	if now := segments(t, stored); len(now) != 2 || !slices.Contains(now, large) {
		t.Errorf("the segments are %v, and the large one was %v", now, large)
	}
}
