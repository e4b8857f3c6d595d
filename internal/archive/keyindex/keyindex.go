// Package keyindex says which data files cannot hold a partition key.
//
// It never changes an answer. It speaks of files, whose names fix their content, so it cannot go stale
// about one. Whatever is missing, damaged, denied or another archive's rules nothing out.
//
// The index is a few segments under state/keys/. Each is written once, and needs no other.
//
//	keyindex.go  lookups
//	update.go    which segments are written and deleted
//	segment.go   the bytes of a segment
//	rice.go      the code of its numbers
package keyindex

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dchest/siphash"
	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// Prefix is where the segments lie.
const Prefix = format.StatePrefix + "keys/"

const requestsInFlight = 64

// Index is one archive's key index. It may be used concurrently, and reads each segment's header only once.
type Index struct {
	store  store.Store
	secret [sha256.Size]byte
	last   atomic.Pointer[View]

	mu          sync.Mutex
	offered     map[FileID][]uint32
	offeredKeys int
}

// New returns the index in a store. It reads nothing yet. The salt, which may be empty, keys the fingerprints.
func New(s store.Store, salt string) *Index {
	x := &Index{store: s, secret: sha256.Sum256([]byte("key index " + salt)), offered: map[FileID][]uint32{}}
	x.last.Store(new(View))
	return x
}

func (x *Index) fingerprint(key []byte) uint32 {
	return uint32(siphash.Hash(binary.LittleEndian.Uint64(x.secret[:]), binary.LittleEndian.Uint64(x.secret[8:]), key))
}

// FileID stands for a file's name and size.
type FileID [12]byte

// IDOf returns the id of a file.
func IDOf(file store.Object) FileID {
	sum := sha256.Sum256(fmt.Append(nil, file.Key, " ", file.Size))
	return FileID(sum[:])
}

// View is the index at one time. It may be used concurrently, and for as long as the caller
// likes: as it ages, it only rules out fewer of the files.
type View struct {
	index    *Index
	segments []*segment // by key
	// useless holds the keys of the objects that are no sound segment of this archive.
	useless []string
}

// Read lists the index, and reads the headers of the segments that are new.
// With an error, it still returns a view, which may know less.
func (x *Index) Read(ctx context.Context) (*View, error) {
	objects, err := store.Collect(x.store.List(ctx, Prefix))
	if err != nil {
		return &View{index: x}, err
	}
	known := map[store.Object]*segment{}
	for _, s := range x.last.Load().segments {
		known[s.object] = s
	}
	segments := make([]*segment, len(objects))
	var group errgroup.Group
	group.SetLimit(requestsInFlight)
	for i, object := range objects {
		segments[i] = known[object]
		if segments[i] != nil {
			continue
		}
		group.Go(func() (err error) {
			segments[i], err = x.openSegment(ctx, object)
			if isUseless(err) {
				return nil
			}
			return err
		})
	}
	err = group.Wait()
	view := &View{index: x}
	for i, s := range segments {
		if s == nil {
			view.useless = append(view.useless, objects[i].Key)
		} else {
			view.segments = append(view.segments, s)
		}
	}
	x.last.Store(view)
	return view, err
}

// Knows reports whether the index has the keys of a file.
func (v *View) Knows(file store.Object) bool {
	id := IDOf(file)
	return slices.ContainsFunc(v.segments, func(s *segment) bool {
		_, known := s.numbers[id]
		return known
	})
}

// Answer is what a lookup has found. The zero Answer rules nothing out.
type Answer struct{ segments []segmentAnswer }

// segmentAnswer has the numbers of a segment's files that may hold a key, or is empty if it could not be read.
type segmentAnswer struct {
	numbers map[FileID]uint32
	mayHold map[uint32]bool
	isGone  bool
}

// About reports whether the index knows a file, and whether that may hold one of the keys.
func (a Answer) About(id FileID) (known, mayHold bool) {
	for _, s := range a.segments {
		number, found := s.numbers[id]
		if found && !s.mayHold[number] {
			return true, false
		}
		known = known || found
	}
	return known, true
}

// RulesOut reports whether a file is sure to hold none of the keys.
func (a Answer) RulesOut(file store.Object) bool {
	_, mayHold := a.About(IDOf(file))
	return !mayHold
}

// Names reports whether a file holds one of the keys, unless two keys share a fingerprint.
func (a Answer) Names(file store.Object) bool {
	known, mayHold := a.About(IDOf(file))
	return known && mayHold
}

// Outdated reports whether a segment has been replaced since the view was read, so that a new view would know more.
func (a Answer) Outdated() bool {
	return slices.ContainsFunc(a.segments, func(s segmentAnswer) bool { return s.isGone })
}

// Lookup looks for some partition keys, in one round of requests. One key costs at most a request for each segment.
func (v *View) Lookup(ctx context.Context, keys [][]byte) Answer {
	if len(v.segments) == 0 {
		return Answer{}
	}
	fingerprints := make([]uint32, len(keys))
	for i, key := range keys {
		fingerprints[i] = v.index.fingerprint(key)
	}
	slices.Sort(fingerprints)
	answers := make([]segmentAnswer, len(v.segments))
	var group errgroup.Group
	group.SetLimit(requestsInFlight)
	for i, s := range v.segments {
		group.Go(func() error {
			mayHold, err := s.lookup(ctx, fingerprints)
			answers[i].isGone = errors.Is(err, store.ErrNotFound)
			if err == nil { // or else its files are opened
				answers[i] = segmentAnswer{numbers: s.numbers, mayHold: mayHold}
			}
			return nil
		})
	}
	_ = group.Wait() // none fails
	return Answer{segments: answers}
}

// Keys gathers the partition keys of one file.
type Keys struct {
	index        *Index
	fingerprints []uint32
}

// NewKeys returns those of a file without rows.
func (x *Index) NewKeys() *Keys { return &Keys{index: x} }

// Add notes the key of a row. A null counts as empty.
func (k *Keys) Add(key []byte) {
	fingerprint := k.index.fingerprint(key)
	if n := len(k.fingerprints); n == 0 || k.fingerprints[n-1] != fingerprint {
		k.fingerprints = append(k.fingerprints, fingerprint)
	}
}
