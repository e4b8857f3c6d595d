package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/keyindex"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// withIndexAccidents lets some steps end in an accident to the key index. The oracle takes no
// notice of those. They have dice of their own, so that a seed's steps are the same without them.
func withIndexAccidents(seed uint64, steps []step) []step {
	d := dice{rand.New(rand.NewPCG(seed, 1))}
	for i, first := range steps {
		if !d.oneIn(3) {
			continue
		}
		accident := d.indexAccident()
		steps[i] = func(h *history) {
			first(h)
			accident(h)
		}
	}
	return steps
}

func (d dice) indexAccident() step {
	kind, which := d.IntN(4), d.IntN(1<<20)
	return func(h *history) {
		keys := archivetest.Keys(h.t, h.bucket, keyindex.Prefix)
		if kind == 0 && keys != nil {
			h.log("# a bit flips in %s", keys[0])
			content := slices.Clone(h.get(h.bucket, keys[0]))
			content[which/8%len(content)] ^= 1 << (which % 8)
			h.put(h.bucket, keys[0], content)
		}
		if kind == 1 || kind == 2 {
			h.log("aws s3 rm --recursive s3://archive/%s", keyindex.Prefix)
			archivetest.Must(h.t, h.bucket.Delete(h.t.Context(), keys...))
		}
		if kind >= 2 {
			taken := max(0, len(h.backups)-1-which%4)
			h.log("aws s3 sync backup-after-step-%d/%s s3://archive/%[2]s", taken, keyindex.Prefix)
			h.copyFrom(h.backups[taken], keyindex.Prefix)
		}
	}
}

// checkLookup compares find --pk with the whole of find, which the oracle judges. It
// takes another key at each step, and while the archive is sound, asks the oracle too.
func (h *history) checkLookup(all shownRows, allErr error) {
	pk := lives[len(h.typed)%len(lives)].pk
	got, err := h.find("--pk", pk)
	want := maps.Clone(all)
	maps.DeleteFunc(want, func(s sighting, _ parts) bool { return s.pk != pk })
	if !maps.Equal(got, want) || allErr != nil && err == nil {
		h.fail("find --pk differs from find", "for %s it shows %v and %v, want %v and %v", pk, got, err, want, allErr)
	}
	for _, f := range h.fates {
		if f.pk == pk && f.inSight() && h.isMissing(f, got) && !h.damaged {
			h.fail("find --pk lacks a row", "%v", f.sighting)
		}
	}
}

// checkCount compares find --count, which may go by the ledger and by state/, with the rows that find shows.
func (h *history) checkCount(all shownRows, allErr error) {
	if allErr != nil { // a count need not open a damaged file
		return
	}
	got, err := h.execute("", "find", "--count")
	if err != nil || got != fmt.Sprintln(len(all)) {
		h.fail("find --count differs from find", "it gives %q and %v, want %d", got, err, len(all))
	}
}

// checkIndexHasForgotten follows an erasure. It looks in the index for every file that a step has left.
func (h *history) checkIndexHasForgotten() {
	if versions := archivetest.Keys(h.t, h.bucket.Noncurrent(), keyindex.Prefix); versions != nil {
		h.fail("the index keeps versions", "%q", versions)
	}
	view := h.indexView()
	for _, backup := range h.backups {
		files, err := store.Collect(backup.List(h.t.Context(), format.DataPrefix))
		archivetest.Must(h.t, err)
		for _, file := range files {
			if view.Knows(file) && !h.has(file.Key) {
				h.fail("the index keeps a replaced file", "%s", file.Key)
			}
		}
	}
}

// checkIndexIsWhole follows a compaction.
func (h *history) checkIndexIsWhole() {
	view := h.indexView()
	for _, file := range archivetest.Files(h.t, h.bucket) {
		if file.Generation > 0 && !view.Knows(file.Object) {
			h.fail("the index lacks a merged file", "%s", file.Key())
		}
	}
}

func (h *history) indexView() *keyindex.View {
	view, err := archivetest.Open(h.t, h.bucket).Index.Read(h.t.Context())
	archivetest.Must(h.t, err)
	return view
}
