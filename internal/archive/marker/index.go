package marker

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// inlineBytes is the size up to which the index holds a marker's hashes too.
const inlineBytes = 4 << 10

// index is state/markers.json. It saves a request for each marker, and gives the
// markers numbers, so that a few ranges can say which ones a file has been
// checked against. The listing of erasures/ alone says which markers are in force.
type index struct {
	// Epoch is random. When the index is lost, it tells the new numbers from the old.
	Epoch   string       `json:"epoch"`
	Entries []indexEntry `json:"markers"` // by number
}

// sealedIndex is the stored form. A changed hash could show an erased row, so
// the index counts only if it matches its digest.
type sealedIndex struct {
	Format int            `json:"format"`
	Digest string         `json:"digest"`
	Index  jsontext.Value `json:"index"`
}

func (x *index) encode() ([]byte, error) {
	content, err := json.Marshal(x)
	if err != nil {
		return nil, err
	}
	return json.Marshal(sealedIndex{Format: format.StateVersion, Digest: format.HashOf(content), Index: content})
}

type indexEntry struct {
	Number int64  `json:"number"`
	Key    string `json:"key"`
	Size   int64  `json:"size"`
	// Marker lacks its hashes if Size is over inlineBytes.
	Marker *Marker `json:"marker"`

	digest, before Digest // of its key, and of the keys of all earlier entries
}

// sumKeys must follow a change of the entries.
func (x *index) sumKeys() {
	var sum Digest
	for i := range x.Entries {
		entry := &x.Entries[i]
		entry.digest = digestOf(entry.Key)
		entry.before = sum
		sum += entry.digest
	}
}

// decodeIndex returns an empty index for one that is missing or damaged.
func decodeIndex(content []byte) *index {
	var sealed sealedIndex
	if json.Unmarshal(content, &sealed) != nil || sealed.Format != format.StateVersion {
		return new(index)
	}
	x := new(index)
	if format.HashOf(sealed.Index) != sealed.Digest || json.Unmarshal(sealed.Index, x) != nil {
		return new(index)
	}
	for i, entry := range x.Entries {
		if entry.Marker == nil || entry.Marker.check() != nil || i > 0 && entry.Number <= x.Entries[i-1].Number {
			return new(index)
		}
		entry.Marker.object = store.Object{Key: entry.Key, Size: entry.Size}
	}
	x.sumKeys()
	return x
}

func loadIndex(ctx context.Context, archive store.Store) (*index, error) {
	content, _, err := archive.Get(ctx, format.MarkerIndexKey)
	if err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, store.ErrUnreadable) {
		return nil, err
	}
	return decodeIndex(content), nil
}

func (x *index) byObject() map[store.Object]indexEntry {
	entries := make(map[store.Object]indexEntry, len(x.Entries))
	for _, entry := range x.Entries {
		entries[entry.Marker.object] = entry
	}
	return entries
}

// add gives a marker a number above all others. The number follows the clock, so
// that it is new even if an older copy of the index has been put back.
func (x *index) add(m *Marker) {
	number := time.Now().UnixMicro()
	if n := len(x.Entries); n > 0 {
		number = max(number, x.Entries[n-1].Number+1)
	}
	if x.Epoch == "" {
		x.Epoch = rand.Text()
	}
	indexed := &Marker{Header: m.Header, Terms: slices.Clone(m.Terms), object: m.object}
	if !indexed.inline() {
		for i := range indexed.Terms {
			indexed.Terms[i].Hashes = nil
		}
	}
	x.Entries = append(x.Entries, indexEntry{Number: number, Key: m.Key(), Size: m.object.Size, Marker: indexed})
}

func (m *Marker) inline() bool { return m.object.Size <= inlineBytes }

// Register adds the set's markers to the stored index, and returns the set with
// their numbers. A job calls it before it records what it has checked.
func (s *Set) Register(ctx context.Context) (*Set, error) {
	var latest *index
	err := store.Update(ctx, s.archive, format.MarkerIndexKey, func(content []byte) ([]byte, error) {
		latest = decodeIndex(content)
		changed, err := s.dropDeleted(ctx, latest)
		if err != nil {
			return nil, err
		}
		indexed := latest.byObject()
		for _, e := range s.entries {
			if _, known := indexed[e.marker.object]; !known {
				latest.add(e.marker)
				changed = true
			}
		}
		if !changed {
			return nil, nil
		}
		return latest.encode()
	})
	if errors.Is(err, store.ErrUnreadable) {
		return s, nil // without numbers, work is only done again
	}
	if err != nil {
		return nil, err
	}
	latest.sumKeys()
	registered := newSet(s.archive, s.entries, latest)
	registered.tombstones = s.tombstones
	registered.holds = s.holds
	return registered, nil
}

// dropDeleted takes deleted markers out of the index, so that their hashes go too.
func (s *Set) dropDeleted(ctx context.Context, x *index) (dropped bool, err error) {
	var kept []indexEntry
	for _, entry := range x.Entries {
		if s.find(entry.Key) == nil {
			// It may only be newer than the set's listing.
			err := s.archive.ReadAt(ctx, entry.Key, make([]byte, 1), 0)
			if errors.Is(err, store.ErrNotFound) {
				dropped = true
				continue
			}
			if err != nil {
				return false, err
			}
		}
		kept = append(kept, entry)
	}
	x.Entries = kept
	return dropped, nil
}
